"""From the arguments of `fit` to checked rows, in memory or on Dask."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from .._data.arrays import Array, is_dask
from .._data.memory_rows import MemoryRows
from .._data.rows import Block, CheckedRows, Rows, require_finite_X
from .._data.storage import as_matrix
from .._validation.by_label import refuse_ambiguous_order
from .._validation.classes import Classes, check_targets
from .._validation.inputs import (
    check_numbers,
    check_weights,
    check_X_or_table,
    require_length,
    require_y,
)
from .._validation.labels import encode, encode_as, encode_groups, label_array, listed
from .._validation.offsets import (
    column_of,
    no_rows_error,
    offset_position,
    refuse_scaled_offset,
    split_offset,
    with_offset,
)
from ..links import Link


def classification_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    class_weight: Any = None,
    live_only: bool = True,
    reset: bool = True,
) -> tuple[Rows, Classes]:
    """Checked rows and their classes. With `live_only`, y indexes the live ones."""
    if is_dask(X):
        from .._dask.training_rows import class_rows

        X = class_rows(estimator, X, y, sample_weight, reset)
    if isinstance(X, CheckedRows):
        return X.for_fit(estimator, class_weight, live_only, reset)
    X = check_X_or_table(estimator, X, reset=reset, finite=False)
    targets = check_targets(estimator, y, sample_weight, X.shape[0], class_weight)
    return targets.rows(X, live_only), targets.classes


def batch_rows(
    estimator: Any, X: Any, y: Any, classes: Any, sample_weight: Any
) -> tuple[Rows, Array]:
    """A batch for `partial_fit`, which may lack classes or weight, and all labels."""
    known = getattr(estimator, "classes_", None)
    labels = known if classes is None else encode(label_array(classes))[0]
    if labels is None or len(labels) < 2:
        raise ValueError(
            "The first call to partial_fit needs classes=, with all the labels that "
            "will occur: two or more."
        )
    if known is not None and labels.tolist() != known.tolist():
        raise ValueError(
            f"classes={listed(labels)} differs from the earlier {listed(known)}. "
            "Leave it out, or start again with a new estimator."
        )
    X = check_X_or_table(estimator, X, reset=known is None, is_batch=True)
    require_y(estimator, y)
    codes = encode_as(label_array(y), labels)
    refuse_ambiguous_order(vars(estimator), y, labels)
    require_length(codes, X.shape[0], "y")
    weight = check_weights(sample_weight, X.shape[0], allow_zero=known is not None)
    return MemoryRows(Block(as_matrix(X), codes, weight)), labels


def regression_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any = None,
    link: Link | None = None,
    *,
    reset: bool = True,
    is_batch: bool = False,
) -> tuple[Rows, tuple[int, ...]]:
    """Checked rows, and the shape of one row's target."""
    require_y(estimator, y)
    if is_dask(X):
        from .._dask import training_rows

        return training_rows.regression_rows(
            estimator, X, y, sample_weight, offset, link, reset
        )
    X = check_X_or_table(estimator, X, reset=reset, finite=False, is_batch=is_batch)
    y = check_numbers(y, "y")
    if not estimator.__sklearn_tags__().target_tags.multi_output:
        y = np.ascontiguousarray(y) if y.ndim == 1 else column_or_1d(y, warn=True)
    require_length(y, X.shape[0], "y")
    weight = check_weights(sample_weight, len(y), allow_zero=not reset)
    if (position := offset_position(estimator)) is not None:
        if reset:
            refuse_scaled_offset(column_of(X, position).astype(float), link)
        X, offset = split_offset(X, position, offset, link)
    block = with_offset(Block(as_matrix(X), y, weight), offset, link)
    if not block.weight.all():
        require_finite_X(X)  # no sum will see the weightless rows
        if reset and not block.weight.any():
            raise no_rows_error()
    return MemoryRows(block), y.shape[1:]


def with_clusters(rows: Any, X: Any, groups: Any) -> tuple[Rows, int]:
    """The rows of X with an index for each one's group, and the number of indices."""
    if is_dask(X):
        from .._dask import training_rows

        return training_rows.with_clusters(rows, X, groups)
    names, codes = encode_groups(groups)
    require_length(codes, len(rows.data.y), "groups")
    return MemoryRows(replace(rows.data, cluster=codes), rows.n_outputs), len(names)
