"""From a problem to its optimum, with no estimator in sight."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .barrier import edge_weight, minimize_with_barrier
from .minimize import NewtonResult, WarmStart, minimize
from .newton import Iterations, never
from .restarts import other_starts
from .separation.check import SeparationCheck
from .separation.search import Separation
from .working_set import Memory

_RESTART_STEPS = 30


@dataclass(frozen=True)
class Problem:
    objective: Objective
    cold_start: Array  # a θ at which the objective is finite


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
    separation: Separation | Exception | None = None  # or why the search gave up
    end: WarmStart | None = None
    values: tuple[float, ...] = ()  # after each step


def solve(
    problem: Problem,
    start: Array | WarmStart | None,
    settings: Settings,
    report: Callable[[Point], bool] = never,
    memory: Memory | None = None,
) -> Result:
    """`start` is an earlier θ. `report` sees each iterate; True stops the fit."""
    objective = problem.objective
    cold = objective.clip(problem.cold_start)
    if isinstance(start, np.ndarray) and not (memory and memory.holds(start)):
        start = objective.clip(start)
        start = start if _is_no_worse(objective, start, cold) else None
    check = SeparationCheck(objective, settings.tol)
    iterations = Iterations(settings.max_iter, report)
    options: dict[str, Any] = {
        "solver": settings.solver,
        "tol": settings.tol,
        "is_separated": check.ends_the_fit,
    }
    if edge_weight(objective):
        start = start.point.theta if isinstance(start, WarmStart) else start
        inside = cold if start is None else objective.clip(0.99 * start + 0.01 * cold)
        result = minimize_with_barrier(objective, inside, iterations, **options)
    else:
        options |= {"is_warm": start is not None, "memory": memory}
        result = minimize(
            objective, cold if start is None else start, iterations, **options
        )
        if result.stop is Stop.CONVERGED and not iterations.stop:
            lower = _lower_minimum(objective, result.point, settings)
            if lower is not None:
                options["is_warm"] = True
                result = minimize(objective, lower, iterations, **options)
    separation = _separation(check, result)
    was_converged = result.stop is Stop.CONVERGED
    stop = (
        Stop.SEPARATED if separation and (check.found or was_converged) else result.stop
    )
    point, end = result.point, WarmStart(result.point, result.inverse)
    values = tuple(iterations.values)
    return Result(
        point.theta, point.value, stop, result.solver, separation, end, values
    )


def _lower_minimum(
    objective: Objective, point: Point, settings: Settings
) -> Array | None:
    """The best θ that other starts lead to, if it is clearly better than `point`."""
    solver, tol = settings.solver, settings.tol
    best, to_beat = None, point.value - 10 * tol * abs(point.value)
    for start in other_starts(objective, point.theta):
        with np.errstate(all="ignore"):
            first = objective.at(start)
            if not np.isfinite(first.value + first.gradient @ first.gradient):
                continue
            steps = Iterations(_RESTART_STEPS)
            end = minimize(
                objective, start, steps, solver=solver, tol=tol, is_warm=True
            )
        if end.point.value < to_beat - objective.resolution:
            best, to_beat = end.point.theta, end.point.value
    return best


def _is_no_worse(objective: Objective, warm: Array, cold: Array) -> bool:
    """After a change of data or units, the old model can be worse than none."""
    with np.errstate(all="ignore"):
        return objective.at(warm).value <= objective.at(cold).value


def _separation(
    check: SeparationCheck, result: NewtonResult
) -> Separation | Exception | None:
    # A bounded gap proves that an optimum exists, unless curvature has underflowed.
    is_converged = result.stop is Stop.CONVERGED
    if result.stop is Stop.CALLBACK or (is_converged and not result.may_be_singular):
        return None
    check.run(result.point, is_converged)
    return check.found or check.failure
