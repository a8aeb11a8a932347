"""The class shares behind a model's probabilities, by counting; and rescaling."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from .._data.arrays import Array
from .._estimator.pipelines import is_sampler
from .._validation.classes import class_factors
from .._validation.labels import encode_as
from .sampling import Sample


def counted_shares(model: Any, sample: Sample) -> Array | None:
    """The sample's shares after the model's own weights, or None if it hides those."""
    totals = _fitted_totals(model, sample)
    return None if totals is None else totals / totals.sum()


def _fitted_totals(model: Any, sample: Sample) -> Array | None:
    """The weight that each class had in the model's fit, up to a common factor."""
    if isinstance(model, Pipeline):
        if any(is_sampler(step) for _, step in model.steps):
            return None
        return _fitted_totals(model[-1], sample)
    if hasattr(model, "best_estimator_"):
        return _fitted_totals(model.best_estimator_, sample)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return _fitted_totals(model.estimator_, sample)
    if _is_hidden("", model):
        return None
    if isinstance(model, SVC | NuSVC):  # Its Platt scaling ignores all weights.
        return sample.counts
    if isinstance(model, ComplementNB):  # It has a prior, but never uses it.
        return 1.0 * (sample.counts > 0)
    if isinstance(model, CalibratedClassifierCV):  # It undoes the inner class weights.
        return sample.totals
    if (stated := _stated_prior(model)) is not None:
        totals = np.zeros(len(sample.labels))
        totals[encode_as(model.classes_, sample.labels)] = stated
        return totals
    parameters = model.get_params()
    if any(_is_hidden(*parameter) for parameter in parameters.items()):
        return None
    class_weight = parameters.get("class_weight")
    balanced_by = sample.counts if _balances_rows(model) else sample.totals
    return sample.totals * class_factors(class_weight, sample.labels, balanced_by)


def _is_hidden(name: str, value: object) -> bool:
    """Whether a part of a model changes the shares in a way that cannot be read off."""
    if name.endswith(("__class_weight", "__priors", "__class_prior", "__target_prior")):
        return value is not None
    may_resample = type(value).__module__.startswith("imblearn.")
    return may_resample or isinstance(value, FrozenEstimator)


def _balances_rows(model: Any) -> bool:
    """Whether class_weight="balanced" counts rows there, and not their weights."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import SGDClassifier
    from sklearn.tree import DecisionTreeClassifier

    kinds = (DecisionTreeClassifier, HistGradientBoostingClassifier, SGDClassifier)
    return isinstance(model, kinds)


def _stated_prior(model: Any) -> Array | None:
    """Priors that the model was told, as discriminants and naive Bayes can be."""
    for name in ("target_prior_", "priors_", "class_prior_"):
        if hasattr(model, name):
            return np.asarray(getattr(model, name))
    if hasattr(model, "class_log_prior_"):
        return np.exp(model.class_log_prior_)
    return None


def rescale(probabilities: Array, fitted: Array, target: Array) -> Array:
    """p'(k|x) ∝ p(k|x) target(k) / fitted(k)."""
    rescaled = probabilities / np.where(fitted > 0, fitted, np.inf) * target
    # Where the model is sure of a class that the target rules out, the target decides.
    rescaled[~rescaled.any(axis=1)] = target
    return rescaled / rescaled.sum(axis=1, keepdims=True)
