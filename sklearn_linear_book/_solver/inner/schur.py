"""H⁻¹ for a table with thousands of levels, which never forms all of H.

No row has two levels of one factor, so the largest factor's own block D is diagonal:

    H = [A  Bᵀ]        S = A − BᵀD⁻¹B
        [B  D ]

Only the Schur complement S is factorised. It is as small as the other columns are few.
"""

import numpy as np

from ..._data.arrays import Array
from ..._data.memory_rows import MemoryRows
from ..._data.rows import Pieces
from ..._data.table_matrix import TableMatrix
from ..._linalg.cholesky import Cholesky
from ..._model.hessian import Piece
from ..._model.objective import Objective
from ..._runtime.fast_paths import FastPath
from .preconditioners import Preconditioner

# With more entries in B, forming S costs more than the products that it spares.
_MAX_BORDER_ENTRIES = 2**21


def suits_schur(objective: Objective) -> bool:
    """Whether S is cheap to form, and a ridge on every weight keeps it definite."""
    rows, (width, n_outputs) = objective.rows, objective.shape
    if not isinstance(rows, MemoryRows) or not isinstance(rows.data.X, TableMatrix):
        return False
    n_levels = len(rows.data.X.largest_factor)
    return (
        n_outputs == 1
        and objective.has_ridge_on_every_weight
        and width * (width - n_levels) <= _MAX_BORDER_ENTRIES
        and FastPath.SCHUR_COMPLEMENT.is_on
    )


def schur_inverse(objective: Objective, pieces: Pieces) -> Preconditioner:
    rows, ridge = objective.rows, objective.ridge
    assert isinstance(rows, MemoryRows) and isinstance(rows.data.X, TableMatrix)
    levels = rows.data.X.largest_factor
    others = np.delete(np.arange(len(ridge)), levels)
    beside = pieces.sum(_gram_beside_largest_factor)
    rows.require_finite(beside)
    # A level's own entry is that with the column of ones.
    A, B, D = beside[others], beside[levels], beside[levels, -1] + ridge[levels]
    if not objective.layout.fit_intercept:
        others, A, B = others[:-1], A[:-1, :-1], B[:, :-1]
    S = A + np.diag(ridge[others]) - (B.T / D) @ B
    solve_S = Cholesky.of(S).solve if len(S) else np.asarray

    def solve(gradient: Array) -> Array:
        step = np.zeros(len(gradient))
        step[others] = solve_S(gradient[others] - (gradient[levels] / D) @ B)
        step[levels] = (gradient[levels] - B @ step[others]) / D
        return step

    return solve


def _gram_beside_largest_factor(piece: Piece) -> Array:
    X, curvature = piece
    assert isinstance(X, TableMatrix)
    return X.gram_beside_largest_factor(curvature.diagonal()[:, 0])
