"""Finding the rows of a matrix of ones that repeat an earlier row."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp

from .rows cimport Csr, view_matrix


def number_rows(
    matrix,
    int32_t[::1] table,
    int32_t[::1] firsts,
    int32_t[::1] numbers,
    Py_ssize_t found,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Give equal rows one number, counting on from `found`, and return how many there now are.

    `firsts` gets each number's first row. Should it fill up, -1 is returned. `table` is a hash
    table of numbers plus 1, whose size is a power of two and greater than that of `firsts`.
    """
    cdef Csr x = view_matrix(matrix)
    cdef Py_ssize_t i, other
    cdef int64_t k, length
    cdef uint64_t slot, mask = table.shape[0] - 1
    with nogil:
        for i in range(start, stop):
            slot = length = x.indptr[i + 1] - x.indptr[i]
            for k in range(x.indptr[i], x.indptr[i + 1]):
                slot = (slot + <uint64_t>x.indices[k]) * 0x9E3779B97F4A7C15ULL
                slot ^= slot >> 32
            while table[slot & mask]:
                other = firsts[table[slot & mask] - 1]
                if x.indptr[other + 1] - x.indptr[other] == length and not memcmp(
                    x.indices + x.indptr[other], x.indices + x.indptr[i], 4 * length
                ):
                    break
                slot += 1
            if not table[slot & mask]:
                if found == firsts.shape[0]:
                    found = -1
                    break
                firsts[found] = i
                found += 1
                table[slot & mask] = found
            numbers[i] = table[slot & mask] - 1
    return found
