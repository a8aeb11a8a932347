"""A test of dropping each input column or term of a formula, or of a reduced model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._estimator.columns import InputColumns
from .._estimator.factor_steps import FactorEncoder
from .._runtime.threads import borrow_blas_threads
from .._validation.labels import listed
from . import _notes as notes
from ._analysis import Analysis, analyse
from ._assumptions import Assumptions
from ._comparison import Comparison, compare
from ._dropping import constraints_of_dropping, remaining_columns, terms_to_drop
from ._formula_terms import formula_terms
from ._inputs import Inputs, direct_feeds, encoded_feeds, n_sources
from ._models import Data, Model
from ._printing import Labels, Table
from ._submodels import least_value
from ._wald import SINGULAR


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Table):
    """What :func:`anova` found.

    Attributes
    ----------
    title : str
    terms : list of str
        The input columns that the model uses, or the terms of its formula. With
        ``reduced`` there is one row, for all that the reduced model lacks.
    statistic, df, pvalue : ndarray of shape (n_terms,)
    status : ndarray of str
        ``"aliased"``, ``"separated"`` or ``"mixed"`` where a column has NaN for that
        reason.
    distribution : {"chi2", "F"}
    notes : list of str
    """

    title: str
    terms: list[str]
    statistic: Array
    df: Array
    pvalue: Array
    status: Array
    distribution: str
    notes: list[str]

    def _heading(self) -> list[str]:
        return [self.title]

    def _labels(self) -> Labels:
        return {"term": self.terms}

    def _columns(self) -> dict[str, Array]:
        return {n: getattr(self, n) for n in ("statistic", "df", "pvalue", "status")}

    def _printed_columns(self) -> dict[str, Array]:
        titles = {"statistic": self.distribution, "pvalue": "p"}
        return {titles.get(name, name): v for name, v in self._columns().items()}


@borrow_blas_threads()
def anova(
    model: Any,
    X: Any,
    y: Any,
    *,
    reduced: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    weights: str = "auto",
    cov: str = "model",
    groups: Any = None,
    dispersion: str | float = "auto",
    ci: str = "wald",
    level: float = 0.95,
    reference: Any = None,
) -> Anova:
    """Test whether each input column can be dropped, all of a factor's levels at once.

    The test is the likelihood ratio; F where the dispersion is estimated; and Wald's
    under a sandwich. All other columns stay in the model. A column that a step in
    front mixes with others, as ``PCA`` does, cannot be dropped alone and has no test.

    Behind a ``FormulaTransformer`` the tests are of the formula's terms, and of type
    II: the interactions that contain a term are left out on both sides of its test.

    Parameters
    ----------
    model, X, y : object
        As in :func:`~sklearn_linear_book.summary`.
    reduced : estimator, default=None
        A second model that was fitted to the same rows, to test against in place of
        dropping each column. It must be nested: the same family, link and weights, and
        no prediction that ``model`` cannot make. Each of the two takes the columns of
        a frame that it was fitted on, and ``offset`` if it was fitted with one.
    sample_weight, offset, weights, cov, groups, dispersion : object
        As in ``summary``.
    ci, level, reference : object
        As in ``summary``. The tests do not depend on them.

    Returns
    -------
    table : Anova

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from sklearn_linear_book import LeastSquares
    >>> from sklearn_linear_book.inference import anova
    >>> X, y = [["a"], ["a"], ["b"], ["b"], ["c"], ["c"]], [1, 3, 2, 4, 6, 8]
    >>> table = anova(make_pipeline(OneHotEncoder(), LeastSquares()).fit(X, y), X, y)
    >>> table.statistic.round(6), table.df
    (array([7.]), array([2]))
    """
    data = Data.of(X, y, sample_weight, offset, groups)
    assumed = Assumptions(weights, cov, dispersion, ci, level)
    if reduced is not None:
        return _against_reduced(compare(model, reduced, data, assumed, reference))
    analysis = analyse(model, data, assumed, reference)
    restated, estimate = analysis.model, analysis.estimate
    terms = formula_terms(restated, X)
    columns = [_Column(t.name, t.own, False, t.is_mixed, t.containing) for t in terms]
    columns = columns or _tested_columns(restated, X)
    _refuse_mixed(columns)
    names = [column.name for column in columns]
    lines = analysis.notes
    if shared := [c.name for c in columns if c.has_interactions and not c.is_mixed]:
        lines = [*lines, f"{listed(shared)} share terms, which are dropped with each."]
    if any(len(column.containing) for column in columns):
        lines = ["Each term is tested without those that contain it (type II).", *lines]
    tests = [_test_of_column(analysis, column) for column in columns]
    chi2, df, status = (np.array([test[k] for test in tests]) for k in range(3))
    statistic, pvalue = estimate.joint_test(chi2, np.maximum(df, 1))
    if analysis.covariance is not None:
        has_failed = bool((np.isnan(chi2) & (status == "")).any())
        unit = "term" if terms else "column"
        method = _method(analysis, has_failed, f"tests of dropping each {unit}")
        if has_failed and not analysis.assumed.is_sandwich:
            method.append(
                f"A test is empty where the fit without the {unit} found no optimum."
            )
        lines = [*method, *notes.reasons(names, status), *lines]
    kind = estimate.joint_distribution
    return Anova(restated.title, names, statistic, df, pvalue, status, kind, lines)


def _against_reduced(found: Comparison) -> Anova:
    analysis, names, status = found.analysis, ["added terms"], np.array([found.status])
    estimate, df = analysis.estimate, np.array([found.df])
    statistic, pvalue = estimate.joint_test(np.array([found.chi_square]), df.clip(1))
    has_failed = bool(np.isnan(found.chi_square)) and not found.status
    method = _method(analysis, has_failed, "test against the reduced model")
    lines = [*method, *notes.reasons(names, status), *analysis.notes]
    title, kind = analysis.model.title, estimate.joint_distribution
    return Anova(title, names, statistic, df, pvalue, status, kind, lines)


@dataclass(frozen=True)
class _Column:
    """What one row of the table tests: an input column, or a term of a formula."""

    name: str
    terms: Array  # The columns of the design that are dropped with it.
    has_interactions: bool
    is_mixed: bool
    # The columns of the design that are left out on both sides of its test.
    containing: Array = field(default_factory=lambda: np.empty(0, np.intp))


def _tested_columns(model: Model, X: Any) -> list[_Column]:
    """The input columns that the model uses."""
    first, last = model.steps[0], model.steps[-1]
    if first is last or (len(model.steps) == 2 and isinstance(first, FactorEncoder)):
        # X is not read, so it may be on Dask.
        names = InputColumns.seen_by(first).all_names
        dropped = direct_feeds(last) if first is last else encoded_feeds(first, last)
        is_mixed = np.zeros(len(names), bool)
    else:
        inputs = Inputs.of(model, X)
        names, (dropped, is_mixed) = inputs.columns.names, terms_to_drop(inputs)
    is_shared = n_sources(dropped) > 1
    return [
        _Column(name, terms, bool(is_shared[terms].any()), bool(mixed))
        for name, terms, mixed in zip(names, dropped, is_mixed, strict=True)
        if len(terms)
    ]


def _refuse_mixed(columns: list[_Column]) -> None:
    if columns and all(column.is_mixed for column in columns):
        raise ValueError(
            "The steps in front mix the columns of X, as PCA does, so that none can be "
            "dropped alone. Fit a model on the columns themselves, or pass the last "
            "step with the output of the others."
        )


def _method(analysis: Analysis, has_failed: bool, tests: str) -> list[str]:
    """The notes that name the kind of test, and say why a Wald test is empty."""
    if not analysis.assumed.is_sandwich:
        name = "F" if analysis.estimates_dispersion else "Likelihood-ratio"
        return [f"{name} {tests}."]
    errors = notes.method(analysis.assumed, analysis.census)
    lines = [f"{errors}; Wald {tests}.", *[SINGULAR] * has_failed]
    if analysis.optimum and analysis.optimum.open_directions.size:
        lines.append("Separated terms are left out of the tests.")
    return lines


def _test_of_column(analysis: Analysis, column: _Column) -> tuple[float, int, str]:
    """The χ² of dropping a column, less that of dropping the terms that contain it.

    For Wald's statistics, that difference is the type II test of R's `car::Anova`.
    The degrees of freedom and the status are returned with it.
    """
    if column.is_mixed:
        return np.nan, 0, "mixed"
    chi2, df, status = _test(analysis, np.union1d(column.terms, column.containing))
    if status or not len(column.containing):
        return chi2, df, status
    outer_chi2, outer_df, outer_status = _test(analysis, column.containing)
    if outer_status:  # Those terms add nothing that could be tested.
        return chi2, df, ""
    if df > outer_df:
        return np.maximum(chi2 - outer_chi2, 0.0), df - outer_df, ""
    optimum = analysis.optimum
    assert optimum is not None
    is_open = analysis.assumed.is_sandwich and optimum.open_directions.size
    is_aliased = not is_open or optimum.is_aliased[column.terms].all()
    return np.nan, 0, "aliased" if is_aliased else "separated"


def _test(analysis: Analysis, dropped: Array) -> tuple[float, int, str]:
    """The χ² of dropping those terms, its degrees of freedom, and the status."""
    objective, optimum = analysis.model.objective, analysis.optimum
    width, n_outputs = objective.shape
    n_scores = max(n_outputs - 1, 1)
    if optimum is None or analysis.covariance is None:
        return np.nan, len(dropped) * n_scores, ""
    rest = remaining_columns(objective, optimum, dropped)
    if not (df := (int(np.sum(~optimum.is_aliased)) - len(rest)) * n_scores):
        return np.nan, 0, "aliased"
    if analysis.assumed.is_sandwich:
        constraints = constraints_of_dropping(optimum, rest, n_outputs)
        status = "" if len(constraints) else "separated"
        return analysis.estimate.chi_square(constraints), len(constraints), status
    least = least_value(analysis.model, np.sort(rest[rest < width - 1]))
    rise = np.maximum(least - optimum.point.value, 0.0)
    return 2 * rise / analysis.dispersion, df, ""
