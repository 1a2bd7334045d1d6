"""The scans that check a CSR matrix. They trust `indptr` alone, which is checked first."""

from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .portable cimport wide_void

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused value_t:
    float
    double

cdef enum:
    SLOTS = 4096
    LONGEST_HASHED_ROW = SLOTS // 4


cdef wide_void span(const index_t* indices, int64_t size, int64_t* out) noexcept nogil:
    cdef index_t low = indices[0], high = indices[0]
    cdef int64_t k, descents = 0
    for k in range(1, size):
        low = indices[k] if indices[k] < low else low
        high = indices[k] if indices[k] > high else high
        descents += indices[k] <= indices[k - 1]
    out[0], out[1], out[2] = low, high, descents


def scan_indices(
    const int64_t[::1] indptr, const index_t[::1] indices, Py_ssize_t start, Py_ssize_t stop
):
    """Return the least and greatest index of the rows, and whether each row strictly rises."""
    cdef int64_t first = indptr[start], last = indptr[stop], k
    cdef int64_t found[3]
    cdef Py_ssize_t i
    if first == last:
        return 0, -1, True
    with nogil:
        # One flat loop can be vectorised; the descents between rows are taken out afterwards.
        span(&indices[first], last - first, found)
        for i in range(start, stop):
            k = indptr[i]
            if first < k < indptr[i + 1]:
                found[2] -= indices[k] <= indices[k - 1]
    return found[0], found[1], found[2] == 0


def may_repeat(
    const int64_t[::1] indptr, const int32_t[::1] indices, Py_ssize_t start, Py_ssize_t stop
):
    """Whether a row repeats an index, or is too long to tell without sorting it."""
    cdef int64_t seen_at[SLOTS]
    cdef int64_t k, first
    cdef Py_ssize_t i
    cdef unsigned int slot
    cdef bint found = False
    with nogil:
        # A slot holds a position plus one; a position before the row's start marks it as free.
        memset(seen_at, 0, sizeof(seen_at))
        for i in range(start, stop):
            first = indptr[i]
            found |= indptr[i + 1] - first > LONGEST_HASHED_ROW
            if found:
                break
            for k in range(first, indptr[i + 1]):
                slot = <unsigned int>(<unsigned int>indices[k] * 2654435761U) >> 20
                while seen_at[slot] > first:
                    found |= indices[seen_at[slot] - 1] == indices[k]
                    slot = (slot + 1) % SLOTS
                seen_at[slot] = k + 1
    return found


cdef wide_void count_others(const value_t* values, int64_t size, int64_t* out) noexcept nogil:
    cdef int64_t k, others = 0
    for k in range(size):
        others += values[k] != 1
    out[0] = others


cdef wide_void count_odd(const value_t* values, int64_t size, int64_t* out) noexcept nogil:
    cdef int64_t k, zeros = 0, finite = 0
    for k in range(size):
        zeros += values[k] == 0
        finite += fabs(values[k]) <= DBL_MAX
    out[0], out[1] = zeros, finite


def scan_values(const value_t[::1] values):
    """Return whether all values are 1, whether none is 0, and whether all are finite."""
    cdef int64_t size = values.shape[0], others = 0
    cdef int64_t found[2]
    if size and values[0] == 1:
        with nogil:
            count_others(&values[0], size, &others)
    if size == 0 or (values[0] == 1 and others == 0):
        return True, True, True
    with nogil:
        count_odd(&values[0], size, found)
    return False, found[0] == 0, found[1] == size
