"""From a fitted model and its training data to an estimate with its covariance."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._model.objective import Objective, Point
from .._runtime.limits import require_side
from .._solver.separation.budget import Undecided
from .._solver.solve import Problem, Settings, solve
from . import _notes as notes
from ._assumptions import Assumptions
from ._census import Census
from ._covariance import sandwich_of_clusters, sandwich_of_rows
from ._estimate import Covariance, Estimate
from ._information import Information
from ._models import Data, Model, restate
from ._optimum import Optimum, reduce_and_polish, require_optimum
from ._selection import selection_note
from ._submodels import is_perfect
from ._terms import Terms
from ._whole_rows import WholeRows


@dataclass(frozen=True)
class Analysis:
    """What all the tables share: the exact optimum, its covariance, and any notes.

    Where a fit allows no inference, the fields from `optimum` on are left empty.
    """

    model: Model
    assumed: Assumptions
    census: Census
    terms: Terms
    theta: Array
    notes: list[str] = field(default_factory=list)
    optimum: Optimum | None = None
    information: Information | None = None
    covariance: Covariance | None = None
    dispersion: float = np.nan
    df_resid: float = np.nan

    @property
    def n(self) -> float:
        """The number of observations. Frequency weights count as so many rows."""
        census = self.census
        return (
            census.total_weight if self.assumed.counts_copies else 1.0 * census.n_rows
        )

    @property
    def has_row_residuals(self) -> bool:
        """Whether a residual is a whole row's, and not that of one of its copies."""
        return self.census.has_grouped_trials or not self.assumed.counts_copies

    @property
    def has_independent_trials(self) -> bool:
        """Whether a sandwich treats a share as its weight in independent trials."""
        return self.census.has_grouped_trials and self.assumed.counts_copies

    @property
    def estimates_dispersion(self) -> bool:
        given, family = self.assumed.dispersion, self.model.likelihood.family
        return given == "pearson" or (given == "auto" and family.has_dispersion)

    @property
    def deviance(self) -> float:
        plain = self.model.objective.without_penalty()
        return max(2 * Objective.at(plain, self.theta).value, 0.0)

    def saturated(self, phi: float) -> float:
        """The log-likelihood at μ = y, for that dispersion."""
        likelihood, copies = self.model.likelihood, self.assumed.counts_copies
        return self.model.rows.sum_targets(partial(likelihood.saturated, phi, copies))

    @property
    def estimate(self) -> Estimate:
        beta = self.theta.reshape(self.model.objective.shape).copy()
        beta[-1] += self.model.log_prior_ratio
        df = min((G - 1 for G in self.census.n_clusters), default=self.df_resid)
        df = df if self.estimates_dispersion else np.inf
        return Estimate(beta.ravel(), self.covariance, df, self.assumed.level)

    def noting(self, *lines: str) -> "Analysis":
        """This analysis, with further lines to print under its table."""
        return replace(self, notes=[*self.notes, *lines])


def analyse(model: Any, data: Data, assumed: Assumptions, reference: Any) -> Analysis:
    """Restate a fitted model on its data, and find its errors if the fit has any."""
    assumed.check(data.groups)
    restated = restate(model, data)
    assumed = assumed.with_class_factors(restated.class_factors)
    objective, census = restated.objective, Census.of(restated)
    if objective.penalty.is_zero:
        require_side(objective.size, "The covariance matrix", "Select fewer columns.")
    # Levels are reported as differences from the first, but not under a lasso or
    # bounds, since a difference would hide which weights are zero or on a bound.
    has_differences = bool(restated.constants) and objective.penalty.is_smooth
    terms = Terms.of(restated, reference, restated.factors * has_differences)
    _require_meaning(restated, assumed, census, len(terms.columns))
    has_errors = objective.penalty.is_zero
    if has_errors and assumed.trusts_the_family and _has_amounts(restated, census):
        assumed = replace(assumed, dispersion="pearson")
        restated = replace(restated, notes=(*restated.notes, notes.AMOUNTS))
    if assumed.weights == "sampling":
        restated = _with_mean_weight_one(restated, census)
    classes = restated.classes
    if classes is not None and terms.reference not in (None, classes[0]):
        restated = replace(restated, response=replace(restated.response, sign=-1.0))

    fitted = restated.objective.at(restated.theta)
    objective.rows.require_finite(fitted.gradient)
    bare = Analysis(restated, assumed, census, terms, fitted.theta, [*restated.notes])
    if not has_errors:
        return _penalised(bare, fitted)
    return _unpenalised(bare, fitted, selection_note(model, data.X, data.y))


