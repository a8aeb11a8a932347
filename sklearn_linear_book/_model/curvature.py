"""Second derivatives of a loss in the scores, one small matrix D_i per row.

The objective's Hessian is Σ_i x̂_i x̂_iᵀ ⊗ D_i.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._data.arrays import Array


@dataclass(frozen=True)
class ScalarCurvature:
    """One score per row: D_i = h_i."""

    h: Array

    def diagonal(self) -> Array:
        return self.h[:, None]

    def total(self) -> Array:
        return self.h.sum().reshape(1, 1)

    def times(self, v: Array) -> Array:
        return self.h[:, None] * v

    times_same = times

    def solve(self, v: Array) -> Array:
        """D_i⁻¹v_i, where 0 / 0 is 0."""
        return v / (self.h[:, None] + 1e-300)

    def take(self, rows: Array, factor: Array | float) -> "ScalarCurvature":
        return ScalarCurvature(self.h[rows] * factor)

    def as_weighted_squares(self, Z: Array, rows: slice) -> tuple[Array, Array]:
        """a and C such that D_i Z_i = a_i C_i and Z_iᵀ D_i Z_i = Σ a_i C_i²."""
        return self.h[rows, None], Z

    @property
    def factors(self) -> Array:
        """If each of these keeps a share of its size, so does D_i."""
        return self.h


@dataclass(frozen=True)
class SimplexCurvature:
    """D_i = s_i (diag(p_i) − p_i p_iᵀ), for p_i on the simplex."""

    p: Array
    s: Array

    def diagonal(self) -> Array:
        return self.s[:, None] * self.p * (1 - self.p)

    def total(self) -> Array:
        between = (self.p.T * self.s) @ self.p
        np.fill_diagonal(between, 0.0)
        return np.diag(between.sum(axis=1)) - between

    def times(self, v: Array) -> Array:
        return self._times(v, np.einsum("ik,ik->i", self.p, v))

    def solve(self, v: Array) -> Array:
        """An x with D_i x_i = v_i, for rows of v that sum to zero."""
        return v / (self.p * self.s[:, None] + 1e-300)

    def times_same(self, v: Array) -> Array:
        """`times`, where all rows have the same v."""
        return self._times(v, self.p @ v)

    def _times(self, v: Array, mean: Array) -> Array:
        """D_i v_i = s_i p_i (v_i − p_iᵀv_i), given each row's p_iᵀv_i."""
        product = np.subtract(v, mean[:, None], order="F")
        product *= self.p
        product *= self.s[:, None]
        return product

    def take(self, rows: Array, factor: Array | float) -> "SimplexCurvature":
        return SimplexCurvature(self.p.T.take(rows, axis=1).T, self.s[rows] * factor)

    def as_weighted_squares(self, Z: Array, rows: slice) -> tuple[Array, Array]:
        p = self.p[rows]
        # Counted from the likeliest class, or else 1 − p would cancel.
        Z = Z - Z[np.arange(len(p)), p.argmax(axis=1), None]
        Z -= np.einsum("ik,ikm->im", p, Z)[:, None]
        return self.s[rows, None] * p, Z

    @property
    def factors(self) -> Array:
        return self.p


Curvature: TypeAlias = ScalarCurvature | SimplexCurvature


def has_lost_curvature(before: Curvature, after: Curvature, share: float) -> bool:
    """Whether some row's D_i may have fallen below that share of what it was."""
    return bool((after.factors < share * before.factors).any())
