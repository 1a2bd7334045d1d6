/* A float for each fold of a cross-validation. Compilers do not reliably make one instruction of a
 * loop over them, so it is spelt as a vector where that is possible. */
#ifndef CLICKLOGIT_FOLDS_H
#define CLICKLOGIT_FOLDS_H

#define CL_FOLDS 8

#if defined(__GNUC__)

typedef float cl_folds __attribute__((vector_size(4 * CL_FOLDS), aligned(4), may_alias));
typedef int cl_masks __attribute__((vector_size(4 * CL_FOLDS)));

#define cl_same(value) ((float)(value) - (cl_folds){0})
#define cl_plus(a, b) ((a) + (b))
#define cl_minus(a, b) ((a) - (b))
#define cl_times(a, b) ((a) * (b))
#define cl_over(a, b) ((a) / (b))
#define cl_pick(mask, a, b) ((cl_folds)(((mask) & (cl_masks)(a)) | (~(mask) & (cl_masks)(b))))
#define cl_lesser(a, b) cl_pick((a) < (b), a, b)
#define cl_greater(a, b) cl_pick((a) > (b), a, b)

#else

typedef struct {
    float of[CL_FOLDS];
} cl_folds;

#define CL_EACH(name, parameters, value)                     \
    static inline cl_folds name parameters {                 \
        cl_folds result;                                     \
        for (int k = 0; k < CL_FOLDS; k++) result.of[k] = value; \
        return result;                                       \
    }
CL_EACH(cl_same, (float value), value)
CL_EACH(cl_plus, (cl_folds a, cl_folds b), a.of[k] + b.of[k])
CL_EACH(cl_minus, (cl_folds a, cl_folds b), a.of[k] - b.of[k])
CL_EACH(cl_times, (cl_folds a, cl_folds b), a.of[k] * b.of[k])
CL_EACH(cl_over, (cl_folds a, cl_folds b), a.of[k] / b.of[k])
CL_EACH(cl_lesser, (cl_folds a, cl_folds b), a.of[k] < b.of[k] ? a.of[k] : b.of[k])
CL_EACH(cl_greater, (cl_folds a, cl_folds b), a.of[k] > b.of[k] ? a.of[k] : b.of[k])

#endif
#endif
