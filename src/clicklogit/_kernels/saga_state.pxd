# A worker's state in SAGA, and what a row does with it.
#
# A feature's part lies side by side, 16 bytes for two classes and no L1: a double `u` for each
# score, then floats for its step, each score's `mean_step` (an epoch's move along the mean
# gradient), and L1's threshold. The intercept is the last feature. At time `t`, from 0 to 1, a
# weight is `soft_threshold(u - t * mean_step, threshold)`.

from libc.stdint cimport int64_t

from .portable cimport inlined_void
from .rows cimport Csr, dense_value, value
from .shrink cimport soft_threshold


cdef enum Access:
    READ
    READ_SPARSE
    MOVE


cdef struct State:
    double* u
    # Where the first feature's floats begin.
    const float* constants
    Py_ssize_t stride
    Py_ssize_t width
    Py_ssize_t n_scores
    double t


cdef struct Sums:  # over a row's features, with one score
    double score
    double norm  # step * x**2
    double u  # u * x


cdef inline inlined_void on_feature(
    Access access, State state, Py_ssize_t j, double x, double change, Sums* sums
) noexcept nogil:
    """Add a feature's one weight times `x` to the score, or move it by `step * x * change`."""
    cdef const float* constants = state.constants + 2 * j * state.stride
    cdef double* u = state.u + j * state.stride
    cdef double w, step = constants[0] * x
    if access == MOVE:
        u[0] += step * change
    else:
        w = u[0] - state.t * constants[1]
        if access == READ_SPARSE:
            w = soft_threshold(w, constants[2])
        sums.score += w * x
        sums.norm += step * x
    sums.u += u[0] * x


cdef inline inlined_void read_ones(
    State state, Csr x, Py_ssize_t i, Sums* sums, float* room
) noexcept nogil:
    """With one score and no L1, a row of ones only has to add up its features' states."""
    cdef double[2] totals = [0.0, 0.0]
    cdef float[2][2] constants = [[0.0, 0.0], [0.0, 0.0]]
    cdef int64_t j, k = x.indptr[i], end = x.indptr[i + 1]
    cdef int c, m
    # Two of each sum, so that an addition need not wait for the one before.
    while k + 4 <= end:
        for m in range(4):
            j = x.indices[k + m]
            totals[m & 1] += state.u[2 * j]
            for c in range(2):
                constants[m & 1][c] += state.constants[4 * j + c]
        k += 4
    for k in range(k, end):
        j = x.indices[k]
        totals[0] += state.u[2 * j]
        for c in range(2):
            constants[0][c] += state.constants[4 * j + c]
    # The compiler adds a pair in one instruction only if it ends up side by side in memory.
    for c in range(2):
        room[c] = constants[0][c] + constants[1][c]
    sums.score += totals[0] + totals[1] - state.t * room[1]
    sums.norm += room[0]
    sums.u += totals[0] + totals[1]


cdef inline inlined_void on_row(
    Access access, State state, Csr x, Py_ssize_t i, double change, Sums* sums, float* room
) noexcept nogil:
    """`on_feature` for row `i`'s columns. `room` is scratch for two floats."""
    cdef int64_t k, m, end = x.indptr[i + 1]
    sums[0] = Sums(0.0, 0.0, 0.0)
    for k in range(x.n_dense):
        on_feature(access, state, k, dense_value(x, i, k), change, sums)
    if access == READ and x.singles == NULL and x.doubles == NULL:
        read_ones(state, x, i, sums, room)
        return
    k = x.indptr[i]
    while k + 4 <= end:
        for m in range(4):
            on_feature(access, state, x.indices[k + m], value(x, k + m), change, sums)
        k += 4
    for k in range(k, end):
        on_feature(access, state, x.indices[k], value(x, k), change, sums)


cdef inline inlined_void on_classes_of_feature(
    Access access, State state, Py_ssize_t j, double x, Py_ssize_t first, Py_ssize_t size,
    double* numbers, double* norm,
) noexcept nogil:
    """Add `size` weights times `x` to `numbers`, or move them by `step * x * numbers`."""
    cdef const float* constants = state.constants + 2 * j * state.stride
    cdef const float* mean_steps = constants + 1 + first
    cdef double* u = state.u + j * state.stride + first
    cdef double[8] w
    cdef double threshold, step = constants[0] * x
    cdef Py_ssize_t c
    if access == MOVE:
        for c in range(size):
            w[c] = u[c] + step * numbers[c]
        for c in range(size):
            u[c] = w[c]
        return
    for c in range(size):
        w[c] = u[c] - state.t * mean_steps[c]
    if access == READ_SPARSE:
        threshold = constants[1 + state.n_scores]
        for c in range(size):
            w[c] = soft_threshold(w[c], threshold)
    for c in range(size):
        numbers[c] += w[c] * x
    norm[0] += step * x


cdef inline inlined_void on_some_classes(
    Access access, State state, Csr x, Py_ssize_t i, Py_ssize_t first, Py_ssize_t size,
    double* numbers, double* norm,
) noexcept nogil:
    """`on_classes_of_feature` for row `i` and its intercept. A local array becomes vectors."""
    cdef double[8] local
    cdef double* given = numbers + first
    cdef double total = 0.0
    cdef int64_t k, c
    for c in range(size):
        local[c] = given[c]
    for k in range(x.n_dense):
        on_classes_of_feature(access, state, k, dense_value(x, i, k), first, size, local, &total)
    for k in range(x.indptr[i], x.indptr[i + 1]):
        on_classes_of_feature(access, state, x.indices[k], value(x, k), first, size, local, &total)
    on_classes_of_feature(access, state, state.width, 1.0, first, size, local, &total)
    if access != MOVE:
        for c in range(size):
            given[c] = local[c]
        norm[0] = total


cdef inline inlined_void on_classes(
    Access access, State state, Csr x, Py_ssize_t i, double* numbers, double* norm
) noexcept nogil:
    """Read row `i`'s scores and its `sum(step * x**2)`, or move its weights, for many classes."""
    cdef Py_ssize_t c, n_scores = state.n_scores
    # With one running count of the classes done, GCC 12 leaves two in eight out of its vectors.
    for c in range(n_scores // 8):
        on_some_classes(access, state, x, i, 8 * c, 8, numbers, norm)
    if n_scores & 4:
        on_some_classes(access, state, x, i, n_scores & -8, 4, numbers, norm)
    if n_scores & 2:
        on_some_classes(access, state, x, i, n_scores & -4, 2, numbers, norm)
    if n_scores & 1:
        on_some_classes(access, state, x, i, n_scores & -2, 1, numbers, norm)
