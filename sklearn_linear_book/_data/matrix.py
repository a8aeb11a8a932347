"""The few operations that differ between a dense and a CSR matrix.

X̂ stands for X with a last column of ones. That column is never stored.
"""

from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches

from .._native import dense_rows

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an ndarray or a CSR matrix

ROUNDING = 4 * np.finfo(np.float64).eps  # of a value made by a few operations


def is_dask(values: Any) -> bool:
    return type(values).__module__.partition(".")[0] == "dask"


def is_pydata_sparse(values: Any) -> bool:
    return hasattr(values, "to_scipy_sparse")


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def aligned(X: Matrix) -> Matrix:
    """Arrays off a network seldom are, and NumPy then copies them for each product."""
    return X if sparse.issparse(X) or X.flags.aligned else X.copy("K")


def with_contiguous_lines(X: Array) -> Array:
    """X itself if it is aligned, and contiguous along one axis; else such a copy."""
    return X if X.flags.aligned and X.itemsize in X.strides else X.copy("K")


def float64_vector(values: Array) -> Array:
    """As a kernel reads it: contiguous and aligned."""
    return aligned(np.ascontiguousarray(values, np.float64))


def is_row_major(X: Matrix) -> bool:
    return isinstance(X, np.ndarray) and X.flags.c_contiguous


def take_rows(X: Matrix, rows: slice | Array) -> Matrix:
    """X[rows]. NumPy is slower at scattered rows, and SciPy at a slice."""
    if isinstance(rows, np.ndarray) and _suit_the_kernel(X, rows):
        return dense_rows.take_rows(X, aligned(np.ascontiguousarray(rows)))
    if not (sparse.issparse(X) and isinstance(rows, slice)):
        return X[rows]
    indptr = X.indptr[rows.start : rows.stop + 1]
    stored = slice(indptr[0], indptr[-1])
    arrays = (X.data[stored], X.indices[stored], indptr - indptr[0])
    return sparse.csr_array(arrays, shape=(len(indptr) - 1, X.shape[1]))


def _suit_the_kernel(X: Matrix, rows: Array) -> bool:
    is_float = isinstance(X, np.ndarray) and X.dtype in (np.float64, np.float32)
    is_indices = rows.dtype == np.intp and rows.min(initial=0) >= 0
    return bool(is_float and is_indices and X.ndim == 2 and X.flags.aligned)


def n_stored(X: Matrix) -> int:
    return int(X.nnz if sparse.issparse(X) else X.size)


