"""Link functions g, with g(μ) = η, for `GeneralizedLinearModel`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from ._data.arrays import Array

__all__ = ["CLogLog", "Identity", "Inverse", "Link", "Log", "Logit", "Probit"]


class Link(ABC):
    """A monotone, differentiable link. Subclass it to use your own.

    Each method takes an array and returns one. Where η is outside the link's domain,
    ``inverse`` should return NaN; the fit then shortens its step.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_linear_book import GeneralizedLinearModel, Link
    >>> class Sqrt(Link):
    ...     def link(self, mu):
    ...         return np.sqrt(mu)
    ...     def inverse(self, eta):
    ...         return np.where(eta > 0, eta**2, np.nan)
    ...     def inverse_derivative(self, eta):
    ...         return 2 * eta
    >>> model = GeneralizedLinearModel(family="poisson", link=Sqrt())
    >>> model.fit([[1], [2], [3]], [4, 16, 36]).coef_.round(6)
    array([2.])
    """

    @abstractmethod
    def link(self, mu: Array) -> Array:
        """η = g(μ)."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """μ = g⁻¹(η)."""

    @abstractmethod
    def inverse_derivative(self, eta: Array) -> Array:
        """dμ/dη."""

    def complement(self, eta: Array) -> Array:
        """1 − μ, for the binomial family. Override it to keep digits near μ = 1."""
        return 1 - self.inverse(eta)


@dataclass(frozen=True)
class Identity(Link):
    """η = μ."""

    def link(self, mu: Array) -> Array:
        return mu

    def inverse(self, eta: Array) -> Array:
        return eta

    def inverse_derivative(self, eta: Array) -> Array:
        return np.ones_like(eta)


@dataclass(frozen=True)
class Log(Link):
    """η = ln μ."""

    def link(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Array:
        return np.exp(eta)

    def inverse_derivative(self, eta: Array) -> Array:
        return np.exp(eta)

    def complement(self, eta: Array) -> Array:
        return -np.expm1(eta)


@dataclass(frozen=True)
class Logit(Link):
    """η = ln(μ / (1 − μ))."""

    def link(self, mu: Array) -> Array:
        return special.logit(mu)

    def inverse(self, eta: Array) -> Array:
        return special.expit(eta)

    def inverse_derivative(self, eta: Array) -> Array:
        return special.expit(eta) * special.expit(-eta)

    def complement(self, eta: Array) -> Array:
        return special.expit(-eta)


@dataclass(frozen=True)
class Probit(Link):
    """η = Φ⁻¹(μ)."""

    def link(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def inverse_derivative(self, eta: Array) -> Array:
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)

    def complement(self, eta: Array) -> Array:
        return special.ndtr(-eta)


@dataclass(frozen=True)
class CLogLog(Link):
    """η = ln(−ln(1 − μ))."""

    def link(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Array) -> Array:
        return -np.expm1(-self._hazard(eta))

    def inverse_derivative(self, eta: Array) -> Array:
        return self._hazard(eta) * self.complement(eta)

    def complement(self, eta: Array) -> Array:
        return np.exp(-self._hazard(eta))

    def _hazard(self, eta: Array) -> Array:
        """e^η, with η capped so that it does not overflow."""
        return np.exp(np.minimum(eta, 700.0))


@dataclass(frozen=True)
class Inverse(Link):
    """η = 1 / μ."""

    def link(self, mu: Array) -> Array:
        return 1 / mu

    def inverse(self, eta: Array) -> Array:
        return 1 / eta

    def inverse_derivative(self, eta: Array) -> Array:
        return -1 / eta**2


BY_NAME: dict[str, Link] = {
    "identity": Identity(),
    "log": Log(),
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": CLogLog(),
    "inverse": Inverse(),
}
