"""Run an SVM solver until the duality gap is small."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._runtime.stop import Stop
from .coordinate import coordinate_rounds
from .newton import newton_rounds
from .problem import ShardedProblem, Solution, SVMProblem
from .qp import is_clarabel, solve_cvxpy
from .route import can_move_to_newton, checked_solver, is_crawling

# Newton takes over descent's solution only below this gap. From a rougher start it is
# no quicker than from its own.
_USEFUL_GAP = 0.03


@dataclass(frozen=True)
class SVMSettings:
    solver: str
    tol: float
    max_iter: int
    rng: np.random.RandomState
    cache_bytes: float
    cvxpy_options: dict[str, Any]


@dataclass(frozen=True)
class SVMResult:
    solution: Solution
    stop: Stop
    solver: str
    n_iter: int


def solve(
    problem: SVMProblem | ShardedProblem,
    start: Solution | None,
    settings: SVMSettings,
    report: Callable[[Solution], bool],
) -> SVMResult:
    """Solve to the gap `tol`, or else return the best model seen.

    `report` is called with each round's solution, and returns True to stop the fit.
    """
    result = _solve(problem, start, settings, report)
    if result.stop in (Stop.CONVERGED, Stop.CALLBACK):
        return result
    # Zero weights and zero multipliers are always at hand, and have a gap of 1.
    zero = replace(problem.zero(), objective=problem.loss_at_zero(), gap=1.0)
    best = _better(result.solution, zero)
    return replace(result, solution=replace(best, gap=min(best.gap, 1.0)))


def _better(new: Solution, old: Solution) -> Solution:
    return new if new.objective <= old.objective else old


def _solve(
    problem: SVMProblem | ShardedProblem,
    start: Solution | None,
    settings: SVMSettings,
    report: Callable[[Solution], bool],
) -> SVMResult:
    """Run cvxpy in one step, or another solver round by round."""
    solver = checked_solver(problem, settings.solver)
    if not problem.cost.any():
        solution = replace(problem.zero(), objective=0.0, gap=0.0)
        report(solution)
        return SVMResult(solution, Stop.CONVERGED, solver, 1)
    start = start or problem.zero()
    if solver != "cvxpy" or isinstance(problem, ShardedProblem):
        return _iterate(problem, start, solver, settings, report)

    tol, max_iter = settings.tol, settings.max_iter
    solution, n_iter = solve_cvxpy(problem, tol, max_iter, settings.cvxpy_options)
    is_cut_off = is_clarabel(settings.cvxpy_options) and n_iter >= max_iter
    stop = Stop.MAX_ITER if is_cut_off else Stop.STALLED
    stop = Stop.CONVERGED if solution.gap <= tol else stop
    if stop is Stop.STALLED and settings.solver == "auto":
        # Extreme scales defeat the interior point; Newton is indifferent to them.
        result = _iterate(problem, start, "newton", settings, report)
        if result.stop is Stop.CONVERGED:
            return result
        return replace(result, solution=_better(result.solution, solution))
    report(solution)
    return SVMResult(solution, stop, solver, n_iter)


def _iterate(
    problem: SVMProblem | ShardedProblem,
    start: Solution,
    solver: str,
    settings: SVMSettings,
    report: Callable[[Solution], bool],
) -> SVMResult:
    """Take rounds until the gap closes, a limit is met or the solver gives up."""
    best, stop, n_iter = start, Stop.STALLED, 0
    for used, solution in _rounds(problem, start, solver, settings):
        is_stopped, solver, n_iter = report(solution), used, n_iter + 1
        if solution.gap <= settings.tol:
            return SVMResult(solution, Stop.CONVERGED, solver, n_iter)
        best = _better(solution, best)
        if is_stopped or n_iter == settings.max_iter:
            stop = Stop.CALLBACK if is_stopped else Stop.MAX_ITER
            break
    if best.is_estimate:
        assert isinstance(problem, SVMProblem)  # Only descent estimates its gap.
        best = problem.confirm(best, settings.tol)
    stop = Stop.CONVERGED if best.gap <= settings.tol else stop
    return SVMResult(best, stop, solver, n_iter)


def _rounds(
    problem: SVMProblem | ShardedProblem,
    start: Solution,
    solver: str,
    settings: SVMSettings,
) -> Iterator[tuple[str, Solution]]:
    """Each round's solver and solution. Under "auto", Newton follows a slow descent."""
    tol = settings.tol
    if solver == "coordinate":
        assert isinstance(problem, SVMProblem)
        may_move = can_move_to_newton(problem, settings.solver)
        crawls = partial(is_crawling, problem, tol) if may_move else None
        for solution in coordinate_rounds(
            problem, start, tol, settings.rng, settings.cache_bytes, crawls
        ):
            yield "coordinate", solution
            if solution.gap < _USEFUL_GAP:
                start = solution
        if not may_move:
            return
    for solution in newton_rounds(problem, start, tol):
        yield "newton", solution
