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
from ..._native import two_loops

_MEMORY = 32  # A fit seldom takes more steps than this on one Hessian.


class SecantPairs:
    """The latest changes s in θ, each with its change y ≈ Hs in the gradient."""

    def __init__(self) -> None:
        self._s = self._y = np.empty((_MEMORY, 0))
        self._products, self._alphas = np.empty((2, _MEMORY))
        self._n_added = 0

    def __len__(self) -> int:
        return min(self._n_added, _MEMORY)

    def clear(self) -> None:
        self._n_added = 0

    def add(self, before: Point, after: Point) -> bool:
        """False if the pair has no positive curvature, and so is left out."""
        s, y = after.theta - before.theta, after.gradient - before.gradient
        if not (product := s.dot(y)) > 0:
            return False
        if self._s.shape[1] != len(s):
            self._s, self._y = np.empty((2, _MEMORY, len(s)))
        row = self._n_added % _MEMORY
        self._s[row], self._y[row], self._products[row] = s, y, product
        self._n_added += 1
        return True

    def latest(self, count: int) -> list[tuple[Array, Array]]:
        """Up to so many pairs (s, y), with the newest last."""
        numbers = range(self._n_added - min(count, len(self)), self._n_added)
        return [(self._s[n % _MEMORY], self._y[n % _MEMORY]) for n in numbers]

    def solve(self, initial: Callable[[Array], Array], gradient: Array) -> Array:
        """H⁻¹g by the two-loop recursion. `initial` applies H₀⁻¹, and may overwrite."""
        pairs = self._s, self._y, self._products, self._n_added, self._alphas
        q = gradient.astype(float)
        two_loops.newest_first(*pairs, q)
        r = initial(q)
        two_loops.oldest_first(*pairs, r)
        return r
