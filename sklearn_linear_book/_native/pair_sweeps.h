/* The float32 loops of a sweep. Rows are padded with zeros to whole groups, so that no
   loop has a remainder. */
#include <stddef.h>

#include "compiler.h"

/* So many independent sums hide the latency of an addition. */
#define COLUMN_GROUP 32
#define CLASS_GROUP 8

/* The processor's own prefetcher takes over after the first few cache lines. */
INLINE void prefetch(const void *start, ptrdiff_t n_bytes) {
    for (ptrdiff_t j = 0; j < n_bytes && j < 512; j += 64)
        PREFETCH((const char *)start + j);
}

/* out[q] += x . W[classes[q]] for each q < n_pairs. */
VECTORISED(add_dots,
           (const float *x, const float *W, ptrdiff_t width, const int *classes,
            int n_pairs, double *out),
           (x, W, width, classes, n_pairs, out)) {
    for (int q = 0; q < n_pairs; q++) {
        const float *w = W + classes[q] * width;
        float a[8], b[8], c[8], d[8];
        FOR_LANES(l, 8) {
            a[l] = x[l] * w[l], b[l] = x[l + 8] * w[l + 8];
            c[l] = x[l + 16] * w[l + 16], d[l] = x[l + 24] * w[l + 24];
        }
        for (ptrdiff_t j = COLUMN_GROUP; j < width; j += COLUMN_GROUP)
            FOR_LANES(l, 8) {
                a[l] += x[j + l] * w[j + l];
                b[l] += x[j + l + 8] * w[j + l + 8];
                c[l] += x[j + l + 16] * w[j + l + 16];
                d[l] += x[j + l + 24] * w[j + l + 24];
            }
        FOR_LANES(l, 8) a[l] = (a[l] + b[l]) + (c[l] + d[l]);
        FOR_LANES(l, 4) b[l] = a[l] + a[l + 4];
        out[q] += (b[0] + b[2]) + (b[1] + b[3]);
    }
}

/* y += a x */
VECTORISED(add_multiple,
           (float a, const float *RESTRICT x, float *RESTRICT y, ptrdiff_t width),
           (a, x, y, width)) {
    for (ptrdiff_t j = 0; j < width; j += COLUMN_GROUP)
        for (int l = 0; l < COLUMN_GROUP; l++) y[j + l] += a * x[j + l];
}

/* The products of a sparse row with one group of classes. W is columns x classes. */
VECTORISED(sparse_dots,
           (const float *x, const int *columns, ptrdiff_t n, const float *W,
            ptrdiff_t width, float *RESTRICT out),
           (x, columns, n, W, width, out)) {
    float even[CLASS_GROUP] = {0}, odd[CLASS_GROUP] = {0};
    for (; n > 1; n -= 2, x += 2, columns += 2) {
        const float *first = W + columns[0] * width, *second = W + columns[1] * width;
        FOR_LANES(l, CLASS_GROUP) even[l] += x[0] * first[l];
        FOR_LANES(l, CLASS_GROUP) odd[l] += x[1] * second[l];
    }
    if (n)
        FOR_LANES(l, CLASS_GROUP) even[l] += x[0] * W[columns[0] * width + l];
    FOR_LANES(l, CLASS_GROUP) out[l] = even[l] + odd[l];
}

/* Adds steps[l] times a sparse row to the weights of each class l in one group. */
VECTORISED(sparse_add,
           (const float *RESTRICT x, const int *columns, ptrdiff_t n, float *RESTRICT W,
            ptrdiff_t width, const float *RESTRICT steps),
           (x, columns, n, W, width, steps)) {
    for (ptrdiff_t j = 0; j < n; j++) {
        float *w = W + columns[j] * width;
        FOR_LANES(l, CLASS_GROUP) w[l] += x[j] * steps[l];
    }
}

/* (now, before) <- (now + momentum (now - before), now) */
VECTORISED(extrapolate,
           (float momentum, float *RESTRICT now, float *RESTRICT before, ptrdiff_t n),
           (momentum, now, before, n)) {
    for (ptrdiff_t j = 0; j < n; j++) {
        float x = now[j];
        now[j] = x + momentum * (x - before[j]);
        before[j] = x;
    }
}
