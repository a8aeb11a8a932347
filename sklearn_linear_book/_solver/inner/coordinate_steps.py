"""Proximal steps by coordinate descent on the weights that may move.

It sweeps the columns until that has cost as much as their Gram matrix. Then it forms
that matrix, and keeps it for as long as its steps make quick progress, also for other
strengths. All this only steers: `dual_gap.py` ends the fit.

References
----------
* Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for
  generalized linear models via coordinate descent. Journal of Statistical Software
  33(1), 1–22.
* Yuan, G.-X., Ho, C.-H. and Lin, C.-J. (2012). An improved GLMNET for L1-regularized
  logistic regression. Journal of Machine Learning Research 13, 1999–2030.
"""

from dataclasses import replace

import numpy as np

from ..._data.arrays import Array
from ..._data.column_matrix import ColumnMatrix
from ..._data.memory_rows import MemoryRows
from ..._model.hessian import MAX_EXACT_SIZE
from ..._model.objective import Objective, Point
from ..._model.scored_objective import ScoredObjective, ScoredPoint
from ..._native.terms import kkt_ratio
from ..._runtime.fast_paths import FastPath
from ..certificate import Gap
from ..inner_solver import InnerSolver
from ..line_search import Step
from .coordinate_model import ColumnModel, CoordinateModel, Goal, GramModel, Solution
from .dual_gap import DualPoint, dual_point
from .hessian_steps import HessianSteps
from .proximal import ProximalSteps

# A weight's KKT ratio is |gradient| / l1. Zero is optimal for it while that is ≤ 1.
LIKELY_KKT_RATIO = 0.93  # Above this, it may get a weight in the next step.
# With so many rows for each coefficient, the Gram matrix is formed at once.
TALL_ROWS_PER_COEFFICIENT = 10
_TRUSTED = 0.5  # Sweeps end once their model has gained this share of the objective.
_MAX_SWEEPS = 300  # One step's descent is cut off here.
# Sweeps copy a column for each class, up to so many entries in all.
_MAX_COPIED = 2**23
_QUICK = 0.03  # A kept matrix must cut the gap to this share in each step.
# This is the widest `ColumnModel.radius`. It lets the odds change sevenfold.
_RADIUS = 2.0
_MAX_FAILURES = 3  # After so many steps that should have ended the fit, it gives up.


