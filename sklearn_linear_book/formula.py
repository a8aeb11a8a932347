"""The columns of a model formula, as a step of a Pipeline."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.arrays import Array
from ._estimator.columns import InputColumns
from ._formula.design import column_names, design_matrix, learn_design
from ._formula.trees import nodes_of
from ._formula.values import Frame

__all__ = ["FormulaTransformer"]


class FormulaTransformer(TransformerMixin, BaseEstimator):
    """Turn a frame into the columns of a formula's right-hand side.

    The columns have the values, order and names of statsmodels' formulas, less the
    intercept, which is left to the estimator. No row is ever dropped. It needs
    formulaic, which the extra ``formula`` installs.

    Parameters
    ----------
    formula : str
        Terms joined by ``+``, such as ``"bs(age, df=4) * sex + np.log(income)"``.
        ``a:b`` is a product, ``a * b`` is ``a + b + a:b``, and ``.`` stands for all
        columns. Factors are coded as if there were an intercept, unless ``0 +`` or
        ``- 1`` removes it. A name that is not one word goes between backticks. The
        columns of an array are ``x0``, ``x1`` and so on.

    Attributes
    ----------
    terms_ : dict of str to slice
        Each term's columns in the output.
    learned_ : dict of str to dict
        The levels, knots or centre of each variable that has some.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names. ``transform`` needs just those in the formula, in
        any order.

    Notes
    -----
    A formula is code, so take it only from someone you trust. Column names and levels
    never are. It sees the columns of X and none of your variables, and can call:

    - NumPy's functions of single values, such as ``np.log``, ``np.minimum`` and
      ``np.where``;
    - ``I(...)`` for arithmetic and comparisons, and ``Q("name")`` for any column;
    - ``C(x, contrasts, levels)`` for a factor, with ``Treatment(reference)``, ``Sum``,
      ``Helmert``, ``Diff`` or ``Poly``;
    - the splines ``bs``, ``cr`` and ``cc``, and ``poly``, ``center``, ``scale`` and
      ``standardize``, which learn in ``fit`` from the rows without their weights.

    Text, categories and truth values are factors, set against their first level: the
    declared one, or else the first in sorted order. A gap in a factor is a level.
    An unseen level gives zeros and an ``UnseenLevelWarning``. A number that is missing
    or infinite is refused. ``bs`` is constant beyond the range of the fit,
    unless it gets ``extrapolation="extend"``, ``"zero"`` or ``"raise"``.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_linear_book import FormulaTransformer
    >>> X = pd.DataFrame({"age": [20, 30, 70], "sex": ["F", "M", "M"]})
    >>> step = FormulaTransformer("center(age) * sex").set_output(transform="pandas")
    >>> step.fit_transform(X)
       sex[T.M]  center(age)  center(age):sex[T.M]
    0       0.0        -20.0                  -0.0
    1       1.0        -10.0                 -10.0
    2       1.0         30.0                  30.0
    """

    n_features_in_: int

    def __init__(self, formula: str):
        self.formula = formula

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the levels, knots and centres.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            Columns that the formula does not name may hold anything.
        y : None
            Ignored.

        Returns
        -------
        self : FormulaTransformer
        """
        if not isinstance(self.formula, str):
            raise TypeError(
                f"formula={self.formula!r}, but must be a string, such as 'age + sex'."
            )
        frame = Frame(X)
        self._design = learn_design(self.formula, frame)
        names = np.array(frame.names, object) if frame.is_named else None
        InputColumns(len(frame.names), names).store_on(self)
        return self

    def transform(self, X: Any) -> Array:
        """Compute the formula's columns.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            It must have the columns that the formula names.

        Returns
        -------
        columns : ndarray of shape (n_samples, n_columns)
            They are dense, and in float64.
        """
        check_is_fitted(self)
        frame = Frame(X)
        if not frame.is_named and len(frame.names) != self.n_features_in_:
            raise ValueError(
                f"X has {len(frame.names)} features, but FormulaTransformer is "
                f"expecting {self.n_features_in_} features as input."
            )
        return design_matrix(self._design, frame)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of the output.

        Parameters
        ----------
        input_features : array-like of str, default=None
            It is only checked, since the formula has its own names for the columns.

        Returns
        -------
        names : ndarray of str objects
        """
        check_is_fitted(self)
        if input_features is not None:
            given = list(input_features)
            if given != list(getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of "
                    f"features, {self.n_features_in_}, but has {len(given)}."
                )
        return np.array(column_names(self._design), object)

    @property
    def terms_(self) -> dict[str, slice]:
        """Each term's columns in the output."""
        check_is_fitted(self)
        terms, start = {}, 0
        for term in self._design["terms"]:
            terms[term["name"]] = slice(start, start := start + len(term["columns"]))
        return terms

    @property
    def learned_(self) -> dict[str, dict[str, Any]]:
        """The levels, knots or centre of each variable that has some."""
        check_is_fitted(self)
        learned: dict[str, dict[str, Any]] = {}
        for label, tree in zip(
            self._design["labels"], self._design["trees"], strict=True
        ):
            for node in nodes_of(tree):  # Of nested functions, the outermost is shown.
                if node[0] in ("learned", "factor") and node[-1]:
                    learned.setdefault(label, deepcopy(node[-1]))
        return learned

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
