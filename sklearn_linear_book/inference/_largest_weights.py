"""The columns that speak most for each class, or for a large prediction."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar

from .._data.arrays import Array, dense
from .._estimator.fitted_weights import fitted_columns, fitted_scales
from .._estimator.pipelines import column_names, fitted_steps
from ..ordinal import OrdinalLogit
from ._printing import Labels, Table


@dataclass(frozen=True, eq=False, repr=False)
class LargestWeights(Table):
    """What :func:`largest_weights` found.

    Attributes
    ----------
    title : str
    classes : ndarray or None
        Of ordered classes, only the lowest and the highest.
    terms, weights : ndarray of shape (n_classes, top), or (top,) for a regressor
        The largest first. Where there are fewer than ``top``, the rest are ``""`` and
        0.
    """

    title: str
    classes: Array | None
    terms: Array
    weights: Array

    def _heading(self) -> list[str]:
        return [self.title]

    def _labels(self) -> Labels:
        ranks = list(range(1, self.terms.shape[-1] + 1))
        if self.classes is None:
            return {"rank": ranks}
        return {"class": self.classes.tolist(), "rank": ranks}

    def _columns(self) -> dict[str, Array]:
        return {"term": self.terms.ravel(), "weight": self.weights.ravel()}

    def _is_zero(self) -> Array:
        return self.weights.ravel() == 0

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        """The lines under the table, of which it has none."""
        return []

    def _footer(self) -> list[str]:
        return []


def largest_weights(model: Any, top: int = 10) -> LargestWeights:
    """List each class's largest positive weights, or a regressor's largest in size.

    It needs no data. Weights can be compared only between columns on one scale, such
    as TF-IDF. A model with ``standardize`` is ranked by weight × standard deviation.

    Parameters
    ----------
    model : estimator
        A fitted linear model with ``coef_``: bare, or at the end of a ``Pipeline`` or
        a search. The steps in front name the columns.
    top : int, default=10

    Returns
    -------
    table : LargestWeights

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_linear_book import NewtonLogit
    >>> from sklearn_linear_book.inference import largest_weights
    >>> texts, y = ["the cat", "the dog", "the owl"], ["meow", "woof", "hoot"]
    >>> model = make_pipeline(CountVectorizer(), NewtonLogit()).fit(texts, y)
    >>> largest_weights(model, top=1).terms.ravel().tolist()
    ['owl', 'cat', 'dog']
    """
    check_scalar(top, "top", Integral, min_val=1)
    steps = fitted_steps(model)
    last = steps[-1]
    if not hasattr(last, "coef_"):
        raise TypeError(
            f"This {type(last).__name__} has no coef_, as its scores are not linear in "
            "the columns. Pass a linear model, such as one of a wrapper's estimators_."
        )
    coef = np.atleast_2d(dense(last.coef_))
    names = np.array(column_names(steps), object)
    classes = last.classes_ if is_classifier(last) else None
    if isinstance(last, OrdinalLogit):  # A weight speaks for one end of the order.
        classes = last.order_[[0, -1]]
    if classes is None and len(coef) > 1:
        raise ValueError("This model has several targets. Fit one for each.")
    if classes is not None and len(coef) == 1:
        coef = np.vstack([-coef, coef])
    own = fitted_columns(last)
    coef, names = coef[:, own], names[own]
    size = np.abs(coef) if classes is None else np.maximum(coef, 0.0)
    title = f"{type(last).__name__}: the largest weights"
    if (scales := fitted_scales(last)) is not None:
        size, title = size * scales, f"{title}, ranked by weight times SD"
    order = np.argsort(-size, axis=1, kind="stable")[:, :top]
    is_listed = np.take_along_axis(size, order, axis=1) > 0
    terms = np.where(is_listed, names[order], "")
    weights = np.where(is_listed, np.take_along_axis(coef, order, axis=1), 0.0)
    if classes is None:
        terms, weights = terms[0], weights[0]
    return LargestWeights(title, classes, terms, weights)
