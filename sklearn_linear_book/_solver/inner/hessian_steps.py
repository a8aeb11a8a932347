"""Proximal steps by a Hessian that is formed from sums over rows.

A Hessian is kept, and corrected by BFGS, while it makes quick progress. The gap is at
most the fall of the quadratic model of any H₀ ⪯ H. So the Hessian of a subset of the
rows bounds it, and so does an old one, times the share of its curvature that every row
has kept.
"""

from dataclasses import replace

import numpy as np

from ..._data.arrays import Array
from ..._model.losses import WithoutTails
from ..._model.objective import Objective, Point
from ..certificate import Gap, keeps_curvature
from ..cost import hessian_cost_in_passes
from .active_set import ActiveSet, minimize_quadratic
from .bfgs import SecantPairs
from .proximal import EntrywiseSteps
from .quadratic import Quadratic, RowQuadratic

# With a subset of so many rows for each coefficient, a step cuts the gap a hundredfold.
_ROWS_PER_COEFFICIENT = 400
_LEAST_SUBSET = 5000  # On fewer rows, H costs less than the steps that it saves.
_MAX_SHARE = 0.25  # A subset with a larger share of the rows saves too little.
_QUICK = 0.1  # A kept Hessian must cut the gain to this share in each step.
_NEAR = 1e-3  # A step that gains a smaller share of the loss hardly changes H.
# A bound relies on a share of an old Hessian within this range. A smaller share makes
# its step too long, and some row has seldom kept a larger one.
_LEAST_KEPT, _MOST_KEPT = 1e-3, 0.7
_SHORT_STEP = 0.25  # A step that is cut below this length discredits its Hessian.
_TAIL_STRIDE = 12  # Down a tail, every second step is so many times Newton's.


class HessianSteps(EntrywiseSteps):
    def __init__(
        self, objective: Objective, tol: float, has_exact_hessian: bool = False
    ):
        """With `has_exact_hessian`, each step forms H on all rows."""
        super().__init__(objective, tol)
        self.has_exact_hessian, self.pairs = has_exact_hessian, SecantPairs()
        n_rows = max(_ROWS_PER_COEFFICIENT * objective.size, _LEAST_SUBSET)
        share = 1.0 if has_exact_hessian else n_rows / objective.rows.n_rows
        self.share, self.subset = 1.0, self.loss_alone
        # Half the rows that are wanted still steer well enough.
        self._take_subset(share if share <= _MAX_SHARE else share / 2)
        self.model: RowQuadratic | None = None  # This is the kept Hessian, with BFGS.
        self.is_new = False  # Whether the last step formed it.
        self.n_steps = 0  # So many steps were taken at this strength.
        # Since H was formed, no strength took fewer steps than the least. Steps beyond
        # those are blamed on H's age, and once they cost as much as H it is renewed.
        self.n_least_steps, self.n_extra_steps = np.inf, 0.0
        self.restart(objective)

    @property
    def has_all_rows(self) -> bool:
        return self.share == 1

    def restart(self, objective: Objective) -> None:
        super().restart(objective)
        self.gain = np.inf  # The last step's model fell by this much.
        self.n_least_steps = min(self.n_least_steps, self.n_steps)
        self.n_extra_steps += self.n_steps - self.n_least_steps
        self.n_steps = self.n_tail_steps = 0
        if self.n_extra_steps >= hessian_cost_in_passes(self.objective, self.share):
            self.model = None

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        self.start, self.n_steps = self.of_loss(point), self.n_steps + 1
        return self._by_kept_hessian(allowed) or self._by_new_hessian(allowed)

    def _by_kept_hessian(self, allowed: float) -> tuple[Array, Gap] | None:
        """None if it neither ends the fit nor makes quick progress."""
        if self.model is None or self.has_exact_hessian:
            return None
        step = self._solve(self.model)
        # This share of the subset's Hessian should just bound the gap. The factor of
        # 1.5 allows for BFGS, which that Hessian lacks.
        kept = max(1.5 * step.gain / (allowed * self.share + 1e-300), _LEAST_KEPT)
        if kept < _MOST_KEPT:
            gap = self._gap_by_old(kept)
            if not (gap.is_bound and gap.size <= allowed):
                return None
        elif step.gain <= _QUICK * self.gain and not step.is_ill_conditioned:
            self.gain, gap = step.gain, Gap()
        else:
            return None
        self.is_new = False
        return step.x, gap

    def _by_new_hessian(self, allowed: float) -> tuple[Array, Gap]:
        point, was_new = self.start, self.is_new
        H = RowQuadratic.of(self.subset.hessian(point.theta))
        self.is_new, self.n_least_steps, self.n_extra_steps = True, np.inf, 0.0
        self.model, self.old = self._steering(H), (self.subset, point.theta, H)
        step = bound = self._solve(self.model)
        is_slow = was_new and _QUICK * self.gain < step.gain < _NEAR * point.value
        self.gain = step.gain
        if step.gain <= allowed and self.model is not H:
            bound = self._solve(H)
        if not self.has_all_rows and (bound.is_singular or bound.is_ill_conditioned):
            self._take_subset(1.0)
            return self._by_new_hessian(allowed)
        if bound.gain > allowed:
            if is_slow or step.gain < 0.01 * self.share * allowed:
                self._take_subset(4 * self.share)  # It misses something rare.
            return step.x, Gap()
        if bound.is_solved and keeps_curvature(self.subset, point.theta, bound.x):
            return step.x, Gap(bound.gain, is_bound=True)
        if bound.gain < _QUICK**3 * allowed:  # Even so short a step loses curvature.
            self._take_subset(4 * self.share)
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
        if self.n_tail_steps % 2 or (gap.is_bound and gap.size <= allowed):
            return end, gap
        further = theta + _TAIL_STRIDE * (end - theta)
        within = further.clip(*self.terms.face_limits(np.sign(end)))
        return np.where(self.terms.is_inside(end), within, end), gap

    def _gap_by_old(self, kept: float) -> Gap:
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
        if length < _SHORT_STEP or self.model is None:
            was_exact = self.is_new and self.has_all_rows and not self.pairs
            self.is_stuck = length == 0 and was_exact
            self._take_subset(4 * self.share if self.is_new else self.share)
            self.model = None
            self.pairs.clear()
            return
        if self.gain > _NEAR * abs(self.start.value):
            self.pairs.clear()
        if self.pairs.add(self.start, self.of_loss(after)):
            self.model = self.model.with_secant(*self.pairs.latest(1)[0])

    def _steering(self, H: RowQuadratic) -> RowQuadratic:
        """BFGS makes up what the H of a subset, or of Fisher scoring, lacks."""
        if self.has_all_rows and self.objective.loss.has_exact_curvature:
            self.pairs.clear()
        model = H if self.has_all_rows else H.times(1 / self.share)
        for s, y in self.pairs.latest(4):
            model = model.with_secant(s, y)
        return model

    def _solve(self, H: Quadratic) -> ActiveSet:
        return minimize_quadratic(self.objective, H, self.start, self.terms)

    def _take_subset(self, share: float) -> None:
        share = share if share <= _MAX_SHARE else 1.0
        if share != self.share:
            rows = self.objective.rows
            rows = rows if share == 1 else rows.subset(share)
            self.share, self.subset = share, replace(self.loss_alone, rows=rows)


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
