"""Firth's correction: the logistic loss less ½ ln det H, whose minimum is finite.

References
----------
* Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80,
  27–38.
* Heinze, G. and Schemper, M. (2002). A solution to the problem of separation in
  logistic regression. Statistics in Medicine 21, 2409–2419.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from .._data.arrays import Array
from .._data.dense_matrix import DenseMatrix
from .._data.rows import Block
from .curvature import Curvature, ScalarCurvature
from .objective import CurvatureOf, Objective, Point, block_scores


@dataclass(frozen=True)
class FirthObjective(Objective):
    """As if a row of leverage h_i had h_i / 2 more copies in each class."""

    is_plain = False

    @cached_property
    def _whitening(self) -> tuple[Array, float]:
        """T that makes X̂T orthonormal, and ln det H − ln det TᵀHT.

        det H is zero over dependent columns, and loses its digits near them.
        """
        factor, free = self.design().factorize()
        T = factor.whitening()
        padded = np.zeros((self.size, T.shape[1]))
        padded[free.ravel()] = T
        return padded, -2 * float(np.linalg.slogdet(T[factor.pivots])[1])

    def at(self, theta: Array) -> Point:
        plain = super().at(theta)
        if not np.isfinite(plain.value):
            return plain
        log_det, root = self._information(theta)
        if not np.isfinite(log_det):
            return Point(theta, np.inf, plain.gradient)
        correction = self.rows.sum(partial(_score_correction, theta[:, None], root))
        correction[-1] *= self.layout.fit_intercept
        return Point(
            theta, plain.value - log_det / 2, plain.gradient - correction.ravel()
        )

    def curvature_at(self, theta: Array) -> CurvatureOf:
        """The curvature with the added copies held fixed, which is nearly exact."""
        _, root = self._information(theta)
        return partial(_augmented_curvature, theta[:, None], root)

    def _information(self, theta: Array) -> tuple[float, Array]:
        """ln det H, and R with RRᵀ = H⁻¹."""
        T, log_det = self._whitening
        whitened = self.rows.sum(partial(_whitened_information, theta[:, None], T))
        upper, failed = lapack.dpotrf(whitened)
        if failed:
            return -np.inf, 0 * T
        log_det += 2 * np.log(np.diagonal(upper)).sum()
        return float(log_det), T @ lapack.dtrtri(upper)[0]


def _probability_and_variance(beta: Array, block: Block) -> tuple[Array, Array]:
    z = block_scores(block, beta)[:, 0]
    return expit(z), expit(z) * expit(-z)


def _whitened_information(beta: Array, T: Array, block: Block) -> Array:
    _, variance = _probability_and_variance(beta, block)
    return DenseMatrix(block.X.scores(T)).cross_products(block.weight * variance)


def _leverage(beta: Array, root: Array, block: Block) -> tuple[Array, Array, Array]:
    """h_i = s_i p_i (1 − p_i) x̂_iᵀ H⁻¹ x̂_i, with p and p (1 − p)."""
    p, variance = _probability_and_variance(beta, block)
    form = (block.X.scores(root) ** 2).sum(axis=1)
    return block.weight * variance * form, p, variance


def _score_correction(beta: Array, root: Array, block: Block) -> Array:
    h, p, _ = _leverage(beta, root, block)
    return block.X.transposed_product((h * (0.5 - p))[:, None])


def _augmented_curvature(beta: Array, root: Array, block: Block) -> Curvature:
    h, _, variance = _leverage(beta, root, block)
    return ScalarCurvature((block.weight + h) * variance)
