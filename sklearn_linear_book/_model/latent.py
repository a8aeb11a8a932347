"""The distributions F behind the links of ordered classes, accurate in both tails.

Each density f is log-concave, which makes the cumulative link model's loss convex.

References
----------
* Pratt, J. W. (1981). Concavity of the log likelihood. Journal of the American
  Statistical Association 76, 103–106.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from .._data.arrays import Array
from ..links import BY_NAME, Link


def class_ends(z: Array) -> Array:
    """t_k − w·x for the scores z_k = w·x − t_k, with the outer ends.

    Class k lies between the columns k and k + 1.
    """
    return np.pad(-z, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))


class Latent(ABC):
    """Every method also takes infinite values, which stand for the outer ends."""

    link: Link  # F⁻¹

    @abstractmethod
    def log_tails(self, t: Array) -> tuple[Array, Array]:
        """ln F(t) and ln(1 − F(t))."""

    @abstractmethod
    def log_density(self, t: Array) -> Array:
        """ln f(t)."""

    @abstractmethod
    def decay(self, t: Array) -> Array:
        """−f′(t) / f(t)."""

    @np.errstate(all="ignore")
    def log_between(self, low: Array, high: Array) -> Array:
        """ln(F(high) − F(low)), from the thinner tail so that nothing cancels."""
        (to_low, from_low), (to_high, from_high) = map(self.log_tails, (low, high))
        is_upper = from_low < to_high
        outer = np.where(is_upper, from_low, to_high)
        ratio = np.where(is_upper, from_high, to_low) - outer
        # This is ln(1 − e^ratio), by the formula that keeps its digits on each side.
        rest = np.where(ratio > -1, np.log(-np.expm1(ratio)), np.log1p(-np.exp(ratio)))
        return np.where((high > low) & (outer > -np.inf), outer + rest, -np.inf)

    def log_chance_and_slopes(
        self, low: Array, high: Array
    ) -> tuple[Array, Array, Array]:
        """ln P for P = F(high) − F(low), and f / P at each of the two ends."""
        log_p = self.log_between(low, high)
        r_low, r_high = (np.exp(self.log_density(t) - log_p) for t in (low, high))
        return log_p, r_low, r_high

    def log_chances(self, ends: Array) -> Array:
        """ln P(y = k) for every class k, from `class_ends`."""
        return self.log_between(ends[:, :-1], ends[:, 1:])


@dataclass(frozen=True)
class Logistic(Latent):
    link = BY_NAME["logit"]

    def log_tails(self, t: Array) -> tuple[Array, Array]:
        of_likelier = -np.log1p(np.exp(-np.abs(t)))
        return of_likelier + np.minimum(t, 0.0), of_likelier - np.maximum(t, 0.0)

    def log_density(self, t: Array) -> Array:
        return -np.abs(t) - 2 * np.log1p(np.exp(-np.abs(t)))

    def decay(self, t: Array) -> Array:
        return np.tanh(t / 2)


@dataclass(frozen=True)
class Normal(Latent):
    link = BY_NAME["probit"]

    def log_tails(self, t: Array) -> tuple[Array, Array]:
        thin = log_ndtr(-np.abs(t))
        thick = np.log1p(-np.exp(thin))
        return np.where(t < 0, thin, thick), np.where(t < 0, thick, thin)

    def log_density(self, t: Array) -> Array:
        return -0.5 * (t * t + np.log(2 * np.pi))

    def decay(self, t: Array) -> Array:
        return t


@dataclass(frozen=True)
class LeastExtreme(Latent):
    """F(t) = 1 − exp(−eᵗ). Its model is that of proportional hazards."""

    link = BY_NAME["cloglog"]

    def log_tails(self, t: Array) -> tuple[Array, Array]:
        hazard = np.exp(t)
        below = np.where(t < 0, np.log(-np.expm1(-hazard)), np.log1p(-np.exp(-hazard)))
        # Far to the left F(t) equals eᵗ, which underflows although its logarithm is t.
        return np.where(t < -40, t, below), -hazard

    def log_density(self, t: Array) -> Array:
        t = np.minimum(t, 700.0)
        return t - np.exp(t)

    def decay(self, t: Array) -> Array:
        return np.expm1(np.minimum(t, 700.0))


LATENTS: dict[str, Latent] = {
    "logit": Logistic(),
    "probit": Normal(),
    "cloglog": LeastExtreme(),
}
