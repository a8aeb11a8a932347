"""Limited-memory BFGS updates, which correct an approximate H⁻¹ by the steps taken.

References
----------
* Nocedal, J. (1980). Updating quasi-Newton matrices with limited storage. Mathematics
  of Computation 35, 773–782.
"""

from collections import deque
from collections.abc import Callable

from ..._data.arrays import Array
from ..._model.objective import Point

_MEMORY = 20  # A fit seldom takes more steps than this on one Hessian.


class SecantPairs(deque[tuple[Array, Array]]):
    """The latest changes s in θ, each with its change y ≈ Hs in the gradient."""

    def __init__(self) -> None:
        super().__init__(maxlen=_MEMORY)

    def add(self, before: Point, after: Point) -> bool:
        """False if the pair has no positive curvature, and so is left out."""
        s, y = after.theta - before.theta, after.gradient - before.gradient
        if is_convex := bool(s @ y > 0):
            self.append((s, y))
        return is_convex

    def solve(self, initial: Callable[[Array], Array], gradient: Array) -> Array:
        """H⁻¹g by the two-loop recursion, where `initial` applies H₀⁻¹."""
        q, alphas = gradient, []
        for s, y in reversed(self):
            alphas.append(s @ q / (s @ y))
            q = q - alphas[-1] * y
        r = initial(q)
        for (s, y), alpha in zip(self, reversed(alphas), strict=True):
            r += (alpha - y @ r / (s @ y)) * s
        return r
