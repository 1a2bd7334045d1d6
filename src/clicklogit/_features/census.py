"""Names for hashed columns, recovered from data, and a count of collisions."""

import calendar
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._io.names import printable
from .._kernels.hashing import clock
from .arrow import Kind, Values, shown_cell, values_of
from .encoder import Chunk, chunks
from .recipe import Column, Recipe

_Label = str | tuple[float, float]  # a value, or the least and greatest numbers seen in a bucket


@dataclass
class _Seen:
    members: tuple[int, ...]
    labels: list[_Label]
    count: int = 0


class Census:
    """Reads batches, counts their distinct features, and names those in the wanted columns.

    It holds eight bytes for each distinct feature.
    """

    def __init__(self, recipe: Recipe, wanted: Iterable[int] = ()) -> None:
        self._recipe, self._plan = recipe, recipe.plan()
        self._shift = np.uint64(64 - recipe.bits)
        self._wanted = np.zeros(recipe.width, bool)
        columns = np.fromiter(wanted, np.int64)
        if ((columns < 0) | (columns >= recipe.width)).any():
            raise ValueError(f"the matrix's columns are numbered from 0 to {recipe.width - 1}")
        self._wanted[columns] = True
        self._hashes = [np.empty(0, np.uint64)]
        self._seen: dict[int, _Seen] = {}
        self.n_rows = 0

    def add(self, batch: pa.RecordBatch | pa.Table) -> None:
        for chunk in chunks(self._recipe, batch, self._plan.n_features):
            hashes = np.empty((self._plan.n_features, chunk.n_rows), np.uint64)
            chunk.check(self._plan.hash_rows(chunk.sources, hashes))
            self._name(chunk, hashes)
            self._hashes.append(_distinct(hashes.ravel()))
            if sum(map(len, self._hashes[1:])) > len(self._hashes[0]):
                self._merged()
        self.n_rows += batch.num_rows

    @property
    def n_features(self) -> int:
        """The distinct features in the data, less those that the recipe drops as rare."""
        return len(self._columns())

    @property
    def n_collisions(self) -> int:
        """How many features landed in a column that another already had."""
        return int(np.count_nonzero(np.diff(self._columns()) == 0))

    def names(self) -> dict[int, list[tuple[str, int]]]:
        """For each wanted column in the data, its `column=value` names and their rows, most first.

        The names are safe to print on a terminal.
        """
        used = self._recipe.used
        named: dict[int, list[tuple[str, int]]] = {}
        for feature, seen in sorted(self._seen.items(), key=lambda item: -item[1].count):
            name = " & ".join(
                f"{printable(used[i].name)}={_text(label)}"
                for i, label in zip(seen.members, seen.labels, strict=True)
            )
            named.setdefault(feature >> int(self._shift), []).append((name, seen.count))
        return named

    def _merged(self) -> NDArray[np.uint64]:
        if len(self._hashes) > 1:
            self._hashes = [_distinct(np.concatenate(self._hashes))]
        return self._hashes[0]

    def _columns(self) -> NDArray[np.int64]:
        columns = (self._merged() >> self._shift).astype(np.int64)
        if not self._recipe.kept:
            return columns
        kept = np.unpackbits(np.frombuffer(self._recipe.kept, np.uint8), bitorder="little")
        return columns[kept[columns] == 1]

    def _name(self, chunk: Chunk, hashes: NDArray[np.uint64]) -> None:
        used, arrays, features = chunk.columns, chunk.arrays, self._recipe.features()
        values: dict[int, Values] = {}
        for feature, members in enumerate(features):
            rows = np.flatnonzero(self._wanted[hashes[feature] >> self._shift])
            if not len(rows):
                continue
            values |= {i: values_of(arrays[i], used[i]) for i in members if i not in values}
            second = feature > 0 and features[feature - 1] == members
            rows = rows[np.argsort(hashes[feature, rows], kind="stable")]
            for same in np.split(rows, np.flatnonzero(np.diff(hashes[feature, rows])) + 1):
                labels = [_label(used[i], arrays[i], values[i], same, second) for i in members]
                if second and values[members[0]].kinds[same[0]] <= Kind.TEXT:
                    continue  # a missing time is one feature, hashed twice
                seen = self._seen.setdefault(int(hashes[feature, same[0]]), _Seen(members, labels))
                seen.labels = list(map(_widened, seen.labels, labels))
                seen.count += len(same)


def _distinct(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    ordered = np.sort(hashes)
    return ordered[np.insert(np.diff(ordered) != 0, 0, True)[: len(ordered)]]


def _label(
    column: Column, array: pa.Array, values: Values, rows: NDArray[np.intp], weekday: bool
) -> _Label:
    row = int(rows[0])
    kind = values.kinds[row]
    if kind == Kind.MISSING:
        return "(missing)"
    if column.role == "category" and kind in (Kind.INTEGER, Kind.NEGATIVE):
        return f"{'-' if kind == Kind.NEGATIVE else ''}{values.words[row]}"
    if column.role == "category" or kind == Kind.TEXT:
        return printable(str(shown_cell(array, row)).strip()[:200])
    if column.role == "time":
        hour, day = clock(int(kind), int(values.words[row]), float(values.numbers[row]))
        return calendar.day_name[day] if weekday else f"{hour:02}h"
    return float(values.numbers[rows].min()), float(values.numbers[rows].max())


def _widened(old: _Label, new: _Label) -> _Label:
    if isinstance(old, str) or isinstance(new, str):
        return old
    return min(old[0], new[0]), max(old[1], new[1])


def _text(label: _Label) -> str:
    if isinstance(label, str):
        return label
    low, high = (f"{number:.7g}" for number in label)
    return low if low == high else f"{low}..{high}"
