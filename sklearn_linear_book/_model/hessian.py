"""The Hessian H = X̂ᵀWX̂ + ridge I, as a matrix and as its factors.

W is diagonal, and holds the curvature of each row's loss: s p (1 − p) for the logit,
and for a GLM what `deviance.py` gives. With a score for each class, a row has a small
matrix D_i in place of its weight, and H = Σ_i x̂_i x̂_iᵀ ⊗ D_i + ridge I.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import gen_batches

from .._data.arrays import Array
from .._data.matrix import Matrix
from .._data.precision import float32_columns
from .._data.rows import Block, Pieces, Rows
from .._linalg.refined_cholesky import RefinedCholesky
from .curvature import Curvature, ScalarCurvature
from .pair_grams import assemble_hessian, pair_grams

MAX_EXACT_SIZE = 4000  # coefficients; H is formed unasked up to here, in 128 MB

Piece: TypeAlias = tuple[Matrix, Curvature]  # some rows, and their D_i


@dataclass(frozen=True)
class InverseHessian:
    """Applies H⁻¹ to a gradient. It holds no rows, so that a sample's can be freed."""

    solve: Callable[[Array], Array]
    is_singular: bool = False

    @classmethod
    def of(
        cls, solve_free: Callable[[Array], Array], free: Array, is_singular: bool
    ) -> "InverseHessian":
        """From the solver on the coordinates that `Hessian.penalised` leaves free."""

        def solve(gradient: Array) -> Array:
            step = np.zeros(free.shape)
            step[free] = solve_free(gradient[free.ravel()])
            if free.shape[1] > 1:
                step -= step.mean(axis=1, keepdims=True)
            return step.ravel()

        return cls(solve, is_singular)


@dataclass(frozen=True)
class Hessian:
    source: Rows | Pieces
    piece_of: Callable[[Any], Piece]  # from each part of `source`
    origin: Array  # what was subtracted from the columns
    fit_intercept: bool
    n_outputs: int = 1
    ridge: float = 0.0

    def of_loss(self) -> Array:
        """Without the penalty, indexed [feature, output, feature, output]."""
        grams = self.source.sum(partial(_grams, self.piece_of))
        if isinstance(self.source, Rows):
            self.source.require_finite(grams)
        return assemble_hessian(grams.astype(np.float64, copy=False), self.n_outputs)

    def penalised(self, of_loss: Array) -> tuple[Array, Array]:
        """H on the coordinates that are free, and their mask. Overwrites `of_loss`."""
        free: Array = np.ones(of_loss.shape[:2], dtype=bool)
        free[-1] = self.fit_intercept
        identity = np.eye(self.n_outputs)
        if self.n_outputs > 1:
            # H is singular along "all classes equal". Hold one class still, penalise
            # W less its mean over classes, and centre the step: the step is the same.
            identity -= 1 / self.n_outputs
            free[:, np.diagonal(of_loss[-1, :, -1, :]).argmax()] = False
        features = np.arange(len(self.origin))
        of_loss[features, :, features, :] += self.ridge * identity
        square, flat = of_loss.reshape(free.size, free.size), free.ravel()
        return square if free.all() else square[flat].compress(flat, axis=1), free

    def factorize(self, free: Array | None = None) -> tuple[RefinedCholesky, Array]:
        """The factors of H on the coordinates that are free, and their mask.

        Without a ridge, the caller may choose the mask.
        """
        of_loss = self.of_loss()
        diagonal = np.einsum("jkjk->jk", of_loss).copy()
        if free is None:
            square, free = self.penalised(of_loss)
        else:
            assert not self.ridge
            square = of_loss.reshape(free.size, -1)[np.ix_(free.ravel(), free.ravel())]
            free = free.reshape(diagonal.shape)
        coarseness = self.coarseness(diagonal[-1], np.diagonal(square), free)
        products = partial(self.free_products, free)
        factor = RefinedCholesky.of(square, products, coarseness)
        if factor.weak.size and not self.ridge and isinstance(self.source, Rows):
            # A weak direction may be no more than the rounding of float32 columns.
            by_row = np.append(float32_columns(self.source, self.origin), False)
            if (is_float32 := by_row[np.nonzero(free)[0]]).any():
                factor = RefinedCholesky.of(
                    square, products, coarseness, is_float32=is_float32
                )
        return factor, free

    def coarseness(self, of_intercepts: Array, diagonal: Array, free: Array) -> Array:
        """A column far from zero was rounded at that size, before it was shifted."""
        shift = np.outer(np.abs(np.append(self.origin, 0.0)), np.sqrt(of_intercepts))
        return 1 + shift[free] / np.sqrt(diagonal + 1e-300)

    def products(self, V: Array) -> tuple[Array, Array]:
        """HV and VᵀHV, from the rows. V is indexed [feature, output, direction]."""
        HV, gram = self.source.sum(partial(_products, self.piece_of, V))
        if self.ridge:
            W = V[:-1] - V[:-1].mean(axis=1, keepdims=True) * (self.n_outputs > 1)
            HV[:-1] += self.ridge * W
            gram += self.ridge * np.tensordot(W, W, axes=([0, 1], [0, 1]))
        return HV, gram

    def free_products(self, free: Array, directions: Array) -> tuple[Array, Array]:
        V = np.zeros((*free.shape, directions.shape[1]))
        V[free] = directions
        HV, gram = self.products(V)
        return HV[free], gram


def weighted_rows(block: Block) -> Piece:
    """The piece whose Hessian is X̂ᵀSX̂."""
    return block.X, ScalarCurvature(block.weight)


def _grams(piece_of: Callable[[Any], Piece], part: Any) -> Array:
    """X̂ᵀWX̂ over some rows; with a score for each class, one for each pair of them."""
    X, curvature = piece_of(part)
    if isinstance(curvature, ScalarCurvature):
        return X.gram(curvature.h)[None]  # X̂ᵀWX̂, for W = diag(h)
    return pair_grams(X, curvature.p, curvature.s)


def _products(
    piece_of: Callable[[Any], Piece], V: Array, part: Any
) -> tuple[Array, Array]:
    X, curvature = piece_of(part)
    width, n_outputs, n_directions = V.shape
    flat = V.reshape(width, -1)
    HV, gram = np.zeros_like(flat), np.zeros((n_directions, n_directions))
    for rows in gen_batches(X.shape[0], max(2**19 // flat.shape[1], 64)):
        batch = X.rows(rows)
        scores = batch.scores(flat).reshape(-1, n_outputs, n_directions)
        weight, Z = curvature.as_weighted_squares(scores, rows)
        DZ = weight[:, :, None] * Z
        HV += batch.transposed_product(DZ.reshape(len(DZ), -1))
        gram += Z.reshape(-1, n_directions).T @ DZ.reshape(-1, n_directions)
    return HV.reshape(V.shape), gram
