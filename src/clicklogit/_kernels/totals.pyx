"""Each class's weight, summed row after row, so that where the rows are cut changes no bit."""


def add_totals(
    const double[::1] targets, const double[::1] weights, const double[::1] scales,
    Py_ssize_t start, Py_ssize_t stop, double[:, ::1] sums,
):
    """Add to `sums[0]` the weights, and to `sums[1]` those times `scales`. None stands for ones."""
    cdef Py_ssize_t i, label
    cdef double weight, scale, miss, hit
    cdef bint weighted = weights is not None, scaled = scales is not None
    with nogil:
        for i in range(start, stop):
            weight, scale = weights[i] if weighted else 1.0, scales[i] if scaled else 1.0
            if sums.shape[1] == 2:
                miss, hit = (1 - targets[i]) * weight, targets[i] * weight
                sums[0, 0] += miss
                sums[0, 1] += hit
                sums[1, 0] += miss * scale
                sums[1, 1] += hit * scale
            else:
                label = <Py_ssize_t>targets[i]
                sums[0, label] += weight
                sums[1, label] += weight * scale
