"""Scores for model selection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import MetadataRequest

from ._data.arrays import Array, is_dask
from ._estimator.pipelines import flattened_steps, transformed
from ._estimator.row_wise import sum_by_rows
from ._estimator.wrapping import metadata_request
from ._runtime.sklearn_private import Scorer
from ._validation.by_label import (
    check_costs,
    is_labelled,
    refuse_ambiguous_order,
    refuse_other_order,
)
from ._validation.classes import class_factors
from ._validation.column_types import refuse_dask
from ._validation.inputs import check_weights, require_some_weight
from ._validation.labels import encode_as, in_declared_order, label_array, listed
from ._validation.row_costs import (
    CheckedCosts,
    check_row_costs,
    has_pairs,
    is_by_row,
    require_costs_for,
)

__all__ = ["CostScorer", "cost_scorer", "mean_cost"]


def mean_cost(
    y_true: Any,
    y_pred: Any,
    *,
    cost_matrix: Any,
    labels: Any = None,
    sample_weight: Any = None,
) -> float:
    """Return the mean of ``cost_matrix[true, predicted]``.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
    cost_matrix : array-like or DataFrame of shape (n_classes, n_classes)
        Or one for each row: of shape (n_samples, n_classes, n_classes), or a frame with
        a column for each pair of labels (true, predicted).
    labels : array-like of shape (n_classes,), default=None
        The order of an unlabelled matrix; by default the sorted labels that occur.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    cost : float
    """
    costs = _incurred(y_true, y_pred, cost_matrix, labels)
    return float(np.average(costs, weights=check_weights(sample_weight, len(costs))))


def _incurred(y_true: Any, y_pred: Any, cost_matrix: Any, labels: Any) -> Array:
    """The cost of each row's prediction."""
    given, y_true, y_pred = y_true, label_array(y_true), label_array(y_pred)
    check_consistent_length(y_true, y_pred)
    refuse_dask(cost_matrix, "cost_matrix")
    if has_pairs(cost_matrix):
        labels = None
    elif is_labelled(cost_matrix):
        labels = cost_matrix.index
    if labels is None:
        labels = np.union1d(y_true, y_pred)
        refuse_ambiguous_order({"cost_matrix": cost_matrix}, given, labels)
    labels = np.asarray(labels)
    if is_by_row(cost_matrix):
        costs = check_row_costs(cost_matrix, labels, labels)
        require_costs_for(costs, len(y_true))
    else:
        costs = check_costs(cost_matrix, labels)
        costs = np.broadcast_to(costs, (len(y_true), *costs.shape))
    true, predicted = encode_as(y_true, labels), encode_as(y_pred, labels, "y_pred")
    return costs[np.arange(len(costs)), true, predicted]


