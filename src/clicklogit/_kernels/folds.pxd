# A number for each fold of a cross-validation, side by side so that one instruction serves all.
# No function takes or returns them by value, since a loop's wide and plain copies pass them apart.

cdef extern from "folds.h" nogil:
    enum: FOLDS "CL_FOLDS"
    ctypedef struct Folds "cl_folds":
        pass
    Folds same "cl_same"(float value)
    Folds plus "cl_plus"(Folds a, Folds b)
    Folds minus "cl_minus"(Folds a, Folds b)
    Folds times "cl_times"(Folds a, Folds b)
    Folds over "cl_over"(Folds a, Folds b)
    Folds lesser "cl_lesser"(Folds a, Folds b)
    Folds greater "cl_greater"(Folds a, Folds b)

# Of a row, the odds and the adjoint's score, or their residuals. Of a column, the two weights.
cdef struct Pair:
    Folds model
    Folds adjoint


cdef inline float total(const Folds* folds) noexcept nogil:
    cdef const float* a = <const float*>folds
    return ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]))


cdef inline Folds* folds(const float[:, ::1] array) noexcept nogil:
    return <Folds*>&array[0, 0]
