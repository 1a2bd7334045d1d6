"""The updates of an epoch of SAGA, in which each worker moves its own copy of the state.

SAGA's gradient table holds each row's last probabilities, from which its gradient follows.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._glm import (
    Floats,
    Ints,
    Job,
    KernelArrays,
    Objective,
    PerPart,
    Rows,
    ThreadShards,
    Totals,
    aligned,
    copied,
    run_all,
)
from .._kernels import saga as kernel
from .._kernels.columns import count
from .._kernels.saga_features import share_mean_steps
from .order import Schedule, Smoothness, order_blocks, schedule_updates, shuffle_sizes


class EpochSums(NamedTuple):
    """Sums over an epoch's rows. `divergence` is between their probabilities and the table's."""

    loss: float
    divergence: float
    smoothness: float


@dataclass(frozen=True)
class _Updates:
    """What a worker needs for an epoch, beside its rows and its state."""

    sparse: bool
    seed: int
    mean_smoothness: float | None
    mean_weight: float

    def smoothness_of(self, rows: Rows, known: Smoothness | None) -> Smoothness:
        """Until a row has had an update, only its weight tells."""
        if self.mean_smoothness and known is not None:
            return known
        smoothness = aligned(rows.n_rows, np.float32)
        smoothness[:] = 1 if rows.weights is None else rows.weights / self.mean_weight
        return smoothness

    def run(
        self, rows: Rows, state: Floats, table: Floats, smoothness: Smoothness, schedule: Schedule
    ) -> Floats:
        """Return the summed loss and divergence."""
        sums = np.zeros(2)
        work = aligned(2 * rows.n_scores)
        for order, times in schedule:
            for block in order_blocks(rows, order):
                sums += kernel.run_rows(
                    rows, order, times, state, table, smoothness, self.sparse, work, *block
                )
        return sums


class Workers(ABC):
    """A way to share an epoch's rows among workers. `states` is as `saga_features.pyx` takes it."""

    # How many workers have each column, or any larger number if all can have it.
    per_column: Ints
    steps_may_grow: bool
    # The most of an epoch's move that is made again before the next.
    max_momentum: float
    # The epochs after which the gradient table is computed afresh, if it ever is.
    refresh_interval: int | None

    def __init__(self, objective: Objective, n_states: int) -> None:
        self._loss = loss = objective.loss
        self._sparse = objective.penalty.sparse
        n_floats = 1 + loss.n_scores + self._sparse
        self.states = aligned((n_states, loss.width + 1, loss.n_scores + (n_floats + 1) // 2))
        self._mean_smoothness: float | None = None

    def run_epoch(self, table: PerPart, seed: int) -> tuple[PerPart, EpochSums]:
        """Return the new table. One that an earlier call returned may be written over."""
        n_rows = self._loss.n_rows
        mean_weight = self._loss.total_weight / n_rows
        updates = _Updates(self._sparse, seed, self._mean_smoothness, mean_weight)
        table, sums = self._run(table, updates)
        usable = 0 < sums.smoothness < math.inf
        self._mean_smoothness = sums.smoothness / n_rows if usable else None
        return table, sums

    @abstractmethod
    def _run(self, table: PerPart, updates: _Updates) -> tuple[PerPart, EpochSums]: ...


class ReshuffledWorkers(Workers):
    """Threads can all read every row, so each gets a new random share in every epoch."""

    steps_may_grow = True
    max_momentum = 0.5
    refresh_interval = None

    def __init__(self, objective: Objective, shards: ThreadShards) -> None:
        super().__init__(objective, shards.n_workers)
        self.per_column = objective.loss.columns.entries
        self._rows = shards.rows
        self._table = aligned((shards.n_rows, shards.rows.n_scores))
        self._table_parts = shards.by_part(self._table)
        self._smoothness: Smoothness | None = None

    def _run(self, table: PerPart, updates: _Updates) -> tuple[PerPart, EpochSums]:
        if table is not self._table_parts:
            np.concatenate(table, out=self._table)
        rows, n_workers = self._rows, len(self.states)
        sizes = shuffle_sizes(rows)
        unit = updates.mean_smoothness or 1
        smoothness = self._smoothness = updates.smoothness_of(rows, self._smoothness)

        def run_worker(worker: int) -> Floats:
            schedule = schedule_updates(
                smoothness, unit, rows.n_rows, sizes, updates.seed, worker, n_workers
            )
            return updates.run(rows, self.states[worker], self._table, smoothness, schedule)

        by_worker = run_all(run_worker, range(n_workers), n_workers)
        loss, divergence = sum(by_worker, np.zeros(2)).tolist()
        return self._table_parts, EpochSums(loss, divergence, float(smoothness.sum()))


class StaticWorkers(Workers):
    """A cluster's workers keep their own rows, and would move apart on longer steps."""

    steps_may_grow = False
    # Momentum does along flat directions what longer steps do for reshuffled workers.
    max_momentum = 0.9
    # Rows that always share a worker would hold it to where they left it, not to the others.
    refresh_interval = 4

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective, 1)
        loss = objective.loss
        self.per_column = loss.columns.workers
        self._entries = np.append(loss.columns.entries, [loss.n_rows])[:, None]
        self._workers = np.append(self.per_column, [loss.shards.n_workers])[:, None]
        self._part_stats: PerPart | None = None

    def _run(self, table: PerPart, updates: _Updates) -> tuple[PerPart, EpochSums]:
        shards, n_scores = self._loss.shards, self._loss.n_scores
        state = self.states[0]
        by_entry = _mean_steps(state, n_scores)
        by_entry *= self._workers / np.maximum(self._entries, 1)
        task = _StaticEpoch(updates, state)
        job = Job(task.begin, task.add, partial(task.end, n_scores=n_scores))
        inputs = [table] if self._part_stats is None else [table, self._part_stats]
        (moves, sums), pairs = shards.run(job, *inputs)
        table, self._part_stats = shards.unzip(pairs)
        state[:, :n_scores] += moves + by_entry * self._entries.astype(float)
        return table, EpochSums(*sums.tolist())


@dataclass(frozen=True)
class _PartStats(KernelArrays):
    """What stays with a part: the features that it has, in how many rows, and their smoothness."""

    features: NDArray[np.int32]
    counts: NDArray[np.int32]
    smoothness: Smoothness


@dataclass(frozen=True)
class _StaticEpoch:
    """One worker's epoch over its parts, as a `Job`. Its totals are its state and `EpochSums`.

    A part may be all of one day or one site, so a feature follows the mean gradient only as its
    own rows go by.
    """

    updates: _Updates
    start: Floats

    def begin(self) -> Totals:
        return [copied(self.start), np.zeros(3)]

    def add(
        self, totals: Totals, rows: Rows, table: Floats, stats: _PartStats | None = None
    ) -> tuple[Floats, _PartStats]:
        state, updates = totals[0], self.updates
        if stats is None:
            features, counts = _count_features(rows)
            smoothness = updates.smoothness_of(rows, None)
        else:
            features, counts = stats.features, stats.counts
            smoothness = updates.smoothness_of(rows, copied(stats.smoothness))
        table = copied(table)
        unit = updates.mean_smoothness or 1
        n_units = float(smoothness.sum()) / unit
        schedule = schedule_updates(smoothness, unit, n_units, shuffle_sizes(rows), updates.seed)
        by_entry = _mean_steps(self.start, rows.n_scores)
        share_mean_steps(state, by_entry, features, counts, done=False)
        loss, divergence = updates.run(rows, state, table, smoothness, schedule)
        share_mean_steps(state, by_entry, features, counts, done=True)
        totals[1] += [loss, divergence, smoothness.sum()]
        return table, _PartStats(features, counts, smoothness)

    def end(self, totals: Totals, n_scores: int) -> Totals:
        return [totals[0][:, :n_scores] - self.start[:, :n_scores], totals[1]]


def _mean_steps(state: Floats, n_scores: int) -> NDArray[np.float32]:
    return state.view(np.float32)[:, 2 * n_scores + 1 : 3 * n_scores + 1]


def _count_features(rows: Rows) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    counts = aligned(rows.matrix.width + 1, np.int32, zero=True)
    counts[-1] = rows.n_rows
    for block in rows.blocks():
        count(rows.matrix, counts, *block)
    features = np.flatnonzero(counts)
    return features.astype(np.int32), counts[features]
