"""The objective's Hessian as a product H v, and cheap stand-ins for its inverse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import daxpy, dger

from .._data import matrix
from .._data.matrix import Array, Matrix
from .._data.rows import Block, MemoryRows
from .curvature import Curvature, ScalarCurvature
from .linalg import equilibrate
from .losses import Loss
from .objective import Objective, block_curvature
from .rough import COPY_UP_TO, row_importance

_NEGLIGIBLE = 0.1  # of the mean row

Piece = tuple[Matrix, Curvature]


class HessianProducts:
    def __init__(self, objective: Objective, is_exact: bool):
        self.objective = objective
        rows = objective.rows
        may_copy = isinstance(rows, MemoryRows) and rows.n_stored <= COPY_UP_TO
        source = objective.rough if may_copy and not is_exact else objective
        self.blocks = source.rows.keep(lambda block: block)
        self.axes: Array | None = None  # costly, and they change little between steps

    def move_to(self, theta: Array) -> None:
        objective = self.objective
        beta = theta.reshape(objective.shape)
        self.pieces = self.blocks.keep(partial(_piece, objective.loss, beta))

    def times(self, v: Array) -> Array:
        """H v = X̂ᵀ D X̂ v + penalty v."""
        V = v.reshape(self.objective.shape)
        one_pass = _fused_product if self.objective.is_large else _product
        product = self.pieces.sum(partial(one_pass, _Casts(V))).astype(
            float, copy=False
        )
        product[-1] *= self.objective.fit_intercept
        return daxpy(v, product.ravel(), n=V[:-1].size, a=self.objective.penalty)

    def preconditioner(self) -> Callable[[Array], Array]:
        rows, (width, n_outputs) = self.objective.rows, self.objective.shape
        gram_is_cheap = width**2 * rows.n_rows <= 200 * n_outputs * rows.n_stored
        if n_outputs > 1 and gram_is_cheap and width <= min(rows.n_rows, 2000):
            return self._kronecker_inverse()
        return self._diagonal_inverse()

    def _diagonal_inverse(self) -> Callable[[Array], Array]:
        """Invert the diagonal that H has, roughly, once the columns are centred."""
        objective = self.objective
        sums, squares, by_class = (
            a.astype(float) for a in self.pieces.sum(_column_sums)
        )
        objective.rows.require_finite(squares)
        total = max(by_class.sum(), 1e-300)
        mean = sums[:, 0] / total * objective.fit_intercept
        mean[-1] = 0.0
        spread = np.maximum(squares[:, 0] - total * mean**2, 1e-12 * squares[:, 0])
        inverse = np.outer(spread, by_class / total)
        inverse[:-1] += objective.penalty
        inverse[inverse < 1e-300] = np.inf
        np.reciprocal(inverse, out=inverse)

        def solve(gradient: Array) -> Array:
            gradient = gradient.reshape(objective.shape)
            step = dger(-1.0, gradient[-1], mean, a=gradient.T).T
            step *= inverse
            step[-1] -= mean @ step
            return objective.constrain(step)

        return solve

    def _kronecker_inverse(self) -> Callable[[Array], Array]:
        """Invert G ⊗ A + penalty, as if all rows had the same D_i up to a factor."""
        objective = self.objective
        gram, between_classes = self.pieces.sum(_kronecker_factors)
        objective.rows.require_finite(gram)
        a, class_axes = eigh(between_classes / max(gram[-1, -1], 1e-300))
        a, class_axes = np.maximum(a[1:], 1e-12), class_axes[:, 1:]  # less "all equal"
        if not objective.fit_intercept:
            gram[-1] = gram[:, -1] = 0.0
        if self.axes is None:
            self.axes = _common_axes(gram, objective.penalty)
        axes = self.axes
        diagonal = np.outer(np.einsum("jm,jm->m", axes, gram @ axes), a)
        diagonal += objective.penalty * (axes[:-1] ** 2).sum(axis=0)[:, None]
        # Along dependent columns G is mere rounding, which must not be magnified.
        diagonal += 1e-8 * np.outer(np.diagonal(gram) @ axes**2, a) + 1e-30

        def solve(gradient: Array) -> Array:
            rotated = axes.T @ gradient.reshape(objective.shape) @ class_axes
            return objective.constrain(axes @ (rotated / diagonal) @ class_axes.T)

        return solve


def _common_axes(gram: Array, penalty: float) -> Array:
    """Axes on which a Gram matrix and the penalty are both diagonal, in any units."""
    ridge = np.append(np.full(len(gram) - 1, penalty), 0.0)
    both, scale = equilibrate(gram + np.diag(ridge))
    np.fill_diagonal(both, 1 + 1e-10)
    return eigh(np.diag(ridge / scale**2), both)[1] / scale[:, None]


def _piece(loss: Loss, beta: Array, block: Block) -> Piece:
    """Without the rows that add next to nothing to H, where those are most."""
    X, curvature = block.X, block_curvature(loss, beta, block)
    trace = curvature.diagonal().sum(axis=1)
    if len(trace) > 500 and np.mean(trace < _NEGLIGIBLE * trace.mean()) > 0.4:
        importance = row_importance(X, curvature)
        rows = np.flatnonzero(importance >= _NEGLIGIBLE * importance.mean())
        return X[rows], curvature.take(rows, 1.0)
    return X, curvature


class _Casts(dict[Any, Array]):
    """A matrix in each precision that a piece asks for, converted once."""

    def __init__(self, values: Array):
        super().__init__({values.dtype: values})

    def __missing__(self, dtype: Any) -> Array:
        return self.setdefault(dtype, self[np.dtype(float)].astype(dtype))


def _product(V: _Casts, piece: Piece) -> Array:
    X, curvature = piece
    return matrix.transposed_product(X, curvature.times(matrix.scores(X, V[X.dtype])))


def _fused_product(V: _Casts, piece: Piece) -> Array:
    """`_product` in one read of X, where a compiled loop exists for the case."""
    X, curvature = piece
    if not (isinstance(curvature, ScalarCurvature) and matrix.is_row_major(X)):
        return _product(V, piece)
    from .fused import hessian_product

    return hessian_product(X, curvature.h, V[X.dtype].ravel())[:, None]


def _column_sums(piece: Piece) -> tuple[Array, Array, Array]:
    X, curvature = piece
    diagonal = curvature.diagonal()
    trace = diagonal.sum(axis=1, keepdims=True)
    return (
        matrix.transposed_product(X, trace),
        matrix.transposed_product(matrix.squared(X), trace),
        diagonal.sum(axis=0),
    )


def _kronecker_factors(piece: Piece) -> tuple[Array, Array]:
    X, curvature = piece
    trace = curvature.diagonal().sum(axis=1, dtype=np.float64)  # G must stay definite
    return matrix.gram(X, trace), curvature.total().astype(np.float64)
