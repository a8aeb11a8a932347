"""Steps by a Hessian that is kept for as long as it serves, and corrected by L-BFGS.

The corrections make up for the Hessian's age. They also make up for what the expected
Hessian of Fisher scoring lacks, without which the steps swing or creep where the model
fits badly.
"""

import numpy as np

from ..._data.arrays import Array
from ..._model.hessian import InverseHessian
from ..._model.objective import Objective, Point
from ..._runtime.fast_paths import FastPath
from ..certificate import ExactHessian, Gap
from ..inner_solver import InnerSolver, is_spare
from ..line_search import Step
from .cholesky import ExactSteps
from .hessian_model import HessianModel


class KeptHessianSteps(InnerSolver):
    """H is formed from all rows, and is kept only near the optimum."""

    name = ExactSteps.name
    has_exact_hessian = True
    patience = 0.0  # So many steps are taken on one Hessian, even if they are slow.

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.hessian = HessianModel[InverseHessian]()

    @property
    def inverse(self) -> InverseHessian | None:
        return self.hessian.form

    def propose(self, point: Point) -> Step | None:
        hessian = self.hessian
        if hessian.form is not None:
            step = self.corrected_step(point)
            # An old Hessian may also understate the decrement, and so seem to be done.
            is_last = step.decrement <= self.tol * abs(point.value)
            is_young = len(hessian.pairs) < self.patience and not is_last
            if is_young or hessian.is_quick(step.decrement):
                hessian.gain, self.can_improve = step.decrement, True
                return step
        self.renew(point.theta)
        step = self.corrected_step(point)
        hessian.gain = step.decrement
        return step

    def corrected_step(self, point: Point) -> Step:
        assert self.inverse is not None
        solved = self.hessian.pairs.solve(self.inverse.solve, point.gradient)
        return Step.along(point, -solved)

    def renew(self, theta: Array) -> None:
        """Replace a Hessian that no longer serves."""
        self.can_improve = False
        self.form_exactly(theta)

    def form_exactly(self, theta: Array) -> ExactHessian:
        self.exact = self.hessian.form = None  # This frees their memory first.
        self.exact = ExactHessian.at(self.objective, theta)
        self.hessian.keep(self.exact.inverse)
        self.may_be_singular = self.exact.inverse.is_singular
        if self.objective.loss.has_exact_curvature:
            self.hessian.pairs.clear()
        return self.exact

    def observe(self, before: Point, after: Point, length: float) -> None:
        if self.hessian.outlasts(before, after, length):
            self.hessian.pairs.add(before, after)

    def is_all_but_optimal(self, point: Point) -> bool:
        if self.inverse is None or not FastPath.EARLY_STOP.is_on:
            return False
        solved = -self.corrected_step(point).direction
        return is_spare(point.gradient, solved, self.tol * abs(point.value))

    def gap(self, point: Point) -> Gap:
        return self.gap_by_kept_hessian(point) or self.gap_by_new_hessian(point)

    def gap_by_kept_hessian(self, point: Point) -> Gap | None:
        """None unless the last exact Hessian ends the fit."""
        ridge, allowed = self.objective.ridge, self.allowed_gap(point)
        gap = self.exact.gap_elsewhere(point, ridge, allowed) if self.exact else None
        self.may_be_singular &= gap is None
        return gap

    def gap_by_new_hessian(self, point: Point) -> Gap:
        self.hessian.gain = np.inf
        return self.form_exactly(point.theta).gap_here(point)


def exact_steps(objective: Objective, tol: float) -> InnerSolver:
    """The textbook's steps, unless H is only the expected Hessian, as in IRLS."""
    kind = ExactSteps if objective.loss.has_exact_curvature else KeptHessianSteps
    return kind(objective, tol)
