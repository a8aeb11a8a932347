"""How much of a step to take: halve it until the objective falls.

This is the only guard against a long step. Levenberg's damping of H saves no time.

References
----------
* Armijo, L. (1966). Minimization of functions having Lipschitz continuous first partial
  derivatives. Pacific Journal of Mathematics 16, 1–3.
* Hager, W. W. and Zhang, H. (2005). A new conjugate gradient method with guaranteed
  descent and an efficient line search. SIAM Journal on Optimization 16, 170–192.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isfinite

import numpy as np

from .._data.arrays import Array
from .._model.objective import Objective, Point

ARMIJO = 1e-4  # A step must deliver this share of the predicted decrease.
_VALUE_NOISE = 1e-7  # This share of the objective is lost where large scores cancel.
_MAX_HALVINGS = 60
_USUAL_STEPS = 10  # A fit that takes more steps searches for the minimum along each.
_LEVEL = 0.1  # That search ends where the slope has fallen to this share.
_MAX_BISECTIONS = 25


@dataclass(frozen=True)
class Step:
    """From θ to θ⁺. Both the difference and θ⁺ are kept, as either rounds the other.

    A full step must land exactly on θ⁺, whose zeros and bounds are exact.
    """

    start: Point
    direction: Array
    end: Array

    @classmethod
    def along(cls, start: Point, direction: Array) -> "Step":
        return cls(start, direction, start.theta + direction)

    @classmethod
    def to(cls, start: Point, end: Array) -> "Step":
        return cls(start, end - start.theta, end)

    @property
    def decrement(self) -> float:
        """½ gᵀH⁻¹g for the step −H⁻¹g, which is half of Newton's decrement squared.

        It estimates how far the objective is above its minimum. Unlike the length of
        the gradient, it does not depend on the units of the columns.
        """
        return -0.5 * float(self.start.gradient @ self.direction)


@dataclass(frozen=True)
class Trial:
    length: float  # This is a share of the full step.
    point: Point
    slope_at: Callable[[Point], float]

    @cached_property
    def slope(self) -> float:
        """The derivative in `length`. It is lazy, as a gradient may take a pass."""
        return self.slope_at(self.point)

    @property
    def value(self) -> float:
        return self.point.value


@dataclass(frozen=True)
class DescentTest:
    """Armijo's rule; Hager and Zhang's test of the slope where noise hides the fall."""

    value: float
    slope: float
    absolute_tol: float
    # If the slopes are upper bounds on the true ones, any negative one shows a descent.
    is_slope_a_bound: bool

    @property
    def is_in_noise(self) -> bool:
        return -self.slope <= _VALUE_NOISE * abs(self.value)

    def accepts(self, trial: Trial) -> bool:
        rise, size = trial.value - self.value, abs(self.value)
        rounding = 1e-14 * size + self.absolute_tol
        descends = rise <= ARMIJO * trial.length * self.slope + rounding
        if descends and self.is_slope_a_bound:
            return isfinite(trial.value)
        # A slope that is still negative after the full step shows a descent. A short
        # step must also level it, or noise could accept steps that go nowhere.
        is_any_fall_enough = self.is_slope_a_bound or trial.length == 1
        slope = max(trial.slope, 0.0) if is_any_fall_enough else abs(trial.slope)
        is_noise = self.is_in_noise and rise <= _VALUE_NOISE * size
        is_finite = isfinite(trial.value + trial.slope)
        return is_finite and (descends or (is_noise and slope <= -0.5 * self.slope))


def search_line(
    objective: Objective, step: Step, length: float, n_steps_taken: int
) -> tuple[Point, float]:
    """The new point, and the share of the step that leads there: 0 if none descends.

    A non-smooth penalty has no slope, so its chord stands in. That lies above the
    penalty, and thus overstates the objective along the step.
    """
    start, is_smooth = step.start, objective.penalty.is_smooth
    if not step.direction.any():
        return start, 1.0
    chord = objective.non_smooth_at(step.end) - objective.non_smooth_at(start.theta)

    def slope_at(point: Point) -> float:
        return float(point.gradient @ step.direction) + chord

    def trial_at(length: float) -> Trial:
        theta = step.end
        if length != 1:
            theta = start.theta + length * step.direction
            theta = theta if is_smooth else objective.clip(theta)
        return Trial(length, objective.at(theta), slope_at)

    test = DescentTest(
        start.value, slope_at(start), objective.absolute_tol, not is_smooth
    )
    with np.errstate(all="ignore"):
        for n_halvings in range(_MAX_HALVINGS):
            trial = trial_at(length)
            if n_halvings and np.array_equal(trial.point.theta, start.theta):
                break  # The step has rounded away, and would be taken again for ever.
            if test.accepts(trial):
                is_crawling = n_steps_taken >= _USUAL_STEPS and not test.is_in_noise
                if is_crawling and (n_halvings or trial.slope > 0):
                    trial = _bisect(trial_at, test.slope, trial)
                return trial.point, trial.length
            length /= 2
    return start, 0.0


def _bisect(
    trial_at: Callable[[float], Trial], first_slope: float, best: Trial
) -> Trial:
    """Find the minimum along a step that was too long.

    A row with huge values has no curvature until a step nearly misclassifies it, and
    its loss then rises like a wall. Halving stops short of the wall, which leaves that
    row out of the next Hessian too, so that step after step runs into the same wall.
    """
    low, high = (best.length, 2 * best.length) if best.slope < 0 else (0, best.length)
    for _ in range(_MAX_BISECTIONS):
        if abs(best.slope) <= -_LEVEL * first_slope:
            break
        trial = trial_at((low + high) / 2)
        is_finite = isfinite(trial.value + trial.slope)
        if is_finite and trial.slope < 0:
            low = trial.length
        else:
            high = trial.length
        if is_finite and trial.value < best.value:
            best = trial
    return best
