/* The multinomial loss of `MultinomialLoss.evaluate`, for a few rows at a time. */
#ifndef LINEAR_BOOK_SOFTMAX_LOSS_H
#define LINEAR_BOOK_SOFTMAX_LOSS_H

#include <stddef.h>

#include "compiler.h"
#include "elementary.h"

enum { SOFTMAX_ROWS = 128 };

/* z and `slopes` hold class after class, `stride` apart. The scores z become the
   probabilities, and the rows' weighted losses are added to `value`. */
VECTORISED(softmax_rows,
           (int n, ptrdiff_t n_classes, ptrdiff_t stride, const ptrdiff_t *RESTRICT y,
            const double *RESTRICT weight, double *RESTRICT z, double *RESTRICT slopes,
            double *RESTRICT value),
           (n, n_classes, stride, y, weight, z, slopes, value)) {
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
}

#endif
