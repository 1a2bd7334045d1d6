"""The rows' summed log loss, with its derivatives, its dual, and sums over each column.

A point is an array with a row of coefficients for each column, then a row of intercepts.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import columns as column_kernel
from .._kernels import passes
from .arrays import Floats, Ints, aligned, copied, dot
from .matrix import Matrix, featureless
from .parallel import Blocks, on_shares
from .rows import Rows, score_count
from .shards import Job, PerPart, Shards, Totals

# The squares of larger values, summed over many rows, leave too little of a double's range.
MAX_VALUE = 1e50
# Distances are shares of the objective, which would round to zero with much less weight in all.
_LEAST_WEIGHT = 1e-250
# Carrying an unused column through a fit costs about as much as copying this many indices.
_ENTRIES_PER_COLUMN = 64


@dataclass(frozen=True)
class ColumnSums:
    """Sums over each column's entries `x`, in rows of weight `s`."""

    entries: Ints
    workers: Ints  # how many workers have the column
    weight: Floats  # s
    abs_total: Floats  # s * |x|
    total: Floats  # s * x
    squares: Floats  # s * x**2
    centred_squares: Floats  # s * (x - mean)**2 over all the rows; `squares` for a constant column

    def take(self, chosen: Ints) -> "ColumnSums":
        # Without weights and values the sums are one array, and should stay one.
        arrays = [getattr(self, field.name) for field in fields(self)]
        distinct = {id(array): array for array in arrays}
        taken = {key: array[chosen] for key, array in distinct.items()}
        return ColumnSums(*(taken[id(array)] for array in arrays))


@dataclass(frozen=True)
class Evaluation:
    """A sum over the rows, their probabilities, and the gradient that those give, if asked for."""

    value: float
    gradient: Floats
    probabilities: PerPart


