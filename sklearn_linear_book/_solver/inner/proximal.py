"""What the inner solvers for a non-smooth penalty share.

Each finds θ⁺ and bounds the gap at θ in one go. A fit ends on a full step, so that its
zeros and bounds are exact.
"""

from abc import abstractmethod

from ..._data.arrays import Array
from ..._model.objective import Objective, Point
from ..._model.terms import Terms
from ..certificate import Gap
from ..inner_solver import InnerSolver
from ..line_search import Step


class ProximalSteps(InnerSolver):
    name = "proximal-newton"
    can_improve = tries_full_step = True
    finest_tol = 0.0  # The least tol that its bound can reach in float64.

    @abstractmethod
    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        """θ⁺, and the gap at `point`. A gap that is above `allowed` may be left out."""

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, max(tol, self.finest_tol))
        self.is_after_full_step, self.gap_at_start = False, Gap()

    def restart(self, objective: Objective) -> None:
        super().restart(objective)
        self.is_after_full_step = False

    def propose(self, point: Point) -> Step | None:
        if self.is_after_full_step and point.value <= self.objective.absolute_tol:
            self.gap_at_start = Gap(point.value, True)  # No objective is below zero.
            return None
        allowed = self.allowed_gap(point)
        end, gap = self.minimize_model(point, allowed)
        self.gap_at_start = gap
        # One more step by an exact Hessian squares the error, which is worth its cost.
        if (
            gap.proves(allowed)
            and self.is_after_full_step
            and not self.has_exact_hessian
        ):
            return None
        return Step.to(point, end)

    def seems_optimal(self, step: Step, after: Point, length: float) -> bool:
        gap, self.is_after_full_step = self.gap_at_start, length == 1
        is_small = gap.size <= self.allowed_gap(after)
        return is_small and (length in (0, 1) or not gap.is_bound)

    def gap(self, point: Point) -> Gap:
        """A step only descends, so the gap at its start bounds that at its end."""
        return self.gap_at_start


class EntrywiseSteps(ProximalSteps):
    """For a penalty that is a sum over single weights.

    These solvers keep a model of the loss alone, which serves every strength. So they
    take the ridge out of the gradient, and put it with the other `Terms`.
    """

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.loss_alone = objective.without_penalty()

    @property
    def terms(self) -> Terms:
        return self.objective.flat_terms

    def of_loss(self, point: Point) -> Point:
        """The same point of `loss_alone`."""
        theta, gradient = point.theta, point.gradient
        if self.objective.has_ridge:
            gradient = gradient - self.terms.l2 * theta
        return Point(theta, max(point.value - self.terms.value(theta), 0.0), gradient)
