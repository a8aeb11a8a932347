"""X as a NumPy array, in either order and of any strides."""

import numpy as np
from numpy.typing import DTypeLike

from .._native import dense_rows
from .arrays import (
    ROUNDING,
    Array,
    ArrayOrCSR,
    aligned,
    float64_vector,
    with_contiguous_lines,
)
from .matrix import Matrix, bordered

_CACHED_ENTRIES = 2**18  # A matrix of this size stays in the cache.
# On rows this long, a kernel gives two or three scores faster than BLAS.
_LONG_ROW = 48
_FAR_OFF = 8  # A column is shifted if its median is this many times its spread.


class DenseMatrix(Matrix):
    def __init__(self, values: Array):
        self._X, self.dtype, self.n_stored = values, values.dtype, values.size
        self.shape = values.shape[0], values.shape[1]

    @staticmethod
    def suits(values: ArrayOrCSR) -> bool:
        return isinstance(values, np.ndarray)

    def scores(self, beta: Array) -> Array:
        X, W = self._X, beta[:-1].T
        has_long_rows = X.shape[1] >= _LONG_ROW and X.flags.c_contiguous
        if has_long_rows and 1 < len(W) <= 3 and X.dtype == np.float64:
            z = dense_rows.few_scores(aligned(X), float64_vector(W)).T
        else:
            z = (W @ X.T).T
        z += beta[-1]
        return z  # It is column-major, so that sums over a few classes are vectorised.

    def transposed_product(self, R: Array) -> Array:
        X, product = self._X, np.empty((self.shape[1] + 1, R.shape[1]))
        # `@` holds the interpreter's lock if its result has at most 500 entries, which
        # stalls the other blocks' threads. `dot` does not, but it copies a strided X.
        product[:-1] = (np.dot(R.T, X) if X.flags.forc else R.T @ X).T
        product[-1] = np.ones(len(R), R.dtype) @ R  # `sum` is slow on few columns.
        return product

    def gram(self, weight: Array) -> Array:
        return bordered(self.cross_products(weight), weight @ self._X, weight.sum())

    def cross_products(self, weight: Array | None = None) -> Array:
        Z = self._X if weight is None else self._X * np.sqrt(weight)[:, None]
        return Z.T @ Z

    def rows(self, which: slice | Array) -> "DenseMatrix":
        X = self._X
        if isinstance(which, slice):
            return DenseMatrix(X[which])
        if X.size <= _CACHED_ENTRIES and X.flags.c_contiguous:
            return DenseMatrix(X.take(which, 0))
        if _suit_the_kernel(X, which):  # NumPy is slower at rows that it must fetch.
            indices = aligned(np.ascontiguousarray(which))
            return DenseMatrix(dense_rows.take_rows(X, indices))
        return DenseMatrix(X[which])

    def columns(self, which: Array) -> "DenseMatrix":
        X = self._X
        if X.flags.c_contiguous and _suit_the_kernel(X, which):
            indices = aligned(np.ascontiguousarray(which))
            return DenseMatrix(dense_rows.take_columns(X, indices))
        return DenseMatrix(X[:, which])

    def plain(self) -> "DenseMatrix":
        return self

    @property
    def values(self) -> Array:
        return self._X

    @property
    def in_place(self) -> Array:
        return self._X

    def astype(self, dtype: DTypeLike) -> "DenseMatrix":
        return self if dtype == self.dtype else DenseMatrix(self._X.astype(dtype))

    def shifted(self, origin: Array) -> "DenseMatrix":
        if not origin.any():
            return self
        X, noise = self._X - origin, ROUNDING * np.abs(origin)
        for j in self._may_be_constant(origin):
            X[np.abs(X[:, j]) < noise[j], j] = 0.0
        return DenseMatrix(X)

    def shift_only_subtracts(self, origin: Array) -> bool:
        """Whether `shifted` gives exactly X − origin, with no rounding to clear."""
        columns = self._may_be_constant(origin)
        distance = np.abs(self._X[:, columns] - origin[columns])
        return not distance[distance < ROUNDING * np.abs(origin[columns])].any()

    def _may_be_constant(self, origin: Array) -> Array:
        """The columns whose first rows equal a nonzero origin, up to rounding."""
        is_near = np.abs(self._X[:8] - origin) < ROUNDING * np.abs(origin)
        return np.flatnonzero(is_near.all(axis=0))

    def centering_offset(self) -> Array:
        # A far-off column has nearly all its entries on one side of zero, so only such
        # columns need sorting.
        X, origin = self._X, np.zeros(self.shape[1], self.dtype)
        n_above = (X > 0).sum(axis=0, dtype=np.int32)
        is_one_sided = _FAR_OFF * np.minimum(n_above, len(X) - n_above) <= len(X)
        values = np.sort(X[:, is_one_sided], axis=0)
        median = values[len(values) // 2].copy()
        values -= median
        spread = np.abs(values, out=values).mean(axis=0)
        origin[is_one_sided] = np.where(np.abs(median) > _FAR_OFF * spread, median, 0)
        return origin

    def mapped(self, function: np.ufunc) -> "DenseMatrix":
        return DenseMatrix(function(self._X))

    def scaled_rows(self, factor: Array) -> "DenseMatrix":
        return DenseMatrix(self._X * factor[:, None])

    def with_columns(self, more: Array) -> "DenseMatrix":
        return DenseMatrix(np.hstack([self._X, more]))

    def row_squares(self, weight: Array) -> Array:
        return _squares_times(self._X, weight)

    def column_squares(self, weight: Array) -> Array:
        return _squares_times(self._X.T, weight)


def _suit_the_kernel(X: Array, which: Array) -> bool:
    is_indices = which.dtype == np.intp and which.min(initial=0) >= 0
    return bool(X.dtype in (np.float64, np.float32) and is_indices and X.flags.aligned)


def _squares_times(X: Array, v: Array) -> Array:
    """(X * X) @ v, without a copy of X."""
    return dense_rows.squares_times(with_contiguous_lines(X), float64_vector(v))
