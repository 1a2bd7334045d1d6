"""FTRL-Proximal's state."""

import numpy as np

from .._glm import Floats, Ints, Rows
from .._kernels import ftrl as kernel
from .learner import Learner
from .order import Order


class Ftrl(Learner):
    """Weighs the penalty against the loss of all rows seen, so each epoch adds one more of it."""

    _passes = 1

    @staticmethod
    def state_size(n_scores: int) -> int:
        return 2 * n_scores

    def adopt(self, features: Ints, squares: Floats, n_rows: int) -> None:
        self.state[features, self.n_scores :], self.seen = np.sqrt(squares), n_rows

    def _assign(self, features: Ints, weights: Floats) -> None:
        gains = self.gains_of(features)[:, None]
        l1, l2 = (part[features] for part in self.rule.penalty.strengths(self.width))
        roots = self.state[features, self.n_scores :]
        stiffness = (1 + roots) / self.rule.learning_rate + l2 * gains**2
        self.state[features, : self.n_scores] = -weights * stiffness - l1 * gains * np.sign(weights)

    def begin_epoch(self, number: int, n_rows: int) -> None:
        self._passes = number + 1

    def _learn(self, rows: Rows, order: Order, work: Floats, predicted: Floats | None) -> None:
        self.loss = kernel.run_rows(rows, order, self, self.shared(self._passes), work, predicted)
        self.seen += len(order)

    def point(self) -> Floats:
        point = np.zeros((len(self.state), self.n_scores))
        kernel.write_point(self, self.shared(self._passes), point)
        return point
