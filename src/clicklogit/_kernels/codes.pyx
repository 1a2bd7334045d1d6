"""Numbering keys as they are met, and writing rows of ones from those numbers."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from .numbering cimport Slot, Table, home, slot_of, view_table, without_repeats
from .portable cimport prefetch


cdef enum:
    AHEAD = 16
    TILE = 128  # rows whose indices stay in the fastest cache while each term adds its own


ctypedef fused Code:
    uint8_t
    uint16_t
    int32_t


cdef struct Term:  # a row of int64; an address is 0 where there is no such array
    int64_t codes
    int64_t itemsize
    int64_t indptr
    int64_t columns  # for each code, or else a code is its own column
    int64_t first


def number(
    uint64_t[:, ::1] slots, int64_t size, int64_t room, const uint64_t[::1] keys,
    int32_t[::1] codes, int32_t[::1] firsts,
):
    """Write the keys' numbers, going on from `size` for new ones, until `room` of those came.

    `firsts` gets the position of each new key. Return how many keys were read, and were new.
    """
    cdef Table table = view_table(slots)
    cdef Py_ssize_t i = 0, new = 0, n_keys = keys.shape[0]
    cdef Slot* slot
    with nogil:
        while i < n_keys and new < room:
            if i + AHEAD < n_keys:
                prefetch(table.slots + home(table, keys[i + AHEAD]))
            slot = slot_of(table, keys[i])
            if not slot.number:
                firsts[new] = <int32_t>i
                new += 1
                slot.key, slot.number = keys[i], <uint32_t>(size + new)
            slot.count += 1
            codes[i] = slot.number - 1
            i += 1
    return i, new


def move_slots(const uint64_t[:, ::1] old, uint64_t[:, ::1] slots):
    """Copy some of a table's slots into a larger table."""
    cdef Table table = view_table(slots)
    cdef const Slot* given = <const Slot*>&old[0, 0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(old.shape[0]):
            if given[i].number:
                slot_of(table, given[i].key)[0] = given[i]


def list_slots(const uint64_t[:, ::1] slots, uint64_t[::1] keys, int64_t[::1] counts):
    """Write each key, and how often it came, at its number."""
    cdef const Slot* given = <const Slot*>&slots[0, 0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(slots.shape[0]):
            if given[i].number:
                keys[given[i].number - 1] = given[i].key
                counts[given[i].number - 1] = given[i].count


cdef inline Py_ssize_t append(const Term* term, int64_t k, int32_t* out) noexcept nogil:
    cdef int32_t column
    if term.itemsize == 1:
        column = (<const uint8_t*>term.codes)[k]
    elif term.itemsize == 2:
        column = (<const uint16_t*>term.codes)[k]
    else:
        column = (<const int32_t*>term.codes)[k]
    if term.columns:
        column = (<const int32_t*>term.columns)[column]
    out[0] = <int32_t>(column + term.first)
    return column >= 0


cdef inline void write_term(
    const Code* codes, Term term, int32_t* out, Py_ssize_t n_rows, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i
    if term.columns:
        for i in range(n_rows):
            out[i * stride] = (<const int32_t*>term.columns)[codes[i]]
    else:
        for i in range(n_rows):
            out[i * stride] = <int32_t>(codes[i] + term.first)


def write_full_rows(
    const int64_t[:, ::1] terms, int32_t[::1] indices, Py_ssize_t start, Py_ssize_t stop
):
    """As `write_rows`, where each term gives each row one column of its own."""
    cdef Py_ssize_t t, n_rows, n_terms = terms.shape[0]
    cdef Term term
    cdef int32_t* out
    with nogil:
        while start < stop:
            n_rows = min(stop - start, TILE)
            for t in range(n_terms):
                term, out = (<const Term*>&terms[t, 0])[0], &indices[start * n_terms + t]
                if term.itemsize == 1:
                    write_term(<const uint8_t*>term.codes + start, term, out, n_rows, n_terms)
                elif term.itemsize == 2:
                    write_term(<const uint16_t*>term.codes + start, term, out, n_rows, n_terms)
                else:
                    write_term(<const int32_t*>term.codes + start, term, out, n_rows, n_terms)
            start += n_rows


def write_rows(
    const int64_t[:, ::1] terms, int64_t[::1] indptr, int32_t[::1] indices, uint16_t[::1] stamps,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Write CSR rows from `indptr[start]` on. With `stamps`, a column may come twice in a row."""
    cdef Py_ssize_t i, t, size
    cdef int64_t k
    cdef const Term* term
    cdef int32_t* row
    with nogil:
        for i in range(start, stop):
            row, size = &indices[indptr[i]], 0
            for t in range(terms.shape[0]):
                term = <const Term*>&terms[t, 0]
                if not term.indptr:
                    size += append(term, i, row + size)
                    continue
                for k in range((<int64_t*>term.indptr)[i], (<int64_t*>term.indptr)[i + 1]):
                    size += append(term, k, row + size)
            if stamps.shape[0]:
                size = without_repeats(row, size, &stamps[0], stamps.shape[0], <uint16_t>(i + 1))
            indptr[i + 1] = indptr[i] + size
