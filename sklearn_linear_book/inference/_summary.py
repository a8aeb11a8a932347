"""From a fitted model and its training data to a table."""

from typing import Any

import numpy as np

from .._data.arrays import Array
from .._estimator.fitted_weights import fitted_scales
from .._runtime.threads import borrow_blas_threads
from .._validation.labels import listed
from . import _notes as notes
from ._analysis import Analysis, analyse
from ._assumptions import Assumptions
from ._intervals import Predictor
from ._models import Data
from ._profile import Profile
from ._submodels import null_deviance
from ._table import Summary


@borrow_blas_threads()
def summary(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    weights: str = "auto",
    cov: str = "model",
    groups: Any = None,
    dispersion: str | float = "auto",
    ci: str = "wald",
    level: float = 0.95,
    reference: Any = None,
) -> Summary:
    """Compute standard errors, tests and intervals for a fitted linear model.

    Parameters
    ----------
    model : estimator
        A fitted ``NewtonLogit``, ``OrdinalLogit``, ``GeneralizedLinearModel``,
        ``LeastSquares`` or ``LogLinearRegression``: bare, or at the end of a
        ``Pipeline`` or a search, or inside a ``RescaledClassifier`` with
        ``strategy="threshold"``.
    X : array-like of shape (n_samples, n_features)
        The training rows, as passed to ``fit``.
    y : array-like of shape (n_samples,)
    sample_weight : array-like of shape (n_samples,), default=None
        As passed to ``fit``.
    offset : array-like of shape (n_samples,), default=None
        As passed to ``fit``.
    weights : {"auto", "frequency", "precision", "sampling"}, default="auto"
        What ``sample_weight`` means: ``"frequency"``, copies of the row;
        ``"precision"``, an inverse variance, as for a mean of so many claims or years
        of exposure; ``"sampling"``, survey weights, whose scale does not matter.
        ``"auto"`` takes whole numbers as frequencies, and refuses other weights.
        Sampling weights and a model's ``class_weight`` always get a sandwich.
    cov : {"model", "robust", "HC1", "HC3", "cluster"}, default="model"
        All but the first are sandwich estimates. ``"robust"`` is HC0.
    groups : str or array-like of shape (n_samples,) or (n_samples, 2), default=None
        Each row's cluster, for ``cov="cluster"``. Two columns cluster both ways. A
        name, or a list of two, stands for those columns of a frame X.
    dispersion : {"auto", "pearson"} or float, default="auto"
        The factor on the family's variance. ``"auto"`` is 1 for classes, shares and
        whole counts, and else Pearson's estimate. ``"pearson"`` gives the quasi-Poisson
        and the quasi-binomial.
    ci : {"wald", "profile"}, default="wald"
        ``"profile"`` inverts the likelihood-ratio test, penalised for Firth's fit.
    level : float, default=0.95
        The intervals' coverage.
    reference : label, default=None
        The class that the others are set against; by default the first. Ordered
        classes have none.

    Returns
    -------
    summary : Summary

    References
    ----------
    * McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models, 2nd ed. Chapman
      & Hall, London.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_linear_book import NewtonLogit, summary
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> summary(NewtonLogit(C=np.inf).fit(X, y), X, y).stderr.round(5)
    array([1.1547 , 1.63299])
    """
    data = Data.of(X, y, sample_weight, offset, groups)
    assumed = Assumptions(weights, cov, dispersion, ci, level)
    analysis = analyse(model, data, assumed, reference)
    restated, terms = analysis.model, analysis.terms
    status = terms.status(analysis.optimum)
    by_term: dict[str, Any] = {
        name: terms.shaped(values)
        for name, values in _by_term(analysis, status == "").items()
    }
    lines = [*notes.reasons(terms.names, status), *analysis.notes]
    if terms.first_levels:
        lines.insert(0, f"Levels are set against {listed(terms.first_levels)}.")
    if analysis.covariance is not None:
        intervals = "profile-likelihood" if ci == "profile" else "Wald"
        errors = notes.method(analysis.assumed, analysis.census)
        lines += notes.without_errors(
            terms.names, by_term["stderr"], status, analysis.census
        )
        lines.insert(0, f"{errors}; {intervals} intervals.")
    return Summary(
        title=restated.title,
        terms=terms.names,
        classes=terms.classes,
        reference=terms.reference,
        order=restated.classes if restated.is_ordinal else None,
        status=terms.shaped(status),
        level=level,
        distribution="t" if analysis.estimates_dispersion else "z",
        ratio_name=restated.likelihood.ratio_name,
        n_observations=analysis.n,
        df_resid=analysis.df_resid,
        dispersion=analysis.dispersion,
        notes=[*lines, *notes.scaled_units(restated)],
        covariance=_covariance(analysis, ~np.isnan(by_term["stderr"]).ravel()),
        null_deviance=null_deviance(restated),
        _tested=(analysis.estimate, terms),
        _predictor=_predictor(analysis),
        _scales=_scales(analysis),
        **by_term,
        **_goodness_of_fit(analysis),
    )


