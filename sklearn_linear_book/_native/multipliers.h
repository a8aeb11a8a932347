#include <stddef.h>
#include "compiler.h"

/* List the rows that are free, or whose projection of U + D is not on their vertex. */
VECTORISED(find_unsettled,
           (const double *U, const double *D, const ptrdiff_t *y,
            const ptrdiff_t *vertex, ptrdiff_t n_rows, ptrdiff_t n_classes,
            ptrdiff_t *rows, ptrdiff_t *n_found),
           (U, D, y, vertex, n_rows, n_classes, rows, n_found)) {
    ptrdiff_t n = 0;
    for (ptrdiff_t i = 0; i < n_rows; i++, U += n_classes, D += n_classes) {
        ptrdiff_t own = y[i], lead = vertex[i] < 0 ? own : vertex[i], n_rivals = -1;
        double tau = U[lead] + D[lead] - (lead != own);
        for (ptrdiff_t k = 0; k < n_classes; k++) n_rivals += U[k] + D[k] >= tau;
        n_rivals += (lead != own) & (U[own] + D[own] + 1 >= tau);
        rows[n] = i;
        n += (vertex[i] < 0) | (n_rivals != 0);
    }
    *n_found = n;
}
