/* How a softmax changes when its scores move by u, from the probabilities q to

       p_k = q_k e^(u_k) / (1 + S),   where S is the sum over k of q_k (e^(u_k) - 1).

   The loss then lies ln(1 + S) - q . u above its tangent, and its slope has changed by
   p - q. Written so, both are as precise for a tiny u as for a large one. */
#ifndef LINEAR_BOOK_SOFTMAX_CHANGE_H
#define LINEAR_BOOK_SOFTMAX_CHANGE_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "compiler.h"
#include "elementary.h"
#include "strips.h"

#define LARGEST_MOVE 60.f /* Its exponential is well within the range of float32. */

/* e^x - 1 = 2^n (e^r - 1) + (2^n - 1), where x = n ln 2 + r. */
INLINE float float_expm1(float x) {
    const float rounder = 12582912.f; /* It is to float32 what ROUNDER is to float64. */
    x = x < -20.f ? -20.f : x;
    x = x > LARGEST_MOVE ? LARGEST_MOVE : x;
    float rounded = x * 1.44269504f + rounder, n = rounded - rounder, power;
    float r = x - n * 0.693359375f + n * 2.12194440e-4f;
    float tail = 1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f)));
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power, &bits, sizeof power);
    return power * (r + r * r * (0.5f + r * tail)) + (power - 1);
}

/* ln(1 + x) by the series of artanh, as in `vector_log1p`. */
INLINE float float_log1p(float x) {
    const uint32_t least_m = 0x3f3504f3, one = 0x3f800000; /* 1 / sqrt 2, and 1 */
    float sum = 1 + x, m;
    uint32_t bits;
    memcpy(&bits, &sum, sizeof bits);
    uint32_t exponent = (bits + one - least_m) >> 23;
    bits += one - (exponent << 23);
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1), q = s * s;
    float series = s * (2 + q * (2 / 3.f + q * (2 / 5.f + q * (2 / 7.f))));
    return ((int32_t)exponent - 127) * 0.693147181f + series + (x - (sum - 1)) / sum;
}

/* The arrays of one tile. Those with a value for each class hold class after class. */
typedef struct {
    ptrdiff_t n_classes;
    ptrdiff_t n_scores; /* Only the last so many classes have slopes and shares. */
    const float *anchor;       /* q */
    const float *weight;       /* of each row */
    const float *length;       /* of each row, squared */
    const float *built_shares; /* the shares from which the class's block was built */
    float *shares;             /* Unless NULL, these become weight length p (1 - p). */
} SoftmaxTile;

/* Turns the moves into weight (p - q), and adds the rise above the tangent to `rise`.
   For each score, `sums` gets the sum of those slopes, of the shares, and of the
   shares' distances from the built ones. */
VECTORISED(moves_to_slopes,
           (const SoftmaxTile *tile, float *RESTRICT moves, double *RESTRICT rise,
            double *RESTRICT sums),
           (tile, moves, rise, sums)) {
    const ptrdiff_t n_classes = tile->n_classes, n_scores = tile->n_scores;
    const float *RESTRICT q = tile->anchor, *RESTRICT built = tile->built_shares;
    const float *RESTRICT weight = tile->weight, *RESTRICT length = tile->length;
    float *RESTRICT shares = tile->shares;
    float centre[TILE], top[TILE], mean[TILE], S[TILE], inverse[TILE];

    /* A softmax ignores a common move. Without their mean, the moves keep S >= 0. */
    FOR_LANES(i, TILE) centre[i] = mean[i] = S[i] = 0, top[i] = -FLT_MAX;
    for (ptrdiff_t k = 0; k < n_classes * TILE; k += TILE)
        FOR_LANES(i, TILE) {
            float u = moves[k + i], live = q[k + i] > 0 ? u : -FLT_MAX;
            centre[i] += q[k + i] * u;
            top[i] = live > top[i] ? live : top[i];
        }
    FOR_LANES(i, TILE) {
        float least = top[i] - LARGEST_MOVE;
        centre[i] = least > centre[i] ? least : centre[i];
    }
    for (ptrdiff_t k = 0; k < n_classes * TILE; k += TILE)
        FOR_LANES(i, TILE) {
            float u = moves[k + i] - centre[i], growth = float_expm1(u);
            mean[i] += q[k + i] * u;
            S[i] += q[k + i] * growth;
            moves[k + i] = growth;
        }

    float total = 0;
    SUM_IN_ANY_ORDER(total)
    for (int i = 0; i < TILE; i++) total += weight[i] * (float_log1p(S[i]) - mean[i]);
    *rise += total;

    FOR_LANES(i, TILE) inverse[i] = 1 / (1 + S[i]);
    q += (n_classes - n_scores) * TILE, moves += (n_classes - n_scores) * TILE;
    for (ptrdiff_t k = 0, first = 0; k < n_scores; k++, first += TILE) {
        float slopes = 0, curvature = 0, drift = 0, p[TILE];
        SUM_IN_ANY_ORDER(slopes)
        for (int i = 0; i < TILE; i++) {
            float change = q[first + i] * ((moves[first + i] - S[i]) * inverse[i]);
            p[i] = q[first + i] + change;
            moves[first + i] = weight[i] * change;
            slopes += moves[first + i];
        }
        sums[k] += slopes;
        if (!shares) continue;
        SUM_IN_ANY_ORDER(curvature, drift)
        for (int i = 0; i < TILE; i++) {
            float share = weight[i] * length[i] * fabsf(p[i] * (1 - p[i]));
            shares[first + i] = share;
            curvature += share;
            drift += fabsf(share - built[first + i]);
        }
        sums[n_scores + k] += curvature;
        sums[2 * n_scores + k] += drift;
    }
}

#endif
