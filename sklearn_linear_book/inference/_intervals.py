"""Intervals for the mean of y at new rows, and for a new y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import gen_batches

from .._data.arrays import Array, ArrayOrCSR, dense
from .._data.storage import as_matrix
from .._estimator.pipelines import transformed
from .._model.families import Tweedie
from .._validation.inputs import check_fitted_X, check_weights
from .._validation.labels import encode_as
from .._validation.offsets import refuse_offset
from ..glm import GeneralizedLinearModel
from ._assumptions import Assumptions
from ._estimate import Estimate
from ._information import BATCH_ENTRIES
from ._likelihood import Likelihood
from ._optimum import Optimum, moves_along
from ._response import Response


@dataclass(frozen=True)
class Predictor:
    """What a `Summary` keeps for its intervals. It holds no training rows."""

    steps: list[Any]
    origin: Array
    estimate: Estimate
    optimum: Optimum
    likelihood: Likelihood
    response: Response
    assumed: Assumptions
    dispersion: float
    classes: Array | None  # Only those that have weight.

    def interval(self, X: Any, kind: str, offset: Any, sample_weight: Any) -> Array:
        if kind not in ("mean", "observation"):
            raise ValueError(f'kind must be "mean" or "observation"; got {kind!r}.')
        if kind == "observation" and self.classes is not None:
            raise ValueError(
                'An observation is a class here, which has no interval. kind="mean" '
                "gives that of its probability."
            )
        if kind == "mean" and sample_weight is not None:
            raise ValueError(
                'Only kind="observation" depends on sample_weight. Drop it.'
            )
        if kind == "observation":
            self._require_variance(sample_weight)
        X, offset = self._design(X, offset)
        weight = check_weights(sample_weight, X.shape[0])
        beta = self.response.by_score(self.estimate.theta, X.shape[1] + 1)
        size = max(BATCH_ENTRIES // beta.size, 16)
        with np.errstate(all="ignore"):
            parts = [
                self._limits(X[rows], beta, offset[rows], weight[rows], kind)
                for rows in gen_batches(X.shape[0], size)
            ]
        return self._by_label(np.concatenate(parts))

    def _require_variance(self, sample_weight: Any) -> None:
        """Refuse where the assumptions leave the variance of a new y unknown."""
        assumed, family = self.assumed, self.likelihood.family
        if assumed.weights == "sampling" and sample_weight is not None:
            raise ValueError(
                "A survey weight says nothing about a row's variance. Drop "
                "sample_weight."
            )
        if (
            assumed.is_sandwich
            and assumed.dispersion == "auto"
            and not family.has_dispersion
        ):
            raise ValueError(
                "The interval of an observation rests on the variance of y, which a "
                'sandwich doubts. Call summary with dispersion="pearson", or a number.'
            )

    def _design(self, X: Any, offset: Any) -> tuple[ArrayOrCSR, Array]:
        *earlier, last = self.steps
        X = transformed(earlier, X)
        if isinstance(last, GeneralizedLinearModel):
            X, offset = last._split(X, offset)
        else:
            refuse_offset(last, offset)
            X = check_fitted_X(last, X)
        return X, np.zeros(X.shape[0]) if offset is None else offset

    def _limits(
        self, X: ArrayOrCSR, beta: Array, offset: Array, weight: Array, kind: str
    ) -> Array:
        X_hat = as_matrix(X).shifted(self.origin).with_ones().values
        z = X_hat @ beta + offset[:, None]
        if self.response.n_means(z.shape[1]) > 1:
            limits = self._of_probabilities(X_hat, z)
        elif kind == "mean":
            limits = self._of_mean(z, self.estimate.stderr(X_hat))
        else:
            limits = self._of_observation(z[:, 0], self.estimate.stderr(X_hat), weight)
        for directions in (
            self.optimum.aliased_directions,
            self.optimum.open_directions,
        ):
            by_column = self.response.by_score(directions, len(beta))
            limits[moves_along(X_hat, by_column)] = np.nan
        return limits

    def _of_mean(self, z: Array, stderr: Array) -> Array:
        """Wald's interval for the score, taken through the inverse link."""
        response, family = self.response, self.likelihood.family
        is_falling = response.slope(z)[:, 0] < 0
        reach = self.estimate.critical * stderr[:, None] * np.where(is_falling, -1, 1)
        lower, mean, upper = (response.mean(z + side * reach) for side in (-1, 0, 1))
        # Past a pole of the link, or past its domain, that side is open.
        lower = np.where(lower <= mean, lower, -np.inf)
        upper = np.where(upper >= mean, upper, np.inf)
        limits = np.where(np.isnan(reach), np.nan, np.hstack([lower, upper]))
        return limits if family == Tweedie(0) else limits.clip(*family.mean_range)

    def _of_probabilities(self, X_hat: ArrayOrCSR, z: Array) -> Array:
        """From Wald's interval for each class's log odds against all the others."""
        n_rows, n_classes = len(z), self.response.n_means(z.shape[1])
        X_hat = dense(X_hat)
        limits = np.empty((n_rows, n_classes, 2))
        for k in range(n_classes):
            log_odds, slope = self.response.log_odds(z, k)
            gradients = (X_hat[:, :, None] * slope[:, None, :]).reshape(n_rows, -1)
            stderr = self.estimate.stderr(self.response.in_theta(gradients))
            limits[:, k] = self.estimate.wald(log_odds, stderr)[2]
        return expit(limits)

    def _of_observation(self, eta: Array, stderr: Array, s: Array) -> Array:
        """Quantiles of the family, with the variance of y plus that of its mean."""
        likelihood, critical = self.likelihood, self.estimate.critical
        family, link = likelihood.family, likelihood.link
        mu = link.inverse(eta)
        variance = self.dispersion * family.error_and_variance(link, eta, mu)[1] / s
        variance += (link.inverse_derivative(eta) * stderr) ** 2
        if family == Tweedie(0):
            limits = mu[:, None] + np.outer(np.sqrt(variance), [-critical, critical])
            return np.exp(limits) if likelihood.is_logged else limits
        mu, variance, s = mu[:, None], variance[:, None], s[:, None]
        tails = (1 + self.estimate.level * np.array([-1, 1])) / 2
        # Whole numbers cannot vary by less than Poisson's or the binomial's do.
        counted = s if self.dispersion >= 1 else None
        return np.where(
            mu == 0, 0.0, _quantiles(likelihood, tails, mu, variance, counted)
        )

    def _by_label(self, limits: Array) -> Array:
        """The limits in the order of `classes_`. A class without weight gets zeros."""
        if self.classes is None:
            return limits
        labels = self.steps[-1].classes_
        if limits.ndim == 2:
            if len(labels) == 2:
                return limits
            pair = [1 - limits[:, ::-1], limits]
            limits = np.stack(pair[:: int(self.response.sign)], axis=1)
        wide = np.zeros((len(limits), len(labels), 2))
        wide[:, encode_as(self.classes, labels)] = limits
        return wide