class CoordinateSteps(InnerSolver):
    name = ProximalSteps.name
    can_improve = tries_full_step = True
    objective: ScoredObjective

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.given_tol, self.rng = tol, np.random.default_rng(0)
        self.gram: GramModel | None = None
        self.n_sweeps = 0.0  # The columns took so many in the last step that used them.
        self.radius = _RADIUS
        self.is_far = False  # Whether the last step left no bound on the gap.
        self.restart(objective)

    def restart(self, objective: Objective) -> None:
        """Prepare for another strength, and perhaps for other columns too."""
        if objective.rows is not self.objective.rows:
            self.gram = None
        super().restart(objective)
        self.may_give_up = objective.size <= MAX_EXACT_SIZE
        # The gap is linear in the gradient's rounding, so it cannot prove any tol.
        self.tol = max(self.given_tol, 0.0 if self.may_give_up else 1e-10)
        self.n_steps = self.n_failures = 0
        self.last_gap = Gap()
        self.dual: DualPoint | None = None  # It is kept once it has proved the gap.

    def propose(self, point: Point) -> Step:
        assert isinstance(point, ScoredPoint)
        theta, allowed = point.theta, self.allowed_gap(point)
        gradient = point.gradient - self.objective.flat_terms.l2 * theta
        # A step that gains g leaves a gap of about 15 g² / f.
        far = 0.0 if self.is_far else np.sqrt(allowed * point.value / 15)
        most = np.inf if self.objective.loss.is_quadratic else _TRUSTED * point.value
        goal = Goal(0.7 * allowed / max(self.n_steps, 1), far, most)
        with np.errstate(all="ignore"):
            model, self.solution = self._minimize(point, gradient, goal)
        self.curvature, self.n_steps = model.curvature, self.n_steps + 1
        self.loss_gradient = gradient
        if np.isfinite(self.solution.x).all():
            return Step.to(point, self.solution.x)
        self.n_failures = _MAX_FAILURES
        return Step.to(point, theta)

    def _minimize(
        self, point: ScoredPoint, gradient: Array, goal: Goal
    ) -> tuple[CoordinateModel, Solution]:
        """Solve the model by the kept Gram matrix, by the columns, or by a new one."""
        objective, terms = self.objective, self.objective.flat_terms
        X, layout = objective.rows.data.X, objective.layout
        assert isinstance(X, ColumnMatrix)
        problem = point.theta, gradient, terms, goal
        ratio = kkt_ratio(terms, point.theta, gradient)[: -layout.n_outputs]
        must_move = ratio > 1
        if self.gram and must_move[self.gram.entries].sum() < must_move.sum():
            self.gram = None  # It lacks a weight that must move.
        self.is_fresh = self.gram is None
        if self.gram:
            return self.gram, self.gram.minimize(*problem, _MAX_SWEEPS)

        curvature = point.by_row.curvature
        chosen = np.flatnonzero(ratio > LIKELY_KKT_RATIO)
        may_form = len(chosen) <= MAX_EXACT_SIZE and FastPath.KEPT_GRAM.is_on
        swept = X.columns(chosen // layout.n_outputs)
        cost = GramModel.cost_in_sweeps(swept)
        repays = self.n_sweeps > cost or swept.n_stored > max(_MAX_COPIED, X.n_stored)
        size = layout.n_columns * layout.n_outputs
        if may_form and X.shape[0] >= TALL_ROWS_PER_COEFFICIENT * size:
            # More weights are taken, so that the matrix lasts.
            chosen = np.argsort(-ratio)[: min(2 * len(chosen) + 64, MAX_EXACT_SIZE)]
        elif not (may_form and repays):
            model = ColumnModel(X, layout, self._shuffled(chosen), curvature)
            if objective.loss.has_bounded_curvature:
                model.radius = self.radius
            found = model.minimize(*problem, cost if may_form else _MAX_SWEEPS)
            self.n_sweeps = found.n_sweeps * (1 if found.is_solved else 2)
            if found.is_solved or not may_form:
                return model, found
        self.n_sweeps *= 0.9  # In the end the sweeps get another try.
        self.gram = GramModel(X, layout, self._shuffled(chosen), curvature)
        return self.gram, self.gram.minimize(*problem, _MAX_SWEEPS)

    def _shuffled(self, entries: Array) -> Array:
        """The entries by class, and at random within a class.

        Neighbouring columns are often alike, and sweeps in their order are slow.
        """
        entries = self.rng.permutation(entries)
        classes = entries % self.objective.layout.n_outputs
        return entries[np.argsort(classes, kind="stable")]

    def seems_optimal(self, step: Step, after: Point, length: float) -> bool:
        """Bound the gap, and judge by it the Gram matrix and whether to give up."""
        allowed, last = self.allowed_gap(after), self.last_gap.size
        gap, dual = self._gap_after(step, after, length)
        self.last_gap, self.dual = Gap(gap, True), dual if gap <= allowed else None
        self.radius = min(max(2 * length * self.radius, _RADIUS / 8), _RADIUS)
        self.is_far = np.isinf(gap)
        if gap <= allowed:
            return True
        # After a step that is all rounding, a new matrix would be the same.
        is_rounding = np.isfinite(gap) and self.solution.gain < 1e-16 * after.value
        is_quick = gap < min(_QUICK * last, max(1e3 * allowed, 1e-4 * after.value))
        if not (is_quick or is_rounding):
            self.gram = None  # It has grown stale.
        is_level = self.solution.gain <= _QUICK * allowed or length == 0
        is_unsolved = not self.solution.is_solved and self.may_give_up
        if (self.is_fresh or is_rounding) and (
            is_unsolved or (is_level and not gap < last / 2)
        ):
            self.n_failures += 1
        # Once θ has all its digits, only the gradient's rounding keeps the gap open.
        is_exhausted = self.may_give_up and self.solution.gain < 1e-24 * after.value
        self.is_stuck = self.n_failures >= _MAX_FAILURES or is_exhausted
        if self.is_stuck and is_level and not self.may_give_up:
            self.last_gap = Gap(self.solution.gain)  # This may be separation.
        return self.last_gap.size <= allowed

    @np.errstate(all="ignore")
    def _gap_after(
        self, step: Step, after: Point, length: float
    ) -> tuple[float, DualPoint | None]:
        """The gap and its dual point, which is the model's slope at its minimum."""
        assert isinstance(step.start, ScoredPoint) and isinstance(after, ScoredPoint)
        if after is step.start:  # Its scores may be predicted, which proves nothing.
            after = self.objective.at(after.theta)
        old, new = step.start.by_row, after.by_row
        if after.value <= self.objective.absolute_tol:  # No objective is below zero.
            u, products = np.zeros_like(new.slopes), np.zeros(self.objective.shape)
            return after.value, DualPoint(u, products, after.value)
        if length != 1:  # Only a full step has exact zeros, and lands on its bounds.
            return np.inf, None
        u = self.curvature.times(new.scores - old.scores)
        u += old.slopes
        known = None
        if self.gram:
            move = after.theta - step.start.theta
            known = self.gram.gradient_after(move, self.loss_gradient, after.value)
        dual = dual_point(after, u, known)
        return dual.gap, dual

    def gap(self, point: Point) -> Gap:
        return self.last_gap

    def stronger(self) -> InnerSolver | None:
        if not self.may_give_up:
            return None
        own = self.objective
        block = replace(own.rows.data, X=own.rows.data.X.plain())
        rows = MemoryRows(block, own.layout.n_outputs)
        plain = Objective(rows, own.layout, own.loss, own.penalty, own.absolute_tol)
        return HessianSteps(plain, self.given_tol)
