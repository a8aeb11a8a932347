"""The one place that imports private scikit-learn names."""

from typing import Any

from sklearn import get_config
from sklearn.base import _fit_context as fit_context
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.metrics._scorer import _Scorer as Scorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search import (
    _search_estimator_has as search_estimator_has,
)
from sklearn.model_selection._validation import (
    _insert_error_scores as insert_error_scores,
)
from sklearn.model_selection._validation import _score as checked_score
from sklearn.model_selection._validation import (
    _warn_or_raise_about_fit_failures as report_fit_failures,
)
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils._set_output import _get_output_config as get_output_config
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as num_samples

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Interval",
    "MultimetricScorer",
    "PassthroughScorer",
    "Scorer",
    "StrOptions",
    "callback_metadata",
    "check_method_params",
    "check_sample_weight",
    "checked_score",
    "fit_context",
    "get_output_config",
    "input_positions",
    "insert_error_scores",
    "num_samples",
    "report_fit_failures",
    "safe_indexing",
    "safe_split",
    "search_estimator_has",
]


def callback_metadata(estimator: Any, sample_weight: Any, hook: str) -> Any:
    """The `metadata` for one hook of an estimator's callbacks."""
    if sample_weight is None or not hasattr(estimator, "_skl_callbacks"):
        return None
    metadata = {"sample_weight": sample_weight}
    is_routed = hasattr(estimator, "_add_callback_routing")  # from scikit-learn 1.10
    if not (is_routed and get_config()["enable_metadata_routing"]):
        return metadata
    routing = get_routing_for_object(estimator)
    return routing.route_params(caller="fit", params=metadata).callback[hook]


def input_positions(column_transformer: Any, name: str) -> list[int]:
    """Of the columns that go to one of its transformers."""
    return column_transformer._transformer_to_input_indices[name]
