"""The parser of LIBSVM and libffm text."""

from libc.math cimport fma, isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memchr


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


cdef enum:
    # More digits than this can change the nearest double only by breaking an exact tie.
    MAX_DIGITS = 780


cdef double[23] POWERS = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
]


# Every loop below stops at a newline, and `parse` makes sure that the text ends with one.

cdef inline bint is_digit(uint8_t c) noexcept nogil:
    return <uint8_t>(c - c'0') < 10


cdef inline bint is_space(uint8_t c) noexcept nogil:
    return c == c' ' or c == c'\t' or c == c'\r'


cdef inline bint ends_line(uint8_t c) noexcept nogil:
    return c == c'\n' or c == c'#'


cdef inline bint ends_word(uint8_t c) noexcept nogil:
    return is_space(c) or ends_line(c)


cdef inline const uint8_t* after_spaces(const uint8_t* p) noexcept nogil:
    while is_space(p[0]):
        p += 1
    return p


cdef inline const uint8_t* read_whole(const uint8_t* p, int64_t* out) noexcept nogil:
    """Read digits; a number past the int32 range stays past it and does not wrap."""
    cdef int64_t whole = 0
    while is_digit(p[0]):
        if whole <= INT32_MAX:
            whole = whole * 10 + (p[0] - c'0')
        p += 1
    out[0] = whole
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


cdef double round_digits(const uint8_t* p, const uint8_t* end, int64_t exponent) noexcept nogil:
    """The double nearest to the digits in [p, end) times 10**exponent.

    strtod is given no decimal point, because it expects the locale's.
    """
    cdef char[MAX_DIGITS + 32] digits
    cdef int count = 0
    cdef bint above = False
    while p < end:
        if is_digit(p[0]) and (count or p[0] != c'0'):
            if count < MAX_DIGITS:
                digits[count] = p[0]
                count += 1
            else:
                above |= p[0] != c'0'
                exponent += 1
        p += 1
    digits[count] = c'1' if above else c'0'
    snprintf(&digits[count + 1], 30, "e%lld", <long long>(exponent - 1))
    return strtod(digits, NULL)


cdef inline double quotient(uint64_t mantissa, double power) noexcept nogil:
    """The double nearest to mantissa / power, or 0 when that is too near a tie to be sure.

    This is for the 17 digits that programs print: the first quotient's remainder is exact.
    """
    cdef double high = <double>mantissa
    cdef double first = high / power
    cdef double rest = (fma(-first, power, high) + <int64_t>(mantissa - <uint64_t>high)) / power
    cdef double value = first + rest * (1 + 1e-9)
    return value if value == first + rest * (1 - 1e-9) else 0


cdef inline const uint8_t* read_value(const uint8_t* p, double* out) noexcept nogil:
    """Read a finite decimal number that ends its word, or return NULL.

    Up to 2**53 and 10**22 both factors are exact, so one operation rounds correctly
    (Clinger, "How to read floating point numbers accurately", 1990).
    """
    cdef bint negative = p[0] == c'-'
    cdef uint64_t mantissa = 0
    cdef int64_t count = 0, exponent = 0, written
    cdef double value
    if negative or p[0] == c'+':
        p += 1
    cdef const uint8_t* start = p
    while is_digit(p[0]):
        mantissa = mantissa * 10 + (p[0] - c'0')
        count += 1
        p += 1
    if p[0] == c'.':
        p += 1
        while is_digit(p[0]):
            mantissa = mantissa * 10 + (p[0] - c'0')
            count += 1
            exponent -= 1
            p += 1
    cdef const uint8_t* end = p
    if p[0] == c'e' or p[0] == c'E':
        p += 2 if p[1] == c'-' or p[1] == c'+' else 1
        if not is_digit(p[0]):
            return NULL
        p = read_whole(p, &written)
        exponent += -written if end[1] == c'-' else written
    if count == 0 or not ends_word(p[0]):
        return NULL
    if count <= 19 and mantissa <= (<uint64_t>1 << 53) and -22 <= exponent <= 22:
        value = <double><int64_t>mantissa
        value = value / POWERS[-exponent] if exponent < 0 else value * POWERS[exponent]
    else:
        value = quotient(mantissa, POWERS[-exponent]) if count <= 19 and -22 <= exponent < 0 else 0
        if value == 0:
            value = round_digits(start, end, exponent)
        if not isfinite(value):
            return NULL
    out[0] = -value if negative else value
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
        p = read_value(p, value)
        if p == NULL:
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
