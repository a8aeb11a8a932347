"""The objective's Hessian as a product H v, for problems too large to form it."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import daxpy

from ..._data.arrays import Array
from ..._data.memory_rows import MemoryRows
from ..._data.rows import Block
from ..._model.hessian import Piece
from ..._model.losses import Loss
from ..._model.objective import Objective, block_curvature
from .float32 import COPY_UP_TO, in_float32


class HessianProducts:
    """H v at the θ of `move_to`. Unless `is_exact`, it is in float32 where safe."""

    def __init__(self, objective: Objective, is_exact: bool):
        self.objective, self.is_exact = objective, is_exact
        rows = objective.rows
        may_copy = isinstance(rows, MemoryRows) and rows.n_stored <= COPY_UP_TO
        source = in_float32(objective) if may_copy and not is_exact else objective
        self.blocks = source.rows.keep(lambda block: block)

    def move_to(self, theta: Array) -> None:
        objective = self.objective
        beta = theta.reshape(objective.shape)
        self.pieces = self.blocks.keep(partial(_piece, objective.loss, beta))

    def times(self, v: Array) -> Array:
        """H v = X̂ᵀWX̂v + ridge v."""
        V = v.reshape(self.objective.shape)
        one_pass = _centred_product if self.is_exact and V.shape[1] > 1 else _product
        product = self.pieces.sum(partial(one_pass, _Casts(V)))
        product = product.astype(np.float64, copy=False)
        product[-1] *= self.objective.layout.fit_intercept
        ridge = self.objective.penalty.even_ridge
        if ridge is not None:  # This needs no copy.
            return daxpy(v, product.ravel(), n=V[:-1].size, a=ridge)
        product += self.objective.ridge[:, None] * V
        return product.ravel()


def _piece(loss: Loss, beta: Array, block: Block) -> Piece:
    return block.X, block_curvature(loss, beta, block)


class _Casts(dict[Any, Array]):
    """A matrix in each precision that a piece asks for, converted once."""

    def __init__(self, values: Array):
        super().__init__({values.dtype: values})

    def __missing__(self, dtype: Any) -> Array:
        return self.setdefault(dtype, self[np.dtype(float)].astype(dtype))


def _product(V: _Casts, piece: Piece) -> Array:
    X, curvature = piece
    return X.transposed_product(curvature.times(X.scores(V[X.dtype])))


def _centred_product(V: _Casts, piece: Piece) -> Array:
    """`_product`, accurate also where a row is all but sure of its class."""
    X, curvature = piece
    scores = X.scores(V[X.dtype])[:, :, None]
    weight, centred = curvature.as_weighted_squares(scores, slice(None))
    return X.transposed_product(weight * centred[:, :, 0])
