"""X as a CSR array whose indices have been checked."""

from functools import reduce

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import gen_batches

from .arrays import ROUNDING, Array, ArrayOrCSR
from .dense_matrix import DenseMatrix
from .empty_columns import MOST_USED
from .matrix import Matrix, bordered

_FIRST_ENTRIES_PER_COLUMN = 100  # So many tell, as a rule, that most columns are used.
_DENSE_GRAM_FROM = 0.05  # At this density BLAS forms a Gram matrix faster than SciPy.
_DENSE_GRAM_ROWS = 2048  # So many rows at a time are made dense for it.


class SparseMatrix(Matrix):
    is_sparse = True

    def __init__(self, values: sparse.csr_array):
        self._X, self.shape = values, values.shape
        self.dtype, self.n_stored = values.dtype, int(values.nnz)

    @staticmethod
    def suits(values: ArrayOrCSR) -> bool:
        return bool(sparse.issparse(values))

    def scores(self, beta: Array) -> Array:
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
        return bordered(self.cross_products(weight), weight @ self._X, weight.sum())

    def cross_products(self, weight: Array | None = None) -> Array:
        Z = self if weight is None else self.scaled_rows(np.sqrt(weight))
        if Z.n_stored < _DENSE_GRAM_FROM * Z.shape[0] * Z.shape[1]:
            return (Z.values.T @ Z.values).toarray()
        batches = gen_batches(Z.shape[0], _DENSE_GRAM_ROWS)
        parts = (Z.rows(batch).to_dense() for batch in batches)
        return reduce(np.add, (part.T @ part for part in parts))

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
        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        X = self._X - ones @ sparse.csr_array(origin[None, :])
        X.data[np.abs(X.data) < ROUNDING * np.abs(origin)[X.indices]] = 0.0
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
