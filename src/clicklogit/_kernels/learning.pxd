# What SGD and FTRL share: a learner's rule, and one row laid out for vector instructions.

from libc.math cimport fabs
from libc.stdint cimport int32_t

from .link cimport link
from .portable cimport inlined_void
from .rows cimport Data, Entry, address, entry, in_use, offset, row_length, target, weight
from .shrink cimport Strength, dot, factor_of, view_penalty


cdef struct Learner:
    double* state
    Py_ssize_t width
    Py_ssize_t stride
    # See `Learner.gains` in `_solvers/learners.py`.
    double* gains
    Py_ssize_t n_gains
    Strength strength
    double rate
    bint fit_intercept


cdef struct Row:
    # The intercept is the last feature.
    Py_ssize_t length
    Py_ssize_t* features
    # For each score of each feature, in the units of the feature's state.
    double* x
    double* l1
    double* l2
    double* w
    # For each score.
    double* p


cdef inline Learner view_learner(learner, rule) except *:
    cdef Learner view
    view.state = <double*>address(learner.state)
    view.width, view.stride = learner.state.shape[0] - 1, learner.state.shape[1]
    view.gains = <double*>address(learner.gains)
    view.n_gains = 0 if learner.gains is None else len(learner.gains)
    view.strength, view.rate = view_penalty(rule.penalty), rule.learning_rate
    view.fit_intercept = rule.fit_intercept
    return view


cdef inline Row view_row(double* work, Py_ssize_t room) noexcept nogil:
    """Use six arrays, each with `room` for the scores of the longest row and the intercept."""
    return Row(
        0, <Py_ssize_t*>work, work + room, work + 2 * room, work + 3 * room, work + 4 * room,
        work + 5 * room,
    )


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    """Whole vectors, since a loop's odd end would be done one number at a time."""
    return (size + 7) & -8


cdef inline double gain_of(const Learner* learner, Py_ssize_t j) noexcept nogil:
    return fabs(learner.gains[j]) if j < learner.n_gains and learner.gains[j] != 0 else 1.0


cdef inline double penalty_factor(const Learner* learner, Py_ssize_t j) noexcept nogil:
    return factor_of(learner.strength, j) if j < learner.width else 0.0


cdef inline double gain_for(const Learner* learner, Entry e) noexcept nogil:
    """Return a column's gain, which keeps its values' sizes about 1, and none of them over 4.

    The first value that is not zero sets it. When it falls for a larger one the weight falls too,
    as in normalised online learning (Ross et al., 2013).
    """
    cdef double size = fabs(e.value), gain = learner.gains[e.column]
    if gain < 0:
        return -gain
    if gain == 0:
        gain = 1.0 if in_use(learner.state + e.column * learner.stride, learner.stride) else 1e50
    if gain == 1e50 and size > 1e-50:
        gain = max(1.0 / size, 1.0)
    if size * gain > 4:
        gain = 4.0 / size
    learner.gains[e.column] = 0.0 if gain == 1 else gain
    return gain


cdef inline inlined_void fill(
    Row* row, Py_ssize_t start, Py_ssize_t stop, double x, double l1, double l2
) noexcept nogil:
    cdef Py_ssize_t m
    for m in range(start, stop):
        row.x[m], row.l1[m], row.l2[m] = x, l1, l2


cdef inline inlined_void lay_out(
    Row* row, const Data* data, Py_ssize_t i, const Learner* learner, Py_ssize_t n_scores
) noexcept nogil:
    """Write row `i`'s features, with their values and penalties."""
    cdef Py_ssize_t k, length = row_length(data.x, i), start, size = length * n_scores
    cdef const int32_t* indices = data.x.indices + data.x.indptr[i] - data.x.n_dense
    cdef double gain, factor, l1 = learner.strength.l1, l2 = learner.strength.l2
    cdef Entry e
    cdef bint ones = (
        data.x.singles == NULL and data.x.doubles == NULL and learner.n_gains <= data.x.n_dense
    )
    start = data.x.n_dense if ones else length
    for k in range(start):
        e = entry(data.x, i, k)
        gain = gain_for(learner, e) if e.column < learner.n_gains else 1.0
        factor = factor_of(learner.strength, e.column) * gain
        row.features[k] = e.column
        fill(row, k * n_scores, (k + 1) * n_scores, e.value * gain, factor * l1, factor * gain * l2)
    for k in range(start, length):
        row.features[k] = indices[k]
    if learner.strength.factors == NULL:
        fill(row, start * n_scores, size, 1.0, l1, l2)
    else:
        for k in range(start, length):
            factor = learner.strength.factors[indices[k]]
            fill(row, k * n_scores, (k + 1) * n_scores, 1.0, factor * l1, factor * l2)
    row.features[length], row.length = learner.width, length + 1
    fill(row, size, size + n_scores, learner.fit_intercept, 0.0, 0.0)


cdef inline inlined_void find_residuals(
    Row* row, const Data* data, Py_ssize_t i, double* predicted, double* loss, Py_ssize_t n_scores
) noexcept nogil:
    """Predict row `i` by `row.w`, add its loss, and leave its weighted residuals in `row.p`."""
    cdef Py_ssize_t c, k
    cdef double total
    for c in range(n_scores):
        total = offset(data[0], i, c)
        if n_scores == 1:
            total += dot(row.w, row.x, padded(row.length))
        for k in range(row.length if n_scores > 1 else 0):
            total += row.w[k * n_scores + c] * row.x[k * n_scores + c]
        row.p[c] = total
    loss[0] += weight(data[0], i) * link(row.p, n_scores, data.targets[i])
    for c in range(n_scores):
        if predicted != NULL:
            predicted[i * n_scores + c] = row.p[c]
        row.p[c] = weight(data[0], i) * (row.p[c] - target(data[0], i, c))
