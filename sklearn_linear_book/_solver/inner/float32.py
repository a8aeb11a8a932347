"""Hessians in float32, which halves their cost, where the ridge drowns its rounding."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.arrays import Array
from ..._data.rows import Block
from ..._data.table_matrix import TableMatrix
from ..._model.objective import Objective
from ..._runtime.fast_paths import FastPath

COPY_UP_TO = 2**28  # A float32 copy may have this many entries, which is 1 GiB.
# These limits on the ridge and on a block's Σ x² keep float32 far from overflow.
_RIDGE_RANGE = (1e-6, 1e6)
_MAX_SQUARES = 1e15
_PRECISION = 1e7  # A sum in float32 is off by about one part in this many.


def in_float32(objective: Objective) -> Objective:
    """The same objective, in float32 on the blocks of rows where that is safe."""
    rows, ridge = objective.rows, objective.ridge[objective.ridge > 0]
    is_too_large = rows.keeps_blocks and rows.n_stored > COPY_UP_TO
    is_safe = objective.loss.has_bounded_curvature and len(ridge) > 0
    if is_too_large or not (is_safe and FastPath.FLOAT32_HESSIAN.is_on):
        return objective
    if not (_RIDGE_RANGE[0] < ridge.min() and ridge.max() < _RIDGE_RANGE[1]):
        return objective
    # An unpenalised weight has only its own curvature, as the intercept has. The exact
    # Hessian takes over if that is too little to steer by.
    by_row = np.where(objective.ridge > 0, objective.ridge, ridge.max())
    return replace(objective, rows=rows.mapped(partial(_rounded, by_row, rows.n_rows)))


def _rounded(ridge: Array, n_rows: int, block: Block) -> Block:
    """The block in float32, if the ridge of each row of β drowns the rounding."""
    if isinstance(block.X, TableMatrix):  # Its look-ups would be no quicker.
        return block
    squares = block.squared_lengths()
    # The blocks' errors add up like a random walk, and all face the one ridge.
    growth = block.weight.max() * max(np.sqrt(n_rows / len(block.y)), 2.5)
    if not (
        squares.sum() < _MAX_SQUARES and growth * (squares / ridge).sum() < _PRECISION
    ):
        return block
    X, weight = block.X.astype(np.float32), block.weight.astype(np.float32)
    return replace(block, X=X, weight=weight)
