"""Whether y had a say in the columns that a model was fitted on.

Columns that were chosen or built to match y match it even where it is noise, and no
formula for an error allows for that.
"""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any, NoReturn

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from .._data.arrays import is_dask
from .._estimator.pipelines import pipeline_steps, transformed
from .._runtime.sklearn_private import input_positions
from ..rescaled import RescaledClassifier

# A step's output is compared under this many shuffles of y. A choice that depends on y
# enough to do harm seldom comes out the same in all of them.
_SHUFFLES = 5


def selection_note(model: Any, X: Any, y: Any) -> str | None:
    """Why the fitted model's columns rule out p-values, or None if they do not."""
    layers = list(_layers(model))
    for layer in layers:
        if _is_search(layer) and (parameter := _searched_step_parameter(layer)):
            return (
                f"The search chose {parameter} by y, which rules out p-values. Fit a "
                "clone of its best_estimator_ on other rows, and pass that."
            )
    preprocessing = [
        step
        for layer in layers
        if isinstance(layer, Pipeline)
        for _, outer in layer.steps[:-1]
        for step in pipeline_steps(outer)
    ]
    for position, step in enumerate(preprocessing):
        learner = _part_that_learned(step, preprocessing[:position], X, y)
        if learner is not None:
            return (
                f"{type(learner).__name__} learned from y, which rules out p-values. "
                "Fit that step on other rows, and wrap it in FrozenEstimator."
            )
    return None


def _layers(model: Any) -> Iterator[Any]:
    """The model, the one that it wraps, and so on down to the linear model.

    Freezing a layer excuses nothing, since its steps and its linear model were still
    fitted on the same rows.
    """
    yield model
    if isinstance(model, Pipeline):
        yield from _layers(model.steps[-1][1])
    elif isinstance(model, FrozenEstimator):
        yield from _layers(model.estimator)
    elif isinstance(model, RescaledClassifier):
        yield from _layers(model.estimator_)
    elif _is_search(model):
        yield from _layers(model.best_estimator_)


def _is_search(model: Any) -> bool:
    return hasattr(model, "best_estimator_") and not isinstance(model, FrozenEstimator)


def _searched_step_parameter(search: Any) -> str | None:
    """A parameter that varies among the candidates, and is not the linear model's.

    The model's own parameters leave the columns as they are. Of a grid of penalties,
    only the fit without one has p-values, so the search has no table to pick from.
    """
    best, candidates = search.best_estimator_, search.cv_results_["params"]
    parts = best.get_params() | {"": best}
    models = [layer for layer in _layers(best) if not isinstance(layer, Pipeline)]
    for name in dict.fromkeys(name for each in candidates for name in each):
        values = [each.get(name) for each in candidates]
        owner = parts.get(name.rpartition("__")[0])
        is_models_own = any(model is owner for model in models)
        is_a_step = any(hasattr(value, "fit") for value in values)
        if (is_a_step or not is_models_own) and len(set(map(repr, values))) > 1:
            return name
    return None


def _part_that_learned(step: Any, earlier: list[Any], X: Any, y: Any) -> Any:
    """The part of a step that learned from y, or None. X is the input of `earlier`."""
    parts = list(_unfrozen_parts(step))
    if declared := [part for part in parts if _is_known(part) and _needs_y(part)]:
        return declared[0]
    unknown = [part for part in parts if not _is_known(part)]
    if unknown and not _ignores_y(step, transformed(earlier, X), y):
        return unknown[0] if len(unknown) == 1 else step
    return None


def _unfrozen_parts(step: Any) -> Iterator[Any]:
    """The single transformers within a step that were fitted along with the model."""
    if isinstance(step, Pipeline):
        inner = [part for _, part in step.steps]
    elif isinstance(step, FeatureUnion):
        inner = [part for _, part in step.transformer_list]
    elif isinstance(step, ColumnTransformer):
        # A part that was given no columns is listed, but was not fitted.
        inner = [
            part for name, part, _ in step.transformers_ if input_positions(step, name)
        ]
    else:
        if not (step is None or isinstance(step, str) or _is_frozen(step)):
            yield step
        return
    for part in inner:
        yield from _unfrozen_parts(part)


def _is_frozen(part: Any) -> bool:
    """Whether it was fitted beforehand, as may be the model in `SelectFromModel`."""
    if isinstance(part, SelectorMixin) and hasattr(part, "prefit"):
        return part.prefit or isinstance(part.estimator, FrozenEstimator)
    return isinstance(part, FrozenEstimator)


def _is_known(part: Any) -> bool:
    """Whether scikit-learn or this package wrote it, so that `_needs_y` can tell."""
    package = type(part).__module__.partition(".")[0]
    return package in ("sklearn", __name__.partition(".")[0])


def _needs_y(part: Any) -> bool:
    if _is_search(part):
        return True
    if isinstance(part, SelectorMixin):
        keeps_all = getattr(part, "k", None) == "all"
        return not (keeps_all or isinstance(part, VarianceThreshold))
    y = signature(part.fit).parameters.get("y")
    is_in_signature = y is not None and y.default is Parameter.empty
    return is_in_signature or get_tags(part).target_tags.required


class _UnreadableTarget:
    """Stands in for y, and fails on any attempt to read it."""

    def _fail(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("This target has no values.")

    __array__ = __eq__ = __ne__ = __bool__ = _fail


def _ignores_y(step: Any, X: Any, y: Any) -> bool:
    """Whether a step's output is independent of y, found by fitting copies of it.

    A user's own transformer seldom declares that it reads y. Many read it only to check
    it, and those give the same output for any order of its values.
    """
    if _output_of_copy(step, X, _UnreadableTarget()) is not None:
        return True
    if is_dask(X) or (output := _output_of_copy(step, X, y)) is None:
        return False
    rng, y = np.random.default_rng(0), np.asarray(y)
    others = (_output_of_copy(step, X, rng.permutation(y)) for _ in range(_SHUFFLES))
    return all(joblib.hash(other) == joblib.hash(output) for other in others)


def _output_of_copy(step: Any, X: Any, y: Any) -> Any:
    """What a fresh copy of the step gives in a Pipeline, or None if it fails."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            copy = _unfitted(step)
            if hasattr(copy, "fit_transform"):
                return copy.fit_transform(X, y)
            return copy.fit(X, y).transform(X)
    except Exception:  # A user's step can fail in any way.
        return None


def _unfitted(step: Any) -> Any:
    """A clone, or a deep copy of a step whose constructor breaks `clone`'s rules."""
    try:
        return clone(step)
    except (AttributeError, RuntimeError, TypeError):
        return deepcopy(step)
