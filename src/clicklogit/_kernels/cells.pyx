"""What the cells of an Arrow array mean."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .arrow_cells cimport cell_value
from .cell_text cimport LONGEST_MISSING_WORD, missing_words_of_size, text_value
from .portable cimport wide_void


def read_values(
    const int64_t[::1] source, Rule rule, uint8_t[::1] kinds, uint64_t[::1] words,
    double[::1] numbers,
):
    """Write the value of each cell."""
    cdef Value value
    cdef Py_ssize_t row
    with nogil:
        for row in range(kinds.shape[0]):
            value = cell_value(<const Source*>&source[0], row, &rule)
            kinds[row], words[row], numbers[row] = value.kind, value.word, value.number


def read_text(bytes text, Rule rule):
    """The kind and the word of one text."""
    cdef Value value = text_value(text, len(text), len(text), &rule)
    return value.kind, <int64_t>value.word


def list_missing_words():
    words = [""]
    for size in range(1, LONGEST_MISSING_WORD + 1):
        joined = missing_words_of_size(size).decode()
        words += [joined[start:start + size] for start in range(0, len(joined), size)]
    return words


cdef wide_void scan_text(int64_t text, int64_t size, uint8_t* found) noexcept nogil:
    """Look for U+00A0, and for the first byte of any character from U+0300 on."""
    cdef const uint8_t* data = <const uint8_t*>text
    cdef uint8_t any_found = found[0]
    cdef int64_t i
    for i in range(size - 1):
        any_found |= ((data[i] == 0xC2) & (data[i + 1] == 0xA0)) | (data[i] >= 0xCC)
    found[0] = any_found


def may_need_normalizing(const int64_t[::1] given):
    """Whether any text may have a no-break space, or not be in NFC. All below U+0300 is."""
    cdef Source source = (<const Source*>&given[0])[0]
    cdef int64_t i, first = source.offset, last = source.offset + source.length
    cdef const int32_t* narrow = <const int32_t*>source.items
    cdef const int64_t* wide = <const int64_t*>source.items
    cdef const int64_t* buffers = <const int64_t*>source.text
    cdef uint8_t found = 0
    if source.layout == STRING_VIEW:
        for i in range(first, last):
            if narrow[4 * i] <= 12:
                scan_text(<int64_t>(narrow + 4 * i + 1), narrow[4 * i], &found)
        for i in range(source.extent):
            scan_text(buffers[2 * i], buffers[2 * i + 1], &found)
    elif source.layout <= LARGE_STRING and source.length:
        first = max(narrow[first] if source.layout == STRING else wide[first], 0)
        last = min(narrow[last] if source.layout == STRING else wide[last], source.extent)
        scan_text(source.text + first, last - first, &found)
    return found != 0
