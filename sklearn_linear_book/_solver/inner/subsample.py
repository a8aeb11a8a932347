"""A Hessian from some of the rows. It steers steps, and proves nothing.

References
----------
* Byrd, R. H., Chin, G. M., Neveitt, W. and Nocedal, J. (2011). On the use of stochastic
  Hessian information in optimization methods for machine learning. SIAM Journal on
  Optimization 21, 977–995.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.arrays import Array
from ..._data.matrix import Matrix
from ..._data.rows import Block
from ..._linalg.cholesky import Cholesky
from ..._model.curvature import Curvature
from ..._model.fused_pass import fused_loss_and_gradient
from ..._model.hessian import InverseHessian, Piece
from ..._model.losses import Loss
from ..._model.objective import (
    CurvatureOf,
    Objective,
    Point,
    block_scores,
    loss_and_gradient,
)

_FLOAT32_PIVOT = 1e-5  # A smaller pivot of Cholesky's may be float32's rounding.


def subsampled_inverse_hessian(
    objective: Objective, theta: Array, share: float
) -> InverseHessian | None:
    """From about `share` of the rows; None if too ill-conditioned to be of use."""
    hessian = objective.hessian(theta)
    if share < 1:
        drawn = partial(_drawn_piece, objective.curvature_at(theta), share)
        hessian = replace(hessian, piece_of=drawn)
    square, free = hessian.penalised(hessian.of_loss())
    factor = Cholesky.of(square)
    if factor.is_ill_conditioned:
        return None
    return InverseHessian.of(factor.solve, free, objective.layout)


def point_with_inverse_hessian(
    objective: Objective, theta: Array, share: float
) -> tuple[Point, InverseHessian | None]:
    """One fused pass, which also draws rows for a Hessian while they are in the cache.

    That Hessian is formed in float32, and is None if float32 is too coarse for it.
    """
    of_block = partial(_sums_with_gram, objective.loss, theta[:, None], share)
    value, gradient, gram = objective.rows.sum_in_place(of_block)
    point = objective.with_penalty(theta, value, gradient)
    if not np.isfinite(gram).all():
        return point, None
    square, free = objective.hessian(theta).penalised(gram[:, None, :, None])
    try:
        factor = Cholesky.of(square)
    except np.linalg.LinAlgError:  # A column's squares have underflowed to zero.
        return point, None
    if factor.is_ill_conditioned or factor.lower.diagonal().min() ** 2 < _FLOAT32_PIVOT:
        return point, None
    return point, InverseHessian.of(factor.solve, free, objective.layout)


def _sums_with_gram(
    loss: Loss, beta: Array, share: float, block: Block, origin: Array
) -> tuple[float, Array, Array]:
    """The loss, its gradient, and X̂ᵀWX̂ from rows that are drawn by their W."""
    if block.X.in_place is None:
        z = block_scores(block, beta)
        value, gradient = loss_and_gradient(loss, beta, block)
    else:
        z = np.empty((len(block.y), 1))
        value, gradient = fused_loss_and_gradient(loss, beta, block, origin, z[:, 0])
    z[block.weight == 0] = 0.0  # Such a row may have an infinite offset.
    h = loss.curvature(z, block.y, block.weight).diagonal()[:, 0]
    rows, factor = _draw_rows(h, share)
    X = block.X.rows(rows).shifted(origin)
    weight = (h[rows] * factor).astype(np.float32)
    return value, gradient, X.astype(np.float32).gram(weight)


def _drawn_piece(curvature_of: CurvatureOf, share: float, block: Block) -> Piece:
    X, curvature = block.X, curvature_of(block)
    rows, factor = _draw_rows(row_importance(X, curvature), share)
    return X.rows(rows), curvature.take(rows, factor.astype(X.dtype))


def row_importance(X: Matrix, curvature: Curvature) -> Array:
    """Each row's part in the Hessian's diagonal.

    Each column and each class counts alike, so that rare ones are not missed.
    """
    diagonal = curvature.diagonal()
    least = np.sqrt(np.finfo(diagonal.dtype).tiny)
    by_class = diagonal @ (1 / (diagonal.sum(axis=0) + least))
    by_column = X.column_squares(by_class)
    return by_class * (1 + X.row_squares(1 / (by_column + least)))


def _draw_rows(importance: Array, share: float) -> tuple[Array, Array]:
    """Systematic importance sampling, and the factors that make it unbiased."""
    wanted, importance = share * len(importance), importance.astype(np.float64)
    chance = np.minimum(importance * (wanted / (importance.sum() + 1e-300)), 1.0)
    chance = np.minimum(chance * (wanted / (chance.sum() + 1e-300)), 1.0)
    n_drawn = np.floor(np.cumsum(chance) + 0.5)
    rows = np.flatnonzero(n_drawn != np.append(0.0, n_drawn[:-1]))
    return rows, 1 / chance[rows]
