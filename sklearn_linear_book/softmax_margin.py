"""The smooth form of the Crammer-Singer problem."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from ._data.arrays import Array
from ._data.rows import Block, Rows
from ._estimator.fitting import fit_method
from ._estimator.progress import Progress
from ._glm.estimator import NEWTON_CONSTRAINTS, NewtonClassifier
from ._model.group_lasso import GroupLasso
from ._model.losses import LogisticLoss, Loss, MultinomialLoss
from ._model.objective import Objective
from ._model.penalty import Penalty
from ._runtime.sklearn_private import Interval
from ._validation.by_label import check_margins
from ._validation.classes import CLASS_WEIGHT_CONSTRAINT, Classes

__all__ = ["SoftmaxMarginClassifier"]


class SoftmaxMarginClassifier(NewtonClassifier):
    """A multiclass margin classifier with the maximum replaced by a soft maximum.

    With the default penalty, its objective bounds ``CrammerSingerSVM``'s from above::

        Σ_k P(w_k) + C Σ_i s_i ln Σ_k exp(Δ[y_i, k] + f_k(x_i) − f_{y_i}(x_i))
        P(w) = Σ_j v_j (l1_ratio |w_j| + (1 − l1_ratio) ½ w_j²)

    Its scores are not probabilities.

    Parameters
    ----------
    C : float, default=1.0
        The price of margin violations.
    alpha : float, default=None
        Another way to say ``C = 1 / alpha``; 0 is no penalty. Set only one of them.
    cost_matrix : array-like or DataFrame of shape (n_classes, n_classes), default=None
        The margins ``Δ[true, predicted]``. By default 1, with 0 on the diagonal.
    l1_ratio : float in [0, 1], default=0.0
        The share of L1 in the penalty: 0 is ridge, 1 the lasso.
    penalty_factor : array-like of shape (n_features,) or dict, default=None
        ``v_j``, by position or by column name; by default 1. Zero leaves a column
        unpenalised, and ``np.inf`` holds its weight at zero.
    feature_groups : "columns", array-like or dict, default=None
        Makes the L1 part a group lasso, which keeps or drops each group whole.
        ``"columns"`` makes a group of each column of X, with all its levels and
        classes. Or give a label for each column, or a dict from labels to column names,
        in which a missing column is its own group. See :doc:`/penalties`.
    standardize : bool or array-like of shape (n_features,), default=False
        Penalise the weights that the numbers, or those in a mask, would have at unit
        weighted variance. Levels are not scaled. ``coef_`` and ``bounds`` stay in the
        units of X.
    bounds : (lower, upper), default=None
        On the weights. Each is None, a number, an array or a dict by column name.
    fit_intercept : bool, default=True
        Whether to fit ``b``, which is never penalised.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.
    solver : {"auto", "cholesky", "cg"}, default="auto"
        As in ``NewtonLogit``.
    tol : float, default=1e-8
        As in ``NewtonLogit``.
    max_iter : int, default=200
        The most steps to take.
    warm_start : bool, default=False
        Start from the previous fit, if it had the same classes and number of columns.
    store_iterates : bool, default=False
        Keep ``coef`` and ``intercept`` after each step in ``history_``.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The factors: a frame's text, category and enum columns, or columns by name,
        position or mask. Each level gets a weight. See :doc:`/frames`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        With two classes, ``w_1 − w_0``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    objective_ : float
    solver_ : {"cholesky", "quasi-newton", "cg", "proximal-newton"}
        The method that produced the returned coefficients.
    n_iter_ : int
    converged_ : bool
    history_ : dict of ndarray
        ``objective`` after each step.
    coef_names_ : ndarray of str
        A name for each column of ``coef_``: a number's, or ``factor_level``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.newton_softmax` is the plain form. This
    estimator has its loss in ``_model/losses.py``, and its step in
    ``_solver/newton.py``.

    References
    ----------
    * Gimpel, K. and Smith, N. A. (2010). Softmax-margin CRFs: training log-linear
      models with cost functions. Human Language Technologies: The 2010 Annual
      Conference of the North American Chapter of the Association for Computational
      Linguistics, 733–736.

    Examples
    --------
    >>> from sklearn_linear_book import SoftmaxMarginClassifier
    >>> X, y = [[0], [1], [4], [5], [8], [9]], list("aabbcc")
    >>> SoftmaxMarginClassifier().fit(X, y).predict([[4.5]]).tolist()
    ['b']
    """

    _parameter_constraints = {
        **NEWTON_CONSTRAINTS,
        "C": [Interval(Real, 0, None, closed="neither")],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "cost_matrix": ["array-like", None],
        "class_weight": CLASS_WEIGHT_CONSTRAINT,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        alpha: float | None = None,
        cost_matrix: Any = None,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        standardize: Any = False,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 200,
        warm_start: bool = False,
        store_iterates: bool = False,
        categorical_features: Any = "from_dtype",
    ):
        self.C = C
        self.alpha = alpha
        self.cost_matrix = cost_matrix
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.standardize = standardize
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.store_iterates = store_iterates
        self.categorical_features = categorical_features

    @fit_method()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        prepared = self._prepare(X, y, sample_weight)

        start = prepared.start_from(self) if self.warm_start else None
        progress = Progress(self, X, y, sample_weight, prepared.kept)
        result = prepared.solve(self._strength(), start, progress)

        self._set_result(prepared, result)
        progress.finish()
        return self

    def _convergence_fix(self) -> str:
        if self.alpha is None:
            return "lower C or the costs"
        return "raise alpha or lower the costs"

    def _objective(self, rows: Rows, classes: Classes, penalty: Penalty) -> Objective:
        live = classes.live
        margins = check_margins(self.cost_matrix, classes.labels)[np.ix_(live, live)]
        loss: Loss = MultinomialLoss(len(live), margins)
        if len(live) == 2 and not penalty.is_smooth:
            # Bounds and zeros are for coef_ = w_1 − w_0. With w_1 = −w_0 the problem is
            # a logit in that, with the margin as an offset.
            rows = rows.mapped(partial(_margin_as_offset, margins))
            loss = LogisticLoss()
            norm = penalty.non_smooth
            if isinstance(norm, GroupLasso):  # A group spans both classes.
                norm = norm.times(np.sqrt(0.5))
            penalty = replace(penalty, ridge=penalty.ridge / 2, non_smooth=norm)
        return Objective.of(rows, loss, penalty, self.fit_intercept)


def _margin_as_offset(margins: Array, block: Block) -> Block:
    return replace(block, offset=np.where(block.y, -margins[1, 0], margins[0, 1]))
