"""One epoch of SAGA, in which each lane moves its own copy of the state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, aligned
from .._core.objective import Objective, Penalty
from .._core.rows import Rows
from .._core.shards import Job, ThreadShards, Totals
from .._core.threads import run_all
from .._kernels import saga as kernel
from .._kernels.saga_features import join
from .order import Order, dealt, shuffled, shuffled_blocks
from .protocol import Iterate, evaluated
from .saga_steps import Limits, Steps

Visits = NDArray[np.int32] | None
# Passes over fewer coefficients than this are not worth starting threads for.
_LEAST_SHARED = 100_000
_EPOCHS_BETWEEN_REFRESHES = 3


@dataclass(frozen=True)
class _Lane:
    """All that a lane needs beside its rows. Its totals are the state and the kernel's sums."""

    penalty: Penalty
    steps: NDArray[np.float32]
    point: Floats
    gradient: Floats
    seed: int

    def begin(self, state: Floats | None = None) -> Totals:
        state = _new_state(self.point) if state is None else state
        kernel.write_state(state, self.steps, self.point, self.gradient, self.penalty)
        return [state, np.zeros(4)]

    def visit(
        self, totals: Totals, rows: Rows, memory: Floats, visits: Visits, order: Order
    ) -> None:
        work = aligned(2 * rows.n_scores)
        for block in shuffled_blocks(rows, order):
            totals[1] += kernel.run_rows(rows, block, visits, totals[0], memory, self.penalty, work)

    def add(self, totals: Totals, rows: Rows, memory: Floats, visits: Visits = None) -> Floats:
        memory = memory.copy()
        self.visit(totals, rows, memory, visits, shuffled(rows.n_rows, self.seed, visits))
        return memory

    def end(self, totals: Totals) -> Totals:
        changes = aligned((2, *self.point.shape))
        kernel.add_changes(totals[0], self.point, changes, True, 0, len(self.point))
        return [changes, totals[1]]


def _new_state(point: Floats) -> Floats:
    return aligned((len(point), 3 * point.shape[1] + 1))


class Lanes(ABC):
    """A way to share an epoch's rows among lanes, and the `limits` that it puts on the steps."""

    limits: Limits
    # The most of an epoch's move that is made again before the next.
    momentum: float
    # For passes over the features.
    threads = 1

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._stop_at_zero = objective.penalty.sparse and objective.loss.shards.n_lanes > 1

    @abstractmethod
    def run(self, start: Iterate, steps: Steps, seed: int) -> tuple[Iterate, Floats]:
        """Return where the joined lanes end, and the kernel's sums."""

    def prepared(self, at: Iterate, steps: Steps, number: int) -> Iterate:
        """What the epoch after this `number` starts from."""
        return at

    def _lane(self, start: Iterate, steps: Steps, seed: int) -> _Lane:
        return _Lane(self._objective.penalty, steps.sizes, start.point, start.gradient, seed)


class DealtLanes(Lanes):
    """Threads can all read every row, so they are dealt new ones each epoch."""

    momentum = 0.5

    def __init__(self, objective: Objective, shards: ThreadShards) -> None:
        super().__init__(objective)
        loss, self._shards = objective.loss, shards
        self._states = [_new_state(loss.zeros()) for _ in range(shards.n_lanes)]
        self.limits = Limits(np.minimum(loss.columns.entries, shards.n_lanes), may_grow=True)
        if loss.width * loss.n_scores > _LEAST_SHARED:
            self.threads = shards.n_lanes

    def run(self, start: Iterate, steps: Steps, seed: int) -> tuple[Iterate, Floats]:
        lane, rows, states = self._lane(start, steps, seed), self._shards.rows, self._states
        memory = np.concatenate(start.probabilities, out=aligned((rows.n_rows, rows.n_scores)))
        visits = None if steps.row_visits is None else np.concatenate(steps.row_visits)
        changes, width = aligned((2, *start.point.shape)), len(start.point)

        def run_lane(number: int) -> Floats:
            totals = lane.begin(states[number])
            order = dealt(rows.n_rows, seed, visits, number, len(states))
            lane.visit(totals, rows, memory, visits, order)
            return totals[1]

        def join_some(number: int) -> None:
            span = width * number // self.threads, width * (number + 1) // self.threads
            for state in states:
                kernel.add_changes(state, start.point, changes, state is states[0], *span)
            join(changes, start.point, start.gradient, steps.shares, self._stop_at_zero, *span)

        sums = np.sum(run_all(run_lane, range(len(states)), len(states)), axis=0)
        run_all(join_some, range(self.threads), self.threads)
        return Iterate(changes[0], self._shards.by_part(memory), changes[1]), sums


class FixedLanes(Lanes):
    """A cluster's workers keep their own rows, and drift apart on longer steps."""

    # It does along flat directions what longer steps do for dealt lanes.
    momentum = 0.9

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        # Memory that was just worked out anew has none of the slack that the implicit step leaves
        # in it, and a full step along its gradient would overshoot.
        self.limits = Limits(objective.loss.columns.lanes, may_grow=False, relaxation=0.9)
        self._refreshed: tuple[Iterate, float] | None = None

    def run(self, start: Iterate, steps: Steps, seed: int) -> tuple[Iterate, Floats]:
        lane = self._lane(start, steps, seed)
        held = [start.probabilities] + ([] if steps.row_visits is None else [steps.row_visits])
        job = Job(lane.begin, lane.add, lane.end)
        (changes, sums), memory = self._objective.loss.shards.run(job, *held)
        span = 0, len(start.point)
        join(changes, start.point, start.gradient, steps.shares, self._stop_at_zero, *span)
        return Iterate(changes[0], memory, changes[1]), sums

    def prepared(self, at: Iterate, steps: Steps, number: int) -> Iterate:
        if number % _EPOCHS_BETWEEN_REFRESHES:
            return at
        # Rows that always share a lane would hold it to where they left it, not to the others.
        refreshed = evaluated(self._objective, at.point)
        if self._refreshed is None or refreshed[1] <= self._refreshed[1]:
            self._refreshed = refreshed
        else:
            steps.halve()
        return self._refreshed[0]


def lanes_for(objective: Objective) -> Lanes:
    shards = objective.loss.shards
    if isinstance(shards, ThreadShards):
        return DealtLanes(objective, shards)
    return FixedLanes(objective)
