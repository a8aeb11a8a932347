#include <stddef.h>
#include "compiler.h"

/* Rows of X and of a Gram matrix are padded to a multiple of this length. */
enum { PADDING = 8 };

INLINE ptrdiff_t padded(ptrdiff_t length) {
    return (length + PADDING - 1) / PADDING * PADDING;
}

/* gram += sum of weight[m] x[m] x[m]', as a lower triangle that is stored row by row.
   A tile of four rows and two vectors stays in registers while it is summed. */
WITH_VECTORS(add_gram,
             (const double **x, const double *weight, ptrdiff_t n_rows, ptrdiff_t width,
              double *gram),
             (x, weight, n_rows, width, gram), {
    for (ptrdiff_t j = 0; j < width; gram += 4 * padded(j + 1), j += 4)
        for (ptrdiff_t h = 0; h < j + 4; h += 2 * LANES) {
            Vector tile[4][2] = {0};
            for (ptrdiff_t m = 0; m < n_rows; m++)
                for (int v = 0; v < 2; v++) {
                    Vector weighted = weight[m] * ((const Vector *)(x[m] + h))[v];
                    for (int r = 0; r < 4; r++) tile[r][v] += x[m][j + r] * weighted;
                }
            for (int r = 0; r < 4; r++)
                for (int v = 0; v < 2; v++)
                    ((Vector *)(gram + r * padded(j + 1) + h))[v] += tile[r][v];
        }
})
