"""Further starts for the objectives that are not convex.

Their other minima lie, as a rule, at larger weights: Firth's penalty lets go of a few
extreme rows there, and least squares through a log link fits only the largest targets.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._model.families import Tweedie
from .._model.objective import Objective, block_scores
from ..links import Log

_STRETCHES = (2.0, 4.0, 8.0)
_FIRTH_ROWS_PER_COEFFICIENT = 100  # With more, the convex loss outweighs the penalty.
# Another minimum gives up other rows than this one does. So it is sought only if the
# worst row, and those whose loss has turned concave, hold this share of the loss.
_GIVEN_UP = 1 / 3


def other_starts(objective: Objective, theta: Array) -> Iterator[Array]:
    """Multiples of a minimum's weights. None are needed for a convex objective."""
    if not objective.is_plain:  # Firth's is the only such objective.
        if objective.rows.n_rows <= _FIRTH_ROWS_PER_COEFFICIENT * objective.size:
            yield from (stretch * theta for stretch in _STRETCHES)
    elif (power := objective.loss.nonconvex_power) is not None:
        yield from _log_link_starts(objective, Tweedie(power), theta)


def _log_link_starts(
    objective: Objective, family: Tweedie, theta: Array
) -> Iterator[Array]:
    """Stretched weights, if the minimum θ gives up on some rows."""
    rows = objective.rows
    whole, concave, worst = rows.sum(partial(_losses, family, theta))
    if concave + max(worst) <= _GIVEN_UP * whole:
        return
    scores = rows.sum(partial(_extreme_scores, theta))
    for stretch in _STRETCHES:
        stretched = objective.clip(stretch * theta)
        moved = rows.sum(partial(_extreme_scores, stretched))
        # The largest mean stays as it is. Above the power 2 it is cheap to overshoot a
        # target, so a second start keeps the least.
        for end in (max, min) if family.power > 2 else (max,):
            start = stretched.copy()
            start[-1] += end(scores) - end(moved)
            yield objective.clip(start)


def _losses(
    family: Tweedie, theta: Array, block: Block
) -> tuple[float, float, list[float]]:
    """The loss of all rows, of those where it is concave, and of the worst one."""
    eta, y, power = block_scores(block, theta[:, None])[:, 0], block.y, family.power
    with np.errstate(all="ignore"):
        losses = block.weight * family.half_deviance(Log(), eta, y)
        is_concave = (2 - power) * np.exp(eta) + (power - 1) * y < 0
    return losses.sum(), losses[is_concave].sum(), [losses.max()]


def _extreme_scores(theta: Array, block: Block) -> list[float]:
    scores = block_scores(block, theta[:, None])
    return [float(scores.min()), float(scores.max())]
