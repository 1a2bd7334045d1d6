"""Hashes of rows, and of runs of them that are too unlikely to come twice by chance."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .rows cimport Csr, dense_value, value, view_matrix
from .words cimport GOLDEN, double_bits, mix


cdef enum:
    BITS_FIELD = 63  # an event's low bits, which say how many bits of chance it stands for
    ENOUGH_BITS = 64
    LONGEST = 512  # events in a run
    RECENT = 64  # events within which a repeated pattern stands for no chance
    N_SLOTS = 16384


# How many events before its last can affect a run.
REACH = LONGEST + RECENT + 2


cdef inline uint64_t rounded_bits(double number) noexcept nogil:
    """Alike whether a file held the number in single or in double precision."""
    return double_bits(<float>number + 0.0)


cdef inline uint64_t row_hash(Csr x, Py_ssize_t i) noexcept nogil:
    """A sum over the entries, so that their order does not matter. The usual loop vectorises."""
    cdef uint64_t total = 0
    cdef int64_t k
    cdef uint32_t column
    for k in range(x.indptr[i], x.indptr[i + 1]):
        column = x.indices[k]
        total += <uint64_t>(column + 0x9E3779B9U) * (column ^ 0x85EBCA6BU)
    if x.singles != NULL or x.doubles != NULL:
        for k in range(x.indptr[i], x.indptr[i + 1]):
            if <float>value(x, k) != 1:
                total += mix(rounded_bits(value(x, k)) + x.indices[k])
    for k in range(x.n_dense):
        total += mix(rounded_bits(dense_value(x, i, k)) + k)
    return total


def hash_rows(matrix, uint64_t[::1] hashes):
    cdef Csr x = view_matrix(matrix)
    cdef Py_ssize_t i
    with nogil:
        for i in range(hashes.shape[0]):
            hashes[i] = row_hash(x, i)


def hash_events(
    const uint64_t[::1] hashes, const double[::1] targets, const double[::1] weights,
    const int64_t[::1] rows, int64_t before, uint64_t[::1] events,
):
    """Hash each of `rows` with its distance from the one before, which starts as `before`.

    A distance of n binary digits is about one of 2^n that were as likely. `hashes` and `weights`
    may be None.
    """
    cdef Py_ssize_t k, i
    cdef uint64_t gap, key, bits
    cdef bint hashed = hashes is not None, weighted = weights is not None
    with nogil:
        for k in range(rows.shape[0]):
            i = rows[k]
            gap, before, bits = i - before, i, 1
            key = mix((hashes[i] if hashed else 0) + gap) + rounded_bits(targets[i])
            key = mix(key * GOLDEN + rounded_bits(weights[i] if weighted else 1.0))
            while gap >> bits:
                bits += 1
            events[k] = key & ~<uint64_t>BITS_FIELD | bits


def hash_runs(const uint64_t[::1] events, uint64_t[:, ::1] work, uint64_t[::1] hashes):
    """Hash the shortest run with `ENOUGH_BITS` that ends at each event; 0 if there is none.

    `work` has two rows, each one longer than `events`.
    """
    cdef int32_t[N_SLOTS] met
    cdef uint64_t[LONGEST + 1] powers
    cdef uint64_t* sums = &work[0, 0]
    cdef uint64_t* bits = &work[1, 0]
    cdef uint64_t pattern, last = 0, second_last = 0
    cdef Py_ssize_t k, slot, start = 0
    with nogil:
        for k in range(N_SLOTS):
            met[k] = -RECENT - 1
        powers[0], sums[0], bits[0] = 1, 0, 0
        for k in range(LONGEST):
            powers[k + 1] = powers[k] * GOLDEN
        for k in range(events.shape[0]):
            # Labels that follow a pattern, such as a click on the first of every list, are no luck.
            pattern = ((second_last * GOLDEN + last) * GOLDEN + events[k]) * GOLDEN
            slot, second_last, last = (pattern >> 32) % N_SLOTS, last, events[k]
            bits[k + 1] = bits[k] + (events[k] & BITS_FIELD) * (k - met[slot] > RECENT)
            sums[k + 1], met[slot] = sums[k] * GOLDEN + events[k], <int32_t>k
            while k - start >= LONGEST or bits[k + 1] - bits[start + 1] >= ENOUGH_BITS:
                start += 1
            hashes[k] = mix(sums[k + 1] - sums[start] * powers[k + 1 - start])
            if bits[k + 1] - bits[start] < ENOUGH_BITS:
                hashes[k] = 0
