"""X as a CSR array whose indices have been checked."""

from functools import reduce

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._native import sparse_rows
from .arrays import ROUNDING, Array, ArrayOrCSR, batches, float64_vector
from .dense_matrix import DenseMatrix
from .empty_columns import MOST_USED
from .matrix import Matrix

# `used_columns` first reads so many entries for each column, which is usually enough.
_FIRST_ENTRIES_PER_COLUMN = 100
_FEW_SCORES = 3  # SciPy multiplies by so many vectors faster one at a time.
_DENSE_GRAM_FROM = 0.25  # At this density BLAS forms a Gram matrix faster than a loop.
# A Gram matrix is summed over batches of so many rows, since rounding adds up over
# repeated values. Only one batch at a time is made dense.
GRAM_ROWS = 2048


class SparseMatrix(Matrix):
    """X̂β and X̂ᵀR are SciPy's. Cache misses bound them, so a kernel gains nothing."""

    is_sparse = True

    def __init__(self, values: sparse.csr_array):
        self._X, self.shape = values, values.shape
        self.dtype, self.n_stored = values.dtype, int(values.nnz)

    @staticmethod
    def suits(values: ArrayOrCSR) -> bool:
        return bool(sparse.issparse(values))

    def scores(self, beta: Array) -> Array:
        if 1 < beta.shape[1] <= _FEW_SCORES:
            z = np.array([self._X @ w for w in beta[:-1].T]).T
        else:
            z = np.asfortranarray(self._X @ beta[:-1])
        z += beta[-1]
        return z  # It is column-major, so that sums over a few classes are vectorised.

    def transposed_product(self, R: Array) -> Array:
        # An empty extra column makes room for the sums without a copy of the result.
        X, shape = self._X, (self.shape[1] + 1, self.shape[0])
        product = sparse.csc_array((X.data, X.indices, X.indptr), shape=shape) @ R
        product[-1] = np.ones(len(R), R.dtype) @ R  # `sum` is slow on few columns.
        return product

    def gram(self, weight: Array) -> Array:
        X, (n_rows, width) = self._X, self.shape
        n_pairs = np.square(np.diff(X.indptr), dtype=float).sum()
        if n_pairs > n_rows * (_DENSE_GRAM_FROM * width) ** 2:
            slices = batches(n_rows, GRAM_ROWS)
            parts = ((self.rows(rows).to_dense(), weight[rows]) for rows in slices)
            return reduce(np.add, (DenseMatrix(Z).gram(each) for Z, each in parts))
        weight, half = float64_vector(weight), np.zeros((width + 1, width + 1))
        # A batch has enough rows to repay the adding of its result.
        size = max(GRAM_ROWS, n_rows * half.size // (self.n_stored + 1))
        data, indices = (np.require(a, None, ["C", "A"]) for a in (X.data, X.indices))
        indptr = np.require(X.indptr, indices.dtype, ["C", "A"])
        for start in range(0, n_rows, size):
            part = np.zeros_like(half) if start else half
            ends, own = indptr[start : start + size + 1], weight[start : start + size]
            sparse_rows.add_half_gram(data, indices, ends, own, part)
            if start:
                half += part
        return half + half.T

    def rows(self, which: slice | Array) -> "SparseMatrix":
        X = self._X
        if not isinstance(which, slice):
            return SparseMatrix(X[which])
        # SciPy would copy a slice.
        indptr = X.indptr[which.start : which.stop + 1]
        stored = slice(indptr[0], indptr[-1])
        arrays = (X.data[stored], X.indices[stored], indptr - indptr[0])
        shape = (len(indptr) - 1, X.shape[1])
        return SparseMatrix(sparse.csr_array(arrays, shape=shape))

    def columns(self, which: Array) -> "SparseMatrix":
        return SparseMatrix(self._X[:, which])

    def plain(self) -> "SparseMatrix":
        return self

    @property
    def values(self) -> sparse.csr_array:
        return self._X

    def astype(self, dtype: DTypeLike) -> "SparseMatrix":
        if dtype == self.dtype:
            return self
        return self._with_data(self._X.data.astype(dtype))

    def shifted(self, origin: Array) -> "SparseMatrix":
        """It fills in only the columns whose origin is not zero."""
        if not origin.any():
            return self
        n_rows, columns = self.shape[0], np.flatnonzero(origin)
        # Wider indices than X has would slow every product with the result.
        is_few = n_rows * len(columns) < 2**31
        index_type = self._X.indices.dtype if is_few else np.int64
        indices = np.tile(columns.astype(index_type), n_rows)
        ends = np.arange(0, len(indices) + 1, len(columns), dtype=index_type)
        arrays = np.tile(origin[columns], n_rows), indices, ends
        X = self._X - sparse.csr_array(arrays, shape=self.shape)
        noise = ROUNDING * np.abs(origin)
        small = np.flatnonzero(np.abs(X.data) < noise.max())
        X.data[small[np.abs(X.data[small]) < noise[X.indices[small]]]] = 0.0
        return SparseMatrix(X)

    def centering_offset(self) -> Array:
        origin = np.zeros(self.shape[1])
        n_filled = np.bincount(self._X.indices, minlength=self.shape[1])
        full = np.flatnonzero(2 * n_filled >= self.shape[0])
        origin[full] = DenseMatrix(self.columns(full).to_dense()).centering_offset()
        return origin

    def mapped(self, function: np.ufunc) -> "SparseMatrix":
        return self._with_data(function(self._X.data))

    def scaled_rows(self, factor: Array) -> "SparseMatrix":
        return self._with_data(self._X.data * factor.repeat(np.diff(self._X.indptr)))

    def with_columns(self, more: Array) -> "SparseMatrix":
        return SparseMatrix(sparse.hstack([self._X, sparse.csr_array(more)], "csr"))

    def row_squares(self, weight: Array) -> Array:
        return self.mapped(np.square).values @ weight

    def column_squares(self, weight: Array) -> Array:
        return self.mapped(np.square).values.T @ weight

    def used_columns(self) -> Array:
        is_used, indices = np.zeros(self.shape[1], dtype=bool), self._X.indices
        first, rest = np.split(indices, [_FIRST_ENTRIES_PER_COLUMN * len(is_used)])
        is_used[first] = True
        if len(rest) and is_used.mean() > MOST_USED:  # No fit would drop the others.
            return np.ones_like(is_used)
        is_used[rest] = True
        return is_used

    def _with_data(self, data: Array) -> "SparseMatrix":
        arrays = (data, self._X.indices, self._X.indptr)
        return SparseMatrix(sparse.csr_array(arrays, shape=self.shape))