def _by_term(analysis: Analysis, is_estimated: Array) -> dict[str, Any]:
    """The fields of a `Summary` that have an entry for each term."""
    estimate, matrix = analysis.estimate, analysis.terms.matrix
    coef = np.where(is_estimated, matrix @ estimate.theta, np.nan)
    stderr = np.where(is_estimated, estimate.stderr(matrix), np.nan)
    statistic, pvalue, limits = estimate.wald(coef, stderr)
    columns = {"coef": coef, "stderr": stderr, "statistic": statistic, "pvalue": pvalue}
    if analysis.assumed.ci == "profile":
        limits, columns["lr_pvalue"] = _by_profile(analysis, coef, stderr > 0)
    return columns | {"conf_int": limits}


def _by_profile(
    analysis: Analysis, coef: Array, has_error: Array
) -> tuple[Array, Array]:
    """The limits, and the p-values of the likelihood ratio."""
    limits, rises = np.full((len(coef), 2), np.nan), np.full(len(coef), np.nan)
    optimum, information = analysis.optimum, analysis.information
    if optimum is None or information is None:
        return limits, rises
    estimate, root, phi = analysis.estimate, information.root, analysis.dispersion
    unit = phi * estimate.critical**2 / 2
    for j in np.flatnonzero(has_error):
        term = analysis.terms.matrix[[j]].toarray()[0]
        profile = Profile(analysis.model.objective, optimum, root, term, unit)
        limits[j] = [coef[j] + profile.limit(side) for side in (-1, 1)]
        rises[j] = profile.rise_after(-coef[j])
    return limits, estimate.joint_test(2 * rises / phi, 1)[1]


def _covariance(analysis: Analysis, has_error: Array) -> Array:
    if analysis.covariance is None:  # This takes no memory, even for a text model.
        return np.broadcast_to(np.nan, (len(has_error),) * 2)
    covariance = analysis.covariance.of(analysis.terms.matrix)
    covariance[~has_error] = covariance[:, ~has_error] = np.nan
    return (covariance + covariance.T) / 2


def _scales(analysis: Analysis) -> Array | None:
    model, terms = analysis.model, analysis.terms
    if (scales := fitted_scales(model.steps[-1])) is None:
        return None
    with_constants = np.append(scales, np.ones(len(model.constants)))
    return with_constants[terms.columns[: len(terms.names)]]


def _predictor(analysis: Analysis) -> Predictor | None:
    if analysis.optimum is None or analysis.covariance is None:
        return None
    model = analysis.model
    return Predictor(
        model.steps,
        model.origin,
        analysis.estimate,
        analysis.optimum,
        model.likelihood,
        model.response,
        analysis.assumed,
        analysis.dispersion,
        model.classes,
    )


def _goodness_of_fit(analysis: Analysis) -> dict[str, Any]:
    """The deviance, the log-likelihood, AIC and BIC.

    As in R, the likelihood takes an estimated dispersion to be deviance / n.
    """
    model, assumed, deviance = analysis.model, analysis.assumed, analysis.deviance
    is_estimated, given = analysis.estimates_dispersion, assumed.dispersion
    phi = 1.0 if isinstance(given, str) else float(given)
    phi = max(deviance / analysis.n, 1e-300) if is_estimated else phi
    is_quasi = (is_estimated or phi != 1) and not model.likelihood.family.has_dispersion
    loglik = np.nan
    if assumed.has_likelihood and not is_quasi:
        loglik = analysis.saturated(phi) - deviance / (2 * phi)
    k = np.nan if analysis.optimum is None else analysis.optimum.n_parameters
    k += is_estimated + model.estimates_theta
    aic, bic = 2 * k - 2 * loglik, k * np.log(analysis.n) - 2 * loglik
    return {"deviance": deviance, "loglik": loglik, "aic": aic, "bic": bic}
