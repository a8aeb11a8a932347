"""A penalty that is a sum over single weights, spelled out for each of them.

`_native/terms.pyx` has the loops over these terms that each step of a path needs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.arrays import Array


@dataclass(frozen=True)
class Terms:
    """The terms l1 |x| + ½ l2 x² with lower ≤ x ≤ upper, for each x."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.l1, self.l2, self.lower, self.upper

    def __getitem__(self, index: Array) -> "Terms":
        return Terms(*[values[index] for values in self.arrays])

    def flat(self, n_outputs: int) -> "Terms":
        """From the rows of β to the entries of θ."""
        if n_outputs == 1:
            return self
        return Terms(*[values.repeat(n_outputs) for values in self.arrays])

    @cached_property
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
