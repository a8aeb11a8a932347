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
from ..._model.hessian import InverseHessian, Piece
from ..._model.objective import CurvatureOf, Objective


def subsampled_inverse_hessian(
    objective: Objective, theta: Array, share: float
) -> InverseHessian | None:
    """H⁻¹ from about that share of the rows; None if it is too ill-conditioned."""
    hessian = objective.hessian(theta)
    if share < 1:
        drawn = partial(_drawn_piece, objective.curvature_at(theta), share)
        hessian = replace(hessian, piece_of=drawn)
    square, free = hessian.penalised(hessian.of_loss())
    factor = Cholesky.of(square)
    if factor.is_ill_conditioned:
        return None
    return InverseHessian.of(factor.solve, free, objective.layout)


def _drawn_piece(curvature_of: CurvatureOf, share: float, block: Block) -> Piece:
    X, curvature = block.X, curvature_of(block)
    rows, factor = _draw_rows(_row_importance(X, curvature), share)
    return X.rows(rows), curvature.take(rows, factor.astype(X.dtype))


def _row_importance(X: Matrix, curvature: Curvature) -> Array:
    """Each row's part in the Hessian's diagonal.

    Each column and each class counts alike, so that rare ones are not missed.
    """
    diagonal = curvature.diagonal()
    least = np.sqrt(np.finfo(diagonal.dtype).tiny)
    by_class = diagonal @ (1 / (diagonal.sum(axis=0) + least))
    by_column = X.column_squares(by_class)
    return by_class * (1 + X.row_squares(1 / (by_column + least)))


def _draw_rows(importance: Array, share: float) -> tuple[Array, Array]:
    """Rows drawn with chances in proportion to their importance, and 1 / chance.

    The draw is systematic: a row is taken wherever the running sum of the chances
    passes a half. No chance can exceed 1, so they are scaled up a second time.
    """
    wanted, importance = share * len(importance), importance.astype(np.float64)
    chance = np.minimum(importance * (wanted / (importance.sum() + 1e-300)), 1.0)
    chance = np.minimum(chance * (wanted / (chance.sum() + 1e-300)), 1.0)
    n_drawn = np.floor(np.cumsum(chance) + 0.5)
    rows = np.flatnonzero(n_drawn != np.append(0.0, n_drawn[:-1]))
    return rows, 1 / chance[rows]
