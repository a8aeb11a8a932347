/* Loops over one column, which is either dense or a list of values with their rows. */
#ifndef LINEAR_BOOK_COLUMNS_H
#define LINEAR_BOOK_COLUMNS_H

#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

/* column . v, and v += t column. `rows` is NULL for a dense column. Each sum is split
   into four, since an addition must otherwise wait for the one before it. */
#define COLUMN_LOOPS(real)                                                             \
    VECTORISED(dense_dot_##real,                                                       \
               (ptrdiff_t n, const real *a, const real *v, double *out),               \
               (n, a, v, out)) {                                                       \
        ptrdiff_t q = n / 64 * 16;                                                     \
        real s0 = 0, s1 = 0, s2 = 0, s3 = 0, rest = 0;                                 \
        SUM_IN_ANY_ORDER(s0, s1, s2, s3)                                               \
        for (ptrdiff_t i = 0; i < q; i++) {                                            \
            s0 += a[i] * v[i], s1 += a[i + q] * v[i + q];                              \
            s2 += a[i + 2 * q] * v[i + 2 * q], s3 += a[i + 3 * q] * v[i + 3 * q];      \
        }                                                                              \
        SUM_IN_ANY_ORDER(rest)                                                         \
        for (ptrdiff_t i = 4 * q; i < n; i++) rest += a[i] * v[i];                     \
        *out = (double)s0 + s1 + s2 + s3 + rest;                                       \
    }                                                                                  \
    VECTORISED(dense_add_##real,                                                       \
               (ptrdiff_t n, real t, const real *RESTRICT a, real *RESTRICT v),        \
               (n, t, a, v)) {                                                         \
        for (ptrdiff_t i = 0; i < n; i++) v[i] += t * a[i];                            \
    }                                                                                  \
    INLINE double dot_##real(ptrdiff_t n, const real *a, const int32_t *rows,          \
                             const real *v) {                                          \
        double sum;                                                                    \
        if (!rows) return dense_dot_##real(n, a, v, &sum), sum;                        \
        real s0 = 0, s1 = 0, s2 = 0, s3 = 0;                                           \
        ptrdiff_t i = 0;                                                               \
        for (; i + 4 <= n; i += 4) {                                                   \
            s0 += a[i] * v[rows[i]], s1 += a[i + 1] * v[rows[i + 1]];                  \
            s2 += a[i + 2] * v[rows[i + 2]], s3 += a[i + 3] * v[rows[i + 3]];          \
        }                                                                              \
        for (; i < n; i++) s0 += a[i] * v[rows[i]];                                    \
        return (double)s0 + s1 + s2 + s3;                                              \
    }                                                                                  \
    INLINE void add_##real(ptrdiff_t n, real t, const real *RESTRICT a,                \
                           const int32_t *RESTRICT rows, real *RESTRICT v) {           \
        if (!rows)                                                                     \
            dense_add_##real(n, t, a, v);                                              \
        else                                                                           \
            for (ptrdiff_t i = 0; i < n; i++) v[rows[i]] += t * a[i];                  \
    }

COLUMN_LOOPS(float)
COLUMN_LOOPS(double)

/* out += column' V, for a sparse column and a row-major V of that width. */
VECTORISED(add_rows,
           (ptrdiff_t n, const double *a, const int32_t *rows, ptrdiff_t width,
            const double *RESTRICT V, double *RESTRICT out),
           (n, a, rows, width, V, out)) {
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t k = 0; k < width; k++) out[k] += a[i] * V[rows[i] * width + k];
}

/* out = column * factor, rounded to float32, for a dense column. */
VECTORISED(scale_column,
           (ptrdiff_t n, const double *a, const double *factor, float *RESTRICT out),
           (n, a, factor, out)) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = (float)(a[i] * factor[i]);
}

#endif
