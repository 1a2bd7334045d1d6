"""Passes over rows in their own order: scores, the loss and its derivatives, and the dual.

A `point` holds a row of coefficients for each column, then the intercepts. `sums` has its shape.
`work` is scratch space for one row's scores.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from .classes cimport GATHER, SCATTER, combine
from .elementary cimport CHUNK, bounded_exp, log_loss, log_of_positive
from .link cimport apply_curvature, both_sigmoids, link, sigmoid
from .portable cimport inlined_void, wide_void
from .rows cimport (
    Csr,
    Data,
    Entry,
    dense_value,
    entry,
    offset,
    prefetch_state,
    row_length,
    target,
    value,
    view_matrix,
    view_rows,
    weight,
)


cdef enum:
    # 4 MiB. Below that, the processor's own overlapping of rows hides the misses.
    CACHED_DOUBLES = 524288


cdef inline inlined_void prefetch_ahead(
    Csr x, Py_ssize_t i, Py_ssize_t stop, const double* table, Py_ssize_t width, Py_ssize_t n_scores
) noexcept nogil:
    """Fetch a coming row's part of a table that is too large to stay in the cache."""
    if width * n_scores > CACHED_DOUBLES and i + 4 < stop:
        prefetch_state(x, i + 4, table, n_scores)


cdef inline inlined_void gather(
    Csr x, Py_ssize_t i, const double* coef, double* scores, Py_ssize_t n_scores
) noexcept nogil:
    """Add row `i` times the coefficients to `scores`."""
    cdef int64_t k = x.indptr[i], end = x.indptr[i + 1]
    cdef double even = 0.0, odd = 0.0
    if n_scores > 1:
        gather_classes(x, i, coef, scores, n_scores)
        return
    # Two sums, so that an addition need not wait for the one before.
    while k + 1 < end:
        even += coef[x.indices[k]] * value(x, k)
        odd += coef[x.indices[k + 1]] * value(x, k + 1)
        k += 2
    if k < end:
        even += coef[x.indices[k]] * value(x, k)
    for k in range(x.n_dense):
        odd += coef[k] * dense_value(x, i, k)
    scores[0] += even + odd


cdef wide_void gather_classes(
    Csr x, Py_ssize_t i, const double* coef, double* scores, Py_ssize_t n_scores
) noexcept nogil:
    combine(x, i, <double*>coef, n_scores, scores, n_scores, GATHER)


cdef inline inlined_void scatter(
    Csr x, Py_ssize_t i, const double* factors, double* sums, Py_ssize_t width, Py_ssize_t n_scores
) noexcept nogil:
    """Add row `i`, with a 1 for the intercept, times `factors` to `sums`."""
    cdef int64_t k = x.indptr[i], end = x.indptr[i + 1]
    cdef Py_ssize_t c
    cdef double factor = factors[0]
    for c in range(n_scores):
        sums[width * n_scores + c] += factors[c]
    if n_scores > 1:
        scatter_classes(x, i, factors, sums, n_scores)
        return
    if x.singles == NULL and x.doubles == NULL:
        while k + 4 <= end:
            for c in range(4):
                sums[x.indices[k + c]] += factor
            k += 4
    for k in range(k, end):
        sums[x.indices[k]] += factor * value(x, k)
    for k in range(x.n_dense):
        sums[k] += factor * dense_value(x, i, k)


cdef wide_void scatter_classes(
    Csr x, Py_ssize_t i, const double* factors, double* sums, Py_ssize_t n_scores
) noexcept nogil:
    combine(x, i, sums, n_scores, <double*>factors, n_scores, SCATTER)


def add_scores(matrix, const double[:, ::1] coef, double[:, ::1] scores, Py_ssize_t start):
    """Add `X @ coef` to `scores`, for as many rows from `start` as that has."""
    cdef Csr x = view_matrix(matrix)
    cdef Py_ssize_t i
    with nogil:
        for i in range(scores.shape[0]):
            gather(x, start + i, &coef[0, 0], &scores[i, 0], scores.shape[1])


def probabilities(double[:, ::1] out, const double[:, ::1] scores):
    """Write the probability of each class."""
    cdef Py_ssize_t i, c, n_scores = scores.shape[1]
    with nogil:
        for i in range(scores.shape[0]):
            if n_scores == 1:
                both_sigmoids(scores[i, 0], &out[i, 0])
                continue
            for c in range(n_scores):
                out[i, c] = scores[i, c]
            link(&out[i, 0], n_scores, 0.0)


