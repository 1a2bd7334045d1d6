"""Counting and measuring the columns of a matrix, and copying some columns or rows."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .rows cimport Csr, Entry, entry, in_use, row_length, value, view_matrix

ctypedef fused count_t:
    int32_t
    int64_t


def count(matrix, count_t[::1] counts, Py_ssize_t start, Py_ssize_t stop):
    """Add one to a column's count for each of the rows that has it."""
    cdef Csr x = view_matrix(matrix)
    cdef int64_t k
    with nogil:
        for k in range(x.indptr[start], x.indptr[stop]):
            counts[x.indices[k]] += 1
        for k in range(x.n_dense):
            counts[k] += stop - start


def moments(
    matrix,
    const double[::1] factors,
    const double[::1] centres,
    double[:, ::1] sums,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add each row's `factor * (1, |d|, d, d^2)` to its columns' sums, with `d = x - centre`.

    `factors` and `centres` may be None, for ones and zeros.
    """
    cdef Csr x = view_matrix(matrix)
    cdef Py_ssize_t i
    cdef int64_t k
    cdef double factor, d
    cdef double* column
    cdef Entry e
    with nogil:
        for i in range(start, stop):
            factor = 1.0 if factors is None else factors[i]
            for k in range(row_length(x, i)):
                e = entry(x, i, k)
                column = &sums[e.column, 0]
                d = e.value if centres is None else e.value - centres[e.column]
                column[0] += factor
                column[1] += factor * fabs(d)
                column[2] += factor * d
                column[3] += factor * d * d


def renumber(
    matrix,
    const int32_t[::1] numbers,
    int64_t[::1] indptr,
    int32_t[::1] indices,
    double[::1] values,
    int64_t size,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Copy the sparse part with column `j` as `numbers[j]`, leaving it out where that is negative.

    The copy starts at position `size` of `indices`, and of `values` unless that is None. It may
    write as many entries as the rows have.
    """
    cdef Csr x = view_matrix(matrix)
    cdef Py_ssize_t i
    cdef int64_t k
    cdef int32_t number
    cdef bint with_values = values is not None
    with nogil:
        for i in range(start, stop):
            for k in range(x.indptr[i], x.indptr[i + 1]):
                number = numbers[x.indices[k]]
                indices[size] = number
                if with_values:
                    values[size] = value(x, k)
                size += number >= 0
            indptr[i + 1] = size


def copy_rows(
    const unsigned char[::1] source,
    const int64_t[::1] starts,
    const int64_t[::1] indptr,
    unsigned char[::1] copy,
    Py_ssize_t size,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Copy rows of `size`-byte items that begin at `starts` to where `indptr` puts them."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(start, stop):
            memcpy(
                &copy[size * indptr[i]], &source[size * starts[i]],
                size * (indptr[i + 1] - indptr[i]),
            )


def mark_used(const double[:, ::1] state, unsigned char[::1] marks):
    """Mark the features whose state is not all zeros."""
    cdef Py_ssize_t j
    with nogil:
        for j in range(state.shape[0]):
            marks[j] = in_use(&state[j, 0], state.shape[1])
