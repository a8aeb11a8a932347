"""Proximal steps by a Hessian that is formed from sums over rows.

The gap is at most the fall of the quadratic model of any H₀ ⪯ H. So the Hessian of a
subset of the rows bounds it, and so does an old one, times the share of its curvature
that every row has kept.
"""

from dataclasses import replace

import numpy as np

from ..._data.arrays import Array
from ..._model.losses import WithoutTails
from ..._model.objective import Objective, Point
from ..._native.terms import held_on_face
from ..certificate import Gap, keeps_curvature
from ..cost import hessian_cost_in_passes
from .active_set import ActiveSet, minimize_quadratic
from .hessian_model import NEAR, QUICK, HessianModel
from .proximal import EntrywiseSteps
from .quadratic import Quadratic, RowQuadratic

# With a subset of so many rows for each coefficient, a step cuts the gap a hundredfold.
_ROWS_PER_COEFFICIENT = 400
_LEAST_SUBSET = 5000  # On fewer rows, H costs less than the steps that it saves.
_MAX_SHARE = 0.25  # A subset with a larger share of the rows saves too little.
# A bound relies on a share of an old Hessian within this range. A smaller share makes
# its step too long, and some row has seldom kept a larger one.
_LEAST_KEPT, _MOST_KEPT = 1e-3, 0.7
_TAIL_STRIDE = 12  # Down a tail, every second step is so many times Newton's.