@dataclass(frozen=True)
class Loss:
    """The loss over `shards`, which hold the `original_columns` of the caller's `full_width`."""

    shards: Shards
    class_totals: Floats
    has_values: bool
    has_offsets: bool
    n_dense: int
    columns: ColumnSums
    original_columns: Ints
    full_width: int

    @classmethod
    def from_shards(cls, shards: Shards) -> "Loss":
        """Check and summarise the rows, and drop the unused columns if they are many."""
        n_classes, width = shards.n_classes, shards.width

        def add(totals: Totals, rows: Rows) -> None:
            totals[0] += rows.class_totals
            totals[1] += [a is not None for a in (rows.matrix.values, rows.weights, rows.offsets)]
            totals[2] += rows.matrix.n_dense * rows.n_rows

        job = Job(lambda: [np.zeros(n_classes), np.zeros(3), 0], add)
        (class_totals, present, dense_entries), _ = shards.run(job)
        _check_class_totals(class_totals)
        has_values, has_weights, has_offsets = (present > 0).tolist()
        n_dense = dense_entries // shards.n_rows

        entries, workers = _count_entries(shards)
        n_unused = width - np.count_nonzero(workers)
        if n_unused <= max(width / 2, entries.sum() / _ENTRIES_PER_COLUMN):
            used = np.arange(width, dtype=np.int32)
        else:
            used = np.flatnonzero(workers.astype(bool)).astype(np.int32)
            shards = _keep_columns(shards, used, all_entries=True)
            entries, workers = entries[used], workers[used]
        ones = not (has_values or has_weights)
        columns = _sum_columns(shards, entries, workers, class_totals.sum(), n_dense, ones=ones)
        if has_values:
            in_range = columns.squares <= MAX_VALUE**2 * columns.weight
            if not in_range.all():
                column = used[in_range.argmin()]
                raise ValueError(f"column {column} has values beyond {MAX_VALUE:g}: scale it down")
        return cls(shards, class_totals, has_values, has_offsets, n_dense, columns, used, width)

    @property
    def n_rows(self) -> int:
        return self.shards.n_rows

    @property
    def width(self) -> int:
        return len(self.original_columns)

    @property
    def n_scores(self) -> int:
        return score_count(len(self.class_totals))

    @property
    def total_weight(self) -> float:
        return float(self.class_totals.sum())

    @property
    def score_totals(self) -> Floats:
        """The weight of the class that each score stands for."""
        return self.class_totals[-self.n_scores :]

    def zeros(self) -> Floats:
        return aligned((self.width + 1, self.n_scores), zero=True)

    def keep(self, chosen: Ints) -> "Loss":
        """The loss with every other column's coefficients held at zero."""
        columns = self.columns.take(chosen)
        all_entries = columns.entries.sum() == self.columns.entries.sum()
        shards = _keep_columns(self.shards, chosen, all_entries=all_entries)
        n_dense = int(np.searchsorted(chosen, self.n_dense))
        return replace(
            self,
            shards=shards,
            n_dense=n_dense,
            columns=columns,
            original_columns=self.original_columns[chosen],
        )

    def evaluate(self, point: Floats, *, gradient: bool = True) -> Evaluation:
        shape = point.shape
        if not self.has_offsets and not point[:-1].any():
            return self._evaluate_intercepts(point[-1:])

        def add(totals: Totals, rows: Rows) -> Floats:
            probabilities = aligned((rows.n_rows, shape[1]))
            work = aligned(shape[1])
            for block in rows.blocks():
                totals[0] += passes.evaluate(rows, point, probabilities, *block)
                if gradient:
                    passes.gradient(rows, probabilities, totals[1], work, *block)
            return probabilities

        job = Job(lambda: [0.0, aligned(shape if gradient else 0, zero=True)], add)
        (value, sums), probabilities = self.shards.run(job)
        return Evaluation(value, sums, probabilities)

    def _evaluate_intercepts(self, intercepts: Floats) -> Evaluation:
        """Where a fit starts, every row has the same probabilities."""
        logs = np.empty((1, len(self.class_totals)))
        passes.log_probabilities(logs, intercepts)
        shape = (self.width + 1, self.n_scores)
        alike = np.exp(logs[0, -shape[1] :])
        # Were the commonest class predicted with certainty, its rows would add no gradient.
        certain = (np.arange(logs.size) == self.class_totals.argmax())[-shape[1] :]

        def add(totals: Totals, rows: Rows) -> Floats:
            probabilities = copied(np.broadcast_to(certain, (rows.n_rows, shape[1])), np.float64)
            work = aligned(shape[1])
            for block in rows.blocks():
                passes.gradient(rows, probabilities, totals[0], work, *block)
            probabilities[:] = alike
            return probabilities

        (sums,), probabilities = self.shards.run(Job(lambda: [aligned(shape, zero=True)], add))
        sums[:-1] += np.outer(self.columns.total, alike - certain)
        sums[-1] += self.total_weight * (alike - certain)
        return Evaluation(-dot(self.class_totals, logs), sums, probabilities)

    def hessian_product(self, probabilities: PerPart, direction: Floats) -> Floats:
        return self._run_kernel(passes.hessian_product, direction, probabilities, direction.shape)

    def hessian_diagonal(self, probabilities: PerPart, centres: Floats) -> Floats:
        """Each column's sums of curvature times 1, `x - centre` and its square, by score."""
        shape = (self.width + 1, 3, self.n_scores)
        return self._run_kernel(passes.hessian_diagonal, centres, probabilities, shape)

    def hessian_block(self, probabilities: PerPart, variables: Ints, centres: Floats) -> Floats:
        """The Hessian in some places of a flattened point, with `centres` taken from the values."""
        size = len(variables)
        places = np.full((self.width + 1, self.n_scores), -1, np.int32)
        places.flat[variables] = np.arange(size)

        def add(totals: Totals, rows: Rows, p: Floats) -> None:
            work = aligned((2, size + 1), np.int32), aligned((2, size + 1))
            for block in rows.blocks():
                passes.hessian_block(rows, places, centres, p, totals[0], *work, *block)

        half = self.shards.run(Job(lambda: [np.zeros((size, size))], add), probabilities)[0][0]
        return np.add(half, half.T, order="C")

    def dual(self, probabilities: PerPart, move: Floats) -> Evaluation:
        """The rows' part of the dual objective, at probabilities changed to first order by a move.

        That is a move of the point or, if it has one row, of the intercepts.
        """
        shape = (self.width + 1, self.n_scores)

        def add(totals: Totals, rows: Rows, p: Floats) -> Floats:
            p, work = copied(p), aligned(shape[1])
            for block in rows.blocks():
                passes.tangent(rows, move, p, work, *block)
                passes.gradient(rows, p, totals[1], work, *block)
                totals[0] += passes.dual_value(rows, p, 1.0, *block)
            return p

        job = Job(lambda: [0.0, aligned(shape, zero=True)], add)
        (value, sums), moved = self.shards.run(job, probabilities)
        return Evaluation(value, sums, moved)

    def dual_value(self, probabilities: PerPart, scale: float) -> float:
        """The rows' part of the dual objective, with the residuals times `scale`."""

        def add(totals: Totals, rows: Rows, p: Floats) -> None:
            totals[0] += sum(passes.dual_value(rows, p, scale, *block) for block in rows.blocks())

        return float(self.shards.run(Job(lambda: [0.0], add), probabilities)[0][0])

    def intercept_derivatives(self, probabilities: PerPart) -> tuple[Floats, Floats]:
        """The gradient and the Hessian in the intercepts alone."""
        n_scores = self.n_scores

        def add(totals: Totals, rows: Rows, p: Floats) -> None:
            for start, stop in rows.blocks():
                block = p[start:stop]
                weighted = block if rows.weights is None else block * rows.weights[start:stop, None]
                totals[0] += np.einsum("ic->c", weighted)
                # Only many classes are worth waking BLAS's threads for.
                totals[1] += (
                    weighted.T @ block if n_scores > 32 else np.einsum("ic,id", weighted, block)
                )

        job = Job(lambda: [np.zeros(n_scores), np.zeros((n_scores, n_scores))], add)
        predicted, products = self.shards.run(job, probabilities)[0]
        return predicted - self.score_totals, np.diag(predicted) - products

    def _run_kernel(
        self, kernel: Callable[..., None], given: Floats, p: PerPart, shape: tuple[int, ...]
    ) -> Floats:
        def add(totals: Totals, rows: Rows, probabilities: Floats) -> None:
            work = aligned(shape[-1])
            for block in rows.blocks():
                kernel(rows, given, probabilities, totals[0], work, *block)

        return self.shards.run(Job(lambda: [aligned(shape, zero=True)], add), p)[0][0]


