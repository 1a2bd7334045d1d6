"""Proximal SGD with AdaGrad steps and lazy shrinkage.

A feature's state lies side by side: the batch that last touched it, then for each score its
weight, its summed squared gradients, and its gradient in that batch. The intercept comes last.
"""

from libc.math cimport exp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .link cimport link, log_one_plus
from .portable cimport inlined_void
from .rows cimport (
    Data, dense_value, in_use, offset, prefetch_rows, prefetch_state, target, value, view_rows,
    weight,
)
from .shrink cimport Strength, factor_of, soft_threshold, view_penalty


cdef struct Rule:
    Strength strength
    double rate
    int64_t batch_size
    bint fit_intercept


cdef Rule view_rule(rule) except *:
    cdef Rule view
    view.strength, view.rate = view_penalty(rule.penalty), rule.learning_rate
    view.batch_size, view.fit_intercept = rule.batch_size, rule.fit_intercept
    return view


cdef inline double shrunk(double w, double l1, double l2, double times) noexcept nogil:
    """Return `w` after `times` rounds of `w = soft_threshold(w, l1) / (1 + l2)`."""
    # `span` is the sum of (1 + l2)**-k over k = 1..times. Most gaps are short enough for a series.
    cdef double span
    cdef double total = times * l2
    if total < 1e-3:
        span = 1.0 - (total + 3.0 * l2) * 0.25 * (1.0 - (total + 4.0 * l2) * 0.2)
        span = times * (1.0 - (total + l2) * 0.5 * (1.0 - (total + 2.0 * l2) * (1.0 / 3.0) * span))
    elif l2 < 1e-4:
        span = (1.0 - exp(-total * (1.0 - l2 * (0.5 - l2 * (1.0 / 3.0 - l2 * 0.25))))) / l2
    else:
        span = (1.0 - exp(-times * log_one_plus(l2))) / l2
    return soft_threshold(w * (1.0 - span * l2), l1 * span)


cdef inline inlined_void catch_up(
    double* feature, Py_ssize_t n_scores, Rule rule, double factor, double batch
) noexcept nogil:
    """Take the step of the feature's last batch, and the shrinkage of every batch up to this."""
    cdef Py_ssize_t c
    cdef double missed = batch - feature[0], gradient, step
    if missed <= 0:
        return
    feature[0] = batch
    for c in range(1, n_scores + 1):
        gradient = feature[2 * n_scores + c]
        feature[2 * n_scores + c] = 0.0
        feature[n_scores + c] += gradient * gradient
        step = rule.rate / (1.0 + sqrt(feature[n_scores + c]))
        feature[c] = shrunk(
            feature[c] - step * gradient,
            step * factor * rule.strength.l1,
            step * factor * rule.strength.l2,
            missed,
        )


cdef inline inlined_void learn(
    Data data, Py_ssize_t i, double* state, double* bias, Rule rule, double batch, double* p,
    Py_ssize_t n_scores, double* predicted,
) noexcept nogil:
    """Add row `i` to its batch's gradient, and leave its weighted loss in `p[0]`."""
    cdef Py_ssize_t j, c, stride = 3 * n_scores + 1
    cdef int64_t k
    cdef double loss, score
    catch_up(bias, n_scores, rule, 0.0, batch)
    for j in range(data.x.n_dense):
        catch_up(state + j * stride, n_scores, rule, factor_of(rule.strength, j), batch)
    for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
        j = data.x.indices[k]
        catch_up(state + j * stride, n_scores, rule, factor_of(rule.strength, j), batch)
    for c in range(n_scores):
        score = bias[1 + c] + offset(data, i, c)
        for j in range(data.x.n_dense):
            score += state[j * stride + 1 + c] * dense_value(data.x, i, j)
        for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
            score += state[data.x.indices[k] * stride + 1 + c] * value(data.x, k)
        p[c] = score
    loss = weight(data, i) * link(p, n_scores, data.targets[i])
    for c in range(n_scores):
        if predicted != NULL:
            predicted[i * n_scores + c] = p[c]
        p[c] = weight(data, i) * (p[c] - target(data, i, c))
        bias[1 + 2 * n_scores + c] += p[c] * rule.fit_intercept
        for j in range(data.x.n_dense):
            state[j * stride + 1 + 2 * n_scores + c] += p[c] * dense_value(data.x, i, j)
    for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
        j = data.x.indices[k]
        for c in range(n_scores):
            state[j * stride + 1 + 2 * n_scores + c] += p[c] * value(data.x, k)
    p[0] = loss


def run_rows(
    rows,
    const int32_t[::1] order,
    double[:, ::1] state,
    rule,
    int64_t seen,
    double loss,
    double[::1] work,
    double[:, ::1] predicted,
):
    """Learn from each row in `order`, after `seen` earlier ones, and return `loss` plus theirs.

    For each batch, with gradient `g` and the batch's share `l1`, `l2` of the penalty (Duchi, Hazan
    and Singer, 2011)::

        squares += g**2;  step = rate / (1 + sqrt(squares))
        w = soft_threshold(w - step * g, step * l1) / (1 + step * l2)

    A feature takes these steps when it is next seen. Its `step` has not changed meanwhile, so the
    missed ones have a closed form, and a batch may span several calls.

    `predicted`, unless None, gets each row's probabilities from before it was learned.
    """
    cdef Data data = view_rows(rows)
    cdef Rule view = view_rule(rule)
    cdef Py_ssize_t t, size = order.shape[0]
    cdef double batch, single
    cdef double* out = NULL if predicted is None else &predicted[0, 0]
    cdef double* p = &work[0]
    cdef double* bias = &state[state.shape[0] - 1, 0]
    with nogil:
        for t in range(size):
            prefetch_rows(data, &order[t], size - t)
            if t + 2 < size:
                prefetch_state(data.x, order[t + 2], &state[0, 0], state.shape[1])
            batch = (seen + t) // view.batch_size
            if data.n_scores == 1:
                learn(data, order[t], &state[0, 0], bias, view, batch, &single, 1, out)
                loss += single
            else:
                learn(data, order[t], &state[0, 0], bias, view, batch, p, data.n_scores, out)
                loss += p[0]
    return loss


def settle(double[:, ::1] state, rule, int64_t seen, double[:, ::1] point, double[::1] work):
    """End the batch that is under way, and bring every feature in use up to date.

    If `point` is not None the weights go there, by way of `work`, and the state stays as it is.
    """
    cdef Rule view = view_rule(rule)
    cdef Py_ssize_t j, size = state.shape[1], n_scores = size // 3, width = state.shape[0] - 1
    cdef double batch = (seen + view.batch_size - 1) // view.batch_size
    cdef double* feature
    cdef bint in_place = point is None
    with nogil:
        for j in range(width + 1):
            feature = &state[j, 0]
            if not in_use(feature, size):
                continue
            if not in_place:
                feature = <double*>memcpy(&work[0], feature, 8 * size)
            catch_up(
                feature, n_scores, view, factor_of(view.strength, j) if j < width else 0.0, batch
            )
            if not in_place:
                memcpy(&point[j, 0], feature + 1, 8 * n_scores)
