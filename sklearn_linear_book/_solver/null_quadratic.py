"""The loss to second order at the null model, which tells the scales of a penalty.

With the intercepts at their best, weights W change the loss by

    tr(gᵀW) + ½ tr(WᵀGWA)

G = Σ_i h_i (x_i − x̄)(x_i − x̄)ᵀ weighs each row by the trace h_i of its curvature. A is
the mean curvature between the outputs, with trace 1. For least squares this is exact.

One Newton step, W = −G⁺gA⁺, stands for the unpenalised fit. A penalty λP with the slope
s at W then costs the loss at most λP(W), and at most about ½ λ² tr(sᵀG⁺sA⁺).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._linalg.rank import GRAM_ROUNDING
from .._model.losses import Loss
from .._model.objective import CurvatureOf, Objective, block_scores

_LEAST_REMAINING = 1e-8  # This share of the loss is taken to remain in a perfect fit.


@dataclass(frozen=True)
class NullQuadratic:
    objective: Objective
    beta: Array  # The null model.
    value: float  # The loss at the null model.
    gradient: Array  # g
    mean: Array  # x̄, which is zero without an intercept
    diagonal: Array  # G's diagonal, which is zero for a constant column
    between_outputs: Array  # A

    @classmethod
    def of(cls, objective: Objective, beta: Array) -> Self:
        point = objective.without_penalty().at(beta.ravel())
        curvature_of = objective.curvature_at(point.theta)
        sums, squares, between = objective.rows.sum(partial(_sums, curvature_of))
        objective.rows.require_finite(point.gradient, squares)
        total = np.trace(between) or 1.0
        mean = sums / total * objective.layout.fit_intercept
        diagonal = squares - mean * sums
        diagonal[diagonal <= GRAM_ROUNDING * squares] = 0.0
        gradient = point.gradient.reshape(objective.shape)
        gradient = gradient[:-1] - np.outer(mean, gradient[-1])
        return cls(
            objective, beta, point.value, gradient, mean, diagonal, between / total
        )

    @property
    def has_even_scales(self) -> bool:
        """Whether the variances of the columns are within a factor of 10."""
        varying = self.diagonal[self.diagonal > 0]
        return bool(varying.max(initial=0) <= 10 * varying.min(initial=np.inf))

    def along(self, W: Array) -> float:
        """The second derivative of the loss in the direction W."""
        hessian = self.objective.without_penalty().hessian(self.beta.ravel())
        return float(hessian.products(self._with_intercepts(W)[:, :, None])[1][0, 0])

    def harmless_strength(self, n_columns: int, share: float) -> float:
        """A strength that leaves the fit of the best columns all but unpenalised.

        It costs that share of the loss which those columns explain, or of the loss
        which they leave, whichever is less.
        """
        columns = self._best_columns(n_columns)
        if not len(columns):
            return np.inf
        inverse = self._inverse_gram(columns)
        between = np.linalg.pinv(self.between_outputs, GRAM_ROUNDING, hermitian=True)
        W = -inverse @ self.gradient[columns] @ between
        explained = -0.5 * np.vdot(self.gradient[columns], W)
        allowed = share * min(explained, self._remaining_loss(columns, W))

        terms = self.objective.terms[columns]
        penalty = sum(map(terms.value, W.T))
        if not self.objective.is_by_entry:
            own = self.objective.penalty.on_columns(columns)
            assert own.non_smooth is not None
            penalty = own.value(own.non_smooth.prox(W, 0.0))
        if not (allowed > 0 and penalty > 0):
            return np.inf
        if not self.objective.is_by_entry:  # Its slope is not known.
            return allowed / penalty
        # The signs in the slope of L1 are averaged over, since rounding may set them.
        of_l1 = terms.l1**2 @ np.diagonal(inverse) * np.trace(between)
        slope = terms.l2[:, None] * W
        of_l2 = np.vdot(slope, inverse @ slope @ between)
        return max(allowed / penalty, np.sqrt(2 * allowed / (of_l1 + of_l2)))

    def _best_columns(self, n_columns: int) -> Array:
        """The columns that would lower the loss most alone, whatever their units."""
        varying = np.flatnonzero(self.diagonal)
        gain = np.square(self.gradient[varying]).sum(axis=1) / self.diagonal[varying]
        gain[self.objective.is_unpenalised[varying]] = np.inf
        if len(gain) > n_columns:  # This spares sorting them all.
            is_near = gain >= np.partition(gain, -n_columns)[-n_columns]
            varying, gain = varying[is_near], gain[is_near]
        return np.sort(varying[np.argsort(-gain, kind="stable")[:n_columns]])

    def _inverse_gram(self, columns: Array) -> Array:
        """G⁺, taken on standardised columns so that units do not decide the rank."""
        curvature_of = self.objective.curvature_at(self.beta.ravel())
        gram = self.objective.rows.sum(partial(_gram, curvature_of, columns))
        gram = gram[:-1, :-1] - np.outer(self.mean[columns], gram[-1, :-1])
        scale = np.sqrt(self.diagonal[columns])
        scales = np.outer(scale, scale)
        values, axes = np.linalg.eigh(gram / scales)
        kept = values > GRAM_ROUNDING * values[-1]
        return (axes[:, kept] / values[kept]) @ axes[:, kept].T / scales

    def _remaining_loss(self, columns: Array, W: Array) -> float:
        """The loss after the step W on those columns, or before it if it overshoots."""
        step = np.zeros(self.gradient.shape)
        step[columns] = W
        beta = self.beta + self._with_intercepts(step)
        after = self.objective.rows.sum(partial(_loss, self.objective.loss, beta))
        return max(np.fmin(after, self.value), _LEAST_REMAINING * self.value)

    def _with_intercepts(self, W: Array) -> Array:
        return np.vstack([W, -self.mean @ W])


def _sums(curvature_of: CurvatureOf, block: Block) -> tuple[Array, Array, Array]:
    """Σ h x and Σ h x² by column, and the sum of the rows' curvatures."""
    curvature = curvature_of(block)
    h = curvature.diagonal().sum(axis=1)
    sums = block.X.transposed_product(h[:, None])[:-1, 0]
    return sums, block.X.column_squares(h), curvature.total()


def _loss(loss: Loss, beta: Array, block: Block) -> float:
    used = np.flatnonzero(beta[:-1].any(axis=1))
    if not block.X.is_sparse and 16 * len(used) < len(beta):  # They are quick to fetch.
        block, beta = replace(block, X=block.X.columns(used)), beta[np.append(used, -1)]
    return loss.evaluate(block_scores(block, beta), block.y, block.weight)[0]


def _gram(curvature_of: CurvatureOf, columns: Array, block: Block) -> Array:
    X = block.X if len(columns) == block.X.shape[1] else block.X.columns(columns)
    return X.gram(curvature_of(block).diagonal().sum(axis=1))
