"""Backfitting (Buja, Hastie and Tibshirani, 1989) of every fold's model and its adjoint at once.

With `G` and `H` the summed residual and curvature of a column's fitted rows, its weight moves by

    (G - penalty * weight) / (H + penalty)

The adjoint solves `Hessian . adjoint = the descent of the held-out loss` by the same rule. Rows
keep their odds, not their scores, so that a step needs an exponential only for each column.
A step also adds its term's `Slope` to `slope`.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .folds cimport (
    FOLDS,
    Folds,
    Pair,
    folds,
    greater,
    lesser,
    minus,
    over,
    plus,
    same,
    times,
    total,
)
from .portable cimport inlined_void, prefetch, wide_void

N_FOLDS = FOLDS

cdef enum:
    AHEAD = 16

cdef struct Label:
    float target
    float weight
    float part

# 1 in the folds that fit a part of the rows, and in those that hold it out.
cdef struct Part:
    Folds fitted
    Folds held

# With more than one of `copies`, each run of so many rows shares a softmax.
cdef struct Rows:
    Pair* state
    const Label* labels
    const Part* parts
    Py_ssize_t n_rows
    Py_ssize_t copies

cdef struct Sums:
    Pair residual
    Folds curvature
    Folds held_curvature

cdef struct Rule:
    float penalty
    float damping

# The held-out loss's derivatives by a term's log penalty (Pedregosa, 2016); the second is
# Gauss-Newton's, with the other terms frozen. Then `penalty * weight^2` and its expected value,
# with each column counted as far as its rows settle it.
cdef struct Slope:
    Folds first
    Folds second
    Folds size
    Folds freedom


cdef Rows view(rows) except *:
    state, labels, parts, copies = rows
    return Rows(
        <Pair*>folds(state), <Label*>folds(labels), <Part*>folds(parts), len(labels), copies
    )


cdef inline inlined_void add_row(Sums* sums, Rows rows, Py_ssize_t i, float x) noexcept nogil:
    cdef Label label = rows.labels[i]
    cdef const Part* part = &rows.parts[<int>label.part]
    cdef Folds odds = rows.state[i].model, adjoint = rows.state[i].adjoint
    cdef Folds inverse, expected, curvature, summed = same(0), mean = same(0)
    cdef Py_ssize_t k, first
    if rows.copies == 1:
        inverse = over(same(1), plus(odds, same(1)))
        expected = times(times(odds, inverse), same(x * label.weight))
        curvature = times(expected, inverse)
    else:
        first = i - i % rows.copies
        for k in range(first, first + rows.copies):
            summed = plus(summed, rows.state[k].model)
            mean = plus(mean, times(rows.state[k].model, rows.state[k].adjoint))
        # The probabilities bound a softmax's Hessian, so all the classes can step at once.
        inverse = over(same(1), summed)
        expected = curvature = times(times(odds, inverse), same(x * label.weight))
        adjoint = minus(adjoint, times(mean, inverse))
    cdef Folds residual = minus(same(x * label.weight * label.target), expected)
    cdef Folds given_back = times(times(curvature, part.fitted), adjoint)
    curvature = times(curvature, same(x))
    sums.residual.model = plus(sums.residual.model, times(residual, part.fitted))
    sums.residual.adjoint = plus(
        sums.residual.adjoint, minus(times(residual, part.held), given_back)
    )
    sums.curvature = plus(sums.curvature, times(curvature, part.fitted))
    sums.held_curvature = plus(sums.held_curvature, times(curvature, part.held))


cdef inline inlined_void damp(Sums* sums, const Pair* weight, Rule rule) noexcept nogil:
    """Newton's step overshoots from far away, and this keeps it under `1 / damping`."""
    cdef Folds descent = minus(sums.residual.model, times(same(rule.penalty), weight.model))
    descent = times(greater(descent, minus(same(0), descent)), same(rule.damping))
    sums.curvature = plus(sums.curvature, descent)


cdef inline inlined_void solve(
    Sums* sums, Pair* weight, const Pair* level, Rule rule, Slope* slope
) noexcept nogil:
    """Move a column's weight after the intercept has moved by `level`.

    `sums.residual` becomes the move of both together.
    """
    cdef Folds h = sums.curvature, penalty = same(rule.penalty)
    cdef Folds inverse = over(same(1), plus(h, penalty))
    cdef Folds step = minus(sums.residual.model, times(h, level.model))
    step = times(minus(step, times(penalty, weight.model)), inverse)
    weight.model, sums.residual.model = plus(weight.model, step), plus(step, level.model)
    # An adjoint that saw the rows before this step would ask for a move that is already made.
    step = minus(sums.residual.adjoint, times(sums.held_curvature, sums.residual.model))
    step = minus(step, times(h, level.adjoint))
    step = times(minus(step, times(penalty, weight.adjoint)), inverse)
    weight.adjoint, sums.residual.adjoint = plus(weight.adjoint, step), plus(step, level.adjoint)
    cdef Folds pull = times(penalty, weight.model)
    cdef Folds change = times(pull, inverse)
    slope.first = plus(slope.first, times(pull, weight.adjoint))
    slope.second = plus(slope.second, times(times(change, change), h))
    cdef Folds known = times(h, inverse)
    slope.size = plus(slope.size, times(known, times(pull, weight.model)))
    slope.freedom = plus(slope.freedom, times(known, known))


cdef inline inlined_void exponentiate(Folds* a) noexcept nogil:
    """By a Pade approximant of `exp(a / 16) - 1`, squared four times. It is always positive."""
    cdef Folds x = times(a[0], same(1. / 16))
    x = over(x, plus(same(1), times(x, minus(times(x, same(1. / 12)), same(0.5)))))
    x = times(x, plus(x, same(2)))
    x = times(x, plus(x, same(2)))
    x = times(x, plus(x, same(2)))
    x = plus(x, same(1))
    a[0] = times(x, x)


