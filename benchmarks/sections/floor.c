/* The least that any stochastic epoch does: gather, sum and scatter a double for each non-zero. */
#include <stdint.h>

void epoch(int64_t n, const int64_t *order, const int64_t *indptr, const int32_t *indices,
           double *weights)
{
    for (int64_t k = 0; k < n; k++) {
        /* Without these, a shuffled epoch would wait for each row and be no floor. */
        if (k + 16 < n) {
            const int32_t *coming = indices + indptr[order[k + 8]];
            __builtin_prefetch(indptr + order[k + 16]);
            __builtin_prefetch(coming);
            __builtin_prefetch(coming + 16);
            __builtin_prefetch(coming + 32);
            __builtin_prefetch(coming + 38);
        }
        const int64_t start = indptr[order[k]], stop = indptr[order[k] + 1];
        double sum = 0;
        for (int64_t p = start; p < stop; p++)
            sum += weights[indices[p]];
        const double step = 1e-3 * (1 - sum);
        for (int64_t p = start; p < stop; p++)
            weights[indices[p]] += step;
    }
}
