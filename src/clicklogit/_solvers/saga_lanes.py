"""One epoch of SAGA, in which each lane moves its own copy of the state."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, aligned_zeros
from .._core.objective import Objective, Penalty
from .._core.rows import Rows
from .._core.shards import Job, Kept, ThreadShards, Totals
from .._core.threads import run_all
from .._kernels import saga as kernel
from .order import Order, dealt, shuffled, shuffled_blocks
from .protocol import Iterate

Visits = NDArray[np.int32] | None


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
        work = np.empty(2 * rows.n_scores)
        for block in shuffled_blocks(rows, order):
            totals[1] += kernel.run_rows(rows, block, visits, totals[0], memory, self.penalty, work)

    def add(self, totals: Totals, rows: Rows, memory: Floats, visits: Visits = None) -> Floats:
        memory = memory.copy()
        self.visit(totals, rows, memory, visits, shuffled(rows.n_rows, self.seed, visits))
        return memory

    def end(self, *lanes: Totals) -> Totals:
        changes = np.empty((2, *self.point.shape))
        for number, (state, _) in enumerate(lanes):
            kernel.add_changes(state, self.point, changes, number == 0)
        return [changes, sum(sums for _, sums in lanes)]


def _new_state(point: Floats) -> Floats:
    return aligned_zeros(len(point), 3 * point.shape[1] + 1)


class Lanes:
    def __init__(self, objective: Objective) -> None:
        self._penalty, self._shards = objective.penalty, objective.loss.shards
        self._states: list[Floats] = []

    def run(
        self, start: Iterate, paces: NDArray[np.float32], visits: Kept | None, seed: int
    ) -> tuple[Floats, Floats, Kept]:
        """Return the summed changes of the point and gradient, the kernel's sums, and memory."""
        lane, shards = _Lane(self._penalty, paces, start.point, start.gradient, seed), self._shards
        kept = [start.probabilities] + ([] if visits is None else [visits])
        if not isinstance(shards, ThreadShards):
            (changes, sums), parts = shards.run(Job(lane.begin, lane.add, lane.end), *kept)
            return changes, sums, parts

        # Threads can all read every row, so they are dealt new ones each epoch.
        memory = np.concatenate(start.probabilities)
        counts = None if visits is None else np.concatenate(visits)
        self._states = self._states or [_new_state(start.point) for _ in shards.parts]

        def run_lane(number: int) -> Totals:
            totals = lane.begin(self._states[number])
            order = dealt(len(memory), seed, counts, number, shards.n_lanes)
            lane.visit(totals, shards.rows, memory, counts, order)
            return totals

        changes, sums = lane.end(*run_all(run_lane, range(shards.n_lanes), shards.n_lanes))
        return changes, sums, shards.by_part(memory)
