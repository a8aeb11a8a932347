"""Cheap stand-ins for H⁻¹, which speed up conjugate gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dger

from ..._data.arrays import Array
from ..._data.rows import Pieces
from ..._linalg.cholesky import equilibrate
from ..._model.curvature import ScalarCurvature
from ..._model.hessian import Hessian, Piece
from ..._model.objective import Objective
from ..._runtime.threads import factorize

Preconditioner: TypeAlias = Callable[[Array], Array]

_BLOCK_COLUMNS = 500  # A block of this side is factorised in a hundredth of a second.
_MAX_GRAM_COLUMNS = 2000  # The eigenvectors of such a Gram matrix take about a second.
# BLAS does so many multiplications in the time that a few products H v take for one.
_GRAM_PER_PRODUCT = 200


def gram_is_cheap(objective: Objective) -> bool:
    """Whether a Gram matrix of all columns costs no more than a few products."""
    rows, (width, n_outputs) = objective.rows, objective.shape
    is_quick = width**2 * rows.n_rows <= _GRAM_PER_PRODUCT * n_outputs * rows.n_stored
    return is_quick and width <= min(rows.n_rows, _MAX_GRAM_COLUMNS)


def diagonal_inverse(objective: Objective, pieces: Pieces) -> Preconditioner:
    """Jacobi's preconditioner, for H with its columns centred."""
    sums, squares, by_class = (a.astype(float) for a in pieces.sum(_column_sums))
    objective.rows.require_finite(squares)
    total = max(by_class.sum(), 1e-300)
    mean = sums[:, 0] / total * objective.layout.fit_intercept
    mean[-1] = 0.0
    spread = np.maximum(squares[:, 0] - total * mean**2, 1e-12 * squares[:, 0])
    inverse = _inverse_with_penalty(np.outer(spread, by_class / total), objective)

    def solve(gradient: Array) -> Array:
        gradient = gradient.reshape(objective.shape)
        step = dger(-1.0, gradient[-1], mean, a=gradient.T).T
        step *= inverse
        step[-1] -= mean @ step
        return objective.layout.constrain(step)

    return solve


class KroneckerInverse:
    """Invert G ⊗ A + penalty, as if all rows had the same D_i up to a factor."""

    def __init__(self) -> None:
        # The axes of G are kept, as they are costly and change little between steps.
        self.axes: Array | None = None

    def __call__(self, objective: Objective, pieces: Pieces) -> Preconditioner:
        between_classes = pieces.sum(_total)
        if self.axes is None:
            self._decompose(objective, pieces, np.trace(between_classes))
        a, class_axes = _class_axes(between_classes)
        axes: Any = self.axes
        diagonal = np.outer(self.of_gram, a * np.trace(between_classes))
        diagonal += (objective.ridge @ axes**2)[:, None] + 1e-30

        def solve(gradient: Array) -> Array:
            rotated = axes.T @ gradient.reshape(objective.shape) @ class_axes
            return objective.layout.constrain(
                axes @ (rotated / diagonal) @ class_axes.T
            )

        return solve

    def _decompose(self, objective: Objective, pieces: Pieces, trace: float) -> None:
        gram = pieces.sum(_gram_by_trace)
        objective.rows.require_finite(gram)
        if not objective.layout.fit_intercept:
            gram[-1] = gram[:, -1] = 0.0
        self.axes = axes = _common_axes(gram, objective.ridge)
        # Along dependent columns G is mere rounding, which must not be magnified.
        gram[np.diag_indices_from(gram)] *= 1 + 1e-8
        self.of_gram = np.einsum("jm,jm->m", axes, gram @ axes) / (trace + 1e-300)


def block_inverse(objective: Objective, pieces: Pieces) -> Preconditioner:
    """The inverse diagonal plus `KroneckerInverse`, exactly, on the largest columns.

    A diagonal cannot see that two columns, such as a start and an end, nearly agree.
    """
    diagonal, between_classes = pieces.sum(_diagonal_and_total)
    objective.rows.require_finite(diagonal)
    size = diagonal.sum(axis=1, keepdims=True)
    n_columns = None if gram_is_cheap(objective) else _BLOCK_COLUMNS
    columns = np.sort(np.argsort(-size[:-1, 0])[:n_columns])
    a, class_axes = _class_axes(between_classes)
    ridge = objective.ridge[columns] / a.mean()
    factor, free = Hessian(
        pieces,
        partial(_columns_by_trace, columns),
        objective.layout.on_columns(columns).with_one_output(),
        ridge,
    ).factorize()
    axes, block = factor.whitening(), np.append(columns, -1)[free[:, 0]]
    curvature = np.outer(np.ones(axes.shape[1]), a)
    if ridge.any() and len(a) > 1:
        weights = axes[: len(columns)]
        from_penalty, rotation = eigh((weights.T * ridge) @ weights)
        axes = axes @ rotation
        curvature += np.outer(from_penalty.clip(0, 1), a.mean() - a)
    inverse = _inverse_with_penalty(np.maximum(diagonal, 1e-10 * size), objective)
    if objective.loss.n_outputs == 1:
        inverse[block] = 0.0  # The block is then exact.

    def solve(gradient: Array) -> Array:
        gradient = objective.layout.constrain(gradient.reshape(objective.shape).copy())
        gradient = gradient.reshape(objective.shape)
        step = inverse * gradient
        rotated = axes.T @ gradient[block] @ class_axes
        step[block] += axes @ (rotated / curvature) @ class_axes.T
        return objective.layout.constrain(step)

    return solve


def _inverse_with_penalty(diagonal: Array, objective: Objective) -> Array:
    diagonal += objective.ridge[:, None]
    diagonal[diagonal < 1e-300] = np.inf
    return np.reciprocal(diagonal, out=diagonal)


def _class_axes(between_classes: Array) -> tuple[Array, Array]:
    """The eigenpairs of Σ D_i over its trace, less that of "all classes equal"."""
    a, axes = eigh(between_classes / max(np.trace(between_classes), 1e-300))
    first = int(len(a) > 1)
    return np.maximum(a[first:], 1e-12), axes[:, first:]


def _common_axes(gram: Array, ridge: Array) -> Array:
    """Axes on which a Gram matrix and the penalty are both diagonal, in any units."""
    both, scale = equilibrate(gram + np.diag(ridge))
    np.fill_diagonal(both, 1 + 1e-10)
    return factorize(eigh, np.diag(ridge / scale**2), both)[1] / scale[:, None]


def _column_sums(piece: Piece) -> tuple[Array, Array, Array]:
    X, curvature = piece
    diagonal = curvature.diagonal()
    trace = diagonal.sum(axis=1, keepdims=True)
    return (
        X.transposed_product(trace),
        X.mapped(np.square).transposed_product(trace),
        diagonal.sum(axis=0),
    )


def _total(piece: Piece) -> Array:
    return piece[1].total().astype(np.float64)


def _gram_by_trace(piece: Piece) -> Array:
    X, curvature = piece
    trace = curvature.diagonal().sum(axis=1, dtype=np.float64)  # G must stay definite.
    return X.gram(trace)


def _diagonal_and_total(piece: Piece) -> tuple[Array, Array]:
    X, curvature = piece
    diagonal = X.mapped(np.square).transposed_product(curvature.diagonal())
    return diagonal, curvature.total()


def _columns_by_trace(columns: Array, piece: Piece) -> Piece:
    X, curvature = piece
    chosen = X if len(columns) == X.shape[1] else X.columns(columns)
    return chosen, ScalarCurvature(curvature.diagonal().sum(axis=1))
