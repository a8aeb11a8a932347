"""How much of a step to take: halve it until the objective falls.

References
----------
* Armijo, L. (1966). Minimization of functions having Lipschitz continuous first partial
  derivatives. Pacific Journal of Mathematics 16, 1–3.
* Hager, W. W. and Zhang, H. (2005). A new conjugate gradient method with guaranteed
  descent and an efficient line search. SIAM Journal on Optimization 16, 170–192.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._model.objective import Point

ARMIJO = 1e-4  # A step must deliver this share of the predicted decrease.
_VALUE_NOISE = 1e-7  # This share of the objective is lost where large scores cancel.
_MAX_HALVINGS = 60
_USUAL_STEPS = 10  # A fit that takes more steps searches for the minimum along each.
_LEVEL = 0.1  # That search ends where the slope has fallen to this share.
_MAX_BISECTIONS = 25


@dataclass(frozen=True)
class Trial:
    length: float  # as a share of the full step
    point: Point
    value: float
    slope: float  # along the full step


@dataclass(frozen=True)
class DescentTest:
    """Armijo's rule; Hager and Zhang's test of the slope where noise hides the fall."""

    value: float
    slope: float  # along the full step
    resolution: float
    is_slope_a_bound: bool = False  # from above, so that any negative one is a descent

    @property
    def is_in_noise(self) -> bool:
        return -self.slope <= _VALUE_NOISE * abs(self.value)

    def accepts(self, trial: Trial) -> bool:
        rise, size = trial.value - self.value, abs(self.value)
        rounding = 1e-14 * size + self.resolution
        descends = rise <= ARMIJO * trial.length * self.slope + rounding
        # A slope that is still negative after the full step shows a descent. A short
        # step must also level it, or noise could accept steps that go nowhere.
        is_any_fall_enough = self.is_slope_a_bound or trial.length == 1
        slope = max(trial.slope, 0.0) if is_any_fall_enough else abs(trial.slope)
        is_noise = self.is_in_noise and rise <= _VALUE_NOISE * size
        is_finite = bool(np.isfinite(trial.value + trial.slope))
        return is_finite and (descends or (is_noise and slope <= -0.5 * self.slope))


def search_line(
    trial_at: Callable[[float], Trial],
    test: DescentTest,
    n_steps_taken: int,
    length: float = 1.0,
) -> Trial | None:
    """None if no length descends."""
    with np.errstate(all="ignore"):
        for n_halvings in range(_MAX_HALVINGS):
            if test.accepts(trial := trial_at(length)):
                is_crawling = n_steps_taken >= _USUAL_STEPS and not test.is_in_noise
                if is_crawling and (n_halvings or trial.slope > 0):
                    return _bisect(trial_at, test.slope, trial)
                return trial
            length /= 2
    return None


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
        is_finite = np.isfinite(trial.value + trial.slope)
        if is_finite and trial.slope < 0:
            low = trial.length
        else:
            high = trial.length
        if is_finite and trial.value < best.value:
            best = trial
    return best
