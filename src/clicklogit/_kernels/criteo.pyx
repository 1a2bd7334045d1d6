"""Criteo's rows, which have no quotes, split into the buffers of Arrow string columns."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from .words cimport word_at


cdef enum:
    # A short cell is copied as this many bytes, since a fixed size compiles to a single move.
    SLACK = 16
    # Cells are found and copied a stretch of text at a time, while it is in the cache.
    STRETCH = 8192


# For each pattern of separators in eight bytes: how many there are, and the place after each.
cdef uint8_t[256] COUNTS
cdef uint16_t[256][8] PLACES
cdef int _pattern, _bit
for _pattern in range(256):
    for _bit in range(8):
        if _pattern >> _bit & 1:
            PLACES[_pattern][COUNTS[_pattern]] = _bit + 1
            COUNTS[_pattern] += 1


cdef int64_t find_cells(const uint8_t* text, int64_t size, uint16_t* starts) noexcept nogil:
    """Write 0 and the place after each tab or newline, and count those; 0 if text is not plain.

    Nothing branches on the text, since the cells' lengths cannot be predicted.
    """
    cdef uint8_t[STRETCH + 8] marks
    cdef uint16_t[8] places
    cdef uint8_t unusual = 0
    cdef uint64_t pattern
    cdef int64_t i, count = 0
    cdef int k
    for i in range(size):
        marks[i] = <uint8_t>(text[i] - c'\t') < 2
        unusual |= <uint8_t>(text[i] & 0x80) | <uint8_t>(text[i] == c'\r')
    memset(&marks[size], 0, 8)
    starts[0] = 0
    for i in range(0, size, 8):
        # The product gathers the low bit of each byte into the top byte.
        pattern = word_at(&marks[i], 8, 8) * 0x0102040810204080ULL >> 56
        for k in range(8):
            places[k] = PLACES[pattern][k] + <uint16_t>i
        memcpy(&starts[count + 1], places, sizeof(places))
        count += COUNTS[pattern]
    return 0 if unusual else count


cdef bint copy_column(
    const uint8_t* text,
    int64_t size,
    const uint16_t* starts,
    int64_t stride,
    int64_t n_rows,
    int32_t* offsets,
    uint8_t* data,
    int64_t room,
) noexcept nogil:
    """Append every `stride`-th cell to a column, unless there is no room."""
    cdef int64_t row, start, length, used = offsets[0]
    for row in range(n_rows):
        start = starts[row * stride]
        length = starts[row * stride + 1] - 1 - start
        if used + length + SLACK > room:
            return False
        if length <= SLACK and start + SLACK <= size:
            memcpy(data + used, text + start, SLACK)
        else:
            memcpy(data + used, text + start, length)
        used += length
        offsets[row + 1] = <int32_t>used
    return True


def split_cells(const uint8_t[::1] text, int32_t[:, ::1] offsets, uint8_t[:, ::1] data):
    """Split lines of tab-separated cells: column k's strings go to `offsets[k]` and `data[k]`.

    `offsets` has a column for each newline in the text, and one more. Return False, leaving the
    block to a general parser, unless it is ASCII with no carriage return, every line is a whole
    row, and each column fits in its row of `data`.
    """
    cdef int64_t left = text.shape[0], n_columns = offsets.shape[0], n_rows = offsets.shape[1] - 1
    cdef int64_t room = min(data.shape[1], INT32_MAX), done = 0, rows, k
    if not (0 < n_columns <= data.shape[0] and n_rows > 0 and left > 0 and room > 0):
        return False
    cdef uint16_t[STRETCH + 9] starts
    cdef const uint8_t* source = &text[0]
    cdef bint regular = True
    with nogil:
        for k in range(n_columns):
            offsets[k, 0] = 0
        while regular and left > 0:
            rows = find_cells(source, min(left, STRETCH), starts) // n_columns
            regular = 0 < rows <= n_rows - done
            for k in range(rows):
                regular &= source[starts[(k + 1) * n_columns] - 1] == c'\n'
            for k in range(n_columns):
                regular = regular and copy_column(
                    source, left, &starts[k], n_columns, rows, &offsets[k, done], &data[k, 0], room
                )
            source += starts[rows * n_columns]
            left -= starts[rows * n_columns]
            done += rows
    return regular and done == n_rows
