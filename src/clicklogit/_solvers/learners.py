"""SGD and FTRL-Proximal, which learn from one row after another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._glm import Floats, Ints, Penalty, Rows, aligned
from .._kernels import ftrl, sgd
from .._kernels.columns import mark_used
from .order import Order
from .settings import DEFAULT_RATE, Settings

_FIRST_HORIZON = 1024
_MOST_GAIN = 1e50  # as in the kernels


@dataclass(frozen=True)
class UpdateRule:
    """The constants of a kernel's update."""

    penalty: Penalty
    learning_rate: float
    batch_size: int
    fit_intercept: bool

    @classmethod
    def of(cls, settings: Settings, penalty: Penalty, rate: float = DEFAULT_RATE) -> "UpdateRule":
        """The rule, with `rate` unless the settings give one."""
        rate = settings.learning_rate or rate
        return cls(penalty, rate, settings.batch_size, settings.fit_intercept)


class Learner(ABC):
    """A state for each feature, the rows `seen`, and their summed `loss` before learning.

    A `scaled` learner multiplies each column by a gain that brings its values to about 1. Its state
    is in those units, while its penalty and its point are in the caller's. `gains` reaches only as
    far as the columns that may need one, and holds 0 for 1, so that rows of ones never read it. A
    positive gain falls when a larger value comes, and a negative one stands for a fixed one.
    """

    def __init__(self, width: int, n_scores: int, rule: UpdateRule, *, scaled: bool) -> None:
        self.width = width
        self.n_scores = n_scores
        self.rule = rule
        self.seen = 0
        self.loss = 0.0
        self.state = aligned((width + 1, self.state_size(n_scores)), zero=True)
        self.gains = np.zeros(0) if scaled else None

    def _rule_with_penalty(self, share: float) -> UpdateRule:
        """The rule with a share of the penalty."""
        return replace(self.rule, penalty=self.rule.penalty.times(share))

    def _extend_gains(self, count: int) -> Floats:
        assert self.gains is not None
        if count > len(self.gains):
            before, self.gains = self.gains, np.zeros(count)
            self.gains[: len(before)] = before
        return self.gains

    def _stored_gains(self, features: Ints) -> Floats:
        stored = np.zeros(len(features))
        if self.gains is not None:
            within = features < len(self.gains)
            stored[within] = self.gains[features[within]]
        return stored

    def _store_gains(self, features: Ints, gains: Floats) -> None:
        kept = (gains != 0) & (features < self.width)
        if self.gains is not None and kept.any():
            self._extend_gains(features[kept].max() + 1)[features[kept]] = gains[kept]

    def gains_of(self, features: Ints) -> Floats:
        stored = self._stored_gains(features)
        return np.where(stored == 0, 1.0, abs(stored))

    def fix_scales(self, features: Ints, sizes: Floats) -> None:
        """Say for good how large the values of some features are, before anything is learned."""
        self._store_gains(features, np.where(sizes == 1, 0.0, -1 / sizes.clip(1 / _MOST_GAIN)))

    def table(self, features: Ints) -> Floats:
        """All that is known of some features, for `load`."""
        state = self.state.take(features, axis=0)
        if self.gains is None:
            return state
        return np.column_stack([state, self._stored_gains(features)])

    def export(self) -> tuple[Ints, Floats]:
        """The features in use, in order, and their `table`."""
        marks = np.empty(len(self.state), bool)
        mark_used(self.state, marks.view(np.uint8))
        if self.gains is not None:
            marks[: len(self.gains)] |= self.gains != 0
        features = np.flatnonzero(marks)
        return features, self.table(features)

    def load(self, features: Ints, table: Floats) -> None:
        self.state[features] = table[:, : self.state.shape[1]]
        self._store_gains(features, table[:, -1])

    def assign(self, point: Floats, *, scales_known: bool = False) -> None:
        """Move to `point`, and keep the size of each feature's steps."""
        features = np.flatnonzero((point != self.point()).any(axis=1))
        if not scales_known:
            # A gain that is still to be found would take the new weight down with it.
            unknown = ~self.state[features].any(axis=1) | (self.gains_of(features) == _MOST_GAIN)
            self._store_gains(features[unknown], np.full(unknown.sum(), -1.0))
        self._assign(features, point[features] / self.gains_of(features)[:, None])

    def _scratch(self, length: int) -> Floats:
        """A kernel's scratch arrays, for this many features and the intercept."""
        return aligned((10, (length + 8) // 8 * 8 * self.n_scores), zero=True)

    def learn(self, rows: Rows, order: Order, predicted: Floats | None = None) -> None:
        """Learn from the rows in `order`, which have positive weights, predicting each first."""
        if len(order):
            matrix = rows.matrix
            if self.gains is not None:
                self._extend_gains(matrix.n_dense if matrix.values is None else self.width)
            self._learn(rows, order, self._scratch(matrix.longest_row), predicted)

    @staticmethod
    @abstractmethod
    def state_size(n_scores: int) -> int:
        """How many numbers a feature's state has."""

    @staticmethod
    @abstractmethod
    def read_squares(table: Floats, n_scores: int) -> Floats:
        """The summed squared gradients of the features in a `table`, for each score."""

    @abstractmethod
    def set_squares(self, features: Ints, squares: Floats, n_rows: int) -> None:
        """Start as if `n_rows` had given some features these squared gradients, gains applied."""

    @abstractmethod
    def _assign(self, features: Ints, weights: Floats) -> None:
        """Set some features' weights, in the units of their state."""

    @abstractmethod
    def begin_epoch(self, number: int, n_rows: int) -> None:
        """Expect a pass over a fixed set of rows. A learner that is never told so streams."""

    @abstractmethod
    def _learn(self, rows: Rows, order: Order, work: Floats, predicted: Floats | None) -> None:
        """Run the kernel."""

    @abstractmethod
    def point(self) -> Floats:
        """The coefficients and intercepts so far. Asking changes nothing."""


class Sgd(Learner):
    """Spreads the penalty evenly over an epoch's batches.

    A stream has no known length. It spreads the penalty over a horizon that doubles whenever the
    rows seen reach it, so it tracks the objective of those rows, however they were cut up.
    """

    _epoch_batches: int | None = None

    @staticmethod
    def state_size(n_scores: int) -> int:
        return 3 * n_scores + 1

    @staticmethod
    def read_squares(table: Floats, n_scores: int) -> Floats:
        return table[:, 1 + n_scores : 1 + 2 * n_scores]

    def _horizon(self, seen: int) -> int:
        """The batches over which the penalty is spread when the next row has `seen` before it."""
        size = self.rule.batch_size
        doubled = 1 << max(seen // size, (_FIRST_HORIZON - 1) // size).bit_length()
        return self._epoch_batches or doubled

    def _settle(self, point: Floats | None = None) -> None:
        """Apply the shrinkage that features have missed, or only write its result to `point`."""
        rule = self._rule_with_penalty(1 / self._horizon(max(self.seen - 1, 0)))
        sgd.settle(self, rule, self._scratch(63), point)

    def set_squares(self, features: Ints, squares: Floats, n_rows: int) -> None:
        batches = -(-n_rows // self.rule.batch_size)
        self.seen = batches * self.rule.batch_size
        self.state[features, 0] = batches
        self.state[features, 1 + self.n_scores : 1 + 2 * self.n_scores] = squares

    def _assign(self, features: Ints, weights: Floats) -> None:
        if len(features):
            self._settle()
            squares = self.read_squares(self.state[features], self.n_scores)
            self.set_squares(features, squares, self.seen)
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
            rule = self._rule_with_penalty(1 / horizon)
            self.loss = sgd.run_rows(rows, piece, self, rule, work, predicted)
            self.seen += len(piece)

    def point(self) -> Floats:
        point = np.zeros((len(self.state), self.n_scores))
        self._settle(point)
        return point


class Ftrl(Learner):
    """Weighs the penalty against the loss of all rows seen, so each epoch adds one more of it."""

    _passes = 1

    @staticmethod
    def state_size(n_scores: int) -> int:
        return 2 * n_scores

    @staticmethod
    def read_squares(table: Floats, n_scores: int) -> Floats:
        return table[:, n_scores : 2 * n_scores] ** 2

    def set_squares(self, features: Ints, squares: Floats, n_rows: int) -> None:
        self.state[features, self.n_scores :] = np.sqrt(squares)
        self.seen = n_rows

    def _assign(self, features: Ints, weights: Floats) -> None:
        gains = self.gains_of(features)[:, None]
        l1, l2 = (part[features] for part in self.rule.penalty.strengths(self.width))
        roots = self.state[features, self.n_scores :]
        denominator = (1 + roots) / self.rule.learning_rate + l2 * gains**2
        self.state[features, : self.n_scores] = -weights * denominator - l1 * gains * np.sign(
            weights
        )

    def begin_epoch(self, number: int, n_rows: int) -> None:
        self._passes = number + 1

    def _learn(self, rows: Rows, order: Order, work: Floats, predicted: Floats | None) -> None:
        self.loss = ftrl.run_rows(
            rows, order, self, self._rule_with_penalty(self._passes), work, predicted
        )
        self.seen += len(order)

    def point(self) -> Floats:
        point = np.zeros((len(self.state), self.n_scores))
        ftrl.write_point(self, self._rule_with_penalty(self._passes), point)
        return point


LEARNERS: dict[str, type[Learner]] = {"sgd": Sgd, "ftrl": Ftrl}
