/* The functions of elementary.h, over an array and in place. */
#include <stddef.h>

#include "elementary.h"

VECTORISED(exp_in_place, (double *x, ptrdiff_t n), (x, n)) {
    for (ptrdiff_t i = 0; i < n; i++) x[i] = vector_exp(x[i]);
}

VECTORISED(log1p_in_place, (double *x, ptrdiff_t n), (x, n)) {
    for (ptrdiff_t i = 0; i < n; i++) x[i] = vector_log1p(x[i]);
}

/* tanh x = (1 - e^-2x) / (1 + e^-2x), which cannot overflow for x >= 0. */
VECTORISED(tanh_in_place, (double *x, ptrdiff_t n), (x, n)) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double e = vector_expm1(x[i] < 0 ? 2 * x[i] : -2 * x[i]);
        x[i] = (x[i] < 0 ? e : -e) / (2 + e);
    }
}
