"""Class labels as people hold them, turned into indices into `classes_`."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from .._data.arrays import Array, is_dask
from .column_types import arrow_decoded, refuse_dask

# With more classes than this, `refuse_identifiers` counts rows and ignores weights.
MANY_CLASSES = 10_000


def as_array(values: Any) -> Array:
    """`np.asarray`, except that the items of a list or tuple keep their own types.

    Left to choose a type, NumPy would turn a number or a NaN among strings into text.
    """
    dtype = object if isinstance(values, list | tuple) else None
    return np.asarray(arrow_decoded(values), dtype)


def label_array(y: Any, first_row: int = 0) -> Array:
    """y as a vector in its own type. Missing and continuous labels are refused.

    `first_row` is the number of y's first row in the whole data, for error messages.
    """
    refuse_dask(y, "y")
    # Arrow's own `to_numpy` refuses text and gaps, and its categories need decoding.
    converts_itself = hasattr(y, "to_numpy") and not hasattr(y, "to_pylist")
    y = np.asarray(y.to_numpy()) if converts_itself else as_array(y)
    if y.ndim != 1:
        y = column_or_1d(y, warn=True)
    if y.dtype == object:
        y = _with_native_type(y, first_row)
    if y.dtype.kind in "fmM" and np.isnan(y).any():
        raise _missing_label_error(first_row + int(np.isnan(y).argmax()))
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if y.dtype.kind == "f" and not (np.isfinite(y) & (y == np.floor(y))).all():
        raise ValueError(
            "Unknown label type: y is continuous, and a classifier needs class "
            "labels. Use a regressor, or cut y into classes."
        )
    return y


def _with_native_type(y: Array, first_row: int) -> Array:
    """Cast labels of type object to a numeric type, if all of them are numbers."""
    values = y.tolist()
    types = set(map(type, values))
    if all(issubclass(kind, str) for kind in types):
        return y
    for row, label in enumerate(values, first_row):
        if is_missing(label):
            raise _missing_label_error(row)
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in types):
        return np.array(values)
    if len(types) > 1:
        names = ", ".join(sorted(kind.__name__ for kind in types))
        raise ValueError(
            f"Unknown label type: y mixes {names}. Convert the labels to one type."
        )
    return y


_TRUE = {True}  # `in` compares hashes for a set, and so never asks NA for a bool.


def is_missing(value: object) -> bool:
    # pandas' NA answers a comparison with NA, and NaN with False.
    return value is None or (value == value) not in _TRUE


def _missing_label_error(row: int) -> ValueError:
    return ValueError(
        f"y has a missing label (NaN, None or NA), first in row {row}. Drop those "
        "rows, or give them a class of their own."
    )


def encode(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them."""
    if y.dtype == object:
        classes = np.array(sorted(set(y.tolist())), dtype=object)
        return classes, encode_as(y, classes)
    if y.dtype.kind in "bi" and len(y) and y.min() >= 0 and y.max() < len(y):
        whole = y.astype(np.intp, copy=False)  # Counting is faster than sorting.
        is_seen = np.bincount(whole) > 0
        return np.flatnonzero(is_seen).astype(y.dtype), (is_seen.cumsum() - 1)[whole]
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def encode_groups(groups: Any, first_row: int = 0) -> tuple[Array, Array]:
    """`encode` for the names of clusters, which may be any values but missing ones."""
    refuse_dask(groups, "groups")
    values = as_array(groups)
    if values.shape[1:] not in ((), (1,)) or not values.ndim:
        raise ValueError(
            f"groups has shape {values.shape}, but needs one value per row, or two to "
            "cluster both ways."
        )
    values = values.ravel()
    names, codes = encode_with_gaps(values)
    if (is_gap := codes == len(names)).any():
        raise ValueError(
            "groups has a missing value, first in row "
            f"{first_row + is_gap.argmax()}. Give each row its cluster, or drop it "
            "and fit again."
        )
    return names, codes


