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


cdef struct Sums:  # over a row's features
    double norm  # step * x**2
    double u  # u * x, for the first score


cdef inline inlined_void on_feature(
    Access access, State state, Py_ssize_t j, double x, Py_ssize_t first, int size, double* numbers,
    Sums* sums,
) noexcept nogil:
    """Add `size` weights times `x` to `numbers`, or move them by `step * x * numbers`."""
    cdef const float* constants = state.constants + 2 * j * state.stride
    cdef double* u = state.u + j * state.stride + first
    cdef double w[8]
    cdef double step = constants[0] * x, threshold
    cdef int c
    if access == MOVE:
        for c in range(size):
            w[c] = u[c] + step * numbers[c]
        for c in range(size):
            u[c] = w[c]
        sums.u += w[0] * x
        return
    for c in range(size):
        w[c] = u[c] - state.t * constants[1 + first + c]
    if access == READ_SPARSE:
        threshold = constants[1 + state.n_scores]
        for c in range(size):
            w[c] = soft_threshold(w[c], threshold)
    for c in range(size):
        numbers[c] += w[c] * x
    sums.norm += step * x
    sums.u += u[0] * x


cdef inline inlined_void read_ones(
    State state, Csr x, Py_ssize_t i, double* score, Sums* sums, float* room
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
    score[0] += totals[0] + totals[1] - state.t * room[1]
    sums.norm += room[0]
    sums.u += totals[0] + totals[1]


cdef inline inlined_void on_scores(
    Access access, State state, Csr x, Py_ssize_t i, Py_ssize_t first, int size, double* numbers,
    Sums* sums, float* room,
) noexcept nogil:
    """`on_feature` for row `i`'s columns. Local arrays of known length become single vectors."""
    cdef double local[8]
    cdef int64_t k
    cdef int c
    sums[0] = Sums(0.0, 0.0)
    for c in range(size):
        local[c] = numbers[first + c]
    for k in range(x.n_dense):
        on_feature(access, state, k, dense_value(x, i, k), first, size, local, sums)
    if access == READ and state.n_scores == 1 and x.singles == NULL and x.doubles == NULL:
        read_ones(state, x, i, local, sums, room)
    else:
        k = x.indptr[i]
        while size == 1 and k + 4 <= x.indptr[i + 1]:
            for c in range(4):
                on_feature(access, state, x.indices[k + c], value(x, k + c), first, 1, local, sums)
            k += 4
        for k in range(k, x.indptr[i + 1]):
            on_feature(access, state, x.indices[k], value(x, k), first, size, local, sums)
    for c in range(size if access != MOVE else 0):
        numbers[first + c] = local[c]


cdef inline inlined_void on_row(
    Access access, State state, Csr x, Py_ssize_t i, double* numbers, Sums* sums
) noexcept nogil:
    """`on_feature` for all the scores of row `i`, and its intercept."""
    cdef Py_ssize_t c = 0
    cdef Sums intercept = Sums(0.0, 0.0)
    cdef float[2] room
    while c + 8 <= state.n_scores:
        on_scores(access, state, x, i, c, 8, numbers, sums, room)
        c += 8
    if c + 4 <= state.n_scores:
        on_scores(access, state, x, i, c, 4, numbers, sums, room)
        c += 4
    if c + 2 <= state.n_scores:
        on_scores(access, state, x, i, c, 2, numbers, sums, room)
        c += 2
    if c < state.n_scores:
        on_scores(access, state, x, i, c, 1, numbers, sums, room)
    for c in range(state.n_scores):
        on_feature(
            access, state, state.width, 1.0, c, 1, numbers + c, sums if c == 0 else &intercept
        )
