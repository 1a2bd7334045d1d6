"""A column's distinct cells. All that is decided about it, or read from it, needs only those."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Codes, Floats, Ints, KeyDictionary, Keys, merge_dictionaries
from .._io import CellError, simpler
from .._kernels.cells import Kind
from .arrow import Values, from_numpy, parse_cells, show_cell
from .columns import Column
from .encoder import column_encoder
from .faults import Unparseable
from .lists import flatten_lists, holds_lists, item_column
from .recipe import HASH_VERSION
from .terms import Transform


@dataclass(frozen=True)
class Vocabulary:
    """Distinct `cells` in the order met, each with an identity, a count and its first row.

    No way of parsing tells two cells of one identity apart. `role` is what the types declare.
    """

    name: str
    cells: list[pa.Array]
    identities: Keys
    counts: Ints
    rows: Ints
    role: str = ""

    def __len__(self) -> int:
        return len(self.counts)

    def values(self, column: Column) -> Values:
        """What the cells, or the items of lists, mean in such a column."""
        return parse_cells(item_column(column), *self.cells)

    def cell(self, number: int) -> Any:
        for cells in self.cells:
            if number < len(cells):
                break
            number -= len(cells)
        return show_cell(cells, number)

    def take(self, numbers: Ints) -> Self:
        """Some of the cells, by rising numbers."""
        ends = np.cumsum([0, *map(len, self.cells)])
        shares = np.split(numbers, numbers.searchsorted(ends[1:-1]))
        each = zip(self.cells, shares, ends, strict=False)
        cells = [cells_at(cells, own - first) for cells, own, first in each if len(own)]
        taken: dict[str, Any] = {
            n: getattr(self, n)[numbers] for n in ("identities", "counts", "rows")
        }
        return replace(self, cells=cells, **taken)

    def read(
        self, column: Column, readings: Sequence[Transform], hash: int = HASH_VERSION
    ) -> dict[Transform, NDArray[Any]]:
        """Each cell's key, or linear number, by each reading."""
        encoder, done, parts = column_encoder(column, readings, hash), 0, []
        for cells in self.cells or [pa.nulls(0)]:
            try:
                parts.append(encoder.read(pa.record_batch([cells], [self.name]), []))
            except CellError as error:
                raise CellError(error.problem, int(self.rows[done + (error.row or 0)])) from None
            done += len(cells)
        return {each: np.concatenate([part[each].keys for part in parts]) for each in readings}

    def odd(self, column: Column) -> Unparseable | None:
        """The cells of a column of numbers, or of times, that are something else."""
        rule = column.rule()
        if rule["numbers"] == rule["times"]:
            return None
        values = self.values(column)
        usual = values.is_number if rule["numbers"] else values.kinds == Kind.INSTANT
        odd = np.flatnonzero(
            ~usual & (values.kinds != Kind.MISSING) & (values.kinds < Kind.ROUNDED)
        )
        count = int(self.counts[odd].sum())
        return (
            Unparseable(column, count, self.cell(odd[0]), int(self.rows[odd[0]])) if count else None
        )


def merge_vocabularies(parts: list[Vocabulary], first_rows: Ints) -> tuple[Vocabulary, list[Any]]:
    """One vocabulary for consecutive parts of a log, and its number for each part's cells."""
    if len(parts) == 1:
        return parts[0], [None]
    identities, numbers, firsts = merge_dictionaries(
        [part.identities for part in parts], len(parts)
    )
    every = Vocabulary(
        parts[0].name,
        [cells for part in parts for cells in part.cells],
        np.concatenate([part.identities for part in parts]),
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.rows + first for part, first in zip(parts, first_rows, strict=False)]),
        max(part.role for part in parts),
    )
    counts = np.bincount(np.concatenate(numbers), every.counts, len(identities))
    return replace(every.take(firsts), counts=counts.astype(np.int64)), numbers


