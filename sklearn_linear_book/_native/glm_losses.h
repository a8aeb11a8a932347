/* One row's loss, with its slope and curvature in the score z. The formulas are those of
   the classes in _model/losses.py, _model/deviance.py and _model/families.py, which
   explain them. */
#ifndef LINEAR_BOOK_GLM_LOSSES_H
#define LINEAR_BOOK_GLM_LOSSES_H

#include <math.h>
#include <stddef.h>

#include "elementary.h"

typedef enum {
    LOGISTIC, BINOMIAL, GAUSSIAN, POISSON, GAMMA, TWEEDIE, NEGATIVE_BINOMIAL
} Formula;

typedef struct {
    double loss, slope, curvature;
} Term;

/* ln y, or 0 for y = 0, where the formulas multiply it by y. */
INLINE double log_of_target(double y) { return vector_log(y == 0 ? 1 : y); }

/* `odds_against` is exp(-|z|). */
INLINE Term logistic(double z, double y, double odds_against) {
    double miss = (z < 0 ? 0.0 : 1.0) - y;
    double p_other = odds_against / (1 + odds_against);
    Term term = {small_log1p(odds_against) + miss * z,
                 miss + (z < 0 ? p_other : -p_other), p_other * (1 - p_other)};
    return term;
}

INLINE Term binomial(double z, double y, double odds_against) {
    Term term = logistic(z, y, odds_against);
    term.loss += y * log_of_target(y) + (1 - y) * log_of_target(1 - y);
    return term;
}

INLINE Term gaussian(double z, double y) {
    Term term = {(z - y) * (z - y) / 2, z - y, 1};
    return term;
}

INLINE Term poisson(double z, double y) {
    double mean = vector_exp(z), error = mean - y, r = z - log_of_target(y);
    Term term = {error - (y == 0 ? 0 : y * r), error, mean};
    return term;
}

INLINE Term gamma_with_log(double z, double y) {
    double r = z - vector_log(y), ratio = y * vector_exp(-z);
    Term term = {r + vector_expm1(-r), 1 - ratio, ratio};
    return term;
}

/* For a power p strictly between 1 and 2. */
INLINE Term tweedie(double z, double y, double p) {
    double log_y = log_of_target(y), r = z - log_y;
    double rising = vector_exp((2 - p) * z), falling = y * vector_exp((1 - p) * z);
    double integral =
        vector_expm1((2 - p) * r) / (2 - p) - vector_expm1((1 - p) * r) / (1 - p);
    double half_deviance = vector_exp((2 - p) * log_y) * integral;
    falling = y == 0 ? 0 : falling;
    Term term = {y == 0 ? rising / (2 - p) : half_deviance, rising - falling,
                 (2 - p) * rising + (p - 1) * falling};
    return term;
}

/* ln((mu + theta) / (y + theta)) is taken as ln(1 + u) where mu is close to y, and else
   as a difference of logarithms, which cannot overflow. */
INLINE Term negative_binomial(double z, double y, double theta) {
    double log_theta = vector_log(theta), log_odds = z - log_theta;
    double odds_against = vector_exp(-fabs(log_odds));
    double u = (vector_exp(z) - y) / (y + theta), r = z - log_of_target(y);
    double far_off = (log_odds < 0 ? log_theta : z) + vector_log1p(odds_against) -
                     vector_log(y + theta);
    double close_by = vector_log1p(u);
    double log_ratio = fabs(u) < 0.5 ? close_by : far_off;
    double slope = log_odds < 0 ? theta * odds_against - y : theta - y * odds_against;
    double larger_share = 1 / (1 + odds_against);
    Term term = {(y + theta) * log_ratio - (y == 0 ? 0 : y * r), slope * larger_share,
                 (y + theta) * odds_against * larger_share * larger_share};
    return term;
}

