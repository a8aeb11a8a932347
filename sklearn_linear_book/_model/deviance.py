"""Half a family's deviance, as a loss in η = g(μ)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import erfcx, expit, exprel, log_ndtr

from .._data.arrays import Array
from ..links import CLogLog, Identity, Link, Log, Logit, Probit
from .curvature import ScalarCurvature
from .families import Binomial, Family, NegativeBinomial, Tweedie, negative_entropy
from .losses import LEAST_CURVATURE, Edge, LogisticLoss, Loss


@dataclass(frozen=True)
class DevianceLoss(Loss):
    """Any family with any link. Its curvature is the expected one: Fisher scoring.

    That is IRLS's working weight, W = s (dμ/dη)² / V(μ).
    """

    family: Family
    link: Link

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        eta = z[:, 0]
        error, variance = self.family.error_and_variance(self.link, eta, y)
        slope = error * _ratio(self.link.inverse_derivative(eta), variance)
        value = s @ self.family.half_deviance(self.link, eta, y)
        return float(value), (s * slope)[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        _, variance = self.family.error_and_variance(self.link, z[:, 0], y)
        derivative = self.link.inverse_derivative(z[:, 0])
        return ScalarCurvature(s * derivative * _ratio(derivative, variance))

    @property
    def kernel_formula(self) -> tuple[str, float] | None:
        return ("gaussian", 0.0) if self.is_quadratic else None

    @property
    def is_quadratic(self) -> bool:
        return self == SQUARED_ERROR

    @property
    def has_exact_curvature(self) -> bool:
        return self.is_quadratic

    @property
    def is_canonical(self) -> bool:
        """Whether the observed curvature is known to equal the expected one."""
        return self.is_quadratic

    @cached_property
    def edges(self) -> list[Edge]:
        """The ends of the mean's range that the link reaches, and cannot pass."""
        edges = []
        for mean in self.family.mean_range:
            with np.errstate(all="ignore"):
                eta, inside = self.link.link(np.array([mean, 0.5]))
                inward = np.sign(inside - eta)
                beyond, y = np.array([eta - 1e-3 * inward]), np.array([min(mean, 1.0)])
                has_loss = np.isfinite(self.family.half_deviance(self.link, beyond, y))
            if np.isfinite(eta) and not has_loss:
                edges.append(Edge(eta, inward, partial(self.family.is_finite_at, mean)))
        return edges

    @property
    def nonconvex_power(self) -> float | None:
        if isinstance(self.family, Tweedie) and type(self.link) is Log:
            return None if 1 <= self.family.power <= 2 else self.family.power
        return None

    @property
    def can_separate(self) -> bool:
        ends = np.array([0.0, 1.0])
        return bool(self.open_sides(ends[self.family.admits(ends)]).any())

    def open_sides(self, y: Array) -> Array:
        """A side is open where the score would have to be infinite to match y."""
        with np.errstate(all="ignore"):
            eta = self.link.link(y)
        return np.where(np.isinf(eta), np.sign(eta), 0.0)[:, None]


SQUARED_ERROR = DevianceLoss(Tweedie(0), Identity())


def _ratio(derivative: Array, variance: Array) -> Array:
    """Their quotient, or zero far out in a tail, where both have underflowed."""
    return np.divide(derivative, variance, where=variance > 0, out=0 * variance)


class ConvexDevianceLoss(DevianceLoss):
    """A pair of family and link whose observed curvature is never negative.

    Newton's method can then take that curvature, and so converges quadratically.
    """

    @property
    def has_exact_curvature(self) -> bool:
        return True


