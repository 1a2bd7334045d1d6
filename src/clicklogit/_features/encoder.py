"""From a table to keys and to a matrix, by a recipe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import (
    Codes,
    Indptr,
    KeyDictionary,
    Keys,
    Matrix,
    as_matrix,
    assemble_csr,
    pair_entries,
    row_of,
    stamps_for,
)
from .._io import Batch, CellError, as_table, named_columns
from .._kernels.derived import Measure
from .._kernels.terms import Method, Plan, cross_keys
from .cells import (
    Unparseable,
    as_array,
    bad_cell,
    cell_error,
    item_column,
    kernel_source,
    locate_errors,
    show_cell,
)
from .history import History
from .lists import flatten_lists
from .recipe import Recipe
from .schema import MAX_BITS, MAX_MEMBERS, Column, Term, Transform

MAX_INDEX = 2**MAX_BITS - 1
_CHUNK_CELLS = 4_000_000  # one call of the kernel, after which Ctrl-C is heard
_BLOCK_CELLS = 20_000  # whose keys stay in the cache
_METHODS = {
    "value": Method.VALUE,
    "coarse": Method.BUCKETS,
    "fine": Method.BUCKETS,
    "linear": Method.LINEAR,
    "hour": Method.HOUR_OF_DAY,
    "weekday": Method.DAY_OF_WEEK,
    "count1": Method.COUNT_V1,
    "number1": Method.NUMBER_V1,
    "id": Method.VALUE,
    "time": Method.PLAIN_TIME,
    "number": Method.PLAIN_NUMBER,
}

Rows: TypeAlias = pa.RecordBatch | pa.Table


class Encoded(NamedTuple):
    matrix: Matrix
    unparseable: list[Unparseable]


@dataclass(frozen=True)
class RowKeys:
    """A key for each row or, with `indptr`, any number. A linear transform has its numbers here."""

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


class CompiledRecipe:
    """The kernels' `plan`, and its order of columns and of keyed terms, in which lists come last.

    `slots` has each transform's row among a block's keys or, if linear, its dense column.
    Beside the recipe's transforms, those are the inputs and the numbers of the derived columns.
    """

    def __init__(self, recipe: Recipe, verbatim: bool) -> None:
        self.singles = [column for column in recipe.required if not column.is_list]
        self.lists = [column for column in recipe.used if column.is_list]
        self.columns = [*self.singles, *recipe.derived, *self.lists]
        list_names = {column.name for column in self.lists}

        def has_list(term: Term) -> bool:
            return any(transform.column in list_names for transform in term.transforms)

        self.terms = sorted(recipe.keyed, key=has_list)
        by_column = _list_transforms(recipe)
        transforms = [t for column in self.columns for t in by_column[column.name]]
        keyed = [transform for transform in transforms if not transform.is_linear]
        self.slots = {transform: slot for slot, transform in enumerate(keyed)}
        self.slots |= {term.transforms[0]: slot for slot, term in enumerate(recipe.linear)}

        rules = []
        for column in self.columns:
            has_value = any(t.kind in ("value", "id") for t in by_column[column.name])
            exact = has_value and column.hashes_digits
            rules.append(column.rule() | {"exact": exact, "verbatim": verbatim})
        n_transforms = (len(by_column[c.name]) for c in self.columns if not c.is_list)
        first_transforms = [0, *accumulate(n_transforms)]
        transform_structs, edges = self._describe_transforms(recipe, transforms)
        term_structs, n_slots = self._describe_terms(recipe, first_free_slot=len(keyed))
        self.plan = Plan(
            rules,
            np.array(first_transforms, np.int32),
            transform_structs,
            np.array([*edges, 0], np.float32),
            term_structs,
            n_single=sum(not has_list(term) for term in self.terms),
            n_dense=len(recipe.linear),
            n_slots=n_slots,
            slots=None if recipe.keys is None else _build_table(recipe.keys),
        )
        if recipe.derived:
            self._set_derivations(recipe.derived, recipe.history or History(unit=1))

    def _set_derivations(self, columns: Sequence[Column], history: History) -> None:
        derivations = np.zeros((len(columns), 5), np.int32)
        for struct, column in zip(derivations, columns, strict=True):
            inputs = [self.slots[transform] for transform in column.input_transforms]
            struct[: 2 + len(inputs)] = Measure[column.measure.upper()], len(inputs), *inputs
        table = _build_table(history.keys)
        self.plan.set_derivations(derivations, table, history.entries, history.time, history.unit)

    def _describe_transforms(
        self, recipe: Recipe, transforms: list[Transform]
    ) -> tuple[list[dict[str, Any]], list[float]]:
        structs = []
        edges: list[float] = []
        for transform in transforms:
            n_edges = (1 << len(transform.edges).bit_length()) - 1
            has_missing_key = not transform.averaged and transform.kind != "id"
            struct = {
                "method": _METHODS[transform.kind],
                "slot": self.slots[transform],
                "seed": recipe.seed(transform),
                "missing": recipe.missing_key(transform) if has_missing_key else 0,
                "first_edge": len(edges),
                "n_edges": n_edges,
            }
            structs.append(vars(transform) | struct)
            edges += [*transform.edges, *[np.nan] * (n_edges - len(transform.edges))]
        return structs, edges

    def _describe_terms(
        self, recipe: Recipe, first_free_slot: int
    ) -> tuple[list[dict[str, Any]], int]:
        """A term of one transform shares its slot, and a cross gets a new one."""
        structs = []
        n_slots = first_free_slot
        for term in self.terms:
            members = [self.slots[transform] for transform in term.members]
            slot = members[0]
            if len(members) > 1:
                slot = n_slots
                n_slots += 1
            first, span = recipe.spans[term]
            struct = {
                "slot": slot,
                "size": len(members),
                "members": members + [0] * (MAX_MEMBERS - len(members)),
                "first": first,
                "span": span,
                "average": recipe.average_key(term),
            }
            structs.append(struct)
        return structs, n_slots


def _list_transforms(recipe: Recipe) -> dict[str, list[Transform]]:
    """By column: those of the terms, and the plain ones that go into and out of derived columns."""
    transforms = list(recipe.transforms)
    for column in recipe.derived:
        transforms += [*column.input_transforms, Transform(column.name, "number")]
    by_column: dict[str, list[Transform]] = {}
    for transform in dict.fromkeys(transforms):
        by_column.setdefault(transform.column, []).append(transform)
    return by_column


def _build_table(keys: Keys) -> Keys:
    table = KeyDictionary(len(keys))
    table.add(keys)
    if table.size < len(keys):
        raise ValueError("a key is there twice")
    return table.slots


def new_tallies(columns: Sequence[Column]) -> NDArray[np.int64]:
    """The kernels' `Tally` for each column."""
    return np.zeros((len(columns), 3), np.int64)