class CostScorer(Scorer):
    """What :func:`cost_scorer` returns: it reads the order of ``classes_``."""

    # Routed costs get a plain mean, by which any two models can be compared. A search
    # whose candidates share one rule sets this, to weight the classes by that rule.
    _weighs_routed_costs = False

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests. A scorer without costs asks for ``cost_matrix``.

        Returns
        -------
        routing : MetadataRequest
        """
        routing = super().get_metadata_routing()
        is_unset = routing.score.requests.get("cost_matrix") is None
        if is_unset and self._kwargs["cost_matrix"] is None:
            routing.score.add_request(param="cost_matrix", alias=True)
        return routing

    def _warn_overlap(self, message: str, kwargs: dict[str, Any]) -> None:
        """Routed costs override nothing in a scorer that has none."""
        if self._kwargs["cost_matrix"] is not None:
            super()._warn_overlap(message, kwargs)

    def _score(
        self,
        method_caller: Callable[..., Array],
        estimator: BaseEstimator,
        X: Any,
        y_true: Any,
        **kwargs: Any,
    ) -> float:
        routed, weight = kwargs.pop("cost_matrix", None), kwargs.get("sample_weight")
        costs = self._kwargs["cost_matrix"] if routed is None else routed
        if costs is None:
            return -_own_cost(estimator, X, y_true, weight)
        _refuse_ambiguous_costs(estimator, y_true, costs)
        if routed is None and not is_dask(X):
            return super()._score(
                method_caller, estimator, X, y_true, labels=estimator.classes_, **kwargs
            )
        if routed is None:
            of_chunk = partial(_cost_sums, estimator, cost_matrix=costs)
            sums = sum_by_rows(of_chunk, X, y=y_true, sample_weight=weight)
        else:
            sums = _routed_cost_sums(estimator, X, y_true, weight, routed)
        require_some_weight(total := sums[1].sum())
        if routed is not None and self._weighs_routed_costs:
            model = flattened_steps(estimator)[-1]
            return -_at_own_shares(_as_with_costs(model), sums)
        return -float(sums[0].sum() / total)


def _order_of(estimator: BaseEstimator) -> Array:
    """The classes in the order of an ordinal model, or in one that a wrapper saw."""
    model = flattened_steps(estimator)[-1]
    # Another library's `order_` may be that of something else.
    name = "order_" if hasattr(model, "thresholds_") else "_class_order"
    return getattr(model, name, estimator.classes_)


def _refuse_ambiguous_costs(estimator: BaseEstimator, y: Any, cost_matrix: Any) -> None:
    if not is_dask(cost_matrix):  # Such costs are checked chunk by chunk.
        given = {"cost_matrix": cost_matrix}
        refuse_ambiguous_order(given, y, estimator.classes_)
        refuse_other_order(given, estimator.classes_, _order_of(estimator))


def _routed_cost_sums(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, cost_matrix: Any
) -> Array:
    """`_cost_sums` over all rows, for costs that the model may also decide by."""
    per_row = {"y": y, "sample_weight": sample_weight}
    if not (is_dask(X) and is_by_row(cost_matrix)):
        sums = partial(_cost_sums, estimator, cost_matrix=cost_matrix, is_routed=True)
        return sum_by_rows(sums, X, **per_row)
    classes, order = estimator.classes_, _order_of(estimator)
    if np.array_equal(order, classes):
        order = in_declared_order(y, classes)
    costs = check_row_costs(cost_matrix, classes, order)
    sums = partial(_checked_cost_sums, estimator)
    return sum_by_rows(sums, X, cost_matrix=costs, **per_row)


def _checked_cost_sums(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, cost_matrix: Array
) -> Array:
    """`_cost_sums` for a chunk of routed costs that already follow `classes_`."""
    costs = CheckedCosts(cost_matrix)
    return _cost_sums(estimator, X, y, sample_weight, costs, is_routed=True)


def _cost_sums(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    cost_matrix: Any,
    is_routed: bool = False,
) -> Array:
    """`_sums_by_class` of the costs of the model's predictions for these rows."""
    classes, y = estimator.classes_, label_array(y)
    chosen = (
        _decisions(estimator, X, cost_matrix) if is_routed else estimator.predict(X)
    )
    costs = _incurred(y, chosen, cost_matrix, classes)
    return _sums_by_class(_class_indices(y, classes), costs, sample_weight, classes)


def _class_indices(y: Array, classes: Array) -> Array:
    """`encode_as`, but a label that is no class gets the index after the last."""
    true, known = np.full(len(y), len(classes)), np.isin(y, classes)
    true[known] = encode_as(y[known], classes)
    return true


def _sums_by_class(
    true: Array, costs: Array, sample_weight: Any, classes: Array
) -> Array:
    """Two rows: the weighted sum of the costs in each class, and that of the weights.

    A last column has the sums of the classes that the model has not seen.
    """
    weight = check_weights(sample_weight, len(true), allow_zero=True)
    return np.array(
        [np.bincount(true, w, len(classes) + 1) for w in (weight * costs, weight)]
    )


