"""From a table to keys, and to a matrix, by a recipe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Codes, Indptr, Keys, Matrix, assemble_csr, pair_entries, row_of, stamps_for
from .._io import Batch, CellError, as_table, named_columns
from .._kernels.terms import cross_keys
from .arrow import bad_cell, show_cell, source
from .columns import Column
from .faults import Unparseable, cell_error, locate_errors
from .lists import flatten_lists, item_column
from .plan import Compiled
from .recipe import HASH_VERSION, Recipe
from .terms import Term, Transform

_CHUNK_CELLS = 4_000_000  # one call of the kernel, after which Ctrl-C is heard
_BLOCK_CELLS = 20_000  # whose keys stay in the cache


class Encoded(NamedTuple):
    matrix: Matrix
    odd: list[Unparseable]


@dataclass(frozen=True)
class RowKeys:
    """A key for each row or, with `indptr`, any number. A linear reading has its numbers here."""

    keys: NDArray[Any]
    indptr: Indptr = None


def combine_keys(members: Sequence[RowKeys], n_rows: int) -> RowKeys:
    """A term's keys, from those of its `members`."""
    joined = members[0]
    for other in members[1:]:
        left, right, indptr = pair_entries(joined.indptr, other.indptr, n_rows)
        joined = RowKeys(np.array(joined.keys[left]), indptr)
        cross_keys(joined.keys, other.keys[right])
    return joined


