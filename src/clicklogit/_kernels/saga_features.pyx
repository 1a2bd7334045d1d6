"""SAGA's passes over the features, before and after an epoch. The intercept is the last feature.

An epoch takes one proximal step, along the gradient that the table gives at the epoch's *end*. A
worker anticipates that step while it changes the table: it applies its changes of the gradient at
once, and its share of the first mean gradient little by little.

Features go a chunk at a time, through short loops that become vector instructions.
"""

from libc.math cimport copysign
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memcpy

from .elementary cimport CHUNK
from .portable cimport apart, inlined_void, wide_void
from .rows cimport address
from .shrink cimport Strength, dot, factor_of, soft_threshold, view_penalty


cdef struct Sizing:  # `StepSizes` in `_solvers/saga.py`
    const float* preconditioner
    const uint16_t* workers
    const double* squares
    double total_weight
    double scale
    double curvature
    double damping
    Strength strength
    Py_ssize_t width


cdef struct Arrays:
    double* states
    Py_ssize_t n_workers
    Py_ssize_t state_size
    Py_ssize_t stride
    Py_ssize_t n_scores
    double* point
    double* gradient
    const double* last_point
    double* move


cdef struct Chunk:
    Py_ssize_t first
    Py_ssize_t size
    double[CHUNK] l1
    double[CHUNK] l2
    double[CHUNK] squares
    double[CHUNK] workers
    double[CHUNK] steps
    # What a change of `u` is multiplied by, to give that of the gradient.
    double[CHUNK] inverses
    double[CHUNK] shares
    double[CHUNK] upfront


cdef inline inlined_void size_chunk(Sizing sizing, Chunk* f) noexcept nogil:
    cdef Py_ssize_t t, n_columns = min(f.size, sizing.width - f.first)
    cdef double step
    for t in range(n_columns):
        f.l1[t] = sizing.strength.l1 * factor_of(sizing.strength, f.first + t)
        f.l2[t] = sizing.strength.l2 * factor_of(sizing.strength, f.first + t)
        f.squares[t] = sizing.squares[f.first + t]
    if n_columns < f.size:
        f.l1[n_columns], f.l2[n_columns], f.squares[n_columns] = 0.0, 0.0, sizing.total_weight
    for t in range(f.size):
        # This makes a step along L2's gradient the exact proximal one.
        step = sizing.scale * sizing.preconditioner[f.first + t]
        f.steps[t] = <float>min(step / (1.0 + step * f.l2[t]), 1e30)
        f.workers[t] = sizing.workers[f.first + t]
    for t in range(f.size):
        # A feature whose step is lost in rounding stays as it is.
        f.steps[t] = f.steps[t] if f.steps[t] > 1e-37 else 0.0
    for t in range(f.size):
        f.inverses[t] = f.steps[t] / (f.steps[t] * f.steps[t] + 1e-300)


cdef inline inlined_void start_coefficients(
    const Chunk* f, Arrays arrays, apart point, apart gradient, apart state, bint sparse
) noexcept nogil:
    """Write each coefficient's `u` and mean step."""
    cdef Py_ssize_t t, c, m, n_scores = arrays.n_scores
    cdef float* mean_steps = <float*>(state + n_scores) + 1
    cdef double w, u, mean_step, excess
    for t in range(f.size):
        for c in range(n_scores):
            m = t * n_scores + c
            u = w = point[m]
            mean_step = f.shares[t] * (gradient[m] + f.l2[t] * w)
            if sparse:
                # What L1 balances is left out, so a coefficient stays at zero until it is due.
                excess = soft_threshold(mean_step, f.l1[t])
                u = excess - mean_step if w == 0 else w + copysign(<float>f.l1[t], w)
                mean_step = excess if w == 0 else mean_step + copysign(f.l1[t], w)
            u -= f.upfront[t] * mean_step
            state[t * arrays.stride + c] = u
            mean_steps[2 * t * arrays.stride + c] = <float>(mean_step - f.upfront[t] * mean_step)
            gradient[m] += arrays.n_workers * u * f.inverses[t]


cdef inline inlined_void lay_out_chunk(
    Sizing sizing, Arrays arrays, Chunk* f, double* sums
) noexcept nogil:
    cdef Py_ssize_t t, k, n_scores = arrays.n_scores, stride = arrays.stride
    cdef double* point = arrays.point + f.first * n_scores
    cdef double* gradient = arrays.gradient + f.first * n_scores
    cdef double* state = arrays.states + f.first * stride
    cdef float* constants = <float*>(state + n_scores)
    for t in range(f.size):
        f.shares[t] = f.steps[t] / f.workers[t]
        # Rows that cannot hold a feature back do best to see its whole mean step at once.
        f.upfront[t] = 1.0 / (1.0 + f.shares[t] * sizing.curvature * f.squares[t])
        f.l1[t] = min(f.shares[t] * f.l1[t], 1e30)
    if sizing.strength.l1 > 0:
        start_coefficients(f, arrays, point, gradient, state, True)
        for t in range(f.size):
            constants[2 * t * stride + 1 + n_scores] = <float>f.l1[t]
    else:
        start_coefficients(f, arrays, point, gradient, state, False)
    for t in range(f.size):
        constants[2 * t * stride] = <float>f.steps[t]
    sums[0] += dot(f.steps, f.squares, f.size)
    for k in range(1, arrays.n_workers):
        memcpy(state + k * arrays.state_size, state, 8 * f.size * stride)


