# A block of a column's cells, of which those of up to eight bytes are read in vectors.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .arrow_cells cimport is_valid
from .cell_text cimport is_plain_id, is_small_integer
from .cells cimport INTEGER, LARGE_STRING, MISSING, TEXT, Source, Value
from .portable cimport inlined_void
from .words cimport eight_digits, first_bytes, short_digest, word_at, zero_padded


cdef enum:
    MOST_BLOCK_ROWS = 1024
    # The kind of a cell that is still to be read.
    UNREAD = -1


cdef struct Values:
    int64_t[MOST_BLOCK_ROWS] kinds
    uint64_t[MOST_BLOCK_ROWS] words
    double[MOST_BLOCK_ROWS] numbers
    # Whether no cell can be refused, or unparseable.
    bint all_plain


cdef inline Value value_at(const Values* values, Py_ssize_t row) noexcept nogil:
    return Value(<int>values.kinds[row], values.words[row], values.numbers[row])


cdef inline int64_t start_of(Source source, Py_ssize_t row) noexcept nogil:
    if source.layout == LARGE_STRING:
        return (<const int64_t*>source.items)[source.offset + row]
    return (<const int32_t*>source.items)[source.offset + row]


cdef inline inlined_void read_short_cells(
    Source source, Py_ssize_t start, Py_ssize_t n_rows, bint category, Values* values
) noexcept nogil:
    """As `text_value`, for strings of eight bytes or more in all. The rest stay `UNREAD`."""
    cdef int64_t[MOST_BLOCK_ROWS] sizes
    cdef int64_t first, size, kind
    cdef uint64_t head, text, number
    cdef Py_ssize_t row
    cdef bint sound
    for row in range(n_rows):
        first = start_of(source, start + row)
        size = <int64_t>(<uint64_t>start_of(source, start + row + 1) - <uint64_t>first)
        sound = (<uint64_t>first <= <uint64_t>(source.extent - 8)) & (<uint64_t>size <= 8)
        values.words[row], sizes[row] = first if sound else 0, size if sound else 8
        values.kinds[row] = 0 if sound else UNREAD
    for row in range(n_rows):
        values.words[row] = word_at(<const uint8_t*>(source.text + values.words[row]), 8, 8)
    for row in range(n_rows if source.validity else 0):
        sizes[row] *= is_valid(&source, source.offset + start + row)
    for row in range(n_rows):
        size, text = sizes[row], first_bytes(values.words[row], sizes[row])
        head = zero_padded(text, size)
        number = eight_digits(head)
        kind = <int64_t>INTEGER if size else <int64_t>MISSING
        kind = kind if is_small_integer(head, size) else <int64_t>UNREAD
        if category:
            sound = is_plain_id(head, size, head >> 56)
            kind = <int64_t>TEXT if sound else kind
            number = short_digest(text, size) if sound else number
        values.kinds[row] |= kind
        values.words[row] = number
    for row in range(0 if category else n_rows):
        values.numbers[row] = <int32_t>values.words[row]
