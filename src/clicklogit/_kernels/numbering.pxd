# A table from 64-bit keys to numbers (linear probing), and rows that hold no column twice.

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

from .words cimport GOLDEN


cdef struct Slot:
    uint64_t key
    uint32_t number  # one more than the key's number, and 0 in an empty slot
    uint32_t count


cdef struct Table:
    Slot* slots
    uint64_t last  # the number of slots, a power of two, less 1


cdef inline Table view_table(const uint64_t[:, ::1] slots) noexcept:
    cdef Table table
    table.slots, table.last = <Slot*>&slots[0, 0], slots.shape[0] - 1
    return table


cdef inline uint64_t home(Table table, uint64_t key) noexcept nogil:
    """Where the search starts. Leading bits keep the slots' order when the table grows."""
    return (key * GOLDEN >> 32) * (table.last + 1) >> 32


cdef inline Slot* slot_of(Table table, uint64_t key) noexcept nogil:
    """The key's slot, or the empty one where it belongs."""
    cdef uint64_t at = home(table, key)
    while table.slots[at].key != key and table.slots[at].number:
        at = (at + 1) & table.last
    return table.slots + at


cdef inline Py_ssize_t without_repeats(
    int32_t* columns, Py_ssize_t size, uint16_t* stamps, Py_ssize_t n_stamps, uint16_t stamp
) noexcept nogil:
    """Drop a row's repeated columns, and return how many are left.

    A column can be a repeat only if its low bits already carry this row's stamp.
    """
    cdef Py_ssize_t k, earlier, left = 0
    cdef int32_t column
    for k in range(size):
        column = columns[left] = columns[k]
        earlier = left
        if stamps[column & (n_stamps - 1)] == stamp:
            earlier = 0
            while columns[earlier] != column:
                earlier += 1
        stamps[column & (n_stamps - 1)] = stamp
        left += earlier == left
    return left