/* A row without weight counts for nothing, even if its loss is infinite. */
#define FOR_EACH_ROW(formula)                                                          \
    SUM_IN_ANY_ORDER(losses, slopes)                                                   \
    for (int i = 0; i < n; i++) {                                                      \
        double loss = s[i] * formula.loss, slope = s[i] * formula.slope;               \
        h[i] = s[i] * formula.curvature;                                               \
        z[i] = s[i] == 0 ? 0 : slope;                                                  \
        losses += s[i] == 0 ? 0 : loss, slopes += z[i];                                \
    }                                                                                  \
    break

/* Replace n scores by their weighted slopes, and write the weighted curvatures of the
   rows that have a weight to h. The sums of the losses and slopes are added to `total`. */
VECTORISED(scores_to_slopes,
           (Formula formula, double parameter, int n, const double *RESTRICT y,
            const double *RESTRICT s, double *RESTRICT z, double *RESTRICT h,
            Term *total),
           (formula, parameter, n, y, s, z, h, total)) {
    double losses = 0, slopes = 0;
    /* The processor overlaps more rows in two short loops than in one long one. The
       first leaves the odds in h. */
    if (formula == LOGISTIC || formula == BINOMIAL)
        for (int i = 0; i < n; i++) h[i] = vector_exp(-fabs(z[i]));
    switch (formula) {
    case LOGISTIC: FOR_EACH_ROW(logistic(z[i], y[i], h[i]));
    case BINOMIAL: FOR_EACH_ROW(binomial(z[i], y[i], h[i]));
    case GAUSSIAN: FOR_EACH_ROW(gaussian(z[i], y[i]));
    case POISSON: FOR_EACH_ROW(poisson(z[i], y[i]));
    case GAMMA: FOR_EACH_ROW(gamma_with_log(z[i], y[i]));
    case TWEEDIE: FOR_EACH_ROW(tweedie(z[i], y[i], parameter));
    case NEGATIVE_BINOMIAL: FOR_EACH_ROW(negative_binomial(z[i], y[i], parameter));
    }
    total->loss += losses, total->slope += slopes;
}

/* The loop of `logistic_curvature` in glm_pass.pyx, where `share` is called `floor`. */
VECTORISED(logistic_curvatures,
           (ptrdiff_t n, const double *RESTRICT z, const double *RESTRICT y,
            const double *RESTRICT s, double share, double *RESTRICT h),
           (n, z, y, s, share, h)) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double odds_against = vector_exp(-fabs(z[i])), sum = 1 + odds_against;
        double own = odds_against / (sum * sum);
        double least = share * fabs((z[i] > 0 ? 1.0 : 0.0) - y[i]);
        h[i] = s[i] * (own < least ? least : own);
    }
}

/* A bound on the sum of loss(z) + loss*(u) - u z, where u is the slope plus `change`.

   No curvature h falls faster than by exp(-|t|) over a move t of the score. So with
   x = |change| / h, a row adds at most (1 + x) change^2 / 2h. The bound is infinite if
   some x is above `most`. A logit's row never adds more than chi-squared, change^2 / h,
   which allows any x towards even odds. The Gaussian curvature does not fall at all. */
VECTORISED(fenchel_gap_of_rows,
           (Formula formula, ptrdiff_t n, const double *z, const double *s,
            const double *h, const double *change, double most, double *out),
           (formula, n, z, s, h, change, most, out)) {
    double sum = 0, steepness = formula == GAUSSIAN ? 0 : 1;
    double inward_room = formula == LOGISTIC || formula == BINOMIAL ? 0.5 : -1;
    SUM_IN_ANY_ORDER(sum)
    for (ptrdiff_t i = 0; i < n; i++) {
        double move = change[i] / (h[i] + 1e-300), outward = z[i] < 0 ? -move : move;
        double x = steepness * fabs(move), factor = x < 1 ? (1 + x) / 2 : 1;
        double taken = fabs(change[i]) <= inward_room * s[i] ? outward : x;
        sum += taken <= most ? factor * change[i] * move : INFINITY;
    }
    *out = sum;
}

#endif
