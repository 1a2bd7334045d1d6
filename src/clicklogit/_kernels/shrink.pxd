cdef inline double soft_threshold(double w, double amount) noexcept nogil:
    """Move `w` towards zero by `amount`, stopping there. It has no branch to mispredict."""
    cdef double below = w if w < amount else amount
    return w - (below if below > -amount else -amount)
