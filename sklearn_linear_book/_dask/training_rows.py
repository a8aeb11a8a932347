"""The input checks, for Dask: each runs on the chunks, and only counts come back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.validation import validate_data

from .._data.arrays import Array, ArrayOrCSR, is_pydata_sparse
from .._data.rows import Block, require_finite_X
from .._data.storage import no_columns
from .._validation.by_label import refuse_ambiguous_order
from .._validation.classes import Classes
from .._validation.factors import Factors, design_starts
from .._validation.inputs import as_csr, check_numbers, check_weights, require_y
from .._validation.labels import (
    MANY_CLASSES,
    encode,
    encode_as,
    encode_groups,
    label_array,
    refuse_identifiers,
)
from .._validation.offsets import (
    no_rows_error,
    offset_position,
    refuse_scaled_offset,
    split_offset,
    with_offset,
    without_column,
)
from ..links import Link
from .checks import numeric_chunk, one_row_like
from .class_rows import ClassRows
from .factors import find_factors
from .order import aligned_chunks
from .rows import Chunk, DaskRows


def class_rows(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, reset: bool = True
) -> ClassRows:
    """Check a classifier's input, and agree on the classes across the chunks."""
    require_y(estimator, y)
    validate_data(estimator, one_row_like(X), reset=reset, skip_check_array=True)
    factors = _factors(estimator, X, reset)
    chunks = aligned_chunks(X, y=y, sample_weight=sample_weight)
    encoded = dask.persist(
        *(delayed(_encode)(start, *rest) for start, (_, *rest) in chunks.items())
    )
    tallies = dask.compute(*map(delayed(_tally), encoded))
    labels, codes = encode(label_array(np.concatenate([own for own, _ in tallies])))
    counts, totals, _ = (
        np.bincount(codes, row) for row in np.hstack([sums for _, sums in tallies])
    )
    refuse_identifiers(labels, counts.astype(np.int64), totals)
    refuse_ambiguous_order(vars(estimator), y, labels)
    weighted = [
        np.bincount(encode_as(own, labels), sums[2], len(labels)).astype(np.int64)
        for own, sums in tallies
    ]
    targets = dask.persist(*map(delayed(partial(_recode, labels)), encoded))
    rows = _rows(X, factors, chunks, targets, weighted)
    return ClassRows(rows, Classes(labels, totals), one_row_like(X), factors)


def _factors(estimator: BaseEstimator, X: Any, reset: bool) -> Factors:
    return find_factors(estimator, X) if reset else getattr(estimator, "_factors", {})


