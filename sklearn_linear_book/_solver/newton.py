"""Newton's method with a line search: the one loop that every model's fit runs.

Each step minimises a quadratic model of the smooth part, plus the non-smooth penalty:

    θ⁺ = argmin_x  gᵀ(x − θ) + ½ (x − θ)ᵀH(x − θ) + P(x)

Without P, that is the textbook's β ← β − H⁻¹g. g comes from `objective.py`, and
H = X̂ᵀWX̂ from `hessian.py`. The calls come in this order:

1. An `InnerSolver` proposes θ⁺. The plainest is `ExactSteps`, in `inner/cholesky.py`.
2. `newton` moves towards θ⁺ as far as the objective falls, until it seems optimal.
3. `newton_to_proof` asks for a bound on the gap. Without one it goes on, if need be
   with a stronger inner solver.

References
----------
* Boyd, S. and Vandenberghe, L. (2004). Convex Optimization. Cambridge University Press.
  Section 9.5.
* Lee, J. D., Sun, Y. and Saunders, M. A. (2014). Proximal Newton-type methods for
  minimizing composite functions. SIAM Journal on Optimization 24, 1420–1443.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._model.objective import Point
from .._runtime.stop import Stop
from .inner_solver import InnerSolver
from .line_search import search_line

_PATIENCE = 50  # After so many steps of one inner solver, a stronger one takes over.


def newton(
    point: Point,
    inner: InnerSolver,
    iterations: "Iterations",
    at_most: int | None = None,
) -> tuple[Point, Stop]:
    """Take steps until the point seems optimal. That is an estimate, and no proof."""
    objective, length = inner.objective, 1.0
    for _ in range(at_most or iterations.left):
        if iterations.stop:
            break
        step = inner.propose(point)  # −H⁻¹g, where the penalty is smooth
        if step is None:
            return point, Stop.CONVERGED
        first = inner.first_length(step, length)
        # β ← β − t H⁻¹g
        point, length = search_line(objective, step, first, iterations.n_taken)
        inner.observe(step.start, point, length)
        iterations.count(point)
        if inner.seems_optimal(step, point, length):
            return point, Stop.CONVERGED
        if inner.is_stuck or (length == 0 and not inner.can_improve):
            return point, Stop.STALLED
    return point, iterations.stop or Stop.MAX_ITER


def newton_to_proof(
    point: Point,
    inner: InnerSolver,
    iterations: "Iterations",
    is_separated: Callable[[Point], bool],
) -> tuple[Point, Stop, InnerSolver]:
    """Iterate until a bound on the gap is within tol. Returns the last inner solver.

    `is_separated` is asked where steps gain nothing, and yet prove no minimum.
    """
    last_gap = np.inf
    while True:
        point, stop = newton(point, inner, iterations, _PATIENCE)
        is_shrinking = False
        if stop is Stop.CONVERGED:
            gap = inner.gap(point)
            if gap.proves(allowed := inner.allowed_gap(point)):
                return point, Stop.CONVERGED, inner
            is_small = gap.size <= allowed
            if is_small and not iterations.is_stopped and is_separated(point):
                stronger = inner.stronger() if inner.may_seem_level else None
                if stronger is None or iterations.stop:
                    return point, Stop.SEPARATED, inner
                point, inner = inner.point_to_hand_over(point), stronger
                continue
            is_shrinking = (is_small or gap.size < last_gap / 2) and not inner.is_stuck
            last_gap = gap.size
        if iterations.stop:
            return point, iterations.stop, inner
        if is_shrinking:
            continue
        if stronger := inner.stronger():
            point, inner, last_gap = inner.point_to_hand_over(point), stronger, np.inf
        elif stop is not Stop.MAX_ITER:
            return point, Stop.STALLED, inner


def never(point: Point) -> bool:
    return False


@dataclass
class Iterations:
    """The steps that are left. `report` sees each iterate, and True stops the fit."""

    left: int
    report: Callable[[Point], bool] = never
    is_stopped: bool = False
    values: list[float] = field(default_factory=list)  # The objective after each step.

    def count(self, point: Point) -> None:
        self.left -= 1
        self.values.append(point.value)
        self.is_stopped = self.report(point)

    @property
    def n_taken(self) -> int:
        return len(self.values)

    @property
    def stop(self) -> Stop | None:
        """Why no further step may be taken; None if one may."""
        if self.is_stopped:
            return Stop.CALLBACK
        return None if self.left else Stop.MAX_ITER
