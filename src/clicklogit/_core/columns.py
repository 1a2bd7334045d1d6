"""What the solvers need to know of each column, and how to keep only some columns."""

from dataclasses import dataclass, fields, replace

import numpy as np

from .._kernels import columns as kernel
from .arrays import Floats, Ints
from .matrix import Matrix
from .rows import Rows
from .shards import Job, Shards, Totals


@dataclass(frozen=True)
class Columns:
    """Sums over each column's entries `x`, in rows of weight `s`."""

    entries: Ints
    lanes: Ints  # how many lanes have the column
    weight: Floats  # s
    mass: Floats  # s * |x|
    total: Floats  # s * x
    squares: Floats  # s * x**2

    def spread(self, total_weight: float) -> Floats:
        """Each column's summed squares about its mean, or about zero if it is constant."""
        spread = self.squares - self.total**2 / total_weight
        return np.where(spread > 1e-14 * self.squares, spread, self.squares)

    def take(self, kept: Ints) -> "Columns":
        # Without weights and values the sums are one array, and should stay one.
        arrays = [getattr(self, field.name) for field in fields(self)]
        taken = {id(array): array[kept] for array in {id(a): a for a in arrays}.values()}
        return Columns(*(taken[id(array)] for array in arrays))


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
    entries, lanes = shards.run(Job(lambda: [np.zeros(width, count_type)], add, end))[0]
    return entries, lanes


def weighted_sums(shards: Shards, width: int, factors: list[Floats] | None = None) -> Floats:
    """Return the four sums of `Columns`, with `factors` for the rows' weights if given."""

    def add(totals: Totals, rows: Rows, given: Floats | None = None) -> None:
        weights = rows.weights if given is None else np.asarray(given, np.float64)
        for block in rows.blocks():
            kernel.moments(rows.matrix, weights, totals[0], *block)

    job = Job(lambda: [np.zeros((width, 4))], add)
    return np.ascontiguousarray(shards.run(job, *([] if factors is None else [factors]))[0][0].T)


def keep_columns(shards: Shards, width: int, kept: Ints, all_entries: bool) -> Shards:
    """Renumber the `kept` columns from 0 and drop the rest.

    With `all_entries` the dropped columns are empty, and only the indices are copied.
    """

    def change(rows: Rows) -> Rows:
        numbers = np.zeros(width, np.int32) if all_entries else np.full(width, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        matrix = rows.matrix
        room = len(matrix.indices) + 1
        indptr, indices = np.zeros_like(matrix.indptr), np.empty(room, np.int32)
        values = None if all_entries or matrix.values is None else np.empty(room)
        for block in rows.blocks():
            kernel.renumber(matrix, numbers, indptr, indices, values, *block)
        for array in (indices, values):
            if array is not None:
                array.resize(indptr[-1], refcheck=False)
        kept_values = matrix.values if values is None else values
        return replace(rows, matrix=Matrix(indptr, indices, kept_values, len(kept)))

    return shards.map(change)
