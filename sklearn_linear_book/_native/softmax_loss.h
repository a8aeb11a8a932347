/* The multinomial loss of `MultinomialLoss.evaluate`, for a few rows at a time. */
#ifndef LINEAR_BOOK_SOFTMAX_LOSS_H
#define LINEAR_BOOK_SOFTMAX_LOSS_H

#include <stddef.h>

#include "compiler.h"
#include "elementary.h"
#include "strips.h"

enum { SOFTMAX_ROWS = 4 * TILE };

/* z and `slopes` hold class after class, SOFTMAX_ROWS apart. The scores z become the
   probabilities. The rows' weighted losses are added to `value`. Unless `tiles` is
   NULL, each class's slopes are added to `sums`, and `tiles` gets the probabilities,
   with zeros up to the end of a tile. */
VECTORISED(softmax_rows,
           (int n, ptrdiff_t n_classes, const ptrdiff_t *RESTRICT y,
            const double *RESTRICT weight, double *RESTRICT z, double *RESTRICT slopes,
            double *RESTRICT value, double *RESTRICT sums, float *RESTRICT tiles),
           (n, n_classes, y, weight, z, slopes, value, sums, tiles)) {
    const ptrdiff_t stride = SOFTMAX_ROWS;
    double top[SOFTMAX_ROWS], own[SOFTMAX_ROWS], others[SOFTMAX_ROWS];
    double inverse[SOFTMAX_ROWS], lead[SOFTMAX_ROWS], total = 0;
    for (int i = 0; i < n; i++) top[i] = z[i], others[i] = 0;
    for (ptrdiff_t k = stride; k < n_classes * stride; k += stride)
        for (int i = 0; i < n; i++) top[i] = z[k + i] > top[i] ? z[k + i] : top[i];
    for (int i = 0; i < n; i++) lead[i] = top[i] - z[y[i] * stride + i];
    for (ptrdiff_t k = 0; k < n_classes * stride; k += stride)
        for (int i = 0; i < n; i++) {
            /* Smaller odds change no sum, and would make slow subnormal products. */
            double x = z[k + i] - top[i];
            z[k + i] = vector_exp(x < -300 ? -300 : x);
        }
    /* The own class is left out of the sum, so that a small loss keeps its digits. */
    for (int i = 0; i < n; i++) own[i] = z[y[i] * stride + i], z[y[i] * stride + i] = 0;
    for (ptrdiff_t k = 0; k < n_classes * stride; k += stride)
        for (int i = 0; i < n; i++) others[i] += z[k + i];
    SUM_IN_ANY_ORDER(total)
    for (int i = 0; i < n; i++) {
        total += weight[i] * (vector_log1p(others[i] + (own[i] - 1)) + lead[i]);
        inverse[i] = 1 / (others[i] + own[i]);
    }
    *value += total;
    for (ptrdiff_t k = 0; k < n_classes * stride; k += stride)
        for (int i = 0; i < n; i++) {
            z[k + i] *= inverse[i];
            slopes[k + i] = weight[i] * z[k + i];
        }
    for (int i = 0; i < n; i++) {
        z[y[i] * stride + i] = own[i] * inverse[i];
        slopes[y[i] * stride + i] = -weight[i] * others[i] * inverse[i];
    }
    if (!tiles) return;
    for (ptrdiff_t k = 0; k < n_classes; k++, z += stride, slopes += stride) {
        double sum = 0;
        SUM_IN_ANY_ORDER(sum)
        for (int i = 0; i < n; i++) sum += slopes[i];
        sums[k] += sum;
        for (int i = n; i % TILE; i++) z[i] = 0;
        /* Tiny probabilities become zero, or their products would be subnormal. */
        for (int start = 0; start < n; start += TILE)
            FOR_LANES(i, TILE) {
                float p = (float)(z[start + i] > 1e-20 ? z[start + i] : 0);
                tiles[start * n_classes + k * TILE + i] = p;
            }
    }
}

#endif
