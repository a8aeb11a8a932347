"""Steps by a subsampled Hessian, kept for several steps and corrected by L-BFGS."""

from dataclasses import replace
from functools import cached_property

from ..._data.arrays import Array
from ..._model.hessian import InverseHessian
from ..._model.objective import Objective, Point
from ..._runtime.fast_paths import FastPath
from ..._runtime.stop import Stop
from ..certificate import ExactHessian, Gap, gap_by_ridge, ridge_decrement
from ..cost import has_cheap_hessian, hessian_cost_in_passes, hessian_share
from ..inner_solver import InnerSolver
from ..line_search import Step
from ..newton import Iterations, newton
from .float32 import in_float32
from .hessian_model import QUICK, HessianModel
from .kept_hessian import KeptHessianSteps, exact_steps
from .subsample import subsampled_inverse_hessian

# A Hessian is replaced after so many slow steps, however dear the next one is.
_MAX_SLOW_STEPS = 6

# The Hessian of a subset with fewer rows for each coefficient is close to singular.
_SUBSET_ROWS_PER_COEFFICIENT = 4
# A subset's Hessian may cost this many passes. Beyond that, another step is cheaper,
# since it lets a tenth of the rows do.
_SUBSET_PASSES = 0.5
# The gap is taken to be this many times its estimate, so that one subset is enough.
_SAFETY = 3

_LOOSE_TOL = 1e-3  # The start on tall data is a fit of this tolerance to a sample.
# The sample has missed something rare if its fit takes more steps than this.
_MAX_SAMPLE_STEPS = 10
# It has also missed something if the objective of all rows is this many times its own.
_MAX_SAMPLE_OPTIMISM = 1.2


class QuasiNewtonSteps(KeptHessianSteps):
    """H may be sampled or in float32, and is kept far from the optimum too."""

    name = "quasi-newton"
    has_exact_hessian = False
    may_seem_level = True

    def __init__(
        self, objective: Objective, tol: float, inverse: InverseHessian | None = None
    ):
        super().__init__(objective, tol)
        self.hessian = HessianModel(hessian_share(objective), is_kept_far=True)
        self.hessian.keep(inverse)
        cost = hessian_cost_in_passes(objective, self.hessian.share)
        self.patience = min(cost / 2, _MAX_SLOW_STEPS)
        self.needs_exact_hessian = has_cheap_hessian(objective)
        self.may_start_optimal = False

    def start_with(self, inverse: InverseHessian) -> None:
        self.hessian.keep(inverse)
        self.may_start_optimal = True

    def propose(self, point: Point) -> Step | None:
        is_first, self.may_start_optimal = self.may_start_optimal, False
        if is_first and self.is_all_but_optimal(point):
            return None
        return super().propose(point)

    def renew(self, theta: Array) -> None:
        hessian = self.hessian
        hessian.pairs.clear()
        self.can_improve = hessian.share < 1
        if not self.needs_exact_hessian:
            hessian.keep(subsampled_inverse_hessian(self.float32, theta, hessian.share))
            if hessian.form:
                return
            self.needs_exact_hessian, hessian.share = True, 1.0
        self.form_exactly(theta)

    @cached_property
    def float32(self) -> Objective:
        return in_float32(self.objective)

    def gap(self, point: Point) -> Gap:
        """The cheapest bound is tried first, and a new exact Hessian last."""
        bounds = [self._gap_by_ridge, self._gap_by_subset]
        cost = hessian_cost_in_passes(self.objective, self._least_subset)
        if cost <= _SUBSET_PASSES:  # The ridge's bound takes three passes.
            bounds.reverse()
        for bound in (self.gap_by_kept_hessian, *bounds):
            if gap := bound(point):
                return gap
        return self.gap_by_new_hessian(point)

    def stronger(self) -> InnerSolver:
        return exact_steps(self.objective, self.tol)

    def _gap_by_ridge(self, point: Point) -> Gap | None:
        """If the ridge bounds the gap, or will after another step, H is not needed."""
        if not (self.objective.has_ridge and FastPath.RIDGE_BOUND.is_on):
            return None
        allowed = self.allowed_gap(point)
        estimate = ridge_decrement(self.objective, point.gradient)
        if estimate > allowed:  # Another step cuts it to about the share QUICK.
            return Gap(estimate) if QUICK * estimate < allowed else None
        gap = gap_by_ridge(self.objective, point, allowed)
        self.may_be_singular = gap.may_be_singular
        return gap if gap.is_bound else None

    @property
    def _least_subset(self) -> float:
        """The least share of the rows whose Hessian is of use in a bound."""
        n_rows = _SUBSET_ROWS_PER_COEFFICIENT * self.objective.size
        return n_rows / self.objective.rows.n_rows

    def _gap_by_subset(self, point: Point) -> Gap | None:
        """A share of the rows bounds the gap by about its estimate over that share."""
        is_off = not FastPath.SUBSET_BOUND.is_on
        if self.inverse is None or self.needs_exact_hessian or is_off:
            return None
        objective, allowed = self.objective, self.allowed_gap(point) + 1e-300
        estimate, least = self.corrected_step(point).decrement, self._least_subset
        share = max(_SAFETY * estimate / allowed, least)
        cheap = max(least, _SUBSET_PASSES / hessian_cost_in_passes(objective, 1.0))
        if share > cheap:  # Another step costs less than a Hessian of so many rows.
            return Gap(_SAFETY * estimate / cheap)
        while share < 0.5:
            subset = ExactHessian.at(objective, point.theta, share)
            gap = Gap() if subset.inverse.is_singular else subset.gap_here(point)
            if gap.proves(allowed):
                self.exact, self.may_be_singular = subset, False
                return gap
            share *= 10  # The subset has missed a rare level or class.
        return None


def start_from_sample(
    objective: Objective, start: Array, tol: float, n_rows: int
) -> tuple[Point, QuasiNewtonSteps]:
    """Take the start and the first Hessian from a fit to so many rows."""
    sample = replace(objective, rows=objective.rows.sample(n_rows))
    if fit := _fit_sample(sample, start):
        theta, ceiling = fit
        if (point := objective.at(theta)).value < ceiling:
            inverse = subsampled_inverse_hessian(in_float32(sample), theta, 1.0)
            return point, QuasiNewtonSteps(objective, tol, inverse)
    return objective.at(start), QuasiNewtonSteps(objective, tol)


def _fit_sample(sample: Objective, start: Array) -> tuple[Array, float] | None:
    """The sample's θ, and the highest objective on all rows that it may have."""
    cold = sample.at(start)
    sample.rows.require_finite(cold.value, cold.gradient)
    steps = QuasiNewtonSteps(sample, _LOOSE_TOL)
    point, stop = newton(cold, steps, Iterations(_MAX_SAMPLE_STEPS))
    if stop is not Stop.CONVERGED:
        return None
    return point.theta, min(cold.value, _MAX_SAMPLE_OPTIMISM * point.value)
