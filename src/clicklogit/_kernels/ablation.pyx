"""A term's part of the held-out scores, and how far the loss would rise without it."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .elementary cimport bounded_exp, log_of_positive
from .portable cimport wide_void

cdef enum:
    # Whole rows, for any number of copies up to six.
    CHUNK = 120
    # So many sums for each stratum take turns, so that an addition need not wait for the last.
    TURNS = 4

N_TURNS = TURNS


def write_scores(
    const int32_t[::1] codes,
    const int64_t[::1] indptr,
    const float[:, ::1] weights,
    const Py_ssize_t[::1] folds,
    float[::1] scores,
):
    """Sum the weights of each row's codes in its fold. Without `indptr` a row has one code."""
    cdef Py_ssize_t i, k
    cdef bint is_list = indptr is not None
    with nogil:
        for i in range(scores.shape[0]):
            if not is_list:
                scores[i] = weights[codes[i], folds[i]]
                continue
            scores[i] = 0
            for k in range(indptr[i], indptr[i + 1]):
                scores[i] += weights[codes[k], folds[i]]


def sum_strata(const Py_ssize_t[::1] strata, const float[::1] values, double[:, ::1] sums):
    """Add each row's value to one of the `N_TURNS` sums of its stratum."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(strata.shape[0]):
            sums[i % TURNS, strata[i]] += values[i]


cdef wide_void _sum_loss_changes(
    const float* p,
    const float* targets,
    const float* weights,
    const float* shifts,
    Py_ssize_t n_rows,
    Py_ssize_t copies,
    double* sums,
) noexcept nogil:
    cdef double[CHUNK] growth
    cdef double total
    cdef Py_ssize_t chunk, first, size, m, c, row
    for chunk in range((n_rows + CHUNK - 1) // CHUNK):
        first = chunk * CHUNK
        size = min(n_rows - first, <Py_ssize_t>CHUNK)
        for m in range(size):
            growth[m] = p[first + m] * (bounded_exp(shifts[first + m]) - 1.0)
            sums[m] -= weights[first + m] * targets[first + m] * shifts[first + m]
        for row in range(size // copies if copies > 1 else 0):
            total = 0.0
            for c in range(copies):
                total += growth[row * copies + c]
                growth[row * copies + c] = 0.0
            growth[row * copies] = total
        for m in range(size):
            sums[m] += weights[first + m] * log_of_positive(max(1.0 + growth[m], 1e-15))


def sum_loss_changes(
    const float[::1] p,
    const float[::1] targets,
    const float[::1] weights,
    const float[::1] shifts,
    Py_ssize_t copies,
):
    """How far the loss rises when the scores behind the probabilities `p` move by `shifts`.

    For a row that is `log(1 + sum(p * (exp(shift) - 1))) - sum(target * shift)`, summed over the
    `copies` that share its softmax. The shifts are under 700 in size.
    """
    cdef double[CHUNK] sums
    memset(sums, 0, sizeof(sums))
    with nogil:
        _sum_loss_changes(&p[0], &targets[0], &weights[0], &shifts[0], p.shape[0], copies, sums)
    return sum(sums)
