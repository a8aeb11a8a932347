"""Newton's method, β ← β − H⁻¹g, for every smooth model in the package."""

from collections.abc import Callable, Iterable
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
_ROUGH_TOL = 1e-3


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

    iterations, stop = iter(range(max_iter)), Stop.CALLBACK
    is_stopped = False
    if solver != "cholesky" and not is_warm and _has_rough_stage(objective):
        point, is_stopped = _rough_stage(objective, point, steps, iterations, report)
    if not is_stopped:
        point, stop = newton(objective, point, steps, tol, iterations, report)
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
    iterations: Iterable[int],
    report: Callable[[Point], bool] = lambda point: False,
) -> tuple[Point, Stop]:
    length = 1.0
    for _ in iterations:
        step = steps.propose(point)  # −H⁻¹g
        # Half the squared Newton decrement estimates how far the objective is above
        # its minimum. Unlike the gradient, it does not depend on units.
        excess = -0.5 * float(point.gradient @ step)
        is_close = excess <= tol * abs(point.value) + objective.resolution
        # After a step that was cut hard, the next is seldom good for its full length.
        is_bold = is_close or steps.is_textbook or length == 0
        first = 1.0 if is_bold else min(max(2 * length, 1 / 16), 1.0)
        moved, length = _halve_until_descent(objective, point, step, first, is_close)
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
    objective: Objective, point: Point, step: Array, length: float, is_last: bool
) -> tuple[Point, float]:
    slope = float(point.gradient @ step)
    rounding = 1e-14 * abs(point.value) + objective.resolution
    for _ in range(1 if is_last else 60):
        with np.errstate(all="ignore"):
            trial = objective.at(point.theta + length * step)
        descends = trial.value <= point.value + 1e-4 * length * slope + rounding
        if descends and np.isfinite(trial.gradient).all():
            return trial, length
        length /= 2
    return point, 0.0


def _has_rough_stage(objective: Objective) -> bool:
    """Far from the optimum float32 serves, and its exponentials are much cheaper."""
    rows, n_outputs = objective.rows, objective.loss.n_outputs
    is_many = n_outputs > 2 and rows.n_rows * n_outputs >= 20_000
    return is_many and rows.keeps_blocks and objective.rough is not objective


def _rough_stage(
    objective: Objective,
    point: Point,
    steps: Steps,
    iterations: Iterable[int],
    report: Callable[[Point], bool],
) -> tuple[Point, bool]:
    """The exact point at which the rough iterations end, and if `report` ended them."""
    is_stopped = False

    def remember(point: Point) -> bool:
        nonlocal is_stopped
        return (is_stopped := report(point))

    point, _ = newton(objective.rough, point, steps, _ROUGH_TOL, iterations, remember)
    return objective.at(point.theta), is_stopped


def _start_from_sample(
    objective: Objective, start: Array, tol: float
) -> tuple[Point, Steps]:
    """On tall data, take the start and the first Hessian from a sample's rough fit."""
    n_rows = max(_SAMPLE_ROWS_PER_COEFFICIENT * objective.size, 2000)
    # With many classes a sample more often misses a rare one, so it must save more.
    least_saving = 4 if objective.loss.n_outputs == 1 else 12
    is_tall = least_saving * n_rows <= objective.rows.n_rows
    if is_tall and (fit := _fit_sample(objective.on_sample(n_rows), start)):
        theta, most, hessian = fit
        if (point := objective.at(theta)).value < most:
            return point, QuasiNewtonSteps(objective, tol, objective.invert(hessian))
    return objective.at(start), QuasiNewtonSteps(objective, tol)


def _fit_sample(sample: Objective, start: Array) -> tuple[Array, float, Array] | None:
    """A rough θ, the most that all rows may score it, and the Hessian there.

    A sample that is slow to fit, or misleads, has missed something rare.
    """
    cold = sample.at(start)
    sample.rows.require_finite(cold.value, cold.gradient)
    steps = QuasiNewtonSteps(sample, _ROUGH_TOL)
    point, stop = newton(sample, cold, steps, _ROUGH_TOL, range(10))
    if stop is not Stop.CONVERGED:
        return None
    most = min(cold.value, 1.2 * point.value)
    return point.theta, most, sample.rough.loss_hessian(point.theta)