def n_bytes(X: Matrix) -> int:
    return int(X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


def squared(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array((X.data**2, X.indices, X.indptr), shape=X.shape)
    return X * X


def squares_times(X: Matrix, v: Array) -> Array:
    """(X * X) @ v, without a copy of a dense X."""
    if sparse.issparse(X):
        return type(X)((X.data**2, X.indices, X.indptr), shape=X.shape) @ v
    return dense_rows.squares_times(with_contiguous_lines(X), float64_vector(v))


def signs(X: Matrix) -> Matrix:
    return X.sign() if sparse.issparse(X) else np.sign(X)


def sum_of_squares(X: Matrix) -> float:
    if not (sparse.issparse(X) or X.flags.forc):  # `ravel` would copy it
        return float(squares_times(X, np.ones(X.shape[1])).sum())
    values = X.data if sparse.issparse(X) else X.ravel("K")
    return float(values @ values)


def scale_rows(X: Matrix, factor: Array) -> Matrix:
    if sparse.issparse(X):
        data = X.data * np.repeat(factor, np.diff(X.indptr))
        return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
    return X * factor[:, None]


def shift_columns(X: Matrix, origin: Array) -> Matrix:
    """X − origin. A sparse X fills in only the columns whose origin is not zero.

    A column that is constant up to rounding, like a sum of shares, becomes zero.
    """
    if not origin.any():
        return X
    noise = ROUNDING * np.abs(origin)
    if sparse.issparse(X):
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        X = X - ones @ sparse.csr_array(origin[None, :])
        X.data[np.abs(X.data) < noise[X.indices]] = 0.0
        return X
    X, may_be_constant = X - origin, _starts_at_origin(X, origin)
    for j in np.flatnonzero(may_be_constant):
        X[np.abs(X[:, j]) < noise[j], j] = 0.0
    return X


def _starts_at_origin(X: Array, origin: Array) -> Array:
    """Which columns equal a nonzero origin in their first rows, up to rounding."""
    return (np.abs(X[:8] - origin) < ROUNDING * np.abs(origin)).all(axis=0)


def shift_only_subtracts(X: Array, origin: Array) -> bool:
    """Whether `shift_columns` gives exactly X − origin, with no rounding to clear."""
    columns = np.flatnonzero(_starts_at_origin(X, origin))
    distance = np.abs(X[:, columns] - origin[columns])
    return not distance[distance < ROUNDING * np.abs(origin[columns])].any()


def centering_offset(X: Matrix) -> Array:
    """The median of each column that lies far from zero for its spread; else zero.

    Sums of products lose digits on such a column (a timestamp, say) unless it is
    shifted first. A constant column shifts to exact zeros, and a column that is
    mostly zeros stays as it is.
    """
    origin = np.zeros(X.shape[1])
    columns: Any = slice(None)
    if sparse.issparse(X):
        filled = np.bincount(X.indices, minlength=X.shape[1])
        columns = np.flatnonzero(2 * filled >= X.shape[0])
    values = np.sort(dense(X[:, columns]), axis=0)
    median = values[len(values) // 2].copy()
    values -= median
    spread = np.abs(values, out=values).mean(axis=0)
    origin[columns] = np.where(np.abs(median) > 8 * spread, median, 0.0)
    return origin


def with_ones(X: Matrix) -> Matrix:
    """X̂, stored."""
    ones = np.ones((X.shape[0], 1))
    return (
        sparse.hstack([X, ones], "csr") if sparse.issparse(X) else np.hstack([X, ones])
    )


def scores(X: Matrix, beta: Array) -> Array:
    """X̂β, of shape (n_rows, n_outputs)."""
    if sparse.issparse(X):
        z = np.asfortranarray(X @ beta[:-1])
    else:
        z = (beta[:-1].T @ X.T).T
    z += beta[-1]
    return z  # column-major, so that sums over a few classes are vectorised


def transposed_product(X: Matrix, R: Array) -> Array:
    """X̂ᵀR, of shape (n_features + 1, n_outputs)."""
    if sparse.issparse(X):
        # An empty extra column makes room for the sums without a copy of the result.
        shape = (X.shape[1] + 1, X.shape[0])
        product = sparse.csc_array((X.data, X.indices, X.indptr), shape=shape) @ R
    else:
        product = np.empty((X.shape[1] + 1, R.shape[1]))
        product[:-1] = _product(R.T, X).T
    product[-1] = np.ones(len(R), R.dtype) @ R  # `sum` is slow on few columns
    return product


def _product(A: Array, B: Array) -> Array:
    """`@` keeps other threads out if its result is small; `dot` copies a slice."""
    return np.dot(A, B) if B.flags.forc else A @ B


def cross_products(X: Matrix, weight: Array | None = None) -> Array:
    """Xᵀ diag(weight) X, for weights that are not negative."""
    Z = X if weight is None else scale_rows(X, np.sqrt(weight))
    if not sparse.issparse(Z) or Z.nnz < 0.05 * Z.shape[0] * Z.shape[1]:
        return dense(Z.T @ Z)
    # BLAS wins at this density; the parts keep the dense copies small.
    parts = (take_rows(Z, rows).toarray() for rows in gen_batches(Z.shape[0], 2048))
    return reduce(np.add, (part.T @ part for part in parts))


def gram(X: Matrix, weight: Array) -> Array:
    """X̂ᵀ diag(weight) X̂."""
    result = np.empty((X.shape[1] + 1, X.shape[1] + 1))
    result[:-1, :-1] = cross_products(X, weight)
    result[-1, :-1] = result[:-1, -1] = weight @ X
    result[-1, -1] = weight.sum()
    return result


def row_products(A: Array, skip: int) -> Array:
    """A[j] * A[m] for each m ≥ j + skip."""
    n = len(A) - skip
    products = np.empty((n * (n + 1) // 2, A.shape[1]), A.dtype)
    start = 0
    for j in range(n):
        np.multiply(A[j], A[j + skip :], out=products[start : start + n - j])
        start += n - j
    return products
