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

/* The same for four dense columns at once. A long v does not stay in the nearest cache,
   and this reads it a quarter as often. */
VECTORISED(dot_four,
           (ptrdiff_t n, const double *const *columns, const double *v, double *out),
           (n, columns, v, out)) {
    const double *a = columns[0], *b = columns[1], *c = columns[2], *d = columns[3];
    double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    SUM_IN_ANY_ORDER(s0, s1, s2, s3)
    for (ptrdiff_t i = 0; i < n; i++)
        s0 += a[i] * v[i], s1 += b[i] * v[i], s2 += c[i] * v[i], s3 += d[i] * v[i];
    out[0] = s0, out[1] = s1, out[2] = s2, out[3] = s3;
}

VECTORISED(add_four,
           (ptrdiff_t n, const double *t, const double *const *columns,
            double *RESTRICT v),
           (n, t, columns, v)) {
    const double *a = columns[0], *b = columns[1], *c = columns[2], *d = columns[3];
    double t0 = t[0], t1 = t[1], t2 = t[2], t3 = t[3];
    for (ptrdiff_t i = 0; i < n; i++)
        v[i] += t0 * a[i] + t1 * b[i] + t2 * c[i] + t3 * d[i];
}

/* v += t last, and then column . v, for two dense columns. */
WITH_WIDE_VECTORS(add_then_dot,
             (ptrdiff_t n, float t, const float *last, const float *a, float *v,
              double *out),
             (n, t, last, a, v, out), {
    Floats sums[4] = {0};
    ptrdiff_t i = 0;
    for (; i + 4 * FLOAT_LANES <= n; i += 4 * FLOAT_LANES)
        for (int k = 0; k < 4; k++) {
            ptrdiff_t at = i + k * FLOAT_LANES;
            Floats moved = *(Floats *)(v + at) + t * *(const Floats *)(last + at);
            *(Floats *)(v + at) = moved;
            sums[k] += moved * *(const Floats *)(a + at);
        }
    Floats all = sums[0] + sums[1] + sums[2] + sums[3];
    float sum = 0;
    for (int lane = 0; lane < FLOAT_LANES; lane++) sum += ((float *)&all)[lane];
    for (; i < n; i++) v[i] += t * last[i], sum += v[i] * a[i];
    *out = sum;
})

/* The addition v += t column, of a dense column, which waits for the next product with
   v. One loop for both takes half the time, as it works while it waits for memory. */
typedef struct {
    ptrdiff_t n; /* 0 if nothing waits */
    float t, *v;
    const float *column;
} Deferred;

INLINE void settle(Deferred *d) {
    if (d->n) dense_add_float(d->n, d->t, d->column, d->v);
    d->n = 0;
}

INLINE void add_later(Deferred *d, ptrdiff_t n, float t, const float *a,
                      const int32_t *rows, float *v) {
    settle(d);
    if (rows)
        add_float(n, t, a, rows, v);
    else
        d->n = n, d->t = t, d->column = a, d->v = v;
}

INLINE double dot_after(Deferred *d, ptrdiff_t n, const float *a, const int32_t *rows,
                        float *v) {
    double sum;
    if (rows || !d->n || v != d->v) return settle(d), dot_float(n, a, rows, v);
    add_then_dot(n, d->t, d->column, a, v, &sum);
    d->n = 0;
    return sum;
}

enum { SPREAD = 4 };

/* out = column' V, for a sparse column and a row-major V of the width SPREAD. */
WITH_VECTORS(dot_spread,
             (ptrdiff_t n, const double *a, const int32_t *rows, const double *V,
              double *out),
             (n, a, rows, V, out), {
    Vector sums[4][SPREAD] = {0};
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4)
        for (int m = 0; m < 4; m++)
            for (int k = 0; k < SPREAD / LANES; k++)
                sums[m][k] +=
                    a[i + m] * ((const Vector *)(V + (ptrdiff_t)rows[i + m] * SPREAD))[k];
    for (; i < n; i++)
        for (int k = 0; k < SPREAD / LANES; k++)
            sums[0][k] += a[i] * ((const Vector *)(V + (ptrdiff_t)rows[i] * SPREAD))[k];
    for (int k = 0; k < SPREAD / LANES; k++)
        ((Vector *)out)[k] = sums[0][k] + sums[1][k] + sums[2][k] + sums[3][k];
})

/* out += column' V, for a sparse column and a row-major V of that width. */
VECTORISED(add_rows,
           (ptrdiff_t n, const double *a, const int32_t *rows, ptrdiff_t width,
            const double *RESTRICT V, double *RESTRICT out),
           (n, a, rows, width, V, out)) {
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t k = 0; k < width; k++) out[k] += a[i] * V[rows[i] * width + k];
}

/* out = column * factor, rounded to float32, for a dense column; and the sum of
   column * factor * factor. */
VECTORISED(scale_column,
           (ptrdiff_t n, const double *a, const double *factor, float *RESTRICT out,
            double *total),
           (n, a, factor, out, total)) {
    double sum = 0;
    SUM_IN_ANY_ORDER(sum)
    for (ptrdiff_t i = 0; i < n; i++) {
        out[i] = (float)(a[i] * factor[i]);
        sum += a[i] * factor[i] * factor[i];
    }
    *total = sum;
}

/* out = the sum of three vectors, each times its share. */
VECTORISED(blend,
           (ptrdiff_t n, const double *shares, const double *const *vectors,
            double *RESTRICT out),
           (n, shares, vectors, out)) {
    const double *x = vectors[0], *y = vectors[1], *z = vectors[2];
    double a = shares[0], b = shares[1], c = shares[2];
    for (ptrdiff_t i = 0; i < n; i++) out[i] = a * x[i] + b * y[i] + c * z[i];
}

/* u = r + w (z - z0), where r is the blend of three `slopes` and z0 that of `scores`. */
VECTORISED(model_slopes,
           (ptrdiff_t n, const double *shares, const double *const *slopes,
            const double *const *scores, const double *w, const double *z,
            double *RESTRICT u),
           (n, shares, slopes, scores, w, z, u)) {
    const double *r1 = slopes[0], *r2 = slopes[1], *r3 = slopes[2];
    const double *z1 = scores[0], *z2 = scores[1], *z3 = scores[2];
    double a = shares[0], b = shares[1], c = shares[2];
    for (ptrdiff_t i = 0; i < n; i++)
        u[i] = a * r1[i] + b * r2[i] + c * r3[i] +
               w[i] * (z[i] - (a * z1[i] + b * z2[i] + c * z3[i]));
}

#endif
