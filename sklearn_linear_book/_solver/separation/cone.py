"""The directions u with Au ≥ 0, searched within a time limit.

Lawson and Hanson's least-distance programming takes the place of a linear program. Its
cost is known beforehand, and a failure to find u is itself a proof (Gordan's theorem).

References
----------
* Lawson, C. L. and Hanson, R. J. (1974). Solving Least Squares Problems. Prentice-Hall.
  Chapter 23.
"""

from dataclasses import dataclass
from time import monotonic

import numpy as np
from scipy.linalg import lstsq, null_space
from scipy.optimize import nnls

from ..._data.arrays import Array

NEGLIGIBLE = 1e-10  # a margin, for a row and a direction of unit length
_FLOPS = 2e9  # a second, on a slow core
_LONGEST_CALL = 3.0  # seconds, during which Ctrl-C goes unseen


class Undecided(Exception):
    """The search has given up; the message says why."""


@dataclass(frozen=True)
class Deadline:
    time: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(monotonic() + seconds)

    def check(self, flops: float = 0.0) -> None:
        """Give up unless there is time for one call of that size."""
        if flops / _FLOPS > min(self.time - monotonic(), _LONGEST_CALL):
            raise Undecided("it ran out of time")


def interior_direction(A: Array, deadline: Deadline) -> tuple[Array, Array]:
    """A basis B of the cone's span, and u in it that makes every row of AB positive.

    Rows that no direction in the cone moves are zero in AB.
    """
    basis = np.eye(A.shape[1])
    while True:
        length = np.linalg.norm(A, axis=1)
        A = A[length > NEGLIGIBLE]
        if not A.size:
            return basis, np.zeros(basis.shape[1])
        deadline.check(4 * A.size * min(A.shape) + A.shape[1] ** 3)
        unit = A / length[length > NEGLIGIBLE, None]
        weight, distance = _nearest_to_origin(unit)
        active = unit[weight > 1e-9 * weight.max()]
        u = lstsq(active, np.ones(len(active)), cond=1e-9)[0]
        if (unit @ u).min() > 0.5:
            return basis, u
        if distance > 1e-6:
            raise Undecided("its problem is too ill-conditioned")
        # Some rows add up to zero, so none of them can be positive.
        rest = null_space(active, rcond=1e-9)
        basis, A = basis @ rest, A @ rest


def _nearest_to_origin(A: Array) -> tuple[Array, float]:
    """The rows' weights in the point of their convex hull that is nearest to zero."""
    target = np.append(np.zeros(A.shape[1]), 1.0)
    try:
        return nnls(np.vstack([A.T, np.ones(len(A))]), target)
    except RuntimeError as error:
        raise Undecided("its solver did not converge") from error
