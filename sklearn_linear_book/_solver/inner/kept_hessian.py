"""Steps by a Hessian that is kept for as long as it serves, and corrected by L-BFGS.

The corrections make up for the Hessian's age. They also make up for what the expected
Hessian of Fisher scoring lacks, without which the steps swing or creep where the model
fits badly.
"""

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Objective, Point
from ..._runtime.fast_paths import FastPath
from ..certificate import ExactHessian, Gap
from ..inner_solver import InnerSolver, is_spare
from ..line_search import Step
from .bfgs import SecantPairs
from .cholesky import ExactSteps

# A Hessian serves while each step cuts the decrement to this share of the last one.
SLOW = 0.1
_NEAR = 1e-3  # A step that gains a smaller share of the objective hardly changes H.


class KeptHessianSteps(InnerSolver):
    """H is formed from all rows, and is kept only near the optimum."""

    name = ExactSteps.name
    has_exact_hessian = True
    patience = 0.0  # So many steps are taken on one Hessian, even if they are slow.

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.pairs, self.decrement = SecantPairs(), np.inf

    def propose(self, point: Point) -> Step | None:
        if self.inverse is not None:
            step = self.corrected_step(point)
            decrement = step.decrement
            is_slow = not 0 <= decrement <= SLOW * self.decrement
            # An old Hessian may also understate the decrement, and so seem to be done.
            is_last = decrement <= self.tol * abs(point.value)
            if not (is_slow and (is_last or len(self.pairs) >= self.patience)):
                self.decrement, self.can_improve = decrement, True
                return step
        self.renew(point.theta)
        step = self.corrected_step(point)
        self.decrement = step.decrement
        return step

    def corrected_step(self, point: Point) -> Step:
        assert self.inverse is not None
        return Step.along(point, -self.pairs.solve(self.inverse.solve, point.gradient))

    def renew(self, theta: Array) -> None:
        """Replace a Hessian that no longer serves."""
        self.can_improve = False
        self.form_exactly(theta)

    def form_exactly(self, theta: Array) -> ExactHessian:
        self.exact = self.inverse = None  # This frees their memory first.
        self.exact = ExactHessian.at(self.objective, theta)
        self.inverse = self.exact.inverse
        self.may_be_singular = self.inverse.is_singular
        if self.objective.loss.has_exact_curvature:
            self.pairs.clear()
        return self.exact

    def observe(self, before: Point, after: Point, length: float) -> None:
        is_near = before.value - after.value < _NEAR * abs(before.value)
        if not (is_near and self.pairs.add(before, after)):
            self.inverse = None
            self.pairs.clear()

    def is_all_but_optimal(self, point: Point) -> bool:
        if self.inverse is None or not FastPath.EARLY_STOP.is_on:
            return False
        step = self.pairs.solve(self.inverse.solve, point.gradient)
        return is_spare(point.gradient, step, self.tol * abs(point.value))

    def gap(self, point: Point) -> Gap:
        return self.gap_by_kept_hessian(point) or self.gap_by_new_hessian(point)

    def gap_by_kept_hessian(self, point: Point) -> Gap | None:
        """None unless the last exact Hessian ends the fit."""
        ridge, allowed = self.objective.ridge, self.allowed_gap(point)
        gap = self.exact.gap_elsewhere(point, ridge, allowed) if self.exact else None
        self.may_be_singular &= gap is None
        return gap

    def gap_by_new_hessian(self, point: Point) -> Gap:
        self.decrement = np.inf
        return self.form_exactly(point.theta).gap_here(point)


def exact_steps(objective: Objective, tol: float) -> InnerSolver:
    """The textbook's steps, unless H is only the expected Hessian, as in IRLS."""
    kind = ExactSteps if objective.loss.has_exact_curvature else KeptHessianSteps
    return kind(objective, tol)
