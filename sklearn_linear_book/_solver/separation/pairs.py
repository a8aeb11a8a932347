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
from ..._model.deviance import DevianceLoss
from ..._model.hessian import Hessian, Piece
from ..._model.losses import LogisticLoss, Loss, MultinomialLoss
from ..._model.objective import Objective

Mask: TypeAlias = Callable[[Block], Array]  # of a block's pairs: (n_rows, n_outputs)


def can_separate(loss: Loss) -> bool:
    if isinstance(loss, DevianceLoss):
        edges = np.array([0.0, 1.0])
        return bool(sides(loss, edges[loss.family.admits(edges)]).any())
    return isinstance(loss, LogisticLoss | MultinomialLoss)


def sides(loss: Loss, y: Array) -> Array:
    """Non-zero for the pairs that may have a margin; for one score, with its sign.

    A single score has one where it would have to be infinite to match y.
    """
    if loss.n_outputs > 1:
        return 1.0 * (y[:, None] != np.arange(loss.n_outputs))
    if not isinstance(loss, DevianceLoss):
        return (1.0 * (y == 1) - (y == 0))[:, None]
    with np.errstate(all="ignore"):
        eta = loss.link.link(y)
    return np.where(np.isinf(eta), np.sign(eta), 0.0)[:, None]


def margins(loss: Loss, block: Block, directions: Array) -> Array:
    """Directions (width, n_outputs, m) → margins (n_rows, n_outputs, m)."""
    flat = directions.reshape(len(directions), -1)
    z = block.X.scores(flat).reshape(len(block.y), *directions.shape[1:])
    if loss.n_outputs > 1:
        return z[np.arange(len(z)), block.y][:, None] - z
    return z * sides(loss, block.y)[:, :, None]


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
    return Hessian(
        rows,
        partial(_support_piece, left_out, columns),
        objective.origin if columns is None else objective.origin[columns],
        objective.fit_intercept,
        objective.loss.n_outputs,
    )


def _support_piece(left_out: Mask, columns: Array | None, block: Block) -> Piece:
    X = block.X if columns is None else block.X.columns(columns)
    kept = 1.0 - left_out(block)
    if kept.shape[1] == 1:
        return X, ScalarCurvature(kept[:, 0])
    count = kept.sum(axis=1)
    return X, SimplexCurvature(kept / count[:, None], count**2)
