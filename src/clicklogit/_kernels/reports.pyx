"""The scans for total lines that every file of clicks and impressions goes through."""

from libc.math cimport fmod
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "words.h" nogil:
    uint64_t digest "cl_digest"(const uint8_t* text, int64_t size, int64_t room)


cpdef enum:
    # The most levels of nested or repeated totals.
    MAX_DEPTH = 6


def hash_texts(const int64_t[::1] offsets, const uint8_t[::1] data, uint64_t[::1] keys):
    """A key for each cell of an Arrow array. It is never saved, so a quick hash will do."""
    cdef Py_ssize_t k
    cdef const uint8_t* text = &data[0]
    with nogil:
        for k in range(keys.shape[0]):
            keys[k] = digest(
                text + offsets[k], offsets[k + 1] - offsets[k], data.shape[0] - offsets[k]
            )


def find_heavy_values(
    const int32_t[:, :] codes,
    const double[::1] impressions,
    double[::1] sums,
    int32_t[::1] present,
    double[::1] least,
):
    """For each column of `codes`, write the impressions of its lightest heavy value, or else 0.

    A value is heavy if it has a small multiple of all lighter values' impressions, or outweighs one
    that has. So it is with `All`, whose lines count every row once or several times.

    `sums` and `present` are scratch, with an entry for each code. `sums` come and leave as zeros.
    """
    cdef Py_ssize_t column, line, k, n_present
    cdef int32_t code
    with nogil:
        for column in range(codes.shape[0]):
            n_present = 0
            for line in range(codes.shape[1]):
                if impressions[line] > 0:
                    code = codes[column, line]
                    if sums[code] == 0:
                        present[n_present] = code
                        n_present += 1
                    sums[code] += impressions[line]
            least[column] = least_heavy_sum(&sums[0], &present[0], n_present)
            for k in range(n_present):
                sums[present[k]] = 0


cdef double least_heavy_sum(
    const double* sums, const int32_t* present, Py_ssize_t n_present
) noexcept nogil:
    cdef double[MAX_DEPTH + 1] heaviest
    cdef double rest = 0
    cdef Py_ssize_t k, rank
    for rank in range(MAX_DEPTH + 1):
        heaviest[rank] = 0
    for k in range(n_present):
        rest += sums[present[k]]
        rank = MAX_DEPTH
        while rank > 0 and heaviest[rank - 1] < sums[present[k]]:
            heaviest[rank] = heaviest[rank - 1]
            rank -= 1
        heaviest[rank] = sums[present[k]]
    if heaviest[0] * (MAX_DEPTH + 1) < rest:
        return 0
    for rank in range(MAX_DEPTH):
        rest -= heaviest[rank]
        if 0 < heaviest[rank] <= MAX_DEPTH * rest and fmod(heaviest[rank], rest) == 0:
            return heaviest[rank]
    return 0


def cut_into_runs(const double[:, :] counts, int depth, int64_t[::1] totals):
    """List the totals from the last up, if all lines fall into runs that each end with their total.

    Returns their number, or else 0. `counts` has each line's impressions and clicks. The lines of a
    run add up to `depth` times its total: once as rows, and once more for each level of subtotals.
    """
    cdef Py_ssize_t line = counts.shape[0] - 1, n_totals = 0
    cdef double impressions = 0, clicks = 0
    with nogil:
        while line >= 0 and impressions == 0 and clicks == 0:
            totals[n_totals] = line
            n_totals += 1
            impressions, clicks = depth * counts[line, 0], depth * counts[line, 1]
            line -= 1
            while line >= 0 and (impressions > 0 or (impressions == 0 and clicks > 0)):
                impressions -= counts[line, 0]
                clicks -= counts[line, 1]
                line -= 1
    return n_totals if impressions == 0 and clicks == 0 else 0
