/* A matrix with one byte for each entry. A word holds four rows of one column. */
#ifndef LINEAR_BOOK_BYTE_MATRIX_H
#define LINEAR_BOOK_BYTE_MATRIX_H

#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

VECTORISED(widen_range,
           (ptrdiff_t n, const double *x, double *RESTRICT low, double *RESTRICT high),
           (n, x, low, high)) {
    for (ptrdiff_t j = 0; j < n; j++) {
        low[j] = x[j] < low[j] ? x[j] : low[j];
        high[j] = x[j] > high[j] ? x[j] : high[j];
    }
}

/* Round (x - low) * scale, which is in [0, 255], into the byte at that shift. */
VECTORISED(round_row,
           (ptrdiff_t n, const double *x, const double *low, const double *scale,
            int shift, uint32_t *RESTRICT words),
           (n, x, low, scale, shift, words)) {
    for (ptrdiff_t j = 0; j < n; j++)
        words[j] |= (uint32_t)(int32_t)((x[j] - low[j]) * scale[j] + 0.5) << shift;
}

/* The dot product of a word's four bytes with r. The middle bytes are only masked, and
   r is divided to make up for their place, which spares two shifts. */
INLINE float word_times(uint32_t word, const float *r) {
    return r[0] * (float)(int32_t)(word & 0xff) +
           r[1] / 0x100 * (float)(int32_t)(word & 0xff00) +
           r[2] / 0x10000 * (float)(int32_t)(word & 0xff0000) +
           r[3] * (float)(int32_t)(word >> 24);
}

/* out += r' Q, for four rows of words that are `step` rows apart. Memory delivers
   four distant streams much faster than one. */
VECTORISED(add_four_word_rows,
           (ptrdiff_t n, ptrdiff_t step, const uint32_t *words, const float *RESTRICT r,
            float *RESTRICT out),
           (n, step, words, r, out)) {
    for (ptrdiff_t j = 0; j < n; j++) {
        float sum = 0;
        for (int k = 0; k < 4; k++)
            sum += word_times(words[k * step * n + j], r + 4 * k * step);
        out[j] += sum;
    }
}

#endif
