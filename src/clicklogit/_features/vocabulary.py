"""A column's distinct cells. All that is decided about it, or read from it, needs only those."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Codes, Floats, Ints, KeyDictionary, Keys, merge_dictionaries
from .._io import CellError
from .._kernels.cells import Kind
from .cells import (
    Unparseable,
    Values,
    cells_at,
    holds_text,
    item_column,
    parse_cells,
    rewrite_texts,
    show_cell,
)
from .encoder import column_encoder
from .lists import flatten_lists, holds_lists
from .schema import Column, Transform
from .text import looks_like_list

_FIRST_CELLS = 200  # which show whether a column's texts are lists
_SHORT_ARRAY = 1 << 15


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
    n_rows: int
    role: str = ""
    # The cells in their plainer form, by the parse flags that made it. That takes microseconds
    # for each, and a fit reads a vocabulary six times or more.
    _rewritten: dict[tuple[Any, ...], list[pa.Array]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.counts)

    def values(self, column: Column) -> Values:
        """What the cells, or the items of lists, mean in such a column."""
        column, cells = self._rewrite(item_column(column))
        return parse_cells(column, *cells)

    def _rewrite(self, column: Column) -> tuple[Column, list[pa.Array]]:
        """The cells as the kernels parse them, and the column to do that by."""
        if not (column.needs_rewriting and all(map(holds_text, self.cells))):
            return column, self.cells
        flags = column.format, column.unit, column.zone_names, column.hash
        if flags not in self._rewritten:
            self._rewritten[flags] = [rewrite_texts(cells, column) for cells in self.cells]
        return replace(column, is_rewritten=True), self._rewritten[flags]

    def cell(self, number: int) -> Any:
        for cells in self.cells:
            if number < len(cells):
                break
            number -= len(cells)
        return show_cell(cells, number)

    def take(self, numbers: Ints) -> Self:
        """Some of the cells, by rising numbers."""
        starts = np.cumsum([0, *map(len, self.cells)])
        by_array = np.split(numbers, numbers.searchsorted(starts[1:-1]))

        def take_cells(arrays: list[pa.Array]) -> list[pa.Array]:
            return [
                cells_at(array, wanted - start)
                for array, wanted, start in zip(arrays, by_array, starts, strict=False)
                if len(wanted)
            ]

        return replace(
            self,
            cells=take_cells(self.cells),
            _rewritten={
                flags: take_cells(cells) for flags, cells in self._rewritten.copy().items()
            },
            identities=self.identities[numbers],
            counts=self.counts[numbers],
            rows=self.rows[numbers],
        )

    def sample(self, size: int) -> Self:
        """At most `size` of the cells, evenly spread."""
        if len(self) <= size:
            return self
        return self.take(np.linspace(0, len(self) - 1, size).astype(np.int64))

    def read(
        self, column: Column, transforms: Sequence[Transform]
    ) -> dict[Transform, NDArray[Any]]:
        """Each cell's key, or linear number, by each transform."""
        column, arrays = self._rewrite(column)
        encoder = column_encoder(column, transforms)
        parts = []
        start = 0
        for cells in arrays or [pa.nulls(0)]:
            try:
                parts.append(encoder.read(pa.record_batch([cells], [self.name]), []))
            except CellError as error:
                raise CellError(error.problem, int(self.rows[start + (error.row or 0)])) from None
            start += len(cells)
        return {t: np.concatenate([part[t].keys for part in parts]) for t in transforms}

    def unparseable(self, column: Column, values: Values | None = None) -> Unparseable | None:
        """The cells of a column of numbers, or of times, that are something else."""
        if column.reads_numbers == column.reads_times:
            return None
        values = values or self.values(column)
        is_missing = values.kinds == Kind.MISSING
        is_parsed = values.is_number if column.reads_numbers else values.kinds == Kind.INSTANT
        numbers = np.flatnonzero(~is_parsed & ~is_missing & (values.kinds < Kind.ROUNDED))
        if not len(numbers):
            return None
        return Unparseable(
            column,
            count=int(self.counts[numbers].sum()),
            cell=self.cell(numbers[0]),
            row=int(self.rows[numbers[0]]),
            n_missing=int(self.counts[is_missing].sum()),
        )


def merge_vocabularies(parts: list[Vocabulary], first_rows: Ints) -> tuple[Vocabulary, list[Any]]:
    """One vocabulary for consecutive parts of a log, and its number for each part's cells."""
    if len(parts) == 1:
        return parts[0], [None]
    if any(part.role == "list" for part in parts):
        for part, first_row in zip(parts, first_rows, strict=False):
            _check_no_single_values(part, first_row)
    part_identities = [part.identities for part in parts]
    identities, numbers, firsts = merge_dictionaries(part_identities, len(parts))
    joined = Vocabulary(
        parts[0].name,
        [cells for part in parts for cells in part.cells],
        np.concatenate(part_identities),
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.rows + first for part, first in zip(parts, first_rows, strict=False)]),
        sum(part.n_rows for part in parts),
        max(part.role for part in parts),
    )
    counts = np.bincount(np.concatenate(numbers), joined.counts, len(identities))
    return replace(joined.take(firsts), counts=counts.astype(np.int64)), numbers


