"""Firth's correction: the logistic loss less ½ ln det H, whose minimum is finite."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from .._data import matrix
from .._data.matrix import Array
from .._data.rows import Block
from .linalg import equilibrate, independent_columns
from .objective import Objective, Point, block_scores


@dataclass(frozen=True)
class FirthObjective(Objective):
    """As if a row of leverage h_i had h_i / 2 more copies in each class."""

    @cached_property
    def _independent(self) -> Array:
        """det H is taken over these columns, since it is zero over dependent ones."""
        columns = np.roll(np.arange(self.size), 1)[not self.fit_intercept :]
        return independent_columns(self.design_gram(), columns)

    def at(self, theta: Array) -> Point:
        plain = super().at(theta)
        if not np.isfinite(plain.value):
            return plain
        log_det, inverse = self._information(theta)
        if not np.isfinite(log_det):
            return Point(theta, np.inf, plain.gradient)
        pull = self.rows.sum(partial(_score_correction, theta[:, None], inverse))
        pull[-1] *= self.fit_intercept
        return Point(theta, plain.value - log_det / 2, plain.gradient - pull.ravel())

    def loss_hessian(self, theta: Array) -> Array:
        """The Hessian with those copies held fixed, which is close to the true one."""
        _, inverse = self._information(theta)
        gram = self.rows.sum(partial(_augmented_gram, theta[:, None], inverse))
        return gram[:, None, :, None]

    def _information(self, theta: Array) -> tuple[float, Array]:
        """ln det H and H⁻¹."""
        kept = np.ix_(self._independent, self._independent)
        scaled, scale = equilibrate(super().loss_hessian(theta)[:, 0, :, 0][kept])
        sign, log_det = np.linalg.slogdet(scaled)
        inverse = np.zeros((self.size, self.size))
        if sign <= 0:
            return -np.inf, inverse
        inverse[kept] = np.linalg.inv(scaled) / scale / scale[:, None]
        return float(log_det + 2 * np.log(scale).sum()), inverse


def _leverage(beta: Array, inverse: Array, block: Block) -> tuple[Array, Array, Array]:
    """h_i = s_i p_i (1 − p_i) x̂_iᵀ H⁻¹ x̂_i, with p and p (1 − p)."""
    z = block_scores(block, beta)[:, 0]
    p, variance = expit(z), expit(z) * expit(-z)
    projected = matrix.scores(block.X, inverse)
    form = (block.X * projected[:, :-1]).sum(axis=1) + projected[:, -1]
    return block.weight * variance * form, p, variance


def _score_correction(beta: Array, inverse: Array, block: Block) -> Array:
    h, p, _ = _leverage(beta, inverse, block)
    return matrix.transposed_product(block.X, (h * (0.5 - p))[:, None])


def _augmented_gram(beta: Array, inverse: Array, block: Block) -> Array:
    h, _, variance = _leverage(beta, inverse, block)
    return matrix.gram(block.X, (block.weight + h) * variance)
