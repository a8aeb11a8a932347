"""The Hessian of a proximal step, as a matrix that can be scaled and updated."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ..._data.arrays import Array
from ..._linalg.cholesky import Cholesky
from ..._linalg.refined_cholesky import Products, RefinedCholesky, with_ridge
from ..._model.hessian import Hessian
from ..._runtime.limits import require_side


@dataclass(frozen=True)
class Quadratic:
    """A matrix H, which is enough to steer. It may have lost digits to rounding."""

    matrix: Array

    def factorize(self, face: Array, l2: Array) -> Cholesky | RefinedCholesky:
        """The block of H on those entries, with l2 added to its diagonal."""
        return Cholesky.of(self.block(face, l2))

    def block(self, face: Array, l2: Array) -> Array:
        square = self.matrix.take(face, 0).take(face, 1)
        square.flat[:: len(face) + 1] += l2
        return square

    def exact_product(self, v: Array) -> Array:
        return self.matrix @ v


@dataclass(frozen=True)
class RowQuadratic(Quadratic):
    """H together with its rows, which restore those digits where a bound needs them."""

    from_rows: Products  # These are the products of the Hessian that the rows give.
    coarseness: Array  # `RefinedCholesky` explains it.
    # H is that Hessian times `factor`, plus LR for each pair (L, R) in `updates`.
    factor: float = 1.0
    updates: tuple[tuple[Array, Array], ...] = ()

    @classmethod
    def of(cls, hessian: Hessian) -> Self:
        every = np.ones(hessian.layout.shape, dtype=bool)
        require_side(every.size, "The Hessian", "Use a stronger L1 penalty.")
        matrix = hessian.of_loss().reshape(every.size, -1)
        diagonal = np.diagonal(matrix)
        coarseness = hessian.coarseness(diagonal[-every.shape[1] :], diagonal, every)
        return cls(matrix, partial(hessian.free_products, every), coarseness)

    def factorize(self, face: Array, l2: Array) -> RefinedCholesky:
        def on_face(V: Array) -> tuple[Array, Array]:
            padded = np.zeros((len(self.matrix), V.shape[1]))
            padded[face] = V
            HV, gram = self.products(padded)
            return HV[face], gram

        products = with_ridge(on_face, l2)
        return RefinedCholesky.of(self.block(face, l2), products, self.coarseness[face])

    def exact_product(self, v: Array) -> Array:
        return self.products(v[:, None])[0][:, 0]

    def products(self, V: Array) -> tuple[Array, Array]:
        """HV and VᵀHV, from the rows."""
        HV, gram = (self.factor * each for each in self.from_rows(V))
        for left, right in self.updates:
            HV += left @ (right @ V)
            gram += (V.T @ left) @ (right @ V)
        return HV, gram

    def times(self, factor: float) -> Self:
        updates = tuple((factor * left, right) for left, right in self.updates)
        matrix, factor = factor * self.matrix, factor * self.factor
        return replace(self, matrix=matrix, factor=factor, updates=updates)

    def plus(self, left: Array, right: Array) -> Self:
        """H + LR, for a symmetric product of low rank."""
        matrix = left @ right
        matrix += self.matrix
        return replace(self, matrix=matrix, updates=(*self.updates, (left, right)))

    def with_secant(self, s: Array, y: Array) -> Self:
        """The BFGS update for a step s that changed the gradient by y."""
        Hs = self.matrix @ s
        size = (np.abs(s) @ np.sqrt(np.abs(np.diagonal(self.matrix)))) ** 2
        # Any other pair is rounding, or shows a loss that is far from quadratic.
        if not (s @ Hs > 1e-8 * size and 0.01 < (s @ y) / (s @ Hs) < 100):
            return self
        pair = np.array([y / np.sqrt(s @ y), Hs / np.sqrt(s @ Hs)])
        return self.plus(pair.T * [1, -1], pair)
