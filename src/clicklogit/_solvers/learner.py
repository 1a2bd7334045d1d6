"""What the one-row-at-a-time solvers share, and their epochs over rows that are all in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._glm import ColumnSums, Floats, Gauge, Ints, Job, Objective, Penalty, Rows, Totals, aligned
from .._kernels.columns import mark_used
from .order import Order, epoch_seed, shuffled, shuffled_blocks
from .protocol import Epoch, Iterate, evaluated
from .race import Race
from .settings import DEFAULT_RATE, Settings

_MOST_GAIN = 1e50  # as in the kernels


@dataclass(frozen=True)
class Rule:
    """The constants of a kernel's update."""

    penalty: Penalty
    learning_rate: float
    batch_size: int
    fit_intercept: bool

    @classmethod
    def of(cls, settings: Settings, penalty: Penalty, rate: float = DEFAULT_RATE) -> "Rule":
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

    def __init__(self, width: int, n_scores: int, rule: Rule, *, scaled: bool) -> None:
        self.width, self.n_scores, self.rule, self.seen, self.loss = width, n_scores, rule, 0, 0.0
        self.state = aligned((width + 1, self.state_size(n_scores)), zero=True)
        self.gains = np.zeros(0) if scaled else None

    def shared(self, share: float) -> Rule:
        """The rule with a share of the penalty."""
        return replace(self.rule, penalty=self.rule.penalty.times(share))

    def _gains_reaching(self, count: int) -> Floats:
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
            self._gains_reaching(features[kept].max() + 1)[features[kept]] = gains[kept]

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

    def assign(self, point: Floats, *, known: bool = False) -> None:
        """Move to `point`, and keep the size of each feature's steps. The scales may be `known`."""
        features = np.flatnonzero((point != self.point()).any(axis=1))
        if not known:
            # A gain that is still to be found would take the new weight down with it.
            unknown = ~self.state[features].any(axis=1) | (self.gains_of(features) == _MOST_GAIN)
            self._store_gains(features[unknown], np.full(unknown.sum(), -1.0))
        self._assign(features, point[features] / self.gains_of(features)[:, None])

    def work(self, length: int) -> Floats:
        """A kernel's scratch arrays, for this many features and the intercept."""
        return aligned((9, (length + 8) // 8 * 8 * self.n_scores), zero=True)

    def learn(self, rows: Rows, order: Order, predicted: Floats | None = None) -> None:
        """Learn from the rows in `order`, which have positive weights, predicting each first."""
        if len(order):
            matrix = rows.matrix
            if self.gains is not None:
                self._gains_reaching(matrix.n_dense if matrix.values is None else self.width)
            self._learn(rows, order, self.work(matrix.longest_row), predicted)

    @staticmethod
    @abstractmethod
    def state_size(n_scores: int) -> int:
        """How many numbers a feature's state has."""

    @abstractmethod
    def adopt(self, features: Ints, squares: Floats, n_rows: int) -> None:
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


def weighted_only(rows: Rows, order: Order) -> Order:
    """Drop the rows without weight, which should not even count as time passing."""
    return order if rows.weights is None else order[rows.weights[order] > 0]


def usual_sizes(columns: ColumnSums) -> Floats:
    """The size of each column's values, in which zeros have no say. It is 1 if there are none."""
    ones = np.ones(len(columns.mass))
    return np.divide(columns.squares, columns.mass, ones, where=columns.squares > 0)


def epochs(
    kind: type[Learner], objective: Objective, start: Iterate, settings: Settings
) -> Iterator[Epoch]:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    rule, by_default = Rule.of(settings, penalty), settings.learning_rate is None

    def order_of(rows: Rows) -> Order:
        return weighted_only(rows, shuffled(rows.n_rows, epoch_seed(settings.seed, number)))

    def run_race(totals: Totals, rows: Rows) -> None:
        for block in shuffled_blocks(rows, order_of(rows)):
            if not race.over:
                race.learn(rows, block)

    def add(totals: Totals, rows: Rows) -> None:
        order = order_of(rows)
        learner.begin_epoch(number, len(order))
        for block in shuffled_blocks(rows, order):
            learner.learn(rows, block)

    number = 0
    # The rate that predicts best in one pass is not the one that nears the optimum in many.
    if by_default and settings.epochs == 1:
        race = Race(kind, loss.width, loss.n_scores, rule)
        loss.shards.run(Job(list, run_race))
        rule = replace(rule, learning_rate=race.rate)
    learner = kind(loss.width, loss.n_scores, rule, scaled=by_default)
    learner.fix_scales(np.arange(loss.width), usual_sizes(loss.columns))
    learner.assign(start.point, known=True)
    distance = np.inf
    while True:
        learner.loss = 0.0
        loss.shards.run(Job(list, add))
        point, number = learner.point(), number + 1
        # Measuring costs half an epoch, and these solvers take twice the epochs to get much nearer.
        if number.bit_count() == 1 or number >= settings.epochs or distance <= 4 * settings.tol:
            current, value = evaluated(objective, point)
            distance = gauge.guess(point, value, current.gradient)
        else:
            value = learner.loss + penalty.value(point)
        yield Epoch(value, distance, current, running_loss=learner.loss)
