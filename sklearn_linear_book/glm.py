"""Generalised linear models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.arrays import Array, ArrayOrCSR
from ._data.rows import Block, Rows, require_finite_X
from ._estimator.columns import InputColumns
from ._estimator.fitting import fit_method
from ._estimator.prediction import GivenScores
from ._estimator.progress import Progress
from ._estimator.regression import LinearRegressor
from ._estimator.row_wise import lazy_on_dask
from ._estimator.sharing import LeftOutFits, Sharing
from ._estimator.training_rows import regression_rows
from ._glm.estimator import NEWTON_CONSTRAINTS, NewtonModel
from ._glm.leave_one_out import leave_one_out
from ._glm.negative_binomial import PreparedNegativeBinomial
from ._glm.parameters import PENALTY_PARAMETERS, check_penalty
from ._glm.prepared import NewtonResult, PreparedNewton
from ._model.deviance import half_deviance_loss
from ._model.families import FAMILIES, Family, Tweedie, negative_binomial
from ._model.objective import Objective
from ._model.penalty import Penalty
from ._runtime.sklearn_private import Interval, StrOptions
from ._solver.start import glm_start, linked
from ._validation.inputs import check_fitted_X, check_X
from ._validation.offsets import check_offset, offset_position, split_offset
from .links import BY_NAME, Identity, Link

__all__ = ["GeneralizedLinearModel"]


class GeneralizedLinearModel(LinearRegressor, NewtonModel):
    """A model ``E y = g⁻¹(w·x + b + offset)`` with a variance that follows the mean.

    It minimises::

        Σ_i s_i deviance(y_i, μ_i) + 2 alpha P(w)
        P(w) = Σ_j v_j (l1_ratio |w_j| + (1 − l1_ratio) ½ w_j²)

    Parameters
    ----------
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma", \
"inverse_gaussian", "tweedie"}, default="gaussian"
        For ``"binomial"``, y is a share from 0 to 1 and its weight the trials.
    link : {"identity", "log", "logit", "probit", "cloglog", "inverse"} or Link, \
