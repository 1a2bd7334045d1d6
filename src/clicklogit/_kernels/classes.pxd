# A row's work on the coefficients of many classes, which lie side by side for each feature.
#
# Classes go 8, 4, 2 and 1 at a time, because the compiler turns a loop of known length over local
# arrays into single vector instructions.

from .portable cimport inlined_void
from .rows cimport Csr, Entry, entry, row_length

cdef enum Direction:
    GATHER
    SCATTER


cdef inline inlined_void combine_group(
    Csr x, Py_ssize_t i, double* table, Py_ssize_t stride, double* numbers, int size, Direction way
) noexcept nogil:
    cdef double own[8]
    cdef double theirs[8]
    cdef double* feature
    cdef Entry e
    cdef Py_ssize_t k
    cdef int c
    for c in range(size):
        own[c] = numbers[c]
    for k in range(row_length(x, i)):
        e = entry(x, i, k)
        feature = table + e.column * stride
        for c in range(size):
            theirs[c] = feature[c]
        for c in range(size):
            if way == GATHER:
                own[c] += theirs[c] * e.value
            else:
                feature[c] = theirs[c] + own[c] * e.value
    for c in range(size):
        numbers[c] = own[c]


cdef inline inlined_void combine(
    Csr x, Py_ssize_t i, double* table, Py_ssize_t stride, double* numbers, Py_ssize_t n_scores,
    Direction way,
) noexcept nogil:
    """Add row `i` times the `table` to `numbers` (GATHER), or times `numbers` to it (SCATTER)."""
    cdef Py_ssize_t c = 0
    while c + 8 <= n_scores:
        combine_group(x, i, table + c, stride, numbers + c, 8, way)
        c += 8
    if c + 4 <= n_scores:
        combine_group(x, i, table + c, stride, numbers + c, 4, way)
        c += 4
    if c + 2 <= n_scores:
        combine_group(x, i, table + c, stride, numbers + c, 2, way)
        c += 2
    if c < n_scores:
        combine_group(x, i, table + c, stride, numbers + c, 1, way)