def _check_no_single_values(part: Vocabulary, first_row: int) -> None:
    if part.role == "list":
        return
    present = np.flatnonzero(part.values(Column(part.name, "category")).kinds != Kind.MISSING)
    if len(present):
        raise CellError(
            f"column {part.name!r} holds {part.cell(present[0])!r:.60}, where other rows hold "
            "lists; train with its role as list, tokens or category",
            int(first_row + part.rows[present[0]]),
        )


class VocabularyBuilder:
    """Numbers a column's cells, or their items, as it meets them."""

    def __init__(self, name: str, declared: Column | None) -> None:
        self._name = name
        self._list_column = declared if declared and declared.is_list else None
        self._role_is_open = declared is None
        self._role = ""
        finest = Column(name, "category", decimals_are_text=True, na_is_text=True)
        self._encoder = column_encoder(finest, [Transform(name)], verbatim=True)
        self._dictionary = KeyDictionary()
        self._cells: list[pa.Array] = []
        self._first_rows = [np.empty(0, np.int64)]
        self._n_rows = 0

    def add(self, arrays: Iterable[pa.Array]) -> Iterator[Codes]:
        """The codes of the next rows, a piece at a time."""
        for _, alike in groupby(filter(len, arrays), lambda array: array.type):
            for array in _join_short_arrays(list(alike)):
                yield self._add_array(array)

    def _add_array(self, array: pa.Array) -> Codes:
        if self._role_is_open and array.null_count < len(array):
            self._find_role(array)
        items, indptr = array, None
        if self._list_column:
            try:
                items, indptr = flatten_lists(self._list_column, array)
            except CellError as error:
                raise CellError(error.problem, self._n_rows + (error.row or 0)) from None

        def find_rows(positions: Any) -> Any:
            rows = positions if indptr is None else indptr.searchsorted(positions, "right") - 1
            return rows + np.int64(self._n_rows)

        try:
            (identities,) = self._encoder.read(pa.record_batch([items], [self._name]), []).values()
        except CellError as error:
            raise CellError(error.problem, int(find_rows(error.row or 0))) from None
        codes, firsts = self._dictionary.add(identities.keys)
        if len(firsts):
            self._cells.append(cells_at(items, firsts))
            self._first_rows.append(find_rows(firsts))
        self._n_rows += len(array)
        return Codes(codes, self._dictionary.size, indptr)

    def _find_role(self, array: pa.Array) -> None:
        """The type of the first cells that are not missing may declare a category or a list."""
        is_list = holds_lists(array)
        if not is_list:
            rows = self._find_present_rows(array.slice(0, _FIRST_CELLS))
            if not len(rows):
                rows = self._find_present_rows(array)[:_FIRST_CELLS]
            if not len(rows):
                return
            first = str(show_cell(array, rows[0])).lstrip()
            if first.startswith(("[", "{", "(")):
                n_lists = sum(looks_like_list(str(show_cell(array, row))) for row in rows)
                is_list = 2 * n_lists > len(rows)
        self._role_is_open = False
        if is_list:
            self._role = "list"
            self._list_column = Column(self._name, "list")
        elif pa.types.is_dictionary(array.type):
            self._role = "category"

    def _find_present_rows(self, array: pa.Array) -> Ints:
        kinds = parse_cells(Column(self._name, "category"), array).kinds
        return np.flatnonzero((kinds != Kind.MISSING) & (kinds != Kind.UNREADABLE))

    def vocabulary(self) -> Vocabulary:
        identities, counts = self._dictionary.listed()
        rows = np.concatenate(self._first_rows)
        return Vocabulary(
            self._name, self._cells, identities, counts, rows, self._n_rows, self._role
        )


def build_vocabulary(name: str, declared: Column | None, arrays: Iterable[pa.Array]) -> Vocabulary:
    builder = VocabularyBuilder(name, declared)
    for _ in builder.add(arrays):
        pass
    return builder.vocabulary()


def _join_short_arrays(arrays: list[pa.Array]) -> list[pa.Array]:
    """Arrays of one type as one, where that is a plain copy: each costs some calls in Python."""
    if len(arrays) == 1 or len(arrays[0]) >= _SHORT_ARRAY or pa.types.is_dictionary(arrays[0].type):
        return arrays
    try:
        return [pa.concat_arrays(arrays)]
    except pa.ArrowException:  # too much text for 32-bit offsets
        return arrays


def parse_times(column: Column, vocabulary: Vocabulary) -> Floats:
    """Each distinct cell as microseconds, or in a column of numbers as itself; NaN for neither."""
    values = vocabulary.values(column)
    if column.role != "time":
        return np.where(values.is_number, values.numbers, np.nan)
    return np.where(values.kinds == Kind.INSTANT, values.words.view(np.int64), np.nan)