def _quantiles(
    likelihood: Likelihood, tails: Array, mu: Array, variance: Array, s: Array | None
) -> Array:
    """Quantiles of a distribution like the family's, with that mean and variance.

    If s is given, y is the mean of s whole counts or trials, and is discrete.
    """
    from scipy import stats

    family = likelihood.family
    is_for_counts = likelihood.is_for_counts or family == Tweedie(1)
    if likelihood.is_for_shares:
        if s is None:
            size = np.maximum(mu * (1 - mu) / variance - 1, 1e-3)
            return stats.beta.ppf(tails, size * mu, size * (1 - mu))
        trials = np.maximum(np.round(s), 1)
        excess = variance * trials / (mu * (1 - mu)) - 1
        size = 1 / np.clip(excess / np.maximum(trials - 1, 1), 1e-8, 0.999) - 1
        return stats.betabinom.ppf(tails, trials, size * mu, size * (1 - mu)) / trials
    if is_for_counts and s is not None:
        p = np.minimum(mu / (s * variance), 1 - 1e-8)
        return stats.nbinom.ppf(tails, s * mu * p / (1 - p), p) / s
    if is_for_counts or family == Tweedie(2):
        return stats.gamma.ppf(tails, mu**2 / variance, scale=variance / mu)
    if family == Tweedie(3):
        return stats.invgauss.ppf(tails, variance / mu**2, scale=mu**3 / variance)
    raise ValueError(
        "A Tweedie distribution of this power has no quantiles in closed form. Use "
        'kind="mean", or model the number and the size of the events apart.'
    )
