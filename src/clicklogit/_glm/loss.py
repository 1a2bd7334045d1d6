"""The rows' summed log loss, with its derivatives and its dual.

A point is an array with a row of coefficients for each column, then a row of intercepts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._kernels import passes
from .arrays import Floats, Ints, aligned, copied, dot
from .columns import ColumnSums, count_entries, keep_columns, measure_columns
from .rows import Rows, score_count
from .shards import Job, PerPart, Shards, Totals

# The squares of larger values, summed over many rows, leave too little of a double's range.
MAX_VALUE = 1e50
# Distances are shares of the objective, which would round to zero with much less weight in all.
_LEAST_WEIGHT = 1e-250
# Carrying an unused column through a fit costs about as much as copying this many indices.
_ENTRIES_PER_COLUMN = 64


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
    n_rows: int
    class_totals: Floats
    has_values: bool
    has_weights: bool
    has_offsets: bool
    n_dense: int
    columns: ColumnSums
    original_columns: Ints
    full_width: int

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
        shards = keep_columns(self.shards, self.width, chosen, all_entries)
        n_dense = int(np.searchsorted(chosen, self.n_dense))
        return replace(
            self,
            shards=shards,
            n_dense=n_dense,
            columns=columns,
            original_columns=self.original_columns[chosen],
        )

    def evaluate(self, point: Floats, *, gradient: bool = True) -> Evaluation:
        shape, value, alike = point.shape, 0.0, None
        if not self.has_offsets and not point[:-1].any():
            # Where a fit starts, every row has the same probabilities.
            logs = np.empty((1, len(self.class_totals)))
            passes.log_probabilities(logs, point[-1:])
            value, alike = -dot(self.class_totals, logs), np.exp(logs[:, -shape[1] :])

        def add(totals: Totals, rows: Rows) -> Floats:
            probabilities, work = aligned((rows.n_rows, shape[1])), aligned(shape[1])
            for start, stop in rows.blocks():
                if alike is None:
                    totals[0] += passes.evaluate(rows, point, probabilities, start, stop)
                else:
                    probabilities[start:stop] = alike
                if gradient:
                    passes.gradient(rows, probabilities, totals[1], work, start, stop)
            return probabilities

        job = Job(lambda: [0.0, aligned(shape if gradient else 0, zero=True)], add)
        (summed, sums), probabilities = self.shards.run(job)
        return Evaluation(value + summed, sums, probabilities)

    def hessian_product(self, probabilities: PerPart, direction: Floats) -> Floats:
        return self._sums(passes.hessian_product, direction, probabilities, direction.shape)

    def hessian_diagonal(self, probabilities: PerPart, centres: Floats) -> Floats:
        """Each column's sums of curvature times 1, `x - centre` and its square, by score."""
        shape = (self.width + 1, 3, self.n_scores)
        return self._sums(passes.hessian_diagonal, centres, probabilities, shape)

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
                own = p[start:stop]
                weighted = own if rows.weights is None else own * rows.weights[start:stop, None]
                totals[0] += np.einsum("ic->c", weighted)
                # Only many classes are worth waking BLAS's threads for.
                totals[1] += (
                    weighted.T @ own if n_scores > 32 else np.einsum("ic,id", weighted, own)
                )

        job = Job(lambda: [np.zeros(n_scores), np.zeros((n_scores, n_scores))], add)
        predicted, products = self.shards.run(job, probabilities)[0]
        return predicted - self.score_totals, np.diag(predicted) - products

    def _sums(
        self, kernel: Callable[..., None], given: Floats, p: PerPart, shape: tuple[int, ...]
    ) -> Floats:
        def add(totals: Totals, rows: Rows, probabilities: Floats) -> None:
            work = aligned(shape[-1])
            for block in rows.blocks():
                kernel(rows, given, probabilities, totals[0], work, *block)

        return self.shards.run(Job(lambda: [aligned(shape, zero=True)], add), p)[0][0]


def survey(shards: Shards, width: int, n_classes: int) -> Loss:
    """Measure the rows, and drop the unused columns if they are many."""

    def add(totals: Totals, rows: Rows) -> None:
        totals[0] += rows.n_rows
        totals[1] += rows.class_totals
        totals[2] += [a is not None for a in (rows.matrix.values, rows.weights, rows.offsets)]
        totals[3] += rows.matrix.n_dense * rows.n_rows

    job = Job(lambda: [0, np.zeros(n_classes), np.zeros(3), 0], add)
    n_rows, class_totals, present, dense_entries = shards.run(job)[0]
    if not class_totals.sum() < MAX_VALUE:
        raise ValueError(f"the rows' weights add up to more than {MAX_VALUE:g}")
    if not class_totals.any():
        raise ValueError("there is nothing to fit: no rows, or every weight is zero")
    if class_totals.sum() < _LEAST_WEIGHT:
        raise ValueError(f"the rows' weights add up to less than {_LEAST_WEIGHT:g}")
    if np.count_nonzero(class_totals) < 2:
        raise ValueError("the rows with a positive weight have only one class; a fit needs two")
    has_values, has_weights, has_offsets = (present > 0).tolist()
    n_dense = dense_entries // n_rows

    entries, lanes = count_entries(shards, width, n_rows)
    if width - np.count_nonzero(lanes) <= max(width / 2, entries.sum() / _ENTRIES_PER_COLUMN):
        used = np.arange(width, dtype=np.int32)
    else:
        used = np.flatnonzero(lanes.astype(bool)).astype(np.int32)
        shards = keep_columns(shards, width, used, all_entries=True)
        entries, lanes = entries[used], lanes[used]
    columns = measure_columns(
        shards, entries, lanes, class_totals.sum(), not (has_values or has_weights), n_dense
    )
    if has_values and (too_large := ~(columns.squares <= MAX_VALUE**2 * columns.weight)).any():
        column = used[too_large.argmax()]
        raise ValueError(f"column {column} has values beyond {MAX_VALUE:g}: scale it down")
    flags = has_values, has_weights, has_offsets
    return Loss(shards, n_rows, class_totals, *flags, n_dense, columns, used, width)
