"""Row orders. NumPy's shuffle would cost a tenth of an epoch."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from .portable cimport prefetch
from .words cimport GOLDEN, mix


cdef inline void insert(int32_t* order, Py_ssize_t t, int32_t row, uint64_t seed) noexcept nogil:
    """Add a row to `t` shuffled ones: a step of Fisher and Yates, drawn from SplitMix64."""
    cdef uint64_t z = mix(seed + <uint64_t>t * GOLDEN)
    cdef Py_ssize_t other = <Py_ssize_t>(((z >> 32) * <uint64_t>(t + 1)) >> 32)
    order[t] = order[other]
    order[other] = row


def shuffle(int32_t[::1] order, uint64_t seed, Py_ssize_t start, Py_ssize_t stop):
    """Run steps `start` to `stop` of a shuffle."""
    cdef Py_ssize_t t
    with nogil:
        for t in range(start, stop):
            insert(&order[0], t, order[t], seed)


def list_extras(
    float[::1] smoothness, const int32_t[::1] firsts, Py_ssize_t length, double unit,
    int32_t[::1] extras,
):
    """List the rows that get extra updates: one for each `unit` of smoothness after the first.

    The rows are the `length` from each of `firsts`, and their smoothness becomes -1. Returns the
    list's size. The last eight of `extras` are scratch.
    """
    cdef Py_ssize_t run, i, k, m, count, size = 0, room = extras.shape[0] - 8
    cdef double wanted, per_unit = 1.0 / unit
    with nogil:
        for run in range(firsts.shape[0]):
            if run + 16 < firsts.shape[0]:
                prefetch(&smoothness[firsts[run + 16]])
            for i in range(firsts[run], min(firsts[run] + length, smoothness.shape[0])):
                wanted = min(smoothness[i] * per_unit - 0.5, <double>room)
                # Compared as whole numbers, for which the next row need not wait long.
                count = min(<Py_ssize_t>(wanted if wanted > -1 else 0), room - size)
                smoothness[i] = -1
                # Whole vectors, of which one nearly always does, so the loop can be predicted.
                for k in range(count // 8 + 1):
                    for m in range(8):
                        extras[size + 8 * k + m] = <int32_t>i
                size += count
    return size


def write_windows(
    const int32_t[::1] firsts, Py_ssize_t length, Py_ssize_t n_rows, const int32_t[::1] extras,
    int64_t window_runs, uint64_t seed, int32_t[::1] order,
):
    """Shuffle the rows of some runs at a time, with a share of the `extras`. Returns the size."""
    cdef int64_t window, k, i, t, size = 0, n_runs = firsts.shape[0], n_extras = extras.shape[0]
    cdef int64_t n_windows = (n_runs + window_runs - 1) // window_runs
    cdef uint64_t window_seed
    with nogil:
        for window in range(n_windows):
            t, window_seed = 0, seed + <uint64_t>size * GOLDEN
            for k in range(window * n_runs // n_windows, (window + 1) * n_runs // n_windows):
                for i in range(firsts[k], min(firsts[k] + length, n_rows)):
                    insert(&order[size], t, <int32_t>i, window_seed)
                    t += 1
            for k in range(window * n_extras // n_windows, (window + 1) * n_extras // n_windows):
                insert(&order[size], t, extras[k], window_seed)
                t += 1
            size += t
    return size
