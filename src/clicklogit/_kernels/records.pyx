"""Quick scans of text before it is parsed: where CSV's records end, and JSON's count of keys."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memset


cdef inline int64_t find(
    const uint8_t* text, int64_t start, int64_t stop, uint8_t byte
) noexcept nogil:
    """The first position of the byte in [start, stop), or else stop."""
    cdef const uint8_t* found = <const uint8_t*>memchr(text + start, byte, stop - start)
    return stop if found == NULL else found - text


def scan_records(
    const uint8_t[::1] text,
    uint8_t separator,
    int64_t[::1] ends,
    uint8_t counted,
    int64_t[::1] counts,
):
    """Write the position after each newline that is outside quotes; return (count, stray_quote).

    As in Arrow's parser, a quote opens only at the start of a cell, and is doubled inside one.
    A quoted cell that spans lines and closes in the middle of a cell would swallow rows: the scan
    then stops, and `stray_quote` is its position instead of -1.

    As far as `counts` reaches, each record's `counted` bytes outside quotes are added to it.
    """
    cdef int64_t size = text.shape[0], count = 0, stray_quote = -1
    cdef int64_t position = 0, quote, close, newline, i
    cdef uint8_t after
    if size == 0:
        return count, stray_quote
    cdef const uint8_t* start = &text[0]
    with nogil:
        newline = find(start, 0, size, c'\n')
        while newline < size and count < ends.shape[0]:
            quote = find(start, position, newline, c'"')
            if count < counts.shape[0]:
                for i in range(position, quote):
                    counts[count] += text[i] == counted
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
                    stray_quote = quote
                    break
            if position > newline:
                newline = find(start, position, size, c'\n')
    return count, stray_quote


def count_keys(const uint8_t[::1] text):
    """Estimate how many different keys JSON text has, by marking their hashes in a table.

    A key is taken to be what is in quotes before a colon. Collisions make the count a little low,
    and it cannot pass the table's 65,536 slots.
    """
    cdef uint8_t[65536] seen
    cdef int64_t size = text.shape[0], count = 0, previous = 0, colon, i
    cdef uint32_t code
    if size == 0:
        return count
    cdef const uint8_t* start = &text[0]
    with nogil:
        memset(seen, 0, sizeof(seen))
        colon = find(start, 0, size, c':')
        while colon < size:
            i = colon - 1
            while i > previous and start[i] <= c' ':
                i -= 1
            if i > previous and start[i] == c'"':
                i -= 1
                code = 0
                while i > previous and (start[i] != c'"' or start[i - 1] == c'\\'):
                    code = 131 * code + start[i]
                    i -= 1
                code = <uint32_t>(code * 2654435761u) >> 16
                count += not seen[code]
                seen[code] = 1
                previous = colon
            colon = find(start, colon + 1, size, c':')
    return count
