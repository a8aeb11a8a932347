"""The RBF kernel, as one matrix product and one exponential.

With z = √(2γ / ln 2) x, log₂ κ(a, b) = z_a·z_b − ½ ‖z_a‖² − ½ ‖z_b‖². That cancels on a
column of very wide range, which is subtracted directly instead.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from .._data.arrays import Array, ArrayOrCSR, dense, largest_by_column
from .._data.matrix import Matrix
from .._data.storage import as_matrix
from .._native.kernel_rows import rbf_from_products

_DENSE_FROM = 0.05  # With this share of entries stored, BLAS beats a sparse product.


def has_wide_range(B: ArrayOrCSR, gamma: float) -> Array:
    """For each column, whether γ x² is so large that it costs the kernel digits."""
    return largest_by_column(B) > 100 / np.sqrt(gamma)


def transposed(B: ArrayOrCSR) -> ArrayOrCSR:
    """Bᵀ, in the format that `product` reads quickest."""
    return B.T.tocsr() if sparse.issparse(B) else B.T


def product(A: ArrayOrCSR, B: ArrayOrCSR, out: Array | None = None) -> Array:
    """AB, dense and with contiguous rows."""
    if not (sparse.issparse(A) or sparse.issparse(B)):
        return np.matmul(A, B, out=out)
    values = safe_sparse_dot(A, B, dense_output=True)
    if out is None:
        return np.ascontiguousarray(values)
    out[:] = values
    return out


@dataclass(frozen=True)
class RBFRows:
    """Rows prepared for the formula above."""

    gamma: float
    z: Matrix
    half_squares: Array  # ½ ‖z‖² for each row.
    wide: Array  # The columns of wide range, as they were given.

    @classmethod
    def of(
        cls, X: ArrayOrCSR, gamma: float, is_wide: Array, may_shift: bool = False
    ) -> "RBFRows":
        """Prepare the rows of X.

        Set `may_shift` only if they will be compared with no rows but each other. Dense
        rows are then centred, which keeps more digits.
        """
        narrow = as_matrix(X[:, np.flatnonzero(~is_wide)] if is_wide.any() else X)
        factor = np.sqrt(2 * gamma / np.log(2))
        if narrow.is_sparse and narrow.n_stored <= _DENSE_FROM * np.prod(narrow.shape):
            z = narrow.values * factor
        else:
            z = np.ascontiguousarray(narrow.to_dense() * factor)
            if may_shift:
                z -= z.mean(axis=0)
        wide = dense(X[:, np.flatnonzero(is_wide)])
        return cls(gamma, as_matrix(z), 0.5 * row_norms(z, squared=True), wide)

    def __getitem__(self, rows: Array | slice) -> "RBFRows":
        z = self.z.rows(rows)
        return RBFRows(self.gamma, z, self.half_squares[rows], self.wide[rows])

    def in_float32(self) -> "RBFRows":
        z, half_squares = (
            self.z.astype(np.float32),
            self.half_squares.astype(np.float32),
        )
        return RBFRows(self.gamma, z, half_squares, self.wide)

    def float32_error(self) -> Array:
        """For each row a, a bound on the error of any κ(a, b) in float32.

        In natural units the exponent is off by at most ½ (‖a‖ + ‖b‖)² times the
        rounding of its terms, and κ is at most exp(−½ (‖a‖ − ‖b‖)²). The polynomial in
        ‖a‖ bounds their product for every b. The exponential adds a few roundings.
        """
        if self.wide.size:
            return np.full(len(self.wide), np.inf)
        z, norm = self.z, np.sqrt(2 * np.log(2) * self.half_squares)
        n_terms = np.diff(z.values.indptr) if z.is_sparse else z.shape[1]
        return 2.0**-24 * ((n_terms + 5) * (2 * norm**2 + 1.5 * norm + 0.6) + 8)

    def as_columns(self) -> Callable[["RBFRows", Array | None], Array]:
        """A function of other rows A and of `out` that gives κ(A, these rows)."""
        right = transposed(self.z.values)

        def kernel(A: RBFRows, out: Array | None) -> Array:
            out = product(A.z.values, right, out)
            if self.wide.size:
                out -= self.gamma / np.log(2) * cdist(A.wide, self.wide, "sqeuclidean")
            rbf_from_products(out, A.half_squares, self.half_squares)
            return out

        return kernel
