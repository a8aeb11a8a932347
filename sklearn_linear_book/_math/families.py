"""Exponential families, and half their deviance as a loss in η = g(μ)."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import xlogy

from .._data.matrix import Array
from ..links import Link, Log, Logit
from .curvature import ScalarCurvature
from .losses import LogisticLoss, Loss


@dataclass(frozen=True)
class Tweedie:
    """Variance μ^power: 0 is Gaussian, 1 Poisson, 2 gamma, 3 inverse Gaussian."""

    power: float

    @property
    def target_range(self) -> str:
        return "y > 0" if self.power >= 2 else "y ≥ 0" if self.power else "a finite y"

    def admits(self, y: Array) -> Array:
        return y > 0 if self.power >= 2 else y >= 0 if self.power else np.isfinite(y)

    @property
    def rounding(self) -> float:
        """The deviance's rounding error at a perfect fit, over its terms' size."""
        return 1e-15 if self.power else 1e-28

    def term_size(self, y: Array) -> Array:
        return np.abs(y) ** (2 - self.power)

    def excess_and_variance(
        self, link: Link, eta: Array, y: Array
    ) -> tuple[Array, Array]:
        """μ − y and V(μ)."""
        mu = link.inverse(eta)
        return mu - y, mu**self.power

    def half_deviance(self, link: Link, eta: Array, y: Array) -> Array:
        mu, p = link.inverse(eta), self.power
        if p == 0:
            return (y - mu) ** 2 / 2
        if p == 1:
            half = xlogy(y, y / np.maximum(mu, 1e-300)) - y + mu
        elif p == 2:
            half = np.log(mu / y) + y / mu - 1
        else:
            half = y ** (2 - p) / ((1 - p) * (2 - p)) + mu ** (2 - p) / (2 - p)
            half -= y * np.maximum(mu, 1e-300) ** (1 - p) / (1 - p)
        return np.where((mu > 0) | ((mu == 0) & (y == 0)), half, np.inf)


@dataclass(frozen=True)
class Binomial:
    """y is a share of successes, and the weight its number of trials."""

    target_range = "0 ≤ y ≤ 1"
    rounding = 1e-15

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def term_size(self, y: Array) -> Array:
        return np.ones(len(y))

    def excess_and_variance(
        self, link: Link, eta: Array, y: Array
    ) -> tuple[Array, Array]:
        mu, complement = link.inverse(eta), link.complement(eta)
        return mu * (1 - y) - complement * y, mu * complement

    def half_deviance(self, link: Link, eta: Array, y: Array) -> Array:
        mu, complement = link.inverse(eta), link.complement(eta)
        half = _negative_entropy(y) - xlogy(y, mu) - xlogy(1 - y, complement)
        return np.where((mu >= 0) & (complement >= 0), half, np.inf)


Family: TypeAlias = Tweedie | Binomial


def _negative_entropy(y: Array) -> Array:
    return xlogy(y, y) + xlogy(1 - y, 1 - y)


@dataclass(frozen=True)
class DevianceLoss:
    """Any family with any link. Its curvature is the expected one: Fisher scoring."""

    family: Family
    link: Link
    n_outputs = 1

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        eta = z[:, 0]
        excess, variance = self.family.excess_and_variance(self.link, eta, y)
        slope = excess * _ratio(self.link.inverse_derivative(eta), variance)
        value = s @ self.family.half_deviance(self.link, eta, y)
        return float(value), (s * slope)[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        _, variance = self.family.excess_and_variance(self.link, z[:, 0], y)
        derivative = self.link.inverse_derivative(z[:, 0])
        return ScalarCurvature(s * derivative * _ratio(derivative, variance))


def _ratio(derivative: Array, variance: Array) -> Array:
    """Zero where both have underflowed, far out in a tail."""
    return np.divide(derivative, variance, where=variance > 0, out=0 * variance)


@dataclass(frozen=True)
class LogLinkLoss(DevianceLoss):
    """A power from 1 to 2 with the log link, whose true curvature is never negative."""

    family: Tweedie

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        mu, p = np.maximum(np.exp(z[:, 0]), 1e-300), self.family.power
        return ScalarCurvature(s * mu ** (1 - p) * ((2 - p) * mu + (p - 1) * y))


@dataclass(frozen=True)
class ShareLoss(LogisticLoss):
    """The logistic loss less its least value, for targets between 0 and 1."""

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        value, gradient = super().evaluate(z, y, s)
        return value + float(s @ _negative_entropy(y)), gradient


def half_deviance_loss(family: Family, link: Link) -> Loss:
    if isinstance(family, Binomial):
        return ShareLoss() if type(link) is Logit else DevianceLoss(family, link)
    if type(link) is Log and 1 <= family.power <= 2:
        return LogLinkLoss(family, link)
    return DevianceLoss(family, link)
