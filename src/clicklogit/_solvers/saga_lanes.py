"""One epoch of SAGA, in which each lane moves its own copy of the state."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, aligned
from .._core.objective import Objective, Penalty
from .._core.rows import Rows
from .._core.shards import Job, Kept, ThreadShards, Totals
from .._core.threads import run_all
from .._kernels import saga as kernel
from .._kernels.saga_features import join
from .order import Order, dealt, shuffled, shuffled_blocks
from .protocol import Iterate
from .saga_steps import Steps

Visits = NDArray[np.int32] | None
_LEAST_SHARED = 100_000


@dataclass(frozen=True)
class _Lane:
    """All that a lane needs beside its rows. Its totals are the state and the kernel's sums."""

    penalty: Penalty
    paces: NDArray[np.float32]
    point: Floats
    gradient: Floats
    seed: int

    def begin(self, state: Floats | None = None) -> Totals:
        state = _new_state(self.point) if state is None else state
        kernel.load_state(state, self.paces, self.point, self.gradient)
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


class Lanes:
    def __init__(self, objective: Objective) -> None:
        self._penalty, self._shards = objective.penalty, objective.loss.shards
        self._stop_at_zero = self._penalty.l1 > 0 and self._shards.n_lanes > 1
        self._states: list[Floats] = []
        # The threads for passes over the features.
        size = objective.loss.width * objective.loss.n_scores
        self.threads = (
            self._shards.n_lanes if self._shards.deals_rows and size > _LEAST_SHARED else 1
        )

    def run(self, start: Iterate, steps: Steps, seed: int) -> tuple[Iterate, Floats]:
        """Return where the joined lanes end, and the kernel's sums."""
        lane = _Lane(self._penalty, steps.paces, start.point, start.gradient, seed)
        shards, width = self._shards, len(start.point)
        if isinstance(shards, ThreadShards):
            states, sums, memory = self._run_threads(
                shards, lane, start.probabilities, steps.row_visits
            )
            changes = aligned((2, *start.point.shape))
        else:
            kept = [start.probabilities] + ([] if steps.row_visits is None else [steps.row_visits])
            (changes, sums), memory = shards.run(Job(lane.begin, lane.add, lane.end), *kept)
            states = []

        def join_some(number: int) -> None:
            span = width * number // self.threads, width * (number + 1) // self.threads
            for state in states:
                kernel.add_changes(state, start.point, changes, state is states[0], *span)
            join(changes, start.point, start.gradient, steps.shares, self._stop_at_zero, *span)

        run_all(join_some, range(self.threads), self.threads)
        return Iterate(changes[0], memory, changes[1]), sums

    def _run_threads(
        self, shards: ThreadShards, lane: _Lane, probabilities: Kept, visits: Kept | None
    ) -> tuple[list[Floats], Floats, Kept]:
        """Threads can all read every row, so they are dealt new ones each epoch."""
        rows = shards.rows
        memory = np.concatenate(probabilities, out=aligned((rows.n_rows, rows.n_scores)))
        counts = None if visits is None else np.concatenate(visits)
        self._states = self._states or [_new_state(lane.point) for _ in range(shards.n_lanes)]

        def run_lane(number: int) -> Floats:
            totals = lane.begin(self._states[number])
            order = dealt(rows.n_rows, lane.seed, counts, number, shards.n_lanes)
            lane.visit(totals, rows, memory, counts, order)
            return totals[1]

        sums = np.sum(run_all(run_lane, range(shards.n_lanes), shards.n_lanes), axis=0)
        return self._states, sums, shards.by_part(memory)
