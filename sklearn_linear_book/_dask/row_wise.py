"""Predictions and scores, chunk by chunk."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Array
from .checks import one_row_like
from .chunks import chunk_lengths, chunks_of, known_lengths, split_like, tree_sum
from .order import aligned_chunks, require_fixed_order


def predict_lazily(method: Any, estimator: Any, X: Any, **per_row: Any) -> Any:
    check_is_fitted(estimator)
    function = partial(method, copy(estimator))  # a later refit leaves the result alone
    with np.errstate(all="ignore"):  # only its type and shape are used
        sample = function(one_row_like(X), **dict.fromkeys(per_row, np.zeros(1)))
    lengths = known_lengths(X)
    if per_row:
        lengths = chunk_lengths(X)
        require_fixed_order(X, lengths, per_row)
    return _map_chunks(function, X, lengths, sample, **per_row)


def sum_chunks(function: Callable[..., Any], X: Any, **per_row: Any) -> Any:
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
    function: Callable[..., Array], X: Any, lengths: Any, sample: Array, **per_row: Any
) -> da.Array:
    """A lazy array of `function` on each chunk, whose results look like `sample`.

    The chunks' `lengths` may be None where there is nothing `per_row`.
    """
    chunks = chunks_of(X)
    extras = {name: split_like(v, lengths, name) for name, v in per_row.items()}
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
    return function(X, **per_row) if X.shape[0] else empty
