# A number for each fold of a cross-validation, side by side so that one instruction serves all.

cdef enum:
    FOLDS = 8

cdef struct Folds:
    float of[FOLDS]


cdef inline Folds same(float value) noexcept nogil:
    cdef Folds result
    cdef int k
    for k in range(FOLDS):
        result.of[k] = value
    return result


cdef inline Folds plus(Folds a, Folds b) noexcept nogil:
    cdef int k
    for k in range(FOLDS):
        a.of[k] += b.of[k]
    return a


cdef inline Folds minus(Folds a, Folds b) noexcept nogil:
    cdef int k
    for k in range(FOLDS):
        a.of[k] -= b.of[k]
    return a


cdef inline Folds times(Folds a, Folds b) noexcept nogil:
    cdef int k
    for k in range(FOLDS):
        a.of[k] *= b.of[k]
    return a


cdef inline Folds over(Folds a, Folds b) noexcept nogil:
    cdef int k
    for k in range(FOLDS):
        a.of[k] /= b.of[k]
    return a


cdef inline float total(Folds a) noexcept nogil:
    cdef int k
    cdef float result = 0
    for k in range(FOLDS):
        result += a.of[k]
    return result


cdef inline Folds* folds(const float[:, ::1] array) noexcept nogil:
    return <Folds*>&array[0, 0]