def log_probabilities(double[:, ::1] out, const double[:, ::1] scores):
    """Write the log probability of each class, which is minus the loss had it occurred."""
    cdef Py_ssize_t i, c, best, n_scores = scores.shape[1]
    cdef double loss
    with nogil:
        for i in range(scores.shape[0]):
            if n_scores == 1:
                for c in range(2):
                    sigmoid(scores[i, 0], c, &loss)
                    out[i, c] = -loss
                continue
            best = 0
            for c in range(n_scores):
                out[i, c] = scores[i, c]
                best = c if scores[i, c] > scores[i, best] else best
            loss = link(&out[i, 0], n_scores, best)
            for c in range(n_scores):
                out[i, c] = scores[i, c] - scores[i, best] - loss


cdef wide_void sigmoids(
    Data data, double* scores, Py_ssize_t start, Py_ssize_t stop, double* loss
) noexcept nogil:
    """Turn the rows' scores into probabilities, and add their losses."""
    cdef double losses[CHUNK]
    cdef double odds, score, total = 0.0
    cdef Py_ssize_t t, size
    while start < stop:
        size = min(stop - start, <Py_ssize_t>CHUNK)
        for t in range(size):
            score = scores[start + t]
            odds = bounded_exp(-fabs(score))
            losses[t] = log_loss(score, odds, data.targets[start + t])
            scores[start + t] = (1.0 if score > 0 else odds) / (1.0 + odds)
        for t in range(size):
            total += weight(data, start + t) * losses[t]
        start += size
    loss[0] += total


