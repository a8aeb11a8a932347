/* Products of a few rows with a float32 matrix that is stored in strips.

   A strip is STRIP adjacent columns, stored row after row, so a product reads it in one
   sweep. For up to a few dozen classes that is twice as quick as BLAS, which would copy
   the matrix into such a form on every call. */
#ifndef LINEAR_BOOK_STRIPS_H
#define LINEAR_BOOK_STRIPS_H

#include <stddef.h>

#include "compiler.h"

enum { STRIP = 16, TILE = 64 }; /* A tile is so many rows of X. */

/* A panel is one vector wide if that covers a strip, and else two. With at most twelve
   vectors in all, its sums stay in registers. */
#define PANEL_VECTORS (FLOAT_LANES < STRIP ? 2 : 1)
#define PANEL_ROWS (12 / PANEL_VECTORS)

/* M rows of A times one strip. */
#define ADD_PANEL(M)                                                                   \
    case M:                                                                            \
        if (M > PANEL_ROWS) break;                                                     \
        for (int lane = 0; lane < STRIP; lane += PANEL_VECTORS * FLOAT_LANES) {        \
            Floats left[M] = {0}, right[M] = {0};                                      \
            const float *a = A + k * a_stride, *b = B + lane;                          \
            for (ptrdiff_t t = 0; t < depth; t++, b += STRIP) {                        \
                PREFETCH(b + 64 * STRIP);                                              \
                for (int i = 0; i < M; i++) {                                          \
                    left[i] += a[i * a_stride + t] * ((const Floats *)b)[0];           \
                    if (PANEL_VECTORS == 2)                                            \
                        right[i] += a[i * a_stride + t] * ((const Floats *)b)[1];      \
                }                                                                      \
            }                                                                          \
            for (int i = 0; i < M; i++) {                                              \
                Floats *c = (Floats *)(C + (k + i) * c_stride + lane);                 \
                c[0] += left[i];                                                       \
                if (PANEL_VECTORS == 2) c[1] += right[i];                              \
            }                                                                          \
        }                                                                              \
        break;

/* C += A B. A has `n_rows` rows and `depth` columns, and B has `n_strips` strips. */
WITH_WIDE_VECTORS(add_strip_product,
                  (ptrdiff_t n_rows, ptrdiff_t depth, ptrdiff_t n_strips,
                   const float *A, ptrdiff_t a_stride, const float *B, float *C,
                   ptrdiff_t c_stride),
                  (n_rows, depth, n_strips, A, a_stride, B, C, c_stride), {
    for (; n_strips--; B += depth * STRIP, C += STRIP)
        for (ptrdiff_t k = 0, height; k < n_rows; k += height) {
            /* The panels are made alike, since a low one is inefficient. */
            ptrdiff_t rest = n_rows - k, n_panels = (rest - 1) / PANEL_ROWS + 1;
            height = (rest - 1) / n_panels + 1;
            switch (height) {
                ADD_PANEL(1) ADD_PANEL(2) ADD_PANEL(3) ADD_PANEL(4)
                ADD_PANEL(5) ADD_PANEL(6) ADD_PANEL(7) ADD_PANEL(8)
                ADD_PANEL(9) ADD_PANEL(10) ADD_PANEL(11) ADD_PANEL(12)
            }
        }
})

#endif
