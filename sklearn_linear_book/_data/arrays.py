"""NumPy's and SciPy's arrays, as they come and as the compiled kernels need them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# SciPy has no type stubs, so a union with its class would say no more than this does.
ArrayOrCSR: TypeAlias = Any

# A value that was made by a few operations is off by at most this share.
ROUNDING = 4 * np.finfo(np.float64).eps


def is_dask(values: object) -> bool:
    return type(values).__module__.partition(".")[0] == "dask"


def is_pydata_sparse(values: object) -> bool:
    return hasattr(values, "to_scipy_sparse")


def dense(X: ArrayOrCSR) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def largest_by_column(X: ArrayOrCSR) -> Array:
    """The largest absolute value in each column."""
    return dense(abs(X).max(axis=0)).ravel()


def aligned(X: ArrayOrCSR) -> ArrayOrCSR:
    """X itself if it is aligned, and else an aligned copy.

    Arrays off a network seldom are, and NumPy then copies them for each product.
    """
    return X if sparse.issparse(X) or X.flags.aligned else X.copy("K")


def with_contiguous_lines(X: Array) -> Array:
    """X itself if it is aligned, and contiguous along one axis; else such a copy."""
    return X if X.flags.aligned and X.itemsize in X.strides else X.copy("K")


def blas_readable(X: Array) -> Array:
    """X itself if it is an aligned slice of a contiguous matrix; else such a copy."""
    down, across = (stride // X.itemsize for stride in X.strides)
    is_slice = (across == 1 and down >= X.shape[1]) or (down == 1 and across >= len(X))
    # BLAS counts in 32 bits.
    return X if is_slice and X.flags.aligned and max(down, across) < 2**31 else X.copy()


def float64_vector(values: Array) -> Array:
    """The values as a kernel reads them: in float64, contiguous and aligned."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.aligned else values.copy()


def batches(length: int, size: int) -> list[slice]:
    """As scikit-learn's `gen_batches`, whose checks are too slow for an inner loop."""
    return [slice(at, min(at + size, length)) for at in range(0, length, size)]


def row_products(A: Array, skip: int) -> Array:
    """A[j] * A[m] for each m ≥ j + skip."""
    n = len(A) - skip
    products = np.empty((n * (n + 1) // 2, A.shape[1]), A.dtype)
    start = 0
    for j in range(n):
        np.multiply(A[j], A[j + skip :], out=products[start : start + n - j])
        start += n - j
    return products
