"""Least squares, on the target or on its logarithm."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ._data.arrays import Array, is_dask
from ._data.rows import Block
from ._data.storage import as_matrix
from ._estimator.columns import InputColumns
from ._estimator.fitting import fit_method
from ._estimator.progress import ITERATION_CONSTRAINTS
from ._estimator.regression import LinearRegressor
from ._estimator.row_wise import lazy_on_dask, sum_by_rows
from ._estimator.sharing import Sharing
from ._estimator.training_rows import regression_rows
from ._glm.least_squares import LeastSquaresResult, PreparedLeastSquares
from ._glm.leave_one_out import leave_one_out_least_squares
from ._glm.parameters import (
    PENALTY_CONSTRAINTS,
    PENALTY_PARAMETERS,
    PenalisedModel,
    check_penalty,
)
from ._glm.shared_fits import PathFits, penalty_grid
from ._moments.moments import AnyMoments, Moments, RootMoments, without_rows
from ._runtime.sklearn_private import Interval, StrOptions
from ._runtime.warn import warn
from ._solver.solve import Settings
from ._validation.factors import FACTOR_CONSTRAINTS
from ._validation.inputs import check_numbers, check_weights
from ._validation.offsets import no_rows_error

__all__ = ["LeastSquares", "LogLinearRegression"]


class _LeastSquaresModel(
    LinearRegressor, PenalisedModel[PreparedLeastSquares, LeastSquaresResult]
):
    alpha: float
    tol: float
    max_iter: int

    _read_after_fit: tuple[str, ...] = (
        *PENALTY_PARAMETERS,
        "alpha",
        "fit_intercept",
        "tol",
    )
    _parameter_constraints: dict[str, Any] = {
        "alpha": [Interval(Real, 0, None, closed="left")],
        **{
            name: ITERATION_CONSTRAINTS[name]
            for name in ("fit_intercept", "tol", "max_iter")
        },
        **PENALTY_CONSTRAINTS,
        **FACTOR_CONSTRAINTS,
    }

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        if not is_dask(X):
            y = check_numbers(y, "y")
            return super().score(X, y, check_weights(sample_weight, len(y)))
        moments = sum_by_rows(self._error_moments, X, y=y, weight=sample_weight)
        if not moments.count.any():
            raise no_rows_error()
        squares = moments.variation + moments.count * moments.mean[0] ** 2
        missed, total = np.split(squares, 2)[0], np.split(moments.variation, 2)[1]
        unexplained = np.divide(missed, total, where=total > 0, out=1.0 * (missed > 0))
        return float(1 - unexplained.mean())

    def _error_moments(self, X: Any, y: Any, weight: Any) -> AnyMoments:
        """The moments of the residuals and of the targets, side by side."""
        Y = check_numbers(y, "y").reshape(len(y), -1)
        columns = np.hstack([Y - self.predict(X).reshape(Y.shape), Y])
        weight = check_weights(weight, len(Y), allow_zero=True)
        return RootMoments.of(
            Block(as_matrix(columns), np.zeros(len(Y), np.intp), weight), 1
        )

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        # Up to 0.2.0 an iterative fit kept no record of how it ended.
        is_direct = vars(self).get("solver_") in ("cholesky", "qr")
        self.__dict__.setdefault("n_iter_", 1 if is_direct else None)
        self.__dict__.setdefault("converged_", True if is_direct else None)

    def _strength(self) -> float:
        return self.alpha

    def _sharing(self) -> Sharing:
        return Sharing(
            ("alpha",),
            PathFits(),
            partial(penalty_grid, self, "alpha"),
            leave_one_out_least_squares,
            reads_in_place=self._ignores_weightless_rows,
        )

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        is_batch: bool = False,
        earlier: AnyMoments | None = None,
    ) -> PreparedLeastSquares:
        """The problem. The moments of `earlier` batches count in `standardize`."""
        rows, target_shape = regression_rows(
            self, X, y, sample_weight, reset=earlier is None, is_batch=is_batch
        )
        p, spread = rows.n_features, None
        if earlier is not None:
            spread = earlier.count[0], earlier.mean[0, :p], earlier.variation[:p]
        return PreparedLeastSquares(
            InputColumns.seen_by(self),
            rows.mapped(self._target_matrix),
            target_shape,
            check_penalty(self, rows, spread),
            self.fit_intercept,
            Settings("auto", self.tol, self.max_iter),
        )

    @staticmethod
    def _target_matrix(block: Block) -> Block:
        """The block with what is to be fitted as its y, a column for each target."""
        return replace(block, y=block.y.reshape(len(block.y), -1))

    def _set_result(
        self, prepared: PreparedLeastSquares, result: LeastSquaresResult
    ) -> None:
        fit = result.fit
        self._store_input(prepared.columns)
        self._column_scales = prepared.penalty.column_scales
        self.coef_, self.intercept_ = fit.shaped(prepared.target_shape)
        self.rank_, self.solver_ = fit.rank, fit.solver
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        if not fit.converged and fit.n_iter >= self.max_iter:
            warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} "
                "steps. Raise max_iter or alpha, or scale the columns, if X is sparse "
                "with MaxAbsScaler.",
                ConvergenceWarning,
            )
        elif not fit.converged:
            warn(
                f"{type(self).__name__} did not converge on this X. Scale its "
                "columns, if it is sparse with MaxAbsScaler, or raise alpha.",
                ConvergenceWarning,
            )
        elif not fit.is_least:
            warn(
                "The columns of this sparse X differ so much in size that the solution "
                "is optimal but not the one of least norm. Scale them, or raise alpha."
            )


class LeastSquares(MultiOutputMixin, _LeastSquaresModel):
    """Least squares, ridge, the lasso and the elastic net, for one target or several.

    It minimises::

        Σ_i s_i (y_i − w·x_i − b)² + 2 alpha P(w)
        P(w) = Σ_j v_j (l1_ratio |w_j| + (1 − l1_ratio) ½ w_j²)

    Without a penalty or bounds, it returns the best ``w`` of least norm.

    Parameters
    ----------
    alpha : float, default=0.0
        Strength of the penalty. ``ElasticNet``'s ``alpha`` is this over ``Σ s_i``.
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
    tol : float, default=1e-12
        An iterative fit has converged once a bound puts its objective within this
        fraction of the minimum. ``"lsmr"`` has that bound only with a ridge on every
        weight, and else solves to within rounding.
    max_iter : int, default=500
        The most steps to take for each target. A step of ``"lsmr"`` is 40 iterations.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The factors: a frame's text, category and enum columns, or columns by name,
        position or mask. Each level gets a weight. See :doc:`/frames`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The rank of X with its columns centred (if there is an intercept) and scaled
        to one length. None for wide or sparse X of over 1,000 columns, unless it is
        factorised.
    solver_ : {"cholesky", "qr", "lsmr", "proximal-newton"}
        The method that produced the returned coefficients.
        Where several targets are solved one by one, it is that of the first.
    n_iter_ : int
        The most steps that a target took; 1 for ``"cholesky"`` and ``"qr"``.
    converged_ : bool
    coef_names_ : ndarray of str
        A name for each column of ``coef_``: a number's, or ``factor_level``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.least_squares` is the plain form. This
    estimator solves in ``_moments/least_squares.py``, and with L1 or bounds in
    ``_glm/least_squares.py``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.2.
    * Hoerl, A. E. and Kennard, R. W. (1970). Ridge regression: biased estimation for
      nonorthogonal problems. Technometrics 12, 55–67.

    Examples
    --------
    >>> from sklearn_linear_book import LeastSquares
    >>> model = LeastSquares().fit([[0, 0], [1, 2], [2, 4]], [1, 6, 11])
    >>> model.coef_.round(9), model.rank_
    (array([1., 2.]), 1)
    """

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        standardize: Any = False,
        bounds: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-12,
        max_iter: int = 500,
        categorical_features: Any = "from_dtype",
    ):
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.standardize = standardize
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.categorical_features = categorical_features

    @fit_method()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        prepared = self._prepare(X, y, sample_weight)
        result = prepared.solve(self.alpha)
        self._set_result(prepared, result)
        return self

    @fit_method()
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows. Any split into batches gives the model of ``fit``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        is_first = not hasattr(self, "coef_")
        earlier = None if is_first else self._recall()
        prepared = self._prepare(X, y, sample_weight, is_batch=True, earlier=earlier)
        target_shape = prepared.target_shape
        if not is_first and target_shape != self.coef_.shape[:-1]:
            raise ValueError(
                f"Each row of y has shape {target_shape}, but in earlier batches "
                f"{self.coef_.shape[:-1]}. Pass the same targets each time."
            )
        if prepared.rows.n_rows:
            result = prepared.solve(self.alpha, earlier, is_batch=True)
            self._set_result(prepared, result)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Predict ``w·x + b``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._linear_predictor(X)

    def _set_result(
        self, prepared: PreparedLeastSquares, result: LeastSquaresResult
    ) -> None:
        super()._set_result(prepared, result)
        moments = result.moments
        self._moments = {} if moments is None else dict(vars(without_rows(moments)))

    def _recall(self) -> AnyMoments:
        """The moments of all rows so far. A saved model holds them as plain arrays."""
        if not self._moments:
            raise ValueError(
                "fit keeps no sums for wide or large sparse data, so partial_fit "
                "cannot go on from it. Use partial_fit from the first batch on."
            )
        form = RootMoments if "root" in self._moments else Moments
        return form(**self._moments)


class LogLinearRegression(_LeastSquaresModel):
    """Least squares on the logarithm of a positive target, ``ln y = w·x + b``.

    Parameters
    ----------
    alpha : float, default=0.0
        Strength of the penalty, as in ``LeastSquares``.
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
    estimate : {"median", "mean"}, default="median"
        ``"median"`` predicts ``exp(w·x + b)``, and ``"mean"`` that times
        ``smearing_``.
    tol : float, default=1e-12
        An iterative fit has converged once a bound puts its objective within this
        fraction of the minimum. ``"lsmr"`` has that bound only with a ridge on every
        weight, and else solves to within rounding.
    max_iter : int, default=500
        The most steps to take for each target. A step of ``"lsmr"`` is 40 iterations.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The factors: a frame's text, category and enum columns, or columns by name,
        position or mask. Each level gets a weight. See :doc:`/frames`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    smearing_ : float
        Duan's factor: the mean of ``exp(residual)``.
    rank_ : int or None
    solver_ : {"cholesky", "qr", "lsmr", "proximal-newton"}
        The method that produced the returned coefficients.
    n_iter_ : int
        The most steps that a target took; 1 for ``"cholesky"`` and ``"qr"``.
    converged_ : bool
    coef_names_ : ndarray of str
        A name for each column of ``coef_``: a number's, or ``factor_level``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    It is :func:`~sklearn_linear_book.textbook.least_squares` of ``ln y``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.2.
    * Duan, N. (1983). Smearing estimate: a nonparametric retransformation method.
      Journal of the American Statistical Association 78, 605–610.

    Examples
    --------
    >>> from sklearn_linear_book import LogLinearRegression
    >>> X, y = [[0], [0], [1], [1]], [1, 9, 2, 18]
    >>> LogLinearRegression(estimate="mean").fit(X, y).predict([[0], [1]]).round(9)
    array([ 5., 10.])
    """

    _read_after_fit = (*_LeastSquaresModel._read_after_fit, "estimate")
    _parameter_constraints = {
        **_LeastSquaresModel._parameter_constraints,
        "estimate": [StrOptions({"median", "mean"})],
    }

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        standardize: Any = False,
        bounds: Any = None,
        fit_intercept: bool = True,
        estimate: str = "median",
        tol: float = 1e-12,
        max_iter: int = 500,
        categorical_features: Any = "from_dtype",
    ):
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.standardize = standardize
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.estimate = estimate
        self.tol = tol
        self.max_iter = max_iter
        self.categorical_features = categorical_features

    @fit_method()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Positive values.
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        prepared = self._prepare(X, y, sample_weight)
        result = prepared.solve(self.alpha)
        self._set_result(prepared, result)
        return self

    @staticmethod
    def _target_matrix(block: Block) -> Block:
        return _LeastSquaresModel._target_matrix(log_target(block))

    def _set_result(
        self, prepared: PreparedLeastSquares, result: LeastSquaresResult
    ) -> None:
        super()._set_result(prepared, result)
        beta = np.vstack([result.fit.W, result.fit.intercept])
        total, count = prepared.rows.sum(partial(_exp_residuals, beta))
        self.smearing_ = float(total[0] / count)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Predict the median or the mean of y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        median = np.exp(self._linear_predictor(X))
        is_mean = self._as_fitted().estimate == "mean"
        return median * self.smearing_ if is_mean else median

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def log_target(block: Block) -> Block:
    if block.y.min() <= 0:
        raise ValueError(
            f"LogLinearRegression needs y > 0, but y holds {block.y.min():g}. For a "
            'target with zeros use GeneralizedLinearModel(family="poisson") or '
            'family="tweedie".'
        )
    return replace(block, y=np.log(block.y))


def _exp_residuals(beta: Array, block: Block) -> tuple[Array, float]:
    residuals = block.y - block.X.scores(beta)
    return block.weight @ np.exp(residuals), block.weight.sum()