def encode_with_gaps(values: Array) -> tuple[Array, Array]:
    """`encode` for values of any types. A missing one gets the index after the last."""
    if values.dtype != object:
        is_known = values == values
        names, own = encode(values[is_known])
        codes = np.full(len(values), len(names))
        codes[is_known] = own
        return names, codes
    known = [value for value in set(values.tolist()) if not is_missing(value)]
    try:
        known.sort(key=lambda value: (isinstance(value, str), value))
    except TypeError:  # Objects without an order go by their text.
        known.sort(key=str)
    index = {value: k for k, value in enumerate(known)}
    codes = np.array(
        [index.get(value, len(known)) for value in values.tolist()], np.intp
    )
    return np.fromiter(known, object), codes


def encode_as(labels: Any, classes: Array, name: str = "y") -> Array:
    """Each label's index among known classes."""
    index = {label: k for k, label in enumerate(classes.tolist())}
    labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    try:
        return np.array([index[label] for label in labels], dtype=np.intp)
    except KeyError as error:
        raise ValueError(
            f"{name} has the label {error.args[0]!r}, which is not among the classes "
            f"{listed(classes)}. Check its spelling and type."
        ) from None


def as_column(y: Any) -> Any:
    """The only column of a frame, or else y itself."""
    # Dask's Series has `columns` too, so the number of dimensions is needed.
    is_frame = hasattr(y, "columns") and getattr(y, "ndim", 2) == 2
    return y[y.columns[0]] if is_frame else y


def has_declared_order(y: Any) -> bool:
    """Whether y is an ordered categorical of pandas or Arrow, or a polars Enum."""
    dtype = _type_of(as_column(y))
    return bool(getattr(dtype, "ordered", False)) or type(dtype).__name__ == "Enum"


def _type_of(y: Any) -> Any:
    """The type of y's values. It is Arrow's own if Arrow holds them, even in pandas."""
    dtype = y.dtype if hasattr(y, "dtype") else getattr(y, "type", None)
    return getattr(dtype, "pyarrow_dtype", dtype)


def _categories(y: Any) -> Array:
    """The labels of a y that declares their order, from the lowest to the highest."""
    if hasattr(dtype := _type_of(y), "categories"):
        return label_array(dtype.categories)
    # Arrow keeps them beside the values, and not in the type.
    import pyarrow

    y = y.head(1) if is_dask(y) else y
    values = y if hasattr(y, "type") else pyarrow.array(y)
    if isinstance(values, pyarrow.ChunkedArray):
        values = values.combine_chunks()
    return label_array(values.dictionary.to_pandas())


def declared_ranks(y: Any, classes: Array) -> Array:
    """Each class's place in the order that y declares, or else in the sorted one."""
    if is_dask(y := as_column(y)) and hasattr(y, "cat"):
        y = y.head(0)  # Dask may know the categories only once it has read a chunk.
    if not has_declared_order(y):
        return np.arange(len(classes))
    places = encode_as(classes, _categories(y))
    return places.argsort().argsort()


def in_declared_order(y: Any, classes: Array) -> Array:
    """The classes from the lowest to the highest, as `declared_ranks` ranks them."""
    return classes[declared_ranks(y, classes).argsort()]


def labels_as_text(classes: Array) -> Array:
    """The classes as a polars frame would name its columns after them."""
    return np.array([str(label) for label in classes.tolist()], dtype=object)


def refuse_identifiers(classes: Array, counts: Array, totals: Array) -> None:
    """Refuse a y that is an ID or a measurement, before arrays are sized by it.

    `counts` and `totals` are each class's number of rows and sum of weights. A weight
    counts as that many copies of its row.
    """
    copies = np.maximum(counts, totals) if len(classes) <= MANY_CLASSES else counts
    if np.count_nonzero(copies < 2) > 20 and 2 * len(classes) > copies.sum():
        raise ValueError(
            f"y has {len(classes):,} different values in {counts.sum():,} rows, so it "
            "looks like an ID or a continuous column. Pass the column of class "
            "labels, merge the classes of one row, or use a regressor."
        )


def listed(values: Any, most: int = 12) -> str:
    """The first few values, written as a list for an error message."""
    items = [repr(value) for value in np.asarray(values, dtype=object)[:most].tolist()]
    return "[" + ", ".join(items + ["..."] * (len(values) > most)) + "]"