class HessianSteps(EntrywiseSteps):
    def __init__(
        self, objective: Objective, tol: float, has_exact_hessian: bool = False
    ):
        """With `has_exact_hessian`, each step forms H on all rows."""
        super().__init__(objective, tol)
        self.has_exact_hessian = has_exact_hessian
        n_rows = max(_ROWS_PER_COEFFICIENT * objective.size, _LEAST_SUBSET)
        share = 1.0 if has_exact_hessian else n_rows / objective.rows.n_rows
        if _MAX_SHARE < share < 1:  # Half the rows that are wanted still steer well.
            share /= 2
        self.hessian = HessianModel[RowQuadratic](share, _MAX_SHARE, is_kept_far=True)
        self._subset: tuple[float, Objective] | None = None  # A share, and its rows.
        self.n_steps = 0  # So many steps were taken at this strength.
        # Since H was formed, no strength took fewer steps than the least. Steps beyond
        # those are blamed on H's age, and once they cost as much as H it is renewed.
        self.n_least_steps, self.n_extra_steps = np.inf, 0.0
        self.restart(objective)

    @property
    def has_all_rows(self) -> bool:
        return self.hessian.share == 1

    @property
    def subset(self) -> Objective:
        """The loss on the rows that H is formed from."""
        if self.has_all_rows:
            return self.loss_alone
        if self._subset is None or self._subset[0] != self.hessian.share:
            rows = self.objective.rows.subset(self.hessian.share)
            self._subset = self.hessian.share, replace(self.loss_alone, rows=rows)
        return self._subset[1]

    def restart(self, objective: Objective) -> None:
        super().restart(objective)
        self.hessian.gain = np.inf
        self.n_least_steps = min(self.n_least_steps, self.n_steps)
        self.n_extra_steps += self.n_steps - self.n_least_steps
        self.n_steps = self.n_tail_steps = 0
        cost = hessian_cost_in_passes(self.objective, self.hessian.share)
        if self.n_extra_steps >= cost:
            self.hessian.form = None

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        self.start, self.n_steps = self.of_loss(point), self.n_steps + 1
        return self._by_kept_hessian(allowed) or self._by_new_hessian(allowed)

    def _by_kept_hessian(self, allowed: float) -> tuple[Array, Gap] | None:
        """θ⁺ and the gap; None if the kept H neither ends the fit nor gains quickly."""
        hessian = self.hessian
        if hessian.form is None or self.has_exact_hessian:
            return None
        step = self._solve(hessian.form)
        # This share of the subset's Hessian should just bound the gap. The factor of
        # 1.5 allows for BFGS, which that Hessian lacks.
        kept = max(1.5 * step.gain / (allowed * hessian.share + 1e-300), _LEAST_KEPT)
        if kept < _MOST_KEPT:
            gap = self._gap_by_old(kept)
            return (step.x, gap) if gap.proves(allowed) else None
        if step.is_ill_conditioned or not hessian.is_quick(step.gain):
            return None
        hessian.gain = step.gain
        return step.x, Gap()

    def _by_new_hessian(self, allowed: float) -> tuple[Array, Gap]:
        point, hessian, was_new = self.start, self.hessian, self.hessian.age <= 1
        H = RowQuadratic.of(self.subset.hessian(point.theta))
        self.n_least_steps, self.n_extra_steps = np.inf, 0.0
        hessian.keep(steering := self._steering(H))
        self.old = self.subset, point.theta, H
        step = bound = self._solve(steering)
        is_slow = was_new and QUICK * hessian.gain < step.gain < NEAR * point.value
        hessian.gain = step.gain
        if step.gain <= allowed and steering is not H:
            bound = self._solve(H)
        if not self.has_all_rows and (bound.is_singular or bound.is_ill_conditioned):
            hessian.share = 1.0
            return self._by_new_hessian(allowed)
        if bound.gain > allowed:
            if is_slow or step.gain < 0.01 * hessian.share * allowed:
                hessian.take_more_rows()  # It misses something rare.
            return step.x, Gap()
        if bound.is_solved and keeps_curvature(self.subset, point.theta, bound.x):
            return step.x, Gap(bound.gain, is_bound=True)
        if bound.gain < QUICK**3 * allowed:  # Even so short a step loses curvature.
            hessian.take_more_rows()
            if self.has_all_rows:
                return self._down_tail(step.x, bound.gain, allowed)
        return step.x, Gap(bound.gain)

    def _down_tail(self, end: Array, gain: float, allowed: float) -> tuple[Array, Gap]:
        """A row far out in a tail makes up most of H, and may hide what others gain.

        Newton's step moves its score by only 1, and the L1 term can be level along the
        tail, so that such steps never end. But H without that row bounds the gap too.
        """
        loss, theta, gap = self.objective.loss, self.start.theta, Gap(gain)
        self.n_tail_steps += 1
        # That bound is dear, so only the first, second, fourth, ... step tries it.
        if loss.has_bounded_curvature and self.n_tail_steps.bit_count() == 1:
            lesser = replace(self.loss_alone, loss=WithoutTails(loss, loss.n_outputs))
            bound = self._solve(RowQuadratic.of(lesser.hessian(theta)))
            if bound.is_solved and keeps_curvature(lesser, theta, bound.x):
                gap = Gap(bound.gain, is_bound=True)
        if self.n_tail_steps % 2 or gap.proves(allowed):
            return end, gap
        further = theta + _TAIL_STRIDE * (end - theta)
        return held_on_face(self.terms, end, further), gap

    def _gap_by_old(self, kept: float) -> Gap:
        """The bound whose H₀ is the share `kept` of the last H that was formed."""
        subset, theta, H = self.old
        bound = self._solve(H.times(kept))
        # A direction that a subset lacks may have curvature in the other rows.
        is_plain = not bound.is_ill_conditioned and (
            subset.rows is self.objective.rows or not bound.is_singular
        )
        is_bound = (
            bound.is_solved
            and is_plain
            and keeps_curvature(subset, theta, self.start.theta, bound.x, share=kept)
        )
        return Gap(bound.gain, is_bound)

    def observe(self, before: Point, after: Point, length: float) -> None:
        hessian, pairs = self.hessian, self.hessian.pairs
        is_exact = hessian.age == 0 and self.has_all_rows and not pairs
        self.is_stuck = length == 0 and is_exact
        if not hessian.outlasts(before, after, length):
            return
        if hessian.gain > NEAR * abs(self.start.value):
            pairs.clear()
        if hessian.form and pairs.add(self.start, self.of_loss(after)):
            hessian.form = hessian.form.with_secant(*pairs.latest(1)[0])

    def _steering(self, H: RowQuadratic) -> RowQuadratic:
        """H for the steps, with BFGS to make up for a subset or for Fisher scoring."""
        if self.has_all_rows and self.objective.loss.has_exact_curvature:
            self.hessian.pairs.clear()
        model = H if self.has_all_rows else H.times(1 / self.hessian.share)
        for s, y in self.hessian.pairs.latest(4):
            model = model.with_secant(s, y)
        return model

    def _solve(self, H: Quadratic) -> ActiveSet:
        return minimize_quadratic(self.objective, H, self.start, self.terms)


class QuadraticSteps(EntrywiseSteps):
    """For least squares, whose one Hessian makes the model exact everywhere."""

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.H = RowQuadratic.of(self.loss_alone.hessian(np.zeros(objective.size)))

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        gradient = self.of_loss(point).gradient
        model = ActiveSet(self.H, point.theta, gradient, self.terms)
        model.solve(self.objective.absolute_tol)
        return model.x, Gap(model.gain, model.is_solved)

    def observe(self, before: Point, after: Point, length: float) -> None:
        self.is_stuck = length == 0
