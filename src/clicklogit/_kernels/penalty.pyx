"""The penalty's value, and how far coefficients are from balancing it against a gradient."""

from libc.math cimport fabs

from .elementary cimport CHUNK
from .portable cimport inlined_void, wide_void
from .rows cimport address
from .shrink cimport Strength, dot, factor_of, soft_threshold, view_penalty


cdef inline inlined_void add_penalty(
    Strength strength, const double* point, Py_ssize_t n_scores, Py_ssize_t start, Py_ssize_t stop,
    double* total,
) noexcept nogil:
    cdef double[CHUNK] terms
    cdef Py_ssize_t t, c, size
    cdef double w
    while start < stop:
        size = min(stop - start, <Py_ssize_t>CHUNK)
        for t in range(size):
            terms[t] = 0.0
            for c in range(n_scores):
                w = fabs(point[(start + t) * n_scores + c])
                terms[t] += w * (strength.l1 + 0.5 * strength.l2 * w)
        for t in range(size):
            terms[t] *= factor_of(strength, start + t)
        total[0] += dot(terms, NULL, size)
        start += size


cdef wide_void find_penalty(
    Strength strength, const double* point, Py_ssize_t n_scores, Py_ssize_t start, Py_ssize_t stop,
    double* total,
) noexcept nogil:
    if n_scores == 1:
        add_penalty(strength, point, 1, start, stop, total)
    else:
        add_penalty(strength, point, n_scores, start, stop, total)


def value(penalty, const double[:, ::1] point, Py_ssize_t start, Py_ssize_t stop):
    """Return the penalty of these columns' coefficients."""
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t width = point.shape[0] - 1
    cdef double total = 0.0
    with nogil:
        find_penalty(strength, &point[0, 0], point.shape[1], start, min(stop, width), &total)
    return total


def extrapolate(
    penalty, const double[:, ::1] point, const double[:, ::1] move, double share,
    double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Write `point + share * move`. With L1, no coefficient leaves zero or passes it."""
    cdef Py_ssize_t m, size = point.shape[1]
    cdef Py_ssize_t n_clipped = (point.shape[0] - 1) * size if penalty.l1 > 0 and share != 0 else 0
    cdef const double* old = &point[0, 0]
    cdef const double* step = &move[0, 0]
    cdef double* new = &out[0, 0]
    with nogil:
        for m in range(start * size, stop * size):
            new[m] = old[m] + share * step[m]
        for m in range(start * size, min(stop * size, n_clipped)):
            new[m] = new[m] if new[m] * old[m] > 0 else 0.0


cdef struct Slack:
    Strength strength
    const double* point
    const double* gradient
    const double* intercepts
    const double* means
    const double* extra_curvature


cdef inline inlined_void add_slack(
    Slack s, Py_ssize_t n_scores, Py_ssize_t start, Py_ssize_t stop, double* total
) noexcept nogil:
    cdef double[CHUNK] factors, curvatures, terms
    cdef Py_ssize_t t, c, m, size
    cdef double l1, curvature, term, slope, w, d
    while start < stop:
        size = min(stop - start, <Py_ssize_t>CHUNK)
        for t in range(size):
            factors[t] = factor_of(s.strength, start + t)
            curvatures[t] = s.strength.l2 * factors[t]
        for t in range(size if s.extra_curvature != NULL else 0):
            curvatures[t] += s.extra_curvature[start + t]
        for t in range(size):
            l1, curvature, term = s.strength.l1 * factors[t], curvatures[t], 0.0
            for c in range(n_scores):
                m = (start + t) * n_scores + c
                w = s.point[m]
                slope = s.gradient[m] - s.means[start + t] * s.intercepts[c]
                slope += s.strength.l2 * factors[t] * w
                d = soft_threshold(curvature * w - slope, l1) / curvature - w
                term += d * (slope + 0.5 * curvature * d) + l1 * (fabs(w + d) - fabs(w))
            terms[t] = term if curvature > 0 else 0.0
        total[0] -= dot(terms, NULL, size)
        start += size


cdef wide_void find_slack(
    Slack s, Py_ssize_t n_scores, Py_ssize_t start, Py_ssize_t stop, double* total
) noexcept nogil:
    if n_scores == 1:
        add_slack(s, 1, start, stop, total)
    else:
        add_slack(s, n_scores, start, stop, total)


def slack(
    penalty,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
    const double[::1] means,
    extra_curvature,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Return how far `gradient * w + penalty(w)` can fall by moving each of these coefficients.

    The intercept's gradient times the column's mean is taken out of `gradient` first. Unless
    `extra_curvature` is None, a move of `d` costs `extra_curvature * d**2 / 2` more.
    """
    cdef Py_ssize_t width = point.shape[0] - 1
    cdef Slack s = Slack(
        view_penalty(penalty), &point[0, 0], &gradient[0, 0], &gradient[width, 0], &means[0],
        <const double*>address(extra_curvature),
    )
    cdef double total = 0.0
    with nogil:
        find_slack(s, point.shape[1], start, min(stop, width), &total)
    return total


def conjugate(
    penalty,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
    const double[::1] abs_totals,
    double rounding,
):
    """Return the penalty's conjugate at the gradient, and the scale that makes it finite.

    Without an L2 part, the gradient must be scaled until it is within L1. An excess of up to
    `rounding * abs_totals` may be none, and only costs its product with the coefficient.
    """
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, c
    cdef double l1, l2, excess, total = 0.0, scale = 1.0
    with nogil:
        for j in range(gradient.shape[0] - 1):
            l1, l2 = strength.l1 * factor_of(strength, j), strength.l2 * factor_of(strength, j)
            for c in range(gradient.shape[1]):
                excess = max(fabs(gradient[j, c]) - l1, 0.0)
                if excess <= rounding * abs_totals[j]:
                    total += excess * fabs(point[j, c])
                elif l2 > 0:
                    total += excess * excess / (2.0 * l2)
                else:
                    scale = min(scale, l1 / (l1 + excess))
    return total, scale
