/* The products of a row-major X with three vectors, which read X once. BLAS would first
   copy X, and for so few vectors that takes longer than the products. */
#ifndef LINEAR_BOOK_FEW_SCORES_H
#define LINEAR_BOOK_FEW_SCORES_H

#include <stddef.h>

#include "compiler.h"

/* out[3 m + k] = rows[m] . W[k], for four rows and three vectors, all of the length n. */
WITH_VECTORS(four_by_three,
             (ptrdiff_t n, const double **rows, const double **W, double *out),
             (n, rows, W, out), {
    Vector sums[4][3] = {0};
    ptrdiff_t j = 0;
    for (; j + LANES <= n; j += LANES)
        for (int m = 0; m < 4; m++)
            for (int k = 0; k < 3; k++)
                sums[m][k] += *(const Vector *)(rows[m] + j) * *(const Vector *)(W[k] + j);
    for (int m = 0; m < 4; m++)
        for (int k = 0; k < 3; k++) {
            Vector lanes = sums[m][k];
            double sum = 0;
            for (int lane = 0; lane < LANES; lane++) sum += ((double *)&lanes)[lane];
            out[3 * m + k] = sum;
        }
    for (; j < n; j++)
        for (int m = 0; m < 4; m++)
            for (int k = 0; k < 3; k++) out[3 * m + k] += rows[m][j] * W[k][j];
})

#endif
