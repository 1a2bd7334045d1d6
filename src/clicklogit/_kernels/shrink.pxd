# The penalty's C view, and its proximal step.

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
