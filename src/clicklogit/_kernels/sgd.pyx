"""Proximal SGD with AdaGrad steps and lazy shrinkage.

A feature's state lies side by side: the batch that last touched it, then for each score its
weight, its summed squared gradients, and its gradient in that batch. The intercept comes last.
"""

from libc.math cimport expm1, log1p, sqrt
from libc.stdint cimport int32_t, int64_t

from .learning cimport (
    Learner, Row, fill, find_residuals, gain_of, lay_out, padded, penalty_factor,
    view_learner, view_row,
)
from .portable cimport apart, inlined_void, wide_void
from .rows cimport Data, in_use, prefetch_rows, prefetch_state, view_rows
from .shrink cimport soft_threshold


cdef struct Copies:
    # The state of a row's features beside `Row.w`, with the batches that each has missed,
    # and the `short_span` of those.
    double* squares
    double* gradient
    double* missed
    double* spans


cdef inline Copies view_copies(double* work, Py_ssize_t room) noexcept nogil:
    """Use the four arrays after those of `view_row`."""
    return Copies(work + 6 * room, work + 7 * room, work + 8 * room, work + 9 * room)


cdef inline double short_span(double l2, double times) noexcept nogil:
    """The sum of `(1 + l2)**-k` over k = 1..times, to 1e-13 where `is_short`."""
    cdef double ratio = (1.0 - 0.5 * l2) + l2 * l2 * (1.0 / 3.0 - 0.25 * l2)  # log1p(l2) / l2
    cdef double scaled = times * ratio, u = scaled * l2, u2 = u * u, u4 = u2 * u2
    # Pade's approximant of degree 8: exp(-u) = (even - u * odd) / (even + u * odd).
    cdef double even = (518918400.0 + 60540480.0 * u2) + u4 * ((831600.0 + 2520.0 * u2) + u4)
    cdef double odd = (259459200.0 + 8648640.0 * u2) + u4 * (55440.0 + 72.0 * u2)
    return 2.0 * scaled * odd / (even + u * odd)


cdef inline bint is_short(double l2, double times) noexcept nogil:
    return (l2 < 5e-4) & (times * l2 < 2.0)


cdef inline double shrunk(double w, double l1, double l2, double span) noexcept nogil:
    """Return `w` after the rounds of `w = soft_threshold(w, l1) / (1 + l2)` that `span` sums."""
    return soft_threshold(w * (1.0 - span * l2), l1 * span)


cdef inline inlined_void catch_up(
    apart w, apart squares, apart gradient, apart missed, apart l1, apart l2, apart spans,
    Py_ssize_t size, const Learner* learner,
) noexcept nogil:
    """Take the step of each weight's last batch, and the shrinkage of those that it has missed.

    The loops are short, so that the processor can overlap their rounds.
    """
    cdef Py_ssize_t m
    cdef int64_t left = 0
    cdef double taken, step, rate = learner.rate
    for m in range(size):
        taken = gradient[m] if missed[m] > 0 else 0.0
        gradient[m] -= taken
        squares[m] += taken * taken
        step = rate / (1.0 + sqrt(squares[m]))
        w[m] -= step * taken
        l1[m] *= step
        l2[m] *= step
    if learner.strength.l2 == 0:
        for m in range(size):
            w[m] = soft_threshold(w[m], l1[m] * missed[m])
        return
    for m in range(size):
        spans[m] = short_span(l2[m], missed[m])
        left += not is_short(l2[m], missed[m])
    for m in range(size if left else 0):
        if not is_short(l2[m], missed[m]):
            spans[m] = -expm1(-missed[m] * log1p(l2[m])) / l2[m]
    for m in range(size):
        w[m] = shrunk(w[m], l1[m], l2[m], spans[m])


cdef inline inlined_void copy_in(
    Row* row, Copies copies, const Learner* learner, double batch, Py_ssize_t n_scores
) noexcept nogil:
    """Copy the state of the row's features to arrays of its own, and bring that up to `batch`."""
    cdef Py_ssize_t c, k, m, size = padded(row.length * n_scores)
    cdef const double* feature
    for m in range(size - 8, size):
        row.w[m] = copies.squares[m] = copies.gradient[m] = copies.missed[m] = 0.0
    fill(row, row.length * n_scores, size, 0.0, 0.0, 0.0)
    for k in range(row.length):
        feature = learner.state + row.features[k] * (3 * n_scores + 1)
        for c in range(n_scores):
            m = k * n_scores + c
            row.w[m], copies.squares[m] = feature[1 + c], feature[1 + n_scores + c]
            copies.gradient[m], copies.missed[m] = feature[1 + 2 * n_scores + c], batch - feature[0]
    catch_up(
        row.w, copies.squares, copies.gradient, copies.missed, row.l1, row.l2, copies.spans, size,
        learner,
    )


