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
from .._model.deviance import DevianceLoss
from .._model.edges import BarrierLoss, Edge, finite_edges
from .._model.families import Family
from .._model.hessian import MAX_EXACT_SIZE
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .minimize import NewtonResult, minimize
from .newton import Iterations

_FINEST_TOL = 1e-9  # below it, the distance to an edge is lost in the rounding of η
_SHRINK = 0.1  # of the barrier, from one round to the next


def edge_weight(objective: Objective) -> float:
    """The weight of the rows whose loss stays finite at an edge."""
    loss = objective.loss
    if not (isinstance(loss, DevianceLoss) and (edges := finite_edges(loss))):
        return 0.0
    return objective.rows.sum_targets(partial(_edge_weight, loss.family, edges))


def _edge_weight(family: Family, edges: list[Edge], block: Block) -> float:
    return sum(
        float(block.weight @ family.is_finite_at(edge.mean, block.y)) for edge in edges
    )


def minimize_with_barrier(
    objective: Objective,
    start: Array,
    iterations: Iterations,
    *,
    solver: str,
    tol: float,
    is_separated: Callable[[Point], bool],
) -> NewtonResult:
    assert isinstance(objective.loss, DevianceLoss)
    if not objective.penalty.is_ridge:  # coordinate descent crawls along a barrier
        solver = "cholesky"
    elif solver == "auto":  # the barrier's Hessian changes too fast to be reused
        solver = "cholesky" if objective.size <= MAX_EXACT_SIZE else "cg"
    report = iterations.report
    iterations = replace(iterations, report=lambda p: report(objective.at(p.theta)))
    point, weight = objective.at(start), edge_weight(objective)
    objective.rows.require_finite(point.value, point.gradient)
    if point.value == 0:  # no deviance is lower
        iterations.count(point)
        return NewtonResult(point, Stop.CONVERGED, solver, may_be_singular=False)
    tol, edges = max(tol, _FINEST_TOL), finite_edges(objective.loss)
    floor = 0.01 * tol * point.value + objective.resolution  # for a perfect fit
    gap, trend = 0.01 * point.value + floor, 0 * start
    while True:
        loss = BarrierLoss(objective.loss, edges, gap / weight)
        barrier = replace(objective, loss=loss, resolution=0.1 * gap)
        ahead = point.theta + _SHRINK * trend  # the path is nearly linear in t
        is_better = barrier.at(ahead).value < barrier.at(point.theta).value
        result = minimize(
            barrier,
            ahead if is_better else point.theta,
            iterations,
            solver=solver,
            tol=0.0,
            is_warm=True,
            is_separated=is_separated,
        )
        trend = result.point.theta - point.theta
        point = objective.at(result.point.theta)
        is_centred = result.stop in (Stop.CONVERGED, Stop.SEPARATED)
        if not is_centred or 1.2 * gap <= tol * point.value + floor:
            return replace(result, point=point)
        if iterations.stop:
            return replace(result, point=point, stop=iterations.stop)
        gap *= _SHRINK
