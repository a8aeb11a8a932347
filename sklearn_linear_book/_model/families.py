"""Exponential families: what a GLM assumes about y, given its mean μ.

References
----------
* McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models, 2nd ed. Chapman &
  Hall, London.
* Jørgensen, B. (1987). Exponential dispersion models. Journal of the Royal Statistical
  Society, Series B 49, 127–162.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import betaln, exprel, gammaln, xlog1py, xlogy

from .._data.arrays import Array
from ..links import Link


class Family(ABC):
    # Where μ lies. For the Gaussian that holds only under a link that needs μ > 0.
    mean_range = (0.0, np.inf)

    @property
    def default_link(self) -> str:
        return "log"

    @property
    @abstractmethod
    def has_dispersion(self) -> bool:
        """Whether the variance has a factor φ to estimate; else that is 1."""

    @property
    @abstractmethod
    def target_range(self) -> str:
        """What `admits` accepts, in words for an error message."""

    @abstractmethod
    def admits(self, y: Array) -> Array:
        """Which targets are valid."""

    @abstractmethod
    def is_finite_at(self, mean: float, y: Array) -> Array:
        """Which targets keep a finite deviance at that end of `mean_range`."""

    @abstractmethod
    def error_and_variance(
        self, link: Link, eta: Array, y: Array
    ) -> tuple[Array, Array]:
        """μ − y and V(μ)."""

    @abstractmethod
    def half_deviance(self, link: Link, eta: Array, y: Array) -> Array:
        """∫ (t − y) / V(t) dt from y to μ; infinite where μ is out of range."""

    @abstractmethod
    def rounding(self, y: Array) -> Array:
        """The rounding error of `half_deviance` at μ = y: 1e-15 of its largest term."""

    @abstractmethod
    def saturated_log_likelihood(self, y: Array, s: Array, phi: float) -> float:
        """Σ s ln f(y) at μ = y, for `summary`. NaN where it has no closed form."""

    @abstractmethod
    def saturated_log_likelihood_of_means(
        self, y: Array, s: Array, phi: float
    ) -> float:
        """The same, where each y is the mean of s things."""


def _within_range(half_deviance: Array, mu: Array, y: Array) -> Array:
    """Infinite where the mean is not positive, unless both it and y are 0."""
    return np.where((mu > 0) | ((mu == 0) & (y == 0)), half_deviance, np.inf)


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance μ^power: 0 is Gaussian, 1 Poisson, 2 gamma, 3 inverse Gaussian."""

    power: float
    has_dispersion: bool = field(default=True, compare=False)

    @property
    def default_link(self) -> str:
        return "log" if self.power else "identity"

    @property
    def target_range(self) -> str:
        return "y > 0" if self.power >= 2 else "y >= 0" if self.power else "a finite y"

    def admits(self, y: Array) -> Array:
        return y > 0 if self.power >= 2 else y >= 0 if self.power else np.isfinite(y)

    def is_finite_at(self, mean: float, y: Array) -> Array:
        if mean == 0:
            return (y == 0) | (self.power == 0)
        return np.full(len(y), self.power > 2)

    def rounding(self, y: Array) -> Array:
        # The Gaussian's terms cancel before they are squared.
        return (1e-15 if self.power else 1e-28) * np.abs(y) ** (2 - self.power)

    def error_and_variance(
        self, link: Link, eta: Array, y: Array
    ) -> tuple[Array, Array]:
        mu = link.inverse(eta)
        return mu - y, mu**self.power

    def half_deviance(self, link: Link, eta: Array, y: Array) -> Array:
        mu = link.inverse(eta)
        if self.power == 0:
            return (y - mu) ** 2 / 2
        return _within_range(self.half_deviance_in_logs(np.log(mu), y), mu, y)

    def half_deviance_in_logs(self, log_mu: Array, y: Array) -> Array:
        """∫ (t − y) / t^p dt from y to μ, in a form that is smooth at p = 1 and 2."""
        p, is_zero = self.power, y == 0
        r = log_mu - np.log(y + is_zero)  # ln(μ / y)
        if p == 1:
            return np.exp(log_mu) - y - np.where(is_zero, 0.0, y * r)
        if p == 2:
            return r + np.expm1(-r)
        half = y ** (2 - p) * r * (exprel((2 - p) * r) - exprel((1 - p) * r))
        return np.where(is_zero, np.exp((2 - p) * log_mu) / (2 - p), half)

    def saturated_log_likelihood_of_means(
        self, y: Array, s: Array, phi: float
    ) -> float:
        if self.has_dispersion:
            return self.saturated_log_likelihood(y, np.ones(len(y)), phi / s)
        return self.saturated_log_likelihood(s * y, np.ones(len(y)), phi)

    def saturated_log_likelihood(self, y: Array, s: Array, phi: Any) -> float:
        if self.power == 1 and not self.has_dispersion:
            return float(s @ (xlogy(y, y) - y - gammaln(y + 1)))
        if self.power == 2:
            return float(s @ (-(np.log(phi) + 1) / phi - gammaln(1 / phi) - np.log(y)))
        if self.power in (0, 3):
            return float(-0.5 * s @ np.log(2 * np.pi * phi * y**self.power))
        return np.nan


