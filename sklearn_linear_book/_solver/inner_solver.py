"""What Newton's loop asks of the solver of its quadratic model.

The optimum depends on the gradient alone. So a Hessian that is stale, sampled or
rounded may steer the steps. Only `gap` ends a fit, and it must give a true bound.
"""

from abc import ABC, abstractmethod

from .._data.arrays import Array
from .._model.hessian import InverseHessian
from .._model.objective import Objective, Point
from .certificate import ExactHessian, Gap
from .line_search import Step

# A fit's last step usually leaves about this share of the allowed gap. So a point that
# is already as close needs no further step.
SPARE = 0.01
# A step has levelled out if the slope at its end is at most this share of the
# decrement. Down a tail of the loss it keeps 2 / e of it.
_LEVEL_SLOPE = 0.4


class InnerSolver(ABC):
    """A way to the step, with its own bound on the gap.

    The defaults are those of a smooth objective. `ProximalSteps` has the others.
    """

    name: str  # The estimator gives that of the last inner solver as `solver_`.
    has_exact_hessian = False  # Whether H is formed from all rows, in float64.
    can_improve = False  # Whether a step that failed is worth proposing anew.
    tries_full_step = False  # Whether every line search starts at the length 1.
    is_stuck = False  # Whether more steps of this kind would be a waste.
    may_be_singular = True  # False once H has been seen to be definite.
    may_seem_level = False  # Whether its steps can stop gaining halfway down a tail.
    exact: ExactHessian | None = None  # It may also bound a later fit to these rows.

    def __init__(self, objective: Objective, tol: float):
        self.objective, self.tol = objective, tol

    @property
    def inverse(self) -> InverseHessian | None:
        """An H⁻¹ that a similar fit can start from."""
        return None

    def allowed_gap(self, point: Point) -> float:
        """How far `point` may be above the minimum, if the fit is to end there."""
        return self.tol * abs(point.value) + self.objective.absolute_tol

    @abstractmethod
    def propose(self, point: Point) -> Step | None:
        """The step from `point`; None if its gap should be checked without a step."""

    @abstractmethod
    def gap(self, point: Point) -> Gap:
        """How far `point`, where the last step ended, can be above the minimum."""

    def observe(self, before: Point, after: Point, length: float) -> None:  # noqa: B027
        """Learn from a step, of which the share `length` was taken."""

    def point_to_hand_over(self, point: Point) -> Point:
        """Where a stronger solver starts, once this one has come to `point`."""
        return point

    def stronger(self) -> "InnerSolver | None":
        """A slower solver, for when this one does not close the gap."""
        return None

    def restart(self, objective: Objective) -> None:
        """Prepare for the same loss and rows under another strength of the penalty."""
        self.objective, self.is_stuck = objective, False

    def start_with(self, inverse: InverseHessian) -> None:  # noqa: B027
        """Take the H⁻¹ of a similar problem, if this solver has a use for it."""

    def first_length(self, step: Step, last_length: float) -> float:
        """The share of the step that the line search tries first.

        After an approximate step was cut hard, the next is seldom good in full.
        """
        is_trusted = self.tries_full_step or self.has_exact_hessian
        if is_trusted or last_length == 0 or self._is_close(step):
            return 1.0
        return min(max(2 * last_length, 1 / 16), 1.0)

    def seems_optimal(self, step: Step, after: Point, length: float) -> bool:
        """Whether it is time to ask for `gap`."""
        start, decrement = step.start, step.decrement
        # A step that leaves a slope is on its way down a tail, where no gap is bounded.
        slope = float(after.gradient @ step.direction)
        is_level = slope >= -_LEVEL_SLOPE * decrement or length == 0
        rounding = 1e-15 * abs(start.value) + self.objective.absolute_tol
        if self._is_close(step) and (is_level or decrement <= rounding):
            return True
        return is_level and self.is_all_but_optimal(after)

    def is_all_but_optimal(self, point: Point) -> bool:
        """Whether another step would be a wasted pass, by an estimate of the gap."""
        return False

    def _is_close(self, step: Step) -> bool:
        return step.decrement <= self.allowed_gap(step.start)


def is_spare(gradient: Array, inverse_times_gradient: Array, allowed: float) -> bool:
    """Whether ½ gᵀH⁻¹g is as small as a fit's last step would leave it."""
    return 0 <= 0.5 * float(gradient @ inverse_times_gradient) <= SPARE * allowed
