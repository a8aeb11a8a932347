/* The loops of sampled_blocks.pyx that must vectorise. */
#ifndef LINEAR_BOOK_SAMPLED_BLOCKS_H
#define LINEAR_BOOK_SAMPLED_BLOCKS_H

#include "compiler.h"
#include "strips.h"

/* out = scale x, for a row of a tile whose first strip starts at x. */
VECTORISED(gather_row,
           (const float *RESTRICT x, ptrdiff_t n_strips, float scale,
            float *RESTRICT out),
           (x, n_strips, scale, out)) {
    for (; n_strips--; x += TILE * STRIP, out += STRIP)
        FOR_LANES(j, STRIP) out[j] = scale * x[j];
}

/* Solves U'U x = x for each class. U has `side` rows of `width` entries. Only those
   right of its diagonal are not zero, since `pivots` holds the diagonal's inverses. The
   classes take each step together, so that none waits for its own last result. `own`
   is 1 if each class has its own U, and 0 if they all share one. */
WITH_WIDE_VECTORS(solve_triangles,
             (ptrdiff_t n_classes, ptrdiff_t own, ptrdiff_t side, ptrdiff_t width,
              const float *U, const float *pivots, float *x),
             (n_classes, own, side, width, U, pivots, x), {
    const ptrdiff_t n_vectors = width / FLOAT_LANES;
    for (ptrdiff_t j = 0; j < side; j++)
        for (ptrdiff_t k = 0; k < n_classes; k++) {
            const Floats *u = (const Floats *)(U + (own * k * side + j) * width);
            Floats *v = (Floats *)(x + k * width);
            float factor = x[k * width + j] * pivots[own * k * width + j];
            for (ptrdiff_t t = j / FLOAT_LANES; t < n_vectors; t++)
                v[t] -= factor * u[t];
        }
    for (ptrdiff_t j = side - 1; j >= 0; j--)
        for (ptrdiff_t k = 0; k < n_classes; k++) {
            const Floats *u = (const Floats *)(U + (own * k * side + j) * width);
            const Floats *v = (const Floats *)(x + k * width);
            Floats sums = {0};
            float pivot = pivots[own * k * width + j], sum = 0;
            for (ptrdiff_t t = j / FLOAT_LANES; t < n_vectors; t++)
                sums += u[t] * v[t];
            for (int lane = 0; lane < FLOAT_LANES; lane++) sum += ((float *)&sums)[lane];
            x[k * width + j] = (x[k * width + j] * pivot - sum) * pivot;
        }
})

#endif
