"""The lines under a table: how its errors were found, and where they are doubtful."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc
from sklearn import preprocessing

from .._data.arrays import Array
from .._validation.labels import listed
from ._assumptions import Assumptions
from ._census import Census
from ._estimate import Estimate
from ._models import Model
from ._terms import Terms

_SURVEY_WEIGHT = 20  # A larger mean weight is seldom a count of identical rows.
_HIGH_PEARSON_RATIO = 1.2  # At this ratio, errors are about a tenth too small.
_FEW_CLUSTERS = 30
_MOSTLY_SEEN = 0.85  # A sandwich sees less of a variance that about five clusters set.
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_ERRORS = {
    "model": "Model-based errors",
    "robust": "Robust errors",
    "HC1": "Robust errors (HC1)",
    "HC3": "Robust errors (HC3)",
}
AMOUNTS = (
    "y is not whole numbers, so the dispersion is estimated. For rates of counts, fit "
    'with the exposure as sample_weight and pass weights="precision".'
)
HELD_THETA = "theta is held at its estimate."
_REASONS = {
    "aliased": "Aliased, since other columns span them, and left out",
    "separated": "Separated, so that no finite estimate exists",
    "mixed": "Mixed by a step in front with a column that has no term of its own, "
    "and so not tested",
    "no slope": "Without a slope, as all rows are on a gap, or a step is not smooth",
}


def method(assumed: Assumptions, census: Census) -> str:
    """The kind of errors and weights, as the start of a table's first note."""
    sizes = " and ".join(f"{G:,}" for G in census.n_clusters)
    errors = _ERRORS.get(assumed.cov, f"Robust errors in {sizes} clusters")
    kinds = [] if assumed.counts_copies else [assumed.weights]
    kinds += [] if assumed.class_factors is None else ["class"]
    return f"{errors}, with {' and '.join(kinds)} weights" if kinds else errors


def without_errors(
    names: Sequence[str], stderr: Array, status: Array, census: Census
) -> Iterator[str]:
    """A note on the terms that have an estimate, but no error from a sandwich."""
    is_marked = np.isnan(stderr).ravel() & (status.ravel() == "")
    if not is_marked.any():
        return
    reason = "one row nearly determines, such as that of a rare level"
    if census.n_clusters:
        reason = "one cluster nearly determines, such as the fixed effect of a cluster"
    if len(census.n_clusters) == 2:
        reason += ", or whose two-way variance is negative"
    marked = _marked(names, is_marked)
    yield f"A sandwich has no error for a term that {reason}: {marked}."


def too_small_errors(
    estimate: Estimate, terms: Terms, status: Array, census: Census
) -> Iterator[str]:
    """A note on the terms whose sandwich rests on few rows or clusters."""
    is_low = (estimate.seen_share(terms.matrix) < _MOSTLY_SEEN) & (status == "")
    if not is_low.any():
        return
    is_low &= ~np.isnan(estimate.stderr(terms.matrix))
    if is_low.any():
        doubt = f"determine {_marked(terms.names, is_low)}, whose errors are too small."
        if census.n_clusters:
            yield f"A few clusters {doubt}"
        else:
            yield f'A few rows {doubt} Use cov="HC3".'


def _marked(names: Sequence[str], is_marked: Array) -> str:
    """The names of the terms that are marked in any class."""
    return listed(np.array(names)[is_marked.reshape(-1, len(names)).any(axis=0)])


def reasons(names: Sequence[str], status: Array) -> Iterator[str]:
    """A note for each status that leaves some terms without an estimate or a test."""
    for kind, reason in _REASONS.items():
        if (status == kind).any():
            yield f"{reason}: {_marked(names, status == kind)}."


def doubts(model: Model, assumed: Assumptions, census: Census) -> Iterator[str]:
    """Notes on assumptions that the user may not have meant to make."""
    if assumed.counts_copies and (sign := _sign_of_other_weights(model, census)):
        yield (
            f"The weights count as copies: {census.total_weight:,.10g} observations "
            f"from {census.n_rows:,} rows, though {sign}. If a row is a mean of that "
            'many things, such as claims or years, pass weights="precision". For '
            'survey weights pass weights="sampling".'
        )
    if assumed.counts_copies and assumed.is_sandwich and census.has_grouped_trials:
        yield "Each share counts as its weight in independent trials."
    if any(G < _FEW_CLUSTERS for G in census.n_clusters):
        yield f"With under {_FEW_CLUSTERS} clusters, errors tend to be too small."
    if model.estimates_theta:
        yield HELD_THETA


def _sign_of_other_weights(model: Model, census: Census) -> str | None:
    """Why the weights may not be counts of identical rows, or None."""
    likelihood = model.likelihood
    if census.has_fractional_weights:
        return "they are not whole numbers"
    if not census.has_weights or likelihood.is_for_shares:
        return None
    if likelihood.is_for_counts and census.has_fractional_targets:
        return "the counts in y are not whole numbers"
    if likelihood.family.has_dispersion:
        return "a measured y seldom repeats"
    is_large = census.total_weight > _SURVEY_WEIGHT * census.n_rows
    return "they are large" if is_large else None


def overdispersion(
    model: Model, assumed: Assumptions, pearson: float, df: float
) -> Iterator[str]:
    """A note if Pearson's statistic is both well and significantly above its mean."""
    if df > 0 and pearson > _HIGH_PEARSON_RATIO * df and chdtrc(df, pearson) < 0.01:
        fix = 'weights="precision"' if assumed.is_sandwich else 'dispersion="pearson"'
        if getattr(model.steps[-1], "family", None) == "poisson":
            fix += ', or fit family="negative_binomial"'
        yield (
            f"The Pearson ratio is {pearson / df:.3g}, where this family assumes 1: y "
            f"is overdispersed, and the errors are too small. Pass {fix}."
        )


def scaled_units(model: Model) -> Iterator[str]:
    """A note if the preprocessing has changed the units of the coefficients."""
    parts = (part for step in model.steps[:-1] for part in _parts(step))
    names = {type(part).__name__ for part in parts if _rescales(part)}
    if names:
        yield (
            f"Columns from {' and '.join(sorted(names))} have coefficients and ratios "
            "per unit of the scaler's output. marginal_effects uses the input's units."
        )


def _parts(step: Any) -> list[object]:
    """The step and its parameters, among which are any steps inside it."""
    try:
        return [step, *step.get_params().values()]
    except AttributeError:  # A user's step may lack parameters, or rename them.
        return [step]


def _rescales(part: object) -> bool:
    switches = (getattr(part, name, True) for name in ("with_std", "with_scaling"))
    return isinstance(part, _SCALERS) and all(switches)
