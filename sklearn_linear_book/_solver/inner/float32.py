"""Hessians in float32, which halves their cost, where the ridge drowns its rounding."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.rows import Block
from ..._model.losses import LogisticLoss, MultinomialLoss
from ..._model.objective import Objective

COPY_UP_TO = 2**28  # entries of X, or 1 GiB in float32
_RIDGE_RANGE = (1e-6, 1e6)  # with `_MAX_SQUARES`, this keeps sums far from overflow
_MAX_SQUARES = 1e15
_PRECISION = 1e7  # a sum in float32 is off by about one part in this many


def in_float32(objective: Objective) -> Objective:
    """The same objective, in float32 on the blocks of rows where that is safe."""
    rows, ridge = objective.rows, objective.penalty.ridge
    is_bounded = isinstance(objective.loss, LogisticLoss | MultinomialLoss)  # D_i ≤ s_i
    is_too_large = rows.keeps_blocks and rows.n_stored > COPY_UP_TO
    if is_too_large or not (is_bounded and _RIDGE_RANGE[0] < ridge < _RIDGE_RANGE[1]):
        return objective
    return replace(objective, rows=rows.mapped(partial(_rounded, ridge, rows.n_rows)))


def _rounded(ridge: float, n_rows: int, block: Block) -> Block:
    squares = block.X.column_squares(np.ones(len(block.y))).sum() + len(block.y)
    # The blocks' errors add up like a random walk, and all face the one ridge.
    trace = block.weight.max() * squares * max(np.sqrt(n_rows / len(block.y)), 2.5)
    if not (squares < _MAX_SQUARES and trace < _PRECISION * ridge):
        return block
    X, weight = block.X.astype(np.float32), block.weight.astype(np.float32)
    return replace(block, X=X, weight=weight)
