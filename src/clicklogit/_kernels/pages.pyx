"""Pages of memory."""

from libc.stdint cimport int32_t


cdef extern from "pages.h" nogil:
    void cl_trim_heap()
    void cl_keep_freed_pages()
    bint cl_is_paged_out(const void* address)


cdef enum:
    SAMPLES = 256


def trim_heap():
    """Hand back the pages of freed arrays, which glibc keeps for the thread that made them."""
    with nogil:
        cl_trim_heap()


def keep_freed_pages():
    """Have glibc reuse the pages of freed arrays, in the whole process, instead of fresh ones."""
    cl_keep_freed_pages()


def share_paged_out(const int32_t[::1] items):
    """About how much of an array would have to be read from the disk."""
    cdef Py_ssize_t k, count = 0
    for k in range(SAMPLES if items.shape[0] else 0):
        count += cl_is_paged_out(&items[items.shape[0] * k // SAMPLES])
    return count / <double>SAMPLES
