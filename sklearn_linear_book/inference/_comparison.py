"""The test of a fitted model against a reduced one that is nested in it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._estimator.pipelines import fitted_steps
from .._validation.column_types import refuse_dask
from . import _notes as notes
from ._analysis import Analysis, analyse
from ._assumptions import Assumptions
from ._dropping import constraints_of_span
from ._models import Data
from ._nesting import Span, embedding, require_nested
from ._optimum import restricted_minimum


@dataclass(frozen=True)
class Comparison:
    analysis: Analysis  # The analysis of the larger model.
    chi_square: float
    df: int
    status: str


def compare(
    model: Any, reduced: Any, data: Data, assumed: Assumptions, reference: Any
) -> Comparison:
    refuse_dask(data.X, "X")
    pair = {"model": model, "reduced": reduced}
    has_offset = [
        getattr(fitted_steps(m)[-1], "_had_offset", False) for m in pair.values()
    ]
    analyses, spans = [], []
    for (name, each), own in zip(pair.items(), has_offset, strict=True):
        # If neither was fitted with the offset, both get it, so that it is checked.
        offset = data.offset if own or not any(has_offset) else None
        own_data = replace(data, X=_own_columns(each, data.X, name), offset=offset)
        try:
            analysis = analyse(each, own_data, assumed, reference)
        except ValueError as error:
            raise ValueError(f"With the estimator given as {name}: {error}") from error
        if analysis.optimum is None or analysis.covariance is None:
            raise ValueError(
                f"The estimator given as {name} allows no test. {analysis.notes[-1]}"
            )
        analyses.append(analysis)
        spans.append(Span(analysis.model, analysis.optimum))
    require_nested(*spans)
    return _test(analyses[0], analyses[1], spans[0], spans[1])


def _own_columns(model: Any, X: Any, name: str) -> Any:
    """Those columns of X that the model was fitted on."""
    first = fitted_steps(model)[0]
    names = list(getattr(first, "feature_names_in_", []))
    if names and hasattr(X, "columns"):
        return X[names] if set(names) <= set(X.columns) else X
    shape = X.shape if hasattr(X, "shape") else np.shape(X[:1])
    width = getattr(first, "n_features_in_", None)
    if len(shape) == 2 and width not in (None, shape[1]):
        raise ValueError(
            f"The estimator given as {name} was fitted on {width} columns and X has "
            f"{shape[1]}, with no names to match them by. Fit both on frames whose "
            "columns have text for names, or choose its columns with a "
            "ColumnTransformer."
        )
    return X


def _test(full: Analysis, reduced: Analysis, outer: Span, inner: Span) -> Comparison:
    sizes = [
        span.optimum.n_parameters + span.model.estimates_theta
        for span in (outer, inner)
    ]
    if not (df := sizes[0] - sizes[1]):
        raise ValueError(
            "The two models span the same columns, so there is nothing to test. Leave "
            "some out of the reduced one."
        )
    lines = [f"The model has {sizes[0]} parameters, and the reduced one {sizes[1]}."]
    full = replace(full, notes=lines + full.notes)
    if full.model.estimates_theta:
        _require_testable_theta(full, reduced)
    objective, optimum = full.model.objective, outer.optimum
    if full.assumed.is_sandwich or not objective.is_plain:
        directions, shift = embedding(outer, inner)
        constraints = constraints_of_span(optimum, directions, objective.shape[1])
        if not len(constraints):
            return Comparison(full, np.nan, 0, "separated")
    if full.assumed.is_sandwich:
        # The test is of the fit, before any new prior has moved its intercepts.
        estimate = replace(full.estimate, theta=full.theta)
        value = constraints @ shift.repeat(objective.shape[1])
        chi2 = estimate.chi_square(constraints, value)
        return Comparison(full, chi2, len(constraints), "")
    least = inner.optimum.point.value
    if not objective.is_plain:  # Firth's penalty stays that of the full model.
        start = np.zeros(objective.size)
        least = restricted_minimum(
            objective, start, 1e-14, optimum.free, constraints
        ).value
    rise = (least - optimum.point.value) / full.dispersion
    if full.model.estimates_theta:  # Deviances under two thetas lack a common zero.
        rise += full.saturated(full.dispersion) - reduced.saturated(full.dispersion)
        full = replace(full, notes=[n for n in full.notes if n != notes.HELD_THETA])
    return Comparison(full, 2 * max(rise, 0.0), df, "")


def _require_testable_theta(full: Analysis, reduced: Analysis) -> None:
    """Refuse a test of the negative binomial's theta by anything but the likelihood.

    A Wald test is allowed if both models estimate theta, as it then tests only weights.
    """
    if full.assumed.is_sandwich:
        is_testable = reduced.model.estimates_theta
    else:
        is_testable = not full.estimates_dispersion and full.dispersion == 1
    if not is_testable:
        raise ValueError(
            "The models have different values of theta, which only the likelihood can "
            "compare, and not a sandwich or another dispersion than 1. Fit both with "
            "theta= the larger one's theta_."
        )
