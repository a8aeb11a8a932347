"""The group lasso, which keeps or drops each group of columns as a whole.

References
----------
* Yuan, M. and Lin, Y. (2006). Model selection and estimation in regression with grouped
  variables. Journal of the Royal Statistical Society, Series B 68, 49–67.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.arrays import Array
from .lasso import elastic_net
from .penalty import NonSmooth, Penalty

_PROX_STEPS = 30  # Newton's method on the lengths needs fewer, however uneven a scale.


@dataclass(frozen=True)
class GroupLasso(NonSmooth):
    """P(W) = Σ_g strength_g ‖diag(scale_g) W_g‖₂, over all scores of g's columns."""

    group: Array  # For each column, an index into `strength`.
    strength: Array  # An infinite one holds its group at zero.
    scale: Array  # For each column.

    def lengths(self, V: Array) -> Array:
        """‖V_g‖₂ for each group."""
        squares = np.einsum("jk,jk->j", V, V)
        return np.sqrt(np.bincount(self.group, squares, len(self.strength)))

    def value(self, W: Array) -> float:
        lengths = self.lengths(W * self.scale[:, None])
        return float(self.strength[lengths != 0] @ lengths[lengths != 0])

    def prox(self, W: Array, step: float) -> Array:
        """V = W t / (t + step strength scale²), where t is the length of V's group."""
        is_held = np.isinf(self.strength)[self.group]
        if not step:
            return np.where(is_held[:, None], 0.0, W)
        scale, is_kept = self.scale[:, None], self.violation(W) > step
        pull = np.where(is_held, 0.0, self.strength[self.group])[:, None] * scale**2
        pull, t = step * pull + 1e-100, np.zeros(len(self.strength))
        for _ in range(_PROX_STEPS):
            total = t[self.group, None] + pull
            size = self.lengths(unit := scale * W / total)
            slope = self.lengths(unit / np.sqrt(total)) + 1e-300
            t = np.maximum(t + (size / slope) ** 2 * (size - 1), 0.0)
        return W * is_kept[:, None] * (1 - pull / (t[self.group, None] + pull))

    def violation(self, gradient: Array) -> Array:
        lengths = self.lengths(gradient / self.scale[:, None])
        never = np.full(len(lengths), np.inf)
        ratio = np.divide(lengths, self.strength, where=self.strength > 0, out=never)
        return ratio[self.group]

    def times(self, strength: float) -> "GroupLasso | None":
        if strength:
            return replace(self, strength=strength * self.strength)
        is_held = np.isinf(self.strength)
        if not is_held[self.group].any():
            return None
        return replace(self, strength=np.where(is_held, np.inf, 0.0))

    def on_columns(self, columns: Array) -> "GroupLasso":
        used, group = np.unique(self.group[columns], return_inverse=True)
        return GroupLasso(group, self.strength[used], self.scale[columns])

    def in_whole_groups(self, is_chosen: Array) -> Array:
        return np.isin(self.group, self.group[is_chosen])

    @cached_property
    def is_penalised(self) -> Array:
        return (self.strength > 0)[self.group]


def group_elastic_net(
    l2: float, l1: float, group: Array, factor: Array, scale: Array
) -> Penalty:
    """Σ_g factor_g (l1 √|g| ‖scale_g W_g‖₂ + ½ l2 ‖scale_g W_g‖²), for l1 above 0."""
    finite = np.where(np.isinf(factor), 1.0, factor)
    ridge = elastic_net(l2, 0.0, finite, scale=scale).ridge
    if not factor.any():
        return Penalty(ridge)
    _, first, group, size = np.unique(
        group, return_index=True, return_inverse=True, return_counts=True
    )
    return Penalty(ridge, GroupLasso(group, l1 * factor[first] * np.sqrt(size), scale))