cdef inline inlined_void move(Pair* row, const Pair* by) noexcept nogil:
    cdef Folds odds = greater(times(row.model, by.model), same(1e-15))
    row.model, row.adjoint = lesser(odds, same(1e15)), plus(row.adjoint, by.adjoint)


cdef wide_void _step_codes(
    Rows rows,
    const int32_t* codes,
    Pair* weights,
    Py_ssize_t size,
    Rule rule,
    bint levels,
    Sums* sums,
    Slope* slope,
) noexcept nogil:
    cdef Py_ssize_t i, j, last = rows.n_rows - 1
    cdef Sums* own
    cdef Folds h, shrink, pull, stiffness = same(1e-6)
    cdef Pair level = Pair(same(0), same(0))
    memset(sums, 0, size * sizeof(Sums))
    for i in range(rows.n_rows):
        own = &sums[codes[min(i + AHEAD, last)]]
        prefetch(&own.residual)
        prefetch(&own.curvature)
        prefetch(&rows.state[min(i + 2 * AHEAD, last)])
        add_row(&sums[codes[i]], rows, i, 1)
    for j in range(size):
        damp(&sums[j], &weights[j], rule)
        h = sums[j].curvature
        shrink = over(same(rule.penalty), plus(h, same(rule.penalty)))
        pull = plus(sums[j].residual.model, times(h, weights[j].model))
        level.model = plus(level.model, times(shrink, pull))
        pull = plus(sums[j].residual.adjoint, times(h, weights[j].adjoint))
        level.adjoint = plus(level.adjoint, times(shrink, pull))
        stiffness = plus(stiffness, times(shrink, h))
    stiffness = over(same(levels), stiffness)
    level.model, level.adjoint = times(level.model, stiffness), times(level.adjoint, stiffness)
    for j in range(size):
        solve(&sums[j], &weights[j], &level, rule, slope)
        exponentiate(&sums[j].residual.model)
    # Backwards, so that each pass starts on the rows that the last one left in the cache.
    for i in range(last, -1, -1):
        prefetch(&sums[codes[max(i - AHEAD, 0)]])
        prefetch(&rows.state[max(i - 2 * AHEAD, 0)])
        move(&rows.state[i], &sums[codes[i]].residual)


def step_codes(
    rows,
    const int32_t[::1] codes,
    float[:, ::1] weights,
    float penalty,
    float damping,
    float[:, ::1] slope,
    bint levels,
    float[:, ::1] work,
):
    """Step in a term that gives each row one code. `work` has four rows for each code.

    With `levels` the intercept moves too, or the two would hand their shared level back and forth
    for many sweeps (Papaspiliopoulos, Roberts and Zanella, 2020).
    """
    cdef Rows own = view(rows)
    with nogil:
        _step_codes(
            own, &codes[0], <Pair*>folds(weights), weights.shape[0], Rule(penalty, damping),
            levels, <Sums*>folds(work), <Slope*>folds(slope),
        )


cdef wide_void _step_column(
    Rows rows,
    const int32_t* places,
    const float* values,
    int64_t size,
    Pair* weight,
    Rule rule,
    Slope* slope,
) noexcept nogil:
    cdef int64_t k
    cdef Pair by = Pair(same(0), same(0))
    cdef Sums sums = Sums(by, same(0), same(0))
    for k in range(size):
        prefetch(&rows.state[places[min(k + 2 * AHEAD, size - 1)]])
        add_row(&sums, rows, places[k], values[k])
    damp(&sums, weight, rule)
    solve(&sums, weight, &by, rule, slope)
    for k in range(size - 1, -1, -1):
        by.model = times(sums.residual.model, same(values[k]))
        by.adjoint = times(sums.residual.adjoint, same(values[k]))
        exponentiate(&by.model)
        prefetch(&rows.state[places[max(k - 2 * AHEAD, 0)]])
        move(&rows.state[places[k]], &by)


def step_columns(
    rows,
    const int64_t[::1] starts,
    const int32_t[::1] places,
    const float[::1] values,
    float[:, ::1] weights,
    float penalty,
    float damping,
    float[:, ::1] slope,
):
    """Step in each column of a CSC matrix in turn, since they may share rows."""
    cdef Rows own = view(rows)
    cdef Rule rule = Rule(penalty, damping)
    cdef Pair* pairs = <Pair*>folds(weights)
    cdef Slope* sums = <Slope*>folds(slope)
    cdef Py_ssize_t j
    cdef int64_t k
    with nogil:
        for j in range(weights.shape[0]):
            k = starts[j]
            _step_column(own, &places[k], &values[k], starts[j + 1] - k, pairs + j, rule, sums)


cdef wide_void _residuals(Rows rows, Pair* out, float* curvatures) noexcept nogil:
    cdef Py_ssize_t i
    cdef Sums row
    for i in range(rows.n_rows):
        row = Sums(Pair(same(0), same(0)), same(0), same(0))
        add_row(&row, rows, i, 1)
        out[i], curvatures[i] = row.residual, total(&row.curvature) / FOLDS


def residuals(rows, float[:, ::1] out, float[::1] curvatures):
    """Write each row's fitted and held-out residuals, and its mean curvature.

    The adjoint takes from the held-out residuals what the other terms would give back.
    """
    cdef Rows own = view(rows)
    with nogil:
        _residuals(own, <Pair*>folds(out), &curvatures[0])
