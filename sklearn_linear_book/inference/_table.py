"""The result of `summary`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Array
from ._estimate import Estimate
from ._intervals import Predictor
from ._printing import Labels, Table, by_class_and_term, limit_names
from ._terms import Terms
from ._wald import WaldTest, wald_test

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Table):
    """What :func:`summary` found.

    Arrays have one entry per term, the intercept or the thresholds first. For more than
    two classes without an order they have one row for each of ``classes``.

    Attributes
    ----------
    title : str
    terms : list of str
    classes : ndarray or None
        The classes that are set against ``reference``.
    reference : label or None
    coef, stderr, statistic, pvalue : ndarray
    conf_int : ndarray
        The shape of ``coef``, with a last axis for the two limits.
    status : ndarray of str
        ``"aliased"`` or ``"separated"`` where a term has NaN for that reason.
    level : float
    distribution : {"z", "t"}
    ratio_name : {"odds_ratio", "rate_ratio", "exp_coef"}
        What ``exp(coef)`` is.
    n_observations : float
        The sum of frequency weights; else the number of rows that have weight.
    df_resid, dispersion, loglik, deviance, aic, bic : float
        AIC and BIC count an estimated dispersion as a parameter.
    notes : list of str
    covariance : ndarray of shape (coef.size, coef.size)
        In the order of ``coef.ravel()``.
    null_deviance : float
        Of the intercept and the offset, or of the thresholds, alone.
    lr_pvalue : ndarray or None
        Each term's likelihood-ratio test, with ``ci="profile"``.
    order : ndarray or None
        The classes of an ``OrdinalLogit`` that have weight, from the lowest up.
    """

    title: str
    terms: list[str]
    classes: Array | None
    reference: Any
    coef: Array
    stderr: Array
    statistic: Array
    pvalue: Array
    conf_int: Array
    status: Array
    level: float
    distribution: str
    ratio_name: str
    n_observations: float
    df_resid: float
    dispersion: float
    loglik: float
    deviance: float
    aic: float
    bic: float
    notes: list[str]
    # A table that an earlier release saved has none of these.
    covariance: Array | None = None
    null_deviance: float = np.nan
    lr_pvalue: Array | None = None
    _tested: tuple[Estimate, Terms] | None = None
    _predictor: Predictor | None = None
    order: Array | None = None
    _scales: Array | None = None  # Of each term's column, under `standardize`.

    def wald_test(self, terms: Any, value: Any = 0.0) -> WaldTest:
        """Test several coefficients, or contrasts of them, at once.

        Parameters
        ----------
        terms : str, list of str, or array-like of shape (n_constraints, coef.size)
            Names from ``terms``, which are tested in every class; or a contrast matrix
            ``R``, for the hypothesis ``R @ coef.ravel() = value``. A DataFrame names
            the terms in its header.
        value : float or array-like of shape (n_constraints,), default=0.0

        Returns
        -------
        test : WaldTest
        """
        if self._tested is None:
            raise ValueError("This table has no covariance. Call summary again.")
        return wald_test(*self._tested, self.status.ravel(), terms, value)

    def predict_interval(
        self,
        X: Any,
        kind: str = "mean",
        *,
        offset: Any = None,
        sample_weight: Any = None,
    ) -> Array:
        """Compute an interval of coverage ``level`` for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for the model's ``predict``.
        kind : {"mean", "observation"}, default="mean"
            For what the model predicts, or for a new y.
        offset : float or array-like of shape (n_samples,), default=None
            Required if ``fit`` got one. For a log exposure, 0 gives the rate per unit.
        sample_weight : array-like of shape (n_samples,), default=None
            For ``"observation"``: of how many things the new y is the mean.

        Returns
        -------
        limits : ndarray of shape (n_samples, 2) or (n_samples, n_classes, 2)
            For a ``NewtonLogit`` with two classes, for the probability of
            ``classes[0]``. Other classifiers have a pair for each of their
            ``classes_``. NaN for a row whose prediction rests on a term that has no
            estimate or no error.
        """
        if self._predictor is None:
            raise ValueError(f"This table has no errors. {' '.join(self.notes)}")
        return self._predictor.interval(X, kind, offset, sample_weight)

    def to_frame(self, exponentiate: bool = False) -> "DataFrame":
        """Return a pandas DataFrame, indexed by term or by class and term.

        Parameters
        ----------
        exponentiate : bool, default=False
            Give odds or rate ratios, and their limits, in place of coefficients.
            ``stderr`` stays that of the coefficient.

        Returns
        -------
        frame : DataFrame
            Its ``attrs["notes"]`` holds the lines under the table.
        """
        frame = super().to_frame()
        if not exponentiate:
            return frame
        with np.errstate(over="ignore"):
            ratios = {name: np.exp(frame[name]) for name in ("coef", "lower", "upper")}
        return frame.assign(**ratios).rename(columns={"coef": self.ratio_name})

    def _heading(self) -> list[str]:
        title = self.title
        if self.classes is not None:
            subject = "each class" if self.coef.ndim == 2 else str(self.classes[0])
            title += f": {subject} against {self.reference}"
        if self.order is not None:
            title += f": {' < '.join(map(str, self.order))}"
        fit = {
            "deviance": self.deviance,
            "null deviance": self.null_deviance,
            "dispersion": np.nan if self.dispersion == 1 else self.dispersion,
        }
        likelihood = {
            "observations": self.n_observations,
            "log-likelihood": self.loglik,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        return [title] + [
            ", ".join(f"{k} {v:.7g}" for k, v in figures.items() if not np.isnan(v))
            for figures in (likelihood, fit)
        ]

    def _labels(self) -> Labels:
        return by_class_and_term(self.classes, self.terms, self.coef)

    def _columns(self) -> dict[str, Array]:
        columns = {
            "coef": self.coef,
            "stderr": self.stderr,
            "statistic": self.statistic,
            "pvalue": self.pvalue,
            "lower": self.conf_int[..., 0],
            "upper": self.conf_int[..., 1],
            "status": self.status,
            "lr_pvalue": self.lr_pvalue,
        }
        return {name: v.ravel() for name, v in columns.items() if v is not None}

    def _is_zero(self) -> Array:
        return ((self.coef == 0) & np.isnan(self.stderr)).ravel()

    def _printed_columns(self) -> dict[str, Array]:
        columns = self._columns()
        if self.ratio_name != "exp_coef":
            with np.errstate(over="ignore"):
                columns[self.ratio_name] = np.exp(columns["coef"])
        columns["status"] = columns.pop("status")
        titles = {"statistic": self.distribution, "pvalue": "p", "lr_pvalue": "p (LR)"}
        titles |= zip(("lower", "upper"), limit_names(self.level), strict=True)
        return {titles.get(k, k.replace("_", " ")): v for k, v in columns.items()}
