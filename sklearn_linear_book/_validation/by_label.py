"""Priors and costs, given in the order of `classes_` or by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.arrays import Array
from .column_types import as_frame
from .labels import encode_as, in_declared_order, labels_as_text, listed

# The parameters that hold a value for each class, and how each can name its classes.
_BY_CLASS = {
    "cost_matrix": "a DataFrame with the labels on both axes",
    "code": "a pandas DataFrame indexed by label",
    "priors": "a dict by label",
    "train_prior": "a dict by label",
    "target_prior": "a dict by label, such as dict(zip(model.classes_, shares))",
}
_BY_ROW = "a DataFrame with a column for each pair of labels (true, predicted)"


def check_prior(prior: Any, classes: Array, name: str) -> Array:
    """The share of each class, from an array, a dict or a Series.

    Labels that are not among `classes` are dropped, and the rest is scaled to sum to
    one.
    """
    labels = None
    if hasattr(prior, "items"):
        labels, prior = zip(*prior.items(), strict=True) if len(prior) else ((), ())
    own = slice(None) if labels is None else positions(labels, classes, name)
    prior = finite_numbers(prior, name)
    if labels is None and prior.shape != (len(classes),):
        raise ValueError(
            f"{name} has shape {prior.shape}, but needs one share for each of the "
            f"classes {listed(classes)}. Where a fold may lack a class, use a dict."
        )
    if (prior < 0).any():
        raise ValueError(f"{name} has a negative share: {prior}. Use 0 or more.")
    if not abs(prior.sum() - 1) <= 1e-6:
        raise ValueError(
            f"{name} must sum to one, but sums to {prior.sum():g}. Divide it by that."
        )
    if not prior[own].any():
        raise ValueError(
            f"{name} gives no share to any of the classes {listed(classes)}. Give one."
        )
    return prior[own] / prior[own].sum()


def check_costs(cost_matrix: Any, classes: Array) -> Array:
    """costs[true, predicted] from an array or a frame. By default an error costs 1."""
    if cost_matrix is None:
        return 1 - np.eye(len(classes))
    costs = finite_numbers(cost_matrix, "cost_matrix")
    if is_labelled(cost_matrix):
        true = positions(cost_matrix.index, classes, "cost_matrix's index")
        predicted = positions(cost_matrix.columns, classes, "cost_matrix's header")
        costs = costs[np.ix_(true, predicted)]
    elif (header := _header(cost_matrix)) and costs.shape[0] == costs.shape[1]:
        # A polars frame has no index, so its rows follow its header, which is text.
        places = positions(header, labels_as_text(classes), "cost_matrix's header")
        costs = costs[np.ix_(places, places)]
    if costs.shape != (len(classes),) * 2:
        raise ValueError(
            f"cost_matrix has shape {costs.shape}, but needs a row (true) and a column "
            f"(predicted) for each of the classes {listed(classes)}."
        )
    return costs


def check_margins(cost_matrix: Any, classes: Array) -> Array:
    """`check_costs` for costs that serve as the margins Δ of a loss."""
    costs = check_costs(cost_matrix, classes)
    if (costs < 0).any() or np.diagonal(costs).any():
        raise ValueError(
            "cost_matrix sets the margins here, so it needs a zero diagonal and no "
            "negative entry. Subtract from each row its diagonal entry."
        )
    return costs


def refuse_ambiguous_order(
    parameters: Mapping[str, Any], y: Any, classes: Array
) -> None:
    """Refuse unlabelled values by class if y declares another order than `classes`.

    The user may have had either order in mind. Values that read the same in both orders
    are accepted.
    """
    if _unlabelled(parameters):  # On Dask, y's order may have to be computed.
        refuse_other_order(parameters, classes, in_declared_order(y, classes))


def refuse_other_order(
    parameters: Mapping[str, Any], classes: Array, order: Array
) -> None:
    """The same, for `order` as the classes from the lowest to the highest."""
    places = encode_as(order, classes)
    if (np.diff(places) > 0).all():
        return
    for name in _unlabelled(parameters):
        values, labelled_form = finite_numbers(parameters[name], name), _BY_CLASS[name]
        axes = [0, 1] if name == "cost_matrix" else [0]
        if name == "cost_matrix" and values.ndim == 3:
            axes, labelled_form = [1, 2], _BY_ROW
        if values.shape[axes[0] : axes[-1] + 1] != (len(classes),) * len(axes):
            continue  # The check of its shape will say so.
        reordered = values
        for axis in axes:
            reordered = reordered.take(places, axis)
        if not np.array_equal(values, reordered):
            raise ValueError(
                f"y is ordered {listed(order)}, but its classes are {listed(classes)}, "
                f"and {name} could follow either order. Give it as {labelled_form}."
            )


def _unlabelled(parameters: Mapping[str, Any]) -> list[str]:
    """The names of the values by class that do not say which class is which."""
    return [
        name
        for name in _BY_CLASS
        if not isinstance(given := parameters.get(name), str | None)
        and not hasattr(given, "keys")
        and not (name == "cost_matrix" and _header(given))
    ]


def _header(table: Any) -> list[str]:
    """The names of a frame's columns, unless polars has made them up."""
    if not hasattr(table, "columns") or (frame := as_frame(table)) is None:
        return []
    made_up = [f"column_{j}" for j in range(len(frame.columns))]
    return [] if frame.columns == made_up else frame.columns


def is_labelled(cost_matrix: object) -> bool:
    """Whether the matrix has labels on both axes, as a pandas DataFrame has."""
    return hasattr(cost_matrix, "columns") and hasattr(cost_matrix, "index")


def finite_numbers(values: Any, name: str) -> Array:
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} has NaN or infinity. Use finite numbers.")
    return numbers


def positions(labels: Any, classes: Array, name: str) -> Array:
    """Where each class stands among `labels`, which must name each exactly once.

    A fold may lack a class, so extra labels are an error only if a class is missing
    too.
    """
    labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    times = np.array([labels.count(label) for label in classes.tolist()])
    if (times != 1).any():
        encode_as(labels, classes, name)  # A misspelt label gets its own error.
        raise ValueError(
            f"{name} must name every class once, but lacks or repeats "
            f"{listed(classes[times != 1])}."
        )
    return np.array([labels.index(label) for label in classes.tolist()])