cdef inline inlined_void read_gradient(
    const Chunk* f, Arrays arrays, apart gradient, apart state
) noexcept nogil:
    """Add one worker's change of the gradient."""
    cdef Py_ssize_t t, c
    for t in range(f.size):
        for c in range(arrays.n_scores):
            gradient[t * arrays.n_scores + c] -= state[t * arrays.stride + c] * f.inverses[t]


cdef inline inlined_void step_coefficients(
    const Chunk* f, apart point, apart gradient, apart last_point, apart move, Py_ssize_t n_scores,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t t, c, m
    cdef double w, old, old_old = 0.0, old_new = 0.0, new_new = 0.0
    for t in range(f.size):
        for c in range(n_scores):
            m = t * n_scores + c
            w = point[m] - f.shares[t] * (gradient[m] + f.l2[t] * point[m])
            point[m] = soft_threshold(w, f.shares[t] * f.l1[t])
            old, move[m] = move[m], point[m] - last_point[m]
            old_old += f.inverses[t] * old * old
            old_new += f.inverses[t] * old * move[m]
            new_new += f.inverses[t] * move[m] * move[m]
    sums[0], sums[1], sums[2] = sums[0] + old_old, sums[1] + old_new, sums[2] + new_new


cdef inline inlined_void join_chunk(
    Sizing sizing, Arrays arrays, Chunk* f, double* sums
) noexcept nogil:
    cdef Py_ssize_t t, k, first = f.first * arrays.n_scores
    cdef double solved
    cdef double* state = arrays.states + f.first * arrays.stride
    for t in range(f.size):
        # Each worker solves for a frequent feature on its own, so their moves are averaged.
        # Each moves a rare feature only part of the way, so theirs add up.
        solved = sizing.damping * f.steps[t] * (sizing.curvature * f.squares[t] + f.l2[t])
        f.shares[t] = f.steps[t] * (f.workers[t] + solved) / (f.workers[t] * (1.0 + solved))
    for k in range(arrays.n_workers):
        read_gradient(f, arrays, arrays.gradient + first, state + k * arrays.state_size)
    step_coefficients(
        f, arrays.point + first, arrays.gradient + first, <double*>arrays.last_point + first,
        arrays.move + first, arrays.n_scores, sums,
    )


cdef inline inlined_void on_chunks(
    Sizing sizing, Arrays arrays, Py_ssize_t start, Py_ssize_t stop, double* sums
) noexcept nogil:
    cdef Chunk f
    while start < stop:
        f.first, f.size = start, min(stop - start, <Py_ssize_t>CHUNK)
        size_chunk(sizing, &f)
        if arrays.move == NULL:
            lay_out_chunk(sizing, arrays, &f, sums)
        else:
            join_chunk(sizing, arrays, &f, sums)
        start += f.size


cdef wide_void on_span(
    Sizing sizing, Arrays arrays, Py_ssize_t start, Py_ssize_t stop, double* sums
) noexcept nogil:
    if arrays.n_scores > 1:
        on_chunks(sizing, arrays, start, stop, sums)
    else:
        arrays.n_scores = 1
        on_chunks(sizing, arrays, start, stop, sums)


cdef tuple run(steps, states, point, gradient, last_point, move, Py_ssize_t start, Py_ssize_t stop):
    cdef Sizing sizing = Sizing(
        <const float*>address(steps.preconditioner), <const uint16_t*>address(steps.workers),
        <const double*>address(steps.squares), steps.total_weight, steps.scale, steps.curvature,
        steps.damping, view_penalty(steps.penalty), len(steps.squares),
    )
    cdef Arrays arrays = Arrays(
        <double*>address(states), len(states), states[0].size, states.shape[2], point.shape[1],
        <double*>address(point), <double*>address(gradient), <const double*>address(last_point),
        <double*>address(move),
    )
    cdef double[3] sums = [0.0, 0.0, 0.0]
    with nogil:
        on_span(sizing, arrays, start, stop, sums)
    return sums[0], sums[1], sums[2]


def lay_out(steps, states, point, gradient, start, stop):
    """Write each worker's state (see `saga_state.pxd`), and return the sum of `step * squares`.

    `gradient` notes where the workers start, and means nothing until `join`.
    """
    return run(steps, states, point, gradient, None, None, start, stop)[0]


def join(steps, states, point, gradient, last_point, move, start, stop):
    """Read the new gradient from the workers' states, and move the point along it.

    `move` is replaced by that from `last_point`. Returns the moves' products old-old, old-new and
    new-new, in the metric of the steps.
    """
    return run(steps, states, point, gradient, last_point, move, start, stop)


def share_mean_steps(
    double[:, ::1] state, const float[:, :] by_entry, const int32_t[::1] features,
    const int32_t[::1] counts, bint done,
):
    """Set the mean steps for rows with these `features` or, once they are `done`, take them."""
    cdef Py_ssize_t k, j, c, n_scores = by_entry.shape[1]
    with nogil:
        for k in range(features.shape[0]):
            j = features[k]
            for c in range(n_scores):
                if done:
                    state[j, c] -= <double>by_entry[j, c] * counts[k]
                else:
                    (<float*>&state[j, n_scores])[1 + c] = by_entry[j, c] * counts[k]
