"""Newton's loop on the columns that may have a weight, checked against all others.

References
----------
* Tibshirani, R., Bien, J., Friedman, J., Hastie, T., Simon, N., Taylor, J. and
  Tibshirani, R. J. (2012). Strong rules for discarding predictors in lasso-type
  problems. Journal of the Royal Statistical Society, Series B 74, 245–266.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.arrays import Array
from .._data.column_matrix import ColumnStore
from .._data.memory_rows import MemoryRows
from .._model.objective import Objective, Point
from .._model.scored_objective import ScoredObjective, ScoredPoint
from .._runtime.stop import Stop
from .inner.coordinate_steps import LIKELY_KKT_RATIO, CoordinateSteps
from .inner_solver import InnerSolver
from .lasso_predictor import LassoPredictor, PathPoint, on_face_of
from .newton import Iterations, never, newton_to_proof
from .plan import Plan
from .screen import Screen

# A column's KKT ratio is |gradient| / l1. A zero weight is optimal while that is ≤ 1.
_CANDIDATE_KKT_RATIO = 0.85  # Columns above this may join the working set.
_VIOLATOR_KKT_RATIO = 1.3  # If an excluded column exceeds this, solve only roughly.
_ROUGH_STEPS = 2  # A rough solve takes so many steps.
_STEPS_PER_ROUND = 5  # Any other set that may lack columns gets at most so many.
# After so many steps at one strength, over all rounds, sweeps give way to the Hessian.
_SWEEPING_STEPS = 40
_LEAST_NEW_COLUMNS = 60  # So many may join in a round, and more as the model grows.
_MAX_REPAIR = 100.0  # A larger change to a predicted score would cancel its digits.


class WorkingSet:
    """Some columns, and all that was learned about the loss, for the next strength."""

    def __init__(self, objective: Objective, route: Plan, tol: float):
        self.route, self.tol, self.predictor = route, tol, LassoPredictor()
        self.is_in = np.zeros(objective.rows.n_features, dtype=bool)
        self.inner: InnerSolver | None = None
        self.screen: Screen | None = None
        if route.copies_columns:
            assert isinstance(objective.rows, MemoryRows)
            self.screen = Screen(ColumnStore(objective.rows))

    def minimize(
        self,
        objective: Objective,
        point: Point,
        iterations: Iterations,
        is_separated: Callable[[Point], bool],
    ) -> tuple[Point, Stop]:
        """Solve on a working set and check the other columns, until none violates.

        With copied columns, the gradient of the result only serves as an estimate.
        """
        self.whole = objective
        must_stay = np.full(len(self.is_in), not self.route.has_working_set)
        guess = self.predictor.predict(objective)
        kkt_ratio = self._kkt_ratio((guess or point).gradient)
        while True:
            self._renew(point, kkt_ratio, must_stay)
            is_out = ~self.is_in
            at_most = _STEPS_PER_ROUND if is_out.any() else _SWEEPING_STEPS
            if (is_out & (kkt_ratio > _VIOLATOR_KKT_RATIO)).any():
                at_most = _ROUGH_STEPS
            start, guess = self._start(point, guess), None
            end, stop = self._round(start, at_most, iterations, is_separated)
            point, is_solved = self._checked(end), stop is Stop.CONVERGED
            scores = end.by_row.scores if isinstance(end, ScoredPoint) else None
            del start, end  # They hold columns, which the next round may replace.
            kkt_ratio = self._kkt_ratio(point.gradient)
            if is_solved and (self.is_in | (kkt_ratio <= 1)).all():
                optimum = PathPoint(point.theta, point.gradient, scores)
                self.predictor.observe(objective, optimum)
                return _centred(objective, point), stop
            if iterations.stop or stop in (Stop.STALLED, Stop.SEPARATED):
                return _centred(objective, point), iterations.stop or stop
            # From a solved set no column leaves, so that the rounds must end.
            must_stay = ~is_out & (is_solved or not self.route.has_working_set)

    def _kkt_ratio(self, gradient: Array) -> Array:
        if not self.route.has_working_set:  # No column is ever left out.
            return np.zeros(len(self.is_in))
        non_smooth = self.whole.penalty.non_smooth
        assert non_smooth is not None
        return non_smooth.violation(self.whole.layout.weights(gradient))

    def _renew(self, point: Point, kkt_ratio: Array, must_stay: Array) -> None:
        """Choose the columns anew if one is lacking, and give them the penalty."""
        whole, inner = self.whole, self.inner
        has_weight = np.asarray((whole.layout.weights(point.theta) != 0).any(axis=1))
        is_needed = has_weight | (kkt_ratio > LIKELY_KKT_RATIO)
        if inner is None or (is_needed & ~self.is_in).any():
            assert whole.penalty.non_smooth is not None
            is_likely = _working_set(kkt_ratio, has_weight) | must_stay
            self.is_in = whole.penalty.non_smooth.in_whole_groups(is_likely)
            self.columns = np.flatnonzero(self.is_in)
            self.entries = whole.layout.entries_of(self.columns)
            if not isinstance(inner, CoordinateSteps):
                inner = self.inner = None  # A Hessian is freed before the next is made.
            part = self._on_columns()
        else:
            penalty = whole.penalty.on_columns(self.columns)
            part = replace(inner.objective, penalty=penalty)
        if inner is None:
            self.inner = self.route.inner_solver(part, self.tol)
        else:
            inner.restart(part)

    def _on_columns(self) -> Objective:
        """The objective on the working set, on copied columns if the plan has those."""
        whole, columns = self.whole, self.columns
        if self.screen is None:
            return whole if self.is_in.all() else whole.on_columns(columns)
        block = self.screen.store.block(columns)
        if whole.loss.kernel_formula:  # Or else each pass would convert the classes.
            block = replace(block, y=block.y.astype(float))
        rows = MemoryRows(block, whole.layout.n_outputs)
        layout = whole.layout.on_columns(columns)
        penalty = whole.penalty.on_columns(columns)
        return ScoredObjective(rows, layout, whole.loss, penalty, whole.absolute_tol)

    def _start(self, point: Point, guess: PathPoint | None) -> Point:
        """A round's start on the working set: the guess, unless `point` is lower."""
        assert self.inner is not None
        part, theta = self.inner.objective, point.theta[self.entries]
        # To try the guess takes a pass, which the steps by a Hessian may not repay.
        is_cheap = part.rows.keeps_blocks or not part.is_by_entry
        is_cheap = is_cheap and not part.loss.is_quadratic
        if guess is not None and (self.screen or is_cheap):
            with np.errstate(all="ignore"):
                ahead = self._at_guess(part, theta, guess)
            if ahead.value <= point.value and np.isfinite(ahead.gradient).all():
                return ahead
        if self.screen is not None:
            return part.at(theta)
        return Point(theta, point.value, point.gradient[self.entries])

    def _at_guess(self, part: Objective, theta: Array, guess: PathPoint) -> Point:
        """The point at the guess, with each weight held on its side of any kink.

        Few weights are held back, so it is cheap to repair the predicted scores.
        """
        free = guess.theta[self.entries]
        held = on_face_of(theta, free, part)
        is_whole = np.count_nonzero(free) == np.count_nonzero(guess.theta != 0)
        if not (isinstance(part, ScoredObjective) and is_whole) or guess.scores is None:
            return part.at(held)
        repair = part.rows.data.X.scores((held - free).reshape(part.shape))
        if not np.abs(repair).max() < _MAX_REPAIR:
            return part.at(held)
        return part.at(held, guess.scores + repair)

    def _round(
        self,
        start: Point,
        at_most: int,
        iterations: Iterations,
        is_separated: Callable[[Point], bool],
    ) -> tuple[Point, Stop]:
        """Newton's loop on the working set, for at most so many steps."""
        inner = self.inner
        assert inner is not None
        part = inner.objective

        def report(point: Point) -> bool:
            if iterations.report is not never:  # Else only the value is read.
                bare = Point(point.theta, point.value, np.zeros(part.size))
                point = self._widened(_centred(part, bare))
            iterations.count(point)
            return iterations.is_stopped

        if iterations.n_taken >= _SWEEPING_STEPS:
            inner = inner.stronger() or inner
        n_steps, earlier = min(at_most, iterations.left), iterations.values.copy()
        end, stop, self.inner = newton_to_proof(
            start,
            inner,
            Iterations(n_steps, report, values=earlier),
            lambda point: is_separated(self._widened(point)),
        )
        return end, stop

    def _checked(self, end: Point) -> Point:
        """The point on all columns, with a gradient that shows which of them violate.

        Where a dual point has proved the gap, that must be feasible for them too.
        """
        whole, inner = self.whole, self.inner
        if self.screen is None or not isinstance(inner, CoordinateSteps):
            point = self._widened(end)
            return point if self.is_in.all() else whole.at(point.theta)
        assert isinstance(end, ScoredPoint)
        u = end.by_row.slopes
        if inner.dual is not None:  # Its products spare the pass for the gradient.
            gradient = inner.objective.smooth_gradient(end.theta, inner.dual.products)
            u, end = inner.dual.u, Point(end.theta, end.value, gradient)
        point = self._widened(end)
        if self.is_in.all():
            return point
        if self.predictor.optima and whole.layout.n_outputs == 1:
            self.screen.expect_many()
        products = self.screen.products(u, whole.terms.l1[:-1], self.is_in)
        whole.layout.weights(point.gradient)[:] = products
        point.gradient[self.entries] = end.gradient
        return point

    def _widened(self, point: Point) -> Point:
        """The point on all columns. The excluded ones' unknown gradient is zero."""
        theta, gradient = np.zeros((2, self.whole.size))
        theta[self.entries], gradient[self.entries] = point.theta, point.gradient
        return Point(theta, point.value, gradient)


def _working_set(kkt_ratio: Array, has_weight: Array) -> Array:
    """The columns that have a weight or no lasso, and the likeliest of the others."""
    is_in = has_weight | np.isinf(kkt_ratio)
    candidates = np.flatnonzero((kkt_ratio > _CANDIDATE_KKT_RATIO) & ~is_in)
    n_weighted = np.count_nonzero(has_weight)
    n_violators = np.count_nonzero(kkt_ratio[candidates] > _VIOLATOR_KKT_RATIO)
    n_new = max(_LEAST_NEW_COLUMNS, n_weighted // 2, min(n_violators, 2 * n_weighted))
    is_in[candidates[np.argsort(-kkt_ratio[candidates])[:n_new]]] = True
    return is_in


def _centred(objective: Objective, point: Point) -> Point:
    """The same point, with the shift taken out of its unpenalised weights."""
    if not objective.layout.has_shift:
        return point
    rows = np.flatnonzero(objective.is_unpenalised)
    theta = objective.layout.centre_within(point.theta, rows, objective.terms[rows])
    return Point(theta, point.value, point.gradient)
