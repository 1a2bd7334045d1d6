# The penalty's C view, its proximal step, and the sum that its kernels share.

from .rows cimport address


cdef struct Strength:
    double l1
    double l2
    const double* factors


cdef inline Strength view_penalty(object penalty) except *:
    cdef Strength strength
    strength.l1, strength.l2 = penalty.l1, penalty.l2
    strength.factors = <const double*>address(penalty.factors)
    return strength


cdef inline double factor_of(Strength strength, Py_ssize_t j) noexcept nogil:
    return 1.0 if strength.factors == NULL else strength.factors[j]


cdef inline double soft_threshold(double w, double amount) noexcept nogil:
    """Move `w` towards zero by `amount`, stopping there. It has no branch to mispredict."""
    cdef double below = w if w < amount else amount
    return w - (below if below > -amount else -amount)


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    """The sum of `a * b`, or of `a` if `b` is NULL. Eight sums round alike in any vector width."""
    cdef double[8] sums = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    cdef Py_ssize_t k, m
    for k in range(size // 8):
        for m in range(8):
            sums[m] += a[8 * k + m] * (1.0 if b == NULL else b[8 * k + m])
    for k in range(size - size % 8, size):
        sums[0] += a[k] * (1.0 if b == NULL else b[k])
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