class VocabularyBuilder:
    """Numbers a column's cells, or their items, as it meets them."""

    def __init__(self, name: str, declared: Column | None) -> None:
        self._name, self._numbering, self._n_rows = name, KeyDictionary(), 0
        self._lists = declared if declared and declared.is_list else None
        self._declared, self._role = declared, ""
        self._encoder = column_encoder(Column(name, "category", zeros=True), [Transform(name)])
        self._cells: list[pa.Array] = []
        self._rows = [np.empty(0, np.int64)]
        self._any_value = False

    def add(self, arrays: Iterable[pa.Array]) -> Iterator[Codes]:
        """The codes of the next rows, a piece at a time."""
        for _, alike in groupby(filter(len, arrays), lambda array: array.type):
            for array in _joined(list(alike)):
                yield self._add(array)

    def _add(self, array: pa.Array) -> Codes:
        if not self._any_value and array.null_count < len(array):
            self._any_value = True
            if holds_lists(array) and not self._declared:
                self._lists, self._role = Column(self._name, "list"), "list"
            elif pa.types.is_dictionary(array.type) and not self._lists:
                self._role = "category"
        items, indptr = flatten_lists(self._lists, array) if self._lists else (array, None)

        def rows_of(places: Any) -> Any:
            own = places if indptr is None else indptr.searchsorted(places, "right") - 1
            return own + np.int64(self._n_rows)

        try:
            (read,) = self._encoder.read(pa.record_batch([items], [self._name]), []).values()
        except CellError as error:
            raise CellError(error.problem, int(rows_of(error.row or 0))) from None
        codes, firsts = self._numbering.add(read.keys)
        if len(firsts):
            self._cells.append(cells_at(items, firsts))
            self._rows.append(rows_of(firsts))
        self._n_rows += len(array)
        return Codes(codes, self._numbering.size, indptr)

    def vocabulary(self) -> Vocabulary:
        identities, counts = self._numbering.listed()
        rows = np.concatenate(self._rows)
        return Vocabulary(self._name, self._cells, identities, counts, rows, self._role)


def build_vocabulary(name: str, declared: Column | None, arrays: Iterable[pa.Array]) -> Vocabulary:
    collector = VocabularyBuilder(name, declared)
    for _ in collector.add(arrays):
        pass
    return collector.vocabulary()


def _joined(arrays: list[pa.Array]) -> list[pa.Array]:
    """Arrays of one type as one, where that is a plain copy: each costs some calls in Python."""
    plain = not pa.types.is_dictionary(arrays[0].type) and arrays[1:] and len(arrays[0]) < 1 << 15
    try:
        return [pa.concat_arrays(arrays)] if plain else arrays
    except pa.ArrowException:  # too much text for 32-bit offsets
        return arrays


def cells_at(array: pa.Array, places: Ints) -> pa.Array:
    """Some cells, in memory of their own."""
    if isinstance(array.type, pa.BaseExtensionType) or pa.types.is_run_end_encoded(array.type):
        return cells_at(simpler(array, ""), places)
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        array = array.cast(pa.large_binary())
    if not pa.types.is_dictionary(array.type):
        return array.take(from_numpy(np.ascontiguousarray(places)))
    import pyarrow.compute as pc

    indices = cells_at(array.indices, places).cast(pa.int64())
    values = array.dictionary
    if pa.types.is_string_view(values.type) or pa.types.is_binary_view(values.type):
        values = values.cast(pa.large_binary())
    return values.take(pc.if_else(pc.less(indices, 0), None, indices))


def parse_times(column: Column, vocabulary: Vocabulary) -> Floats:
    """Each distinct cell as microseconds, or in a column of numbers as itself; NaN for neither."""
    values = vocabulary.values(column)
    if column.role != "time":
        return np.where(values.is_number, values.numbers, np.nan)
    return np.where(values.kinds == Kind.INSTANT, values.words.view(np.int64), np.nan)
