"""FTRL-Proximal.

A feature's state is `z` for each score, then `sqrt(n)` for each. The intercept comes last.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from .link cimport link
from .portable cimport inlined_void
from .rows cimport (
    Data, offset, prefetch_rows, prefetch_state, target, value, view_rows, weight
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


cdef inline inlined_void add_scores(
    const double* feature, Py_ssize_t n_scores, Rule rule, double factor, double x, double* scores
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(n_scores):
        scores[c] += coefficient(feature[c], feature[n_scores + c], rule, factor) * x


cdef inline inlined_void move(
    double* feature, Py_ssize_t n_scores, Rule rule, double factor, double x, const double* residual
) noexcept nogil:
    cdef Py_ssize_t c
    cdef double z, root, gradient, grown
    for c in range(n_scores):
        z, root, gradient = feature[c], feature[n_scores + c], residual[c] * x
        grown = sqrt(root * root + gradient * gradient)
        z += gradient - (grown - root) * rule.inverse_rate * coefficient(z, root, rule, factor)
        feature[c], feature[n_scores + c] = z, grown


cdef inline inlined_void learn(
    Data data, Py_ssize_t i, double* state, double* bias, Rule rule, double* p, Py_ssize_t n_scores
) noexcept nogil:
    """Learn from row `i`, and leave its weighted loss in `p[0]`."""
    cdef Py_ssize_t j, c, stride = 2 * n_scores
    cdef int64_t k
    cdef double loss
    for c in range(n_scores):
        p[c] = offset(data, i, c)
    add_scores(bias, n_scores, rule, 0.0, 1.0, p)
    for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
        j = data.x.indices[k]
        add_scores(
            state + j * stride, n_scores, rule, factor_of(rule.strength, j), value(data.x, k), p
        )
    loss = weight(data, i) * link(p, n_scores, data.targets[i])
    for c in range(n_scores):
        p[c] = weight(data, i) * (p[c] - target(data, i, c))
    if rule.fit_intercept:
        move(bias, n_scores, rule, 0.0, 1.0, p)
    for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
        j = data.x.indices[k]
        move(state + j * stride, n_scores, rule, factor_of(rule.strength, j), value(data.x, k), p)
    p[0] = loss


def run_rows(
    rows, const int32_t[::1] order, double[:, ::1] state, rule, double loss, double[::1] work
):
    """Learn from each row in `order`, and return `loss` plus their losses before learning.

    Algorithm 1 of McMahan et al. (2013), with beta = 1 and alpha the learning rate::

        w = soft_threshold(-z, l1) / ((1 + sqrt(n)) / alpha + l2)
        z += g - (sqrt(n + g**2) - sqrt(n)) / alpha * w;  n += g**2
    """
    cdef Data data = view_rows(rows)
    cdef Rule view = view_rule(rule)
    cdef Py_ssize_t t, size = order.shape[0]
    cdef double single
    cdef double* bias = &state[state.shape[0] - 1, 0]
    with nogil:
        for t in range(size):
            prefetch_rows(data, &order[t], size - t)
            if t + 2 < size:
                prefetch_state(data.x, order[t + 2], &state[0, 0], state.shape[1])
            if data.n_scores == 1:
                learn(data, order[t], &state[0, 0], bias, view, &single, 1)
                loss += single
            else:
                learn(data, order[t], &state[0, 0], bias, view, &work[0], data.n_scores)
                loss += work[0]
    return loss


def write_point(const double[:, ::1] state, rule, double[:, ::1] point):
    """Write the coefficients and intercepts that are not zero."""
    cdef Rule view = view_rule(rule)
    cdef Py_ssize_t j, c, n_scores = point.shape[1], width = point.shape[0] - 1
    cdef double factor
    with nogil:
        for j in range(width + 1):
            for c in range(n_scores):
                if state[j, c] != 0:
                    factor = factor_of(view.strength, j) if j < width else 0.0
                    point[j, c] = coefficient(state[j, c], state[j, n_scores + c], view, factor)
