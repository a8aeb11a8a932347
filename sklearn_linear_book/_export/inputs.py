"""The graph's inputs, from example rows: one for a matrix, or one for each column."""

from typing import Any

import numpy as np

from .._data.arrays import Array, dense
from .._validation.column_types import as_frame
from .._validation.labels import as_array, is_missing
from .._validation.table_columns import column_values
from .graph import Graph, Tensor
from .table import GAPS, Column, Table

NUMBERS = (int, float, np.number, np.bool_)


def feeds_of(X: Any) -> dict[str, Array]:
    """The rows as a runtime takes them, keyed by the name of each input."""
    if not hasattr(X, "columns"):
        values = as_array(dense(X))
        values = values.reshape(len(values), -1)
        if values.dtype != object or len({_is_text(each) for each in values.T}) == 1:
            return {"X": _typed(values, _is_text(values))}
        return {
            f"x{j}": _typed(each[:, None], _is_text(each))
            for j, each in enumerate(values.T)
        }

    import narwhals.stable.v2 as narwhals

    feeds, kinds = {}, (narwhals.String, narwhals.Categorical, narwhals.Enum)
    for column in narwhals.from_native(X, eager_only=True).iter_columns():
        values = column_values(column)
        is_text = _is_text(values) or (column.dtype in kinds and column.is_null().all())
        feeds[str(column.name)] = _typed(values[:, None], is_text)
    return feeds


def _is_text(values: Array) -> bool:
    if values.dtype != object:
        return values.dtype.kind not in "biuf"
    return not all(is_missing(v) or isinstance(v, NUMBERS) for v in values.flat)


def _typed(values: Array, is_text: bool) -> Array:
    """The values in a type that ONNX has. A gap becomes empty text or NaN."""
    if is_text:
        texts = [GAPS[0] if is_missing(v) else str(v) for v in values.flat]
        return np.array(texts, dtype=object).reshape(values.shape)
    if values.dtype == object:
        numbers = [np.nan if is_missing(v) else v for v in values.flat]
        return np.array(numbers, dtype=float).reshape(values.shape)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def input_table(graph: Graph, X: Any, feeds: dict[str, Array]) -> Table:
    """The graph's inputs as a table.

    Dates become inputs of text, which a step may drop but not read.
    """
    frame, dates = as_frame(X), set()
    if frame is not None:
        dates = {str(c.name) for c in frame.iter_columns() if c.dtype.is_temporal()}
    elif isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        dates = {"X"}
    parts = (
        Table.of(Tensor(graph, k), v.shape[1], "datetime64" if k in dates else v.dtype)
        for k, v in feeds.items()
    )
    table = Table.joined(graph, parts)
    if frame is None:
        return table
    columns = table.columns
    if frame.implementation.is_pandas():
        columns = list(map(_with_pandas_type, columns, X.dtypes))
    return Table(graph, columns, list(feeds), str(frame.implementation))


def _with_pandas_type(column: Column, dtype: object) -> Column:
    """The column, marked as nullable if its numbers have one of pandas' own types."""
    if isinstance(dtype, np.dtype) or column.source.dtype.kind not in "biuf":
        return column
    # A categorical has no numpy_dtype.
    held = getattr(dtype, "numpy_dtype", column.dtype)
    return column._replace(dtype=held, is_nullable=True)
