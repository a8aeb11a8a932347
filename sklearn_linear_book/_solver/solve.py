"""From a problem to its optimum, with no estimator in sight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .barrier import edge_weight, minimize_with_barrier
from .minimize import Minimum, minimize
from .newton import Iterations, never
from .restarts import other_starts
from .separation.check import SeparationCheck
from .separation.search import Separation
from .warm_start import WarmStart

_RESTART_STEPS = 30  # A further start gets so many steps to find a lower minimum.


@dataclass(frozen=True)
class Problem:
    objective: Objective
    cold_start: Array  # A θ at which the objective is finite.


@dataclass(frozen=True)
class Settings:
    solver: str
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Result:
    theta: Array
    value: float
    stop: Stop
    solver: str
    # An exception says why the search for separation gave up.
    separation: Separation | Exception | None = None
    end: WarmStart | None = None
    values: tuple[float, ...] = ()  # The objective after each step.


def solve(
    problem: Problem,
    start: Array | WarmStart | None,
    settings: Settings,
    report: Callable[[Point], bool] = never,
) -> Result:
    """Minimise the objective. `report` sees each iterate, and True stops the fit.

    A `start` that is a bare θ is used only if it is no worse than the cold start.
    """
    objective, solver, tol = problem.objective, settings.solver, settings.tol
    if isinstance(start, np.ndarray):
        start = _if_no_worse(problem, start)
    check = SeparationCheck(objective, tol)
    iterations = Iterations(settings.max_iter, report)
    if edge_weight(objective):
        inside = objective.clip(problem.cold_start)
        if start is not None:  # An earlier optimum may lie on an edge, so leave it.
            inside = objective.clip(0.99 * start.point.theta + 0.01 * inside)
        minimum = minimize_with_barrier(
            objective, inside, iterations, solver, tol, check.ends_the_fit
        )
    else:
        first = start or objective.clip(problem.cold_start)
        minimum = minimize(
            objective, first, iterations, solver, tol, check.ends_the_fit
        )
        has_steps_left = minimum.stop is Stop.CONVERGED and not iterations.stop
        if has_steps_left and (lower := _lower_minimum(objective, minimum, settings)):
            minimum = minimize(
                objective, lower, iterations, solver, tol, check.ends_the_fit
            )
    separation, stop = _separation(check, minimum), minimum.stop
    if separation and (check.found or stop is Stop.CONVERGED):
        stop = Stop.SEPARATED
    point, values = minimum.point, tuple(iterations.values)
    return Result(
        point.theta, point.value, stop, minimum.solver, separation, minimum.end, values
    )


def _if_no_worse(problem: Problem, theta: Array) -> WarmStart | None:
    """θ as a start, unless a change of data or units has made it worse than none."""
    objective = problem.objective
    with np.errstate(all="ignore"):
        warm = objective.at(objective.clip(theta))
        cold = objective.at(objective.clip(problem.cold_start))
    return WarmStart(warm) if warm.value <= cold.value else None


def _lower_minimum(
    objective: Objective, found: Minimum, settings: Settings
) -> WarmStart | None:
    """The best point that other starts lead to, if it clearly beats `found`."""
    solver, tol, value = settings.solver, settings.tol, found.point.value
    best, to_beat = None, value - 10 * tol * abs(value)
    for theta in other_starts(objective, found.point.theta):
        with np.errstate(all="ignore"):
            first = objective.at(theta)
            if not np.isfinite(first.value + first.gradient @ first.gradient):
                continue
            steps = Iterations(_RESTART_STEPS)
            end = minimize(objective, WarmStart(first), steps, solver, tol).point
        if end.value < to_beat - objective.absolute_tol:
            best, to_beat = WarmStart(end), end.value
    return best


def _separation(
    check: SeparationCheck, minimum: Minimum
) -> Separation | Exception | None:
    # A bounded gap proves that an optimum exists, unless curvature has underflowed.
    is_converged = minimum.stop is Stop.CONVERGED
    if minimum.stop is Stop.CALLBACK or (is_converged and not minimum.may_be_singular):
        return None
    check.run(minimum.point, is_converged)
    return check.found or check.failure
