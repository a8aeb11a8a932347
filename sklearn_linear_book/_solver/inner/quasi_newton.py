"""Steps by a subsampled Hessian, kept for several steps and corrected by L-BFGS."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._data.arrays import Array
from ..._model.fused_pass import formula_of
from ..._model.hessian import InverseHessian
from ..._model.objective import Objective, Point
from ..._runtime.stop import Stop
from ..certificate import Gap, gap_by_decrement, gap_by_penalty, gap_by_subset
from ..newton import SPARE, Iterations, Steps, newton
from ..plan import hessian_cost_in_passes, hessian_share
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
_FLOAT32_SCORES = 20_000  # rows × classes, from which their exponentials fill a pass

# The start on tall data: a loose fit to a sample, if that has few enough of the rows.
_SAMPLE_ROWS_PER_COEFFICIENT = 150  # its objective is then off by about 1 / 300
_LEAST_SAMPLE_ROWS = 2000
_CHEAP_SHARE = 1 / 32  # of the rows; a fit to so few costs a third of a pass over all
_CHEAP_ENTRIES = 2**20  # of X; a sample of no more is quick to gather
_LEAST_ROWS_PER_COEFFICIENT = 50  # with fewer, a sample is no better than two steps
_LEAST_SAVING = 5  # all rows over the sample's
_LEAST_SAVING_WITH_CLASSES = 12  # more, as the sample more often misses a rare class
_MAX_SAMPLE_STEPS = 10  # a slower sample has missed something rare
_MAX_SAMPLE_OPTIMISM = 1.2  # so has one that all rows score higher by this factor
_FIRST_HESSIAN_SHARE = 0.7  # of the rows that a later Hessian would be formed from
# `hessian_share` is above this where X has few columns. Drawing rows for the first
# Hessian would then take longer than the pass that it saves.
_NARROW_SHARE = 1 / 3


class QuasiNewtonSteps(Steps):
    def __init__(
        self, objective: Objective, tol: float, inverse: InverseHessian | None = None
    ):
        super().__init__(objective, tol)
        self.inverse, self.pairs, self.decrement = inverse, SecantPairs(), np.inf
        self.share = hessian_share(objective)
        cost = hessian_cost_in_passes(objective, self.share)
        self.patience = min(cost / 2, _MAX_SLOW_STEPS)
        self.needs_exact_hessian = False

    def propose(self, point: Point) -> Array:
        if self.inverse is not None:
            step = -self.pairs.solve(self.inverse.solve, point.gradient)
            decrement = -0.5 * float(point.gradient @ step)
            is_slow = not 0 <= decrement <= _SLOW * self.decrement
            # A stale Hessian may also understate the decrement, and so seem to be done.
            is_last = decrement <= self.tol * abs(point.value)
            if not (is_slow and (is_last or len(self.pairs) >= self.patience)):
                self.decrement, self.can_improve = decrement, True
                return step
        self.pairs.clear()
        self.can_improve = self.share < 1
        self.inverse = self.new_inverse(point.theta)
        step = -self.inverse.solve(point.gradient)
        self.decrement = -0.5 * float(point.gradient @ step)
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
        if self.inverse is None:
            return False
        step = self.pairs.solve(self.inverse.solve, point.gradient)
        decrement = 0.5 * float(point.gradient @ step)
        return 0 <= decrement <= SPARE * self.tol * abs(point.value)

    def gap(self, point: Point) -> Gap:
        bounds = [self._gap_by_penalty, self._gap_by_subset]
        cost = hessian_cost_in_passes(self.objective, self._least_subset)
        if cost <= _SUBSET_PASSES:  # the penalty's bound takes three passes
            bounds.reverse()
        for bound in bounds:
            if gap := bound(point):
                return gap
        self.inverse = self.objective.inverse_hessian(point.theta)
        self.pairs.clear()
        self.may_be_singular, self.decrement = self.inverse.is_singular, np.inf
        step = -self.inverse.solve(point.gradient)
        return gap_by_decrement(self.objective, point, step)

    def stronger(self) -> Steps:
        return exact_steps(self.objective, self.tol)

    def _gap_by_penalty(self, point: Point) -> Gap | None:
        """Where the penalty all but bounds the gap, no Hessian is worth forming."""
        if not (ridge := self.objective.penalty.ridge):
            return None
        allowed = self.allowed_gap(point)
        estimate = float(point.gradient @ point.gradient) / (2 * ridge)
        if estimate > allowed:  # one more step gains about a factor of 1 / _SLOW
            return Gap(estimate) if _SLOW * estimate < allowed else None
        gap = gap_by_penalty(self.objective, point)
        self.may_be_singular = not gap.is_bound
        return gap if gap.is_bound else None

    @property
    def _least_subset(self) -> float:
        n_rows = _SUBSET_ROWS_PER_COEFFICIENT * self.objective.size
        return n_rows / self.objective.rows.n_rows

    def _gap_by_subset(self, point: Point) -> Gap | None:
        """A share of the rows bounds the gap by about its estimate over that share."""
        if self.inverse is None or self.needs_exact_hessian:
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
    objective: Objective, start: Array, tol: float
) -> tuple[Point, Steps]:
    """On tall data, take the start and the first Hessian from a fit to a sample."""
    n_rows = max(_SAMPLE_ROWS_PER_COEFFICIENT * objective.size, _LEAST_SAMPLE_ROWS)
    # With few columns a larger sample costs next to nothing, and saves steps.
    n_cheap = int(_CHEAP_SHARE * objective.rows.n_rows)
    n_rows = max(n_rows, min(n_cheap, _CHEAP_ENTRIES // objective.size))
    has_classes = objective.loss.n_outputs > 1
    least_saving = _LEAST_SAVING_WITH_CLASSES if has_classes else _LEAST_SAVING
    n_rows = min(n_rows, objective.rows.n_rows // least_saving)
    least = max(_LEAST_ROWS_PER_COEFFICIENT * objective.size, _LEAST_SAMPLE_ROWS)
    if n_rows >= least:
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
    rows, n_outputs = steps.objective.rows, steps.objective.loss.n_outputs
    has_many_scores = n_outputs > 2 and rows.n_rows * n_outputs >= _FLOAT32_SCORES
    if not (has_many_scores and rows.keeps_blocks) or steps.float32 is steps.objective:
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
    is_fused = type(objective) is Objective and formula_of(objective.loss)
    if is_fused and not objective.rows.is_sparse and share < _NARROW_SHARE:
        share = max(
            _FIRST_HESSIAN_SHARE * share, sample.rows.n_rows / objective.rows.n_rows
        )
        point, inverse = point_with_inverse_hessian(objective, theta, share)
    else:
        point = objective.at(theta)
    return point, inverse or subsampled_inverse_hessian(in_float32(sample), theta, 1.0)
