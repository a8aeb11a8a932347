"""The directions u with Au ≥ 0, searched within a budget.

Lawson and Hanson's least-distance programming takes the place of a linear program. Its
cost is known beforehand, and a failure to find u is itself a proof (Gordan's theorem).

References
----------
* Lawson, C. L. and Hanson, R. J. (1974). Solving Least Squares Problems. Prentice-Hall.
  Chapter 23.
"""

import numpy as np
from scipy.linalg import lstsq, null_space
from scipy.optimize import nnls

from ..._data.arrays import Array
from .budget import Budget, Undecided, require_short_call

# A smaller margin counts as zero, if the row and the direction have unit length.
NEGLIGIBLE = 1e-10
_NNLS_SLOWDOWN = 3  # Its operations take this much longer than a matrix product's.


def interior_direction(A: Array, budget: Budget) -> tuple[Array, Array]:
    """A basis B of the cone's span, and u in it that makes every row of AB positive.

    Rows that no direction in the cone moves are zero in AB.
    """
    basis = np.eye(A.shape[1])
    while True:
        length = np.linalg.norm(A, axis=1)
        A = A[length > NEGLIGIBLE]
        if not A.size:
            return basis, np.zeros(basis.shape[1])
        operations = 4 * A.size * min(A.shape) + A.shape[1] ** 3
        require_short_call(operations)
        budget.spend(_NNLS_SLOWDOWN * operations)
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
