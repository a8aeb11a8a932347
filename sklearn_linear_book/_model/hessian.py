"""The Hessian H = X̂ᵀWX̂ + diag(ridge), as a matrix and as its factors.

W is diagonal, and holds the curvature of each row's loss: s p (1 − p) for the logit,
and for a GLM what `deviance.py` gives. With a score for each class, a row has a small
matrix D_i in place of its weight, and H = Σ_i x̂_i x̂_iᵀ ⊗ D_i + diag(ridge).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._data.arrays import Array, batches
from .._data.matrix import Matrix
from .._data.precision import float32_columns
from .._data.rows import Block, Pieces, Rows
from .._linalg.cholesky import Cholesky
from .._linalg.refined_cholesky import RefinedCholesky
from .curvature import Curvature, ScalarCurvature
from .layout import Layout
from .pair_grams import assemble_hessian, pair_grams
from .penalty import ByColumn, of_columns

# H is formed unasked for up to this many coefficients, which takes 128 MB.
MAX_EXACT_SIZE = 4000

# A piece is some rows with their curvatures D_i.
Piece: TypeAlias = tuple[Matrix, Curvature]


@dataclass(frozen=True)
class InverseHessian:
    """Applies H⁻¹ to a gradient. It holds no rows, so that a sample's can be freed."""

    solve: Callable[[Array], Array]
    is_singular: bool = False

    @classmethod
    def of(
        cls,
        solve_free: Callable[[Array], Array],
        free: Array,
        layout: Layout,
        is_singular: bool = False,
    ) -> "InverseHessian":
        """From the solver on the entries that `Hessian.penalised` leaves free."""
        if free.all():  # Then no class is held still, so there is no shift either.
            return cls(solve_free, is_singular)

        def solve(gradient: Array) -> Array:
            step = np.zeros(free.shape)
            step[free] = solve_free(gradient[free.ravel()])
            return layout.centred(step).ravel()

        return cls(solve, is_singular)


@dataclass(frozen=True)
class Hessian:
    """H at one θ. Nothing is computed until a method sums over `source`."""

    source: Rows | Pieces
    piece_of: Callable[[Any], Piece]  # It is applied to each part of `source`.
    layout: Layout
    ridge: ByColumn = 0.0

    @property
    def has_ridge(self) -> bool:
        return bool(np.count_nonzero(self.ridge))

    def of_loss(self) -> Array:
        """Without the ridge, indexed [feature, output, feature, output]."""
        grams = self.source.sum(partial(_grams, self.piece_of))
        if isinstance(self.source, Rows):
            self.source.require_finite(grams)
        return assemble_hessian(grams.astype(float, copy=False), self.layout.n_outputs)

    def penalised(self, of_loss: Array) -> tuple[Array, Array]:
        """H on the entries that are free, and their mask. Overwrites `of_loss`.

        With a shift, one class is held still. The ridge is then put on W less its mean
        over the classes, so that the step, once it is centred, is the true one.
        """
        layout = self.layout
        free = layout.free_entries(of_loss[-1, :, -1, :].diagonal())
        if self.has_ridge:
            by_feature = np.einsum("jkjl->jkl", of_loss)[:-1]  # This is a view.
            by_feature += np.multiply.outer(self.ridge, layout.centring)
        square, flat = of_loss.reshape(free.size, free.size), free.ravel()
        return square if free.all() else square[flat].compress(flat, axis=1), free

    def inverse(self) -> InverseHessian:
        """H⁻¹, which is exact even along nearly dependent columns."""
        factor, free = self.factorize()
        return InverseHessian.of(factor.solve, free, self.layout, factor.is_singular)

    def factorize(self, free: Array | None = None) -> tuple[RefinedCholesky, Array]:
        """The factors of H on the coordinates that are free, and their mask.

        Without a ridge, the caller may choose the mask.
        """
        of_loss = self.of_loss()
        diagonal = np.einsum("jkjk->jk", of_loss).copy()
        if free is None:
            square, free = self.penalised(of_loss)
        else:
            assert not self.has_ridge
            square = of_loss.reshape(free.size, -1)[np.ix_(free.ravel(), free.ravel())]
            free = free.reshape(diagonal.shape)
        coarseness = self.coarseness(diagonal[-1], square.diagonal(), free)
        products = partial(self.free_products, free)
        known = self._known_null(free)
        factor = RefinedCholesky.of(square, products, coarseness, known_null=known)
        if not (factor.weak.size and isinstance(self.source, Rows)):
            return factor, free
        if (lacks_ridge := np.equal(self.ridge, 0)).any():
            # A weak direction may be no more than the rounding of float32 columns. A
            # ridge keeps the weights of its own columns from growing along it.
            X_of = partial(_matrix, self.piece_of)
            by_column = float32_columns(self.source, self.layout.origin, X_of)
            by_row = np.append(by_column & lacks_ridge, False)
            if (is_float32 := by_row[np.nonzero(free)[0]]).any():
                factor = RefinedCholesky.of(
                    square, products, coarseness, is_float32=is_float32
                )
        return factor, free

    def _known_null(self, free: Array) -> Array | None:
        """The null directions of H that are known without a pass; None if none is.

        A constant moves at no cost between a factor's levels and the intercept.
        """
        source, (width, n_outputs) = self.source, free.shape
        if not isinstance(source, Rows) or source.n_features != width - 1:
            return None
        directions = []
        for levels in source.complete_factors():
            if not np.any(of_columns(self.ridge, levels)):
                for k in np.flatnonzero(free[np.append(levels, -1)].all(axis=0)):
                    direction = np.zeros((width, n_outputs))
                    direction[levels, k], direction[-1, k] = 1.0, -1.0
                    directions.append(direction[free])
        return np.transpose(directions) if directions else None

    def coarseness(self, of_intercepts: Array, diagonal: Array, free: Array) -> Array:
        """For each free entry, the `coarseness` that `column_rounding` takes.

        A column far from zero was rounded at that size, before it was shifted.
        """
        if not self.layout.origin.any():
            return np.ones(len(diagonal))
        distance = np.abs(np.append(self.layout.origin, 0.0))
        shift = np.outer(distance, np.sqrt(of_intercepts))
        return 1 + shift[free] / np.sqrt(diagonal + 1e-300)

    def products(self, V: Array) -> tuple[Array, Array]:
        """HV and VᵀHV, from the rows. V is indexed [feature, output, direction]."""
        HV, gram = self.source.sum(partial(_products, self.piece_of, V))
        if self.has_ridge:
            W = self.layout.centred(V[:-1])
            of_ridge = np.reshape(self.ridge, (-1, 1, 1)) * W
            HV[:-1] += of_ridge
            gram += np.tensordot(W, of_ridge, axes=([0, 1], [0, 1]))
        return HV, gram

    def free_products(self, free: Array, directions: Array) -> tuple[Array, Array]:
        """`products`, for directions that are given on the free entries alone."""
        V = np.zeros((*free.shape, directions.shape[1]))
        V[free] = directions
        HV, gram = self.products(V)
        return HV[free], gram


