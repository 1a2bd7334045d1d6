"""What crossing one term with each of many transforms would do to the cross-validated loss."""

from libc.stdint cimport int32_t, int64_t

from .folds cimport FOLDS, Folds, Pair, folds, over, plus, same, times, total
from .portable cimport inlined_void, prefetch, wide_void

cdef enum:
    AHEAD = 8
    LINE = 16

cdef struct Partners:
    const int64_t* indptr
    const int32_t* indices
    const int32_t* transforms
    int32_t width

# A cell is one value of a cross. Its summed residuals are kept apart, on a cache line of their own.
# Its column is complemented while it has only one row.
cdef struct Cell:
    float curvature
    int32_t column

# `slots` has each column's cell, or 0.
cdef struct Work:
    Pair* sums
    Cell* cells
    int32_t* slots


cdef inline inlined_void add_cell(
    Folds* score, const Pair* sums, float curvature, const Folds* penalties
) noexcept nogil:
    cdef Folds inverse = over(same(1), plus(same(curvature), penalties[0]))
    cdef Folds slope = times(sums.model, sums.adjoint), square = times(sums.model, sums.model)
    score[0] = plus(score[0], times(inverse, same(total(&slope))))
    inverse = times(times(inverse, inverse), same(curvature * total(&square) / (FOLDS - 1)))
    score[1] = plus(score[1], inverse)


cdef wide_void _score(
    const int64_t* starts,
    Py_ssize_t n_groups,
    const int32_t* rows,
    Partners x,
    const Pair* residuals,
    const float* curvatures,
    const Folds* penalties,
    Folds* scores,
    Work work,
) noexcept nogil:
    cdef Py_ssize_t group
    cdef int64_t at, k, last = starts[n_groups] - 1
    cdef int32_t column, i, slot, n_cells
    cdef Folds fitted, held
    cdef float curvature
    for group in range(n_groups):
        # A value that only one row has can tell nothing of another row.
        if starts[group + 1] - starts[group] < 2:
            continue
        n_cells = 0
        for at in range(starts[group], starts[group + 1]):
            prefetch(&x.indptr[rows[min(at + 2 * AHEAD, last)]])
            i = rows[min(at + AHEAD, last)]
            prefetch(&residuals[i])
            prefetch(&curvatures[i])
            for k in range((x.indptr[i + 1] - x.indptr[i]) // LINE + 2):
                prefetch(&x.indices[min(x.indptr[i] + k * LINE, x.indptr[i + 1])])
            i = rows[at]
            fitted, held, curvature = residuals[i].model, residuals[i].adjoint, curvatures[i]
            for k in range(x.indptr[i], x.indptr[i + 1]):
                column = x.indices[k]
                if column >= x.width:
                    break
                slot = work.slots[column]
                if slot == 0:
                    n_cells += 1
                    work.slots[column] = n_cells
                    work.sums[n_cells].model, work.sums[n_cells].adjoint = fitted, held
                    work.cells[n_cells] = Cell(curvature, ~column)
                    continue
                work.sums[slot].model = plus(work.sums[slot].model, fitted)
                work.sums[slot].adjoint = plus(work.sums[slot].adjoint, held)
                work.cells[slot] = Cell(work.cells[slot].curvature + curvature, column)
        for slot in range(1, n_cells + 1):
            column, curvature = work.cells[slot].column, work.cells[slot].curvature
            work.slots[max(column, ~column)] = 0
            if column >= 0:
                add_cell(scores + 2 * x.transforms[column], &work.sums[slot], curvature, penalties)


def score(
    groups,
    partners,
    const int32_t[::1] transforms,
    const float[:, ::1] residuals,
    const float[::1] curvatures,
    const float[:, ::1] penalties,
    float[:, ::1] scores,
    float[:, ::1] sums,
    int32_t[:, ::1] spare,
):
    """Add the slope and the curvature of the held-out gain along each cross's first step.

    `groups` lists the rows of each of a term's values. `transforms` says whose each of the
    `partners` matrix's first columns is; later ones are left out. With `G`, `A` and `H` the fitted
    residual, the held-out residual and the curvature of a value of a cross, its step is
    `w = G / (H + penalty)`, the slope `sum(A w)` and the curvature `sum(H w^2)`.

    `scores` has those two rows for each transform, and a column for each of the `penalties`. `sums`
    and the three rows of `spare`, which are zeros, have room for one more than the columns.
    """
    cdef const int64_t[::1] starts = groups[0], indptr = partners.indptr
    cdef const int32_t[::1] rows = groups[1], indices = partners.indices
    cdef Partners x = Partners(&indptr[0], &indices[0], &transforms[0], transforms.shape[0])
    cdef Work work = Work(<Pair*>folds(sums), <Cell*>&spare[1, 0], &spare[0, 0])
    with nogil:
        _score(
            &starts[0], starts.shape[0] - 1, &rows[0], x, <const Pair*>folds(residuals),
            &curvatures[0], folds(penalties), folds(scores), work,
        )


def group(
    const int32_t[::1] codes, const int32_t[::1] owners, int64_t[::1] ends, int32_t[::1] rows
):
    """Sort the `owners` of entries into `rows` by code. `ends` starts as where each code begins."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(codes.shape[0]):
            rows[ends[codes[k]]] = owners[k]
            ends[codes[k]] += 1
