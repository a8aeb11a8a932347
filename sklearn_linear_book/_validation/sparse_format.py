"""The check that a sparse matrix's arrays agree with each other and with its shape.

SciPy's conversions and products trust every index, as our kernels do, so one that is
out of range crashes the process. The check therefore comes before any use of X.

SciPy's own `check_format` replaces the arrays of the caller's matrix, and passes any
indptr that ends in zero. Here a new matrix is built around the same arrays instead. Its
constructor compares their lengths, and the rest is checked below.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array, ArrayOrCSR, is_pydata_sparse
from .._runtime.limits import MAX_ENTRIES, require_columns


def well_formed(X: Any, name: str = "X") -> Any:
    """Any sparse X as a new CSR that is safe to read; anything else as it is.

    Its arrays are contiguous, aligned and in the machine's byte order, and are the
    caller's wherever those already are. Both arrays of indices have one type, of 32 or
    64 bits. A row's indices may still be unsorted or repeated.
    """
    if not (sparse.issparse(X) or is_pydata_sparse(X)):
        return X
    _require_usable_shape(X, name)
    try:
        return _checked_csr(X if sparse.issparse(X) else X.to_scipy_sparse())
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(
            f"{name} is a malformed sparse matrix: {str(error).rstrip('.')}. Build it "
            "again from its entries, as scipy.sparse.csr_array((values, (rows, "
            "columns)), shape=shape)."
        ) from error


def _require_usable_shape(X: ArrayOrCSR, name: str) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"A sparse {name} must have 2 dimensions, not {X.ndim}. Reshape your data "
            "with reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    require_columns(X.shape[1], name)
    # Other formats can claim any number of rows without using memory, but CSR stores a
    # pointer for each row.
    if X.shape[0] > MAX_ENTRIES and X.format != "csr" and X.shape[0] > X.nnz:
        raise ValueError(
            f"{name} has {X.shape[0]:,} rows but only {X.nnz:,} entries. Check its "
            "shape, and number the rows from 0 without gaps."
        )


def _checked_csr(X: ArrayOrCSR) -> ArrayOrCSR:
    match X.format:
        case "csr" | "csc" | "bsr":
            return _checked_compressed(X).tocsr()
        case "coo":  # Its constructor checks the range of each index.
            parts = (_plain(X.data), _index_arrays(*X.coords))
            return type(X)(parts, shape=X.shape).tocsr()
        case "dia":
            return _checked_diagonals(X).tocsr()
        case "lil":
            _require_matching_lists(X)
    # The conversion from lists or a dictionary only copies the indices, so it is safe
    # to check them afterwards.
    return _checked_compressed(X.tocsr())


def _checked_compressed(X: ArrayOrCSR) -> ArrayOrCSR:
    """A new CSR, CSC or BSR matrix around the same arrays, with its indices checked."""
    data, n_places = _plain(X.data), X.shape[0 if X.format == "csc" else 1]
    if X.format == "bsr":
        block = data.shape[1:]
        if len(block) != 2 or 0 in block or np.remainder(X.shape, block).any():
            raise ValueError(f"blocks of shape {block} do not tile the shape {X.shape}")
        n_places //= block[1]
    X = type(X)((data, *_index_arrays(X.indices, X.indptr)), shape=X.shape)
    if (falls := X.indptr[1:] < X.indptr[:-1]).any():
        raise ValueError(f"indptr falls after position {falls.argmax()}")
    if X.indices.size:
        # Read as unsigned, a negative index is huge, so one pass checks both ends.
        largest = X.indices.view(f"u{X.indices.itemsize}").max()
        if largest >= n_places:
            wrong = X.indices.min() if X.indices.min() < 0 else largest
            raise ValueError(f"the index {wrong} is outside 0 to {n_places - 1}")
    return X


def _checked_diagonals(X: ArrayOrCSR) -> ArrayOrCSR:
    data, (offsets,) = _plain(X.data), _index_arrays(X.offsets)
    if data.ndim != 2 or offsets.shape != data.shape[:1]:
        raise ValueError("data must have one row for each offset")
    # A diagonal outside the matrix is allowed, but a far one overflows SciPy's indices.
    is_inside = (-X.shape[0] < offsets) & (offsets < X.shape[1])
    return type(X)((data[is_inside], offsets[is_inside]), shape=X.shape)


def _require_matching_lists(X: ArrayOrCSR) -> None:
    lengths = list(map(len, X.rows))
    if len(lengths) != X.shape[0] or lengths != list(map(len, X.data)):
        raise ValueError("rows and data must hold lists of equal length for each row")


def _index_arrays(*given: Array) -> tuple[Array, ...]:
    """The arrays in one type: int32 if all of them are, and else int64."""
    arrays = [np.asarray(each) for each in given]
    for each in arrays:
        if each.dtype.kind not in "iu":
            raise ValueError(f"its indices are {each.dtype}, and not integers")
    is_narrow = all(each.dtype == np.int32 for each in arrays)
    return tuple(_plain(each, np.int32 if is_narrow else np.int64) for each in arrays)


def _plain(values: Array, dtype: type | None = None) -> Array:
    """The values in a contiguous, aligned array in the machine's byte order."""
    values = np.asarray(values, dtype, order="C")
    if values.flags.aligned and values.dtype.isnative:
        return values
    return values.astype(values.dtype.newbyteorder("="))