def _encode(first_row: int, y: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    """A chunk's own labels, each row's index among them, and the checked weights."""
    labels, codes = encode(label_array(y, first_row))
    # A column of IDs is refused here, before all its values are sent to the client.
    if len(labels) > MANY_CLASSES:
        counts = np.bincount(codes)
        refuse_identifiers(labels, counts, counts)
    return labels, codes, check_weights(sample_weight, len(codes), allow_zero=True)


def _tally(encoded: tuple[Array, Array, Array]) -> tuple[Array, Array]:
    """A chunk's labels, and three sums for each label.

    They are its number of rows, its total weight and its number of weighted rows.
    """
    labels, codes, weight = encoded
    return labels, np.array([np.bincount(codes, w) for w in (None, weight, weight > 0)])


def _recode(labels: Array, encoded: tuple[Array, Array, Array]) -> Block:
    """A chunk's targets, with y as indices into the labels of all chunks."""
    own, codes, weight = encoded
    return Block(no_columns(len(codes)), encode_as(own, labels)[codes], weight)


def regression_rows(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    link: Link | None,
    reset: bool,
) -> tuple[DaskRows, tuple[int, ...]]:
    """Check a regressor's input. Return its rows, and the shape of one row's y."""
    validate_data(estimator, one_row_like(X), reset=reset, skip_check_array=True)
    estimator._factors = factors = _factors(estimator, X, reset)
    chunks = aligned_chunks(X, y=y, sample_weight=sample_weight, offset=offset)
    is_single = not estimator.__sklearn_tags__().target_tags.multi_output
    if (position := offset_position(estimator)) is not None:
        joined = delayed(partial(_with_offset_column, factors, position, link))
        chunks = {k: (X, y, w, joined(X, o)) for k, (X, y, w, o) in chunks.items()}
    check = delayed(partial(_numeric_targets, is_single, link))
    targets = dask.persist(*(check(*rest) for _, *rest in chunks.values()))
    n_weighted, shapes = zip(*dask.compute(*map(delayed(_size), targets)), strict=True)
    if reset and not sum(n_weighted):
        raise no_rows_error()
    if reset and position is not None:
        columns = [da.from_delayed(own.offset, (np.nan,), float) for own in targets]
        refuse_scaled_offset(da.concatenate(columns), link)
    counts = np.c_[list(n_weighted)]
    return _rows(X, factors, chunks, targets, counts, position), shapes[0]


def _with_offset_column(
    factors: Factors, position: int, link: Link | None, X: Any, offset: Any
) -> Array:
    """A chunk's offset: its column of X, plus any further `offset`."""
    return split_offset(as_csr(numeric_chunk(X, factors)), position, offset, link)[1]


def _numeric_targets(
    is_single: bool, link: Link | None, y: Any, sample_weight: Any, offset: Any
) -> Block:
    y = check_numbers(y, "y")
    y = column_or_1d(y, warn=True) if is_single else y
    weight = check_weights(sample_weight, len(y), allow_zero=True)
    return with_offset(Block(no_columns(len(y)), y, weight), offset, link)


def _size(targets: Block) -> tuple[int, tuple[int, ...]]:
    """A chunk's number of weighted rows, and the shape of one row's y."""
    return int(np.count_nonzero(targets.weight)), targets.y.shape[1:]


def _rows(
    X: Any,
    factors: Factors,
    chunks: dict[int, tuple[Delayed, ...]],
    targets: Sequence[Delayed],
    counts: Sequence[Array] | Array,
    offset_column: int | None = None,
) -> DaskRows:
    n_columns = int(design_starts(factors, one_row_like(X).shape[1])[-1])
    numeric = delayed(partial(_numeric_X, factors, n_columns, offset_column))
    parts = [
        Chunk(numeric(chunk[0], kept), kept, own, first_row)
        for (first_row, chunk), kept, own in zip(
            chunks.items(), targets, counts, strict=True
        )
    ]
    meta = getattr(X, "_meta", None)
    is_sparse = bool(factors) or sparse.issparse(meta) or is_pydata_sparse(meta)
    n_features = n_columns - (offset_column is not None)
    return DaskRows.of(parts, n_features, is_sparse)


def _numeric_X(
    factors: Factors, n_columns: int, offset_column: int | None, X: Any, targets: Block
) -> ArrayOrCSR:
    """A checked chunk of X, without its offset column."""
    X = as_csr(numeric_chunk(X, factors))
    if X.shape != (expected := (len(targets.y), n_columns)):
        raise ValueError(
            f"A chunk of X has the shape {X.shape}, where {expected} is expected. "
            "Correct the shapes that were declared to Dask for X and y."
        )
    if offset_column is not None:
        X = without_column(X, offset_column)
    if not targets.weight.all():
        # NaN is usually found in the sums, but those skip rows without weight.
        require_finite_X(X)
    return X


def with_clusters(rows: DaskRows, X: Any, groups: Any) -> tuple[DaskRows, int]:
    """The rows of X with an index for each one's group, and the number of indices."""
    parts = aligned_chunks(X, groups=groups)
    encoded = dask.persist(
        *(
            delayed(encode_groups)(parts[c.first_row][1], c.first_row)
            for c in rows.chunks
        )
    )
    own_labels = dask.compute(*(labels_and_codes[0] for labels_and_codes in encoded))
    labels, codes = encode_groups(np.concatenate(own_labels))
    indices = np.split(codes, np.cumsum([len(own) for own in own_labels])[:-1])
    chunks = [
        replace(chunk, targets=delayed(_clustered)(chunk.targets, index, own[1]))
        for chunk, index, own in zip(rows.chunks, indices, encoded, strict=True)
    ]
    return replace(rows, chunks=chunks), len(labels)


def _clustered(targets: Block, index: Array, codes: Array) -> Block:
    return replace(targets, cluster=index[codes])
