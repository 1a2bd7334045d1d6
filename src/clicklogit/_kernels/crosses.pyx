"""What crossing one term with each of many readings would do to the cross-validated loss."""

from libc.stdint cimport int32_t, int64_t

from .folds cimport FOLDS, Folds, Residuals, folds, over, plus, same, times, total
from .portable cimport prefetch, wide_void

cdef enum:
    AHEAD = 8

cdef struct Partners:
    const int64_t* indptr
    const int32_t* indices
    const int32_t* readings
    int32_t width

RESIDUALS_SIZE = sizeof(Residuals) // sizeof(float)


cdef wide_void _score(
    const int64_t* starts,
    Py_ssize_t n_groups,
    const int32_t* rows,
    Partners x,
    const Residuals* by_row,
    const Folds* penalties,
    Folds* scores,
    int32_t* slots,
    Residuals* cells,
) noexcept nogil:
    cdef Py_ssize_t group, n_cells, j
    cdef int64_t at, k
    cdef int32_t column, i
    cdef Residuals row
    cdef Residuals* cell
    cdef Folds inverse, product
    cdef Folds* score
    for group in range(n_groups):
        # A value that only one row has can tell nothing of another row.
        if starts[group + 1] - starts[group] < 2:
            continue
        n_cells = 0
        for at in range(starts[group], starts[group + 1]):
            i = rows[min(at + AHEAD, starts[n_groups] - 1)]
            prefetch(&by_row[i].fitted)
            prefetch(&by_row[i].column)
            prefetch(&x.indices[x.indptr[i]])
            i = rows[at]
            row = by_row[i]
            for k in range(x.indptr[i], x.indptr[i + 1]):
                column = x.indices[k]
                if column >= x.width:
                    break
                if slots[column] == 0:
                    cells[n_cells] = row
                    cells[n_cells].column = ~column
                    n_cells += 1
                    slots[column] = n_cells
                    continue
                cell = &cells[slots[column] - 1]
                cell.fitted = plus(cell.fitted, row.fitted)
                cell.held = plus(cell.held, row.held)
                cell.curvature += row.curvature
                cell.column = column
        for j in range(n_cells):
            cell = &cells[j]
            column = cell.column
            slots[max(column, ~column)] = 0
            if column < 0:
                continue
            score = scores + 2 * x.readings[column]
            inverse = over(same(1), plus(same(cell.curvature), penalties[0]))
            product = times(cell.fitted, cell.held)
            score[0] = plus(score[0], times(inverse, same(total(&product))))
            inverse = times(times(inverse, inverse), same(cell.curvature / (FOLDS - 1)))
            product = times(cell.fitted, cell.fitted)
            score[1] = plus(score[1], times(inverse, same(total(&product))))


def score(
    const int64_t[::1] starts,
    const int32_t[::1] rows,
    partners,
    const int32_t[::1] readings,
    const float[:, ::1] by_row,
    const float[:, ::1] penalties,
    float[:, ::1] scores,
    int32_t[::1] slots,
    float[:, ::1] cells,
):
    """Add the slope and the curvature of the held-out gain along each cross's first step.

    `starts` and `rows` list the rows of each of a term's values. `readings` has the reading of
    each of the `partners` matrix's first columns; later columns are left out. With `G`, `A` and
    `H` the fitted residual, the held-out residual and the curvature of a value of a cross, its
    step is `w = G / (H + penalty)`, the slope `sum(A w)` and the curvature `sum(H w^2)`.

    `scores` has those two rows for each reading, and a column for each of the `penalties`.
    `slots`, which are zeros and stay so, and `cells` have room for each column.
    """
    cdef const int64_t[::1] indptr = partners.indptr
    cdef const int32_t[::1] indices = partners.indices
    cdef Partners x = Partners(&indptr[0], &indices[0], &readings[0], readings.shape[0])
    with nogil:
        _score(
            &starts[0], starts.shape[0] - 1, &rows[0], x, <const Residuals*>&by_row[0, 0],
            folds(penalties), folds(scores), &slots[0], <Residuals*>&cells[0, 0],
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
