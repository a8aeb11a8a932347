"""The barrier method, for an optimum that may lie on an edge.

The minimum with a barrier of strength t is at most t Σ s_i above the true one, where
the sum is over the rows that can reach an edge.

References
----------
* Boyd, S. and Vandenberghe, L. (2004). Convex Optimization. Cambridge University Press.
  Section 11.3.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .._data.arrays import Array
from .._data.rows import Block
from .._model.edges import BarrierLoss
from .._model.hessian import MAX_EXACT_SIZE
from .._model.losses import Edge
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .minimize import Minimum, minimize
from .newton import Iterations
from .warm_start import WarmStart

# Below this tol, the distance to an edge is lost in the rounding of η.
_FINEST_TOL = 1e-9
_SHRINK = 0.1  # Each round multiplies the barrier's strength by this.


def edge_weight(objective: Objective) -> float:
    """The weight of the rows whose loss stays finite at an edge."""
    if not (edges := objective.loss.edges):
        return 0.0
    return objective.rows.sum_targets(partial(_edge_weight, edges))


def _edge_weight(edges: list[Edge], block: Block) -> float:
    return sum(float(block.weight @ edge.can_reach(block.y)) for edge in edges)


def minimize_with_barrier(
    objective: Objective,
    start: Array,
    iterations: Iterations,
    solver: str,
    tol: float,
    is_separated: Callable[[Point], bool],
) -> Minimum:
    """Minimise with ever weaker barriers, from a `start` inside the domain."""
    if not objective.penalty.is_smooth:  # Coordinate descent crawls along a barrier.
        solver = "cholesky"
    elif solver == "auto":  # The barrier's Hessian changes too fast to be reused.
        solver = "cholesky" if objective.size <= MAX_EXACT_SIZE else "cg"
    report = iterations.report
    iterations = replace(iterations, report=lambda p: report(objective.at(p.theta)))
    point, weight = objective.at(start), edge_weight(objective)
    objective.rows.require_finite(point.value, point.gradient)
    if point.value == 0:  # No deviance is lower.
        iterations.count(point)
        return Minimum(WarmStart(point), Stop.CONVERGED, solver, may_be_singular=False)
    tol = max(tol, _FINEST_TOL)
    # A perfect fit never meets a relative tol, so the gap has this floor.
    floor = 0.01 * tol * point.value + objective.absolute_tol
    gap, trend = 0.01 * point.value + floor, 0 * start
    while True:
        loss = BarrierLoss(objective.loss, gap / weight)
        barrier = replace(objective, loss=loss, absolute_tol=0.1 * gap)
        # The path is nearly linear in t, so the last round's move predicts this one's.
        here, ahead = barrier.at(point.theta), barrier.at(point.theta + _SHRINK * trend)
        first = WarmStart(ahead if ahead.value < here.value else here)
        result = minimize(barrier, first, iterations, solver, 0.0, is_separated)
        trend = result.point.theta - point.theta
        point = objective.at(result.point.theta)
        is_centred = result.stop in (Stop.CONVERGED, Stop.SEPARATED)
        if not is_centred or 1.2 * gap <= tol * point.value + floor:
            return replace(result, end=WarmStart(point))
        if iterations.stop:
            return replace(result, end=WarmStart(point), stop=iterations.stop)
        gap *= _SHRINK
