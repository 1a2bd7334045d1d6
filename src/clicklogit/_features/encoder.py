"""From a table to a matrix of ones, by a recipe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._core.matrix import Matrix
from .._io.names import positions
from .._kernels.hashing import count_columns
from .arrow import bad_cell, cell_error, source
from .recipe import Column, Recipe

MAX_MIN_COUNT = 65_535
_CHUNK_CELLS = 4_000_000  # one call of the kernel, after which Ctrl-C is heard
_BLOCK_CELLS = 20_000  # whose hashes stay in the cache


def encode(recipe: Recipe, batch: pa.RecordBatch | pa.Table) -> Matrix:
    """Encode the rows. The work runs without the GIL, and threads may share a recipe."""
    plan = recipe.plan()
    indptr = np.zeros(batch.num_rows + 1, np.int64)
    indices = np.empty(batch.num_rows * plan.n_features, np.int32)
    stamps = np.zeros(plan.n_stamps, np.uint16)
    block = max(_BLOCK_CELLS // plan.n_features, 64) | 1  # odd, to spread over the cache's sets
    hashes = np.empty((plan.n_features, block), np.uint64)
    for chunk in chunks(recipe, batch, plan.n_features):
        ends = indptr[chunk.start : chunk.start + chunk.n_rows + 1]
        chunk.check(plan.encode_rows(chunk.sources, hashes, stamps, ends, indices))
    return Matrix(indptr, indices[: indptr[-1]], None, recipe.width)


class Chunk:
    """Rows from `start` on, in which each of the recipe's columns is one Arrow array."""

    def __init__(self, columns: Sequence[Column], rows: pa.RecordBatch, start: int) -> None:
        self.columns, self.arrays = columns, rows.columns
        self.start, self.n_rows = start, rows.num_rows
        self._keep: list[Any] = []
        pairs = zip(self.arrays, columns, strict=True)
        self.sources = np.array([source(a, c.name, self._keep) for a, c in pairs], np.int64)

    def check(self, fault: tuple[int, int, int] | None) -> None:
        """Raise the error for what a kernel returned, if any."""
        if fault:
            i, row, kind = fault
            raise cell_error(self.columns[i], kind, bad_cell(self.arrays[i], row), self.start + row)


def chunks(recipe: Recipe, batch: pa.RecordBatch | pa.Table, n_features: int) -> Iterator[Chunk]:
    """The columns that the recipe reads, in its order, a bounded number of rows at a time."""
    used, start = recipe.used, 0
    chosen = batch.select(positions(recipe.names, batch.schema.names))
    table = chosen if isinstance(chosen, pa.Table) else pa.Table.from_batches([chosen])
    for rows in table.to_batches(_CHUNK_CELLS // n_features):
        if rows.num_rows:
            yield Chunk(used, rows, start)
            start += rows.num_rows


def check_min_count(min_count: Any) -> int:
    if not isinstance(min_count, Integral) or not 1 <= int(min_count) <= MAX_MIN_COUNT:
        raise ValueError(
            f"min_count must be a whole number from 1 to {MAX_MIN_COUNT:,}, not {min_count!r}"
        )
    return int(min_count)


def column_counts(recipe: Recipe, matrices: Iterable[Matrix]) -> NDArray[np.uint16]:
    """How many rows set each column, up to 65,535, in a stream of batches encoded by `recipe`."""
    counts = np.zeros(recipe.width, np.uint16)
    for matrix in matrices:
        if matrix.width != recipe.width:
            raise ValueError("the matrix was not encoded by this recipe")
        count_columns(matrix.indices, counts)
    return counts


def only_common(recipe: Recipe, counts: NDArray[Any], min_count: int) -> Recipe:
    """A recipe that keeps only the columns with a count of `min_count` or more."""
    common = counts >= check_min_count(min_count)
    return replace(recipe, kept=np.packbits(common, bitorder="little").tobytes())


def without_rare(recipe: Recipe, matrices: Iterable[Matrix], min_count: int) -> Recipe:
    """A recipe that keeps only the columns set in `min_count` rows or more of the matrices."""
    return only_common(recipe, column_counts(recipe, matrices), check_min_count(min_count))
