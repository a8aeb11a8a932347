"""Ordered classes: the cumulative link model."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.arrays import Array
from ._data.rows import Block, Rows
from ._estimator.columns import InputColumns
from ._estimator.fitting import fit_method
from ._estimator.prediction import Classifier, finite_scores
from ._estimator.progress import Progress
from ._estimator.row_wise import lazy_on_dask
from ._estimator.sharing import Sharing
from ._estimator.training_rows import classification_rows
from ._glm.estimator import NEWTON_CONSTRAINTS, NewtonModelWithC
from ._glm.parameters import PENALTY_PARAMETERS, check_penalty
from ._glm.prepared_ordinal import PreparedOrdinal
from ._model.latent import LATENTS, class_ends
from ._model.objective import Objective
from ._model.ordinal import OrdinalObjective
from ._runtime.sklearn_private import Interval, StrOptions
from ._validation.classes import CLASS_WEIGHT_CONSTRAINT, Classes
from ._validation.labels import encode_as
from ._validation.order import class_ranks

__all__ = ["OrdinalLogit"]


class OrdinalLogit(Classifier, NewtonModelWithC):
    """The cumulative link model, for classes that have an order, such as ratings.

    With ``k`` for a class's place in ``order_``, and ``F`` for the link's inverse::

        P(y ≤ k | x) = F(thresholds_[k] − w·x)

    So a positive weight favours the higher classes. It minimises::

        P(w) − C Σ_i s_i ln P(y = y_i | x_i)
        P(w) = Σ_j v_j (l1_ratio |w_j| + (1 − l1_ratio) ½ w_j²)

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}, default="logit"
        ``"logit"`` gives proportional odds, and ``"cloglog"`` proportional hazards.
    order : array-like, default=None
        The labels from the lowest to the highest. By default it is the order of an
        ordered categorical or a polars Enum, or else that of numbers. Three or more
        text labels need one of these. A label that y lacks is skipped.
    C : float, default=1.0
        Inverse strength of the penalty. ``np.inf`` gives maximum likelihood, and a
        ``SeparationWarning`` where that does not exist.
    alpha : float, default=None
        Another way to say ``C = 1 / alpha``; 0 is no penalty. Set only one of them.
    l1_ratio : float in [0, 1], default=0.0
        The share of L1 in the penalty: 0 is ridge, 1 the lasso.
    penalty_factor : array-like of shape (n_features,) or dict, default=None
        ``v_j``, by position or by column name; by default 1. Zero leaves a column
        unpenalised, and ``np.inf`` holds its weight at zero.
    feature_groups : "columns", array-like or dict, default=None
        Makes the L1 part a group lasso, which keeps or drops each group whole.
        ``"columns"`` makes a group of each column of X, with all its levels. Or give a
        label for each column, or a dict from labels to column names, in which a
        missing column is its own group. See :doc:`/penalties`.
    standardize : bool or array-like of shape (n_features,), default=False
        Penalise the weights that the numbers, or those in a mask, would have at unit
        weighted variance. Levels are not scaled. ``coef_`` and ``bounds`` stay in the
        units of X.
    bounds : (lower, upper), default=None
        On the weights. Each is None, a number, an array or a dict by column name.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.
    solver : {"auto", "cholesky", "cg"}, default="auto"
        ``"cholesky"`` forms the Hessian in each step. ``"cg"`` never does, and takes no
        L1 or bounds. ``"auto"`` takes the fastest route to the same optimum.
    tol : float, default=1e-8
        The fit has converged once a bound puts its objective within this fraction
        of the minimum.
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
        Sorted, as scikit-learn's metrics assume. Probabilities come in this order.
    order_ : ndarray of shape (n_classes,)
        The same labels, from the lowest to the highest.
    coef_ : ndarray of shape (1, n_features)
    thresholds_ : ndarray of shape (n_classes - 1,)
        They are never penalised. A class that had no weight lies between two equal
        thresholds, or beyond an infinite one.
    intercept_ : ndarray of shape (n_classes - 1,)
        Minus the thresholds. With two classes the logit link is ``NewtonLogit``.
    objective_ : float
        The value reached; with ``C=np.inf``, minus the log-likelihood.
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
    The loss is in ``_model/ordinal.py``, and the step in ``_solver/newton.py``.

    References
    ----------
    * McCullagh, P. (1980). Regression models for ordinal data. Journal of the Royal
      Statistical Society, Series B 42, 109–142.

    Examples
    --------
    >>> from sklearn_linear_book import OrdinalLogit
    >>> X, y = [[0], [1], [4], [5], [8], [9]], ["low"] * 2 + ["mid"] * 2 + ["high"] * 2
    >>> model = OrdinalLogit(order=["low", "mid", "high"]).fit(X, y)
    >>> model.predict([[0], [4.5], [9]]).tolist()
    ['low', 'mid', 'high']
    """

    classes_: Array
    order_: Array
    fit_intercept = True  # Shared code reads this. The thresholds are intercepts.
    _separation_fix = "use a finite C or an alpha above 0"
    _read_after_fit = (
        *PENALTY_PARAMETERS,
        "link",
        "C",
        "alpha",
        "class_weight",
        "solver",
        "tol",
    )
    _parameter_constraints = {
        **{k: v for k, v in NEWTON_CONSTRAINTS.items() if k != "fit_intercept"},
        "link": [StrOptions(set(LATENTS))],
        "order": ["array-like", None],
        "C": [Interval(Real, 0, None, closed="right")],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "class_weight": CLASS_WEIGHT_CONSTRAINT,
    }

    def __init__(
        self,
        *,
        link: str = "logit",
        order: Any = None,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        standardize: Any = False,
        bounds: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 200,
        warm_start: bool = False,
        store_iterates: bool = False,
        categorical_features: Any = "from_dtype",
    ):
        self.link = link
        self.order = order
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.standardize = standardize
        self.bounds = bounds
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

    @property
    def thresholds_(self) -> Array:
        """The cut points on the scale of ``w·x``, rising."""
        check_is_fitted(self)
        return -self.intercept_

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Compute log probabilities, which stay finite where probabilities underflow.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        ends = class_ends(self._linear_predictor(X))
        by_rank = LATENTS[self._as_fitted().link].log_chances(ends)
        return by_rank.take(encode_as(self.classes_, self.order_), axis=1)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Compute each class's probability, in the order of ``classes_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Compute the log probabilities as scores, of which ``predict`` takes the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), or (n_samples,)
            With two classes, the log odds of ``classes_[1]``.
        """
        scores = self.predict_log_proba(X)
        return finite_scores(np.diff(scores)[:, 0] if scores.shape[1] == 2 else scores)

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> PreparedOrdinal:
        rows, classes = classification_rows(
            self, X, y, sample_weight, self.class_weight
        )
        order = class_ranks(self.order, y, classes.labels).argsort()
        return self._prepare_rows(rows, classes, order).without_empty_columns()

    def _prepare_rows(
        self, rows: Rows, classes: Classes, order: Array
    ) -> PreparedOrdinal:
        """The problem on checked rows, whose y indexes the classes that have weight."""
        live = order[classes.totals[order] > 0]
        if (np.diff(live) < 0).any():
            rows = rows.mapped(partial(_ranked, live.argsort()))
        penalty = check_penalty(self, rows, n_cuts=len(live) - 1)
        latent = LATENTS[self.link]
        shares = classes.totals[live].cumsum()[:-1] / classes.totals.sum()
        return PreparedOrdinal(
            InputColumns.seen_by(self),
            rows,
            OrdinalObjective.of_ranks(rows, len(live), latent, penalty),
            self._settings(),
            classes=classes,
            cold_start=partial(_start_at_shares, latent.link.link(shares)),
            order=order,
        )

    def _sharing(self) -> Sharing:
        """No `cv="loo"`: its step by leverage needs one score, and a row has two."""
        return replace(super()._sharing(), leave_one_out=None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's checks measure accuracy on classes that have no order.
        tags.classifier_tags.poor_score = True
        return tags


def _ranked(ranks: Array, block: Block) -> Block:
    return replace(block, y=ranks[block.y])


def _start_at_shares(thresholds: Array, objective: Objective) -> Array:
    """θ for the model that predicts the shares of the classes."""
    theta = np.zeros(objective.size)
    theta[-1 - len(thresholds) : -1] = -thresholds
    return theta
