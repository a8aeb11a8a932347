"""Σ_i s_i loss(β̂ᵀx̂_i + offset_i, y_i) + penalty(W), as a function of a flat vector.

β has shape (n_features + 1, n_outputs): the weights W, then the intercepts, which
stay zero in a model without them. Several outputs are softmax scores. Only their
differences matter to the loss, so under a plain ridge each row of β is kept
at sum zero.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np
from scipy.linalg.blas import dger

from .._data.arrays import Array
from .._data.rows import Block, Rows
from .._linalg.rank import unscale_null_space
from .curvature import Curvature
from .fused_pass import formula_of, fused_loss_and_gradient
from .hessian import Hessian, InverseHessian, Piece, weighted_rows
from .losses import Loss
from .penalty import Penalty, Terms

CurvatureOf: TypeAlias = Callable[[Block], Curvature]


@dataclass(frozen=True)
class Point:
    theta: Array
    value: float
    gradient: Array  # with a plain ridge, of the objective; else of the loss alone


def block_scores(block: Block, beta: Array) -> Array:
    z = block.X.scores(beta.astype(block.X.dtype, copy=False))
    return z if block.offset is None else z + block.offset[:, None]


def block_curvature(loss: Loss, beta: Array, block: Block) -> Curvature:
    return loss.curvature(block_scores(block, beta), block.y, block.weight)


def loss_and_gradient(loss: Loss, beta: Array, block: Block) -> tuple[float, Array]:
    """Σ_i s_i loss_i over a block, and its gradient X̂ᵀ(∂loss/∂z)."""
    value, slope = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    return value, block.X.transposed_product(slope)


@dataclass(frozen=True)
class Objective:
    rows: Rows  # already shifted by `origin`
    origin: Array
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    resolution: float = 0.0  # rounding error of the value, where it can reach zero

    @classmethod
    def of(cls, rows: Rows, loss: Loss, penalty: Penalty, fit_intercept: bool) -> Self:
        origin = rows.centering_offset() if fit_intercept else np.zeros(rows.n_features)
        return cls(rows.shifted(origin), origin, loss, penalty, fit_intercept)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.n_features + 1, self.loss.n_outputs

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def pack(self, coef: Array, intercept: Array) -> Array:
        """θ for a model given as (n_outputs, n_features) and (n_outputs,)."""
        beta = np.vstack(
            [coef.T, (intercept + coef @ self.origin) * self.fit_intercept]
        )
        return self.constrain(beta) if self.penalty.is_ridge else beta.ravel()

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        beta = theta.reshape(self.shape)
        return beta[:-1].T.copy(), beta[-1] - self.origin @ beta[:-1]

    def constrain(self, beta: Array) -> Array:
        """Project β on the models that are allowed, flat. β may be overwritten."""
        if not self.fit_intercept:
            beta[-1] = 0.0
        if (n_outputs := self.loss.n_outputs) > 1:
            ones = np.ones(n_outputs)
            beta = dger(-1 / n_outputs, ones, beta @ ones, a=beta.T, overwrite_a=True).T
        return beta.ravel()

    def at(self, theta: Array) -> Point:
        beta = theta.reshape(self.shape)
        if formula_of(self.loss):
            value, gradient = self.rows.sum_in_place(partial(_fused, self.loss, beta))
        else:
            value, gradient = self.rows.sum(partial(loss_and_gradient, self.loss, beta))
        return self.with_penalty(theta, value, gradient)

    def with_penalty(self, theta: Array, value: float, gradient: Array) -> Point:
        """The point at θ, from the value and the gradient of the loss."""
        beta = theta.reshape(self.shape)
        gradient = gradient.astype(np.float64, copy=False)
        if not self.penalty.is_ridge:
            value += self.penalty_at(theta)
        elif ridge := self.penalty.ridge:
            value += 0.5 * ridge * np.vdot(beta[:-1], beta[:-1])
            gradient[:-1] += ridge * beta[:-1]
        if not self.fit_intercept:
            gradient[-1] = 0.0
        return Point(theta, float(value), gradient.ravel())

    @cached_property
    def terms(self) -> Terms:
        return self.penalty.terms(self.rows.n_features, self.fit_intercept)

    def penalty_at(self, theta: Array) -> float:
        """Infinite outside the bounds."""
        classes = theta.reshape(self.shape).T
        if (self.terms.clip(classes) != classes).any():
            return np.inf
        return sum(map(self.terms.value, classes))

    def clip(self, theta: Array) -> Array:
        """The nearest θ within the bounds."""
        return self.terms.clip(theta.reshape(self.shape).T).T.ravel()

    def on_columns(self, columns: Array) -> Self:
        """The same problem, with the weights of all other columns at zero."""
        rows, penalty = self.rows.on_columns(columns), self.penalty.on_columns(columns)
        return replace(self, rows=rows, origin=self.origin[columns], penalty=penalty)

    def curvature_at(self, theta: Array) -> CurvatureOf:
        return partial(block_curvature, self.loss, theta.reshape(self.shape))

    def hessian(self, theta: Array) -> Hessian:
        return Hessian(
            self.rows,
            partial(_piece, self.curvature_at(theta)),
            self.origin,
            self.fit_intercept,
            self.loss.n_outputs,
            self.penalty.ridge,
        )

    def design(self) -> Hessian:
        """X̂ᵀSX̂, which is singular where columns are dependent."""
        return Hessian(self.rows, weighted_rows, self.origin, self.fit_intercept)

    def inverse_hessian(self, theta: Array) -> InverseHessian:
        """Exact, also along nearly dependent columns."""
        factor, free = self.hessian(theta).factorize()
        return InverseHessian.of(factor.solve, free, factor.is_singular)

    def least_norm(self, theta: Array) -> Array:
        """The θ of least ‖W‖ among those that give every row the same scores."""
        factor, _ = self.design().factorize()
        if not factor.is_singular:
            return theta
        weights = slice(self.rows.n_features)
        null = factor.orthonormal_null()[weights]
        null = unscale_null_space(null, factor.scale[weights])
        sums = self.rows.sum(_column_sums)[:, 0]
        mean = sums[:-1] / sums[-1] * self.fit_intercept
        beta = theta.reshape(self.shape)
        idle = null @ (null.T @ beta[:-1])
        return (beta - np.vstack([idle, -mean @ idle])).ravel()


def _fused(loss: Loss, beta: Array, block: Block, origin: Array) -> tuple[float, Array]:
    if block.X.in_place is None:  # Such a block comes prepared, with a zero origin.
        return loss_and_gradient(loss, beta, block)
    return fused_loss_and_gradient(loss, beta, block, origin)


def _column_sums(block: Block) -> Array:
    return block.X.transposed_product(block.weight[:, None])


def _piece(curvature_of: CurvatureOf, block: Block) -> Piece:
    return block.X, curvature_of(block)
