"""Values that NumPy would turn into numbers, although they are none.

A time becomes a count of ticks, in whatever unit it happens to be stored. A postcode
in a column of text or categories becomes a quantity with a slope.
"""

from datetime import date, time, timedelta
from typing import Any, Literal

import numpy as np

from .._data.arrays import is_pydata_sparse

Kind = Literal["number", "time", "category", "text"]

TIMES = (np.datetime64, np.timedelta64, date, time, timedelta)
_TIME_FIX = (
    "Convert them to numbers in a unit of your choice, such as days: "
    '(t - start) / np.timedelta64(1, "D").'
)


def refuse_non_numeric_columns(
    X: Any, encoder: str = "OneHotEncoder in a ColumnTransformer"
) -> None:
    if not (kinds := _column_kinds(X)):
        return
    fix = f"Drop them, encode them with {encoder}, or cast true quantities to float."
    refusals = {
        "time": f"hold dates, times or durations. {_TIME_FIX}",
        "category": f"hold categories. {fix}",
        "text": f"are not numeric. {fix}",
    }
    for kind, refusal in refusals.items():
        if names := [name for name, own in kinds if own == kind]:
            raise ValueError(f"The columns {names[:12]} of X {refusal}")


def refuse_times(values: Any, name: str) -> None:
    """For a target, weights or an offset, where a category can only mean its value."""
    if any(kind == "time" for _, kind in _column_kinds(values)):
        raise ValueError(f"{name} holds dates, times or durations. {_TIME_FIX}")


def _column_kinds(values: Any) -> list[tuple[Any, Kind]]:
    """Columns by name or position, with their kinds. Numeric ones may be left out."""
    if isinstance(values, np.ndarray | list | tuple | np.generic):
        return _array_kinds(values)
    if hasattr(values, "iloc") or hasattr(values, "categories"):
        return _pandas_kinds(values)
    if hasattr(values, "columns") or hasattr(values, "to_frame"):
        return _frame_kinds(values if hasattr(values, "columns") else values.to_frame())
    if hasattr(values, "__array__") and not is_pydata_sparse(values):
        return _column_kinds(np.asarray(values))
    return []


def _array_kinds(values: Any) -> list[tuple[Any, Kind]]:
    """Judged by the first row, since a column has one type."""
    if isinstance(values, np.ndarray) and values.dtype.kind not in "mMOSU":
        return []
    is_scalar = getattr(values, "ndim", 1) == 0
    row = values[()] if is_scalar else next(iter(values), ())
    entries = row if isinstance(row, np.ndarray | list | tuple) else [row]
    return [
        (j, "time" if isinstance(entry, TIMES) else "text")
        for j, entry in enumerate(entries)
        if isinstance(entry, (*TIMES, str, bytes))
    ]


def _pandas_kinds(values: Any) -> list[tuple[Any, Kind]]:
    """Without narwhals, which is slow on wide frames and refuses repeated names."""
    if values.ndim == 1:
        return [(0, _pandas_kind(values))]
    return [
        (name, _pandas_kind(values.iloc[:, j]))
        for j, (name, dtype) in enumerate(values.dtypes.items())
        if dtype.kind not in "biufc"
    ]


def _pandas_kind(column: Any) -> Kind:
    from pandas.api.types import infer_dtype

    if column.dtype.kind in "biufc":
        return "number"
    if hasattr(column.dtype, "categories"):
        return "time" if _pandas_kind(column.dtype.categories) == "time" else "category"
    if "dictionary" in str(column.dtype):  # Arrow's form of a category
        return "category"
    content = infer_dtype(column)
    if column.dtype.kind in "mM" or content.startswith(("date", "time", "period")):
        return "time"
    if content.startswith(("mixed", "unknown")):  # Objects of several types
        values = column.dropna().tolist()
        if any(isinstance(value, TIMES) for value in values):
            return "time"
        return "number" if all(hasattr(v, "__float__") for v in values) else "text"
    return "text" if content in ("string", "bytes", "interval") else "number"


def _frame_kinds(table: Any) -> list[tuple[Any, Kind]]:
    """Of polars, Arrow and any other library that narwhals knows."""
    import narwhals.stable.v2 as narwhals

    own_types = getattr(table, "dtypes", [None])  # Quicker to read, in a wide frame.
    if all(hasattr(own, "is_numeric") and own.is_numeric() for own in own_types):
        return []
    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        return []
    kinds: list[tuple[Any, Kind]] = []
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            kinds.append((name, "time"))
        elif dtype in (narwhals.Categorical, narwhals.Enum):
            kinds.append((name, "category"))
        elif dtype in (narwhals.String, narwhals.Binary) or dtype.is_nested():
            kinds.append((name, "text"))
    return kinds