def _check_class_totals(class_totals: Floats) -> None:
    if not class_totals.sum() < MAX_VALUE:
        raise ValueError(f"the rows' weights add up to more than {MAX_VALUE:g}")
    if not class_totals.any():
        raise ValueError("there is nothing to fit: no rows, or every weight is zero")
    if class_totals.sum() < _LEAST_WEIGHT:
        raise ValueError(f"the rows' weights add up to less than {_LEAST_WEIGHT:g}")
    if np.count_nonzero(class_totals) < 2:
        raise ValueError("the rows with a positive weight have only one class; a fit needs two")


def _count_entries(shards: Shards) -> tuple[Ints, Ints]:
    """Return how many rows, and how many workers, have each column."""
    # Narrow types, since hashed rows may have millions of columns and use few.
    count_type = np.int32 if shards.n_rows < 2**31 else np.int64
    worker_type = np.min_scalar_type(shards.n_workers)
    width = shards.width

    def add(totals: Totals, rows: Rows) -> None:
        for block in rows.blocks():
            column_kernel.count(rows.matrix, totals[0], *block)

    def end(totals: Totals) -> Totals:
        return [totals[0], (totals[0] > 0).astype(worker_type)]

    job = Job(lambda: [aligned(width, count_type, zero=True)], add, end)
    (entries, workers), _ = shards.run(job)
    return entries, workers


def _sum_moments(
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
            column_kernel.moments(matrix, rows.weights, centres, totals[0], *block)

    job = Job(lambda: [np.zeros((width, 4))], add)
    return np.ascontiguousarray(shards.run(job)[0][0].T)


def _sum_columns(
    shards: Shards, entries: Ints, workers: Ints, total_weight: float, n_dense: int, *, ones: bool
) -> ColumnSums:
    """Complete the columns' sums. With `ones`, every weight and every sparse value is 1."""
    width = len(entries)
    # Sums of ones are whole numbers, which lose no digits.
    exact = ones
    if not ones:
        weight, abs_total, total, squares = _sum_moments(shards, width)
    elif n_dense:
        sums = copied(np.broadcast_to(entries, (4, width)), float)
        sums[:, :n_dense] = _sum_moments(shards, n_dense, only_dense=True)
        weight, abs_total, total, squares = sums
        exact = bool((total[:n_dense] ** 2 < (1 - 1e-8) * total_weight * squares[:n_dense]).all())
    else:
        weight = abs_total = total = squares = copied(entries, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        centred = np.divide(total, -total_weight, out=aligned(width))
        centred *= total
        centred += squares
        # A variance that is small beside the mean has lost its digits, and is summed again.
        doubtful = np.flatnonzero(centred == 0 if exact else centred < 1e-8 * squares)
        if len(doubtful) and not exact:
            means = total / np.maximum(weight, 1e-300)
            centred[doubtful] = _sum_moments(shards, width, centres=means)[3, doubtful]
        constant = doubtful[centred[doubtful] <= 1e-26 * squares[doubtful]]
    centred[constant] = squares[constant]
    return ColumnSums(entries, workers, weight, abs_total, total, squares, centred)


def _keep_columns(shards: Shards, chosen: Ints, *, all_entries: bool) -> Shards:
    """Renumber the `chosen` columns, which rise, from 0 and drop the rest.

    With `all_entries` the dropped columns are empty, and only the indices are copied.
    """
    width = shards.width

    def change(rows: Rows, threads: int) -> Rows:
        numbers = np.zeros(width, np.int32) if all_entries else np.full(width, -1, np.int32)
        numbers[chosen] = np.arange(len(chosen))
        matrix = _renumber_columns(rows.matrix, numbers, threads, drops=not all_entries)
        dense = rows.matrix.dense
        if dense is not None and not all_entries:
            dense = dense.take(chosen[: np.searchsorted(chosen, dense.shape[1])], axis=1)
        return replace(rows, matrix=replace(matrix, width=len(chosen), dense=dense))

    return shards.map(change)


def _renumber_columns(matrix: Matrix, numbers: Ints, threads: int, *, drops: bool) -> Matrix:
    ends = aligned(len(matrix.indptr), np.int64, zero=True)
    indices = np.empty_like(matrix.indices)
    values = np.empty(len(indices)) if drops and matrix.values is not None else None
    copies: list[NDArray[Any]] = [indices] if values is None else [indices, values]

    def copy(blocks: Blocks) -> tuple[int, int]:
        # A share's copy starts where its rows do, and the gaps are closed afterwards.
        spans: list[tuple[int, int]] = []
        for start, stop in blocks:
            at = ends[start] if spans and start > spans[0][0] else matrix.indptr[start]
            column_kernel.renumber(matrix, numbers, ends, indices, values, at, start, stop)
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
