"""Limited-memory BFGS updates, which correct an approximate H⁻¹ by the steps taken.

References
----------
* Nocedal, J. (1980). Updating quasi-Newton matrices with limited storage. Mathematics
  of Computation 35, 773–782.
"""

from collections.abc import Callable

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Point
from ..._native.lbfgs import SecantRing


class SecantPairs:
    """The latest changes s in θ, each with its change y ≈ Hs in the gradient."""

    def __init__(self) -> None:
        self._ring: SecantRing | None = None

    def __len__(self) -> int:
        return min(self._ring.n_added, len(self._ring.s)) if self._ring else 0

    def clear(self) -> None:
        if self._ring:
            self._ring.n_added = 0

    def add(self, before: Point, after: Point) -> bool:
        """False if the pair has no positive curvature, and so is left out."""
        s, y = after.theta - before.theta, after.gradient - before.gradient
        if self._ring is None or self._ring.size != len(s):
            self._ring = SecantRing(len(s))
        return self._ring.add(s, y)

    def latest(self, count: int) -> list[tuple[Array, Array]]:
        """Up to so many pairs (s, y), with the newest last."""
        if (ring := self._ring) is None:
            return []
        s, y = np.asarray(ring.s), np.asarray(ring.y)
        numbers = range(ring.n_added - min(count, len(self)), ring.n_added)
        return [(s[n % len(s)], y[n % len(s)]) for n in numbers]

    def solve(self, initial: Callable[[Array], Array], gradient: Array) -> Array:
        """H⁻¹g by the two-loop recursion. `initial` applies H₀⁻¹, and may overwrite."""
        q = gradient.astype(float)
        if not (self._ring and self._ring.n_added):
            return initial(q)
        self._ring.newest_first(q)
        r = initial(q)
        self._ring.oldest_first(r)
        return r
