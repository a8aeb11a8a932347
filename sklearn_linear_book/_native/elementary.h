/* The exponential and the logarithm without branches or calls, so that a loop over them
   vectorises. Each is within a few units of the last place, and passes NaN on. */
#ifndef LINEAR_BOOK_ELEMENTARY_H
#define LINEAR_BOOK_ELEMENTARY_H

#include <float.h>
#include <stdint.h>
#include <string.h>

#include "compiler.h"

/* ln 2 in two parts. The first is short, so that its multiples are exact. */
#define LN2_HIGH 6.93147180369123816490e-01
#define LN2_LOW 1.90821492927058770002e-10
/* Adding 1.5 * 2^52 rounds a number to a whole one, and leaves that in the low bits. */
#define ROUNDER 6755399441055744.0

INLINE uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* 2^k, for k rounded to a whole number. */
INLINE double power_of_two(double k) {
    return from_bits((bits_of(k + ROUNDER) + 1023) << 52);
}

/* e^r - 1 for |r| <= ln(2) / 2. Taylor's series is split into its even and odd terms,
   which the processor can sum side by side. */
INLINE double small_expm1(double r) {
    double q = r * r, even = 1.0 / 479001600, odd = 1.0 / 6227020800;
    even = even * q + 1.0 / 3628800, odd = odd * q + 1.0 / 39916800;
    even = even * q + 1.0 / 40320, odd = odd * q + 1.0 / 362880;
    even = even * q + 1.0 / 720, odd = odd * q + 1.0 / 5040;
    even = even * q + 1.0 / 24, odd = odd * q + 1.0 / 120;
    even = even * q + 1.0 / 2, odd = odd * q + 1.0 / 6;
    return r + q * (even + r * odd);
}

/* e^x = 2^k e^r, where x = k ln 2 + r. */
INLINE double vector_exp(double x) {
    x = x < -750 ? -750 : x;
    x = x > 750 ? 750 : x;
    double k = (x * 1.4426950408889634 + ROUNDER) - ROUNDER;
    double r = (x - k * LN2_HIGH) - k * LN2_LOW;
    /* With 2^k in two factors, the product overflows and underflows where e^x does. */
    double half = (0.5 * k + ROUNDER) - ROUNDER;
    return (1 + small_expm1(r)) * power_of_two(half) * power_of_two(k - half);
}

INLINE double vector_expm1(double x) {
    double near_zero = small_expm1(x), elsewhere = vector_exp(x) - 1;
    return x * x < 0.12 ? near_zero : elsewhere;
}

/* 2 artanh s - 2 s, for |s| <= 3 - sqrt(8). */
INLINE double artanh_rest(double s) {
    double q = s * s, qq = q * q, even = 2.0 / 19, odd = 2.0 / 21;
    even = even * qq + 2.0 / 15, odd = odd * qq + 2.0 / 17;
    even = even * qq + 2.0 / 11, odd = odd * qq + 2.0 / 13;
    even = even * qq + 2.0 / 7, odd = odd * qq + 2.0 / 9;
    even = even * qq + 2.0 / 3, odd = odd * qq + 2.0 / 5;
    return s * q * (even + q * odd);
}

/* ln x = k ln 2 + 2 artanh((m - 1) / (m + 1)), where x = 2^k m > 0 and m is near 1. */
INLINE double vector_log(double x) {
    const uint64_t least_m = bits_of(0.7071067811865476), one = bits_of(1.0);
    /* A subnormal number is scaled up by 2^54 first. */
    uint64_t bits = bits_of(x * (x < DBL_MIN ? 18014398509481984.0 : 1.0));
    uint64_t exponent = (bits + one - least_m) >> 52;
    double k = from_bits(bits_of(ROUNDER) + exponent) - ROUNDER;
    k -= x < DBL_MIN ? 1023.0 + 54 : 1023.0;
    double m = from_bits(bits + one - (exponent << 52));
    double s = (m - 1) / (m + 1);
    double result = k * LN2_HIGH + (2 * s + (artanh_rest(s) + k * LN2_LOW));
    return x <= DBL_MAX ? result : x;
}

/* ln(1 + u) for a finite u > -1. The second term restores what 1 + u rounds away. */
INLINE double vector_log1p(double u) {
    double sum = 1 + u;
    return vector_log(sum) + (u - (sum - 1)) / sum;
}

/* ln(1 + u) for u from 0 to 1, where k is 0 or 1 and 1 + u need not be formed. */
INLINE double small_log1p(double u) {
    double k = u > 0.41421356237309503 ? 1.0 : 0.0, s = (u - k) / (u + (2 + k));
    return k * (LN2_HIGH + LN2_LOW) + (2 * s + artanh_rest(s));
}

#endif