def _require_meaning(
    model: Model, assumed: Assumptions, census: Census, n_terms: int
) -> None:
    """Refuse weights or clusters for which errors would have no clear meaning."""
    if 1 in census.n_clusters:
        raise ValueError(
            "groups has a single cluster among the rows with weight, so nothing shows "
            'how clusters vary. Pass finer groups, or use cov="robust".'
        )
    if not model.objective.penalty.is_zero:
        return
    if assumed.weights == "auto" and census.has_fractional_weights:
        raise ValueError(
            "sample_weight is not all whole numbers, and the errors depend on what it "
            'means. Pass weights="precision" for inverse variances, exposures or sizes '
            'of groups; weights="sampling" for survey or balancing weights; or '
            'weights="frequency" if they do count copies of a row.'
        )
    if assumed.counts_copies and census.has_weights and census.total_weight < n_terms:
        raise ValueError(
            f"The weights sum to {census.total_weight:g}, less than the {n_terms} "
            'coefficients. Weights are counts here. Pass weights="sampling" or '
            '"precision", or scale them to sum to the number of observations.'
        )
    if not model.objective.is_plain and assumed.weights == "sampling":
        raise ValueError(
            "Firth's correction depends on the scale of the weights, which survey "
            'weights lack. Fit without firth, or drop weights="sampling".'
        )
    is_of_means = census.has_weights and assumed.weights == "precision"
    trusts_theta = assumed.dispersion != "pearson" and not assumed.is_sandwich
    if model.estimates_theta and is_of_means and trusts_theta:
        raise ValueError(
            "theta was estimated with the weights as copies, so it is wrong for "
            'weights="precision". Fit the counts with an offset, or use cov="robust".'
        )


def _has_amounts(model: Model, census: Census) -> bool:
    """Whether y is no count, though the family is for counts.

    Such a y has a unit, on which a dispersion of 1 would make the errors depend.
    """
    is_amount = census.has_fractional_targets and census.has_fractional_totals
    return model.likelihood.is_for_counts and is_amount


def _with_mean_weight_one(model: Model, census: Census) -> Model:
    """The same model with its weights scaled, since survey weights have no scale."""
    objective, factor = model.objective, census.n_rows / census.total_weight
    scaled = replace(
        objective,
        rows=model.mapped_rows(partial(_times_weight, factor)),
        penalty=objective.penalty.times(factor),
        absolute_tol=factor * objective.absolute_tol,
    )
    return replace(model, objective=scaled)


def _times_weight(factor: float, block: Block) -> Block:
    return replace(block, weight=factor * block.weight)


def _penalised(bare: Analysis, fitted: Point) -> Analysis:
    """Check that the fit belongs to these data, and say why it has no errors."""
    model, objective = bare.model, bare.model.objective
    with np.errstate(all="ignore"):
        settings = Settings("auto", model.tol, max_iter=2)
        least = solve(Problem(objective, fitted.theta), fitted.theta, settings).value
    require_optimum(model, fitted, least)
    if objective.penalty.selects or objective.has_ridge:
        fix = f"Refit with {model.without_penalty}."
        if objective.penalty.selects:
            fix = (
                f"Refit the chosen columns on other rows, with {model.without_penalty}."
            )
        return bare.noting(
            f"A penalty biases estimates, which rules out p-values. {fix}"
        )
    return bare.noting(
        "A weight is on its bound, which rules out p-values. Refit without bounds."
    )