class Encoder:
    """A recipe, ready to use. The work runs without the GIL, and threads may share it.

    With `verbatim`, texts get different keys if any format would tell them apart.
    """

    def __init__(self, recipe: Recipe, verbatim: bool = False) -> None:
        self.recipe = recipe
        self.names = recipe.names
        self._verbatim = verbatim
        self.compiled = CompiledRecipe(recipe, verbatim)
        self._term_numbers = {term: k for k, term in enumerate(self.compiled.terms)}
        self._item_encoders = {
            column.name: column_encoder(column, recipe.by_column[column.name])
            for column in self.compiled.lists
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.recipe, self._verbatim)

    def of_batch(self, batch: Batch) -> Encoded:
        if self.recipe.is_identity:
            return Encoded(self._fit_width(self._take_matrix(batch)), [])
        if batch.matrix is not None:
            raise ValueError(f"{batch.file} is LIBSVM text, but the model is of a table's columns")
        with locate_errors(batch.file, batch.locate):
            matrix, unparseable = self.encode(batch.select(self.names), batch.table.num_rows)
        return Encoded(matrix, [replace(cells, locate=batch.locate) for cells in unparseable])

    def of_table(self, table: Any) -> Encoded:
        """`table` is any table of the user's or, for an identity recipe, a matrix."""
        if self.recipe.is_identity:
            is_empty = isinstance(table, list) and not table
            return Encoded(self._fit_width(as_matrix(np.empty((0, 0)) if is_empty else table)), [])
        if self.names:
            rows = as_table(table, self.names)
            return self.encode(rows, rows.num_rows)
        n_rows = len(table if isinstance(table, list) else named_columns(table)[0][1])
        return self.encode(pa.table({}), n_rows)

    def _take_matrix(self, batch: Batch) -> Matrix:
        matrix = batch.matrix
        if matrix is None:
            raise ValueError(
                f"{batch.file} is a table, but the model is of LIBSVM's numbered features"
            )
        if self.recipe.identity_width is None and matrix.width > MAX_INDEX + 1:
            entry = int(matrix.indices.argmax())
            raise ValueError(
                f"{batch.locate(row_of(matrix.indptr, entry))}: index {matrix.indices[entry]:,} is "
                f"above the limit of {MAX_INDEX:,} for training"
            )
        return matrix

    def _fit_width(self, matrix: Matrix) -> Matrix:
        width = self.recipe.identity_width
        if width is None:
            return matrix
        if matrix.width > width:
            return only_entries(matrix, matrix.indices < width, width)
        return replace(matrix, width=width)

    def encode(self, rows: Rows, n_rows: int) -> Encoded:
        """`rows` has the columns `names`, under those names."""
        if self.compiled.lists:
            return self._encode_by_term(rows, n_rows)
        recipe, n_terms = self.recipe, len(self.compiled.terms)
        unparseable: list[Unparseable] = []
        dense = np.empty((n_rows, len(recipe.linear)), np.float32)
        indptr = np.zeros(n_rows + 1, np.int64)
        indices = np.empty(n_rows * n_terms, np.int32)
        stamps = stamps_for(n_terms) if recipe.bits else np.empty(0, np.uint16)
        n_slots = max(self.compiled.plan.n_slots, 1)
        block_rows = max(_BLOCK_CELLS // n_slots, 64) | 1  # odd, to spread over the cache's sets
        keys = np.empty((n_slots, block_rows), np.uint64)
        for span, chunk in self._cut_into_chunks(rows):
            csr = stamps, indptr[span.start : span.stop + 1], indices
            unparseable += self._read_chunk(chunk, span.start, keys, dense[span], *csr)
        indices = indices[: indptr[-1]]
        matrix = Matrix(indptr, indices, None, recipe.width, dense if recipe.linear else None)
        return Encoded(matrix, unparseable)

    def _encode_by_term(self, rows: Rows, n_rows: int) -> Encoded:
        """The slower way, for rows with any number of features."""
        unparseable: list[Unparseable] = []
        keys = self.read(rows, unparseable)
        dense = np.empty((n_rows, len(self.recipe.linear)), np.float32)
        for k, term in enumerate(self.recipe.linear):
            dense[:, k] = keys[term.transforms[0]].keys
        codes = [self.term_columns(term, keys, n_rows) for term in self.compiled.terms]
        firsts = [0] * len(codes)
        matrix = assemble_csr(codes, firsts, n_rows, self.recipe.width, dense, repeats=True)
        return Encoded(matrix, unparseable)

    def read(self, rows: Rows, unparseable: list[Unparseable]) -> dict[Transform, RowKeys]:
        """Each transform's keys in the rows. What cannot be parsed is added to `unparseable`."""
        compiled, n_rows = self.compiled, rows.num_rows
        keys = np.empty((max(compiled.plan.n_slots, 1), n_rows), np.uint64)
        dense = np.empty((n_rows, len(self.recipe.linear)), np.float32)
        for span, chunk in self._cut_into_chunks(rows):
            chunk_keys = np.ascontiguousarray(keys[:, span])
            unparseable += self._read_chunk(chunk, span.start, chunk_keys, dense[span])
            if len(chunk) < n_rows:
                keys[:, span] = chunk_keys
        by_transform = {
            transform: RowKeys(dense[:, slot] if transform.is_linear else keys[slot])
            for transform, slot in compiled.slots.items()
        }
        for column in compiled.lists:
            cells = as_array(rows.column(column.name))
            by_transform |= self._item_encoders[column.name].read_list(column, cells)
        return by_transform

    def read_list(self, column: Column, cells: pa.Array) -> dict[Transform, RowKeys]:
        """As `read`, by the `column_encoder` of a column of lists or words."""
        items, indptr = flatten_lists(column, cells)
        try:
            by_transform = self.read(pa.record_batch([items], [column.name]), [])
        except CellError as error:
            row = None if error.row is None else row_of(indptr, error.row)
            raise CellError(error.problem, row) from None
        return {transform: RowKeys(found.keys, indptr) for transform, found in by_transform.items()}

    def term_columns(self, term: Term, keys: Mapping[Transform, RowKeys], n_rows: int) -> Codes:
        """A keyed term's matrix columns in each row, with -1 where it has no weight."""
        combined = combine_keys([keys[transform] for transform in term.members], n_rows)
        return Codes(self.columns_of(term, combined.keys), self.recipe.width, combined.indptr)

    def columns_of(self, term: Term, keys: Keys) -> NDArray[np.int32]:
        """The matrix column of each of a term's keys, or -1."""
        columns = np.empty(len(keys), np.int32)
        self.compiled.plan.find_columns(self._term_numbers[term], keys, columns)
        return columns

    def _cut_into_chunks(self, rows: Rows) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """The columns of single values, a bounded number of rows at a time."""
        singles = rows.select([column.name for column in self.compiled.singles])
        table = singles if isinstance(singles, pa.Table) else pa.Table.from_batches([singles])
        start = 0
        for chunk in table.to_batches(_CHUNK_CELLS // max(len(self.recipe.terms), 1)):
            if chunk.num_rows and chunk.num_columns:
                yield slice(start, start + chunk.num_rows), chunk
                start += chunk.num_rows

    def _read_chunk(
        self, chunk: pa.RecordBatch, start: int, keys: Keys, dense: Any, *csr: Any
    ) -> list[Unparseable]:
        """Call `Plan.read_rows` on the rows from `start` on."""
        columns, arrays = self.compiled.singles, chunk.columns
        alive: list[Any] = []
        sources = [kernel_source(a, c, alive) for a, c in zip(arrays, columns, strict=True)]
        tallies = new_tallies(self.compiled.columns)
        refusal = self.compiled.plan.read_rows(np.array(sources), keys, dense, tallies, *csr)
        if refusal:
            k, row, kind = refusal
            raise cell_error(columns[k], kind, bad_cell(arrays[k], row), start + row)
        return [
            Unparseable(column, count, show_cell(array, row), start + row, n_missing)
            for column, array, (count, row, n_missing) in zip(
                columns, arrays, tallies.tolist(), strict=False
            )
            if count
        ]


def column_encoder(
    column: Column, transforms: Sequence[Transform], verbatim: bool = False
) -> Encoder:
    """An encoder for some transforms of one column, or of its items. Only `read` is of use."""
    terms = tuple(Term((transform,)) for transform in transforms)
    return Encoder(Recipe((item_column(column),), terms, keys=np.empty(0, np.uint64)), verbatim)


def only_entries(matrix: Matrix, wanted: NDArray[np.bool_], width: int) -> Matrix:
    indptr = np.append(0, np.cumsum(wanted, dtype=np.int64))[matrix.indptr]
    values = None if matrix.values is None else matrix.values[wanted]
    return Matrix(indptr, matrix.indices[wanted], values, width, matrix.dense)
