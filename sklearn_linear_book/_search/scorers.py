"""Which scorer a search uses, and how it copes with a fold that lacks a class."""

from collections.abc import Callable
from copy import copy
from inspect import signature
from typing import Any, TypeAlias

import joblib
import numpy as np
from sklearn.model_selection import ParameterGrid

from .._data.arrays import Array
from .._estimator.prediction import scores_by_accuracy
from .._runtime.sklearn_private import Scorer
from .._validation.labels import encode, encode_as, label_array
from .grids import without_automatic
from .plan import with_parameters
from .preprocessing import last_step
from .sklearn_private import MultimetricScorer

# A scorer, or several in one. It takes a model, X, y and any metadata.
AnyScorer: TypeAlias = Callable[..., Any]

# These parameters set the rule by which a classifier decides.
_OF_THE_RULE = ("cost_matrix", "target_prior", "class_weight")


def minimise_one_cost(estimator: Any, param_grid: Any) -> bool:
    """Whether all candidates decide by the same costs, prior and class weights.

    Accuracy would undo that rule, since it favours a model that flags nobody.
    """
    prefix, _ = last_step(estimator)
    rules = set()
    for parameters in ParameterGrid(_of_the_rule(param_grid or {}, prefix)):
        _, last = last_step(with_parameters(estimator, parameters))
        rule = [getattr(last, name, None) for name in _OF_THE_RULE]
        if not scores_by_accuracy(last) or all(part is None for part in rule):
            return False
        rules.add(joblib.hash(rule))
    return len(rules) == 1


def _of_the_rule(param_grid: Any, prefix: str) -> list[dict[str, Any]]:
    """The part of the grid that sets the last step's rule, or replaces that step."""
    return [
        {
            name: values
            for name, values in grid.items()
            if name.removeprefix(prefix) in _OF_THE_RULE
            or prefix.startswith(f"{name}__")
        }
        for grid in ParameterGrid(without_automatic(param_grid)).param_grid
    ]


def over_all_classes(scorer: AnyScorer) -> AnyScorer:
    """The same scorer, but its metric is told the classes in place of guessing them."""
    if isinstance(scorer, MultimetricScorer):
        twin = copy(scorer)
        twin._scorers = {k: over_all_classes(v) for k, v in scorer._scorers.items()}
        return twin
    if not isinstance(scorer, Scorer) or "labels" in scorer._kwargs:
        return scorer
    if type(scorer) is not Scorer:  # A subclass has its own way to score.
        return scorer
    # To a metric of predicted labels, such as F1, `labels` means what to average over.
    reads_labels = "predict" in np.atleast_1d(scorer._response_method)
    if reads_labels or "labels" not in signature(scorer._score_func).parameters:
        return scorer
    twin = copy(scorer)  # It keeps its requests for metadata.
    twin.__class__ = AllClassesScorer
    return twin


class AllClassesScorer(Scorer):
    """A metric of probabilities or scores, on rows whose classes are not the model's.

    A class that the model has not seen has the probability zero.
    """

    def _score(
        self,
        method_caller: Callable[..., Array],
        estimator: Any,
        X: Any,
        y_true: Any,
        **kwargs: Any,
    ) -> float:
        present = encode(label_array(y_true))[0] if np.ndim(y_true) == 1 else None
        classes = getattr(estimator, "classes_", None)
        if present is None or classes is None or np.array_equal(present, classes):
            return super()._score(method_caller, estimator, X, y_true, **kwargs)
        kwargs["labels"] = labels = np.union1d(present, classes)
        options = self._kwargs | kwargs
        is_ovr = options.get("multi_class") == "ovr" and len(labels) > 2
        if len(labels) == len(classes) and not is_ovr:
            return super()._score(method_caller, estimator, X, y_true, **kwargs)
        values = _by_class(estimator, X, np.atleast_1d(self._response_method), labels)
        if is_ovr and options.get("average", "macro") == "macro":
            # A class without rows has no curve, so the mean is over the other classes.
            y, weight = label_array(y_true), options.get("sample_weight")
            areas = [
                self._score_func(y == labels[k], values[:, k], sample_weight=weight)
                for k in encode_as(present, labels)
            ]
            return self._sign * float(np.mean(areas))
        return self._sign * self._score_func(y_true, values, **options)


def _by_class(model: Any, X: Any, methods: Array, labels: Array) -> Array:
    """Call the first of those methods that exists, and give each label a column."""
    method = next((name for name in methods if hasattr(model, name)), methods[0])
    known = getattr(model, method)(X)
    if known.ndim == 1:  # A single score stands for two classes.
        known = np.column_stack([-known, known]) / 2
    never = 0.0 if method == "predict_proba" else known.min() - 1
    values = np.full((len(known), len(labels)), never, dtype=known.dtype)
    values[:, encode_as(model.classes_, labels)] = known
    return values
