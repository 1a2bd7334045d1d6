"""Sparse proximal SAGA."""

from libc.stdint cimport int32_t, int64_t

from .link cimport link, sigmoid
from .portable cimport inlined_void, prefetch, wide_void
from .rows cimport (
    Data, address, offset, prefetch_rows, prefetch_span, prefetch_state, value, view_rows, weight
)
from .shrink cimport soft_threshold


cdef struct Run:
    # A feature's state is: step, its weights, its gradient sums, pull. The intercept's comes last.
    double* state
    double* bias
    double* memory
    const double* factors
    double l1
    double l2
    double* work
    double loss
    double surprise
    double curvature


cdef inline double steepest(double p, double q) noexcept nogil:
    """The greatest slope of the sigmoid between two probabilities."""
    cdef double low = p if p < q else q, high = q if p < q else p
    high = high if high < 0.5 else 0.5
    high = high if high > low else low
    return high * (1.0 - high)


cdef inline inlined_void move(
    double* feature, Py_ssize_t n_scores, const double* change, double x, double l1, double l2
) noexcept nogil:
    cdef Py_ssize_t c
    cdef double step = feature[0], pull = feature[2 * n_scores + 1], w, total, push
    for c in range(n_scores):
        w, total, push = feature[1 + c], feature[1 + n_scores + c], change[c] * x
        w = w - step * push - pull * (total + l2 * w)
        feature[1 + c] = soft_threshold(w, pull * l1) if l1 != 0 else w
        feature[1 + n_scores + c] = total + push


cdef inline inlined_void move_row(
    Data data, Run run, Py_ssize_t i, Py_ssize_t n_scores, const double* change
) noexcept nogil:
    cdef int64_t k, first = data.x.indptr[i], end = data.x.indptr[i + 1]
    cdef Py_ssize_t j, stride = 2 * n_scores + 2
    cdef double factor
    move(run.bias, n_scores, change, 1.0, 0.0, 0.0)
    if run.factors == NULL:
        for k in range(first, end):
            j = data.x.indices[k]
            move(run.state + j * stride, n_scores, change, value(data.x, k), run.l1, run.l2)
        return
    for k in range(first, end):
        j = data.x.indices[k]
        factor = run.factors[j]
        move(
            run.state + j * stride, n_scores, change, value(data.x, k),
            run.l1 * factor, run.l2 * factor,
        )


cdef wide_void binary(Data data, Run* out, const int32_t* order, Py_ssize_t size) noexcept nogil:
    cdef Run run = out[0]
    cdef Py_ssize_t t, i
    cdef int64_t k
    cdef double score, reach, x, s, p, loss, slope, change, miss
    cdef const double* feature
    for t in range(size):
        prefetch_rows(data, order + t, size - t)
        if t + 9 < size:
            prefetch(run.memory + order[t + 9])
            prefetch_state(data.x, order[t + 3], run.state, 4)
        i = order[t]
        reach, score = run.bias[0], run.bias[1] + offset(data, i, 0)
        for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
            feature, x = run.state + <Py_ssize_t>data.x.indices[k] * 4, value(data.x, k)
            reach += feature[0] * x * x
            score += feature[1] * x
        s, p = weight(data, i), sigmoid(score, data.targets[i], &loss)
        miss, slope = p - run.memory[i], steepest(p, run.memory[i])
        change = miss / (1.0 + s * slope * reach)
        run.memory[i] += change
        run.loss += s * loss
        run.surprise += s * miss * miss / (2.0 * slope + 1e-300)
        run.curvature += s * p * (1.0 - p) * reach
        change *= s
        move_row(data, run, i, 1, &change)
    out[0] = run


cdef wide_void softmax(Data data, Run* out, const int32_t* order, Py_ssize_t size) noexcept nogil:
    cdef Run run = out[0]
    cdef Py_ssize_t t, i, c, n_scores = data.n_scores, stride = 2 * data.n_scores + 2
    cdef int64_t k
    cdef double reach, x, s, slope, top, own, damping
    cdef double* p = run.work
    cdef double* memory
    cdef const double* feature
    for t in range(size):
        prefetch_rows(data, order + t, size - t)
        if t + 9 < size:
            prefetch_span(run.memory + order[t + 9] * n_scores, 8 * n_scores)
            prefetch_state(data.x, order[t + 1], run.state, stride)
        i = order[t]
        memory, reach, s = run.memory + i * n_scores, run.bias[0], weight(data, i)
        for c in range(n_scores):
            p[c] = run.bias[1 + c] + offset(data, i, c)
        for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
            feature, x = run.state + data.x.indices[k] * stride, value(data.x, k)
            reach += feature[0] * x * x
            for c in range(n_scores):
                p[c] += feature[1 + c] * x
        run.loss += s * link(p, n_scores, data.targets[i])
        top = own = 0.0
        for c in range(n_scores):
            slope = steepest(p[c], memory[c])
            top, own = max(top, slope), max(own, p[c] * (1.0 - p[c]))
            p[c] -= memory[c]
            run.surprise += s * p[c] * p[c] / (2.0 * (memory[c] + max(p[c], 0.0)) + 1e-300)
        # Twice the greatest slope bounds the softmax's curvature (Gershgorin).
        damping = 1.0 / (1.0 + 2.0 * s * top * reach)
        run.curvature += 2.0 * s * own * reach
        for c in range(n_scores):
            memory[c] += damping * p[c]
            p[c] *= s * damping
        move_row(data, run, i, n_scores, p)
    out[0] = run


def run_rows(
    rows,
    const int32_t[::1] order,
    double[:, ::1] state,
    double[:, ::1] memory,
    penalty,
    double[::1] work,
):
    """Take a SAGA step for each row in `order`.

    Sparse proximal SAGA (Pedregosa, Leblond and Lacoste-Julien, 2017), with a step for each
    feature. `memory` holds the rows' last probabilities, and `G` the gradient that they give::

        d = (p - memory[i]) / (1 + s * slope * sum(step * x**2));  memory[i] += d
        w = soft_threshold(w - step * s * d * x - pull * (G + l2 * w), pull * l1);  G += s * d * x

    `pull` is the step over the feature's count, so a feature gets one epoch's shrinkage from its
    own rows, and never has any to catch up. The divisor makes the step implicit to first order,
    so that no row overshoots, however heavy or long.

    Returns the summed loss, the divergence of `p` from `memory`, and curvature times step.
    """
    cdef Data data = view_rows(rows)
    cdef Run run
    run.state, run.bias = &state[0, 0], &state[state.shape[0] - 1, 0]
    run.memory, run.work = &memory[0, 0], &work[0]
    run.factors, run.l1, run.l2 = <const double*>address(penalty.factors), penalty.l1, penalty.l2
    run.loss = run.surprise = run.curvature = 0.0
    with nogil:
        if data.n_scores == 1:
            binary(data, &run, &order[0], order.shape[0])
        else:
            softmax(data, &run, &order[0], order.shape[0])
    return run.loss, run.surprise, run.curvature
