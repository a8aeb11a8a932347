"""Checks of offsets, which may be infinite, as the log of a zero exposure is."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import has_fit_parameter

from .._data.arrays import Array, ArrayOrCSR, aligned, dense
from .._data.rows import Block
from .._data.table_matrix import Table
from .._runtime.warn import warn
from ..links import Identity, Link
from .column_types import safe_for_numpy
from .factors import design_starts
from .inputs import require_length
from .labels import listed


def offset_position(model: BaseEstimator) -> int | None:
    """The position of the model's `offset_column` in the design; None without one."""
    position, factors = offset_position_in_X(model), getattr(model, "_factors", {})
    if position is None or not factors:
        return position
    if position in factors:
        raise ValueError(
            f"offset_column={model.offset_column!r} is a factor. Name a column of "
            "numbers, or cast this one to float."
        )
    return int(design_starts(factors, model.n_features_in_)[position])


def offset_position_in_X(model: BaseEstimator) -> int | None:
    if (column := getattr(model, "offset_column", None)) is None:
        return None
    n_columns = model.n_features_in_
    if isinstance(column, bool):
        raise ValueError(
            f"offset_column={column} names no column. Give the name or the position of "
            "the column of X that holds the offset, or None."
        )
    if not isinstance(column, str):
        if not -n_columns <= column < n_columns:
            raise ValueError(
                f"offset_column={column}, but X has {n_columns} columns. Count them "
                "from 0, as they reach this estimator."
            )
        return int(column) % n_columns
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"offset_column={column!r} is a name, but X has no names. Pass a "
            'DataFrame, in a Pipeline by set_output(transform="pandas"), or give a '
            "position."
        )
    if column not in (names := model.feature_names_in_.tolist()):
        raise ValueError(
            f"offset_column={column!r} is not among the columns {listed(names)}. Check "
            "the spelling, and any prefix that a ColumnTransformer adds."
        )
    return names.index(column)


def split_offset(
    X: ArrayOrCSR, position: int, offset: Any, link: Any
) -> tuple[ArrayOrCSR, Array]:
    """X without its offset column, and that column plus any further `offset`."""
    column = check_offset(column_of(X, position), X.shape[0], link)
    if offset is not None:
        column = column + check_offset(offset, len(column), link)
    return without_column(X, position), column


def refuse_scaled_offset(column: Array, link: Link | None) -> None:
    """Refuse an offset column that looks as if a scaler had changed it.

    A model cannot see the steps in front of it, but a scaler sets some statistic of the
    column to exactly 1. That does not happen by chance to the log of an exposure. An
    offset in the units of y may well be a share or a standard score, so with the
    identity link this only warns.
    """
    if (statistic := _statistic_of_one(column)) is None:
        return
    message = (
        f"offset_column has {statistic}, as if a scaler had changed it. Let it through "
        'unchanged, by "passthrough" in a ColumnTransformer. If it is an exposure, '
        "take its logarithm. If these are the true offsets, pass them as offset=."
    )
    if not isinstance(link, Identity):
        raise ValueError(message)
    warn(message)


def _statistic_of_one(column: Array) -> str | None:
    """A phrase for the statistic of the column that equals 1, or None if none does.

    The column may be a Dask array.
    """
    # Values that were typed in or rounded can meet such a statistic exactly.
    if not np.isfinite(column).all() or np.abs(column - column.round(3)).max() < 1e-6:
        return None
    lower, upper = np.percentile(column, [25, 75])
    statistics = {
        "a standard deviation of 1": column.std(),
        "a sample standard deviation of 1": column.std(ddof=1),
        "a largest absolute value of 1": np.abs(column).max(),
        "an interquartile range of 1": upper - lower,
    }
    matches = (
        statistic for statistic, value in statistics.items() if abs(value - 1) < 2e-7
    )
    return next(matches, None)


def column_of(X: ArrayOrCSR, position: int) -> Array:
    if isinstance(X, Table):
        return X.numbers[:, X.places == position][:, 0]
    return dense(X[:, [position]])[:, 0]


def without_column(X: ArrayOrCSR, position: int) -> ArrayOrCSR:
    if isinstance(X, Table):
        return X.columns(np.delete(np.arange(X.width), position))
    if isinstance(X, np.ndarray):
        return np.delete(X, position, axis=1)
    return X[:, np.delete(np.arange(X.shape[1]), position)]


def check_offset(offset: Any, n_rows: int, link: Link) -> Array:
    """An offset for each row. It may be infinite where the link's mean stays finite."""
    offset = safe_for_numpy(offset, "offset")
    if isinstance(offset, Real):
        offset = np.full(n_rows, offset)
    offset = check_array(
        offset, ensure_2d=False, dtype=np.float64, ensure_all_finite=False
    )
    offset = aligned(column_or_1d(offset, input_name="offset"))
    require_length(offset, n_rows, "offset")
    rows = np.flatnonzero(~np.isfinite(offset))
    if len(rows) and len(rows := rows[~np.isfinite(_fixed_mean(offset[rows], link))]):
        kind = "NaN" if np.isnan(offset[rows[0]]) else "infinity"
        raise ValueError(
            f"offset contains {kind}, for which the link gives no finite mean. Drop "
            "those rows, or correct their offset."
        )
    return offset


def with_offset(block: Block, offset: Any, link: Link | None) -> Block:
    """The block with its checked offset.

    An infinite offset fixes a row's mean, so that row says nothing about β and gets a
    weight of zero.
    """
    if offset is None or link is None:
        return block
    offset = check_offset(offset, len(block.y), link)
    if not (is_fixed := np.isinf(offset)).any():
        return replace(block, offset=offset)
    rows = np.flatnonzero(is_fixed & (block.weight > 0))
    mean, y = _fixed_mean(offset[rows], link), block.y[rows]
    if len(wrong := np.flatnonzero(mean != y)):
        raise ValueError(
            f"An offset of infinity fixes a row's mean at {mean[wrong[0]]:g}, but y "
            f"is {y[wrong[0]]:g} there. Correct the exposure, or give the row weight 0."
        )
    return Block(
        block.X, block.y, block.weight * ~is_fixed, np.where(is_fixed, 0, offset)
    )


def no_rows_error() -> ValueError:
    return ValueError(
        "No row is left to fit. Sample weights must contain at least one non-zero "
        "number, on a row with a finite offset."
    )


def _fixed_mean(offset: Array, link: Link) -> Array:
    """The mean that an infinite offset gives a row, whatever its X."""
    with np.errstate(all="ignore"):
        return link.inverse(offset)


def refuse_offset(estimator: BaseEstimator, offset: object) -> None:
    """Refuse an offset if the estimator's `fit` takes none."""
    if offset is not None and not has_fit_parameter(estimator, "offset"):
        raise ValueError(f"{type(estimator).__name__} has no offset. Leave it out.")
