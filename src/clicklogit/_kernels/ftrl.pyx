"""FTRL-Proximal.

A feature's state is `z` for each score, then `sqrt(n)` for each. The intercept comes last.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from .link cimport link
from .portable cimport inlined_void, wide_void
from .rows cimport (
    Data, Entry, entry, offset, prefetch_rows, prefetch_state, row_length, target, view_rows, weight
)
from .shrink cimport Strength, factor_of, soft_threshold, view_penalty


cdef struct Rule:
    Strength strength
    double inverse_rate
    bint fit_intercept


cdef Rule view_rule(rule) except *:
    cdef Rule view
    view.strength, view.inverse_rate = view_penalty(rule.penalty), 1.0 / rule.learning_rate
    view.fit_intercept = rule.fit_intercept
    return view


cdef inline double coefficient(double z, double root, Rule rule, double factor) noexcept nogil:
    return soft_threshold(-z, factor * rule.strength.l1) / (
        (1.0 + root) * rule.inverse_rate + factor * rule.strength.l2
    )


cdef struct Copies:
    # For each of a row's features and scores. In arrays of their own, the divisions and square
    # roots, which are most of the work, can be done by vector instructions.
    double* z
    double* root
    double* factor
    double* x
    double* w


cdef wide_void find_weights(Copies row, Py_ssize_t size, Rule rule) noexcept nogil:
    cdef Py_ssize_t m
    for m in range(size):
        row.w[m] = coefficient(row.z[m], row.root[m], rule, row.factor[m])


cdef wide_void move(Copies row, Py_ssize_t size, double inverse_rate) noexcept nogil:
    """Take the step, once `x` has been turned into the gradients."""
    cdef Py_ssize_t m
    cdef double grown
    for m in range(size):
        grown = sqrt(row.root[m] * row.root[m] + row.x[m] * row.x[m])
        row.z[m] += row.x[m] - (grown - row.root[m]) * inverse_rate * row.w[m]
        row.root[m] = grown


cdef inline inlined_void copy_in(
    Copies row, Py_ssize_t m, const double* feature, Py_ssize_t n_scores, double factor, double x
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(n_scores):
        row.z[m + c], row.root[m + c] = feature[c], feature[n_scores + c]
        row.factor[m + c], row.x[m + c] = factor, x


cdef inline inlined_void copy_out(
    Copies row, Py_ssize_t m, double* feature, Py_ssize_t n_scores
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(n_scores):
        feature[c], feature[n_scores + c] = row.z[m + c], row.root[m + c]


cdef inline inlined_void learn(
    Data data, Py_ssize_t i, double* state, double* bias, Rule rule, Copies row, double* p,
    Py_ssize_t n_scores, double* predicted,
) noexcept nogil:
    """Learn from row `i`, and leave its weighted loss in `p[0]`."""
    cdef int64_t k, length = row_length(data.x, i)
    cdef Entry e
    cdef Py_ssize_t c, stride = 2 * n_scores, size = (length + 1) * n_scores
    cdef double loss, total
    for k in range(length):
        e = entry(data.x, i, k)
        copy_in(
            row, k * n_scores, state + e.column * stride, n_scores,
            factor_of(rule.strength, e.column), e.value,
        )
    copy_in(row, length * n_scores, bias, n_scores, 0.0, rule.fit_intercept)
    find_weights(row, size, rule)
    for c in range(n_scores):
        total = offset(data, i, c)
        for k in range(length + 1):
            total += row.w[k * n_scores + c] * row.x[k * n_scores + c]
        p[c] = total
    loss = weight(data, i) * link(p, n_scores, data.targets[i])
    for c in range(n_scores):
        if predicted != NULL:
            predicted[i * n_scores + c] = p[c]
        total = weight(data, i) * (p[c] - target(data, i, c))
        for k in range(length + 1):
            row.x[k * n_scores + c] *= total
    move(row, size, rule.inverse_rate)
    for k in range(length):
        copy_out(row, k * n_scores, state + entry(data.x, i, k).column * stride, n_scores)
    copy_out(row, length * n_scores, bias, n_scores)
    p[0] = loss


def run_rows(
    rows, const int32_t[::1] order, double[:, ::1] state, rule, double loss, double[:, ::1] work,
    double[:, ::1] predicted,
):
    """Learn from each row in `order`, and return `loss` plus their losses before learning.

    Algorithm 1 of McMahan et al. (2013), with beta = 1 and alpha the learning rate::

        w = soft_threshold(-z, l1) / ((1 + sqrt(n)) / alpha + l2)
        z += g - (sqrt(n + g**2) - sqrt(n)) / alpha * w;  n += g**2

    `work` has six rows, each with room for the scores of the longest row and the intercept.
    `predicted`, unless None, gets each row's probabilities from before it was learned.
    """
    cdef Data data = view_rows(rows)
    cdef Rule view = view_rule(rule)
    cdef Py_ssize_t t, size = order.shape[0]
    cdef double single
    cdef double* out = NULL if predicted is None else &predicted[0, 0]
    cdef double* bias = &state[state.shape[0] - 1, 0]
    cdef Copies row = Copies(&work[0, 0], &work[1, 0], &work[2, 0], &work[3, 0], &work[4, 0])
    cdef double* p = &work[5, 0]
    with nogil:
        for t in range(size):
            prefetch_rows(data, &order[t], size - t)
            if t + 2 < size:
                prefetch_state(data.x, order[t + 2], &state[0, 0], state.shape[1])
            if data.n_scores == 1:
                learn(data, order[t], &state[0, 0], bias, view, row, &single, 1, out)
                loss += single
            else:
                learn(data, order[t], &state[0, 0], bias, view, row, p, data.n_scores, out)
                loss += p[0]
    return loss


def write_point(const double[:, ::1] state, rule, double[:, ::1] point):
    """Write the coefficients and intercepts."""
    cdef Rule view = view_rule(rule)
    cdef Py_ssize_t j, c, n_scores = point.shape[1], width = point.shape[0] - 1
    cdef double factor
    with nogil:
        for j in range(width + 1):
            for c in range(n_scores):
                factor = factor_of(view.strength, j) if j < width else 0.0
                point[j, c] = coefficient(state[j, c], state[j, n_scores + c], view, factor)
