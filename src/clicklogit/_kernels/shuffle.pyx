"""Row orders. NumPy's shuffle would cost a tenth of an epoch."""

from libc.stdint cimport int32_t, uint64_t


def shuffle(int32_t[::1] order, uint64_t seed, Py_ssize_t start, Py_ssize_t stop):
    """Run steps `start` to `stop` of a Fisher-Yates shuffle that draws from SplitMix64."""
    cdef Py_ssize_t t, other
    cdef uint64_t z
    with nogil:
        for t in range(start, stop):
            z = seed + <uint64_t>t * 0x9E3779B97F4A7C15ULL
            z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
            z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
            other = <Py_ssize_t>(((z >> 32) * <uint64_t>(t + 1)) >> 32)
            order[t], order[other] = order[other], order[t]
