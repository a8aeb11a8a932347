/* Loops along a row of a kernel, in both precisions. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "compiler.h"
#include "elementary.h"

/* y += a x */
VECTORISED(axpy32, (float a, const float *RESTRICT x, float *RESTRICT y, ptrdiff_t n),
           (a, x, y, n)) {
    for (ptrdiff_t j = 0; j < n; j++) y[j] += a * x[j];
}

VECTORISED(axpy64,
           (double a, const double *RESTRICT x, double *RESTRICT y, ptrdiff_t n),
           (a, x, y, n)) {
    for (ptrdiff_t j = 0; j < n; j++) y[j] += a * x[j];
}

/* p <- 2^min(p - left - right, 0), without a branch or a call, so that it vectorises.
   Adding 1.5 * 2^23 leaves the exponent's whole part in the low bits. A polynomial
   gives 2 to the fraction, and the whole part is added to that number's binary
   exponent. The result is at least 2^-60, as smaller values change no sum, and their
   products would be slow subnormal numbers. */
VECTORISED(rbf32,
           (float *RESTRICT p, float left, const float *RESTRICT right, ptrdiff_t n),
           (p, left, right, n)) {
    for (ptrdiff_t j = 0; j < n; j++) {
        float x = p[j] - (left + right[j]);
        x = x > -60.f ? x : -60.f;
        x = x < 0.f ? x : 0.f;
        float rounded = x + 12582912.f, f = x - (rounded - 12582912.f);
        float high = .00961806f + f * (.00134004f + f * .00015461f);
        float power =
            1.f + f * (.69314718f + f * (.24022650f + f * (.05550327f + f * high)));
        uint32_t whole, bits;
        memcpy(&whole, &rounded, sizeof whole);
        memcpy(&bits, &power, sizeof bits);
        bits += whole << 23;
        memcpy(p + j, &bits, sizeof bits);
    }
}

/* The same in float64. */
VECTORISED(rbf64,
           (double *RESTRICT p, double left, const double *RESTRICT right, ptrdiff_t n),
           (p, left, right, n)) {
    for (ptrdiff_t j = 0; j < n; j++) {
        double x = p[j] - (left + right[j]);
        x = x > -86. ? x : -86.;
        x = x < 0. ? x : 0.;
        double whole = (x + ROUNDER) - ROUNDER;
        double power = 1 + small_expm1((x - whole) * (LN2_HIGH + LN2_LOW));
        p[j] = power * power_of_two(whole);
    }
}
