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

# A function that marks some of a block's pairs, in the shape (n_rows, n_outputs).
Mask: TypeAlias = Callable[[Block], Array]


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
    """The pairs that a `Separation`'s direction moves. Its margins are 0, or ≥ 1."""
    return margins_along(loss, direction, block) > 0.5


def least_margin(objective: Objective, direction: Array, chosen: Mask) -> float:
    def least(block: Block) -> list[float]:
        values = margins_along(objective.loss, direction, block)
        return [values[chosen(block)].min(initial=np.inf)]

    return float(min(objective.rows.sum(least)))


def support(
    objective: Objective, rows: Rows, left_out: Mask, columns: Array | None = None
) -> Hessian:
    """A Hessian in which the pairs `left_out` have no curvature, and all others some.

    Its null space holds the directions that move only those pairs. If `columns` are
    given, it is the Hessian of those alone.
    """
    layout = objective.layout
    layout = layout if columns is None else layout.on_columns(columns)
    piece_of = partial(_support_piece, left_out, columns, layout.has_shift)
    return Hessian(rows, piece_of, layout)


def _support_piece(
    left_out: Mask, columns: Array | None, has_shift: bool, block: Block
) -> Piece:
    X = block.X if columns is None else block.X.columns(columns)
    kept = 1.0 - left_out(block)
    if not has_shift:
        return X, ScalarCurvature(kept[:, 0])
    count = kept.sum(axis=1)
    return X, SimplexCurvature(kept / count[:, None], count**2)
