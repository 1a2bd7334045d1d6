"""The penalty's value, and how far coefficients are from balancing it against a gradient."""

from libc.math cimport fabs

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
    const double[::1] stiffness,
):
    """Return how far `gradient * w + penalty(w)` can fall by moving each coefficient.

    The intercept's gradient times the column's mean is taken out of `gradient` first. Unless
    `stiffness` is None, a move of `d` costs `stiffness * d**2 / 2` more.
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
                    curvature += stiffness[j]
                if curvature > 0:
                    d = soft_threshold(curvature * w - slope, l1) / curvature - w
                    total -= d * (slope + 0.5 * curvature * d) + l1 * (fabs(w + d) - fabs(w))
    return total


def conjugate(
    penalty,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
    const double[::1] mass,
    double rounding,
):
    """Return the penalty's conjugate at the gradient, and the scale that makes it finite.

    Without an L2 part, the gradient must be scaled until it is within L1. An excess of up to
    `rounding * mass` cannot be told from none, and only costs its product with the coefficient.
    """
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, c
    cdef double l1, l2, excess, total = 0.0, scale = 1.0
    with nogil:
        for j in range(gradient.shape[0] - 1):
            l1, l2 = strength.l1 * factor_of(strength, j), strength.l2 * factor_of(strength, j)
            for c in range(gradient.shape[1]):
                excess = max(fabs(gradient[j, c]) - l1, 0.0)
                if excess <= rounding * mass[j]:
                    total += excess * fabs(point[j, c])
                elif l2 > 0:
                    total += excess * excess / (2.0 * l2)
                else:
                    scale = min(scale, l1 / (l1 + excess))
    return total, scale
