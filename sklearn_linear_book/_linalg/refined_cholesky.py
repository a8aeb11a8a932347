"""A Cholesky factorisation that keeps the digits which forming XᵀDX loses.

Two columns that agree to eight digits make XᵀDX singular in float64, though X itself
tells them apart. Pivoted Cholesky finds such weak directions V, and the data then give
(XV)ᵀD(XV), in which nothing cancels. This is CholeskyQR2, on the weak directions alone.

References
----------
* Fukaya, T., Nakatsukasa, Y., Yanagisawa, Y. and Yamamoto, Y. (2014). CholeskyQR2: a
  simple and communication-avoiding algorithm for computing a tall-skinny QR
  factorization on a large-scale parallel system. 5th Workshop on Latest Advances in
  Scalable Algorithms for Large-Scale Systems, 31–38.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack, qr

from .._data.arrays import Array
from .._runtime.threads import factorize
from .cholesky import equilibrate
from .rank import column_rounding, last_involved

# A function that computes AV and VᵀAV from the data, for given directions V.
Products: TypeAlias = Callable[[Array], tuple[Array, Array]]

# A pivot below this share of the largest has lost half of float64's digits.
_WEAK_PIVOT = 1e-8
# If a projection cuts a squared length below this share of what it was, the subtraction
# has lost digits, and the length is computed again from the data.
_CANCELLATION = 1e-2
_MAX_PROJECTIONS = 4


def with_ridge(products: Products, l2: Array) -> Products:
    """The products of A + diag(l2)."""

    def ridged(V: Array) -> tuple[Array, Array]:
        AV, gram = products(V)
        return AV + l2[:, None] * V, gram + (V.T * l2) @ V

    return ridged


@dataclass(frozen=True)
class RefinedCholesky:
    """A positive semidefinite A, split into strong, weak and null directions.

    Strong columns are those that a plain factorisation resolves. Every field but
    `scale` refers to A after it is scaled to a unit diagonal.
    """

    scale: Array
    pivots: Array  # A set of independent columns, with the strong ones first.
    lower: Array  # LLᵀ equals A on the strong columns.
    weak: Array  # Directions V with VᵀAV = I, A-orthogonal to the strong columns.
    null: Array  # Directions along which A is no larger than its rounding.
    rounding: Array  # Each column's rounding error, as a share of its length.
    is_plain: bool = False  # Whether all columns are strong, and in their own order.

    @classmethod
    def of(
        cls,
        A: Array,
        products: Products,
        coarseness: Array | float = 1.0,
        weak_pivot: float = _WEAK_PIVOT,
        is_float32: Array | bool = False,
        known_null: Array | None = None,
    ) -> "RefinedCholesky":
        """Factorise A, and call `products` for the directions that it cannot resolve.

        `column_rounding` explains `coarseness` and `is_float32`. `known_null` has
        independent columns along which A is zero. If they account for all that it
        cannot resolve, the data are not read.
        """
        scaled, scale = equilibrate(A)
        rounding = column_rounding(coarseness * np.ones(len(A)), is_float32)
        weak = np.empty((len(A), 0))
        if not len(A):
            return cls(scale, np.arange(0), scaled, weak, weak, rounding)
        lower, failed = factorize(lapack.dpotrf, scaled.T, lower=True)
        if not failed:
            norm = lapack.dlange("1", scaled.T)
            # LAPACK's reciprocal condition number, in the 1-norm, understates the least
            # pivot. Hence the margin.
            if lapack.dpocon(lower, norm, "L")[0] > 1e-3 * weak_pivot:
                return cls(scale, np.arange(len(A)), lower, weak, weak, rounding, True)

        strong, lower, V = _pivoted_cholesky(scaled, weak_pivot)
        rest = np.setdiff1d(np.arange(len(A)), strong)
        is_empty = np.diagonal(scaled)[rest] < 0.5
        empty, V, rest = V[:, is_empty], V[:, ~is_empty], rest[~is_empty]
        if known_null is not None and known_null.shape[1] == len(rest):
            V, rest = known_null * scale[:, None], rest[:0]
        pivots = strong
        while len(rest):
            # Scale each direction so that its rounding error has a length of 1.
            V /= np.linalg.norm(rounding[:, None] * V, axis=0)
            for _ in range(_MAX_PROJECTIONS):
                # Subtract from V its projection on the strong and weak directions so
                # far.
                AV, before = products(V / scale[:, None])
                AV /= scale[:, None]
                along_strong, along_weak = _solve_lower(lower, AV[strong]), weak.T @ AV
                V[strong] -= _solve_lower(lower, along_strong, transposed=True)
                V -= weak @ along_weak
                removed = along_strong.T @ along_strong + along_weak.T @ along_weak
                gram = before - removed
                # The projection's own error must not pass for a weak direction.
                left = np.diagonal(gram)
                if not ((left > 1) & (left < _CANCELLATION * before.diagonal())).any():
                    break
            least = max(weak_pivot * np.diagonal(gram).max(), 1.0)
            kept, root, weaker = _pivoted_cholesky(gram, least)
            if not len(kept):
                break
            weak = np.hstack([weak, _solve_lower(root, V[:, kept].T).T])
            pivots, rest = np.append(pivots, rest[kept]), np.delete(rest, kept)
            V = V @ weaker
        return cls(scale, pivots, lower, weak, np.hstack([empty, V]), rounding)

    @property
    def is_singular(self) -> bool:
        return bool(self.null.size)

    def solve(self, b: Array) -> Array:
        """A solution of A x = b."""
        if self.is_plain:
            return lapack.dpotrs(self.lower, b / self.scale, lower=True)[0] / self.scale
        b, strong = b / self.scale, self.pivots[: len(self.lower)]
        x = self.weak @ (b @ self.weak)
        if len(strong):
            x[strong] += lapack.dpotrs(self.lower, b[strong], lower=True)[0]
        return x / self.scale

    def whitening(self) -> Array:
        """A matrix T with TᵀAT = I, which has as many columns as A's rank."""
        n_strong = len(self.lower)
        strong = np.zeros((len(self.scale), n_strong))
        strong[self.pivots[:n_strong]] = _solve_lower(self.lower, np.eye(n_strong)).T
        return np.hstack([strong, self.weak]) / self.scale[:, None]

    def root(self) -> Array:
        """A square R with RᵀR = A: it undoes the whitening, and is zero on `null`."""
        T = self.whitening() * self.scale[:, None]
        basis = np.hstack([T, self.null])
        length = np.linalg.norm(basis, axis=0)
        root = np.linalg.inv((basis / length).T).T / length[:, None]
        root[T.shape[1] :] = 0.0
        return root * self.scale

    def orthonormal_null(self) -> Array:
        """A basis of the null space, in the units in which A has a unit diagonal."""
        return qr(self.null, mode="economic")[0] if self.is_singular else self.null

    def null_uncertainty(self) -> Array:
        """How far rounding can move each row of `orthonormal_null`.

        It is large for columns that are nearly equal, since their difference is almost
        a null direction itself.
        """
        whitening = self.whitening() * self.scale[:, None]
        noise = np.linalg.norm(self.rounding[:, None] * self.orthonormal_null())
        uncertainty = noise * np.linalg.norm(whitening, axis=1)
        # An orthonormal basis has a row longer than this cap, so at least one column is
        # always found to be involved.
        return uncertainty.clip(1e-7, 0.5 / np.sqrt(len(self.scale) + 1))

    def dependent_columns(self, order: Array) -> Array:
        """The columns that earlier ones span. `order` must list all columns."""
        return last_involved(self.orthonormal_null(), self.null_uncertainty(), order)


def _pivoted_cholesky(A: Array, least_pivot: float) -> tuple[Array, Array, Array]:
    """Factorise A until no pivot is above `least_pivot`.

    Returns the pivot columns, their factor, and a direction for each other column: that
    column minus its least-squares fit by the pivot columns.
    """
    factor, order, rank, _ = factorize(lapack.dpstrf, A.T, tol=least_pivot, lower=True)
    order -= 1
    # LAPACK accepts the first pivot even if it is below the tolerance.
    rank *= np.diagonal(A).max() > least_pivot
    lower = np.asfortranarray(np.tril(factor[:rank, :rank]))
    others = rank + np.argsort(order[rank:])
    residuals = np.zeros((len(A), len(others)))
    residuals[order[others], np.arange(len(others))] = 1.0
    residuals[order[:rank]] = -_solve_lower(
        lower, factor[others, :rank].T, transposed=True
    )
    return order[:rank], lower, residuals


def _solve_lower(lower: Array, B: Array, transposed: bool = False) -> Array:
    if not B.size:
        return B
    return lapack.dtrtrs(lower, B, lower=True, trans=transposed)[0]
