"""Steps by a subsampled Hessian, kept for several steps and corrected by L-BFGS."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._data.arrays import Array
from ..._model.hessian import InverseHessian
from ..._model.objective import Objective, Point
from ..._runtime.fast_paths import FastPath
from ..._runtime.stop import Stop
from ..certificate import (
    Gap,
    gap_by_decrement,
    gap_by_ridge,
    gap_by_subset,
    ridge_decrement,
)
from ..cost import hessian_cost_in_passes, hessian_share
from ..inner_solver import InnerSolver, is_spare
from ..line_search import Step
from ..newton import Iterations, newton
from .bfgs import SecantPairs
from .cholesky import exact_steps
from .float32 import in_float32
from .subsample import point_with_inverse_hessian, subsampled_inverse_hessian

_SLOW = 0.1  # a decrement that falls by less in a step calls for a new Hessian
_MAX_SLOW_STEPS = 6  # on one Hessian, however dear the next is
_SHORT_STEP = 0.25  # a step that is cut below this length discredits its Hessian
_SUBSET_ROWS_PER_COEFFICIENT = 4  # with fewer, a subset's H is close to singular
_SUBSET_PASSES = 0.5  # what a subset's H may cost; one more step shrinks it tenfold
_SAFETY = 3  # on an estimate of the gap, so that the first subset is seldom too small
_GROWTH = 4  # of the share of rows, which halves the error of a sampled H
_LOOSE_TOL = 1e-3  # of a start

# The start on tall data is a loose fit to a sample.
_MAX_SAMPLE_STEPS = 10  # a slower sample has missed something rare
_MAX_SAMPLE_OPTIMISM = 1.2  # so has one that all rows score higher by this factor
_FIRST_HESSIAN_SHARE = 0.7  # of the rows that a later Hessian would be formed from
# `hessian_share` is above this where X has few columns. Drawing rows for the first
# Hessian would then take longer than the pass that it saves.
_NARROW_SHARE = 1 / 3


class QuasiNewtonSteps(InnerSolver):
    name = "quasi-newton"
    may_seem_level = True

    def __init__(
        self, objective: Objective, tol: float, inverse: InverseHessian | None = None
    ):
        super().__init__(objective, tol)
        self.inverse, self.pairs, self.decrement = inverse, SecantPairs(), np.inf
        self.share = hessian_share(objective)
        cost = hessian_cost_in_passes(objective, self.share)
        self.patience = min(cost / 2, _MAX_SLOW_STEPS)
        self.needs_exact_hessian = self.may_start_optimal = False

    def start_with(self, inverse: InverseHessian) -> None:
        self.inverse, self.may_start_optimal = inverse, True

    def propose(self, point: Point) -> Step | None:
        is_first, self.may_start_optimal = self.may_start_optimal, False
        if is_first and self.is_all_but_optimal(point):
            return None
        if self.inverse is not None:
            step = Step.along(
                point, -self.pairs.solve(self.inverse.solve, point.gradient)
            )
            decrement = step.decrement
            is_slow = not 0 <= decrement <= _SLOW * self.decrement
            # A stale Hessian may also understate the decrement, and so seem to be done.
            is_last = decrement <= self.tol * abs(point.value)
            if not (is_slow and (is_last or len(self.pairs) >= self.patience)):
                self.decrement, self.can_improve = decrement, True
                return step
        self.pairs.clear()
        self.can_improve = self.share < 1
        self.inverse = self.new_inverse(point.theta)
        step = Step.along(point, -self.inverse.solve(point.gradient))
        self.decrement = step.decrement
        return step

    def new_inverse(self, theta: Array) -> InverseHessian:
        if not self.needs_exact_hessian:
            if inverse := subsampled_inverse_hessian(self.float32, theta, self.share):
                return inverse
            self.needs_exact_hessian, self.share = True, 1.0
        return self.objective.inverse_hessian(theta)

    @cached_property
    def float32(self) -> Objective:
        return in_float32(self.objective)

    @contextmanager
    def loosely_in_float32(self) -> Iterator[None]:
        """Step on the float32 objective for a while, and keep the Hessian from it."""
        exact = self.objective, self.tol
        self.objective, self.tol = self.float32, _LOOSE_TOL
        yield
        self.objective, self.tol = exact

    def observe(self, before: Point, after: Point, length: float) -> None:
        if length >= _SHORT_STEP:
            self.pairs.add(before, after)
            return
        if not self.pairs:  # even a new Hessian misled: sample more rows
            self.share = min(_GROWTH * self.share, 1.0)
        self.inverse = None

    def is_all_but_optimal(self, point: Point) -> bool:
        if self.inverse is None or not FastPath.EARLY_STOP.is_on:
            return False
        step = self.pairs.solve(self.inverse.solve, point.gradient)
        return is_spare(point.gradient, step, self.tol * abs(point.value))

    def gap(self, point: Point) -> Gap:
        bounds = [self._gap_by_ridge, self._gap_by_subset]
        cost = hessian_cost_in_passes(self.objective, self._least_subset)
        if cost <= _SUBSET_PASSES:  # the penalty's bound takes three passes
            bounds.reverse()
        for bound in bounds:
            if gap := bound(point):
                return gap
        self.inverse = self.objective.inverse_hessian(point.theta)
        self.pairs.clear()
        self.may_be_singular, self.decrement = self.inverse.is_singular, np.inf
        step = Step.along(point, -self.inverse.solve(point.gradient))
        return gap_by_decrement(self.objective, step)

    def stronger(self) -> InnerSolver:
        return exact_steps(self.objective, self.tol)

    def _gap_by_ridge(self, point: Point) -> Gap | None:
        """Where the penalty all but bounds the gap, no Hessian is worth forming."""
        if not (self.objective.has_ridge and FastPath.RIDGE_BOUND.is_on):
            return None
        allowed = self.allowed_gap(point)
        estimate = ridge_decrement(self.objective, point.gradient)
        if estimate > allowed:  # one more step gains about a factor of 1 / _SLOW
            return Gap(estimate) if _SLOW * estimate < allowed else None
        gap = gap_by_ridge(self.objective, point)
        self.may_be_singular = gap.is_singular or not gap.is_bound
        return gap if gap.is_bound else None

    @property
    def _least_subset(self) -> float:
        n_rows = _SUBSET_ROWS_PER_COEFFICIENT * self.objective.size
        return n_rows / self.objective.rows.n_rows

    def _gap_by_subset(self, point: Point) -> Gap | None:
        """A share of the rows bounds the gap by about its estimate over that share."""
        is_off = not FastPath.SUBSET_BOUND.is_on
        if self.inverse is None or self.needs_exact_hessian or is_off:
            return None
        objective, allowed = self.objective, self.allowed_gap(point) + 1e-300
        step = self.pairs.solve(self.inverse.solve, point.gradient)
        estimate, least = 0.5 * float(point.gradient @ step), self._least_subset
        share = max(_SAFETY * estimate / allowed, least)
        cheap = max(least, _SUBSET_PASSES / hessian_cost_in_passes(objective, 1.0))
        if share > cheap:  # one more step costs less than that many rows
            return Gap(_SAFETY * estimate / cheap)
        while share < 0.5:
            gap = gap_by_subset(objective, point, share)
            if gap.is_bound and gap.size <= allowed:
                self.may_be_singular = False
                return gap
            share *= 10  # it missed a rare level or class
        return None


def start_from_sample(
    objective: Objective, start: Array, tol: float, n_rows: int
) -> tuple[Point, QuasiNewtonSteps]:
    """Take the start and the first Hessian from a fit to so many rows, if any."""
    if n_rows:
        sample = replace(objective, rows=objective.rows.sample(n_rows))
        if fit := _fit_sample(sample, start):
            theta, ceiling = fit
            point, inverse = _first_point(objective, sample, theta)
            if point.value < ceiling:
                return point, QuasiNewtonSteps(objective, tol, inverse)
    return objective.at(start), QuasiNewtonSteps(objective, tol)


def descend_in_float32(
    point: Point, steps: QuasiNewtonSteps, iterations: Iterations
) -> Point:
    """Far from the optimum float32 serves, and its exponentials are much cheaper."""
    if steps.float32 is steps.objective:
        return point
    with steps.loosely_in_float32():
        point, _ = newton(point, steps, iterations)
    return steps.objective.at(point.theta)


def _fit_sample(sample: Objective, start: Array) -> tuple[Array, float] | None:
    """θ, and the objective of all rows above which to reject it."""
    cold = sample.at(start)
    sample.rows.require_finite(cold.value, cold.gradient)
    steps = QuasiNewtonSteps(sample, _LOOSE_TOL)
    point, stop = newton(cold, steps, Iterations(_MAX_SAMPLE_STEPS))
    if stop is not Stop.CONVERGED:
        return None
    return point.theta, min(cold.value, _MAX_SAMPLE_OPTIMISM * point.value)


def _first_point(
    objective: Objective, sample: Objective, theta: Array
) -> tuple[Point, InverseHessian | None]:
    """All rows at the sample's θ, with the H⁻¹ that the steps start from.

    The gap that a step leaves is about inversely proportional to the number of rows in
    its Hessian. So more rows than the sample's are worth their cost, provided that the
    pass can draw them on its way.
    """
    share, inverse = hessian_share(objective), None
    # A subclass, such as Firth's, adds terms that the fused pass would leave out.
    is_fused = objective.is_plain and objective.loss.kernel_formula
    is_on = FastPath.HESSIAN_IN_PASS.is_on and FastPath.FUSED_PASS.is_on
    if is_on and is_fused and not objective.rows.is_sparse and share < _NARROW_SHARE:
        share = max(
            _FIRST_HESSIAN_SHARE * share, sample.rows.n_rows / objective.rows.n_rows
        )
        point, inverse = point_with_inverse_hessian(objective, theta, share)
    else:
        point = objective.at(theta)
    return point, inverse or subsampled_inverse_hessian(in_float32(sample), theta, 1.0)
