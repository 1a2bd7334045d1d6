"""Delimited text that needs no quotes, split into the buffers of Arrow string columns."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy


cdef extern from "marks.h" nogil:
    unsigned byte_marks "cl_byte_marks"(const uint8_t* text, uint8_t separator, unsigned* unusual)


cdef enum:
    # A short cell is copied as this many bytes, since a fixed size compiles to a single move.
    SLACK = 16
    # Cells are found and copied a window of text at a time, while it is in the cache.
    WINDOW = 16384


# For each pattern of separators in eight bytes: how many there are, and the position after each.
cdef uint8_t[256] COUNTS
cdef uint16_t[256][8] POSITIONS
cdef int _pattern, _bit
for _pattern in range(256):
    for _bit in range(8):
        if _pattern >> _bit & 1:
            POSITIONS[_pattern][COUNTS[_pattern]] = _bit + 1
            COUNTS[_pattern] += 1


cdef int64_t occurrences(const uint8_t* text, int64_t size, uint8_t byte) noexcept nogil:
    cdef int64_t total = 0, i, k
    cdef uint8_t count
    # A count that fits in a byte lets the compiler keep a whole vector of them.
    for i in range(size // 240):
        count = 0
        for k in range(240):
            count += text[240 * i + k] == byte
        total += count
    for i in range(size - size % 240, size):
        total += text[i] == byte
    return total


def count_byte(const uint8_t[::1] text, uint8_t byte):
    """As `bytes.count`, but many times as fast, and without the GIL."""
    cdef int64_t count = 0
    if text.shape[0]:
        with nogil:
            count = occurrences(&text[0], text.shape[0], byte)
    return count


cdef inline uint16_t* add_positions(uint16_t* out, uint8_t pattern, uint16_t base) noexcept nogil:
    cdef uint16_t[8] positions
    cdef int k
    for k in range(8):
        positions[k] = POSITIONS[pattern][k] + base
    memcpy(out, positions, sizeof(positions))
    return out + COUNTS[pattern]


cdef int64_t find_cells(
    const uint8_t* text, int64_t size, uint8_t separator, uint16_t* starts, unsigned* unusual
) noexcept nogil:
    """Write 0 and the position after each separator or newline, and count those.

    `unusual` becomes nonzero at a carriage return, or a byte that is not ASCII. Nothing branches
    on the text, since the cells' lengths cannot be predicted.
    """
    cdef uint16_t* out = starts + 1
    cdef unsigned marks, odd = 0
    cdef int64_t i
    starts[0] = 0
    for i in range(0, size - 15, 16):
        marks = byte_marks(text + i, separator, &odd)
        out = add_positions(out, marks & 255, i)
        out = add_positions(out, marks >> 8, i + 8)
    for i in range(size - size % 16, size):
        out[0] = i + 1
        out += text[i] == separator or text[i] == c'\n'
        odd |= text[i] == c'\r' or text[i] >= 0x80
    unusual[0] |= odd
    return out - starts - 1


cdef inline bint is_wrapped(const uint8_t* cell, int64_t length) noexcept nogil:
    return length >= 2 and cell[0] == c'"' and cell[length - 1] == c'"'


cdef int64_t count_wrapped(const uint8_t* text, const uint16_t* starts, int64_t n) noexcept nogil:
    cdef int64_t count = 0, length, k
    for k in range(n):
        length = starts[k + 1] - 1 - starts[k]
        length -= length > 0 and text[starts[k] + length - 1] == c'\r'
        count += is_wrapped(text + starts[k], length)
    return count


cdef inline void copy_column(
    const uint8_t* text,
    int64_t size,
    const uint16_t* starts,
    int64_t stride,
    int64_t n_rows,
    bint trim,
    bint quoted,
    int32_t* offsets,
    uint8_t* data,
    int64_t room,
) noexcept nogil:
    """Append every `stride`-th cell to a column. Once it is out of room, only the offsets grow."""
    cdef int64_t row, start, length, used = offsets[0]
    cdef int64_t last_start = size - SLACK, last_used = room - SLACK
    for row in range(n_rows):
        start = starts[row * stride]
        length = starts[row * stride + 1] - 1 - start
        if trim and length:
            length -= text[start + length - 1] == c'\r'
        if quoted and is_wrapped(text + start, length):
            start += 1
            length -= 2
        if length <= SLACK and start <= last_start and used <= last_used:
            memcpy(data + used, text + start, SLACK)
        elif used + length <= room:
            memcpy(data + used, text + start, length)
        used += length
        offsets[row + 1] = <int32_t>used


def split_cells(
    const uint8_t[::1] text,
    uint8_t separator,
    bint quoted,
    int64_t n_columns,
    const int64_t[::1] kept,
    const int64_t[::1] bounds,
    int32_t[:, ::1] offsets,
    uint8_t[::1] data,
):
    """Split lines: column `kept[k]` goes to `offsets[k]` and `data[bounds[k]:bounds[k + 1]]`.

    `offsets` has a column for each newline in the text, and one more. Its last gives the room that
    each column needs, and a column that had less is incomplete.

    Return (regular, ASCII). Text is regular if every line is a whole row that is no longer than a
    window, and a carriage return comes only before a newline. If it is `quoted`, quotes may also
    come only as the first and last bytes of a cell, and are taken off.
    """
    cdef int64_t size = text.shape[0], n_kept = kept.shape[0], n_rows = offsets.shape[1] - 1
    cdef int64_t left = size, done = 0, returns = 0, quotes, rows, end, k
    cdef bint regular = (
        0 < size <= INT32_MAX and n_columns > 0 and n_rows > 0 and data.shape[0] > 0
        and offsets.shape[0] == n_kept == bounds.shape[0] - 1
    )
    for k in range(n_kept if regular else 0):
        regular &= 0 <= kept[k] < n_columns and 0 <= bounds[k] <= bounds[k + 1] <= data.shape[0]
        offsets[k, 0] = 0
    if not regular:
        return False, False
    cdef uint16_t[WINDOW + 9] starts
    cdef const uint8_t* source = &text[0]
    cdef unsigned unusual = 0
    cdef uint8_t bits = 0
    cdef bint trim
    with nogil:
        while left > 0:
            rows = find_cells(source, min(left, WINDOW), separator, starts, &unusual) // n_columns
            regular = 0 < rows <= n_rows - done
            for k in range(rows):
                end = starts[(k + 1) * n_columns]
                regular &= source[end - 1] == c'\n'
                returns += end > 1 and source[end - 2] == c'\r'
            if regular and quoted:
                quotes = occurrences(source, starts[rows * n_columns], c'"')
                regular = quotes == 2 * count_wrapped(source, starts, rows * n_columns)
            if not regular:
                break
            for k in range(n_kept):
                trim = returns > 0 and kept[k] == n_columns - 1
                if trim or quoted:  # apart, so that the usual case compiles without those tests
                    copy_column(
                        source, left, &starts[kept[k]], n_columns, rows, trim, quoted,
                        &offsets[k, done], &data[0] + bounds[k], bounds[k + 1] - bounds[k],
                    )
                else:
                    copy_column(
                        source, left, &starts[kept[k]], n_columns, rows, False, False,
                        &offsets[k, done], &data[0] + bounds[k], bounds[k + 1] - bounds[k],
                    )
            source += starts[rows * n_columns]
            left -= starts[rows * n_columns]
            done += rows
        if regular and unusual:
            source = &text[0]
            regular = returns == occurrences(source, size, c'\r')
            for k in range(size):
                bits |= source[k]
    return regular and done == n_rows, bits < 0x80


def match_cells(
    const int32_t[::1] offsets,
    const uint8_t[::1] data,
    const uint8_t[:, ::1] signatures,
    uint8_t[::1] rows,
):
    """Clear the rows whose cell lacks `signatures[length % 256, first byte]`; count the others.

    An empty cell's first byte is 0.
    """
    cdef int64_t row, start, length, count = 0, size = data.shape[0]
    cdef uint8_t first
    if offsets.shape[0] <= rows.shape[0] or min(signatures.shape[0], signatures.shape[1]) < 256:
        return 0
    with nogil:
        for row in range(rows.shape[0]):
            start = offsets[row]
            length = offsets[row + 1] - start
            first = data[start] if length and 0 <= start < size else 0
            rows[row] &= signatures[length & 255, first]
            count += rows[row]
    return count
