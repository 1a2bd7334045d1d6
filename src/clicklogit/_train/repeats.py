"""Knowing again the rows that a stream has learned, from a small sample of hashes.

An event is a row whose label differs from the one before. A stretch is the shortest run of events
that chance would not repeat, judged by the labels alone, since features may honestly recur in the
same order. Each stretch is hashed from encoded rows, so files and formats make no difference.

A stretch is kept while its hash, as a fraction, is under `_KEPT` over its age in events: all the
latest, and ever fewer of the older. That is about `_KEPT` more whenever the stream grows e-fold.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._glm import Ints, Keys, Rows
from .._io import Locator
from .._kernels.stretches import REACH, write_events, write_stretches

_KEPT = 1024
_WAITING = 8  # batches between two thinnings, which changes only the speed
_SIEVE = np.uint64(2**18 - 1)


class Repeats:
    """The stretches of a stream. Those of earlier runs are refused, unless `force` is set."""

    PARTS = ("stretches", "stretch_ends", "events", "last_event")

    def __init__(self, saved: Mapping[str, Any], force: bool) -> None:
        none = np.empty(0, np.uint64)
        self._hashes, self._ends, self._events = (saved.get(n, none) for n in self.PARTS[:3])
        last = saved.get("last_event", np.zeros(3))
        lists = (self._hashes, self._ends, self._events)
        if not (
            all(each.ndim == 1 and each.dtype == np.uint64 for each in lists)
            and len(self._hashes) == len(self._ends)
            and last.shape == (3,)
            and ((last >= 0) & (last < 2**53)).all()
            and (self._ends < last[0]).all()
        ):
            raise ValueError("the saved hashes of the learned rows are damaged")
        self._n_events, self._rows_since, self._target = int(last[0]), int(last[1]), last[2]
        self._first_event = self._n_events
        self._waiting: list[tuple[Keys, Keys]] = []
        self._known = none if force else np.sort(self._hashes)
        self._sieve = np.zeros(int(_SIEVE) + 1, bool)  # which spares most stretches the search
        self._sieve[self._known & _SIEVE] = True

    def add(self, rows: Rows, place: Locator) -> None:
        """Take the next rows, of which there must be some."""
        targets, n_old = rows.targets, len(self._events)
        at = np.flatnonzero(targets != np.append(self._target, targets[:-1]))
        events = np.append(self._events, np.empty(len(at), np.uint64))
        write_events(rows, at, -1 - self._rows_since, events[n_old:])
        hashes = _stretches(events, len(at))
        self._refuse(hashes, at, place)
        # Right after their first copy, a few rows look like a pattern. On their own they do not.
        if (n_own := self._n_events - self._first_event) < n_old:
            self._refuse(_stretches(events[n_old - n_own :], len(at)), at, place)

        whole = np.flatnonzero(hashes)
        self._waiting.append((hashes[whole], (self._n_events + whole).view(np.uint64)))
        self._n_events, self._events = self._n_events + len(at), events[-REACH:]
        if len(self._waiting) == _WAITING:
            self._thin()
        self._rows_since = len(targets) - 1 - (int(at[-1]) if len(at) else -1 - self._rows_since)
        self._target = targets[-1] + 0.0

    def _thin(self) -> None:
        parts = zip((self._hashes, self._ends), *self._waiting, strict=True)
        hashes, ends = map(np.concatenate, parts)
        ages = self._n_events - ends.view(np.int64)
        kept = np.flatnonzero((hashes >> np.uint64(11)).view(np.int64) < _KEPT * 2.0**53 / ages)
        self._hashes, self._ends, self._waiting = hashes[kept], ends[kept], []

    def _refuse(self, hashes: Keys, rows: Ints, place: Locator) -> None:
        suspects = np.flatnonzero(self._sieve[(hashes & _SIEVE).view(np.int64)])
        found = self._known.take(self._known.searchsorted(hashes[suspects]), mode="clip")
        for row in rows[suspects[found == hashes[suspects]]][:1].tolist():
            raise ValueError(
                f"{place(row)}: the model has already learned this row and those just before it, "
                "so it is left as it was; give it only new rows, or learn these again with `force=`"
            )

    def snapshot(self) -> dict[str, Any]:
        self._thin()
        last = np.array([self._n_events, self._rows_since, self._target], np.float64)
        return dict(zip(self.PARTS, (self._hashes, self._ends, self._events, last), strict=True))


def _stretches(events: Keys, n_last: int) -> Keys:
    """The hash of the stretch that ends at each of the last events, or 0."""
    hashes = np.empty_like(events)
    write_stretches(events, np.empty((2, len(events) + 1), np.uint64), hashes)
    return hashes[len(events) - n_last :]
