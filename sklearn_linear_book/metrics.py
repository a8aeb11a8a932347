"""Scores for model selection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from ._base.by_label import check_costs, is_labelled
from ._base.inputs import check_weights, require_length
from ._base.labels import encode_as, label_array

__all__ = ["CostScorer", "cost_scorer"]


@dataclass(frozen=True, eq=False)
class CostScorer:
    """Minus the mean cost of an estimator's predictions; see :func:`cost_scorer`."""

    cost_matrix: Any

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None
    ) -> float:
        # Labels on the matrix also cover a class that a training fold lacked.
        is_own = is_labelled(self.cost_matrix)
        labels = np.asarray(self.cost_matrix.index if is_own else estimator.classes_)
        costs = check_costs(self.cost_matrix, labels)
        true = encode_as(label_array(y), labels)
        predicted = encode_as(estimator.predict(X), labels, "The prediction")
        require_length(true, len(predicted), "y")
        weight = check_weights(sample_weight, len(true))
        return -float(np.average(costs[true, predicted], weights=weight))

    def get_metadata_routing(self) -> MetadataRequest:
        """Request ``sample_weight``: a row of weight 3 costs three times as much."""
        request = MetadataRequest(owner=self)
        request.score.add_request(param="sample_weight", alias=True)
        return request


def cost_scorer(cost_matrix: Any) -> CostScorer:
    """Make a ``scoring`` argument with which a search minimises the mean cost.

    Parameters
    ----------
    cost_matrix : array-like or DataFrame of shape (n_classes, n_classes)
        ``cost[true, predicted]``, in the order of the estimator's ``classes_``, or
        indexed by label on both axes.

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
    return CostScorer(cost_matrix)
