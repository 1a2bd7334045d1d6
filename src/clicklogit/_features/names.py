"""Names for features, recovered from data, and a count of collisions."""

import calendar
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Floats, Ints, KeyDictionary, pair_entries
from .._io import printable
from .._kernels.cells import Kind
from .arrow import parse_cells, show_cell
from .columns import Column
from .encoder import Encoder, RowKeys, combine_keys
from .lists import flatten_lists, item_column
from .terms import Term, Transform

MISSING = "(missing)"
_HOUR = 3600 * 10**6


@dataclass
class Feature:
    """A feature that the data has, its matrix column and its number of rows."""

    name: str
    column: int
    rows: int


def label(column: Column, reading: Transform, cell: pa.Array) -> str:
    """What a reading makes of one cell, for people: `news`, `[5, 10)`, `13h` or `Sunday`."""
    timed = reading.kind in ("hour", "weekday")
    values = parse_cells(Column(column.name, "time", column.spelling) if timed else column, cell)
    kind, word, number = values.kinds[0], values.words[0], values.numbers[0]
    if kind == Kind.INSTANT and timed:
        day, hour = divmod(int(word.view(np.int64)) // _HOUR, 24)
        return f"{hour:02}h" if reading.kind == "hour" else calendar.day_name[(day + 3) % 7]
    if reading.kind in ("coarse", "fine") and values.is_number[0]:
        with np.errstate(over="ignore"):  # to infinity, as in the kernel
            k = int(np.array(reading.edges, np.float32).searchsorted(np.float32(number), "right"))
        return bucket_label(reading, k)
    if kind == Kind.MISSING or not (reading.kind == "value" or reading.kind.endswith("1")):
        return MISSING
    if kind in (Kind.INTEGER, Kind.NEGATIVE) and reading.kind == "value":
        return f"{'-' if kind == Kind.NEGATIVE else ''}{word}"
    near = "about " if reading.kind != "value" and values.is_number[0] else ""
    return near + printable(str(show_cell(cell, 0)).strip()[:200])


def bucket_label(reading: Transform, bucket: int) -> str:
    low, high = (-np.inf, *reading.edges, np.inf)[bucket : bucket + 2]
    return f"[{low:.9g}, {high:.9g})"


class Named:
    """Some rows, read by an encoder, whose features can be named."""

    def __init__(self, encoder: Encoder, rows: pa.RecordBatch | pa.Table) -> None:
        self.encoder, self.n_rows, self.read = encoder, rows.num_rows, encoder.read(rows, [])
        self._cells: dict[str, tuple[Column, pa.Array]] = {}
        for column in encoder.recipe.used:
            cells = rows.column(column.name)
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            cells = flatten_lists(column, cells)[0] if column.is_list else cells
            self._cells[column.name] = item_column(column), cells

    def keys(self, term: Term) -> RowKeys:
        return combine_keys([self.read[reading] for reading in term.members], self.n_rows)

    def numbers(self, name: str) -> Floats:
        """A column's cells as numbers, with NaN for what is none."""
        values = parse_cells(*self._cells[name])
        return np.where(values.is_number, values.numbers, np.nan)

    def names(self, term: Term, entries: Ints) -> list[str]:
        """The names of some of the entries of `keys(term)`, safe to print on a terminal."""
        places = _places(term, self.read, self.n_rows, entries)
        parts = []
        for reading in term.transforms:
            column, cells = self._cells[reading.column]
            labels = (label(column, reading, cells.slice(k, 1)) for k in places[reading].tolist())
            parts.append([f"{printable(column.name)}={each}" for each in labels])
        return list(map(" & ".join, zip(*parts, strict=True)))


def _places(
    term: Term, read: Mapping[Transform, RowKeys], n_rows: int, entries: Ints
) -> dict[Transform, Ints]:
    """For some entries of a term, the entry of each member that they were made from."""
    first, *others = term.members
    places, indptr = {first: np.arange(len(read[first].keys))}, read[first].indptr
    for other in others:
        left, right, indptr = pair_entries(indptr, read[other].indptr, n_rows)
        places = {reading: own[left] for reading, own in places.items()}
        places[other] = np.arange(len(read[other].keys))[right]
    return {reading: own[entries] for reading, own in places.items()}


class Census:
    """Reads batches, counts their distinct features, and names the `top` with the highest rank.

    `ranks` has a number for each matrix column; one of 0 is never named.
    """

    def __init__(self, encoder: Encoder, ranks: Floats, top: int) -> None:
        self._encoder, self._ranks, self._top = encoder, ranks, top
        self._keys, self._hashed = KeyDictionary(), KeyDictionary()
        self._cut = encoder.recipe.bits and Encoder(encoder.recipe.with_keys(None))
        self._named: dict[int, tuple[str, int]] = {}  # by the key's number
        self._least = 0.0
        self.n_rows = 0

    def add(self, rows: pa.RecordBatch | pa.Table) -> Named:
        """Count the rows, and return them as they were read."""
        named, recipe = Named(self._encoder, rows), self._encoder.recipe
        for t, term in enumerate(recipe.keyed):
            keys = named.keys(term).keys
            keys = np.where(keys, keys, np.uint64(recipe.average_key(term)))
            codes, firsts = self._keys.add(keys)
            if self._cut:
                hashed = self._cut.columns_of(self._cut.recipe.keyed[t], keys[firsts])
                self._hashed.add(hashed.astype(np.uint64))
            columns = self._encoder.columns_of(term, keys[firsts])
            ranks = (
                np.where(columns < 0, 0, self._ranks[columns]) if len(self._ranks) else 0 * columns
            )
            best = np.argsort(-ranks, kind="stable")[: self._top]
            best = best[ranks[best] > self._least]
            found = zip(named.names(term, firsts[best]), columns[best].tolist(), strict=True)
            self._named |= zip(codes[firsts[best]].tolist(), found, strict=True)
            self._prune()
        self.n_rows += rows.num_rows
        return named

    def _prune(self) -> None:
        ranked = sorted(self._named.items(), key=lambda item: -self._ranks[item[1][1]])
        self._named = dict(ranked[: self._top])
        if len(ranked) >= self._top > 0:
            self._least = self._ranks[ranked[self._top - 1][1][1]]

    @property
    def n_features(self) -> int:
        return self._keys.size

    @property
    def n_collisions(self) -> int:
        """How many features landed in a hashed column that another already had."""
        return self._keys.size - self._hashed.size if self._encoder.recipe.bits else 0

    def features(self) -> list[Feature]:
        """The named features and the linear terms, by falling rank and then by falling rows."""
        counts: NDArray[np.int64] = self._keys.listed()[1]
        found = [Feature(name, k, int(counts[code])) for code, (name, k) in self._named.items()]
        for k, term in enumerate(self._encoder.recipe.linear):
            found += [Feature(term.name, k, self.n_rows)] if self._ranks[k] and self.n_rows else []
        return sorted(found, key=lambda each: (-self._ranks[each.column], -each.rows))[: self._top]
