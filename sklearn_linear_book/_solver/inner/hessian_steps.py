"""Proximal steps by a Hessian that is formed from sums over rows.

A Hessian is kept, and corrected by BFGS, while it makes quick progress. The gap is at
most the fall of the quadratic model of any H₀ ⪯ H. So the Hessian of a subset of the
rows bounds it, and so does an old one, times the share of its curvature that every row
has kept.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.arrays import Array
from ..._model.hessian import Hessian
from ..._model.losses import WithoutTails
from ..._model.objective import Objective, Point
from ..._model.terms import Terms
from ..._runtime.limits import require_side
from ..certificate import Gap, keeps_curvature
from ..cost import hessian_cost_in_passes
from .active_set import ActiveSet, Quadratic
from .bfgs import SecantPairs
from .proximal import EntrywiseSteps

_ROWS_PER_COEFFICIENT = 400  # of the subset; a step then cuts the gap a hundredfold
_LEAST_SUBSET = 5000  # rows; on fewer, H costs less than the steps that it saves
_MAX_SHARE = 0.25  # a larger subset saves too little
_SLOW = 0.1  # a gain that falls by less in a step calls for a new Hessian
_NEAR = 1e-3  # a step that gains a smaller share of the loss hardly changes H
_LEAST_KEPT = 1e-3  # a bound by a smaller share of H₀ would take too long a step
_MOST_KEPT = 0.7  # some row has lost more than this leaves, as a rule
_SAFETY = 1.5  # on the gain by the corrected H, which is not quite that by H₀
_SHORT_STEP = 0.25  # a step that is cut below this length discredits its Hessian


class HessianSteps(EntrywiseSteps):
    def __init__(
        self, objective: Objective, tol: float, has_exact_hessian: bool = False
    ):
        """With `has_exact_hessian`, each step forms H on all rows."""
        super().__init__(objective, tol)
        n_rows = max(_ROWS_PER_COEFFICIENT * objective.size, _LEAST_SUBSET)
        share = 1.0 if has_exact_hessian else n_rows / objective.rows.n_rows
        # Half the rows that are wanted still steer well enough.
        self._take_subset(share if share <= _MAX_SHARE else share / 2)
        self.has_exact_hessian, self.pairs = has_exact_hessian, SecantPairs()
        self.model: Quadratic | None = None
        self.gain = np.inf  # by the model of the last step
        self.is_first_step = True  # for this penalty
        # The last first step s, its change y in the gradient, and the model's y − Hs.
        self.miss: tuple[Array, Array, Array] | None = None
        self.is_new = False  # the Hessian of the last step
        self.n_extra_steps = 0  # beyond one for each penalty, since H was formed

    @property
    def is_exact(self) -> bool:
        return self.share == 1

    def restart(self, objective: Objective) -> None:
        super().restart(objective)
        self.gain, self.is_first_step = np.inf, True
        if self.n_extra_steps >= hessian_cost_in_passes(self.objective, self.share):
            self.model = None

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        self.start = self.of_loss(point)
        return self._minimize(self.start, self.terms, allowed)

    def _minimize(
        self, point: Point, terms: Terms, allowed: float
    ) -> tuple[Array, Gap]:
        was_new, self.is_new = self.is_new, False
        if self.model is not None and not self.has_exact_hessian:
            old = self._solve(self.model, point, terms)
            # The least share of the old H that bounds the gap, with room to spare.
            kept = max(
                _SAFETY * old.gain / (allowed * self.share + 1e-300), _LEAST_KEPT
            )
            gap = self._gap_by_old(point, terms, kept) if kept < _MOST_KEPT else Gap()
            if gap.is_bound and gap.size <= allowed:
                return old.x, gap
            is_quick = old.gain <= _SLOW * self.gain and not old.is_ill_conditioned
            if is_quick and kept >= _MOST_KEPT:
                self.n_extra_steps += np.isfinite(self.gain)
                self.gain = old.gain
                return self._bent(old.x, point, terms), Gap()
        H = quadratic_at(self.subset, point.theta)
        self.is_new, self.n_extra_steps = True, 0
        self.model, self.old = self._steering(H), (self.subset, point.theta, H)
        new = self._solve(self.model, point, terms)
        is_slow = was_new and _SLOW * self.gain < new.gain < _NEAR * point.value
        self.gain = new.gain
        bound = new
        if new.gain <= allowed and self.model is not H:
            bound = self._solve(H, point, terms)
        if not self.is_exact and (bound.is_singular or bound.is_ill_conditioned):
            self._take_subset(1.0)
            self.model = None
            return self._minimize(point, terms, allowed)
        if bound.gain > allowed:
            if is_slow or new.gain < 0.01 * self.share * allowed:
                self._take_subset(4 * self.share)  # it misses something rare
            return self._bent(new.x, point, terms), Gap()
        is_bound = bound.is_solved and keeps_curvature(
            self.subset, point.theta, bound.x
        )
        if not is_bound and bound.gain < _SLOW**3 * allowed:  # a row is in a tail
            self._take_subset(4 * self.share)
            if self.is_exact:
                return new.x, self._gap_without_tails(point, terms, bound.gain)
        return new.x, Gap(bound.gain, is_bound)

    def _bent(self, end: Array, point: Point, terms: Terms) -> Array:
        """The step, corrected for the change in H along it.

        On a path, each strength's first step is much like the last one's. So the model
        will miss the new gradient by about as much as it did then. Where a pass is
        cheap, the path starts from a prediction instead.
        """
        if self.miss is None or self.model is None or not self.is_first_step:
            return end
        s, y, miss = self.miss
        growth = (end - point.theta) @ y / (s @ y)
        if not 0.5 < growth < 2:
            return end
        bent = Point(point.theta, point.value, point.gradient + growth**2 * miss)
        return self._solve(self.model, bent, terms).x

    def _gap_without_tails(self, point: Point, terms: Terms, estimate: float) -> Gap:
        """The L1 term can be level along a tail, and the steps down it never end."""
        loss = self.objective.loss
        if not loss.has_bounded_curvature:
            return Gap(estimate)
        lesser = replace(self.loss_alone, loss=WithoutTails(loss, loss.n_outputs))
        bound = self._solve(quadratic_at(lesser, point.theta), point, terms)
        if bound.is_solved and keeps_curvature(lesser, point.theta, bound.x):
            return Gap(bound.gain, is_bound=True)
        return Gap(estimate)

    def _gap_by_old(self, point: Point, terms: Terms, kept: float) -> Gap:
        subset, theta, H = self.old
        bound = self._solve(H.times(kept), point, terms)
        is_plain = not bound.is_ill_conditioned and (
            subset.rows is self.objective.rows or not bound.is_singular
        )
        ends = (point.theta, bound.x)
        is_bound = (
            bound.is_solved
            and is_plain
            and keeps_curvature(subset, theta, *ends, share=kept)
        )
        return Gap(bound.gain, is_bound)

    def observe(self, before: Point, after: Point, length: float) -> None:
        was_first_step, self.is_first_step = self.is_first_step, False
        if length < _SHORT_STEP or self.model is None:
            self.is_stuck = (
                length == 0 and self.is_new and self.is_exact and not self.pairs
            )
            self._take_subset(4 * self.share if self.is_new else self.share)
            self.model = None
            self.pairs.clear()
            return
        before, after = self.start, self.of_loss(after)
        if self.gain > _NEAR * abs(before.value):
            self.pairs.clear()
        if self.pairs.add(before, after):
            s, y = self.pairs.latest(1)[0]
            if was_first_step and not self.objective.rows.keeps_blocks:
                self.miss = s.copy(), y.copy(), y - self.model.matrix @ s
            self.model = _bfgs_update(self.model, s, y)

    def _steering(self, H: Quadratic) -> Quadratic:
        """BFGS makes up what the H of a subset, or of Fisher scoring, lacks."""
        if self.is_exact and self.objective.loss.has_exact_curvature:
            self.pairs.clear()
        model = H if self.is_exact else H.times(1 / self.share)
        for s, y in self.pairs.latest(4):
            model = _bfgs_update(model, s, y)
        return model

    def _solve(self, H: Quadratic, point: Point, terms: Terms) -> ActiveSet:
        return minimize_quadratic(self.objective, H, point, terms)

    def _take_subset(self, share: float) -> None:
        share = share if share <= _MAX_SHARE else 1.0
        if share != getattr(self, "share", None):
            self.share = share
            rows = self.objective.rows
            self.subset = replace(
                self.loss_alone, rows=rows if share == 1 else rows.subset(share)
            )


class QuadraticSteps(EntrywiseSteps):
    """For least squares, whose one Hessian makes the model exact everywhere."""

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.H = quadratic_at(self.loss_alone, np.zeros(objective.size))

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        gradient = self.of_loss(point).gradient
        model = ActiveSet(self.H, point.theta, gradient, self.terms)
        model.solve(self.objective.absolute_tol)
        return model.x, Gap(model.gain, model.is_solved)

    def observe(self, before: Point, after: Point, length: float) -> None:
        self.is_stuck = length == 0


def minimize_quadratic(
    objective: Objective, H: Quadratic, point: Point, terms: Terms
) -> ActiveSet:
    rounding = objective.absolute_tol + 1e-15 * point.value
    if not objective.layout.has_shift:
        return ActiveSet(H, point.theta, point.gradient, terms).solve(rounding)
    # Adding to all classes' scores changes nothing, so hold one class still. A bound on
    # one side only is then lifted, since such a shift can meet it afterwards.
    n_outputs = objective.layout.n_outputs
    largest = np.diagonal(H.matrix)[-n_outputs:].argmax()
    can_shift = terms.is_unpenalised & (np.isinf(terms.lower) | np.isinf(terms.upper))
    is_held = can_shift & (np.arange(len(H.matrix)) % n_outputs == largest)
    bounds = np.where(can_shift, [[-np.inf], [np.inf]], [terms.lower, terms.upper])
    lower, upper = np.where(is_held, point.theta, bounds)
    held = replace(terms, lower=lower, upper=upper)
    model = ActiveSet(H, point.theta, point.gradient, held).solve(rounding)
    excess = (model.x - terms.clip(model.x)).reshape(-1, n_outputs)
    shift = excess.min(axis=1).clip(max=0) + excess.max(axis=1).clip(min=0)
    model.x = terms.clip(model.x - shift.repeat(n_outputs))
    return model


def quadratic_at(loss: Objective, theta: Array) -> Quadratic:
    return quadratic_of(loss.hessian(theta))


def quadratic_of(hessian: Hessian) -> Quadratic:
    every = np.ones(hessian.layout.shape, dtype=bool)
    require_side(every.size, "The Hessian", "Use a stronger L1 penalty.")
    matrix = hessian.of_loss().reshape(every.size, -1)
    diagonal = np.diagonal(matrix)
    coarseness = hessian.coarseness(diagonal[-every.shape[1] :], diagonal, every)
    return Quadratic(matrix, partial(hessian.free_products, every), coarseness)


def _bfgs_update(H: Quadratic, s: Array, y: Array) -> Quadratic:
    Hs = H.matrix @ s
    size = (np.abs(s) @ np.sqrt(np.abs(np.diagonal(H.matrix)))) ** 2
    # Elsewhere the pair is rounding, or the loss is far from quadratic.
    if not (s @ Hs > 1e-8 * size and 0.01 < (s @ y) / (s @ Hs) < 100):
        return H
    pair = np.array([y / np.sqrt(s @ y), Hs / np.sqrt(s @ Hs)])
    return H.plus(pair.T * [1, -1], pair)
