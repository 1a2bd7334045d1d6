"""Recognising the rows that a model was trained on, from two small samples of hashes.

`_Sequences` knows rows that come again in their order, even a few hundred among new ones, and even
if their features are all alike. `_Clicks` knows them in any order, if nearly all are old and their
features tell them apart.

Both keep a hash while it is, as a fraction, under `_KEPT` over its age: all the latest, and ever
fewer of the older. That is about `_KEPT` more whenever the rows grow e-fold. Both keep so few bits
of any one row that a guess at it cannot be confirmed.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._glm import Ints, Keys, Matrix, Targets
from .._kernels import row_hashes as kernel
from .._kernels.terms import cross_keys
from .file import Arrays

_KEPT = 1024
_BATCHES_PER_THINNING = 8  # which changes only the speed


def hash_matrix_rows(matrix: Matrix) -> Keys:
    hashes = np.empty(matrix.n_rows, np.uint64)
    kernel.hash_rows(matrix, hashes)
    return hashes


class SeenRows:
    """The samples of the rows so far, and whether the rows added since `saved` repeat them.

    With `by_labels`, a sequence is known by its labels alone.
    """

    def __init__(self, saved: Arrays | None = None, by_labels: bool = False) -> None:
        self._by_labels = by_labels
        self._sequences, self._clicks = _Sequences(saved or {}), _Clicks(saved or {})

    def add(self, hashes: Keys, targets: Targets) -> int | None:
        """Take the next rows. Return one that ends a known sequence, if any does."""
        if not targets.n_rows:
            return None
        self._clicks.add(hashes, targets)
        if self._by_labels:
            return self._sequences.add(None, targets.targets, None)
        return self._sequences.add(hashes, targets.targets, targets.weights)

    def repeats_in_any_order(self) -> bool:
        return self._clicks.are_repeated()

    def snapshot(self) -> Arrays:
        return self._sequences.snapshot() | self._clicks.snapshot()

    @staticmethod
    def concatenate(parts: Sequence[Arrays]) -> Arrays:
        """One snapshot from those of consecutive partitions."""
        whole = SeenRows()
        for part in parts:
            whole._sequences.append(_Sequences(part))
            whole._clicks.append(_Clicks(part))
        return whole.snapshot()


class _Sequences:
    """Hashes of short runs of events. An event is a row whose label differs from the one before.

    A run is the shortest that chance would not repeat, judged by the labels alone, since features
    may honestly recur in the same order.
    """

    _EVENT_BITS = np.array([2**16 - 1], np.uint64)  # ten of its hash, and six of its distance
    _SIEVE = np.uint64(2**18 - 1)

    def __init__(self, saved: Mapping[str, Any]) -> None:
        none = np.empty(0, np.uint64)
        self._hashes, self._ends = saved.get("stretches", none), saved.get("stretch_ends", none)
        self._events = saved.get("events", none)
        self._mask = saved.get("event_mask", self._EVENT_BITS)
        last = saved.get("last_event", np.zeros(3))
        lists = (self._hashes, self._ends, self._events, self._mask)
        if not (
            all(array.ndim == 1 and array.dtype == np.uint64 for array in lists)
            and (len(self._hashes), len(self._mask), last.shape) == (len(self._ends), 1, (3,))
            and ((last >= 0) & (last < 2**53)).all()
            and (self._ends < last[0]).all()
        ):
            raise ValueError("the saved hashes of the learned rows are damaged")
        self._n_events = self._n_saved_events = int(last[0])
        self._rows_since_event, self._last_target = int(last[1]), last[2]
        self._waiting: list[tuple[Keys, Keys]] = []
        self._known = np.sort(self._hashes)
        self._sieve = np.zeros(int(self._SIEVE) + 1, bool)  # which spares most hashes the search
        self._sieve[self._known & self._SIEVE] = True

    def add(self, row_hashes: Keys | None, targets: Any, weights: Any) -> int | None:
        rows = np.flatnonzero(targets != np.append(self._last_target, targets[:-1]))
        n_earlier, previous_row = len(self._events), -1 - self._rows_since_event
        events = np.append(self._events, np.empty(len(rows), np.uint64))
        kernel.hash_events(row_hashes, targets, weights, rows, previous_row, events[n_earlier:])
        events[n_earlier:] &= self._mask
        hashes = self._hash_runs(events, len(rows))
        repeated = self._find_known(hashes, rows)
        # Right after their first copy, a few rows look like a pattern. On their own they do not.
        n_unsaved = self._n_events - self._n_saved_events
        if repeated is None and n_unsaved < n_earlier:
            unsaved = events[n_earlier - n_unsaved :]
            repeated = self._find_known(self._hash_runs(unsaved, len(rows)), rows)

        complete = np.flatnonzero(hashes)
        self._waiting.append((hashes[complete], (self._n_events + complete).view(np.uint64)))
        self._n_events += len(rows)
        self._events = events[-kernel.REACH :]
        self._rows_since_event = len(targets) - 1 - (int(rows[-1]) if len(rows) else previous_row)
        self._last_target = targets[-1] + 0.0
        if len(self._waiting) == _BATCHES_PER_THINNING:
            self._thin()
        return repeated

    def append(self, later: "_Sequences") -> None:
        self._waiting.append((later._hashes, later._ends + np.uint64(self._n_events)))
        self._n_events += later._n_events

    @staticmethod
    def _hash_runs(events: Keys, n_last: int) -> Keys:
        """The hash of the run that ends at each of the last events, or 0."""
        hashes = np.empty_like(events)
        kernel.hash_runs(events, np.empty((2, len(events) + 1), np.uint64), hashes)
        return hashes[len(events) - n_last :]

    def _find_known(self, hashes: Keys, rows: Ints) -> int | None:
        suspects = np.flatnonzero(self._sieve[(hashes & self._SIEVE).view(np.int64)])
        nearest = self._known.take(self._known.searchsorted(hashes[suspects]), mode="clip")
        known = suspects[nearest == hashes[suspects]]
        return int(rows[known[0]]) if len(known) else None

    def _thin(self) -> None:
        parts = [(self._hashes, self._ends), *self._waiting]
        hashes, ends = map(np.concatenate, zip(*parts, strict=True))
        ages = self._n_events - ends.view(np.int64)
        kept = np.flatnonzero((hashes >> np.uint64(11)).view(np.int64) < _KEPT * 2.0**53 / ages)
        self._hashes, self._ends, self._waiting = hashes[kept], ends[kept], []

    def snapshot(self) -> Arrays:
        self._thin()
        last = np.array([self._n_events, self._rows_since_event, self._last_target], np.float64)
        return {
            "stretches": self._hashes,
            "stretch_ends": self._ends,
            "events": self._events,
            "event_mask": self._mask,
            "last_event": last,
        }


class _Clicks:
    """Short hashes of clicked rows, each with the number of the click at which it last came.

    A short hash is a fraction with 13 significant bits, so up to an eighth of all rows match one.
    """

    _SHORT_BITS = np.uint32(0xFFFFFC00)
    _FALSE_MATCHES = _KEPT / 2**13
    _MIN_REPEATED = 0.9
    _SURPRISE = 20  # in nats

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self._hashes = saved.get("clicks", np.empty(0, np.float32))
        self._positions = saved.get("click_positions", np.empty(0, np.int64))
        if not (
            (self._hashes.dtype, self._positions.dtype) == (np.float32, np.int64)
            and self._hashes.ndim == 1
            and self._hashes.shape == self._positions.shape
            and ((self._positions >= 0) & (self._positions < 2**53)).all()
        ):
            raise ValueError("the saved hashes of the learned rows are damaged")
        # The latest click is always kept.
        self._n_clicks = self._n_saved = int(self._positions.max(initial=-1)) + 1
        self._saved = self._hashes, self._positions
        self._waiting: list[tuple[NDArray[np.float32], Ints]] = []

    def add(self, row_hashes: Keys, targets: Targets) -> None:
        rows = np.flatnonzero(targets.targets)
        hashes = row_hashes[rows] | np.uint64(1)
        cross_keys(hashes, targets.targets[rows].view(np.uint64))
        positions = self._n_clicks + np.arange(len(rows))
        self._n_clicks += len(rows)
        self._waiting.append(self._keep(self._shorten(hashes), positions))
        if len(self._waiting) == _BATCHES_PER_THINNING:
            self._thin()

    def append(self, later: "_Clicks") -> None:
        self._waiting.append((later._hashes, later._positions + self._n_clicks))
        self._n_clicks += later._n_clicks

    def _shorten(self, hashes: Keys) -> NDArray[np.float32]:
        fractions = ((hashes >> np.uint64(1)).view(np.int64) * 2.0**-63).astype(np.float32)
        return (fractions.view(np.uint32) & self._SHORT_BITS).view(np.float32)

    def _keep(self, hashes: NDArray[np.float32], positions: Ints) -> tuple[Any, Ints]:
        kept = np.flatnonzero(hashes * (self._n_clicks - positions) < _KEPT)
        return hashes[kept], positions[kept]

    def _thin(self) -> None:
        parts = [(self._hashes, self._positions), *self._waiting]
        hashes, positions = self._keep(*map(np.concatenate, zip(*parts, strict=True)))
        self._hashes, latest = np.unique(hashes[::-1], return_index=True)
        self._positions, self._waiting = positions[::-1][latest], []

    def are_repeated(self) -> bool:
        """Whether nearly all the new clicks are among the latest saved ones, for some `age`."""
        self._thin()
        new = self._hashes[self._positions >= self._n_saved]
        age = min(self._n_clicks - self._n_saved, self._n_saved)
        while age and not self._are_among_latest(new, age):
            age = 0 if age == self._n_saved else min(2 * age, self._n_saved)
        return age > 0

    def _are_among_latest(self, new: NDArray[np.float32], age: int) -> bool:
        """Honest rows recur too, so the share must be far beyond how often the saved ones did."""
        hashes, positions = self._saved
        limit = _KEPT / age  # under which every hash of that age was kept
        latest = hashes[(hashes < limit) & (positions >= self._n_saved - age)]
        is_old = np.isin(new[new < limit], latest)
        # Those clicks had half of the others before them, on average, and a new one has them all.
        recurrence = 2 * max(1 - len(latest) / min(age, _KEPT), 0)
        share, by_chance = is_old.sum() / max(len(is_old), 1), self._FALSE_MATCHES + recurrence
        if share < self._MIN_REPEATED or share <= by_chance:
            return False
        return len(is_old) * binomial_divergence(share, by_chance) > self._SURPRISE

    def snapshot(self) -> Arrays:
        self._thin()
        return {"clicks": self._hashes, "click_positions": self._positions}


def binomial_divergence(share: float, expected: float) -> float:
    """In n trials, the chance of a share as far from the expected is under exp(-n * this)."""
    pairs = [(share, expected), (1 - share, 1 - expected)]
    return sum(seen * math.log(seen / due) for seen, due in pairs if seen > 0)
