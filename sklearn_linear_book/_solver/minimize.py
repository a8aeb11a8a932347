"""Run Newton's method on the quickest route, until a bound proves the optimum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .._model.hessian import MAX_EXACT_SIZE, InverseHessian
from .._model.objective import Objective, Point
from .._runtime.limits import require_side
from .._runtime.stop import Stop
from .inner.cholesky import exact_steps
from .inner.conjugate_gradient import conjugate_gradient_steps
from .inner.quasi_newton import (
    QuasiNewtonSteps,
    descend_in_float32,
    start_from_sample,
)
from .newton import SPARE, Iterations, Steps, never, newton
from .plan import choose_solver
from .working_set import Memory, minimize_proximal

_PATIENCE = 50  # steps of one kind, after which a stronger kind takes over


@dataclass(frozen=True)
class WarmStart:
    """A point of the objective itself, and the H⁻¹ of a problem much like it."""

    point: Point
    inverse: InverseHessian | None = None

    def is_all_but_optimal(self, tol: float) -> bool:
        if self.inverse is None:
            return False
        gradient = self.point.gradient
        decrement = 0.5 * float(gradient @ self.inverse.solve(gradient))
        return decrement <= SPARE * tol * abs(self.point.value)


@dataclass(frozen=True)
class NewtonResult:
    point: Point
    stop: Stop
    solver: str
    may_be_singular: bool  # the last Hessian
    inverse: InverseHessian | None = None  # the last, where steps keep one


def minimize(
    objective: Objective,
    start: Array | WarmStart,
    iterations: Iterations,
    *,
    solver: str,
    tol: float,
    is_warm: bool = False,
    is_separated: Callable[[Point], bool] = never,
    memory: Memory | None = None,
) -> NewtonResult:
    """`is_separated` is asked where steps gain nothing, and yet prove no minimum."""
    if not objective.penalty.is_ridge:
        assert not isinstance(start, WarmStart)
        settings = (solver, tol, is_separated, memory or Memory())
        point, stop = minimize_proximal(objective, start, iterations, *settings)
        # Its bound sees only the Hessian of the weights that are off their bounds.
        return NewtonResult(point, stop, "proximal-newton", may_be_singular=True)
    if solver == "auto":
        solver = choose_solver(objective)
    if isinstance(start, WarmStart):
        point, steps = start.point, _make_steps(objective, solver, tol)
        if isinstance(steps, QuasiNewtonSteps):
            steps.inverse = start.inverse
            if start.is_all_but_optimal(tol) and _is_certified(point, steps):
                stop, is_singular = Stop.CONVERGED, steps.may_be_singular
                return NewtonResult(point, stop, solver, is_singular, steps.inverse)
    elif solver == "quasi-newton" and not is_warm:
        point, steps = start_from_sample(objective, start, tol)
    else:
        point, steps = objective.at(start), _make_steps(objective, solver, tol)
    objective.rows.require_finite(point.value, point.gradient)
    if isinstance(steps, QuasiNewtonSteps) and not is_warm:
        point = descend_in_float32(point, steps, iterations)

    point, stop, steps = _until_certified(point, steps, iterations, is_separated)

    is_affordable = solver != "cg" or (
        objective.penalty.is_zero and objective.shape[0] <= MAX_EXACT_SIZE
    )
    if steps.may_be_singular and is_affordable:
        smallest = objective.at(objective.least_norm(point.theta))
        if smallest.value <= point.value * (1 + 1e-10) + objective.resolution:
            point = smallest
    inverse = steps.inverse if isinstance(steps, QuasiNewtonSteps) else None
    return NewtonResult(point, stop, solver, steps.may_be_singular, inverse)


def _make_steps(objective: Objective, solver: str, tol: float) -> Steps:
    if solver == "cholesky":
        require_side(objective.size, "The Hessian", 'Use solver="cg" or "auto".')
        return exact_steps(objective, tol)
    if solver == "cg":
        return conjugate_gradient_steps(objective, tol)
    return QuasiNewtonSteps(objective, tol)


def _is_certified(point: Point, steps: Steps) -> bool:
    gap = steps.gap(point)
    return gap.is_bound and gap.size <= steps.allowed_gap(point)


def _until_certified(
    point: Point,
    steps: Steps,
    iterations: Iterations,
    is_separated: Callable[[Point], bool],
) -> tuple[Point, Stop, Steps]:
    """Iterate until the gap is bounded, by stronger steps if it does not shrink."""
    last_gap = np.inf
    while True:
        point, stop = newton(point, steps, iterations, _PATIENCE)
        is_shrinking = False
        if stop is Stop.CONVERGED:
            gap = steps.gap(point)
            is_small = gap.size <= steps.allowed_gap(point)
            if is_small and gap.is_bound:
                return point, Stop.CONVERGED, steps
            if is_small and not iterations.is_stopped and is_separated(point):
                if not isinstance(steps, QuasiNewtonSteps) or iterations.stop:
                    return point, Stop.SEPARATED, steps
                steps = steps.stronger()  # its steps can seem level on the way down
                continue
            is_shrinking = (is_small or gap.size < last_gap / 2) and not steps.is_stuck
            last_gap = gap.size
        if iterations.stop:
            return point, iterations.stop, steps
        if is_shrinking:
            continue
        if stronger := steps.stronger():
            steps, last_gap = stronger, np.inf
        elif stop is not Stop.MAX_ITER:
            return point, Stop.STALLED, steps
