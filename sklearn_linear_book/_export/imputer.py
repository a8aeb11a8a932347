"""`SimpleImputer`, whose columns may be text, integers and floats side by side."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.impute import SimpleImputer

from .._data.arrays import Array
from .._validation.labels import is_missing
from .graph import Tensor
from .table import GAPS, Column, Inexact, Table

Scalar: TypeAlias = str | float | None  # A marker of gaps, or a value to fill them.


def imputed(imputer: SimpleImputer, table: Table) -> Table:
    is_average = imputer.strategy not in ("most_frequent", "constant")
    dtype = table.floating().dtype if is_average else table.dtype
    marker = imputer.missing_values
    if not is_missing(marker):
        table.require_finite()
    columns = table.typed(dtype).columns
    gaps = [_gaps(column, marker, table.library) for column in columns]
    fills = imputer.statistics_
    if (learned := getattr(imputer, "_fill_dtype", dtype)).kind == "f":
        fills = fills.astype(learned)
    # The imputer drops each column whose fill is NaN.
    parts = [
        Table(table.graph, [_filled(column, is_gap, fill, marker)])
        for column, is_gap, fill in zip(columns, gaps, fills, strict=True)
        if fill is None or not is_missing(fill)
    ]
    for j in imputer.indicator_.features_ if imputer.add_indicator else []:
        is_gap = gaps[j] or _nowhere(columns[j])
        parts.append(Table.of(is_gap, 1, bool))
    return Table.joined(table.graph, parts).typed(dtype)


def _gaps(column: Column, marker: Scalar, library: str | None) -> Tensor | None:
    """A mask of the rows that hold the marker, or None if the column cannot hold it."""
    if column.is_text:
        if isinstance(marker, str):
            return column.tensor.is_among([marker])
        # Outside pandas, a frame's missing text is None, which the marker NaN misses.
        is_found = marker is None or library in (None, "pandas")
        return column.tensor.is_among(GAPS) if is_missing(marker) and is_found else None
    is_real = column.source.dtype.kind == "f"
    if is_missing(marker):
        return column.tensor.astype(float).is_nan() if is_real else None
    if marker is None or isinstance(marker, str):
        return None
    if column.dtype.kind == "f":  # The marker is rounded as the column's values are.
        marker = np.result_type(column.dtype, marker).type(marker)
    return column.tensor.astype(float).op("Equal", float(marker))


def _nowhere(column: Column) -> Tensor:
    """A mask that is False in every row of the column."""
    x = column.tensor.is_among(GAPS) if column.is_text else column.tensor
    return x.astype(float) > np.inf


def _filled(
    column: Column, is_gap: Tensor | None, fill: Scalar, marker: Scalar
) -> Column:
    if is_gap is None or fill is None:
        return column
    if column.is_text:
        text = is_gap.op("Where", str(fill), column.tensor)
        of_gaps = str(fill) if is_missing(marker) else column.fill
        return Table.of(text, 1, object).columns[0]._replace(fill=of_gaps)
    if isinstance(fill, str):  # A tensor of numbers holds NaN in place of the text.
        values = is_gap.where(np.nan, column.tensor.astype(float))
        return Table.of(values, 1).columns[0]._replace(fill=fill)
    if column.dtype.kind in "iu":  # float64 would merge large integers, such as IDs.
        whole = is_gap.op("Where", np.int64(fill), column.tensor.astype(np.int64))
        return Table.of(whole, 1, np.int64).columns[0]
    fill = float(column.dtype.type(fill))
    values = is_gap.where(fill, column.tensor.astype(float))
    return Table.of(values, 1, inexact=_after_filling(column, is_gap, fill)).columns[0]


def _after_filling(column: Column, is_gap: Tensor, fill: float) -> Inexact | None:
    """The column's mark, with an exact comparison that allows for the filled rows."""
    if column.inexact is None or (unfilled := column.inexact.at_least) is None:
        return column.inexact

    def at_least(edges: Array) -> Tensor:
        return is_gap.where(fill >= edges, unfilled(edges).astype(float)) > 0

    return replace(column.inexact, at_least=at_least)
