"""The information H, as a root R with RRᵀ = H⁻¹, and the leverages that follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from sklearn.utils import gen_batches

from .._data.arrays import Array
from .._data.rows import Block
from .._model.deviance import DevianceLoss
from .._model.objective import Objective, block_scores
from ._optimum import on_all_coordinates

FULL_LEVERAGE = 1 - 1e-8  # Such a row alone sets a coefficient, and has no residual.
BATCH_ENTRIES = 2**20


class RowCurvature(Protocol):
    def times(self, v: Array) -> Array: ...


class RowLoss(Protocol):
    """The part of a `Loss` that inference reads."""

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]: ...

    def curvature(self, z: Array, y: Array, s: Array) -> RowCurvature: ...


@dataclass(frozen=True)
class Information:
    """The expected Hessian at β: exact, in float64, on all rows.

    For ordered classes `of` gives the observed one, as R and statsmodels do.
    """

    loss: RowLoss  # Its curvature is that of this Hessian.
    beta: Array
    root: Array  # R

    @classmethod
    def of(cls, objective: Objective, theta: Array, free: Array) -> "Information":
        loss = objective.loss
        if isinstance(loss, DevianceLoss):
            loss = DevianceLoss(loss.family, loss.link)
        # The information is that of the plain likelihood, even for Firth's fit.
        plain = Objective(objective.rows, objective.layout, loss, objective.penalty)
        factor, _ = plain.hessian(theta).factorize(free)
        # Where the rows' curvature leaves mere rounding, the errors are vast, not zero.
        thinnest = factor.null / factor.scale[:, None]
        root = on_all_coordinates(np.hstack([factor.whitening(), thinnest]), free)
        return cls(loss, theta.reshape(objective.shape), root)

    def whitened(self, block: Block) -> Iterator[tuple[Block, Array]]:
        """Batches of rows, with U = x̂ᵀR indexed [row, score, direction]."""
        width, n_outputs = self.beta.shape
        by_feature = self.root.reshape(width, n_outputs * self.root.shape[1])
        size = max(BATCH_ENTRIES // max(by_feature.shape[1], 1), 16)
        for part in map(block.take, gen_batches(len(block.y), size)):
            U = part.X.values @ by_feature[:-1] + by_feature[-1]
            yield part, U.reshape(len(U), n_outputs, self.root.shape[1])

    def curvatures(self, block: Block, weight: Array) -> Array:
        """Each row's D: the matrix of its loss's second derivatives in its scores."""
        z = block_scores(block, self.beta)
        curvature, units = self.loss.curvature(z, block.y, weight), np.eye(z.shape[1])
        return np.stack([curvature.times(np.tile(e, (len(z), 1))) for e in units], 1)

    def hat(self, block: Block, U: Array, weight: Array) -> Array:
        """Each row's D x̂ᵀH⁻¹x̂, whose trace is its leverage."""
        curvature = self.loss.curvature(block_scores(block, self.beta), block.y, weight)
        Q = U @ U.transpose(0, 2, 1)
        return np.stack([curvature.times(Q[:, k]) for k in range(Q.shape[1])], axis=2)


def leverage(hat: Array) -> Array:
    return np.trace(hat, axis1=1, axis2=2)


def has_full_leverage(hat: Array) -> Array:
    """Which rows alone set a coefficient. With several scores a leverage is a sum."""
    is_full = leverage(hat) >= FULL_LEVERAGE
    is_full[is_full] = np.linalg.eigvals(hat[is_full]).real.max(axis=1) >= FULL_LEVERAGE
    return is_full


def left_out(hat: Array, slope: Array) -> Array:
    """A row's gradient at the fit without it, by one Newton step: g / (1 − h)."""
    rest = (1 + 1e-12) * np.eye(hat.shape[1]) - hat
    if hat.shape[1] == 1:
        return slope / rest[:, 0] * (hat[:, 0] < FULL_LEVERAGE)
    return np.linalg.solve(rest, slope[:, :, None])[:, :, 0]
