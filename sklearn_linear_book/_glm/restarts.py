"""Further starts for the objectives that are not convex.

Their other minima lie, as a rule, at larger weights: Firth's penalty lets go of a few
extreme rows there, and least squares through a log link fits only the largest targets.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._data.matrix import Array
from .._data.rows import Block
from ..links import Log
from .deviance import DevianceLoss
from .families import Tweedie
from .firth import FirthObjective
from .objective import Objective, block_scores

_STRETCHES = (2.0, 4.0, 8.0)
_FIRTH_ROWS_PER_COEFFICIENT = 100  # With more, the convex loss outweighs the penalty.


def other_starts(objective: Objective, theta: Array) -> Iterator[Array]:
    """Multiples of a minimum's weights. None are needed for a convex objective."""
    loss = objective.loss
    if isinstance(objective, FirthObjective):
        if objective.rows.n_rows <= _FIRTH_ROWS_PER_COEFFICIENT * objective.size:
            yield from (stretch * theta for stretch in _STRETCHES)
    elif (
        type(loss) is DevianceLoss
        and isinstance(loss.family, Tweedie)
        and type(loss.link) is Log
    ):
        top = _highest_score(objective, theta)
        for stretch in _STRETCHES:
            start = objective.clip(stretch * theta)
            # The largest mean stays as it is, so that none overflows.
            start[-1] += top - _highest_score(objective, start)
            yield objective.clip(start)


def _highest_score(objective: Objective, theta: Array) -> float:
    return max(objective.rows.sum(partial(_highest, theta[:, None])))


def _highest(beta: Array, block: Block) -> list[float]:
    return [float(np.max(block_scores(block, beta)))]
