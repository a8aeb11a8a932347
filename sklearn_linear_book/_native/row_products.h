#include <stddef.h>
#include <string.h>
#include "compiler.h"

/* The rows of beta are padded to a multiple of this length. */
enum { PADDING = 8 };

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* scores[i] = factor[i] (x_i, 1) beta, where `stride` is the length of a row of beta.
   A tile of four rows and two vectors stays in registers while it is summed. */
WITH_VECTORS(scores_by_tiles,
             (const double *X, const double *beta, const double *factor,
              ptrdiff_t n_rows, ptrdiff_t n_features, ptrdiff_t n_classes,
              ptrdiff_t stride, double *scores),
             (X, beta, factor, n_rows, n_features, n_classes, stride, scores), {
    const double *intercept = beta + n_features * stride;
    const double *end = scores + n_rows * n_classes;
    const ptrdiff_t width = 2 * LANES;
    for (ptrdiff_t i = 0; i < n_rows; i += 4) {
        ptrdiff_t row[4];
        for (int r = 0; r < 4; r++) row[r] = least(i + r, n_rows - 1);
        /* The last classes go first, as their padding spills into the next rows. */
        for (ptrdiff_t k = (n_classes - 1) / width * width; k >= 0; k -= width) {
            Vector tile[4][2] = {0};
            for (ptrdiff_t j = 0; j < n_features; j++)
                for (int r = 0; r < 4; r++)
                    for (int v = 0; v < 2; v++)
                        tile[r][v] += X[row[r] * n_features + j]
                                      * ((const Vector *)(beta + j * stride + k))[v];
            for (int r = 0; r < 4; r++) {
                double *target = scores + row[r] * n_classes + k, spare[PADDING];
                Vector *written = (Vector *)(end - target >= width ? target : spare);
                const Vector *b = (const Vector *)(intercept + k);
                for (int v = 0; v < 2; v++)
                    written[v] = factor[row[r]] * (tile[r][v] + b[v]);
                if (end - target < width)
                    memcpy(target, spare, (n_classes - k) * sizeof(double));
            }
        }
    }
})
