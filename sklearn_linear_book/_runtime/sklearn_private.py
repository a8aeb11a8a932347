"""The private scikit-learn names that the estimators need.

They load with the package, so the list is kept short. Those that only the search needs
are in `_search/sklearn_private.py`, which loads on first use.
"""

from typing import TYPE_CHECKING, Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.base import _fit_context as fit_context
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils._set_output import _get_output_config as get_output_config
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as num_samples

if TYPE_CHECKING:
    from sklearn.compose import ColumnTransformer
    from sklearn.metrics._scorer import _Scorer as Scorer
else:
    # The public factory leads to the class of scorers, whatever that is called.
    Scorer = type(make_scorer(accuracy_score))

__all__ = [
    "HasMethods",
    "Interval",
    "Scorer",
    "StrOptions",
    "callback_metadata",
    "check_sample_weight",
    "fit_context",
    "get_output_config",
    "input_positions",
    "num_samples",
    "safe_indexing",
]


def callback_metadata(
    estimator: BaseEstimator, sample_weight: Any, hook: str
) -> dict[str, Any] | None:
    """The `metadata` for one hook of an estimator's callbacks."""
    if sample_weight is None or not hasattr(estimator, "_skl_callbacks"):
        return None
    metadata = {"sample_weight": sample_weight}
    is_routed = hasattr(estimator, "_add_callback_routing")  # from scikit-learn 1.10
    if not (is_routed and get_config()["enable_metadata_routing"]):
        return metadata
    routing = get_routing_for_object(estimator)
    return routing.route_params(caller="fit", params=metadata).callback[hook]


def input_positions(column_transformer: "ColumnTransformer", name: str) -> list[int]:
    """The positions of the columns that go to the transformer of that name."""
    return column_transformer._transformer_to_input_indices[name]