def factorize_intercepts(layout: Layout, total: Array) -> tuple[Cholesky, Array]:
    """The factor of the free intercepts' block of H, and their mask.

    That block is `total`, the sum of the rows' curvatures.
    """
    is_free = layout.on_columns(np.arange(0)).free_entries(total.diagonal())[0]
    return Cholesky.of(total[np.ix_(is_free, is_free)]), is_free


def weighted_rows(block: Block) -> Piece:
    """The piece whose Hessian is X̂ᵀSX̂."""
    return block.X, ScalarCurvature(block.weight)


def _matrix(piece_of: Callable[[Any], Piece], part: Any) -> Matrix:
    return piece_of(part)[0]


def _grams(piece_of: Callable[[Any], Piece], part: Any) -> Array:
    """X̂ᵀWX̂ over some rows; with a score for each class, one for each pair of them."""
    X, curvature = piece_of(part)
    if isinstance(curvature, ScalarCurvature):
        return X.gram(curvature.h)[None]  # X̂ᵀWX̂, for W = diag(h)
    return pair_grams(X, curvature.p, curvature.s)


def _products(
    piece_of: Callable[[Any], Piece], V: Array, part: Any
) -> tuple[Array, Array]:
    """HV and VᵀHV over some rows. As a sum of squares, VᵀHV keeps its small values."""
    X, curvature = piece_of(part)
    width, n_outputs, n_directions = V.shape
    flat = V.reshape(width, -1)
    HV, gram = np.zeros_like(flat), np.zeros((n_directions, n_directions))
    for rows in batches(X.shape[0], max(2**19 // flat.shape[1], 64)):
        batch = X.rows(rows)
        scores = batch.scores(flat).reshape(-1, n_outputs, n_directions)
        weight, Z = curvature.as_weighted_squares(scores, rows)
        DZ = weight[:, :, None] * Z
        HV += batch.transposed_product(DZ.reshape(len(DZ), -1))
        gram += Z.reshape(-1, n_directions).T @ DZ.reshape(-1, n_directions)
    return HV.reshape(V.shape), gram
