"""Newton's loop on the columns that may have a weight, checked against all others.

References
----------
* Tibshirani, R., Bien, J., Friedman, J., Hastie, T., Simon, N., Taylor, J. and
  Tibshirani, R. J. (2012). Strong rules for discarding predictors in lasso-type
  problems. Journal of the Royal Statistical Society, Series B 74, 245–266.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._data.arrays import Array
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .inner_solver import InnerSolver
from .newton import Iterations, newton_to_proof
from .plan import plan

# A column's KKT ratio is |gradient| / l1. A zero weight is optimal while that is ≤ 1.
_CANDIDATE_KKT_RATIO = 0.6  # Columns above this may join the working set.
_VIOLATOR_KKT_RATIO = 1.3  # If an excluded column exceeds this, solve only roughly.
_ROUGH_STEPS = 2  # A rough solve takes so many steps.
_STEPS_PER_ROUND = 5  # Any other set that may lack columns gets at most so many.
# After so many steps at one strength, over all rounds, sweeps give way to the Hessian.
_SWEEPING_STEPS = 40
_LEAST_NEW_COLUMNS = 60  # So many may join in a round, and more as the model grows.


class WorkingSet:
    """Some columns, and the inner solver that has learned about the loss on them."""

    def __init__(self, objective: Objective, is_in: Array):
        self.is_in, self.columns = is_in, np.flatnonzero(is_in)
        self.has_all, self.full_size = bool(is_in.all()), objective.size
        entries = np.arange(objective.size).reshape(objective.shape)
        self.entries = entries[np.append(self.columns, -1)].ravel()
        self.objective = objective
        if not self.has_all:
            self.objective = objective.on_columns(self.columns)
        self.inner: InnerSolver | None = None

    def take_penalty_of(self, objective: Objective) -> None:
        """Keep the rows and the inner solver for another strength."""
        if not self.has_all:
            penalty = objective.penalty.on_columns(self.columns)
            objective = replace(self.objective, penalty=penalty)
        self.objective = objective

    def narrowed(self, point: Point) -> Point:
        theta, gradient = point.theta[self.entries], point.gradient[self.entries]
        return Point(theta, point.value, gradient)

    def widened(self, point: Point) -> Point:
        """The gradient of the excluded columns is not known, and is given as zero."""
        if self.has_all:
            return point
        theta, gradient = np.zeros(self.full_size), np.zeros(self.full_size)
        theta[self.entries], gradient[self.entries] = point.theta, point.gradient
        return Point(theta, point.value, gradient)


@dataclass
class WorkingSetRounds:
    """The rounds of one fit. The last working set can serve the next strength."""

    objective: Objective
    solver: str
    tol: float
    may_exclude: bool  # If not, the one working set has all columns.
    working_set: WorkingSet | None = None

    def minimize(
        self,
        point: Point,
        iterations: Iterations,
        is_separated: Callable[[Point], bool],
    ) -> tuple[Point, Stop]:
        """Solve on a working set and check the other columns, until none violates."""
        objective = self.objective
        if self.working_set is not None:
            self.working_set.take_penalty_of(objective)
        must_stay = np.full(objective.rows.n_features, not self.may_exclude)
        kkt_ratio = self._kkt_ratio(point)
        while True:
            is_out = ~self._renew_working_set(point, kkt_ratio, must_stay)
            at_most = _STEPS_PER_ROUND if is_out.any() else _SWEEPING_STEPS
            if (kkt_ratio[is_out] > _VIOLATOR_KKT_RATIO).any():
                at_most = _ROUGH_STEPS
            point, stop = self._round(point, at_most, iterations, is_separated)
            if is_out.any():
                point = objective.at(point.theta)
            kkt_ratio, is_solved = self._kkt_ratio(point), stop is Stop.CONVERGED
            if is_solved and (kkt_ratio[is_out] <= 1).all():
                return _centred(objective, point), stop
            if iterations.stop or stop in (Stop.STALLED, Stop.SEPARATED):
                return _centred(objective, point), iterations.stop or stop
            # From a solved set no column leaves, so that the rounds must end.
            must_stay = ~is_out & (is_solved or not self.may_exclude)

    def _kkt_ratio(self, point: Point) -> Array:
        non_smooth = self.objective.penalty.non_smooth
        assert non_smooth is not None
        return non_smooth.violation(self.objective.layout.weights(point.gradient))

    def _renew_working_set(
        self, point: Point, kkt_ratio: Array, must_stay: Array
    ) -> Array:
        """Choose the set anew if it lacks a column. Returns the mask of its columns."""
        has_weight = np.asarray(self.objective.layout.weights(point.theta).any(axis=1))
        is_needed = has_weight | (kkt_ratio > 1)
        if self.working_set is None or (is_needed & ~self.working_set.is_in).any():
            is_in = _working_set(kkt_ratio, has_weight) | must_stay
            self.working_set = None  # This frees its Hessian before the next is made.
            self.working_set = WorkingSet(self.objective, is_in)
        return self.working_set.is_in

    def _round(
        self,
        point: Point,
        at_most: int,
        iterations: Iterations,
        is_separated: Callable[[Point], bool],
    ) -> tuple[Point, Stop]:
        """Newton's loop on the working set, for at most so many steps."""
        working = self.working_set
        assert working is not None

        def report(point: Point) -> bool:
            iterations.count(working.widened(_centred(working.objective, point)))
            return iterations.is_stopped

        inner = working.inner
        if inner is None:
            route = plan(working.objective, self.solver)
            inner = route.inner_solver(working.objective, self.tol)
        else:
            inner.restart(working.objective)
        if iterations.n_taken >= _SWEEPING_STEPS:
            inner = inner.stronger() or inner
        n_steps, earlier = min(at_most, iterations.left), iterations.values.copy()
        point, stop, working.inner = newton_to_proof(
            working.narrowed(point),
            inner,
            Iterations(n_steps, report, values=earlier),
            lambda point: is_separated(working.widened(point)),
        )
        return working.widened(point), stop


def _working_set(kkt_ratio: Array, has_weight: Array) -> Array:
    """The columns that have a weight or no lasso, and the likeliest of the others."""
    is_in = has_weight | np.isinf(kkt_ratio)
    candidates = np.flatnonzero((kkt_ratio > _CANDIDATE_KKT_RATIO) & ~is_in)
    n_weighted = np.count_nonzero(has_weight)
    n_violators = np.count_nonzero(kkt_ratio[candidates] > _VIOLATOR_KKT_RATIO)
    n_new = max(_LEAST_NEW_COLUMNS, n_weighted // 3, min(n_violators, 2 * n_weighted))
    is_in[candidates[np.argsort(-kkt_ratio[candidates])[:n_new]]] = True
    return is_in


def _centred(objective: Objective, point: Point) -> Point:
    """The same point, with the shift taken out of its unpenalised weights."""
    if not objective.layout.has_shift:
        return point
    rows = np.flatnonzero(objective.is_unpenalised)
    theta = objective.layout.centre_within(point.theta, rows, objective.terms[rows])
    return replace(point, theta=theta)
