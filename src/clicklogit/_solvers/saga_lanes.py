"""The visits of an epoch of SAGA, in which each lane moves its own copy of the state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._glm import Floats, Ints, Objective, PerPart, Rows, ThreadShards, aligned, run_all
from .._kernels import saga as kernel
from .order import order_blocks
from .protocol import Iterate
from .saga_order import Plan, Strains, grain_for, planned
from .saga_steps import Steps


@dataclass(frozen=True)
class Visits:
    """What a lane needs beside its rows and its state. `strain` is the rows' mean, if known."""

    sparse: bool
    seed: int
    strain: float | None
    mean_weight: float

    def strains(self, rows: Rows, known: Strains | None) -> Strains:
        """Until a row has been visited, only its weight tells."""
        if self.strain and known is not None:
            return known
        strains = aligned(rows.n_rows, np.float32)
        strains[:] = 1 if rows.weights is None else rows.weights / self.mean_weight
        return strains

    def make(
        self, rows: Rows, state: Floats, memory: Floats, strains: Strains, plan: Plan
    ) -> Floats:
        """Return the kernel's sums."""
        sums, work, arrays = np.zeros(2), aligned(2 * rows.n_scores), (state, memory, strains)
        for order, times in plan:
            for block in order_blocks(rows, order):
                sums += kernel.run_rows(rows, order, times, *arrays, self.sparse, work, *block)
        return sums


class Lanes(ABC):
    """A way to share an epoch's rows among lanes. `states` is as `saga_features.pyx` takes it."""

    # How many lanes have each column.
    having: Ints
    steps_may_grow: bool
    # The most of an epoch's move that is made again before the next.
    momentum: float

    def __init__(self, objective: Objective, n_states: int) -> None:
        self._objective, loss = objective, objective.loss
        n_floats = 1 + loss.n_scores + objective.penalty.sparse
        self.states = aligned((n_states, loss.width + 1, loss.n_scores + (n_floats + 1) // 2))
        self._strain: float | None = None

    def run(self, memory: PerPart, seed: int) -> tuple[PerPart, float, float, float]:
        """Return the new memory, and the summed loss, divergence and strain.

        Memory that an earlier call returned may be written over.
        """
        loss, sparse = self._objective.loss, self._objective.penalty.sparse
        visits = Visits(sparse, seed, self._strain, loss.total_weight / loss.n_rows)
        memory, running_loss, divergence, strain = self._run(memory, visits)
        self._strain = strain / loss.n_rows if 0 < strain < math.inf else None
        return memory, running_loss, divergence, strain

    @abstractmethod
    def _run(self, memory: PerPart, visits: Visits) -> tuple[PerPart, float, float, float]: ...

    def refreshed(self, number: int, ahead: Callable[[], Floats], steps: Steps) -> Iterate | None:
        """What the epoch after this `number` starts from, if not from `ahead()` and the memory."""
        return None


class DealtLanes(Lanes):
    """Threads can all read every row, so they are dealt new ones each epoch."""

    steps_may_grow, momentum = True, 0.5

    def __init__(self, objective: Objective, shards: ThreadShards) -> None:
        super().__init__(objective, shards.n_lanes)
        self._rows, self.having = shards.rows, objective.loss.columns.entries
        self._memory = aligned((shards.rows.n_rows, shards.rows.n_scores))
        self._parts = shards.by_part(self._memory)
        self._strains: Strains | None = None

    def _run(self, memory: PerPart, visits: Visits) -> tuple[PerPart, float, float, float]:
        if memory is not self._parts:
            np.concatenate(memory, out=self._memory)
        rows, n_lanes, grain = self._rows, len(self.states), grain_for(self._rows)
        strains = self._strains = visits.strains(rows, self._strains)

        def run_lane(k: int) -> Floats:
            plan = planned(strains, visits.strain or 1, rows.n_rows, grain, visits.seed, k, n_lanes)
            return visits.make(rows, self.states[k], self._memory, strains, plan)

        loss, divergence = sum(run_all(run_lane, range(n_lanes), n_lanes), np.zeros(2)).tolist()
        return self._parts, loss, divergence, float(strains.sum())
