"""Wald's test of several linear constraints at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array, dense
from .._linalg.cholesky import independent_columns
from .._validation.inputs import check_numbers
from .._validation.labels import listed
from ._estimate import Estimate
from ._notes import reasons
from ._printing import Labels, Table
from ._terms import Terms

SINGULAR = (
    "A test is empty where the covariance cannot support it: there are too few "
    "clusters, or one cluster or row nearly determines a part of what is tested."
)


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(Table):
    """What :meth:`Summary.wald_test` found.

    Attributes
    ----------
    statistic : float
        χ², or F where the table has t tests.
    df : int
        The number of independent constraints.
    pvalue : float
    distribution : {"chi2", "F"}
    notes : list of str
    """

    statistic: float
    df: int
    pvalue: float
    distribution: str
    notes: list[str]

    def _heading(self) -> list[str]:
        return ["Wald test"]

    def _labels(self) -> Labels:
        return {"distribution": [self.distribution]}

    def _columns(self) -> dict[str, Array]:
        return {n: np.array([getattr(self, n)]) for n in ("statistic", "df", "pvalue")}


def wald_test(
    estimate: Estimate, terms: Terms, status: Array, hypothesis: Any, value: Any
) -> WaldTest:
    """`hypothesis` holds names of terms or contrasts, as in `Summary.wald_test`."""
    names = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if hasattr(hypothesis, "columns") and isinstance(hypothesis.columns[0], str):
        by_name = _selector(list(hypothesis.columns), terms)
        if len(by_name) > len(hypothesis.columns):
            raise ValueError("Names do not tell the classes apart. Pass an array.")
        names = hypothesis = check_numbers(hypothesis, "contrast matrix") @ by_name
    if is_named := np.ndim(names) == 1 and all(isinstance(n, str) for n in names):
        contrasts = _selector(list(names), terms)
    else:
        contrasts = _checked_contrasts(hypothesis, len(status))
    value = check_numbers(np.ravel(value), "value")
    if len(value) not in (1, len(contrasts)):
        raise ValueError(
            f"value has {len(value)} entries. Pass one, or one for each of the "
            f"{len(contrasts)} constraints."
        )
    value = np.broadcast_to(value, len(contrasts))
    notes = list(reasons(terms.names, np.where(contrasts.any(axis=0), status, "")))
    if is_named:  # An aliased term is not in the model, so there is nothing to drop.
        is_kept = ~contrasts[:, status == "aliased"].any(axis=1)
        contrasts, value = contrasts[is_kept], value[is_kept]
    kept = _independent(contrasts, value)
    chi2 = np.nan
    if estimate.covariance is None:
        notes.append("This fit has no standard errors. Its summary says why.")
    elif len(kept) and not contrasts[:, status != ""].any():
        chi2 = estimate.chi_square(dense(contrasts[kept] @ terms.matrix), value[kept])
        notes += [SINGULAR] * bool(np.isnan(chi2))
    statistic, pvalue = estimate.joint_test(chi2, max(len(kept), 1))
    kind = estimate.joint_distribution
    return WaldTest(float(statistic), len(kept), float(pvalue), kind, notes)


def _selector(names: list[str], terms: Terms) -> Array:
    """A row for each of those terms in each class."""
    if (unknown := [name for name in names if name not in terms.names]) or not names:
        raise ValueError(
            f"The terms {listed(unknown)} are not among {listed(terms.names)}. Name "
            "one or more of those; anova tests a whole input column."
        )
    if twice := [name for name in names if terms.names.count(name) > 1]:
        raise ValueError(
            f"Several terms are called {listed(twice)}. Rename the column, or pass a "
            "contrast matrix."
        )
    starts = np.arange(0, len(terms.columns), len(terms.names))
    places = np.add.outer(starts, [terms.names.index(name) for name in names])
    return 1.0 * (places.reshape(-1, 1) == np.arange(len(terms.columns)))


def _checked_contrasts(contrasts: Any, n_terms: int) -> Array:
    contrasts = np.atleast_2d(check_numbers(contrasts, "contrast matrix"))
    if contrasts.shape[1] != n_terms or not contrasts.any():
        raise ValueError(
            f"A contrast matrix needs a column for each of the {n_terms} coefficients, "
            "in the order of coef.ravel(), and an entry that is not zero; got the "
            f"shape {contrasts.shape}."
        )
    return contrasts


def _independent(contrasts: Array, value: Array) -> Array:
    """The constraints that the earlier ones do not imply."""
    order = np.arange(len(contrasts))
    size = np.abs(contrasts).max(axis=0, initial=0.0)
    # Scaling each column makes the answer independent of the terms' units.
    balanced = contrasts / np.where(size > 0, size, 1.0)
    kept = independent_columns(balanced @ balanced.T, order)
    implied = balanced @ np.linalg.lstsq(balanced[kept], value[kept])[0]
    if np.abs(implied - value).max(initial=0) > 1e-6 * np.abs(value).max(initial=0):
        raise ValueError("These constraints contradict each other. Correct value.")
    return kept