@dataclass(frozen=True)
class Binomial(Family):
    """y is a share of successes, and the weight its number of trials."""

    target_range = "0 <= y <= 1"
    mean_range = (0.0, 1.0)
    default_link = "logit"
    has_dispersion = False

    def is_finite_at(self, mean: float, y: Array) -> Array:
        return y == mean

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def rounding(self, y: Array) -> Array:
        return np.full(len(y), 1e-15)

    def error_and_variance(
        self, link: Link, eta: Array, y: Array
    ) -> tuple[Array, Array]:
        mu, complement = link.inverse(eta), link.complement(eta)
        return mu * (1 - y) - complement * y, mu * complement

    def half_deviance(self, link: Link, eta: Array, y: Array) -> Array:
        mu, complement = link.inverse(eta), link.complement(eta)
        half = negative_entropy(y) - xlogy(y, mu) - xlogy(1 - y, complement)
        return np.where((mu >= 0) & (complement >= 0), half, np.inf)

    def saturated_log_likelihood(self, y: Array, s: Array, phi: float) -> float:
        ways = gammaln(s + 1) - gammaln(s * y + 1) - gammaln(s - s * y + 1)
        return float(ways.sum() + s @ negative_entropy(y))

    saturated_log_likelihood_of_means = saturated_log_likelihood


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts with the variance μ + μ²/θ."""

    theta: float
    target_range = "y >= 0"
    has_dispersion = False

    def is_finite_at(self, mean: float, y: Array) -> Array:
        return y == mean

    def admits(self, y: Array) -> Array:
        return y >= 0

    def rounding(self, y: Array) -> Array:
        return 1e-15 * np.abs(y)

    def error_and_variance(
        self, link: Link, eta: Array, y: Array
    ) -> tuple[Array, Array]:
        mu = link.inverse(eta)
        return mu - y, mu + mu**2 / self.theta

    def half_deviance(self, link: Link, eta: Array, y: Array) -> Array:
        mu = link.inverse(eta)
        return _within_range(self.half_deviance_in_logs(np.log(mu), y), mu, y)

    def half_deviance_in_logs(self, log_mu: Array, y: Array) -> Array:
        """y ln(y / μ) + (y + θ) ln((μ + θ) / (y + θ))."""
        theta, is_zero = self.theta, y == 0
        r = np.where(is_zero, 0.0, log_mu - np.log(y + is_zero))  # ln(μ / y)
        u = (np.exp(log_mu) - y) / (y + theta)
        far_off = np.logaddexp(log_mu, np.log(theta)) - np.log(y + theta)
        return (y + theta) * np.where(np.abs(u) < 0.5, np.log1p(u), far_off) - y * r

    def saturated_log_likelihood(self, y: Array, s: Array, phi: float) -> float:
        return float(s @ _log_probability_at_mean(y, self.theta))

    def saturated_log_likelihood_of_means(
        self, y: Array, s: Array, phi: float
    ) -> float:
        return float(_log_probability_at_mean(s * y, s * self.theta).sum())


def _log_probability_at_mean(y: Array, theta: Any) -> Array:
    ways = -betaln(theta, y + 1) - np.log(theta + y)
    return ways - xlog1py(theta, y / theta) + xlogy(y, y / (theta + y))


def negative_binomial(theta: float) -> Family:
    return NegativeBinomial(theta) if theta < np.inf else POISSON


def negative_entropy(y: Array) -> Array:
    return xlogy(y, y) + xlogy(1 - y, 1 - y)


POISSON = Tweedie(1, has_dispersion=False)
FAMILIES: dict[str, Family] = {
    "gaussian": Tweedie(0),
    "binomial": Binomial(),
    "poisson": POISSON,
    # It is the Poisson until the dispersion is estimated.
    "negative_binomial": POISSON,
    "gamma": Tweedie(2),
    "inverse_gaussian": Tweedie(3),
    "tweedie": Tweedie(1.5),
}
