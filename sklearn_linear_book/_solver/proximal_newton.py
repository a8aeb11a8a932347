"""Proximal Newton: minimise a quadratic model of the loss plus the exact penalty,

    θ⁺ = argmin_x  gᵀ(x − θ) + ½ (x − θ)ᵀH(x − θ) + P(x),

and search along θ⁺ − θ. A fit ends on a full step, so its zeros and bounds are exact.
Here an `Objective` is the loss alone, and `Terms` are P.

References
----------
* Lee, J. D., Sun, Y. and Saunders, M. A. (2014). Proximal Newton-type methods for
  minimizing composite functions. SIAM Journal on Optimization 24, 1420–1443.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from .._data.arrays import Array
from .._model.objective import Objective, Point
from .._model.penalty import Terms
from .._runtime.stop import Stop
from .certificate import Gap
from .line_search import DescentTest, Trial, search_line
from .newton import Iterations


def proximal_newton(
    point: Point,
    terms: Terms,
    steps: "ProximalSteps",
    tol: float,
    iterations: Iterations,
    is_separated: Callable[[Point], bool],
) -> tuple[Point, Stop]:
    """Iterate until the gap is bounded, or the steps make no more progress."""
    objective, length = steps.objective, 0.0
    steps.restart()
    while not iterations.stop:
        value = point.value + terms.value(point.theta)
        allowed = max(tol, steps.finest_tol) * abs(value) + objective.resolution
        if length == 1 and value <= objective.resolution:  # no objective is below 0
            return point, Stop.SEPARATED if is_separated(point) else Stop.CONVERGED
        target, gap = steps.propose(point, terms, allowed)
        is_small = gap.size <= allowed
        is_proven = is_small and gap.is_bound
        if is_proven and length == 1 and not steps.is_textbook:
            return point, Stop.CONVERGED
        if is_small and not is_proven and length and is_separated(point):
            return point, Stop.SEPARATED
        moved, length = _line_search(
            objective, terms, point, target, iterations.n_taken
        )
        steps.observe(point, moved, length)
        point = moved
        iterations.count(point)
        if is_proven and (length in (0, 1) or iterations.stop):
            return point, Stop.CONVERGED
        if steps.is_stuck:
            return point, iterations.stop or Stop.STALLED
    return point, iterations.stop


def _line_search(
    objective: Objective, terms: Terms, point: Point, target: Array, n_taken: int
) -> tuple[Point, float]:
    """As for a smooth objective, with the penalty's chord in place of its slope."""
    step, penalty = target - point.theta, terms.value(point.theta)
    if not step.any():
        return point, 1.0
    value, chord = point.value + penalty, terms.value(target) - penalty

    def trial_at(length: float) -> Trial:
        theta = target if length == 1 else terms.clip(point.theta + length * step)
        moved = objective.at(theta)
        slope = float(moved.gradient @ step) + chord
        return Trial(length, moved, moved.value + terms.value(theta), slope)

    slope = float(point.gradient @ step) + chord
    # The chord lies above the penalty, so a slope that stays negative is a descent.
    test = DescentTest(value, slope, objective.resolution, is_slope_a_bound=True)
    trial = search_line(trial_at, test, n_taken)
    return (trial.point, trial.length) if trial else (point, 0.0)


class ProximalSteps(ABC):
    """A way to θ⁺, with its own bound on the gap."""

    is_textbook = False  # whether a step squares the error, and so one more is worth it
    is_stuck = False  # whether more steps of this kind are a waste
    finest_tol = 0.0  # that its bound can reach in float64

    def __init__(self, objective: Objective):
        self.objective = objective

    @abstractmethod
    def restart(self) -> None:
        """Prepare for another penalty."""

    @abstractmethod
    def propose(self, point: Point, terms: Terms, allowed: float) -> tuple[Array, Gap]:
        """θ⁺; and the gap at `point`, wherever that may be as small as `allowed`."""

    @abstractmethod
    def observe(self, before: Point, after: Point, length: float) -> None:
        """Learn from the step that was taken."""

    def stronger(self) -> "ProximalSteps | None":
        """Slower steps, for when these are stuck."""
        return None