cdef inline inlined_void copy_out(
    const Row* row, Copies copies, const Learner* learner, double batch, Py_ssize_t n_scores
) noexcept nogil:
    cdef Py_ssize_t c, k, m
    cdef double* feature
    for k in range(row.length):
        feature = learner.state + row.features[k] * (3 * n_scores + 1)
        for c in range(n_scores):
            m = k * n_scores + c
            feature[0], feature[1 + c], feature[1 + n_scores + c], feature[1 + 2 * n_scores + c] = (
                batch, row.w[m], copies.squares[m], copies.gradient[m]
            )


cdef inline inlined_void learn(
    const Data* data, const int32_t* order, Py_ssize_t left, const Learner* learner, double* work,
    Py_ssize_t room, double batch, double* predicted, double* loss, Py_ssize_t n_scores,
) noexcept nogil:
    """Add the first of the rows that are `left` in `order` to its batch's gradient."""
    cdef Row row = view_row(work, room)
    cdef Copies copies = view_copies(work, room)
    cdef Py_ssize_t c, k
    cdef double residual
    lay_out(&row, data, order[0], learner, n_scores)
    copy_in(&row, copies, learner, batch, n_scores)
    find_residuals(&row, data, order[0], predicted, loss, n_scores)
    # Here the processor would only be waiting for the link.
    prefetch_rows(data[0], order, left)
    if left > 2:
        prefetch_state(data.x, order[2], learner.state, 3 * n_scores + 1)
    for c in range(n_scores):
        residual = row.p[c]
        for k in range(row.length):
            copies.gradient[k * n_scores + c] += residual * row.x[k * n_scores + c]
    copy_out(&row, copies, learner, batch, n_scores)


cdef wide_void learn_all(
    Data data, const int32_t* order, Py_ssize_t size, Learner learner, double* work,
    Py_ssize_t room, int64_t seen, int64_t batch_size, double* predicted, double* loss,
) noexcept nogil:
    cdef Py_ssize_t t, n_scores = data.n_scores
    cdef double batch
    for t in range(size):
        batch = (seen + t) // batch_size
        if n_scores == 1:
            learn(&data, order + t, size - t, &learner, work, room, batch, predicted, loss, 1)
        else:
            learn(
                &data, order + t, size - t, &learner, work, room, batch, predicted, loss, n_scores
            )


def run_rows(
    rows, const int32_t[::1] order, learner, rule, double[:, ::1] work, double[:, ::1] predicted
):
    """Learn from each row in `order`, and return the learner's loss plus theirs before learning.

    For each batch, with gradient `g` and the batch's share `l1`, `l2` of the penalty (Duchi, Hazan
    and Singer, 2011)::

        squares += g**2;  step = rate / (1 + sqrt(squares))
        w = soft_threshold(w - step * g, step * l1) / (1 + step * l2)

    A feature takes these steps when it is next seen. Its `step` has not changed meanwhile, so the
    missed ones have a closed form, and a batch may span several calls.

    `predicted`, unless None, gets each row's probabilities from before it was learned.
    """
    cdef Data data = view_rows(rows)
    cdef Learner view = view_learner(learner, rule)
    cdef int64_t seen = learner.seen, batch_size = rule.batch_size
    cdef double loss = learner.loss
    cdef double* out = NULL if predicted is None else &predicted[0, 0]
    with nogil:
        learn_all(
            data, &order[0], order.shape[0], view, &work[0, 0], work.shape[1], seen, batch_size,
            out, &loss,
        )
    return loss


cdef wide_void settle_all(
    Learner learner, double* work, Py_ssize_t room, double batch, double* point
) noexcept nogil:
    """Take the features in use as rows, each as long as there is room for."""
    cdef Row row = view_row(work, room)
    cdef Copies copies = view_copies(work, room)
    cdef Py_ssize_t c, k, j = 0, n_scores = learner.stride // 3
    cdef double gain, factor
    while j <= learner.width:
        row.length = 0
        while j <= learner.width and (row.length + 1) * n_scores <= room:
            if in_use(learner.state + j * learner.stride, learner.stride):
                gain = gain_of(&learner, j)
                factor = penalty_factor(&learner, j) * gain
                fill(
                    &row, row.length * n_scores, (row.length + 1) * n_scores, gain,
                    factor * learner.strength.l1, factor * gain * learner.strength.l2,
                )
                row.features[row.length] = j
                row.length += 1
            j += 1
        if not row.length:
            return
        copy_in(&row, copies, &learner, batch, n_scores)
        if point == NULL:
            copy_out(&row, copies, &learner, batch, n_scores)
            continue
        for k in range(row.length):
            for c in range(n_scores):
                point[row.features[k] * n_scores + c] = (
                    row.x[k * n_scores + c] * row.w[k * n_scores + c]
                )


def settle(learner, rule, double[:, ::1] work, double[:, ::1] point):
    """End the batch that is under way, and bring every feature in use up to date.

    If `point` is not None the weights go there, and the state stays as it is.
    """
    cdef Learner view = view_learner(learner, rule)
    cdef double batch = (learner.seen + rule.batch_size - 1) // rule.batch_size
    cdef double* out = NULL if point is None else &point[0, 0]
    with nogil:
        settle_all(view, &work[0, 0], work.shape[1], batch, out)
