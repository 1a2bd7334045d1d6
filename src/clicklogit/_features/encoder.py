"""From a table to a matrix of ones, by a recipe."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._core.matrix import Matrix
from .._kernels.hashing import Plan, count_columns
from .arrow import cell_error, shown_cell, source
from .names import positions
from .recipe import Recipe

MAX_MIN_COUNT = 65_535
# A block's hashes are written by column and read by row, so they should stay in the cache.
_BLOCK_CELLS = 20_000


def encode(recipe: Recipe, batch: pa.RecordBatch | pa.Table) -> Matrix:
    """Encode the rows. The work runs without the GIL, and threads may share a recipe."""
    plan = recipe.plan()
    indptr = np.zeros(batch.num_rows + 1, np.int64)
    indices = np.empty(batch.num_rows * plan.n_features, np.int32)
    stamps = np.zeros(plan.n_stamps, np.uint16)
    for start, n_rows, hashes in hashed_blocks(recipe, plan, batch):
        plan.place_rows(hashes, stamps, start, n_rows, indptr, indices)
    return Matrix(indptr, indices[: indptr[-1]], None, recipe.width)


def used_columns(recipe: Recipe, batch: pa.RecordBatch | pa.Table) -> pa.Table:
    """The columns that the recipe reads, in its order."""
    chosen = batch.select(positions(recipe.names, batch.schema.names))
    return chosen if isinstance(chosen, pa.Table) else pa.Table.from_batches([chosen])


def hashed_blocks(
    recipe: Recipe, plan: Plan, batch: pa.RecordBatch | pa.Table
) -> Iterator[tuple[int, int, NDArray[np.uint64]]]:
    """Yield the first row, the number of rows, and `hashes[feature, row]`, which is reused."""
    used = recipe.used
    block = max(_BLOCK_CELLS // plan.n_features, 64) | 1  # odd, to spread over the cache's sets
    hashes = np.empty((plan.n_features, block), np.uint64)
    done = 0
    for chunk in used_columns(recipe, batch).to_batches():
        keep: list[Any] = []
        arrays = chunk.columns
        sources = np.array(
            [source(array, column.name, keep) for array, column in zip(arrays, used, strict=True)],
            np.int64,
        )
        for start in range(0, chunk.num_rows, block):
            n_rows = min(block, chunk.num_rows - start)
            if fault := plan.hash_rows(sources, start, n_rows, hashes):
                i, row, kind = fault
                raise cell_error(used[i], kind, shown_cell(arrays[i], row), done + row)
            yield done + start, n_rows, hashes
        done += chunk.num_rows


def check_min_count(min_count: Any) -> int:
    if not isinstance(min_count, Integral) or not 1 <= int(min_count) <= MAX_MIN_COUNT:
        raise ValueError(
            f"min_count must be a whole number from 1 to {MAX_MIN_COUNT:,}, not {min_count!r}"
        )
    return int(min_count)


def without_rare(recipe: Recipe, matrices: Iterable[Matrix], min_count: int) -> Recipe:
    """A recipe that keeps only the columns set in `min_count` rows or more of the matrices.

    They are a stream of batches encoded by `recipe`. Counting takes two bytes a column.
    """
    min_count = check_min_count(min_count)
    counts = np.zeros(recipe.width, np.uint16)
    for matrix in matrices:
        if matrix.width != recipe.width:
            raise ValueError("the matrix was not encoded by this recipe")
        count_columns(matrix.indices, counts)
    return replace(recipe, kept=np.packbits(counts >= min_count, bitorder="little").tobytes())