def evaluate(
    rows,
    const double[:, ::1] point,
    double[:, ::1] probabilities,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Store the probabilities, and return the loss."""
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i, c, n_scores = data.n_scores, width = point.shape[0] - 1
    cdef double loss = 0.0
    with nogil:
        # Apart, each loop lets the processor overlap its rows.
        for i in range(start, stop):
            for c in range(n_scores):
                probabilities[i, c] = point[width, c] + offset(data, i, c)
            prefetch_ahead(data.x, i, stop, &point[0, 0], width, n_scores)
            gather(data.x, i, &point[0, 0], &probabilities[i, 0], n_scores)
        if n_scores == 1:
            sigmoids(data, &probabilities[0, 0], start, stop, &loss)
        else:
            for i in range(start, stop):
                loss += weight(data, i) * link(&probabilities[i, 0], n_scores, data.targets[i])
    return loss


cdef inline inlined_void add_gradient(
    Data data, const double* probabilities, double* sums, Py_ssize_t width, Py_ssize_t n_scores,
    double* residuals, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t i, c
    data.n_scores = n_scores
    for i in range(start, stop):
        for c in range(n_scores):
            residuals[c] = weight(data, i) * (probabilities[i * n_scores + c] - target(data, i, c))
        if n_scores == 1 and residuals[0] == 0:  # as most are for a fit's first gradient
            continue
        prefetch_ahead(data.x, i, stop, sums, width, n_scores)
        scatter(data.x, i, residuals, sums, width, n_scores)


def gradient(
    rows,
    const double[:, ::1] probabilities,
    double[:, ::1] sums,
    double[::1] work,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add the loss's gradient at `probabilities` to `sums`."""
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t n_scores = data.n_scores, width = sums.shape[0] - 1
    cdef double residual
    with nogil:
        if n_scores == 1:
            add_gradient(data, &probabilities[0, 0], &sums[0, 0], width, 1, &residual, start, stop)
        else:
            add_gradient(
                data, &probabilities[0, 0], &sums[0, 0], width, n_scores, &work[0], start, stop
            )


def hessian_product(
    rows,
    const double[:, ::1] direction,
    const double[:, ::1] probabilities,
    double[:, ::1] sums,
    double[::1] work,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add the loss's Hessian at `probabilities`, times `direction`, to `sums`."""
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i, c, n_scores = data.n_scores, width = sums.shape[0] - 1
    with nogil:
        for i in range(start, stop):
            for c in range(n_scores):
                work[c] = direction[width, c]
            gather(data.x, i, &direction[0, 0], &work[0], n_scores)
            apply_curvature(&probabilities[i, 0], &work[0], n_scores)
            for c in range(n_scores):
                work[c] *= weight(data, i)
            scatter(data.x, i, &work[0], &sums[0, 0], width, n_scores)


def hessian_diagonal(
    rows,
    const double[::1] centres,
    const double[:, ::1] probabilities,
    double[:, :, ::1] sums,
    double[::1] work,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add each row's `curvature * (1, d, d^2)` to its columns' sums, with `d = x - centre`."""
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i, j, c, n_scores = data.n_scores, width = sums.shape[0] - 1
    cdef int64_t k
    cdef Entry e
    cdef double d
    with nogil:
        for i in range(start, stop):
            for c in range(n_scores):
                work[c] = weight(data, i) * probabilities[i, c] * (1.0 - probabilities[i, c])
                sums[width, 0, c] += work[c]
            for k in range(row_length(data.x, i)):
                e = entry(data.x, i, k)
                j, d = e.column, e.value - centres[e.column]
                for c in range(n_scores):
                    sums[j, 0, c] += work[c]
                    sums[j, 1, c] += work[c] * d
                    sums[j, 2, c] += work[c] * d * d


def hessian_block(
    rows,
    const int32_t[:, ::1] places,
    const double[::1] centres,
    const double[:, ::1] probabilities,
    double[:, ::1] sums,
    int32_t[:, ::1] found,
    double[:, ::1] work,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add half of the Hessian in some of a point's entries, so that it is `sums + sums.T`.

    `places` has each entry's row in `sums`, or -1. `centres` has, for each row of `sums`, what to
    subtract from the column's values. `found` and `work` have two rows, one longer than `sums`.
    """
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i, a, b, c, k, size, length, n_scores = data.n_scores
    cdef int32_t* place = &found[0, 0]
    cdef int32_t* score = &found[1, 0]
    cdef double* x = &work[0, 0]
    cdef double* expected = &work[1, 0]
    cdef double* line
    cdef double own
    cdef Entry e
    with nogil:
        for i in range(start, stop):
            size, length = 0, row_length(data.x, i)
            for k in range(length + 1):
                e = entry(data.x, i, k) if k < length else Entry(places.shape[0] - 1, 1.0)
                for c in range(n_scores):
                    place[size], score[size], x[size] = places[e.column, c], c, e.value
                    size += (place[size] >= 0) & (size < sums.shape[0])
            for a in range(size):
                x[a] -= centres[place[a]]
                expected[a] = x[a] * probabilities[i, score[a]]
            for a in range(size):
                line, own = &sums[place[a], 0], weight(data, i) * expected[a]
                line[place[a]] += 0.5 * own * (x[a] - expected[a])
                if n_scores == 1:
                    own *= 1.0 - probabilities[i, 0]
                    for b in range(a):
                        line[place[b]] += own * x[b]
                else:
                    for b in range(a):
                        line[place[b]] += own * (x[b] * (score[a] == score[b]) - expected[b])


def tangent(
    rows,
    const double[:, ::1] move,
    double[:, ::1] probabilities,
    double[::1] work,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Change `probabilities` as, to first order, a `move` of the point would, but not past 0 or 1.

    A `move` of one row is one of the intercepts alone.
    """
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i, c, n_scores = data.n_scores, width = move.shape[0] - 1
    cdef double* p
    cdef double change, total
    with nogil:
        for i in range(start, stop):
            p = &probabilities[i, 0]
            if n_scores == 1:
                change = move[width, 0]
                if width:
                    gather(data.x, i, &move[0, 0], &change, 1)
                apply_curvature(p, &change, 1)
                p[0] = min(max(p[0] + change, 0.0), 1.0)
                continue
            for c in range(n_scores):
                work[c] = move[width, c]
            if width:
                gather(data.x, i, &move[0, 0], &work[0], n_scores)
            apply_curvature(p, &work[0], n_scores)
            total = 0.0
            for c in range(n_scores):
                p[c] = max(p[c] + work[c], 0.0)
                total += p[c]
            for c in range(n_scores):
                p[c] /= total


cdef wide_void add_entropies(
    Data data, const double* probabilities, double scale, Py_ssize_t start, Py_ssize_t stop,
    double* out,
) noexcept nogil:
    cdef double residuals[CHUNK]
    cdef double terms[CHUNK]
    cdef double p, total = 0.0
    cdef Py_ssize_t t, c, size
    while start < stop:
        size = min(stop - start, <Py_ssize_t>CHUNK)
        for c in range(data.n_scores):
            for t in range(size):
                terms[t] = target(data, start + t, c)
                residuals[t] = scale * (probabilities[(start + t) * data.n_scores + c] - terms[t])
            for t in range(size):
                p = terms[t] + residuals[t]
                terms[t] = -p * log_of_positive(fabs(p))
                if data.n_scores == 1:
                    terms[t] -= (1.0 - p) * log_of_positive(fabs(1.0 - p))
            for t in range(size):
                terms[t] += residuals[t] * offset(data, start + t, c)
                total += weight(data, start + t) * terms[t]
        start += size
    out[0] += total


def dual_value(
    rows, const double[:, ::1] probabilities, double scale, Py_ssize_t start, Py_ssize_t stop
):
    """Return the rows' part of the dual objective, with the residuals times `scale`."""
    cdef Data data = view_rows(rows)
    cdef double total = 0.0
    with nogil:
        add_entropies(data, &probabilities[0, 0], scale, start, stop, &total)
    return total
