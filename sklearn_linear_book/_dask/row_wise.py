"""Predictions and scores, chunk by chunk."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Array
from .._data.rows import Sum
from .._validation.column_types import column_kinds
from .._validation.factors import on_held_out_rows
from .checks import one_row_like
from .chunks import chunk_lengths, chunks_of, known_lengths, split_like, tree_sum
from .order import aligned_chunks, require_fixed_order


def predict_lazily(
    method: Callable[..., Array], estimator: BaseEstimator, X: Any, **per_row: Any
) -> da.Array:
    """A Dask array of `method(estimator, X, **per_row)`. Nothing is predicted yet."""
    check_is_fitted(estimator)
    # The estimator is copied so that a later fit does not change the lazy result.
    function = partial(method, copy(estimator))
    row = one_row_like(X)
    for name, kind in column_kinds(X._meta) if hasattr(X, "columns") else ():
        if kind in ("text", "category"):  # A gap suits a factor, whatever its levels.
            row[name] = X._meta[name].reset_index(drop=True).reindex([0])
    # Only the sample's type and shape are used.
    with np.errstate(all="ignore"), on_held_out_rows():
        sample = function(row, **{k: _zeros_for_a_row(v) for k, v in per_row.items()})
    lengths = known_lengths(X)
    if per_row:
        lengths = chunk_lengths(X)
        require_fixed_order(X, lengths, per_row)
    return _map_chunks(function, X, lengths, sample, **per_row)


def _zeros_for_a_row(values: Any) -> Array:
    """A row has one number, or else a matrix of costs."""
    return np.zeros((1, *values.shape[1:]) if getattr(values, "ndim", 1) == 3 else 1)


def sum_chunks(function: Callable[..., Sum], X: Any, **per_row: Any) -> Sum:
    """Add `function(X, **per_row)` over the chunks that have rows."""
    chunks = aligned_chunks(X, **per_row)
    task = delayed(function)
    return tree_sum(
        [
            task(X, **dict(zip(per_row, rest, strict=True)))
            for X, *rest in chunks.values()
        ]
    )


def _map_chunks(
    function: Callable[..., Array],
    X: Any,
    lengths: list[int] | None,
    sample: Array,
    **per_row: Any,
) -> da.Array:
    """A lazy array of `function` on each chunk, whose results look like `sample`.

    `lengths` holds each chunk's number of rows. It may be None only if `per_row` is
    empty.
    """
    chunks = chunks_of(X)
    extras = {name: split_like(v, lengths or [], name) for name, v in per_row.items()}
    apply = delayed(partial(_unless_empty, function, sample[:0]))
    parts = [
        da.from_delayed(
            apply(chunk, **{name: split[k] for name, split in extras.items()}),
            shape=(lengths[k] if lengths else np.nan, *sample.shape[1:]),
            meta=sample[:0],
        )
        for k, chunk in enumerate(chunks)
    ]
    return da.concatenate(parts, allow_unknown_chunksizes=True)


def _unless_empty(
    function: Callable[..., Array], empty: Array, X: Any, **per_row: Any
) -> Array:
    """Call the function, except on a chunk without rows, which it would refuse."""
    return function(X, **per_row) if X.shape[0] else empty
