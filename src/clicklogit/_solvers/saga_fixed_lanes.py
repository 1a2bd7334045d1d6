"""The lanes of SAGA on a cluster, whose rows stay where they are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._glm import Floats, Job, KernelArrays, Objective, PerPart, Rows, Totals, aligned, copied
from .._kernels.columns import count
from .._kernels.saga_features import share_drifts
from .protocol import Iterate, evaluated
from .saga_lanes import Lanes, Visits
from .saga_order import Strains, grain_for, planned
from .saga_steps import Steps

_EPOCHS_BETWEEN_REFRESHES = 4


@dataclass(frozen=True)
class _Kept(KernelArrays):
    """What stays with a part: the features that it has, in how many rows, and the rows' strains."""

    features: NDArray[np.int32]
    counts: NDArray[np.int32]
    strains: Strains


@dataclass(frozen=True)
class _FixedLane:
    """A lane of parts. Its totals are its state, and the kernel's sums with the strains'.

    A part may be all of one day or one site, so a feature drifts only as its own rows go by.
    """

    visits: Visits
    start: Floats

    def begin(self) -> Totals:
        return [copied(self.start), np.zeros(3)]

    def add(
        self, totals: Totals, rows: Rows, memory: Floats, kept: _Kept | None = None
    ) -> tuple[Floats, _Kept]:
        state, visits, by_entry = totals[0], self.visits, _drifts(self.start, rows.n_scores)
        features, counts = (kept.features, kept.counts) if kept else _counted(rows)
        strains = visits.strains(rows, copied(kept.strains) if kept else None)
        memory, unit = copied(memory), visits.strain or 1
        plan = planned(strains, unit, float(strains.sum()) / unit, grain_for(rows), visits.seed)
        share_drifts(state, by_entry, features, counts, False)
        totals[1] += [*visits.make(rows, state, memory, strains, plan), strains.sum()]
        share_drifts(state, by_entry, features, counts, True)
        return memory, _Kept(features, counts, strains)

    def end(self, totals: Totals, n_scores: int) -> Totals:
        return [totals[0][:, :n_scores] - self.start[:, :n_scores], totals[1]]


def _drifts(state: Floats, n_scores: int) -> NDArray[np.float32]:
    return state.view(np.float32)[:, 2 * n_scores + 1 : 3 * n_scores + 1]


def _counted(rows: Rows) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    counts = aligned(rows.matrix.width + 1, np.int32, zero=True)
    counts[-1] = rows.n_rows
    for block in rows.blocks():
        count(rows.matrix, counts, *block)
    features = np.flatnonzero(counts)
    return features.astype(np.int32), counts[features]


class FixedLanes(Lanes):
    """A cluster's workers keep their own rows, and drift apart on longer steps."""

    # Momentum does along flat directions what longer steps do for dealt lanes.
    steps_may_grow, momentum = False, 0.9

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective, 1)
        loss = objective.loss
        self.having = loss.columns.lanes
        self._entries = np.append(loss.columns.entries, loss.n_rows)[:, None]
        self._lanes = np.append(self.having, loss.shards.n_lanes)[:, None]
        self._refreshed: tuple[Iterate, float] | None = None
        self._kept: list[PerPart] = []

    def _run(self, memory: PerPart, visits: Visits) -> tuple[PerPart, float, float, float]:
        loss, (state,) = self._objective.loss, self.states
        by_entry, lane = _drifts(state, loss.n_scores), _FixedLane(visits, state)
        by_entry *= self._lanes / np.maximum(self._entries, 1)
        job = Job(lane.begin, lane.add, partial(lane.end, n_scores=loss.n_scores))
        (moves, sums), pairs = loss.shards.run(job, memory, *self._kept)
        memory, *self._kept = loss.shards.unzipped(pairs)
        state[:, : loss.n_scores] += moves + by_entry * self._entries.astype(float)
        return memory, float(sums[0]), float(sums[1]), float(sums[2])

    def refreshed(self, number: int, ahead: Callable[[], Floats], steps: Steps) -> Iterate | None:
        if number % _EPOCHS_BETWEEN_REFRESHES:
            return None
        # Rows that always share a lane would hold it to where they left it, not to the others.
        refreshed = evaluated(self._objective, ahead())
        if self._refreshed is None or refreshed[1] <= self._refreshed[1]:
            self._refreshed = refreshed
        else:
            steps.halve()
        return self._refreshed[0]
