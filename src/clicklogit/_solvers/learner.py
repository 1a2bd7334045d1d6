"""What the one-row-at-a-time solvers share, and their epochs over rows that are all in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Floats, Ints, aligned
from .._core.distance import Gauge
from .._core.objective import Objective, Penalty
from .._core.rows import Rows
from .._core.shards import Job, Totals
from .order import Order, epoch_seed, shuffled, shuffled_blocks
from .protocol import Epoch, Iterate, evaluated
from .settings import Settings


@dataclass(frozen=True)
class Rule:
    """The constants of a kernel's update."""

    penalty: Penalty
    learning_rate: float
    batch_size: int
    fit_intercept: bool

    @classmethod
    def of(cls, settings: Settings, penalty: Penalty) -> "Rule":
        return cls(penalty, settings.rate, settings.batch_size, settings.fit_intercept)


class Learner(ABC):
    """A state for each feature, the rows `seen`, and their summed `loss` before learning."""

    def __init__(self, width: int, n_scores: int, settings: Settings, penalty: Penalty) -> None:
        self.n_scores, self.seen, self.loss = n_scores, 0, 0.0
        self.state = aligned((width + 1, self.state_size(n_scores)), zero=True)
        self.rule = Rule.of(settings, penalty)

    def shared(self, share: float) -> Rule:
        """The rule with a share of the penalty."""
        return replace(self.rule, penalty=self.rule.penalty.times(share))

    @staticmethod
    @abstractmethod
    def state_size(n_scores: int) -> int:
        """How many numbers a feature's state has."""

    @abstractmethod
    def adopt(self, features: Ints, point: Floats, squares: Floats, n_rows: int) -> None:
        """Start some features at `point`, as if `n_rows` had given these squared gradients."""

    @abstractmethod
    def begin_epoch(self, number: int, n_rows: int) -> None:
        """Expect a pass over a fixed set of rows. A learner that is never told so streams."""

    @abstractmethod
    def learn(self, rows: Rows, order: Order, predicted: Floats | None = None) -> None:
        """Learn from the rows in `order`, which have positive weights, predicting each first."""

    @abstractmethod
    def point(self) -> Floats:
        """The coefficients and intercepts so far. Asking changes nothing."""


def weighted_only(rows: Rows, order: Order) -> Order:
    """Drop the rows without weight, which should not even count as time passing."""
    return order if rows.weights is None else order[rows.weights[order] > 0]


def epochs(
    kind: type[Learner], objective: Objective, start: Iterate, settings: Settings
) -> Iterator[Epoch]:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    learner = kind(loss.width, loss.n_scores, settings, penalty)
    started = np.flatnonzero(start.point.any(axis=1))
    learner.adopt(started, start.point[started], np.zeros((len(started), 1)), 0)

    def add(totals: Totals, rows: Rows) -> None:
        order = weighted_only(rows, shuffled(rows.n_rows, epoch_seed(settings.seed, number)))
        learner.begin_epoch(number, len(order))
        for block in shuffled_blocks(rows, order):
            learner.learn(rows, block)

    number = 0
    while True:
        learner.loss = 0.0
        loss.shards.run(Job(list, add))
        current, value = evaluated(objective, learner.point())
        distance = gauge.guess(current.point, value, current.gradient)
        yield Epoch(value, distance, current, running_loss=learner.loss)
        number += 1
