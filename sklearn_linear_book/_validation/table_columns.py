"""Single columns of a frame of any library, or of an array, as numbers or as levels."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array
from .column_types import Kind, as_frame, column_kinds
from .labels import as_array, is_missing, listed


class TableColumns:
    """The columns of X. Their `names` are a frame's own, or an array's positions."""

    def __init__(self, X: Any):
        if sparse.issparse(X):
            raise TypeError(
                "A model with factors cannot read a sparse X. Pass a frame or an "
                "array, or encode the factors and leave categorical_features out."
            )
        self._is_pandas = hasattr(X, "iloc")
        self._frame = None if self._is_pandas else as_frame(X)
        self.X: Any = X if self._is_pandas or self._frame is not None else as_array(X)
        if len(shape := (self.X if self._frame is None else self._frame).shape) != 2:
            raise ValueError(
                f"X has the shape {shape}, but needs rows and columns. Reshape your "
                "data: for one row, select it with a list, as in X.iloc[[0]]."
            )
        self.n_rows = shape[0]
        own = getattr(self._frame or self.X, "columns", range(shape[1]))
        self.names: list[Hashable] = list(own)
        if twice := [name for name, n in Counter(self.names).items() if n > 1]:
            raise ValueError(
                f"X has more than one column named {listed(twice)}. Rename them."
            )
        given = dict(column_kinds(self.X))
        self.kinds: list[Kind] = [given.get(name, "number") for name in self.names]

    @cached_property
    def _series(self) -> list[Any]:
        """The columns of a pandas frame. `iloc` would take twice as long for each."""
        return [column for _, column in self.X.items()]

    def numbers(self, j: int) -> Array:
        """Column j, with NaN for a gap."""
        try:
            if self._is_pandas:
                column = self._series[j]
                if column.dtype.kind == "c":
                    raise TypeError("Complex data not supported")
                return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
            if self._frame is None:
                return np.asarray(self.X[:, j], np.float64)
            import narwhals.stable.v2 as narwhals

            if (column := self._frame[:, j]).dtype == narwhals.Object:
                return np.array(column.to_list(), np.float64)
            return column.cast(narwhals.Float64).to_numpy()
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The column {self.names[j]!r} of X is not numeric ({error}). Correct "
                "its values, or name it in categorical_features."
            ) from None

    def levels(self, j: int) -> tuple[list[Any], Array, bool]:
        """Column j's values, each row's index among them, and whether it declares them.

        Declared values come in their own order, and may have no row. The last value is
        None, so that the index −1, which marks a gap, finds it.
        """
        try:
            values, indices, is_declared = self._factorized(j)
        except TypeError as error:
            raise ValueError(
                f"The column {self.names[j]!r} of X holds values that cannot be levels "
                f"({error}). Turn them into text, or drop the column."
            ) from None
        plain = [None if is_missing(value) else value for value in values]
        return [*plain, None], indices.astype(np.intp, copy=False), is_declared

    def _factorized(self, j: int) -> tuple[list[Any], Array, bool]:
        if self._is_pandas:
            column = self._series[j]
            if hasattr(column.dtype, "categories"):
                return column.cat.categories.tolist(), column.array.codes, True
            indices, values = column.factorize()
            return values.tolist(), indices, False
        if self._frame is None:
            return _factorized_values(self.X[:, j])
        import narwhals.stable.v2 as narwhals

        column = self._frame[:, j]
        if column.dtype.is_nested():
            raise TypeError(f"their type is {column.dtype}")
        # Arrow's categories may be numbers, but those of polars are always text.
        is_category = self.kinds[j] == "category" and column.implementation.is_polars()
        if not (is_category or column.dtype == narwhals.String):
            return _factorized_values(np.fromiter(column.to_list(), object))
        declared = list(getattr(column.dtype, "categories", ()))
        text = column.cast(narwhals.String)
        values = declared or text.drop_nulls().unique().to_list()
        if not values:
            return [], np.full(self.n_rows, -1), False
        places = range(len(values))
        indices = text.replace_strict(values, places, return_dtype=narwhals.Int32)
        return values, indices.fill_null(-1).to_numpy(), bool(declared)


def column_values(column: Any) -> Array:
    """A narwhals column as an array, in which categories keep their own values.

    Beside a gap, `to_numpy` would turn the ends of pandas' intervals into floats, and
    Arrow's would fill the gap with another category.
    """
    import narwhals.stable.v2 as narwhals

    if column.dtype in (narwhals.Categorical, narwhals.Enum) and column.null_count():
        values, indices, _ = TableColumns(column.to_frame().to_native()).levels(0)
        return np.fromiter(values, object)[indices]
    return column.to_numpy()


def _factorized_values(column: Array) -> tuple[list[Any], Array, bool]:
    if column.dtype != object:
        values, indices = np.unique(column, return_inverse=True)
        return values.tolist(), indices, False
    index: dict[Any, int] = {}
    places = [index.setdefault(value, len(index)) for value in column.tolist()]
    return list(index), np.array(places, np.intp), False
