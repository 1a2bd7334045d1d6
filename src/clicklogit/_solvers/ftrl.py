"""FTRL-Proximal's state."""

import numpy as np

from .._core.arrays import Floats, Ints, aligned
from .._core.rows import Rows
from .._kernels import ftrl as kernel
from .learner import Learner
from .order import Order


class Ftrl(Learner):
    """Weighs the penalty against the loss of all rows seen, so each epoch adds one more of it."""

    _passes = 1

    @staticmethod
    def state_size(n_scores: int) -> int:
        return 2 * n_scores

    def adopt(self, features: Ints, point: Floats, squares: Floats, n_rows: int) -> None:
        penalty, width, roots = self.rule.penalty, len(self.state) - 1, np.sqrt(squares)
        l1, l2 = (penalty.by_row(part, width)[features] for part in (penalty.l1, penalty.l2))
        stiffness = (1 + roots) / self.rule.learning_rate + l2
        self.state[features, : self.n_scores] = -point * stiffness - l1 * np.sign(point)
        self.state[features, self.n_scores :] = roots
        self.seen = n_rows

    def begin_epoch(self, number: int, n_rows: int) -> None:
        self._passes = number + 1

    def learn(self, rows: Rows, order: Order, predicted: Floats | None = None) -> None:
        if len(order):
            longest = (rows.matrix.indptr[1:][order] - rows.matrix.indptr[order]).max()
            longest += rows.matrix.n_dense
            rule, work = (
                self.shared(self._passes),
                aligned((6, (longest + 8) // 8 * 8 * self.n_scores)),
            )
            self.loss = kernel.run_rows(rows, order, self.state, rule, self.loss, work, predicted)
            self.seen += len(order)

    def point(self) -> Floats:
        point = np.zeros((len(self.state), self.n_scores))
        kernel.write_point(self.state, self.shared(self._passes), point)
        return point
