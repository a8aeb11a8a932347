"""Logistic regression by Newton's method."""

from numbers import Real
from typing import Any, Self

from ._data.rows import Rows
from ._estimator.fitting import fit_method
from ._estimator.prediction import SoftmaxProbabilities
from ._estimator.progress import Progress
from ._estimator.protocol import PreparedPath
from ._estimator.sharing import Sharing
from ._glm.estimator import NEWTON_CONSTRAINTS, NewtonClassifier
from ._glm.parameters import PENALTY_PARAMETERS
from ._glm.prepared import PreparedNewton
from ._model.firth import FirthObjective
from ._model.losses import LogisticLoss, MultinomialLoss
from ._model.objective import Objective
from ._model.penalty import Penalty
from ._runtime.limits import require_side
from ._runtime.sklearn_private import Interval
from ._solver.solve import Settings
from ._validation.classes import CLASS_WEIGHT_CONSTRAINT, Classes

__all__ = ["NewtonLogit"]


class NewtonLogit(SoftmaxProbabilities, NewtonClassifier):
    """Logistic regression, binary or multinomial, by Newton's method.

    With ``z = w·x + b`` it minimises::

        P(w) + C Σ_i s_i (ln(1 + exp(z_i)) − y_i z_i)
        P(w) = Σ_j v_j (l1_ratio |w_j| + (1 − l1_ratio) ½ w_j²)

    and for more than two classes::

        Σ_k P(w_k) + C Σ_i s_i (ln Σ_k exp(z_ik) − z_iy)

    Parameters
    ----------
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
        ``"cholesky"`` is the textbook's ``β ← β − H⁻¹g`` from zero, with the step
        halved when it fails to descend. ``"cg"`` never forms H, which suits wide or
        sparse data. ``"auto"`` takes the fastest route to the same optimum. With
        L1 or bounds the steps are proximal, and ``"cg"`` finds them by coordinate
        descent.
    firth : bool, default=False
        Add ``½ ln det H`` to the log-likelihood, which keeps the estimates finite
        under separation. For two classes and ``C=np.inf``.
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
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
        ``-inf`` for a class that had no weight.
    objective_ : float
        The value reached; with ``C=np.inf``, minus the log-likelihood.
    solver_ : {"cholesky", "quasi-newton", "cg", "proximal-newton"}
        The method that produced the returned coefficients.
    n_iter_ : int
    converged_ : bool
    history_ : dict of ndarray
        ``objective`` after each step. With three or more classes and a ridge, a step
        of ``"auto"`` may be a whole descent in float32.
    coef_names_ : ndarray of str
        A name for each column of ``coef_``: a number's, or ``factor_level``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.newton_logit` is the whole method in a dozen
    lines. This estimator takes the step ``β ← β − H⁻¹g`` in ``_solver/newton.py``, and
    forms ``H = X̂ᵀWX̂`` in ``_model/hessian.py``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.3.
    * Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80,
      27–38.
    * Albert, A. and Anderson, J. A. (1984). On the existence of maximum likelihood
      estimates in logistic regression models. Biometrika 71, 1–10.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_linear_book import NewtonLogit
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> np.exp(NewtonLogit(C=np.inf).fit(X, y).coef_).round(6)  # the odds ratio
    array([[9.]])
    """

    _separation_fix = (
        "use a finite C or an alpha above 0, or for two classes firth=True"
    )
    _read_after_fit = (
        *PENALTY_PARAMETERS,
        "C",
        "alpha",
        "fit_intercept",
        "class_weight",
        "solver",
        "firth",
        "tol",
    )
    _parameter_constraints = {
        **NEWTON_CONSTRAINTS,
        "C": [Interval(Real, 0, None, closed="right")],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "class_weight": CLASS_WEIGHT_CONSTRAINT,
        "firth": ["boolean"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        standardize: Any = False,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        firth: bool = False,
        tol: float = 1e-8,
        max_iter: int = 200,
        warm_start: bool = False,
        store_iterates: bool = False,
        categorical_features: Any = "from_dtype",
    ):
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.standardize = standardize
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.firth = firth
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

    def _objective(self, rows: Rows, classes: Classes, penalty: Penalty) -> Objective:
        n_classes = len(classes.live)
        loss = LogisticLoss() if n_classes == 2 else MultinomialLoss(n_classes)
        if not self.firth:
            return Objective.of(rows, loss, penalty, self.fit_intercept)
        if penalty.even_ridge != 1:
            raise ValueError(
                "firth=True is a penalty of its own, and cannot be combined with "
                "l1_ratio, penalty_factor or bounds, or with standardize. Drop those, "
                "or firth."
            )
        if self._strength() or n_classes > 2 or self.solver == "cg":
            raise ValueError(
                "firth=True is a penalty of its own, for two classes and built on the "
                "Hessian. It needs C=np.inf, or alpha=0, and a solver other than cg; "
                f"got {n_classes} classes, C={self.C}, alpha={self.alpha} and "
                f"solver={self.solver!r}."
            )
        return FirthObjective.of(rows, loss, penalty, self.fit_intercept)

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> PreparedNewton:
        prepared = super()._prepare(X, y, sample_weight)
        if self.firth:
            advice = "Use a finite C, not firth."
            require_side(prepared.kept.count, "The Hessian", advice)
        return prepared

    def _path(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> PreparedPath:
        if self.firth:
            raise ValueError(
                "firth=True is a penalty with no strength to vary. Drop firth, or in a "
                "search pass param_grid."
            )
        return super()._path(X, y, sample_weight, **more)

    def _sharing(self) -> Sharing:
        return Sharing(reads_in_place=True) if self.firth else super()._sharing()

    def _settings(self) -> Settings:
        if self.firth:
            # Firth's Hessian is approximate, so the last step does not square the
            # error, as it otherwise does. The tighter tol makes up for that.
            return Settings("cholesky", self.tol**2, self.max_iter)
        return super()._settings()
