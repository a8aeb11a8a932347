"""Ordered classes, with each row whole and a score z_k = w·x − t_k at every cut.

The solver splits a row into one for each cut beside its class. A sandwich, a residual
or a prediction belongs to the whole row, so here a row has several scores, as in the
multinomial: β has a column for each cut, and those columns share their weights.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import Block
from .._model.latent import Latent, class_ends
from .._model.objective import block_scores
from ._likelihood import Likelihood
from ._response import Response

_LEAST_LOG_P = -700.0  # A class that is less likely adds nothing to an expectation.


@dataclass(frozen=True)
class CutCurvature:
    """D_i = Σ_k u_k u_kᵀ, where u_k is the gradient of class k's chance over its root.

    It has `above` at the cut above the class, and −`below` at the one below.
    """

    below: Array
    above: Array

    def times(self, v: Array) -> Array:
        v = np.pad(v, [(0, 0), (1, 1)])
        along = self.above * v[:, 1:] - self.below * v[:, :-1]
        return (self.above * along)[:, :-1] - (self.below * along)[:, 1:]


@dataclass(frozen=True)
class WholeRowLoss:
    """−ln P(y), with its expected curvature.

    With the observed curvature, a class's only row would have a leverage of nearly 1.
    """

    latent: Latent

    @np.errstate(all="ignore")
    def of_rows(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its gradient in z."""
        rows, ends = np.arange(len(y)), class_ends(z)
        low, high = ends[rows, y], ends[rows, y + 1]
        log_p, r_low, r_high = self.latent.log_chance_and_slopes(low, high)
        slope = np.zeros(ends.shape)
        slope[rows, y], slope[rows, y + 1] = -r_low, r_high
        return -log_p, slope[:, 1:-1]

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        loss, slope = self.of_rows(z, y)
        return float(s @ loss), s[:, None] * slope

    @np.errstate(all="ignore")
    def curvature(self, z: Array, y: Array, s: Array) -> CutCurvature:
        ends = class_ends(z)
        log_p = self.latent.log_chances(ends)
        log_root = np.where(log_p > _LEAST_LOG_P, log_p / 2, np.inf)
        log_f = self.latent.log_density(ends) + np.log(s)[:, None] / 2
        return CutCurvature(
            np.exp(log_f[:, :-1] - log_root), np.exp(log_f[:, 1:] - log_root)
        )


@dataclass(frozen=True, kw_only=True)
class OrdinalLikelihood(Likelihood):
    loss: WholeRowLoss

    def residuals(self, beta: Array, block: Block) -> tuple[Array, Array]:
        """The multinomial's residuals, positive where a higher w·x suits the row."""
        surprise, slope = self.loss.of_rows(block_scores(block, beta), block.y)
        sign = np.where(slope.sum(axis=1) > 0, -1.0, 1.0)
        return sign * np.sqrt(np.expm1(surprise)), sign * np.sqrt(2 * surprise)


@dataclass(frozen=True, kw_only=True)
class OrdinalResponse(Response):
    """Each class's probability, from the lowest class up."""

    latent: Latent
    n_columns: int
    n_cuts: int

    def n_means(self, n_scores: int) -> int:
        return n_scores + 1

    def by_score(self, V: Array, width: int) -> Array:
        return super().by_score(self._copies @ V, width)

    def in_theta(self, gradients: Array) -> Array:
        return gradients @ self._copies

    @cached_property
    def _copies(self) -> ArrayOrCSR:
        """The matrix that takes θ to β, flattened. θ ends in an unused intercept."""
        of_weights = np.arange(self.n_columns).repeat(self.n_cuts)
        source = np.append(of_weights, self.n_columns + np.arange(self.n_cuts))
        return sparse.eye_array(self.n_columns + self.n_cuts + 1, format="csr")[source]

    def mean(self, z: Array) -> Array:
        return np.exp(self.latent.log_chances(class_ends(z)))

    def slope(self, z: Array) -> Array:
        signs = np.diff(np.eye(self.n_cuts + 1), axis=1)
        return np.exp(self.latent.log_density(-z))[:, None, :] * signs

    def log_odds(self, z: Array, k: int) -> tuple[Array, Array]:
        latent, ends = self.latent, class_ends(z)
        low, high = ends[:, k], ends[:, k + 1]
        inside = latent.log_between(low, high)
        outside = np.logaddexp(latent.log_tails(low)[0], latent.log_tails(high)[1])
        slope = np.zeros(ends.shape)
        slope[:, k] = np.exp(latent.log_density(low) - inside - outside)
        slope[:, k + 1] = -np.exp(latent.log_density(high) - inside - outside)
        return inside - outside, slope[:, 1:-1]