def _decisions(estimator: BaseEstimator, X: Any, cost_matrix: Any) -> Array:
    """The predictions under these costs, if the model takes costs and wants them."""
    *earlier, model = flattened_steps(estimator)
    request = metadata_request(model, "predict", "cost_matrix")
    # The requests that an earlier release saved do not mention the costs.
    if not (hasattr(model, "with_rule") if request is None else request):
        return estimator.predict(X)
    # `GridSearchCV.predict` passes nothing on, so the model is called directly.
    return model.predict(transformed(earlier, X), cost_matrix=cost_matrix)


def _as_with_costs(model: Any) -> Any:
    """The model at the target prior that it has once it is given any costs."""
    return model._ruled(None, "balanced") if hasattr(model, "_ruled") else model


def _own_cost(estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any) -> float:
    """The mean of the model's own costs, with the classes at the shares it assumes."""
    model = flattened_steps(estimator)[-1]
    costs = getattr(model, "cost_matrix_", None)
    if costs is None:
        costs = check_costs(getattr(model, "cost_matrix", None), model.classes_)
    of_chunk = partial(_own_cost_sums, estimator, costs)
    sums = sum_by_rows(of_chunk, X, y=y, sample_weight=sample_weight)
    return _at_own_shares(model, sums)


def _at_own_shares(model: Any, sums: Array) -> float:
    """The mean cost from `_sums_by_class`, at the shares that the model assumes."""
    cost, weight = sums[:, :-1]  # A class that it has not seen has no share.
    class_weight = getattr(model, "class_weight", None)
    shares = weight * class_factors(class_weight, model.classes_, weight)
    if not getattr(model, "_keeps_training_shares", True):
        shares = model.target_prior_ * (weight > 0)
    if not (is_counted := shares > 0).any():
        raise ValueError(
            f"No row of the classes {listed(model.classes_)} has any weight here, so "
            "there is no cost. Check the labels in y, and the weights."
        )
    means = cost[is_counted] / weight[is_counted]
    return float(np.average(means, weights=shares[is_counted]))


def _own_cost_sums(
    estimator: BaseEstimator, costs: Array, X: Any, y: Any, sample_weight: Any
) -> Array:
    """`_cost_sums` for the model's own costs, which lack the classes it never saw."""
    classes, y = estimator.classes_, label_array(y)
    check_consistent_length(X, y)
    true, chosen = _class_indices(y, classes), encode_as(estimator.predict(X), classes)
    with_unseen = np.vstack([costs, np.zeros(len(classes))])
    return _sums_by_class(true, with_unseen[true, chosen], sample_weight, classes)


def cost_scorer(cost_matrix: Any = None) -> CostScorer:
    """Make a ``scoring`` argument with which a search minimises the mean cost.

    Parameters
    ----------
    cost_matrix : array-like or DataFrame of shape (n_classes, n_classes), default=None
        ``cost[true, predicted]``, in the order of the estimator's ``classes_``, or
        indexed by label on both axes. By default, the cost that the estimator itself
        minimises: its own costs, with the classes weighted by its ``class_weight`` or
        to its target prior. Rows of a class that it has not seen then do not count.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y)`` is minus the mean cost, so greater is better.

    Notes
    -----
    With metadata routing, ``cost_scorer()`` takes a ``cost_matrix`` from the search,
    which splits costs by row along with X. It is then minus their :func:`mean_cost`,
    and a ``RescaledClassifier`` decides by them too.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_linear_book.metrics import cost_scorer
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> cost_scorer([[0, 1], [5, 0]])(DummyClassifier().fit(X, y), X, y)
    -1.25
    """
    if is_by_row(cost_matrix):
        raise ValueError(
            "Costs by row cannot be split by fold inside a scorer. Use cost_scorer(), "
            "sklearn.set_config(enable_metadata_routing=True) and "
            "search.fit(X, y, cost_matrix=costs)."
        )
    return CostScorer(mean_cost, -1, {"cost_matrix": cost_matrix}, "predict")
