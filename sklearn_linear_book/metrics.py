"""Scores for model selection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length

from ._data.arrays import Array, is_dask
from ._estimator.pipelines import flattened_steps
from ._estimator.row_wise import sum_by_rows
from ._runtime.sklearn_private import Scorer
from ._validation.by_label import check_costs, is_labelled, refuse_ambiguous_order
from ._validation.classes import class_factors
from ._validation.inputs import check_weights
from ._validation.labels import encode_as, label_array, listed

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
    labels : array-like of shape (n_classes,), default=None
        The order of an unlabelled matrix; by default the sorted labels that occur.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    cost : float
    """
    given, y_true, y_pred = y_true, label_array(y_true), label_array(y_pred)
    check_consistent_length(y_true, y_pred)
    if is_labelled(cost_matrix):
        labels = cost_matrix.index
    if labels is None:
        labels = np.union1d(y_true, y_pred)
        refuse_ambiguous_order({"cost_matrix": cost_matrix}, given, labels)
    labels = np.asarray(labels)
    costs = check_costs(cost_matrix, labels)
    costs = costs[encode_as(y_true, labels), encode_as(y_pred, labels, "y_pred")]
    return float(np.average(costs, weights=check_weights(sample_weight, len(costs))))


class CostScorer(Scorer):
    """What :func:`cost_scorer` returns: it reads the order of ``classes_``."""

    def _score(
        self,
        method_caller: Callable[..., Array],
        estimator: BaseEstimator,
        X: Any,
        y_true: Any,
        **kwargs: Any,
    ) -> float:
        if self._kwargs["cost_matrix"] is None:
            return -_own_cost(estimator, X, y_true, kwargs.get("sample_weight"))
        refuse_ambiguous_order(self._kwargs, y_true, estimator.classes_)
        if is_dask(X):
            sums = partial(_cost_sums, estimator, self._kwargs["cost_matrix"])
            weight = kwargs.get("sample_weight")
            cost, total = sum_by_rows(sums, X, y=y_true, sample_weight=weight)
            check_weights([total], 1)  # This refuses weights that sum to zero.
            return -cost / total
        return super()._score(
            method_caller, estimator, X, y_true, labels=estimator.classes_, **kwargs
        )


def _cost_sums(
    estimator: BaseEstimator, cost_matrix: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[float, float]:
    """The weighted sum of the costs of some rows, and the sum of their weights."""
    weight = check_weights(sample_weight, X.shape[0], allow_zero=True)
    if not (total := float(weight.sum())):
        return 0.0, 0.0
    rule = {"cost_matrix": cost_matrix, "labels": estimator.classes_}
    mean = mean_cost(y, estimator.predict(X), sample_weight=weight, **rule)
    return total * mean, total


def _own_cost(estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any) -> float:
    """The mean of the model's own costs, with the classes at the shares it assumes."""
    model = flattened_steps(estimator)[-1]
    costs = getattr(model, "cost_matrix_", None)
    if costs is None:
        costs = check_costs(getattr(model, "cost_matrix", None), model.classes_)
    sums = partial(_cost_sums_by_class, estimator, costs)
    cost, weight = sum_by_rows(sums, X, y=y, sample_weight=sample_weight)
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


def _cost_sums_by_class(
    estimator: BaseEstimator, costs: Array, X: Any, y: Any, sample_weight: Any
) -> Array:
    """The sum of the costs and the sum of the weights in each class.

    Rows of a class that the model has not seen are left out, since it has no costs for
    them.
    """
    classes, y = estimator.classes_, label_array(y)
    check_consistent_length(X, y)
    weight = check_weights(sample_weight, len(y), allow_zero=True)
    known = np.isin(y, classes)
    true, weight = encode_as(y[known], classes), weight[known]
    cost = costs[true, encode_as(estimator.predict(X)[known], classes)]
    return np.array(
        [np.bincount(true, w, len(classes)) for w in (weight * cost, weight)]
    )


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

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_linear_book.metrics import cost_scorer
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> cost_scorer([[0, 1], [5, 0]])(DummyClassifier().fit(X, y), X, y)
    -1.25
    """
    return CostScorer(mean_cost, -1, {"cost_matrix": cost_matrix}, "predict")
