"""The lasso with bounds on the weights, and with a ridge the elastic net."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.arrays import Array
from .penalty import ByColumn, NonSmooth, Penalty, of_columns


@dataclass(frozen=True)
class BoundedLasso(NonSmooth):
    """P(W) = Σ_jk l1_j |w_jk| where lower_j ≤ w_jk ≤ upper_j, and else infinity."""

    l1: ByColumn
    lower: ByColumn = -np.inf
    upper: ByColumn = np.inf

    def value(self, W: Array) -> float:
        if self._has_bounds and ((self.lower > W.T) | (self.upper < W.T)).any():
            return np.inf
        if isinstance(self.l1, np.ndarray):
            return float((self.l1 @ np.abs(W)).sum())
        return float(self.l1 * np.abs(W).sum())

    def prox(self, W: Array, step: float) -> Array:
        """The soft threshold, brought within the bounds."""
        V = W.T
        if step:
            V = np.sign(V) * np.maximum(np.abs(V) - step * self.l1, 0.0)
        return np.minimum(np.maximum(V, self.lower), self.upper).T

    @np.errstate(divide="ignore", invalid="ignore")
    def violation(self, gradient: Array) -> Array:
        """|gradient| / l1, in the directions that the bounds leave open."""
        size = np.abs(gradient.T, order="C")
        if self._has_bounds:
            size *= np.where(gradient.T < 0, self.upper > 0, self.lower < 0)
        return np.fmax(size.max(axis=0) / self.l1, 0.0)

    def times(self, strength: float) -> "BoundedLasso | None":
        if not (strength or self._has_bounds):
            return None
        return BoundedLasso(strength * self.l1, self.lower, self.upper)

    def on_columns(self, columns: Array) -> "BoundedLasso":
        return BoundedLasso(*(of_columns(each, columns) for each in self.by_entry))

    @property
    def is_penalised(self) -> bool | Array:
        return self.l1 > 0

    @property
    def by_entry(self) -> tuple[ByColumn, ByColumn, ByColumn]:
        return self.l1, self.lower, self.upper

    @cached_property
    def _has_bounds(self) -> bool:
        if isinstance(self.lower, float) and isinstance(self.upper, float):
            return self.lower > -np.inf or self.upper < np.inf
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())


def elastic_net(
    l2: float = 0.0,
    l1: float = 0.0,
    factor: Array | None = None,
    bounds: tuple[Array, Array] | None = None,
    scale: ByColumn = 1.0,
) -> Penalty:
    """Σ_j factor_j (l1 ‖scale_j w_j‖₁ + ½ l2 ‖scale_j w_j‖²), within the bounds."""
    of_l1 = scale if factor is None else factor * scale
    by_column = _as_one_number(of_l1)
    ridge = l2 * _as_one_number(of_l1 * scale) if l2 else 0.0
    if bounds is None and not (l1 and np.any(by_column)):
        return Penalty(ridge)
    return Penalty(ridge, BoundedLasso(l1 * by_column, *(bounds or ())))


def _as_one_number(values: ByColumn) -> ByColumn:
    """One float if all values are equal, since the solvers are quicker with that."""
    if not isinstance(values, np.ndarray):
        return values
    if not len(values):
        return 1.0
    return values if (values != values[0]).any() else float(values[0])
