#include <stddef.h>
#include "compiler.h"

/* total += weight * values */
VECTORISED(add_multiple,
           (double *RESTRICT total, double weight, const double *RESTRICT values, ptrdiff_t n),
           (total, weight, values, n)) {
    for (ptrdiff_t h = 0; h < n; h++) total[h] += weight * values[h];
}

/* The lower triangle of (x, 1)(x, 1)', row by row. */
VECTORISED(packed_outer, (double *RESTRICT outer, const double *RESTRICT x, ptrdiff_t n),
           (outer, x, n)) {
    for (ptrdiff_t j = 0; j < n; outer += ++j)
        for (ptrdiff_t h = 0; h <= j; h++) outer[h] = x[j] * x[h];
    for (ptrdiff_t h = 0; h < n; h++) outer[h] = x[h];
    outer[n] = 1;
}
