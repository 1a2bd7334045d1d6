"""Criteo's rows, which have no quotes, split into the buffers of Arrow string columns."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy


cdef enum:
    # A short cell is copied as this many bytes, since a fixed size compiles to a single move.
    SLACK = 16
    MAX_COLUMNS = 64
    # Cells are found and copied a stretch of text at a time, while it is in the cache.
    STRETCH = 8192


def split_cells(const uint8_t[::1] text, int32_t[:, ::1] offsets, uint8_t[:, ::1] data):
    """Split lines of tab-separated cells: column k's strings go to `offsets[k]` and `data[k]`.

    Return False, leaving the block to a general parser, unless every line is a whole row, there
    are as many as `offsets` has room for, and each column fits in its row of `data`.
    """
    cdef int64_t size = text.shape[0], n_columns = offsets.shape[0], n_rows = offsets.shape[1] - 1
    cdef int64_t room = data.shape[1] - SLACK
    if not (0 < n_columns <= min(MAX_COLUMNS, data.shape[0]) and n_rows > 0):
        return False
    if not (0 < size <= INT32_MAX and room <= INT32_MAX and text[size - 1] == c'\n'):
        return False

    cdef int32_t[STRETCH + 1] ends
    cdef int64_t[MAX_COLUMNS] used
    cdef int64_t stretch = 0, stop, start = 0, row = 0, column = 0, count, i, end, length
    cdef const uint8_t* source = &text[0]
    cdef uint8_t* target
    cdef bint regular = True, last
    with nogil:
        for i in range(n_columns):
            offsets[i, 0] = used[i] = 0
        while regular and stretch < size:
            # Without a branch, since the cells' lengths cannot be predicted.
            count, stop = 0, min(stretch + STRETCH, size)
            for i in range(stretch, stop):
                ends[count] = <int32_t>i
                count += <uint8_t>(source[i] - c'\t') < 2
            stretch = stop
            for i in range(count):
                end = ends[i]
                length = end - start
                last = column == n_columns - 1
                if last != (source[end] == c'\n') or row == n_rows or used[column] + length > room:
                    regular = False
                    break
                target = &data[column, used[column]]
                if length <= SLACK and start + SLACK <= size:
                    memcpy(target, source + start, SLACK)
                else:
                    memcpy(target, source + start, length)
                used[column] += length
                offsets[column, row + 1] = <int32_t>used[column]
                start = end + 1
                row += last
                column = 0 if last else column + 1
    return regular and row == n_rows
