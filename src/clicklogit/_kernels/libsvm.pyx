"""The parser of LIBSVM and libffm text."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memchr

from .decimals cimport is_digit, is_space, read_decimal, read_whole


cpdef enum Error:
    NONE = 0
    BAD_LABEL = 1
    BAD_ENTRY = 2
    BAD_VALUE = 3
    LARGE_INDEX = 4
    NO_ROOM = 5


cdef struct Parsed:
    int64_t rows
    int64_t width
    bint all_ones
    Error error
    int64_t position


# Every loop below stops at a newline, and `parse` makes sure that the text ends with one.

cdef inline bint ends_line(uint8_t c) noexcept nogil:
    return c == c'\n' or c == c'#'


cdef inline bint ends_word(uint8_t c) noexcept nogil:
    return is_space(c) or ends_line(c)


cdef inline const uint8_t* after_spaces(const uint8_t* p) noexcept nogil:
    while is_space(p[0]):
        p += 1
    return p


cdef inline const uint8_t* after_query(const uint8_t* p) noexcept nogil:
    """Pass over `qid:N`, if that is the next word."""
    cdef int64_t query
    cdef const uint8_t* end
    if p[0] == c'q' and p[1] == c'i' and p[2] == c'd' and p[3] == c':' and is_digit(p[4]):
        end = read_whole(p + 4, &query)
        if ends_word(end[0]):
            return after_spaces(end)
    return p


cdef inline Error read_entry(
    const uint8_t** cursor, bint fields, int64_t* index, double* value
) noexcept nogil:
    """Read `index:value`, or `field:index:value`, and move the cursor past it."""
    cdef const uint8_t* p = cursor[0]
    cdef int _part
    for _part in range(1 + fields):
        if not is_digit(p[0]):
            return BAD_ENTRY
        p = read_whole(p, index)
        if p[0] != c':':
            return BAD_ENTRY
        p += 1
    if index[0] >= INT32_MAX - 1:
        return LARGE_INDEX
    if p[0] == c'1' and p[1] == c' ':
        value[0] = 1
        p += 1
    else:
        p = read_decimal(p, value)
        if p == NULL or not ends_word(p[0]):
            return BAD_VALUE
    cursor[0] = p
    return NONE


def parse(
    const uint8_t[::1] text,
    bint fields,
    int64_t[::1] indptr,
    int32_t[::1] indices,
    double[::1] values,
    int32_t[::1] label_offsets,
    uint8_t[::1] labels,
):
    """Parse whole lines into CSR arrays, and their labels into the buffers of Arrow strings.

    A line is `[label] [qid:N] index:value ... [# comment]`. With `fields` an entry is
    `field:index:value`, and the field is passed over. Lines of only spaces or a comment make no
    row. `values` is left unwritten while `all_ones` holds. After an error, `position` is that of
    the bad word.
    """
    cdef Parsed parsed = Parsed(0, 0, True, NO_ROOM, 0)
    cdef Py_ssize_t size = text.shape[0]
    cdef int64_t max_rows = min(indptr.shape[0], label_offsets.shape[0]) - 1
    cdef int64_t max_entries = min(indices.shape[0], values.shape[0])
    if not (0 < size <= min(labels.shape[0], INT32_MAX) and max_rows >= 0):
        return parsed
    if text[size - 1] != c'\n':
        return parsed

    cdef const uint8_t* p = &text[0]
    cdef const uint8_t* end = p + size
    cdef const uint8_t* word
    cdef int64_t rows = 0, entries = 0, width = 0, index = 0, k
    cdef int32_t label_end = 0
    cdef double value = 1
    cdef bint all_ones = True
    cdef Error error = NONE
    with nogil:
        indptr[0] = label_offsets[0] = 0
        while p < end:
            p = word = after_spaces(p)
            if not ends_line(p[0]):
                while not ends_word(p[0]) and p[0] != c':':
                    if p[0] == c',' or p[0] == c';' or p[0] < c' ':
                        error = BAD_LABEL
                    labels[label_end + (p - word)] = p[0]
                    p += 1
                if p[0] == c':' or error:
                    p = word  # a row with no label starts with its first entry
                label_end += <int32_t>(p - word)
                if not error:
                    p = after_query(after_spaces(p))

                while not error and not ends_line(p[0]):
                    if entries == max_entries:
                        error = NO_ROOM
                    else:
                        error = read_entry(&p, fields, &index, &value)
                    if error:
                        break
                    if all_ones and value != 1:
                        all_ones = False
                        for k in range(entries):
                            values[k] = 1
                    if not all_ones:
                        values[entries] = value
                    indices[entries] = <int32_t>index
                    width = max(width, index + 1)
                    entries += 1
                    p = after_spaces(p)

                if rows == max_rows:
                    error = NO_ROOM
                if error:
                    break
                rows += 1
                indptr[rows] = entries
                label_offsets[rows] = label_end
            if p[0] != c'\n':
                p = <const uint8_t*>memchr(p, c'\n', end - p)
            p += 1
    parsed = Parsed(rows, width, all_ones, error, p - &text[0])
    return parsed
