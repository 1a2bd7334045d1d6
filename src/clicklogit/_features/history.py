"""The history that a model carries: when each id was first and last seen, and how often.

Times are microseconds since 1970, as doubles, with NaN for none. `_kernels/derived.pxd` defines
the values that a row gets from a history.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._glm import Floats, Ints, KeyDictionary, Keys
from .._kernels import derived as kernel
from .._kernels.derived import Limit, Measure
from .._kernels.terms import digest_keys

HOUR = 3600e6
MAX_LAG = int(Limit.MAX_LAG)  # in a history's units

_FIRST, _LAST, _SEEN, _RECENT = range(4)  # the fields of an entry
# The latest rows are taken for misdated if under this share, and after a gap of so many units.
_STRAY_SHARE, _STRAY_GAP = 0.01, 6
_MIN_ROWS = 10  # to tell a stray among

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Observations:
    """Rows as a history counts them: a time, a hash of the row, and a key for each id or pair.

    `keys` has a row for each id or pair, with 0 where it is missing.
    """

    times: Floats
    hashes: Keys
    keys: Keys

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        times = np.concatenate([part.times for part in parts])
        hashes = np.concatenate([part.hashes for part in parts])
        return cls(times, hashes, np.hstack([part.keys for part in parts]))

    def take(self, rows: Ints) -> "Observations":
        return Observations(self.times[rows], self.hashes[rows], self.keys.take(rows, axis=1))


class Update(NamedTuple):
    """A history with more rows, and how many it left out as misdated, and as too late."""

    history: "History"
    n_stray: int
    n_too_late: int


@dataclass(frozen=True, eq=False)
class History:
    """A log's rows, counted by id. Print it. `clicklogit.observe` adds newer rows.

    Attributes
    ----------
    time : float
        That of the latest row, in microseconds since 1970.
    unit : float
        The microseconds, often an hour's, of which all its lengths of time are multiples.
    keys, entries : ndarray
        The one-way digest of each id or pair, and a row for it: the times of its first and last
        rows, their number, and their decayed number.
    row_times, row_hashes : ndarray
        Of the rows within the longest lag, by which they are known if they come again.
    """

    unit: float
    time: float = math.nan
    keys: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    entries: Floats = field(default_factory=lambda: np.empty((0, 4)))
    row_times: Floats = field(default_factory=lambda: np.empty(0))
    row_hashes: Keys = field(default_factory=lambda: np.empty(0, np.uint64))

    def __post_init__(self) -> None:
        layouts = [
            (self.keys, np.uint64, (len(self.keys),)),
            (self.entries, np.float64, (len(self.keys), 4)),
            (self.row_times, np.float64, (len(self.row_times),)),
            (self.row_hashes, np.uint64, (len(self.row_times),)),
        ]
        if any(array.dtype != dtype or array.shape != shape for array, dtype, shape in layouts):
            raise ValueError("the history's arrays do not match")
        if not 0 < self.unit < math.inf or math.isinf(self.time):
            raise ValueError("the history's unit and time must be finite")

    @property
    def max_lag(self) -> float:
        """A row that is further than this from the history's time gets nothing from it."""
        return MAX_LAG * self.unit

    def tabulate(self, measure: str) -> Floats:
        """Each id's `recent` or `seen` or, as an `age` depends on the row, its first time."""
        if measure == "age":
            return self.entries[:, _FIRST]
        values = np.empty(len(self.keys))
        kernel.measure_entries(self.entries, Measure[measure.upper()], self.time, self.unit, values)
        return values

    def add(self, rows: Observations) -> Update:
        """Count the rows that are not there yet, which may come in any order."""
        dated = np.flatnonzero(~np.isnan(rows.times))
        rows = rows.take(dated[rows.times[dated].argsort(kind="stable")])
        for keys in rows.keys:
            is_missing = keys == 0
            digest_keys(keys)
            keys[is_missing] = 0
        n_stray = self._count_strays(rows.times)
        n_old = int(np.count_nonzero(rows.times < self.time - self.max_lag))
        in_reach = np.arange(n_old, len(dated) - n_stray)
        new = rows.take(in_reach[self._mark_new(rows.times[in_reach], rows.hashes[in_reach])])

        dictionary = KeyDictionary(len(self.keys))
        dictionary.add(self.keys)
        history = self._count_rows(new, dictionary) if len(new.times) else self
        n_too_late = self._count_unobserved(rows.take(np.arange(n_old)), dictionary)
        return Update(history, n_stray, n_too_late)

    def _count_strays(self, times: Floats) -> int:
        """Of rising times. One such row would move the history past all the rows to come."""
        n_suspects = math.ceil(_STRAY_SHARE * len(times)) if len(times) >= _MIN_ROWS else 0
        latest = times[-1 - n_suspects :]
        before = np.fmax(latest[:-1], self.time)
        gaps = np.flatnonzero(latest[1:] - before > _STRAY_GAP * self.unit)
        return len(latest) - 1 - int(gaps[0]) if len(gaps) else 0

    def _mark_new(self, times: Floats, hashes: Keys) -> Mask:
        """Of several equal rows, as many are old as the history has."""
        is_new = np.ones(len(times), bool)
        doubtful = np.flatnonzero(times <= self.time)
        if len(doubtful):
            known = np.sort(self.row_hashes[self.row_times >= times[0]])
            doubtful = doubtful[hashes[doubtful].argsort()]
            hashes = hashes[doubtful]
            n_known = known.searchsorted(hashes, "right") - known.searchsorted(hashes)
            is_new[doubtful] = np.arange(len(hashes)) - hashes.searchsorted(hashes) >= n_known
        return is_new

    def _count_rows(self, rows: Observations, dictionary: KeyDictionary) -> "History":
        """Count rows in order of time, and then forget what has become too old."""
        keys, codes = [self.keys], []
        for row_keys in rows.keys:
            numbers, firsts = dictionary.add(row_keys)
            keys.append(row_keys[firsts])
            codes.append(np.where(row_keys == 0, np.int32(-1), numbers))
        entries = np.zeros((dictionary.size, 4))
        entries[: len(self.keys)] = self.entries
        for numbers in codes:
            kernel.count_rows(entries, numbers, rows.times, self.unit)

        time = float(np.fmax(self.time, rows.times[-1]))
        is_kept = entries[:, _SEEN] > 0
        is_kept &= time - entries[:, _LAST] <= Limit.MAX_QUIET * self.unit
        row_times = np.append(self.row_times, rows.times)
        in_reach = row_times >= time - self.max_lag
        return replace(
            self,
            time=time,
            keys=np.concatenate(keys)[is_kept],
            entries=entries.compress(is_kept, axis=0),
            row_times=row_times[in_reach],
            row_hashes=np.append(self.row_hashes, rows.hashes)[in_reach],
        )

    def _count_unobserved(self, rows: Observations, dictionary: KeyDictionary) -> int:
        """Of rows too old to be recognised, those that the entries of their ids surely lack."""
        if not len(rows.times):
            return 0
        no_entry = np.full((1, 2), np.nan)
        spans = np.vstack([self.entries[:, [_FIRST, _LAST]], no_entry])
        is_unobserved = np.zeros(len(rows.times), bool)
        for keys in rows.keys:
            first, last = spans[np.minimum(dictionary.add(keys)[0], len(self.keys))].T
            is_unobserved |= (keys != 0) & ~((first <= rows.times) & (rows.times <= last))
        is_remembered = self.time - rows.times <= Limit.MAX_QUIET * self.unit
        return int(np.count_nonzero(is_unobserved & is_remembered))

    def dump(self) -> dict[str, NDArray[Any]]:
        """The arrays of a model file."""
        return {
            "clock": np.array([self.unit, self.time]),
            "keys": self.keys,
            "entries": self.entries,
            "row_times": self.row_times,
            "row_hashes": self.row_hashes,
        }

    @classmethod
    def load(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        unit, time = arrays["clock"].tolist()
        names = ("keys", "entries", "row_times", "row_hashes")
        return cls(unit, time, *(arrays[name].copy() for name in names))

    def __str__(self) -> str:
        if math.isnan(self.time):
            return "empty"
        n_bytes = sum(array.nbytes for array in self.dump().values())
        return (
            f"{len(self.keys):,} ids and pairs ({n_bytes / 1e6:,.1f} MB) up to "
            f"{format_time(self.time)}; it serves rows up to {self.max_lag / HOUR:g} hours later"
        )


def format_time(time: float) -> str:
    return str(np.datetime64(int(time // 1e6), "s")).replace("T", " ")
