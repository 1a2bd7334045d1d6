"""Where the records of delimited text end, so that threads can parse blocks of it apart."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr


cdef inline int64_t find(
    const uint8_t* text, int64_t start, int64_t stop, uint8_t byte
) noexcept nogil:
    """The first position of the byte in [start, stop), or else stop."""
    cdef const uint8_t* found = <const uint8_t*>memchr(text + start, byte, stop - start)
    return stop if found == NULL else found - text


def record_ends(const uint8_t[::1] text, uint8_t separator, int64_t[::1] ends):
    """Write the position after each newline that is outside quotes; return (count, runaway).

    As in Arrow's parser, a quote opens only at the start of a cell, and is doubled inside one.
    A quoted stretch that spans lines and closes in the middle of a cell is a stray quote that
    would swallow rows: the scan then stops, and `runaway` is its position instead of -1.
    """
    cdef int64_t size = text.shape[0], count = 0, runaway = -1
    cdef int64_t position = 0, quote, close, newline
    cdef uint8_t after
    if size == 0:
        return count, runaway
    cdef const uint8_t* start = &text[0]
    with nogil:
        newline = find(start, 0, size, c'\n')
        while newline < size and count < ends.shape[0]:
            quote = find(start, position, newline, c'"')
            if quote == newline:
                position = ends[count] = newline + 1
                count += 1
            elif quote and text[quote - 1] != separator and text[quote - 1] != c'\n':
                position = quote + 1
            else:
                close = find(start, quote + 1, size, c'"')
                while close + 1 < size and text[close + 1] == c'"':
                    close = find(start, close + 2, size, c'"')
                position = close + 1
                if position >= size:
                    break
                after = text[position]
                if close > newline and after != separator and after != c'\n' and after != c'\r':
                    runaway = quote
                    break
            if position > newline:
                newline = find(start, position, size, c'\n')
    return count, runaway
