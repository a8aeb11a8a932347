"""Looking inside a fitted Pipeline, search or FrozenEstimator."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._validation.factors import design_names
from .._validation.sparse_format import well_formed
from .factor_steps import without_factors


def fitted_steps(model: Any) -> list[Any]:
    """The estimators that a row passes through, in order; a bare one is its own.

    A model with factors counts as two, an encoder and a model of what that gives.
    """
    check_is_fitted(model)
    return [part for step in flattened_steps(model) for part in without_factors(step)]


def flattened_steps(model: Any) -> list[Any]:
    """The steps inside nested Pipelines, fitted searches and frozen estimators."""
    if model is None or model == "passthrough":
        return []
    if isinstance(model, FrozenEstimator):
        return flattened_steps(model.estimator)
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in flattened_steps(step)]
    if hasattr(model, "best_estimator_"):
        return flattened_steps(model.best_estimator_)
    if hasattr(model, "cv_results_") and getattr(model, "refit", True) is False:
        raise ValueError("This search kept no model. Fit it with refit=True.")
    return [model]


def pipeline_steps(model: Any) -> list[Any]:
    """The steps of nested Pipelines, fitted or not; a bare estimator is its own."""
    if not isinstance(model, Pipeline):
        return [] if model is None or model == "passthrough" else [model]
    return [inner for _, step in model.steps for inner in pipeline_steps(step)]


def transformed(steps: list[Any], X: Any) -> Any:
    """X after `steps`, as at prediction time, when samplers do nothing."""
    for step in steps:
        X = X if is_sampler(step) else step.transform(well_formed(X))
    return X


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def column_names(steps: list[Any]) -> list[str]:
    """The names of the columns of the last step's `coef_`; else x0, x1 and so on."""
    *earlier, last = steps
    names = None
    try:
        for step in earlier:
            known = getattr(step, "feature_names_in_", None) if names is None else names
            names = step.get_feature_names_out(known)
    except AttributeError:  # a step, or a part of one, does not name its output
        names = None
    if names is None:
        numbered = [f"x{j}" for j in range(last.n_features_in_)]
        names = getattr(last, "feature_names_in_", numbered)
    # A wrapper's `coef_` is that of the one model inside it.
    inner = flattened_steps(getattr(last, "estimator_", last))[-1]
    return design_names(getattr(inner, "_factors", {}), list(map(str, names)))
