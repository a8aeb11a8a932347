"""Newton's method, β ← β − H⁻¹g, with a backtracking line search.

θ is β as a flat vector. g comes from `objective.py`, and H = X̂ᵀWX̂ from `hessian.py`.
`ExactSteps.propose` solves for the step, and `newton` takes it.

References
----------
* Boyd, S. and Vandenberghe, L. (2004). Convex Optimization. Cambridge University Press.
  Section 9.5.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from .._data.arrays import Array
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .certificate import Gap, gap_by_decrement
from .line_search import DescentTest, Trial, search_line

# A fit's last step leaves about this share of the allowed gap, as a rule. So a point
# that is already as close needs no further step.
SPARE = 0.01


def newton(
    point: Point, steps: "Steps", iterations: "Iterations", at_most: int | None = None
) -> tuple[Point, Stop]:
    """Iterate until the decrement is small. Only `steps.gap` can prove convergence."""
    objective, length = steps.objective, 1.0
    for _ in range(at_most or iterations.left):
        if iterations.stop:
            break
        step = steps.propose(point)  # −H⁻¹g
        # ½ gᵀH⁻¹g, half the square of Newton's decrement, estimates how far the
        # objective is above its minimum. Unlike the gradient, it is free of units.
        decrement = -0.5 * float(point.gradient @ step)
        is_close = decrement <= steps.allowed_gap(point)
        # After a step that was cut hard, the next is seldom good for its full length.
        tries_full_step = is_close or steps.is_textbook or length == 0
        first = 1.0 if tries_full_step else min(max(2 * length, 1 / 16), 1.0)
        # β ← β − t H⁻¹g
        moved, length = _line_search(objective, point, step, first, iterations.n_taken)
        steps.observe(point, moved, length)
        # A step that leaves a slope is on its way down a tail, where no gap is bounded.
        is_level = float(moved.gradient @ step) >= -0.4 * decrement or length == 0
        is_rounding = decrement <= 1e-15 * abs(point.value) + objective.resolution
        point = moved
        iterations.count(point)
        if is_close and (is_level or is_rounding):
            return point, Stop.CONVERGED
        if is_level and steps.is_all_but_optimal(point):
            return point, Stop.CONVERGED
        if steps.is_stuck or (length == 0 and not steps.can_improve):
            return point, Stop.STALLED
    return point, iterations.stop or Stop.MAX_ITER


def _line_search(
    objective: Objective, point: Point, step: Array, length: float, n_taken: int
) -> tuple[Point, float]:
    def trial_at(length: float) -> Trial:
        moved = objective.at(point.theta + length * step)
        return Trial(length, moved, moved.value, float(moved.gradient @ step))

    test = DescentTest(point.value, float(point.gradient @ step), objective.resolution)
    trial = search_line(trial_at, test, n_taken, length)
    return (trial.point, trial.length) if trial else (point, 0.0)


class Steps(ABC):
    """A way to the step −H⁻¹g, with its own bound on the gap.

    The optimum depends on g alone, so an approximate H may steer. It never ends a fit.
    """

    is_textbook = False
    can_improve = False  # whether a failed step is worth proposing anew
    is_stuck = False  # whether more steps of this kind are a waste
    may_be_singular = True  # H, as far as these steps have seen

    def __init__(self, objective: Objective, tol: float):
        self.objective, self.tol = objective, tol

    def allowed_gap(self, point: Point) -> float:
        return self.tol * abs(point.value) + self.objective.resolution

    @abstractmethod
    def propose(self, point: Point) -> Array:
        """The step at `point`."""

    def observe(self, before: Point, after: Point, length: float) -> None:  # noqa: B027
        """Learn from the step that was taken."""

    def is_all_but_optimal(self, point: Point) -> bool:
        """Whether the last step went so far that another would be a wasted pass.

        This is an estimate, so it suits only a caller that goes on to check `gap`.
        """
        return False

    @abstractmethod
    def gap(self, point: Point) -> Gap:
        """How far `point`, where the last step ended, can be above the minimum."""

    def stronger(self) -> "Steps | None":
        """Slower steps, for when these do not close the gap."""
        return None


class ExactSteps(Steps):
    """The textbook's: form H on all rows and solve by Cholesky."""

    is_textbook = True

    def propose(self, point: Point) -> Array:
        self.inverse = self.objective.inverse_hessian(point.theta)
        self.may_be_singular = self.inverse.is_singular
        self.start, self.step = point, -self.inverse.solve(point.gradient)
        return self.step

    def gap(self, point: Point) -> Gap:
        return gap_by_decrement(self.objective, self.start, self.step)


def never(point: Point) -> bool:
    return False


@dataclass
class Iterations:
    """The steps left. `report` sees each iterate, and stops the fit by True."""

    left: int
    report: Callable[[Point], bool] = never
    is_stopped: bool = False
    values: list[float] = field(default_factory=list)

    def count(self, point: Point) -> None:
        self.left -= 1
        self.values.append(point.value)
        self.is_stopped = self.report(point)

    @property
    def n_taken(self) -> int:
        return len(self.values)

    @property
    def stop(self) -> Stop | None:
        if self.is_stopped:
            return Stop.CALLBACK
        return None if self.left else Stop.MAX_ITER