@dataclass(frozen=True)
class LogLinkLoss(ConvexDevianceLoss):
    """A power from 1 to 2 with the log link."""

    family: Tweedie

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        rising, falling = self._slope_terms(z[:, 0], y)
        value = s @ self.family.half_deviance_in_logs(z[:, 0], y)
        return float(value), (s * (rising - falling))[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        (rising, falling), p = self._slope_terms(z[:, 0], y), self.family.power
        least = LEAST_CURVATURE * (rising + falling)
        return ScalarCurvature(
            s * np.maximum((2 - p) * rising + (p - 1) * falling, least)
        )

    @property
    def kernel_formula(self) -> tuple[str, float]:
        power = self.family.power
        return {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie"), power

    @property
    def is_canonical(self) -> bool:
        return self.family.power == 1

    def _slope_terms(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """μ^(2 − p) and y μ^(1 − p), from η since μ may underflow."""
        p = self.family.power
        if p == 1:
            return np.exp(eta), y
        return np.exp((2 - p) * eta), y * np.exp((1 - p) * eta * (y > 0))


@dataclass(frozen=True)
class NegativeBinomialLoss(ConvexDevianceLoss):
    """With the log link it is a logistic loss of y + θ trials, and so convex."""

    family: NegativeBinomial

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        value = s @ self.family.half_deviance_in_logs(z[:, 0], y)
        p, q = self._shares(z)
        return float(value), (s * (self.family.theta * p - y * q))[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        (p, q), theta = self._shares(z), self.family.theta
        least = LEAST_CURVATURE * (theta * p + y * q)
        return ScalarCurvature(s * np.maximum((y + theta) * p * q, least))

    @property
    def kernel_formula(self) -> tuple[str, float]:
        return "negative_binomial", self.family.theta

    def _shares(self, z: Array) -> tuple[Array, Array]:
        """μ / (μ + θ) and θ / (μ + θ)."""
        log_odds = z[:, 0] - np.log(self.family.theta)
        return expit(log_odds), expit(-log_odds)


@dataclass(frozen=True)
class LogConcaveLinkLoss(ConvexDevianceLoss):
    """The binomial with the probit or cloglog link, convex and exact in both tails."""

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        value, slope, _ = self._derivatives(z[:, 0], y)
        return float(s @ (value + negative_entropy(y))), (s * slope)[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        _, slope, h = self._derivatives(z[:, 0], y)
        return ScalarCurvature(s * np.maximum(h, LEAST_CURVATURE * np.abs(slope)))

    def _derivatives(self, eta: Array, y: Array) -> Array:
        """−y ln μ − (1 − y) ln(1 − μ), with its first two derivatives."""
        if type(self.link) is Probit:
            success, failure = (
                _probit_terms(eta),
                _probit_terms(-eta) * [[1], [-1], [1]],
            )
        else:
            success, failure = _cloglog_terms(eta), np.exp(eta * (y < 1))
        return y * success + (1 - y) * failure


def _probit_terms(eta: Array) -> Array:
    """−ln Φ(η), with its first two derivatives."""
    mills = np.sqrt(2 / np.pi) / erfcx(-eta / np.sqrt(2))  # φ / Φ
    # Far in the tail the sum cancels, so its limit of 1 stands in.
    h = np.where(eta < -1e4, 1.0, mills * (mills + eta))
    return np.array([-log_ndtr(eta), -mills, h])


def _cloglog_terms(eta: Array) -> Array:
    """−ln(1 − exp(−e^η)), with its first two derivatives."""
    hazard = np.exp(np.minimum(eta, 700.0))
    q = 1 / exprel(hazard)
    value = np.where(
        eta < 0, -eta - np.log(exprel(-hazard)), -np.log1p(-np.exp(-hazard))
    )
    return np.array([value, -q, q * (q + hazard - 1)])


@dataclass(frozen=True)
class ShareLoss(LogisticLoss):
    """The logistic loss less its least value, for targets between 0 and 1."""

    # `Loss.__init_subclass__` would reset these, but adding a constant keeps them true.
    fenchel_gap, has_bounded_slope = LogisticLoss.fenchel_gap, True

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        value, gradient = super().evaluate(z, y, s)
        return value + float(s @ negative_entropy(y)), gradient

    @property
    def kernel_formula(self) -> tuple[str, float]:
        return "binomial", 0.0


def half_deviance_loss(family: Family, link: Link) -> Loss:
    """The loss of a family and a link. The usual pairs stay exact in the tails."""
    if isinstance(family, Binomial):
        if type(link) in (Probit, CLogLog):
            return LogConcaveLinkLoss(family, link)
        return ShareLoss() if type(link) is Logit else DevianceLoss(family, link)
    if isinstance(family, Tweedie) and type(link) is Log and 1 <= family.power <= 2:
        return LogLinkLoss(family, link)
    if isinstance(family, NegativeBinomial) and type(link) is Log:
        return NegativeBinomialLoss(family, link)
    return DevianceLoss(family, link)
