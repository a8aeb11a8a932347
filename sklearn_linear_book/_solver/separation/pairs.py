"""Pairs of a row and a class that is not its own, and how a direction moves them.

A pair's margin along d is how much d raises the row's own class against the other.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ..._data.arrays import Array
from ..._data.rows import Block, Rows
from ..._model.curvature import ScalarCurvature, SimplexCurvature
from ..._model.hessian import Hessian, Piece
from ..._model.losses import Loss
from ..._model.objective import Objective

Mask: TypeAlias = Callable[[Block], Array]  # of a block's pairs: (n_rows, n_outputs)


def margins(loss: Loss, block: Block, directions: Array) -> Array:
    """Directions (width, n_outputs, m) → margins (n_rows, n_outputs, m)."""
    flat = directions.reshape(len(directions), -1)
    z = block.X.scores(flat).reshape(len(block.y), *directions.shape[1:])
    if loss.is_shift_invariant:
        return z[np.arange(len(z)), block.y][:, None] - z
    return z * loss.open_sides(block.y)[:, :, None]


def margins_along(loss: Loss, direction: Array, block: Block) -> Array:
    return margins(loss, block, direction[..., None])[..., 0]


def separated_pairs(loss: Loss, direction: Array, block: Block) -> Array:
    return margins_along(loss, direction, block) > 0.5


def least_margin(objective: Objective, direction: Array, chosen: Mask) -> float:
    def least(block: Block) -> list[float]:
        values = margins_along(objective.loss, direction, block)
        return [values[chosen(block)].min(initial=np.inf)]

    return float(min(objective.rows.sum(least)))


def support(
    objective: Objective, rows: Rows, left_out: Mask, columns: Array | None = None
) -> Hessian:
    """The Hessian's pattern without some pairs: zero along what only they see.

    It is of `columns` alone, if they are given.
    """
    layout = objective.layout
    layout = layout if columns is None else layout.on_columns(columns)
    return Hessian(rows, partial(_support_piece, left_out, columns), layout)


def _support_piece(left_out: Mask, columns: Array | None, block: Block) -> Piece:
    X = block.X if columns is None else block.X.columns(columns)
    kept = 1.0 - left_out(block)
    if kept.shape[1] == 1:
        return X, ScalarCurvature(kept[:, 0])
    count = kept.sum(axis=1)
    return X, SimplexCurvature(kept / count[:, None], count**2)
