"""A Pipeline's preprocessing, fitted once for many last steps.

The preprocessing is every step but the last, however the Pipelines are nested.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    get_routing_for_object,
)

from .._estimator.pipelines import pipeline_steps, transformed
from .folds import Data


def last_step(model: Any) -> tuple[str, Any]:
    """The prefix of the last step's parameters, and that step.

    A model that is no Pipeline is its own last step, with an empty prefix.
    """
    prefix = ""
    while _is_plain_pipeline(model) and hasattr(model.steps[-1][1], "fit"):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return prefix, model


def _is_plain_pipeline(model: Any) -> bool:
    """Whether it can be taken apart. A user's subclass may fit in a way of its own."""
    library = type(model).__module__.partition(".")[0]
    return isinstance(model, Pipeline) and library in ("sklearn", "imblearn")


class _Receiver(BaseEstimator):
    """Stands in for a last step, and keeps what the Pipeline hands to it.

    So the Pipeline itself still does the resampling, the caching and the routing.
    """

    def __init__(self, step: Any):
        self.step = step

    def fit(self, X: Any, y: Any = None, **metadata: Any) -> Self:
        self.data_ = Data(X, y, metadata)
        return self

    def get_metadata_routing(self) -> MetadataRequest | MetadataRouter:
        return get_routing_for_object(self.step)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.step)


@dataclass(frozen=True)
class Preprocessing:
    # A Pipeline that is fitted but for its last step, or a model with no preprocessing.
    pipeline: Any

    def transform(self, X: Any) -> Any:
        if not last_step(self.pipeline)[0]:
            return X
        return transformed(pipeline_steps(self.pipeline)[:-1], X)

    def followed_by(self, last: Any) -> Any:
        return with_last_step(self.pipeline, last)


def fit_preprocessing(model: Any, data: Data) -> tuple[Preprocessing, Data]:
    """The fitted preprocessing, and the arguments of the last step's `fit`."""
    prefix, last = last_step(model)
    if not prefix:
        return Preprocessing(model), data
    receiver = _Receiver(last)
    pipeline = with_last_step(clone(model), receiver)
    pipeline.fit(data.X, data.y, **data.metadata)
    received = receiver.data_
    del receiver.data_  # The fitted Pipeline should not keep the fold's rows alive.
    return Preprocessing(pipeline), received


def with_last_step(model: Any, last: Any) -> Any:
    """A shallow copy of the model that ends in `last`, and shares the other steps."""
    if not last_step(model)[0]:
        return last
    pipeline, (name, step) = copy(model), model.steps[-1]
    pipeline.steps = [*model.steps[:-1], (name, with_last_step(step, last))]
    return pipeline