class Encoder:
    """A recipe, ready to use. The work runs without the GIL, and threads may share it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.names, self.compiled = recipe, recipe.names, Compiled(recipe)
        self._numbers = {term: k for k, term in enumerate(self.compiled.terms)}
        self._items = {
            column.name: column_encoder(column, recipe.by_column[column.name])
            for column in self.compiled.lists
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.recipe,)

    def of_batch(self, batch: Batch) -> Encoded:
        if batch.matrix is not None:
            raise ValueError(f"{batch.file} is LIBSVM text, but the model is of a table's columns")
        with locate_errors(batch.file, batch.locate):
            matrix, odd = self.encode(batch.select(self.names), batch.table.num_rows)
        return Encoded(matrix, [replace(each, locate=batch.locate) for each in odd])

    def of_table(self, table: Any) -> Encoded:
        if self.names:
            rows = as_table(table, self.names)
            return self.encode(rows, rows.num_rows)
        n_rows = len(table if isinstance(table, list) else named_columns(table)[0][1])
        return self.encode(pa.table({}), n_rows)

    def encode(self, rows: pa.RecordBatch | pa.Table, n_rows: int) -> Encoded:
        """`rows` has the columns `names`, under those names."""
        recipe, compiled, odd = self.recipe, self.compiled, list[Unparseable]()
        dense = np.empty((n_rows, len(recipe.linear)), np.float32)
        if compiled.lists:
            read = self.read(rows, odd)
            for k, term in enumerate(recipe.linear):
                dense[:, k] = read[term.transforms[0]].keys
            codes = [self.term_columns(term, read, n_rows) for term in compiled.terms]
            firsts = [0] * len(codes)
            return Encoded(
                assemble_csr(codes, firsts, n_rows, recipe.width, dense, repeats=True), odd
            )

        n_slots = max(compiled.plan.n_slots, 1)
        indptr = np.zeros(n_rows + 1, np.int64)
        indices = np.empty(n_rows * len(compiled.terms), np.int32)
        stamps = stamps_for(len(compiled.terms)) if recipe.bits else np.empty(0, np.uint16)
        block = max(_BLOCK_CELLS // n_slots, 64) | 1  # odd, to spread over the cache's sets
        keys = np.empty((n_slots, block), np.uint64)
        for span, chunk in self._chunks(rows):
            ends = indptr[span.start : span.stop + 1]
            self._run(chunk, span.start, odd, keys, dense[span], stamps, ends, indices)
        beside = dense if recipe.linear else None
        return Encoded(Matrix(indptr, indices[: indptr[-1]], None, recipe.width, beside), odd)

    def read(
        self, rows: pa.RecordBatch | pa.Table, odd: list[Unparseable]
    ) -> dict[Transform, RowKeys]:
        """Each reading of the rows. Odd cells are appended to `odd`."""
        compiled, n_rows = self.compiled, rows.num_rows
        keys = np.empty((max(compiled.plan.n_slots, 1), n_rows), np.uint64)
        dense = np.empty((n_rows, len(self.recipe.linear)), np.float32)
        for span, chunk in self._chunks(rows):
            own = keys if len(chunk) == n_rows else np.empty((len(keys), len(chunk)), np.uint64)
            self._run(chunk, span.start, odd, own, dense[span])
            if own is not keys:
                keys[:, span] = own
        read = {
            reading: RowKeys(dense[:, slot] if reading.is_linear else keys[slot])
            for reading, slot in compiled.slots.items()
        }
        for column in compiled.lists:
            cells = rows.column(column.name)
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            read |= self._items[column.name].read_list(column, cells)
        return read

    def read_list(self, column: Column, cells: pa.Array) -> dict[Transform, RowKeys]:
        """As `read`, by the `column_encoder` of a column of lists or words."""
        items, indptr = flatten_lists(column, cells)
        try:
            read = self.read(pa.record_batch([items], [column.name]), [])
        except CellError as error:
            raise CellError(error.problem, error.row and row_of(indptr, error.row)) from None
        return {reading: RowKeys(each.keys, indptr) for reading, each in read.items()}

    def term_columns(self, term: Term, read: Mapping[Transform, RowKeys], n_rows: int) -> Codes:
        """A keyed term's matrix columns in each row, with -1 where it has no weight."""
        keyed = combine_keys([read[reading] for reading in term.members], n_rows)
        return Codes(self.columns_of(term, keyed.keys), self.recipe.width, keyed.indptr)

    def columns_of(self, term: Term, keys: Keys) -> NDArray[np.int32]:
        columns = np.empty(len(keys), np.int32)
        self.compiled.plan.find_columns(self._numbers[term], keys, columns)
        return columns

    def _chunks(self, rows: pa.RecordBatch | pa.Table) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """The columns of single values, a bounded number of rows at a time."""
        chosen, start = rows.select([column.name for column in self.compiled.singles]), 0
        table = chosen if isinstance(chosen, pa.Table) else pa.Table.from_batches([chosen])
        for chunk in table.to_batches(_CHUNK_CELLS // max(len(self.recipe.terms), 1)):
            if chunk.num_rows and chunk.num_columns:
                yield slice(start, start + chunk.num_rows), chunk
                start += chunk.num_rows

    def _run(
        self,
        chunk: pa.RecordBatch,
        start: int,
        odd: list[Unparseable],
        keys: Any,
        dense: Any,
        *placing: Any,
    ) -> None:
        columns, arrays, keep = self.compiled.singles, chunk.columns, list[Any]()
        nfc = self.recipe.hash > 1
        sources = [source(a, c.name, keep, nfc) for a, c in zip(arrays, columns, strict=True)]
        tallies = np.zeros((len(columns), 2), np.int64)
        if fault := self.compiled.plan.read_rows(np.array(sources), keys, dense, tallies, *placing):
            k, row, kind = fault
            raise cell_error(columns[k], kind, bad_cell(arrays[k], row), start + row)
        for k in np.flatnonzero(tallies[:, 0]).tolist():
            count, row = tallies[k].tolist()
            odd.append(Unparseable(columns[k], count, show_cell(arrays[k], row), start + row))


def column_encoder(
    column: Column, readings: Sequence[Transform], hash: int = HASH_VERSION
) -> Encoder:
    """An encoder for some readings of one column, or of its items, of which only `read` is used."""
    terms = tuple(Term((reading,)) for reading in readings)
    return Encoder(Recipe((item_column(column),), terms, None, np.empty(0, np.uint64), hash))
