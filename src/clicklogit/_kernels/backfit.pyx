"""Backfitting (Buja, Hastie and Tibshirani, 1989) of every fold's model at once.

A step minimises, over one term's weights `w`, the quadratic

    sum(curvature * move^2 / 2 - residual * move) + penalty * |w|^2 / 2

and adds the change of each row's score to `move`. Every array has a column for each fold.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .folds cimport FOLDS, Folds, folds, minus, over, plus, same, times
from .portable cimport wide_void

N_FOLDS = FOLDS

cdef struct Quadratic:
    const Folds* residual
    const Folds* curvature
    Folds* move
    Py_ssize_t n_rows

cdef struct Sums:
    Folds residual
    Folds curvature


cdef Quadratic view(quadratic) except *:
    residual, curvature, move = quadratic
    return Quadratic(folds(residual), folds(curvature), folds(move), len(move))


cdef inline Folds remaining(Quadratic q, Py_ssize_t i) noexcept nogil:
    return minus(q.residual[i], times(q.curvature[i], q.move[i]))


cdef wide_void _step_codes(
    Quadratic q,
    const int32_t* codes,
    Folds* weights,
    Py_ssize_t size,
    Folds penalty,
    bint levels,
    Sums* sums,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Folds shrink, step, residual, curvature, pull = same(0), stiffness = same(1e-20)
    cdef Sums* own
    memset(sums, 0, size * sizeof(Sums))
    for i in range(q.n_rows):
        own, residual, curvature = &sums[codes[i]], remaining(q, i), q.curvature[i]
        own.residual = plus(own.residual, residual)
        own.curvature = plus(own.curvature, curvature)
    for j in range(size):
        curvature = sums[j].curvature
        shrink = over(penalty, plus(curvature, penalty))
        pull = plus(pull, times(shrink, plus(sums[j].residual, times(curvature, weights[j]))))
        stiffness = plus(stiffness, times(shrink, curvature))
    cdef Folds intercept = times(same(levels), over(pull, stiffness))
    for j in range(size):
        curvature = sums[j].curvature
        residual = minus(sums[j].residual, times(curvature, intercept))
        step = over(minus(residual, times(penalty, weights[j])), plus(curvature, penalty))
        weights[j] = plus(weights[j], step)
        sums[j].residual = plus(step, intercept)
    for i in range(q.n_rows):
        q.move[i] = plus(q.move[i], sums[codes[i]].residual)


def step_codes(
    quadratic,
    const int32_t[::1] codes,
    float[:, ::1] weights,
    float penalty,
    bint levels,
    float[:, ::1] work,
):
    """Step in a term that gives each row one code. `work` has two rows for each code.

    With `levels` the intercept moves too, or the two would hand their shared level back and forth
    for many sweeps (Papaspiliopoulos, Roberts and Zanella, 2020).
    """
    cdef Quadratic q = view(quadratic)
    cdef Sums* sums = <Sums*>folds(work)
    with nogil:
        _step_codes(q, &codes[0], folds(weights), weights.shape[0], same(penalty), levels, sums)


cdef wide_void _step_column(
    Quadratic q,
    const int32_t* rows,
    const float* values,
    int64_t size,
    Folds* weight,
    float penalty,
) noexcept nogil:
    cdef int64_t k
    cdef Folds x, residual = times(same(-penalty), weight[0]), curvature = same(penalty)
    for k in range(size):
        x = same(values[k])
        residual = plus(residual, times(x, remaining(q, rows[k])))
        curvature = plus(curvature, times(times(x, x), q.curvature[rows[k]]))
    cdef Folds step = over(residual, curvature)
    weight[0] = plus(weight[0], step)
    for k in range(size):
        q.move[rows[k]] = plus(q.move[rows[k]], times(same(values[k]), step))


def step_columns(
    quadratic,
    const int64_t[::1] starts,
    const int32_t[::1] rows,
    const float[::1] values,
    float[:, ::1] weights,
    float penalty,
):
    """Step in each column of a CSC matrix in turn, since they may share rows."""
    cdef Quadratic q = view(quadratic)
    cdef Py_ssize_t j
    cdef int64_t k
    with nogil:
        for j in range(weights.shape[0]):
            k = starts[j]
            _step_column(q, &rows[k], &values[k], starts[j + 1] - k, folds(weights) + j, penalty)
