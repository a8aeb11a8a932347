"""The textbook's step: form H from all rows, and solve H d = −g by Cholesky."""

from ..._model.objective import Point
from ..certificate import Gap, gap_by_decrement
from ..inner_solver import InnerSolver
from ..line_search import Step


class ExactSteps(InnerSolver):
    name = "cholesky"
    has_exact_hessian = True

    def propose(self, point: Point) -> Step:
        inverse = self.objective.inverse_hessian(point.theta)
        self.may_be_singular = inverse.is_singular
        self.step = Step.along(point, -inverse.solve(point.gradient))  # −H⁻¹g
        return self.step

    def gap(self, point: Point) -> Gap:
        return gap_by_decrement(self.objective, self.step)
