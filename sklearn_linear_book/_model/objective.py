"""f(θ) = Σ_i s_i loss(βᵀx̂_i + offset_i, y_i) + penalty(W), for a flat vector θ.

`layout.py` says how β and W lie in θ. The loss and the ridge make up the smooth part of
f. Every gradient and Hessian is that of the smooth part, whatever the penalty is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np

from .._data.arrays import Array
from .._data.empty_columns import columns_worth_keeping
from .._data.rows import Block, Rows
from .._linalg.rank import unscale_null_space
from .._runtime.fast_paths import FastPath
from .curvature import Curvature
from .fused_pass import compiled_loss_and_slope, fused_loss_and_gradient
from .hessian import Hessian, InverseHessian, Piece, weighted_rows
from .layout import Layout
from .losses import Loss
from .penalty import ByColumn, Penalty
from .terms import Terms

CurvatureOf: TypeAlias = Callable[[Block], Curvature]


@dataclass(frozen=True)
class Point:
    theta: Array
    value: float  # The value of the whole objective.
    gradient: Array  # The gradient of its smooth part alone.


def block_scores(block: Block, beta: Array) -> Array:
    beta = beta.astype(block.X.dtype, copy=False)
    if beta[:-1].any():
        z = block.X.scores(beta)
    else:  # Paths and cold fits start so, and need no pass for it.
        z = np.full((block.X.shape[0], beta.shape[1]), beta[-1], order="F")
    return z if block.offset is None else z + block.offset[:, None]


def block_curvature(loss: Loss, beta: Array, block: Block) -> Curvature:
    return loss.curvature(block_scores(block, beta), block.y, block.weight)


def loss_and_gradient(loss: Loss, beta: Array, block: Block) -> tuple[float, Array]:
    """Σ_i s_i loss_i over a block, and its gradient X̂ᵀ(∂loss/∂z)."""
    value, slope = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    return value, block.X.transposed_product(slope)


@dataclass(frozen=True)
class Objective:
    rows: Rows  # They are already shifted by the layout's origin.
    layout: Layout
    loss: Loss
    penalty: Penalty
    # The value's rounding error. A relative tol is never met where it can reach zero.
    absolute_tol: float = 0.0
    is_plain = True  # False in a subclass that adds terms to the loss and the penalty.

    @classmethod
    def of(cls, rows: Rows, loss: Loss, penalty: Penalty, fit_intercept: bool) -> Self:
        """Columns far from zero are shifted, if an intercept can make up for that."""
        origin = rows.centering_offset() if fit_intercept else np.zeros(rows.n_features)
        shift = loss.is_shift_invariant
        layout = Layout.of(origin, fit_intercept, loss.n_outputs, shift)
        return cls(rows.shifted(origin), layout, loss, penalty)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of β."""
        return self.layout.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def pack(self, coef: Array, intercept: Array) -> Array:
        """θ for a model given as (n_outputs, n_columns) and (n_outputs,)."""
        beta = self.layout.pack(coef, intercept)
        # The shift would change a non-smooth penalty, and might cross a bound.
        return self.layout.constrain(beta) if self.penalty.is_smooth else beta.ravel()

    def at(self, theta: Array) -> Point:
        """The value and the gradient at θ, by one pass over the rows."""
        beta = theta.reshape(self.shape)
        if self.loss.kernel_formula and FastPath.FUSED_PASS.is_on:
            value, gradient = self.rows.sum_in_place(partial(_fused, self.loss, beta))
        else:
            value, gradient = self.rows.sum(partial(loss_and_gradient, self.loss, beta))
        return self.with_penalty(theta, value, gradient)

    def with_penalty(self, theta: Array, value: float, gradient: Array) -> Point:
        """The point at θ, from the loss's value and gradient. That is overwritten."""
        value = float(value) + self.penalty.value(self.layout.weights(theta))
        return Point(theta, value, self.smooth_gradient(theta, gradient))

    def smooth_gradient(self, theta: Array, gradient: Array) -> Array:
        """The flat gradient, from that of the loss, which is overwritten."""
        W, gradient = self.layout.weights(theta), gradient.astype(float, copy=False)
        if self.has_ridge:
            gradient[:-1] += self.ridge[:-1, None] * W
        if not self.layout.fit_intercept:
            gradient[-1] = 0.0
        return gradient.ravel()

    def non_smooth_at(self, theta: Array) -> float:
        non_smooth = self.penalty.non_smooth
        return non_smooth.value(self.layout.weights(theta)) if non_smooth else 0.0

    def clip(self, theta: Array) -> Array:
        """The nearest θ within the bounds, as a new array."""
        beta = theta.reshape(self.shape).copy()
        if self.penalty.non_smooth:
            beta[:-1] = self.penalty.non_smooth.prox(beta[:-1], 0.0)
        if not self.layout.fit_intercept:
            beta[-1] = 0.0
        return beta.ravel()

    @cached_property
    def ridge(self) -> Array:
        """The ridge of each row of β, which is zero for the intercepts."""
        return self._by_row(self.penalty.ridge, 0.0)

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.ridge.any())

    @property
    def has_ridge_on_every_weight(self) -> bool:
        return bool(self.ridge[:-1].all())

    @cached_property
    def is_unpenalised(self) -> Array:
        """For each row of β, whether its weights can grow at no cost."""
        is_unpenalised = self.ridge == 0
        if self.penalty.non_smooth:
            is_unpenalised[:-1] &= np.logical_not(self.penalty.non_smooth.is_penalised)
        return is_unpenalised

    @cached_property
    def terms(self) -> Terms:
        """The terms of each row of β. An intercept that is not fitted is held at zero.

        They are the whole penalty only if `is_by_entry`. Else they are its ridge.
        """
        non_smooth = self.penalty.non_smooth
        by_entry = non_smooth.by_entry if non_smooth else None
        l1, lower, upper = by_entry or (0.0, -np.inf, np.inf)
        reach = np.inf if self.layout.fit_intercept else 0.0
        bounds = self._by_row(lower, -reach), self._by_row(upper, reach)
        return Terms(self._by_row(l1, 0.0), self.ridge, *bounds)

    @cached_property
    def flat_terms(self) -> Terms:
        """`terms`, repeated for each entry of θ."""
        return self.terms.flat(self.layout.n_outputs)

    @property
    def is_by_entry(self) -> bool:
        """Whether the penalty is a sum over single weights."""
        non_smooth = self.penalty.non_smooth
        return non_smooth is None or non_smooth.by_entry is not None

    def _by_row(self, of_weights: ByColumn, of_intercept: float) -> Array:
        values = np.empty(self.shape[0])
        values[:-1], values[-1] = of_weights, of_intercept
        return values

    def at_strength(self, strength: float) -> Self:
        """The same problem with that multiple of its penalty. Bounds stay."""
        return replace(self, penalty=self.penalty.times(strength))

    def without_penalty(self) -> Self:
        return replace(self, penalty=Penalty())

    def on_columns(self, columns: Array) -> Self:
        """The same problem, with the weights of all other columns at zero."""
        rows, layout = self.rows.on_columns(columns), self.layout.on_columns(columns)
        penalty = self.penalty.on_columns(columns)
        return replace(self, rows=rows, layout=layout, penalty=penalty)

    def without_empty_columns(self) -> Self:
        """The same problem on fewer columns. Its layout gives the others zero weights.

        Every vector of the solver is as long as θ, so on hashed features the empty
        columns would take most of the time.
        """
        is_kept = self.rows.used_columns()
        if bounds := self.penalty.bounds:  # They may force a weight on such a column.
            is_kept = is_kept | (bounds[0] > 0) | (bounds[1] < 0)
        if (columns := columns_worth_keeping(is_kept)) is None:
            return self
        narrow = self.on_columns(columns)
        if narrow.is_unpenalised.all() and not self.is_unpenalised.all():
            # One penalised column stays, since a path refuses a problem that has none.
            return self.on_columns(np.union1d(columns, self.is_unpenalised.argmin()))
        return narrow

    def curvature_at(self, theta: Array) -> CurvatureOf:
        return partial(block_curvature, self.loss, theta.reshape(self.shape))

    def hessian(self, theta: Array) -> Hessian:
        piece_of = partial(_piece, self.curvature_at(theta), None)
        return Hessian(self.rows, piece_of, self.layout, self.ridge[:-1])

    def hessian_block(self, theta: Array, columns: Array) -> Hessian:
        """The part of the Hessian that belongs to some columns and the intercept."""
        piece_of = partial(_piece, self.curvature_at(theta), columns)
        layout = self.layout.on_columns(columns)
        return Hessian(self.rows, piece_of, layout, self.ridge[columns])

    def design(self) -> Hessian:
        """X̂ᵀSX̂, which is singular where columns are dependent."""
        return Hessian(self.rows, weighted_rows, self.layout.with_one_output())

    def inverse_hessian(self, theta: Array) -> InverseHessian:
        return self.hessian(theta).inverse()

    def least_norm(self, theta: Array, columns: Array) -> Array:
        """The θ with the least weights on `columns` that gives the same scores."""
        part = (
            self if len(columns) == self.rows.n_features else self.on_columns(columns)
        )
        factor, _ = part.design().factorize()
        if not factor.is_singular:
            return theta
        weights = slice(len(columns))
        null = factor.orthonormal_null()[weights]
        null = unscale_null_space(null, factor.scale[weights])
        sums = part.rows.sum(Block.column_sums)
        mean = sums[:-1] / sums[-1] * self.layout.fit_intercept
        beta = theta.reshape(self.shape).copy()
        idle = null @ (null.T @ beta[columns])
        beta[columns] -= idle
        beta[-1] += mean @ idle
        return beta.ravel()


def _fused(loss: Loss, beta: Array, block: Block, origin: Array) -> tuple[float, Array]:
    if block.X.in_place is not None:
        return fused_loss_and_gradient(loss, beta, block, origin)
    # Any other block comes prepared, with a zero origin.
    value, slope = compiled_loss_and_slope(loss, block_scores(block, beta), block)
    return value, block.X.transposed_product(slope)


def _piece(curvature_of: CurvatureOf, columns: Array | None, block: Block) -> Piece:
    X = block.X if columns is None else block.X.columns(columns)
    return X, curvature_of(block)
