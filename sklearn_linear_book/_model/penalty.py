"""The penalty on the weights W: a diagonal ridge, plus an optional non-smooth part.

    ½ Σ_j ridge_j ‖w_j‖² + P(W)

W has a row w_j for each column of X, and a column for each score. The ridge belongs to
the objective's smooth part, and so is in its gradient and Hessian. P is in neither.
Intercepts are never penalised.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._data.arrays import Array

ByColumn: TypeAlias = float | Array  # One number stands for all columns of X.


def of_columns(values: ByColumn, columns: Array) -> ByColumn:
    return values[columns] if isinstance(values, np.ndarray) else values


class NonSmooth(ABC):
    """P(W), which is a norm of the weights that it penalises.

    The bound that ends a fit relies on that. Only a penalty that has `by_entry` may
    be more than a norm, since the solvers for it have bounds of their own.
    """

    @abstractmethod
    def value(self, W: Array) -> float:
        """P(W)."""

    @abstractmethod
    def prox(self, W: Array, step: float) -> Array:
        """argmin_V ½ ‖V − W‖² + step P(V). The step may be zero."""

    @abstractmethod
    def violation(self, gradient: Array) -> Array:
        """Each column's KKT ratio: its weights are optimal at zero while it is ≤ 1.

        `gradient` is that of the smooth part, and has the shape of W. The largest
        ratio of a penalised column is the gradient's dual norm.
        """

    @abstractmethod
    def times(self, strength: float) -> "NonSmooth | None":
        """The penalty at a multiple of its strength; None if nothing is left of it."""

    def on_columns(self, columns: Array) -> "NonSmooth":
        """The penalty of some columns. Override this if it holds a value by column."""
        return self

    def in_whole_groups(self, is_chosen: Array) -> Array:
        """That mask of columns, with the others of their groups."""
        return is_chosen

    @property
    def is_penalised(self) -> bool | Array:
        """Whether each column's weights add to P. One value stands for all."""
        return True

    @property
    def by_entry(self) -> tuple[ByColumn, ByColumn, ByColumn] | None:
        """l1, lower and upper, if P is Σ l1_j |w_jk| within those bounds."""
        return None


@dataclass(frozen=True)
class Penalty:
    ridge: ByColumn = 0.0
    non_smooth: NonSmooth | None = None
    # What `standardize` measured, for each entry of `coef_`. The terms above already
    # contain it, so it is only carried along for the fitted model to keep.
    column_scales: Array | None = None

    @property
    def is_smooth(self) -> bool:
        return self.non_smooth is None

    @property
    def is_zero(self) -> bool:
        """Whether the fit is one of maximum likelihood."""
        return self.is_smooth and not np.count_nonzero(self.ridge)

    @property
    def even_ridge(self) -> float | None:
        """λ if the penalty is ½ λ ‖W‖², which no rotation of X changes; else None."""
        if self.non_smooth or isinstance(self.ridge, np.ndarray):
            return None
        return self.ridge

    @property
    def selects(self) -> bool:
        """Whether a finite strength sets the penalised weights exactly to zero."""
        return bool(self.non_smooth and np.any(self.non_smooth.is_penalised))

    @property
    def bounds(self) -> tuple[ByColumn, ByColumn] | None:
        """The least and the greatest weight; None if all of them are infinite."""
        by_entry = self.non_smooth.by_entry if self.non_smooth else None
        if by_entry is None or not any(np.isfinite(b).any() for b in by_entry[1:]):
            return None
        return by_entry[1:]

    def value(self, W: Array) -> float:
        """Infinite outside the bounds."""
        if isinstance(self.ridge, np.ndarray):
            value = 0.5 * float(self.ridge @ np.einsum("jk,jk->j", W, W))
        else:
            value = 0.5 * self.ridge * float(np.vdot(W, W)) if self.ridge else 0.0
        return value + self.non_smooth.value(W) if self.non_smooth else value

    def times(self, strength: float) -> "Penalty":
        """The penalty at a multiple of its strength. Bounds stay as they are."""
        non_smooth = self.non_smooth.times(strength) if self.non_smooth else None
        ridge = strength * self.ridge if strength else 0.0
        return Penalty(ridge, non_smooth, self.column_scales)

    def on_columns(self, columns: Array) -> "Penalty":
        non_smooth = self.non_smooth.on_columns(columns) if self.non_smooth else None
        return Penalty(of_columns(self.ridge, columns), non_smooth, self.column_scales)
