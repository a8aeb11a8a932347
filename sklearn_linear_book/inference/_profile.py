"""The likelihood along one term, with all the others at their best.

References
----------
* Venzon, D. J. and Moolgavkar, S. H. (1988). A method for computing
  profile-likelihood-based confidence intervals. Journal of the Royal Statistical
  Society, Series C (Applied Statistics) 37, 87–94.
"""

import numpy as np
from scipy.optimize import brentq

from .._data.arrays import Array
from .._model.objective import Objective
from ._optimum import Optimum, restricted_minimum

# The distance from the optimum grows by this factor. After a longer leap, a fit could
# start where every row's probability is saturated.
_GROWTH = 1.5
_FARTHEST = 1e3  # A limit beyond this many widths is taken to be infinite.
_CERTAIN = 1e4  # A rise of this many times the critical one gives a p-value of zero.


class Profile:
    """The least objective as a function of `term`·θ, measured in widths t.

    An interval ends where the objective has risen by `unit`. A width is the distance at
    which a parabola would rise by that much, which is half of Wald's interval.
    `root` is R with RRᵀ = H⁻¹ at the optimum.
    """

    def __init__(
        self,
        objective: Objective,
        optimum: Optimum,
        root: Array,
        term: Array,
        unit: float,
    ):
        self.objective, self.optimum, self.root = objective, optimum, root
        self.term, self.unit, across = term, unit, term @ root
        self.wald = np.sqrt(2 * unit / (across @ across)) * (root @ across)
        self.width, self.visited = float(term @ self.wald), {0.0: optimum.point}

    def _start(self, theta: Array, distance: float) -> Array:
        """A start `distance` widths from θ, along the quadratic model's profile.

        If that makes thresholds cross, they all move as far as the term's own does.
        """
        start = theta + distance * self.wald
        cuts = np.flatnonzero(~self.objective.layout.is_of_X)
        if (np.diff(start[cuts]) >= 0).any():
            own = cuts[np.abs(self.term[cuts]).argmax()]
            start[cuts] = theta[cuts] + distance * self.wald[own]
        return start

    def rise(self, t: float) -> float:
        """How far the objective lies above its optimum at t widths from there."""
        best, visited = self.optimum.point, self.visited
        if t not in visited:
            known = [u for u, point in visited.items() if np.isfinite(point.value)]
            nearest = min(known, key=lambda u: abs(u - t))
            start = self._start(visited[nearest].theta, t - nearest)
            tol = 1e-10 * self.unit / (abs(best.value) + self.unit)
            visited[t] = restricted_minimum(
                self.objective, start, tol, self.optimum.free, self.term, self.root
            )
        return max(
            np.nan_to_num(visited[t].value - best.value, nan=np.inf, posinf=np.inf), 0.0
        )

    def limit(self, side: int) -> float:
        """How far the term can go to one side before the objective is up by `unit`."""

        def overshoot(t: float) -> float:  # The root makes it nearly linear in t.
            return float(np.sqrt(min(self.rise(side * t) / self.unit, 100)) - 1)

        low, high = 0.0, 1.0
        while overshoot(high) < 0:
            low, high = high, _GROWTH * high
            if high > _FARTHEST:
                return side * np.inf
        return side * self.width * brentq(overshoot, low, high, xtol=1e-8)

    def rise_after(self, move: float) -> float:
        """The rise once the term has moved that far, approached in stages.

        It is infinite if it is vast on the way, or the way leaves the link's domain.
        """
        goal, t = move / self.width, _GROWTH**2
        while t < abs(goal):
            if self.rise(np.copysign(t, goal)) > _CERTAIN * self.unit:
                return np.inf
            t *= _GROWTH**2
        return self.rise(goal)
