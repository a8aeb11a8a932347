"""A problem solved at each of several strengths of its penalty."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._data.arrays import Array
from .._runtime.fast_paths import FastPath
from .barrier import edge_weight
from .solve import Problem, Result, Settings, solve
from .strengths import null_model
from .warm_start import WarmStart, WarmStartCache, ridge_change_times

# While the objective falls by less than this share, its Hessian is all but constant.
_QUADRATIC = 1e-3


def solve_path(
    problem: Problem,
    strengths: Iterable[float],
    settings: Settings,
    cache: WarmStartCache | None = None,
) -> Iterator[Result]:
    """The problem's own penalty has the strength 1. Each fit starts from the last.

    `cache` has the path of similar rows, such as another fold's, and gets this one in
    its place. Under a ridge the two paths run side by side, at a distance that changes
    slowly. So the cached fit plus the last distance is often a better start.
    """
    last = problem.objective
    is_interior = last.penalty.is_smooth and not edge_weight(last)
    cache = cache if is_interior and FastPath.WARM_START_CACHE.is_on else None
    # From the null model, the weights stay exactly zero at the first strengths.
    null = null_model(problem) if last.penalty.selects else None
    end: WarmStart | None = None
    distance: Array = np.zeros(last.size)
    for strength in strengths:
        scaled = at_strength(problem, strength)
        objective = scaled.objective
        start = end.moved(last, objective) if end else None
        cached = cache.get(strength, objective.layout) if cache else None
        if cached and not (start and start.is_all_but_optimal(settings.tol)):
            theta, inverse = cached
            if inverse:  # A weaker ridge lets the paths drift apart.
                distance -= inverse.solve(ridge_change_times(last, objective, distance))
            with np.errstate(all="ignore"):
                guess = objective.at(theta + distance)
            # Behind a selector of columns, the cached fit may be to other ones.
            if guess.value < (start.point.value if start else np.inf):
                start = WarmStart(guess, inverse)
        result = solve(
            scaled, start or (None if null is None else null.ravel()), settings
        )
        end, last = result.end, objective
        if cached and start:
            is_close = start.point.value <= (1 + _QUADRATIC) * result.value
            distance = (result.theta - cached[0]) * is_close
        if cache and end:
            cache.add(strength, objective, end)
        yield result


def at_strength(problem: Problem, strength: float) -> Problem:
    penalty = problem.objective.penalty.times(strength)
    return replace(problem, objective=replace(problem.objective, penalty=penalty))
