"""The penalty on the weights W. Intercepts are never penalised."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.arrays import Array


@dataclass(frozen=True)
class Penalty:
    """Σ_j v_j (l1 |w_j| + ½ l2 w_j²) within bounds, over the weights of all classes."""

    l2: float = 0.0
    l1: float = 0.0
    factor: Array | None = None  # v, by column; None for all ones
    bounds: tuple[Array, Array] | None = None  # by column; None if all are infinite

    @property
    def is_zero(self) -> bool:
        """Whether the fit is one of maximum likelihood."""
        return self.is_ridge and not self.l2

    @property
    def is_ridge(self) -> bool:
        is_even = self.factor is None or not self.l2
        return is_even and not self.l1 and self.bounds is None

    @property
    def ridge(self) -> float:
        """λ of ½ λ ‖W‖². Any other penalty raises, so that none is ever ignored."""
        if not self.is_ridge:
            raise ValueError(f"Newton's method needs a plain ridge; got {self}.")
        return self.l2

    def times(self, strength: float) -> "Penalty":
        return replace(self, l2=strength * self.l2, l1=strength * self.l1)

    def on_columns(self, columns: Array) -> "Penalty":
        factor = None if self.factor is None else self.factor[columns]
        bounds = self.bounds and (self.bounds[0][columns], self.bounds[1][columns])
        return replace(self, factor=factor, bounds=bounds)

    def terms(self, n_features: int, fit_intercept: bool) -> "Terms":
        """A term for each row of β. An intercept that is not fitted is held at zero."""
        factor = np.ones(n_features) if self.factor is None else self.factor
        lower, upper = self.bounds or np.outer([-np.inf, np.inf], np.ones(n_features))
        reach = np.inf if fit_intercept else 0.0
        factor = np.append(factor, 0.0)
        bounds = np.append(lower, -reach), np.append(upper, reach)
        return Terms(self.l1 * factor, self.l2 * factor, *bounds)


@dataclass(frozen=True)
class Terms:
    """A penalty spelled out: l1 |x| + ½ l2 x² with lower ≤ x ≤ upper, for each x."""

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
