"""A penalty that is a sum over single weights, spelled out for each of them."""

from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .penalty import ByColumn


@np.errstate(divide="ignore", invalid="ignore")
def kkt_ratio_at_zero(
    gradient: Array, l1: ByColumn, bounds: tuple[ByColumn, ByColumn] | None
) -> Array:
    """|gradient| / l1, in the directions that the bounds leave open."""
    ratio = np.abs(gradient, order="C")
    if bounds:
        ratio *= np.where(gradient < 0, bounds[1] > 0, bounds[0] < 0)
    ratio /= l1
    return np.fmax(ratio, 0.0, out=ratio)


@dataclass(frozen=True)
class Terms:
    """The terms l1 |x| + ½ l2 x² with lower ≤ x ≤ upper, for each x."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array

    def __getitem__(self, index: Array) -> "Terms":
        return Terms(*(values[index] for values in vars(self).values()))

    def flat(self, n_outputs: int) -> "Terms":
        """From the rows of β to the entries of θ."""
        return Terms(*(values.repeat(n_outputs) for values in vars(self).values()))

    @property
    def is_unpenalised(self) -> Array:
        return (self.l1 == 0) & (self.l2 == 0)

    @property
    def is_free(self) -> Array:
        """Where x has neither a penalty nor a bound."""
        return self.is_unpenalised & (self.lower == -np.inf) & (self.upper == np.inf)

    def value(self, x: Array) -> float:
        return float(self.l1 @ np.abs(x) + 0.5 * self.l2 @ x**2)

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def is_inside(self, x: Array) -> Array:
        """Where the terms are smooth: on no bound, and not at the kink of |x|."""
        return (self.lower < x) & (x < self.upper) & ((x != 0) | (self.l1 == 0))

    def face_limits(self, sign: Array) -> tuple[Array, Array]:
        """How far each x of that sign can go before it meets a bound or its kink."""
        has_kink = self.l1 > 0
        low = np.where(has_kink & (sign > 0), np.maximum(self.lower, 0), self.lower)
        high = np.where(has_kink & (sign < 0), np.minimum(self.upper, 0), self.upper)
        return low, high

    def steepest_descent(self, x: Array, gradient: Array) -> Array:
        """Minus the least subgradient of a loss plus these terms: 0 at the optimum."""
        slope = gradient + self.l2 * x
        up = -(slope + np.where(x >= 0, self.l1, -self.l1)) * (x < self.upper)
        down = (slope + np.where(x > 0, self.l1, -self.l1)) * (x > self.lower)
        return np.maximum(up, 0.0) - np.maximum(down, 0.0)

    def kkt_ratio(self, x: Array, gradient: Array) -> Array:
        """It is infinite off zero."""
        ratio = kkt_ratio_at_zero(gradient, self.l1, (self.lower, self.upper))
        return np.where(x == 0, ratio, np.inf)

    def feasible_share(self, x: Array, gradient: Array) -> float:
        """The share of a gradient that the L1 terms, or bounds that x is on, hold back.

        A ridge holds back any gradient. Unpenalised weights are not looked at.
        """
        is_open = np.where(gradient < 0, x < self.upper, x > self.lower)
        is_open &= (self.l1 > 0) & (self.l2 == 0)
        return 1 / np.max(np.abs(gradient[is_open]) / self.l1[is_open], initial=1.0)

    def linear_minimum(self, x: Array, gradient: Array) -> Array:
        """argmin_z gradientᵀz + these terms, for a gradient that is feasible at x."""
        excess = np.maximum(np.abs(gradient) - self.l1, 0.0)
        is_held = np.where(gradient < 0, x == self.upper, x == self.lower)
        z = np.where(is_held & (excess > 0), x, 0.0)
        np.divide(-np.copysign(excess, gradient), self.l2, out=z, where=self.l2 > 0)
        return self.clip(z)
