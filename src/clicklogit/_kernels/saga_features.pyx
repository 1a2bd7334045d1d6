"""SAGA's passes over the features, between its epochs. The intercept is the last feature."""

from .shrink cimport Strength, factor_of, view_penalty


def set_steps(
    float[:, ::1] steps,
    float[::1] shares,
    const double[:, ::1] facts,
    penalty,
    double scale,
    double slope,
    double relaxation,
    double caution,
):
    """Write each feature's step, that of one visit, and the share of the lanes' moves to take.

    `facts` has the rows: the step's shape, visits, summed squares, and lanes that have the
    feature. Returns the sum of the steps times the squares.
    """
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, width = steps.shape[0] - 1
    cdef double l2, step, per_visit, solved, total = 0.0
    with nogil:
        for j in range(width + 1):
            l2 = strength.l2 * factor_of(strength, j) if j < width else 0.0
            step = scale * facts[0, j]
            # This makes the kernel's explicit L2 step the exact proximal one.
            per_visit = step / (facts[1, j] + step * l2)
            step = min(per_visit * facts[1, j], 1e30)
            steps[j, 0], steps[j, 1] = step, min(per_visit, 1e30) * relaxation
            total += step * facts[2, j]
            # Each lane solves for a frequent feature on its own, so their moves are averaged.
            # Each moves a rare feature only part of the way, so theirs add up.
            solved = caution * step * (slope * facts[2, j] + l2)
            shares[j] = (facts[3, j] + solved) / (facts[3, j] * (1.0 + solved))
    return total


def join(
    double[:, :, ::1] changes,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
    const float[::1] shares,
    bint stop_at_zero,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Turn the lanes' summed changes of the point and the gradient into the new ones, in place.

    With `stop_at_zero`, moves that add up do not carry a coefficient through zero.
    """
    cdef Py_ssize_t j, c, width = point.shape[0] - 1
    cdef double w
    with nogil:
        for j in range(start, stop):
            for c in range(point.shape[1]):
                w = point[j, c] + shares[j] * changes[0, j, c]
                changes[0, j, c] = w * (not stop_at_zero or (j == width) | (w * point[j, c] >= 0))
                changes[1, j, c] += gradient[j, c]


def compare_moves(
    const double[:, ::1] point,
    const double[:, ::1] last_point,
    double[:, ::1] move,
    const float[:, ::1] steps,
):
    """Replace `move` by the latest one, and return the products old-old, old-new and new-new.

    The products are in the metric of the steps.
    """
    cdef Py_ssize_t j, c
    cdef double metric, old, new, old_old = 0.0, old_new = 0.0, new_new = 0.0
    with nogil:
        for j in range(point.shape[0]):
            metric = 1.0 / (steps[j, 0] + 1e-100)
            for c in range(point.shape[1]):
                old, new = move[j, c], point[j, c] - last_point[j, c]
                move[j, c] = new
                old_old += metric * old * old
                old_new += metric * old * new
                new_new += metric * new * new
    return old_old, old_new, new_new
