"""The textbook's step: form H from all rows, and solve H d = −g by Cholesky."""

from ..._model.objective import Objective, Point
from ..certificate import Gap, gap_by_decrement
from ..inner_solver import InnerSolver
from ..line_search import Step
from .bfgs import SecantPairs

_NEAR = 1e-3  # A step that gains a smaller share of the objective hardly changes H.


class ExactSteps(InnerSolver):
    name = "cholesky"
    has_exact_hessian = True

    def propose(self, point: Point) -> Step:
        inverse = self.objective.inverse_hessian(point.theta)
        self.solve, self.may_be_singular = inverse.solve, inverse.is_singular
        self.step = Step.along(point, -inverse.solve(point.gradient))  # −H⁻¹g
        return self.step

    def gap(self, point: Point) -> Gap:
        return gap_by_decrement(self.objective, self.step)


class ScoringSteps(ExactSteps):
    """Fisher scoring: H is the expected Hessian, as IRLS takes it.

    Near the optimum, BFGS updates make up what that lacks. Without them, the steps
    swing or creep where the model fits badly.
    """

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.pairs = SecantPairs()

    def propose(self, point: Point) -> Step:
        super().propose(point)
        return Step.along(point, -self.pairs.solve(self.solve, point.gradient))

    def observe(self, before: Point, after: Point, length: float) -> None:
        is_near = before.value - after.value < _NEAR * abs(before.value)
        if not (is_near and self.pairs.add(before, after)):
            self.pairs.clear()


def exact_steps(objective: Objective, tol: float) -> InnerSolver:
    kind = ExactSteps if objective.loss.has_exact_curvature else ScoringSteps
    return kind(objective, tol)
