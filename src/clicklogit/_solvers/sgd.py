"""SGD's state, and the share of the penalty that each batch carries."""

import numpy as np

from .._glm import Floats, Ints, Rows
from .._kernels import sgd as kernel
from .learner import Learner
from .order import Order

_FIRST_HORIZON = 1024


class Sgd(Learner):
    """Spreads the penalty evenly over an epoch's batches.

    A stream has no known length. It spreads the penalty over a horizon that doubles whenever the
    rows seen reach it, so it tracks the objective of those rows, however they were cut up.
    """

    _epoch_batches: int | None = None

    @staticmethod
    def state_size(n_scores: int) -> int:
        return 3 * n_scores + 1

    def _horizon(self, seen: int) -> int:
        """The batches over which the penalty is spread when the next row has `seen` before it."""
        size = self.rule.batch_size
        doubled = 1 << max(seen // size, (_FIRST_HORIZON - 1) // size).bit_length()
        return self._epoch_batches or doubled

    def _settle(self, point: Floats | None = None) -> None:
        rule = self.shared(1 / self._horizon(max(self.seen - 1, 0)))
        kernel.settle(self, rule, self.work(63), point)

    def adopt(self, features: Ints, squares: Floats, n_rows: int) -> None:
        batches = -(-n_rows // self.rule.batch_size)
        self.seen = batches * self.rule.batch_size
        self.state[features, 0] = batches
        self.state[features, 1 + self.n_scores : 1 + 2 * self.n_scores] = squares

    def _assign(self, features: Ints, weights: Floats) -> None:
        if len(features):
            self._settle()
            self.adopt(
                features, self.state[features, 1 + self.n_scores : -self.n_scores], self.seen
            )
            self.state[features, 1 : 1 + self.n_scores] = weights

    def begin_epoch(self, number: int, n_rows: int) -> None:
        self._epoch_batches = -(-n_rows // self.rule.batch_size)
        self.seen = number * self._epoch_batches * self.rule.batch_size

    def _learn(self, rows: Rows, order: Order, work: Floats, predicted: Floats | None) -> None:
        while len(order):
            horizon = self._horizon(self.seen)
            if horizon != self._horizon(max(self.seen - 1, 0)):
                self._settle()
            room = len(order) if self._epoch_batches else horizon * self.rule.batch_size - self.seen
            piece, order = order[:room], order[room:]
            rule = self.shared(1 / horizon)
            self.loss = kernel.run_rows(rows, piece, self, rule, work, predicted)
            self.seen += len(piece)

    def point(self) -> Floats:
        point = np.zeros((len(self.state), self.n_scores))
        self._settle(point)
        return point
