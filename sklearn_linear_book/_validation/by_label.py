"""Priors and costs, given in the order of `classes_` or by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.arrays import Array
from .column_types import as_frame
from .labels import declared_ranks, encode_as, listed

# The parameters that hold a value for each class, and how each can name its classes.
_BY_CLASS = {
    "cost_matrix": "a DataFrame with the labels on both axes",
    "code": "a pandas DataFrame indexed by label",
    "priors": "a dict by label",
    "train_prior": "a dict by label",
    "target_prior": "a dict by label",
}


def check_prior(prior: Any, classes: Array, name: str) -> Array:
    """The share of each class, from an array, a dict or a Series.

    Labels that are not among `classes` are dropped, and the rest is scaled to sum to
    one.
    """
    labels = None
    if hasattr(prior, "items"):
        labels, prior = zip(*prior.items(), strict=True) if len(prior) else ((), ())
    own = slice(None) if labels is None else positions(labels, classes, name)
    prior = _numbers(prior, name)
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
    costs = _numbers(cost_matrix, "cost_matrix")
    if is_labelled(cost_matrix):
        true = positions(cost_matrix.index, classes, "cost_matrix's index")
        predicted = positions(cost_matrix.columns, classes, "cost_matrix's header")
        costs = costs[np.ix_(true, predicted)]
    elif (header := _header(cost_matrix)) and costs.shape[0] == costs.shape[1]:
        # A polars frame has no index, so its rows follow its header, which is text.
        names = np.array([str(label) for label in classes.tolist()], dtype=object)
        places = positions(header, names, "cost_matrix's header")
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
    for name, labelled_form in _BY_CLASS.items():
        given = parameters.get(name)
        if isinstance(given, str | None) or hasattr(given, "keys"):
            continue
        if (is_square := name == "cost_matrix") and _header(given):
            continue
        ranks = declared_ranks(y, classes)
        if (np.diff(ranks) > 0).all():
            return
        values, by_class = _numbers(given, name), [ranks] * (1 + is_square)
        if values.shape[: len(by_class)] != (len(classes),) * len(by_class):
            continue  # The check of its shape will say so.
        if not np.array_equal(values, values[np.ix_(*by_class)]):
            raise ValueError(
                f"y is ordered {listed(classes[ranks.argsort()])}, but its classes are "
                f"{listed(classes)}, and {name} could follow either order. Give it as "
                f"{labelled_form}."
            )


def _header(table: Any) -> list[str]:
    """The names of a frame's columns, unless polars has made them up."""
    if not hasattr(table, "columns") or (frame := as_frame(table)) is None:
        return []
    made_up = [f"column_{j}" for j in range(len(frame.columns))]
    return [] if frame.columns == made_up else frame.columns


def is_labelled(cost_matrix: object) -> bool:
    """Whether the matrix has labels on both axes, as a pandas DataFrame has."""
    return hasattr(cost_matrix, "columns") and hasattr(cost_matrix, "index")


def _numbers(values: Any, name: str) -> Array:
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
