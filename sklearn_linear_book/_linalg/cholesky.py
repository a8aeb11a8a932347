"""Solving symmetric positive semidefinite systems, whatever the units of columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._data.arrays import Array
from .._runtime.threads import factorize
from .rank import GRAM_ROUNDING

# These are added to the unit diagonal in turn, until the factorisation succeeds.
_RIDGES = (0.0, *np.logspace(-13, 1, 8))


def equilibrate(A: Array) -> tuple[Array, Array]:
    """A scaled to a unit diagonal, and the scale. A zero on the diagonal stays zero."""
    scale = np.sqrt(np.maximum(A.diagonal(), 0.0))
    scale[scale < 1e-150] = 1.0
    scaled = A / scale
    scaled /= scale[:, None]
    return scaled, scale


@dataclass(frozen=True)
class Cholesky:
    """The factor L of A = LLᵀ, after A is scaled to a unit diagonal.

    A singular A gets the smallest of `_RIDGES` that makes it positive definite.
    """

    lower: Array
    scale: Array
    is_ill_conditioned: bool

    @classmethod
    def of(cls, A: Array) -> "Cholesky":
        scaled, scale = equilibrate(A)
        has_zero = not np.diagonal(A).all()
        for ridge in _RIDGES:
            scaled.flat[:: len(A) + 1] = 1.0 + ridge
            lower, failed = factorize(lapack.dpotrf, scaled.T, lower=True, clean=False)
            least_pivot = np.diagonal(lower).min() ** 2
            if not failed and least_pivot > 1e-14:
                return cls(lower, scale, bool(ridge or least_pivot < 1e-9) or has_zero)
        raise np.linalg.LinAlgError("The Hessian is not finite. Rescale the columns.")

    def solve(self, b: Array) -> Array:
        return lapack.dpotrs(self.lower, b / self.scale, lower=True)[0] / self.scale

    def whitening(self) -> Array:
        """A matrix T with TᵀAT = I."""
        inverse = np.tril(lapack.dtrtri(self.lower, lower=True)[0])
        return inverse.T / self.scale[:, None]

    def inverse(self) -> Array:
        scaled = lapack.dpotrs(self.lower, np.eye(len(self.scale)), lower=True)[0]
        return scaled / self.scale / self.scale[:, None]


def independent_columns(gram: Array, order: Array) -> Array:
    """The columns in `order` that are not spanned by the ones before them."""
    scaled, _ = equilibrate(gram[np.ix_(order, order)])
    lower = np.zeros_like(scaled)
    for j in range(len(order)):
        rest = scaled[j:, j] - lower[j:, :j] @ lower[j, :j]
        if rest[0] > GRAM_ROUNDING:
            lower[j:, j] = rest / np.sqrt(rest[0])
    return order[np.diagonal(lower) > 0]
