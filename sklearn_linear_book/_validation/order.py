"""The order of a y whose classes have one."""

from typing import Any

import numpy as np

from .._data.arrays import Array
from .labels import (
    as_array,
    declared_ranks,
    encode_as,
    has_declared_order,
    label_array,
    listed,
)


def class_ranks(order: Any, y: Any, labels: Array) -> Array:
    """Each label's rank: in `order`, else as y declares it, else as a number."""
    if order is not None:
        return _ranks_in(order, labels)
    if len(labels) > 2 and labels.dtype.kind in "OSU" and not has_declared_order(y):
        raise ValueError(
            f"The labels {listed(labels)} have no order of their own. Pass order=[...] "
            "from the lowest to the highest, or make y an ordered categorical."
        )
    return declared_ranks(y, labels)


def _ranks_in(order: Any, labels: Array) -> Array:
    if isinstance(order, set | frozenset | dict) or as_array(order).ndim != 1:
        raise ValueError(
            f"order must list the labels from the lowest to the highest; got {order!r}."
        )
    given = label_array(order)
    if len(set(given.tolist())) < len(given):
        raise ValueError(f"order={listed(given)} repeats a label. List each one once.")
    if lacking := [label for label in labels.tolist() if label not in given.tolist()]:
        raise ValueError(
            f"y has the labels {listed(lacking)}, which order={listed(given)} lacks. "
            "List every label, in the type that y has."
        )
    return np.argsort(encode_as(labels, given).argsort())