default=None
        By default identity for the Gaussian, logit for the binomial, and else log.
    alpha : float, default=0.0
        Strength of the penalty. scikit-learn's ``alpha`` is this over ``Σ s_i``.
    power : float, default=None
        For ``"tweedie"``, whose variance is ``μ^power``: 0, or at least 1. By
        default 1.5.
    theta : float, default=None
        For ``"negative_binomial"``, whose variance is ``μ + μ²/theta``. By default it
        is estimated by maximum likelihood.
    offset_column : str or int, default=None
        The name or position of a column of X that is an offset, such as the log of an
        exposure. Its coefficient is 1, whatever the penalty. Steps in front must not
        scale or centre it.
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
    solver : {"auto", "cholesky", "cg"}, default="auto"
        As in ``NewtonLogit``.
    tol : float, default=1e-13
        As in ``NewtonLogit``, but tighter: with most links the last step does not
        square the error.
    max_iter : int, default=200
        The most steps to take.
    warm_start : bool, default=False
        Start from the previous fit, if it had the same number of columns.
    store_iterates : bool, default=False
        Keep ``coef`` and ``intercept`` after each step in ``history_``.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The factors: a frame's text, category and enum columns, or columns by name,
        position or mask. Each level gets a weight. See :doc:`/frames`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    theta_ : float
        Only for ``"negative_binomial"``. Infinite if y is no more spread than a
        Poisson count.
    objective_ : float
        The value reached; without a penalty, the deviance.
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
    :func:`~sklearn_linear_book.textbook.irls` is the whole method in a dozen lines.
    This estimator takes the step ``β ← β − H⁻¹g`` in ``_solver/newton.py``, and forms
    ``H = X̂ᵀWX̂`` in ``_model/hessian.py``. W is the observed curvature for the usual
    pairs of family and link, and else IRLS's working weight: see
    ``_model/deviance.py``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.2.
    * Nelder, J. A. and Wedderburn, R. W. M. (1972). Generalized linear models. Journal
      of the Royal Statistical Society, Series A 135, 370–384.
    * McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models, 2nd ed. Chapman
      & Hall, London.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_linear_book import GeneralizedLinearModel
    >>> X, claims, years = [[0], [0], [1], [1]], [1, 5, 6, 10], [1, 5, 1, 3]
    >>> model = GeneralizedLinearModel(family="poisson")
    >>> np.exp(model.fit(X, claims, offset=np.log(years)).coef_).round(6)
    array([4.])
    """

    _read_after_fit = (
        *PENALTY_PARAMETERS,
        "family",
        "link",
        "power",
        "theta",
        "offset_column",
        "alpha",
        "fit_intercept",
        "tol",
    )
    _parameter_constraints = {
        **NEWTON_CONSTRAINTS,
        "family": [StrOptions(set(FAMILIES))],
        "link": [StrOptions(set(BY_NAME)), Link, None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "power": [Interval(Real, 0, None, closed="left"), None],
        "theta": [Interval(Real, 0, np.inf, closed="right"), None],
        "offset_column": [str, Integral, None],
    }

    def __init__(
        self,
        *,
        family: str = "gaussian",
        link: str | Link | None = None,
        alpha: float = 0.0,
        power: float | None = None,
        theta: float | None = None,
        offset_column: str | int | None = None,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        standardize: Any = False,
        bounds: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-13,
        max_iter: int = 200,
        warm_start: bool = False,
        store_iterates: bool = False,
        categorical_features: Any = "from_dtype",
    ):
        self.family = family
        self.link = link
        self.alpha = alpha
        self.power = power
        self.theta = theta
        self.offset_column = offset_column
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.standardize = standardize
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.store_iterates = store_iterates
        self.categorical_features = categorical_features

    @fit_method()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.
        offset : float or array-like of shape (n_samples,), default=None
            A known term of the linear predictor, such as the log of an exposure.
            It may be ``-inf`` where y is 0; that row then does not count. ``predict``
            and ``score`` then need an offset too, so in a Pipeline or a search
            ``offset_column`` is the simpler way.

        Returns
        -------
        self : object
        """
        prepared = self._prepare(X, y, sample_weight, offset)

        start = prepared.start_from(self) if self.warm_start else None
        progress = Progress(self, X, y, sample_weight, prepared.kept)
        result = prepared.solve(self.alpha, start, progress)

        self._set_result(prepared, result)
        progress.finish()
        return self

    @lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> Array:
        """Predict the mean of y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : float or array-like of shape (n_samples,), default=None
            Required if ``fit`` got one. For a log exposure, 0 gives the rate per unit.
            With an ``offset_column``, set that column of X to 0 instead.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        X, offset = self._split(X, self._default_offset if offset is None else offset)
        eta = self._scores(X) if offset is None else self._scores(X) + offset
        return self._as_fitted()._link().inverse(eta)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
    ) -> float:
        """Return D², the share of the deviance explained. For the Gaussian it is R².

        The comparison is with the best model of an intercept and the offset alone.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        offset : float or array-like of shape (n_samples,), default=None
            Required if ``fit`` got one.

        Returns
        -------
        score : float
        """
        check_is_fitted(self)
        self._require_offset(offset)
        if self._as_fitted().offset_column is not None:
            offset = self._whole_offset(X, offset)
        eta = self._linear_predictor(X)[:, None]
        # The bare model checks y and the offset, and then is the model without X.
        bare = self._as_fitted()._bare()
        family, link = bare._family(), bare._link()
        rows, _ = regression_rows(bare, eta, y, sample_weight, offset, link)
        total, y_sum, _ = rows.sum_targets(partial(_target_sums, bare.family, family))
        half = rows.sum(partial(_half_deviance, family, link))
        if offset is None or not np.isfinite(linked(link, y_sum / total)):
            null = rows.sum_targets(partial(_half_deviance_at, family, y_sum / total))
        else:
            null = bare.fit(0 * eta, y, sample_weight, offset).objective_ / 2
        return float(1 - half / null) if null > 0 else float(half <= 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = FAMILIES.get(str(self.family))  # It is not validated yet.
        family = Tweedie(0) if self.power == 0 else family
        tags.target_tags.positive_only = not (family and family.admits(-np.ones(1)))
        return tags

    def _family(self) -> Family:
        if self.power is not None and (self.family != "tweedie" or 0 < self.power < 1):
            raise ValueError(
                f'power={self.power} is not valid with family="{self.family}". Only '
                '"tweedie" takes a power: 0, or at least 1.'
            )
        if self.theta is not None and self.family != "negative_binomial":
            raise ValueError(
                f'theta={self.theta} is not valid with family="{self.family}". Only '
                '"negative_binomial" takes a theta.'
            )
        if self.theta is not None:
            return negative_binomial(self.theta)
        return FAMILIES[self.family] if self.power is None else Tweedie(self.power)

    def _bare(self) -> "GeneralizedLinearModel":
        """An unfitted model with this family and link, and nothing else."""
        theta = getattr(self, "theta_", None)
        return GeneralizedLinearModel(
            family=self.family, link=self.link, power=self.power, theta=theta
        )

    def _estimates_theta(self) -> bool:
        return self.family == "negative_binomial" and self.theta is None

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None
    ) -> PreparedNewton:
        # A callback predicts with the iterates, and so needs these during the fit.
        self._store_offset_and_theta(offset is not None, self.theta)
        link = self._link()
        rows, _ = regression_rows(self, X, y, sample_weight, offset, link)
        kind: Callable[..., PreparedNewton] = PreparedNewton
        if self._estimates_theta():
            kind = partial(PreparedNegativeBinomial, link=link)
        return kind(
            InputColumns.seen_by(self),
            rows,
            self._objective(rows, check_penalty(self, rows)),
            self._settings(),
            cold_start=partial(glm_start, family=self._family(), link=link),
            offset_column=offset_position(self),
            has_offset=offset is not None,
        ).without_empty_columns()

    def _set_result(self, prepared: PreparedNewton, result: NewtonResult) -> None:
        dispersion = result.dispersion if self.theta is None else self.theta
        self._store_offset_and_theta(prepared.has_offset, dispersion)
        super()._set_result(prepared, result)

    def _store_offset_and_theta(
        self, has_offset: bool, dispersion: float | None
    ) -> None:
        self._had_offset, self._default_offset = has_offset, None
        self.__dict__.pop("theta_", None)
        if dispersion is not None:
            self.theta_ = float(dispersion)

    def _convergence_fix(self) -> str:
        return "raise alpha, or choose another link"

    def _require_offset(self, offset: Any) -> None:
        if offset is None and self._had_offset:
            raise ValueError(
                "This model was fitted with offset=, so it needs an offset here too. "
                "Pass one, or offset=0 for the rate per unit of exposure. For "
                "pipelines, scorers and cross-validation, put the offset in X and name "
                "it by offset_column."
            )
        column = self._as_fitted().offset_column
        is_zero = isinstance(offset, Real) and not offset
        if is_zero and column is not None and not self._had_offset:
            raise ValueError(
                f"offset=0 is only added to the offset_column {column!r}, so it would "
                "not give a rate. For the rate per unit of exposure, set that column "
                "of X to 0. Otherwise leave offset out."
            )

    @property
    def _no_offset(self) -> float | None:
        """The argument `offset` that adds nothing, in the form that is accepted."""
        return 0.0 if self._had_offset else None

    def _split(
        self, X: Any, offset: Any
    ) -> tuple[ArrayOrCSR | GivenScores, Array | None]:
        """Checked X without its offset column, and the sum of both kinds of offset."""
        check_is_fitted(self)
        self._require_offset(offset)
        fitted = self._as_fitted()
        if isinstance(X, GivenScores):
            if offset is None:
                return X, X.offset
            offset = check_offset(offset, len(X.values), fitted._link())
            return X, offset if X.offset is None else X.offset + offset
        if (position := offset_position(fitted)) is not None:
            X = check_X(self, X, reset=False, finite=False)
            X, offset = split_offset(X, position, offset, fitted._link())
            require_finite_X(X)
            return X, offset
        X = check_fitted_X(self, X)
        if offset is None:
            return X, None
        return X, check_offset(offset, X.shape[0], fitted._link())

    def _weights(self) -> Array:
        position = offset_position(self._as_fitted())
        weights = super()._weights()
        return weights if position is None else np.delete(weights, position)

    @lazy_on_dask
    def _linear_predictor(self, X: Any) -> Array:
        return self._scores(self._split(X, self._no_offset)[0])

    @lazy_on_dask
    def _whole_offset(self, X: Any, offset: Any = None) -> Any:
        return self._split(X, offset)[1]

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        self.__dict__.setdefault("_had_offset", False)  # 0.1.0 did not keep it.
        # Saved models predict the same, and up to 0.2.0 a missing offset meant zero.
        self.__dict__.setdefault("_default_offset", 0.0 if self._had_offset else None)
        if isinstance(column := self._fitted_parameters["offset_column"], bool):
            self._fitted_parameters["offset_column"] = int(column)  # as 0.2.0 read it

    def _link(self) -> Link:
        if isinstance(self.link, Link):
            return self.link
        return BY_NAME[self.link or self._family().default_link]

    def _sharing(self) -> Sharing:
        sharing = super()._sharing()
        if self._estimates_theta():  # Each strength then has a loss of its own.
            return Sharing(grid=sharing.grid, reads_in_place=sharing.reads_in_place)
        if self.offset_column is None:
            return sharing
        return replace(sharing, leave_one_out=_leave_one_out_beside_offset)

    def _strength(self) -> float:
        return self.alpha

    def _objective(self, rows: Rows, penalty: Penalty) -> Objective:
        family = self._family()
        loss = half_deviance_loss(family, self._link())
        objective = Objective.of(rows, loss, penalty, self.fit_intercept)
        _, _, rounding = rows.sum_targets(partial(_target_sums, self.family, family))
        return replace(objective, absolute_tol=rounding)


def _leave_one_out_beside_offset(
    models: Sequence[GeneralizedLinearModel], X: Any, *args: Any, **more: Any
) -> LeftOutFits:
    """The scores will stand in for X, so they must bring its offset column along."""
    for fitted, scores in leave_one_out(models, X, *args, **more):
        yield fitted, replace(scores, offset=fitted._whole_offset(X, fitted._no_offset))


def _target_sums(name: str, family: Family, block: Block) -> Array:
    """Check y, and sum the weights, the targets and the deviance's rounding errors."""
    y, s = block.y, block.weight
    if not (is_valid := family.admits(y)).all():
        raise ValueError(
            f'family="{name}" needs {family.target_range}, but y holds '
            f"{y[is_valid.argmin()]:g}. Correct y, or choose another family."
        )
    return np.array([s.sum(), s @ y, s @ family.rounding(y)])


def _half_deviance(family: Family, link: Link, block: Block) -> float:
    """For a block whose one column is w·x + b."""
    z = block.X.values[:, 0]
    eta = z if block.offset is None else z + block.offset
    return float(block.weight @ family.half_deviance(link, eta, block.y))


def _half_deviance_at(family: Family, mean: float, block: Block) -> float:
    with np.errstate(all="ignore"):
        means = np.full(len(block.y), mean)
        return float(block.weight @ family.half_deviance(Identity(), means, block.y))
