"""Refusing Dask input whose columns are unusable, or whose rows would not line up."""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from dask.utils import key_split
from sklearn.utils import check_array

from .._data.dask_rows import chunks_of, split_like
from .._data.matrix import Array, dense, is_dask
from .._data.rows import spread_indices
from .labels import listed

_PERSIST = "Call df = df.persist() before selecting X and y from it"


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
        return np.zeros((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)


def require_numeric_columns(X: Any) -> None:
    """Name the columns of dates; text is refused when it proves not to be numbers."""
    dtypes = getattr(X, "dtypes", {})
    if names := [name for name, dtype in dtypes.items() if dtype.kind in "mM"]:
        raise ValueError(
            f"The columns {listed(names)} of X hold times. Convert them to numbers."
        )


def numeric_chunk(X: Any) -> Any:
    dtypes = [np.float64, np.float32]
    try:
        return check_array(
            X, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False
        )
    except ValueError as error:
        kinds = getattr(X, "dtypes", {}).items()
        if names := [name for name, dtype in kinds if dtype.kind == "O"]:
            raise ValueError(
                f"The columns {listed(names)} of X are not numeric. Drop them, or "
                "encode them with dask.dataframe.get_dummies(X.categorize())."
            ) from error
        raise


def require_fixed_order(X: Any, lengths: list[int], per_row: dict[str, Any]) -> None:
    """X and what comes with its rows are computed apart, and paired by position."""
    for name, values in {"X": X, **per_row}.items():
        if is_dask(values) and _is_shuffled_on_disk(chunks_of(values)):
            raise ValueError(
                f"{name} comes from a merge, shuffle or set_index that Dask runs on "
                "disk, where the order of rows changes from one computation to the "
                f'next. {_PERSIST}, or pass shuffle_method="tasks" to that step.'
            )
    first = chunks_of(X)[np.flatnonzero(lengths)[0]]
    once, again = (delayed(_fingerprint)(first).compute() for _ in range(2))
    if not np.allclose(once, again, 1e-5, 1e-10, equal_nan=True):
        raise ValueError(
            "X changes each time that it is computed, so its rows cannot be paired "
            f"with y. {_PERSIST}, or give the random step a seed."
        )
    for name, values in per_row.items():
        if _was_sorted_without(X, lengths, values):
            raise ValueError(
                f"X has the index of {name}, but sorted, as dask.dataframe.from_pandas "
                f"leaves it. Pass sort=False there, or use {name}.sort_index()."
            )


def _is_shuffled_on_disk(chunks: Sequence[Delayed]) -> bool:
    """Such a shuffle starts by making a store, which is a partd."""
    graph = delayed(list)(chunks).dask
    return any(key_split(key).startswith("zpartd") for key in graph)


def _fingerprint(chunk: Any) -> Array:
    """A few sums that depend on the order of rows."""
    rows = spread_indices(chunk.shape[0], 16)
    if hasattr(chunk, "iloc"):
        chunk = chunk.iloc[rows].select_dtypes(["number", "bool"])
        values = chunk.to_numpy(float, na_value=np.nan)
    else:
        values = dense(numeric_chunk(chunk)[rows])
    return np.arange(1.0, len(rows) + 1) @ values


def _was_sorted_without(X: Any, lengths: list[int], values: Any) -> bool:
    if is_dask(values) or not hasattr(values, "sort_index"):
        return False
    if not getattr(X, "known_divisions", False) or values.index.is_monotonic_increasing:
        return False
    parts = split_like(values.index.sort_values(), lengths, "the index")
    return all(dask.compute(*map(delayed(_has_index), chunks_of(X), parts)))


def _has_index(chunk: Any, labels: Array) -> bool:
    return bool(np.array_equal(chunk.index, labels))
