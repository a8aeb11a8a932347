"""Proximal steps by coordinate descent on the columns of X, which never forms H.

Such a step is never exact, so convexity alone bounds the gap: the loss lies above its
tangent, and the penalty at the optimum is at most the objective anywhere.

References
----------
* Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for
  generalized linear models via coordinate descent. Journal of Statistical Software
  33(1), 1–22.
* Yuan, G.-X., Ho, C.-H. and Lin, C.-J. (2012). An improved GLMNET for L1-regularized
  logistic regression. Journal of Machine Learning Research 13, 1999–2030.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.arrays import Array
from ..._model.curvature import Curvature
from ..._model.hessian import MAX_EXACT_SIZE
from ..._model.objective import Objective, Point
from ..._model.terms import Terms
from ..certificate import Gap, keeps_curvature
from ..inner_solver import InnerSolver
from .active_set import ActiveSet
from .coordinate_model import CoordinateModel, Design
from .hessian_steps import HessianSteps, quadratic_at
from .proximal import EntrywiseSteps

_MAX_SWEEPS = 300  # in one step
_EARLY_SWEEPS = 5  # in a step far from the optimum, whose model is soon out of date
_MAX_EARLY_STEPS = 15
_FIRST_RADIUS = 2.0  # of the trust region; over such a move, odds change sevenfold


class CoordinateSteps(EntrywiseSteps):
    finest_tol = 1e-10  # the bound is linear in the gradient's rounding

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        rows: Any = objective.rows
        self.block, self.may_give_up = rows.whole(), objective.size <= MAX_EXACT_SIZE
        self.design = Design(self.block.X)
        # A rare column has little curvature, and its step would cut short all others'.
        # So no weight may move a score by more than `radius`.
        is_bounded = objective.loss.has_bounded_curvature
        self.radius = _FIRST_RADIUS if is_bounded else np.inf
        self.n_early = self.n_unsolved = 0
        self.given_tol = tol
        self.rng = np.random.default_rng(0)

    def restart(self, objective: Objective) -> None:
        super().restart(objective)
        self.n_unsolved = 0

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        value, point, terms = point.value, self.of_loss(point), self.terms
        curvature = self.objective.curvature_at(point.theta)(self.block)
        is_penalised = ~terms.is_unpenalised
        gap = Gap(_tangent_gap(point.theta, point.gradient, terms, is_penalised, value))
        if gap.size <= allowed:
            gap = self._gap(point, terms, curvature, value)
            if gap.is_bound and gap.size <= allowed:
                return point.theta, gap
        return self._descend(point, terms, curvature, allowed, value), gap

    def observe(self, before: Point, after: Point, length: float) -> None:
        self.radius *= 2 * length
        self.is_stuck = length == 0 or (self.n_unsolved > 1 and self.may_give_up)

    def stronger(self) -> InnerSolver | None:
        return (
            HessianSteps(self.objective, self.given_tol) if self.may_give_up else None
        )

    def _descend(
        self,
        point: Point,
        terms: Terms,
        curvature: Curvature,
        allowed: float,
        value: float,
    ) -> Array:
        may_move = (point.theta != 0) | (
            terms.steepest_descent(point.theta, point.gradient) != 0
        )
        order = self.rng.permutation(np.flatnonzero(may_move))
        if not len(order):
            return point.theta
        columns = order // self.objective.shape[1]
        tier = np.log2(np.diff(self.design.indptr)[columns] + 1.0).astype(int)
        rare_first = np.argsort(tier, kind="stable")
        order, columns = order[rare_first], columns[rare_first]
        theta, terms = point.theta[order], terms[order]
        with np.errstate(over="ignore"):
            room = self.radius / self.design.reach[columns]
        trusted = replace(
            terms, lower=terms.clip(theta - room), upper=terms.clip(theta + room)
        )
        model = CoordinateModel(self.design, order, point, trusted, curvature)
        first = model.sweep(value)
        self.n_early = self.n_early + 1 if first > value else 0
        n_sweeps = _MAX_SWEEPS
        if 0 < self.n_early <= _MAX_EARLY_STEPS:
            n_sweeps = _EARLY_SWEEPS
        # The forcing term: the nearer the optimum, the further a solve goes.
        enough = max(first * np.clip(first / value, 0.01, 0.1), 0.3 * allowed)
        for _ in range(n_sweeps):
            model.extrapolate()
            if model.sweep(value) <= enough:
                break
        else:
            self.n_unsolved += n_sweeps == _MAX_SWEEPS
        target = point.theta.copy()
        target[order] = model.x
        return target

    def _gap(
        self, point: Point, terms: Terms, curvature: Curvature, value: float
    ) -> Gap:
        """Solve for the unpenalised weights, and bound the rest by the tangent."""
        objective, is_open = self.loss_alone, terms.is_unpenalised
        columns = np.flatnonzero(is_open.reshape(objective.shape)[:-1, 0])
        H = quadratic_at(objective.on_columns(columns), point.theta[is_open])
        solved = ActiveSet(
            H, point.theta[is_open], point.gradient[is_open], terms[is_open]
        ).solve(objective.absolute_tol)
        theta = point.theta.copy()
        theta[is_open] = solved.x
        X, step = self.block.X, (theta - point.theta).reshape(objective.shape)
        change = X.transposed_product(curvature.times(X.scores(step)))
        rest = _tangent_gap(
            theta, point.gradient + change.ravel(), terms, ~is_open, value
        )
        is_bound = solved.is_solved and keeps_curvature(objective, point.theta, theta)
        return Gap(solved.gain + rest, is_bound)


def _tangent_gap(x: Array, g: Array, terms: Terms, among: Array, value: float) -> float:
    """max of gᵀ(x − z) + P(x) − P(z) over P(z) ≤ `value`, from above.

    For any ε ≥ 0, P(z) ≥ (1 + ε) P(z) − ε value. The least ε that leaves the maximum
    finite serves, and each entry of z is then a soft threshold.
    """
    x, g, terms = x[among], g[among], terms[among]
    is_linear = (terms.l2 == 0) & np.isinf(np.where(g < 0, terms.upper, terms.lower))
    stretch = np.max(np.abs(g[is_linear]) / terms.l1[is_linear], initial=1.0)
    shrunk = -np.sign(g) * np.maximum(np.abs(g) - stretch * terms.l1, 0.0) * ~is_linear
    with np.errstate(all="ignore"):
        z = terms.clip(np.where(shrunk == 0, 0.0, shrunk / (stretch * terms.l2)))
    gap = g @ (x - z) + terms.value(x) - stretch * terms.value(z)
    return float(gap + (stretch - 1) * value)
