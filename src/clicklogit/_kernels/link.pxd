# The sigmoid and the softmax, with their losses. Neither overflows for any finite score.

from libc.math cimport exp, fabs, log


cdef inline double log_one_plus(double x) noexcept nogil:
    """`log1p` at the cost of `log`. The second term restores what the sum rounds off."""
    cdef double total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total


cdef inline double sigmoid(double score, double target, double* loss) noexcept nogil:
    """Return the probability of a click, and write the log loss."""
    cdef double odds = exp(-fabs(score))
    # Written so that the large terms never cancel, and a tiny loss keeps its digits.
    loss[0] = log_one_plus(odds) + score * ((score > 0) - target)
    return max(odds, <double>(score > 0)) / (1.0 + odds)


cdef inline void both_sigmoids(double score, double* p) noexcept nogil:
    """Write the probabilities of no click and of a click, each to full precision."""
    cdef double odds = exp(-fabs(score)), likelier = 1.0 / (1.0 + odds)
    p[score > 0] = likelier
    p[not score > 0] = odds * likelier


cdef inline double link(double* scores, Py_ssize_t n_scores, double target) noexcept nogil:
    """Turn one row's scores into probabilities, in place, and return its log loss."""
    cdef Py_ssize_t c, best = 0
    cdef double loss, top, others = 0.0
    if n_scores == 1:
        scores[0] = sigmoid(scores[0], target, &loss)
        return loss
    for c in range(1, n_scores):
        if scores[c] > scores[best]:
            best = c
    top = scores[best]
    loss = top - scores[<Py_ssize_t>target]
    for c in range(n_scores):
        scores[c] = exp(scores[c] - top)
        others += scores[c] if c != best else 0.0
    top = 1.0 / (1.0 + others)
    for c in range(n_scores):
        scores[c] *= top
    return loss + log_one_plus(others)


cdef inline void apply_curvature(
    const double* p, double* change, Py_ssize_t n_scores
) noexcept nogil:
    """Turn a small change of the scores into the change of the probabilities `p`, in place."""
    cdef Py_ssize_t c
    cdef double mean = 0.0
    if n_scores == 1:
        change[0] *= p[0] * (1.0 - p[0])
        return
    for c in range(n_scores):
        mean += p[c] * change[c]
    for c in range(n_scores):
        change[c] = p[c] * (change[c] - mean)
