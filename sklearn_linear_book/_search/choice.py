"""From the scores to a choice: the one-standard-error rule, and a longer grid.

References
----------
* Breiman, L., Friedman, J. H., Olshen, R. A. and Stone, C. J. (1984). Classification
  and Regression Trees. Wadsworth, Belmont. Section 3.4.3.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._estimator.sharing import Grid, penalty_strength
from .plan import Parameters
from .preprocessing import last_step

_EXTENSION = 1 / 3  # A grid grows by this share of its first length.
_LEAST_GAIN = 1e-6  # A smaller relative gain in score is within the solvers' tolerance.


def penalty_names(estimator: Any, grid: Sequence[Parameters]) -> list[str]:
    """The last step's penalties in the grid. A selector's `alpha` is something else."""
    pairs = (pair for parameters in grid for pair in parameters.items())
    names = {pair[0] for pair in pairs if not np.isnan(penalty_strength(*pair))}
    return sorted(name for name in names if name.startswith(last_step(estimator)[0]))


def along_path(grid: Sequence[Parameters], index: int, names: list[str]) -> Array:
    """The candidates that differ from that one only in `names`, strongest first."""
    own = grid[index]

    def strengths(k: int) -> list[float]:
        return [penalty_strength(name, grid[k][name]) for name in names if name in own]

    def is_on_path(k: int) -> bool:
        others = (name for name in own if name not in names)
        return (
            grid[k].keys() == own.keys()
            and all(_is_same(grid[k][name], own[name]) for name in others)
            and not np.isnan(strengths(k)).any()
        )

    path = filter(is_on_path, range(len(grid)))
    return np.array(sorted(path, key=strengths, reverse=True), dtype=np.intp)


def _is_same(left: object, right: object) -> bool:
    """Numbers and strings are compared by value, and arrays and models by identity."""
    return left is right or (np.isscalar(left) and np.isscalar(right) and left == right)


def one_standard_error(
    estimator: Any,
    grid: Sequence[Parameters],
    means: Array,
    best: int,
    error: float,
) -> int:
    """The strongest penalty whose mean score is within `error` of the best."""
    path = along_path(grid, best, penalty_names(estimator, grid))
    return int(next(iter(path[means[path] >= means[best] - error]), best))


def extension(first: Grid, values: Array, means: Array) -> Grid | None:
    """More values beyond an end of `values`, if the score is still rising there."""
    if not first.can_extend:
        return None
    order = np.argsort(values)
    ratio = (first.values.max() / first.values.min()) ** (1 / (len(first.values) - 1))
    steps = np.arange(1, round(_EXTENSION * len(first.values)) + 1)
    for end, rest, sign in [(order[0], order[1:], -1), (order[-1], order[:-1], 1)]:
        gain = means[end] - np.nan_to_num(means[rest], nan=-np.inf).max()
        if gain > _LEAST_GAIN * abs(means[end]):
            return replace(first, values=values[end] * ratio ** (sign * steps))
    return None
