"""Carry out the plan: find the start, run Newton's loop, and tidy its result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .._model.hessian import MAX_EXACT_SIZE
from .._model.objective import Objective, Point
from .._model.softmax_objective import SoftmaxObjective
from .._runtime.stop import Stop
from .inner.proximal import ProximalSteps
from .inner.quasi_newton import start_from_sample
from .inner.softmax_steps import SoftmaxSteps
from .inner_solver import InnerSolver
from .newton import Iterations, never, newton_to_proof
from .plan import Plan, plan
from .warm_start import WarmStart
from .working_set import WorkingSet


@dataclass(frozen=True)
class Minimum:
    end: WarmStart
    stop: Stop
    solver: str  # The name of the inner solver that took the last step.
    may_be_singular: bool  # False if the last Hessian was seen to be definite.

    @property
    def point(self) -> Point:
        return self.end.point


def minimize(
    objective: Objective,
    start: Array | WarmStart,
    iterations: Iterations,
    solver: str,
    tol: float,
    is_separated: Callable[[Point], bool] = never,
) -> Minimum:
    """The minimum that Newton's loop reaches from `start`, by the planned route.

    A bare θ is a cold start. See `newton_to_proof` for `is_separated`.
    """
    route = plan(objective, solver)
    if objective.penalty.is_smooth:
        if isinstance(start, WarmStart) and start.take_working_set():
            # A working set leaves only an estimate of the gradient.
            start = WarmStart(objective.at(start.point.theta))
        point, inner = _first_point(objective, start, iterations, route, tol)
        point, stop, inner = newton_to_proof(point, inner, iterations, is_separated)
        if inner.may_be_singular:
            point = _of_least_norm(objective, point, route)
        # Float32 steps that fail at one strength would fail at a weaker one too.
        kept = inner if isinstance(inner, SoftmaxSteps) else None
        end = WarmStart(point, inner.inverse, inner.exact)
        end.softmax_steps, end.needs_float64 = kept, not kept
        return Minimum(end, stop, inner.name, inner.may_be_singular)

    start = _evaluated(objective, start)
    working_set = start.take_working_set() or WorkingSet(objective, route, tol)
    point, stop = working_set.minimize(objective, start.point, iterations, is_separated)
    # These bounds see only the Hessian of the weights that are not at zero or a bound.
    end = WarmStart(point, working_set=working_set)
    return Minimum(end, stop, ProximalSteps.name, may_be_singular=True)


def _evaluated(objective: Objective, start: Array | WarmStart) -> WarmStart:
    start = start if isinstance(start, WarmStart) else WarmStart(objective.at(start))
    objective.rows.require_finite(start.point.value, start.point.gradient)
    return start


def _first_point(
    objective: Objective,
    start: Array | WarmStart,
    iterations: Iterations,
    route: Plan,
    tol: float,
) -> tuple[Point, InnerSolver]:
    """Where the exact iterations begin. A cold fit may get there by cheaper ones."""
    needs_float64 = isinstance(start, WarmStart) and start.needs_float64
    if route.softmax_steps and not needs_float64:
        return _with_softmax_steps(
            objective, start, iterations, route.softmax_steps, tol
        )
    if isinstance(start, WarmStart):
        inner = route.inner_solver(objective, tol)
        inner.exact = start.exact
        if start.inverse is not None:
            inner.start_with(start.inverse)
        return _evaluated(objective, start).point, inner
    if not route.n_sample_rows:
        return _evaluated(objective, start).point, route.inner_solver(objective, tol)
    point, steps = start_from_sample(objective, start, tol, route.n_sample_rows)
    objective.rows.require_finite(point.value, point.gradient)
    return point, steps


def _with_softmax_steps(
    objective: Objective,
    start: Array | WarmStart,
    iterations: Iterations,
    make_steps: Callable[[Objective, float], SoftmaxSteps],
    tol: float,
) -> tuple[Point, InnerSolver]:
    if isinstance(start, WarmStart) and (steps := start.softmax_steps):
        steps.restart(objective)
        return start.point, steps
    point = _evaluated(SoftmaxObjective.like(objective), start).point
    steps = make_steps(objective, tol)
    is_cold = not isinstance(start, WarmStart)
    return steps.approach(point, iterations) if is_cold else point, steps


def _of_least_norm(objective: Objective, point: Point, route: Plan) -> Point:
    """Of the many optima that dependent columns allow, the one with the least weights.

    A ridge chooses it by itself, unless it is so weak that rounding drowns it.
    """
    columns = np.flatnonzero(objective.is_unpenalised[:-1])
    if not route.forms_hessian:  # A Gram matrix of all columns may be too large.
        columns = columns if len(columns) < MAX_EXACT_SIZE else columns[:0]
    elif objective.penalty.even_ridge is not None:
        columns = np.arange(objective.rows.n_features)
    if (
        not len(columns)
        or (theta := objective.least_norm(point.theta, columns)) is point.theta
    ):
        return point
    smallest = objective.at(theta)
    is_as_good = smallest.value <= point.value * (1 + 1e-10) + objective.absolute_tol
    return smallest if is_as_good else point
