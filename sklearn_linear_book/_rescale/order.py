"""The order of the classes, where y or an ordinal model inside declares one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._data.arrays import Array
from .._estimator.pipelines import flattened_steps
from .._validation.labels import in_declared_order, label_array
from .._validation.order import class_ranks
from ..ordinal import OrdinalLogit


def declared_order(estimator: Any, y: Any, labels: Array) -> Array:
    """The labels in the order that the estimator or y declares, or else sorted.

    A bare array of priors or costs might follow that order, and not `classes_`.
    """
    for order in _stated_orders(estimator):
        # A model deep inside may see other labels, such as the indices of classes.
        if set(labels.tolist()) <= set(label_array(order).tolist()):
            ranks = class_ranks(order, y, labels)
            if (np.diff(ranks) < 0).any():
                return labels[ranks.argsort()]
    try:
        return in_declared_order(y, labels)
    except ValueError:  # No array follows an order that lacks a frozen model's class.
        return labels


def _stated_orders(estimator: Any) -> Iterator[Any]:
    for part in (estimator, *estimator.get_params().values()):
        if isinstance(part, FrozenEstimator):
            last = flattened_steps(part)[-1]
            if isinstance(last, OrdinalLogit):
                yield last.order_
        elif isinstance(part, OrdinalLogit) and np.ndim(part.order) == 1:
            yield part.order


def with_order_of(y: Any, labels: Array, estimator: Any) -> Any:
    """The estimator, told y's order if it needs one. On Dask it never sees y itself."""
    if not isinstance(estimator, OrdinalLogit) or estimator.order is not None:
        return estimator
    order = labels[class_ranks(None, y, labels).argsort()]
    return clone(estimator).set_params(order=order.tolist())
