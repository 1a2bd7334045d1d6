"""What the solvers need to know of each column, and how to keep only some columns."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import columns as kernel
from .arrays import Floats, Ints, aligned, copied
from .blocks import Blocks, on_shares
from .matrix import Matrix, featureless
from .rows import Rows
from .shards import Job, Shards, Totals


@dataclass(frozen=True)
class ColumnSums:
    """Sums over each column's entries `x`, in rows of weight `s`."""

    entries: Ints
    lanes: Ints  # how many lanes have the column
    weight: Floats  # s
    mass: Floats  # s * |x|
    total: Floats  # s * x
    squares: Floats  # s * x**2
    spread: Floats  # s * (x - mean)**2 over all the rows; `squares` for a constant column

    def take(self, chosen: Ints) -> "ColumnSums":
        # Without weights and values the sums are one array, and should stay one.
        arrays = [getattr(self, field.name) for field in fields(self)]
        taken = {id(array): array[chosen] for array in {id(a): a for a in arrays}.values()}
        return ColumnSums(*(taken[id(array)] for array in arrays))


def count_entries(shards: Shards, width: int, n_rows: int) -> tuple[Ints, Ints]:
    """Return how many rows, and how many lanes, have each column."""

    def add(totals: Totals, rows: Rows) -> None:
        for block in rows.blocks():
            kernel.count(rows.matrix, totals[0], *block)

    def end(totals: Totals) -> Totals:
        return [totals[0], (totals[0] > 0).astype(lane_type)]

    # Narrow types, since hashed rows may have millions of columns and use few.
    count_type = np.int32 if n_rows < 2**31 else np.int64
    lane_type = np.min_scalar_type(shards.n_lanes)
    entries, lanes = shards.run(Job(lambda: [aligned(width, count_type, zero=True)], add, end))[0]
    return entries, lanes


def weighted_sums(
    shards: Shards,
    width: int,
    centres: Floats | None = None,
    *,
    only_dense: bool = False,
) -> Floats:
    """Return the sums of `s * (1, |x|, x, x**2)`, with `x` counted from `centres`."""

    def add(totals: Totals, rows: Rows) -> None:
        matrix = rows.matrix
        if only_dense:
            matrix = replace(featureless(rows.n_rows), width=width, dense=matrix.dense)
        for block in rows.blocks():
            kernel.moments(matrix, rows.weights, centres, totals[0], *block)

    job = Job(lambda: [np.zeros((width, 4))], add)
    return np.ascontiguousarray(shards.run(job)[0][0].T)


def measure_columns(
    shards: Shards, entries: Ints, lanes: Ints, total_weight: float, ones: bool, n_dense: int
) -> ColumnSums:
    """Complete the columns' sums. With `ones`, every weight and every sparse value is 1."""
    if not ones:
        weight, mass, total, squares = weighted_sums(shards, len(entries))
    elif n_dense:
        weight, mass, total, squares = sums = copied(
            np.broadcast_to(entries, (4, len(entries))), float
        )
        sums[:, :n_dense] = weighted_sums(shards, n_dense, only_dense=True)
        ones = bool((total[:n_dense] ** 2 < (1 - 1e-8) * total_weight * squares[:n_dense]).all())
    else:
        weight = mass = total = squares = copied(entries, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.divide(total, -total_weight, out=aligned(len(total)))
        spread *= total
        spread += squares
        # A spread that is small beside the mean has lost its digits, and is summed again.
        doubtful = np.flatnonzero(spread == 0 if ones else spread < 1e-8 * squares)
        if len(doubtful) and not ones:
            means = total / np.maximum(weight, 1e-300)
            spread[doubtful] = weighted_sums(shards, len(entries), centres=means)[3, doubtful]
        constant = doubtful[spread[doubtful] <= 1e-26 * squares[doubtful]]
    spread[constant] = squares[constant]
    return ColumnSums(entries, lanes, weight, mass, total, squares, spread)


def keep_columns(shards: Shards, width: int, chosen: Ints, all_entries: bool) -> Shards:
    """Renumber the `chosen` columns, which rise, from 0 and drop the rest.

    With `all_entries` the dropped columns are empty, and only the indices are copied.
    """

    def change(rows: Rows, threads: int) -> Rows:
        numbers = np.zeros(width, np.int32) if all_entries else np.full(width, -1, np.int32)
        numbers[chosen] = np.arange(len(chosen))
        matrix = _renumbered(rows.matrix, numbers, not all_entries, threads)
        dense = rows.matrix.dense
        if dense is not None and not all_entries:
            dense = dense.take(chosen[: np.searchsorted(chosen, dense.shape[1])], axis=1)
        return replace(rows, matrix=replace(matrix, width=len(chosen), dense=dense))

    return shards.map(change)


def _renumbered(matrix: Matrix, numbers: Ints, drops: bool, threads: int) -> Matrix:
    ends, indices = aligned(len(matrix.indptr), np.int64, zero=True), np.empty_like(matrix.indices)
    values = np.empty(len(indices)) if drops and matrix.values is not None else None
    copies: list[NDArray[Any]] = [indices] if values is None else [indices, values]

    def copy(blocks: Blocks) -> tuple[int, int]:
        # A share's copy starts where its rows do, and the gaps are closed afterwards.
        spans: list[tuple[int, int]] = []
        for start, stop in blocks:
            at = ends[start] if spans and start > spans[0][0] else matrix.indptr[start]
            kernel.renumber(matrix, numbers, ends, indices, values, at, start, stop)
            spans.append((start, stop))
        return spans[0][0], spans[-1][1]

    for start, stop in on_shares(copy, matrix.indptr, 1, threads):
        first, size = matrix.indptr[start], ends[stop] - matrix.indptr[start]
        if stop > start and first > ends[start]:
            for array in copies:
                array[ends[start] : ends[start] + size] = array[first : first + size]
            ends[start + 1 : stop + 1] -= first - ends[start]
    for array in copies:
        array.resize(ends[-1], refcheck=False)
    return Matrix(ends, indices, matrix.values if values is None else values, matrix.width)
