"""Newton's method, β ← β − H⁻¹g, for every smooth model in the package."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.limits import require_side
from .._data.matrix import Array
from .._math.objective import Objective, Point
from .newton_steps import (
    ConjugateGradientSteps,
    ExactSteps,
    QuasiNewtonSteps,
    Steps,
    choose_solver,
)
from .result import Stop

_SAMPLE_ROWS_PER_COEFFICIENT = 150


@dataclass(frozen=True)
class NewtonResult:
    point: Point
    stop: Stop
    solver: str = ""


def minimize(
    objective: Objective,
    start: Array,
    *,
    solver: str,
    tol: float,
    max_iter: int,
    is_warm: bool = False,
    report: Callable[[Point], bool] = lambda point: False,
) -> NewtonResult:
    """Minimise from `start`. `report` sees each iterate, and stops the fit by True."""
    if solver == "auto":
        solver = choose_solver(objective)
    steps: Steps
    if solver == "cholesky":
        require_side(objective.size, "The Hessian", 'Use solver="cg" or "auto".')
        point, steps = objective.at(start), ExactSteps(objective)
    elif solver == "cg":
        point, steps = objective.at(start), ConjugateGradientSteps(objective)
    elif is_warm:
        point, steps = objective.at(start), QuasiNewtonSteps(objective, tol)
    else:
        point, steps = _start_from_sample(objective, start, tol)
    objective.rows.require_finite(point.value, point.gradient)

    point, stop = newton(objective, point, steps, tol, max_iter, report)
    # Conjugate gradients cannot tell whether H is singular.
    may_be_singular = (
        solver == "cg" and not objective.penalty and objective.size <= 4000
    )
    if steps.met_singular_hessian or may_be_singular:
        smallest = objective.at(objective.least_norm(point.theta))
        if smallest.value <= point.value * (1 + 1e-10) + objective.resolution:
            point = smallest
    return NewtonResult(point, stop, solver)


def newton(
    objective: Objective,
    point: Point,
    steps: Steps,
    tol: float,
    max_iter: int,
    report: Callable[[Point], bool] = lambda point: False,
) -> tuple[Point, Stop]:
    for _ in range(max_iter):
        step = steps.propose(point)  # −H⁻¹g
        # Half the squared Newton decrement estimates how far the objective is above
        # its minimum. Unlike the gradient, it does not depend on units.
        excess = -0.5 * float(point.gradient @ step)
        is_close = excess <= tol * abs(point.value) + objective.resolution
        moved, length = _halve_until_descent(objective, point, step, is_close)
        steps.observe(point, moved, length)
        # A row far out in a tail can make up nearly all of H, and so hide what the
        # others have to gain. The sign of that is a slope that the step did not level.
        is_level = float(moved.gradient @ step) >= -0.4 * excess or length == 0
        is_close &= (
            is_level or excess <= 1e-15 * abs(point.value) + objective.resolution
        )
        point = moved
        is_stopped = report(point)
        if is_close:
            return point, Stop.CONVERGED
        if is_stopped:
            return point, Stop.CALLBACK
        if length == 0 and not steps.can_improve:
            return point, Stop.STALLED
    return point, Stop.MAX_ITER


def _halve_until_descent(
    objective: Objective, point: Point, step: Array, is_last: bool
) -> tuple[Point, float]:
    slope = float(point.gradient @ step)
    rounding = 1e-14 * abs(point.value) + objective.resolution
    length = 1.0
    for _ in range(1 if is_last else 60):
        with np.errstate(all="ignore"):
            trial = objective.at(point.theta + length * step)
        descends = trial.value <= point.value + 1e-4 * length * slope + rounding
        if descends and np.isfinite(trial.gradient).all():
            return trial, length
        length /= 2
    return point, 0.0


def _start_from_sample(
    objective: Objective, start: Array, tol: float
) -> tuple[Point, Steps]:
    """On tall data, take the start and the first Hessian from a sample's rough fit."""
    n_rows = max(_SAMPLE_ROWS_PER_COEFFICIENT * objective.size, 2000)
    # With many classes a sample more often misses a rare one, so it must save more.
    if (4 if objective.loss.n_outputs == 1 else 12) * n_rows <= objective.rows.n_rows:
        sample = objective.on_sample(n_rows)
        cold = sample.at(start)
        objective.rows.require_finite(cold.value, cold.gradient)
        steps = QuasiNewtonSteps(sample, 1e-3)
        rough, stop = newton(sample, cold, steps, 1e-3, 10)
        # A sample that is slow to fit, or misleads, has missed something rare.
        if stop is Stop.CONVERGED:
            point = objective.at(rough.theta)
            if point.value < min(cold.value, 1.2 * rough.value):
                inverse = sample.inverse_hessian(rough.theta)
                return point, QuasiNewtonSteps(objective, tol, inverse)
    return objective.at(start), QuasiNewtonSteps(objective, tol)
