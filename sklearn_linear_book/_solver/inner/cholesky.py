"""Fisher scoring: Newton's method with the expected Hessian, as IRLS takes it."""

from ..._data.arrays import Array
from ..._model.deviance import DevianceLoss
from ..._model.objective import Objective, Point
from ..newton import ExactSteps, Steps
from .bfgs import SecantPairs

_NEAR = 1e-3  # a step that gains a smaller share hardly changes H


class ScoringSteps(ExactSteps):
    """Near the optimum, BFGS makes up what the expected H lacks.

    Without that, the steps swing or creep where the model fits badly.
    """

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.pairs = SecantPairs()

    def propose(self, point: Point) -> Array:
        super().propose(point)
        return -self.pairs.solve(self.inverse.solve, point.gradient)

    def observe(self, before: Point, after: Point, length: float) -> None:
        is_near = before.value - after.value < _NEAR * abs(before.value)
        if not (is_near and self.pairs.add(before, after)):
            self.pairs.clear()


def exact_steps(objective: Objective, tol: float) -> Steps:
    is_expected = type(objective.loss) is DevianceLoss
    return (ScoringSteps if is_expected else ExactSteps)(objective, tol)
