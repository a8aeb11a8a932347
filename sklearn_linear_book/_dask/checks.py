"""Refusing Dask input whose columns are unusable."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._data.arrays import ArrayOrCSR
from .._data.table_matrix import TableMatrix
from .._runtime.limits import require_columns
from .._validation.column_types import refuse_non_numeric_columns
from .._validation.factors import FactorReader, Factors
from .._validation.sparse_format import well_formed
from .._validation.table_columns import TableColumns


def one_row_like(X: Any) -> Any:
    """A row of zeros with X's columns, for checks that need no data."""
    if X.ndim != 2:
        raise ValueError(
            f"X must have 2 dimensions, not {X.ndim}. For one column, use X[:, None] "
            "or X.to_frame()."
        )
    if not hasattr(X, "columns"):
        if np.isnan(X.shape[1]):
            raise ValueError(
                "Dask does not know how many columns X has. Call "
                "X.compute_chunk_sizes() first."
            )
        require_columns(X.shape[1])
        return np.zeros((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)


def numeric_chunk(X: Any, factors: Factors) -> ArrayOrCSR:
    """A chunk of X as a float array or a CSR matrix. It may still hold NaN."""
    if factors:
        reader = FactorReader(TableColumns(X), list(factors))
        return TableMatrix(reader.table(factors)).values
    refuse_non_numeric_columns(X, "X.categorize() and categorical_features")
    dtypes = [np.float64, np.float32]
    X = well_formed(X)
    return check_array(X, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False)
