/* Products of a few rows with a float32 matrix that is stored in strips.

   A strip is STRIP adjacent columns, stored row after row, so a product reads it in one
   sweep. For up to a few dozen classes that is twice as quick as BLAS, which would copy
   the matrix into such a form on every call. */
#ifndef LINEAR_BOOK_STRIPS_H
#define LINEAR_BOOK_STRIPS_H

#include <stddef.h>

#include "compiler.h"

enum { STRIP = 16, TILE = 64 }; /* A tile is so many rows of X. */

/* M rows of A times one strip. With M at most 6, all the sums stay in registers. */
#define ADD_PANEL(M)                                                                   \
    case M:                                                                            \
        for (int lane = 0; lane < STRIP; lane += 2 * FLOAT_LANES) {                    \
            Floats left[M] = {0}, right[M] = {0};                                      \
            const float *a = A + k * a_stride, *b = B + lane;                          \
            for (ptrdiff_t t = 0; t < depth; t++, b += STRIP) {                        \
                PREFETCH(b + 64 * STRIP);                                              \
                for (int i = 0; i < M; i++) {                                          \
                    left[i] += a[i * a_stride + t] * ((const Floats *)b)[0];           \
                    right[i] += a[i * a_stride + t] * ((const Floats *)b)[1];          \
                }                                                                      \
            }                                                                          \
            for (int i = 0; i < M; i++) {                                              \
                Floats *c = (Floats *)(C + (k + i) * c_stride + lane);                 \
                c[0] += left[i], c[1] += right[i];                                     \
            }                                                                          \
        }                                                                              \
        break;

/* C += A B. A has `n_rows` rows and `depth` columns, and B has `n_strips` strips. */
WITH_VECTORS(add_strip_product,
             (ptrdiff_t n_rows, ptrdiff_t depth, ptrdiff_t n_strips, const float *A,
              ptrdiff_t a_stride, const float *B, float *C, ptrdiff_t c_stride),
             (n_rows, depth, n_strips, A, a_stride, B, C, c_stride), {
    for (; n_strips--; B += depth * STRIP, C += STRIP)
        for (ptrdiff_t k = 0, height; k < n_rows; k += height) {
            /* The last two panels are made alike, since a low one is inefficient. */
            ptrdiff_t rest = n_rows - k;
            height = rest > 10 ? 6 : rest > 6 ? (rest + 1) / 2 : rest;
            switch (height) {
                ADD_PANEL(1) ADD_PANEL(2) ADD_PANEL(3)
                ADD_PANEL(4) ADD_PANEL(5) ADD_PANEL(6)
            }
        }
})

#endif