def _unpenalised(bare: Analysis, fitted: Point, selection: str | None) -> Analysis:
    """Polish the optimum, and add its dispersion and covariance where they hold.

    If y had a say in the columns, `selection` is the note that rules out errors.
    """
    model, objective = bare.model, bare.model.objective
    beta = model.by_score(fitted.theta)
    if model.rows.sum(partial(model.likelihood.n_on_boundary, beta)):
        return bare.noting(
            "Some means lie on the edge of their range, where errors do not hold. Use "
            "the log or the logit link."
        )
    may_separate, firsts = objective.is_plain, [first for first, _ in model.factors]
    try:
        optimum = reduce_and_polish(objective, fitted, model.tol, may_separate, firsts)
    except Undecided as reason:
        return bare.noting(
            f"No errors are given, since the check for separation gave up: {reason}. "
            "Drop or merge rare levels."
        )
    require_optimum(model, fitted, optimum.point.value, optimum)
    # A first level is the reference only if it is aliased. Without an intercept, or if
    # that level separates the classes, it keeps a term of its own.
    factors = [each for each in model.factors if optimum.is_aliased[each[0]]]
    polished = replace(
        bare,
        terms=Terms.of(model, bare.terms.reference, factors),
        theta=optimum.point.theta,
        optimum=optimum,
        information=Information.of(objective, optimum.point.theta, optimum.free),
    )
    if selection is not None:  # Residuals and leverages still describe the fit.
        described = _with_dispersion(polished, optimum)
        return replace(described, notes=[*bare.notes, selection])
    polished = polished.noting(*notes.doubts(model, bare.assumed, bare.census))
    return _with_covariance(_with_dispersion(polished, optimum), optimum)


def _with_dispersion(analysis: Analysis, optimum: Optimum) -> Analysis:
    """Add the dispersion, given or estimated, and the residual degrees of freedom."""
    model, census, assumed = analysis.model, analysis.census, analysis.assumed
    likelihood, beta = model.likelihood, model.by_score(analysis.theta)
    n_residuals = census.n_rows if analysis.has_row_residuals else analysis.n
    per_row = 1 if model.classes is None else len(model.classes) - 1
    df = n_residuals * per_row - optimum.n_parameters
    # A single trial cannot vary by more than its mean allows.
    may_be_overdispersed = likelihood.is_for_counts or census.has_grouped_trials
    trusts_the_variance = assumed.trusts_the_family or (
        analysis.has_independent_trials and assumed.cov not in ("model", "cluster")
    )
    pearson = model.rows.sum(partial(likelihood.pearson_statistic, beta))
    if may_be_overdispersed and trusts_the_variance:
        analysis = analysis.noting(*notes.overdispersion(model, assumed, pearson, df))
    if not analysis.estimates_dispersion:
        phi = 1.0 if assumed.dispersion == "auto" else float(assumed.dispersion)
        return replace(
            analysis, dispersion=phi, df_resid=analysis.n - optimum.n_parameters
        )
    if df > 0 and not is_perfect(model, optimum):
        return replace(analysis, dispersion=pearson / df, df_resid=1.0 * df)
    return replace(analysis, df_resid=1.0 * df).noting(
        "The fit is perfect, which leaves nothing to estimate errors from."
    )


def _with_covariance(analysis: Analysis, optimum: Optimum) -> Analysis:
    """Add the model-based covariance, or the sandwich that was asked for."""
    model, assumed = analysis.model, analysis.assumed
    information, scale = analysis.information, np.sqrt(analysis.dispersion)
    if information is None or np.isnan(analysis.dispersion):
        return analysis
    if not assumed.is_sandwich:
        return replace(analysis, covariance=Covariance(scale * information.root))

    n, p = analysis.n, optimum.n_parameters
    if n <= p:
        return analysis.noting("No residual is left to estimate robust errors from.")
    whole = WholeRows.of(model, information)
    if model.clusters is not None:
        correction = (n - 1) / (n - p)
        found = sandwich_of_clusters(whole, model.clusters, correction)
    else:
        link = model.likelihood.link if analysis.has_independent_trials else None
        correction = n / (n - p) if assumed.cov == "HC1" else 1.0
        found = sandwich_of_rows(whole, assumed, link, correction)
    root, sandwich = scale * whole.root, found.whitened / analysis.dispersion
    covariance = Covariance(root, sandwich, found.expectations, found.lone_directions)
    analysis = replace(analysis, covariance=covariance)
    terms, census = analysis.terms, analysis.census
    return analysis.noting(
        *notes.too_small_errors(analysis.estimate, terms, terms.status(optimum), census)
    )
