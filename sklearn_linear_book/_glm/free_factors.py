"""Factors without a penalty or bounds, which can trade a constant with the intercept.

The fitted values are the same whichever way that constant is split. But an unseen level
gets the intercept alone, so it must lie in the middle of the levels, as under a ridge.
"""

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._model.penalty import Penalty


def level_weights(block: Block) -> Array:
    """For a column that is a level, the total weight of its rows."""
    return block.column_sums()[:-1]


def free_factors(factors: list[Array], penalty: Penalty, width: int) -> list[Array]:
    """The factors, each given as its columns, whose weights can move at no cost."""
    is_free = np.broadcast_to(penalty.ridge, width) == 0
    if penalty.non_smooth:
        is_free &= np.logical_not(penalty.non_smooth.is_penalised)
    for side in penalty.bounds or ():
        is_free &= np.isinf(side)
    return [levels for levels in factors if len(levels) and is_free[levels].all()]


def centre_levels(
    coef: Array, intercept: Array, factors: list[Array], totals: Array
) -> None:
    """Move each factor's mean weight to the intercept, in place, for each score.

    A level whose rows weigh nothing in `totals` is as good as unseen, and is left out.
    """
    for levels in factors:
        seen = levels[totals[levels] > 0]
        mean = coef[:, seen].mean(axis=1)
        coef[:, seen] -= mean[:, None]
        intercept += mean
