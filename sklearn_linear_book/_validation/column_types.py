"""The types of columns, and the refusal of those that only look like numbers to NumPy.

NumPy would turn a time into a count of ticks, in whatever unit it happens to be stored.
It would turn a postcode in a column of text or categories into a quantity, which then
gets a slope.
"""

from collections.abc import Hashable
from datetime import date, time, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .._data.arrays import is_dask, is_pydata_sparse

if TYPE_CHECKING:
    import narwhals.stable.v2 as narwhals
    import pandas as pd

Kind = Literal["number", "time", "category", "text"]
ColumnKinds: TypeAlias = list[tuple[Hashable, Kind]]

TIMES = (np.datetime64, np.timedelta64, date, time, timedelta)
_TIME_FIX = (
    "Convert them to numbers in a unit of your choice, such as days: "
    '(t - start) / np.timedelta64(1, "D").'
)


def as_frame(X: Any) -> "narwhals.DataFrame[Any] | None":
    """A frame of any library, wrapped by narwhals, or None if X is not a frame."""
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def refuse_dask(values: object, name: str) -> None:
    """Refuse a Dask collection, which NumPy would silently load into memory.

    A lazy frame of polars is refused too, since it has no rows yet.
    """
    if type(values).__name__ == "LazyFrame":
        raise TypeError(f"{name} is a LazyFrame, without rows. Pass {name}.collect().")
    if is_dask(values):
        fix = "see the manual's page on Dask for the calls that run there"
        raise TypeError(
            f"{name} is a Dask collection, but this call works in memory. Pass "
            f"{name}.compute(), or {fix if name == 'X' else 'make X one too'}."
        )


def refuse_non_numeric_columns(
    X: Any, encoder: str = "categorical_features or a OneHotEncoder"
) -> None:
    """Refuse times, categories and text. The message recommends `encoder`."""
    refuse_kinds(column_kinds(X), encoder)


def refuse_kinds(kinds: ColumnKinds, encoder: str) -> None:
    fix = f"Drop them, encode them with {encoder}, or cast true quantities to float."
    refusals = {
        "time": f"hold dates, times or durations. {_TIME_FIX}",
        "category": f"hold categories. {fix}",
        "text": f"are not numeric. {fix}",
    }
    for kind, refusal in refusals.items():
        if names := [name for name, own in kinds if own == kind]:
            raise ValueError(f"The columns {names[:12]} of X {refusal}")


def safe_for_numpy(values: Any, name: str) -> Any:
    """A target, weights or an offset, in a form that NumPy turns into true numbers.

    Times are refused. Categories are allowed, since one can only stand for its value.
    """
    refuse_dask(values, name)
    if any(kind == "time" for _, kind in column_kinds(values)):
        raise ValueError(f"{name} holds dates, times or durations. {_TIME_FIX}")
    return arrow_decoded(values)


def arrow_decoded(values: Any) -> Any:
    """An Arrow column or table with its categories as plain values; else `values`.

    On the way to NumPy, Arrow would fill a gap in categories with one of them.
    """
    if not type(values).__module__.startswith("pyarrow"):
        return values
    if hasattr(values, "column_names"):
        columns = [arrow_decoded(column) for column in values.columns]
        return type(values).from_arrays(columns, values.column_names)
    is_category = hasattr(getattr(values, "type", None), "index_type")
    return values.cast(values.type.value_type) if is_category else values


def column_kinds(values: Any) -> ColumnKinds:
    """Each column's name or position, with its kind. Numeric ones may be left out."""
    if isinstance(values, np.ndarray | list | tuple | np.generic):
        return _array_kinds(values)
    if hasattr(values, "iloc") or hasattr(values, "categories"):
        return _pandas_kinds(values)
    if hasattr(values, "columns") or hasattr(values, "to_frame"):
        return _frame_kinds(values if hasattr(values, "columns") else values.to_frame())
    if hasattr(values, "__array__") and not is_pydata_sparse(values):
        return column_kinds(np.asarray(values))
    return []


def _array_kinds(values: Any) -> ColumnKinds:
    """The kinds in an array or a list, judged by the first row alone."""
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


def _pandas_kinds(values: "pd.DataFrame | pd.Series") -> ColumnKinds:
    """The kinds in a pandas object.

    This avoids narwhals, which is slow on wide frames and refuses repeated names.
    """
    if values.ndim == 1:
        return [(0, _pandas_kind(values))]
    return [
        # To take a column out is slow, and a type for text tells enough.
        (name, "text" if dtype.type is str else _pandas_kind(values.iloc[:, j]))
        for j, (name, dtype) in enumerate(values.dtypes.items())
        if dtype.kind not in "biufc"
    ]


def _pandas_kind(column: "pd.Series | pd.Index") -> Kind:
    from pandas.api.types import infer_dtype

    if column.dtype.kind in "biufc":
        return "number"
    if hasattr(column.dtype, "categories"):
        return "time" if _pandas_kind(column.dtype.categories) == "time" else "category"
    if "dictionary" in str(column.dtype):  # This is Arrow's form of a category.
        return "category"
    content = infer_dtype(column)
    if column.dtype.kind in "mM" or content.startswith(("date", "time", "period")):
        return "time"
    if content.startswith(("mixed", "unknown")):  # The objects have several types.
        return _kind_of_objects(column.dropna().tolist())
    return "text" if content in ("string", "bytes", "interval") else "number"


def _kind_of_objects(values: list[Any]) -> Kind:
    if any(isinstance(value, TIMES) for value in values):
        return "time"
    return "number" if all(hasattr(v, "__float__") for v in values) else "text"


def _frame_kinds(table: Any) -> ColumnKinds:
    """The kinds in a frame of polars, Arrow or another library that narwhals knows."""
    import narwhals.stable.v2 as narwhals

    # In a wide frame, the library's own types are quicker to read than narwhals'
    # schema.
    own_types = getattr(table, "dtypes", [None])
    if all(hasattr(own, "is_numeric") and own.is_numeric() for own in own_types):
        return []
    if (frame := as_frame(table)) is None:
        return []
    kinds: ColumnKinds = []
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            kinds.append((name, "time"))
        elif dtype in (narwhals.Categorical, narwhals.Enum):
            kinds.append((name, "category"))
        elif dtype in (narwhals.String, narwhals.Binary) or dtype.is_nested():
            kinds.append((name, "text"))
        elif dtype == narwhals.Object:
            values = [v for v in frame[name].to_list() if v is not None]
            kinds.append((name, _kind_of_objects(values)))
    return kinds
