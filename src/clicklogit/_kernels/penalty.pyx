"""The penalty's value, and how far coefficients are from balancing it against a gradient."""

from libc.math cimport INFINITY, fabs

from .shrink cimport Strength, factor_of, soft_threshold, view_penalty


def value(penalty, const double[:, ::1] point):
    """Return the penalty of a point's coefficients."""
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, c
    cdef double w, total = 0.0
    with nogil:
        for j in range(point.shape[0] - 1):
            for c in range(point.shape[1]):
                w = fabs(point[j, c])
                total += factor_of(strength, j) * w * (strength.l1 + 0.5 * strength.l2 * w)
    return total


def slack(
    penalty,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
    const double[::1] means,
    const double[:, ::1] stiffness,
):
    """Return how far `gradient * w + penalty(w)` can fall by moving each coefficient.

    The intercept's gradient times the column's mean is taken out of `gradient` first. Unless
    `stiffness` is None, a move of `d` costs `k * d**2 / 2` more, where `k` is the smaller of the
    column's first stiffness, and its second times the gradient or L1, whichever is larger.
    """
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, c, width = point.shape[0] - 1
    cdef double l1, l2, curvature, slope, w, d, total = 0.0
    cdef bint stiff = stiffness is not None
    with nogil:
        for j in range(width):
            l1, l2 = strength.l1 * factor_of(strength, j), strength.l2 * factor_of(strength, j)
            for c in range(point.shape[1]):
                w, curvature = point[j, c], l2
                slope = gradient[j, c] - means[j] * gradient[width, c] + l2 * w
                if stiff:
                    curvature += min(stiffness[0, j], stiffness[1, j] * max(fabs(slope), l1))
                if curvature > 0:
                    d = soft_threshold(curvature * w - slope, l1) / curvature - w
                    total -= d * (slope + 0.5 * curvature * d) + l1 * (fabs(w + d) - fabs(w))
    return total


def conjugate(penalty, const double[:, ::1] gradient):
    """Return the greatest gradient over its penalty factor, and `2 * l2` times the conjugate.

    Both are infinite if an unpenalised coefficient has any gradient.
    """
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, c
    cdef double factor, pull, top = 0.0, total = 0.0
    with nogil:
        for j in range(gradient.shape[0] - 1):
            factor = factor_of(strength, j)
            for c in range(gradient.shape[1]):
                pull = fabs(gradient[j, c])
                if factor != 1 and pull > 0:
                    pull /= factor
                top = max(top, pull)
                pull = max(pull - strength.l1, 0.0)
                total += pull * pull * factor
    return (top, total) if top < INFINITY else (top, top)
