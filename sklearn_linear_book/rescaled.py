"""One rule for imbalanced classes, unequal costs and shifted priors."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from numbers import Integral
from typing import Any, Self

import joblib
import numpy as np
from scipy.special import log_softmax
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.validation import check_is_fitted

from ._data.arrays import Array, is_dask
from ._estimator.columns import InputColumns
from ._estimator.fitting import fit_method
from ._estimator.prediction import Classifier, finite_scores
from ._estimator.row_wise import lazy_on_dask
from ._estimator.sharing import Fits, Sharing, inner_grid, plain_fits, sharing_of
from ._estimator.wrapping import (
    DefaultEstimatorMixin,
    fit_router,
    inherit_input_tags,
    pass_through_X,
    require_routing,
    weight_request,
    working_copy,
)
from ._rescale import measured_prior, rule
from ._rescale.linear import rescaled_linear_model
from ._rescale.members import Members, Trained, require_probabilities
from ._rescale.new_shares import class_evidence, matching_mix, shares_by_em
from ._rescale.order import declared_order, with_order_of
from ._rescale.priors import rescale
from ._rescale.readings import LabelledRows, Reading, RowsInMemory
from ._rescale.sampling import Sample
from ._runtime.sklearn_private import HasMethods, Interval, StrOptions, num_samples
from ._validation.by_label import check_costs, check_prior, refuse_other_order
from ._validation.classes import check_targets
from ._validation.column_types import refuse_dask
from ._validation.factors import on_parts_of, one_warning_per_column
from ._validation.inputs import check_weights, require_length, require_y
from ._validation.labels import encode_as, label_array, listed
from ._validation.row_costs import check_row_costs, is_by_row, require_costs_for
from .lda import FisherLDA
from .logit import NewtonLogit
from .ordinal import OrdinalLogit

__all__ = ["RescaledClassifier"]

STRATEGIES = (
    "threshold",
    "reweight",
    "undersample",
    "oversample",
    "smote",
    "combined",
    "easy_ensemble",
)
_ON_DASK = ("threshold", "reweight", "undersample", "easy_ensemble")
# The rows that come with a frozen estimator give class means if each class has so many.
_LEAST_FOR_A_CLASS_MEAN = 10


@dataclass(frozen=True)
class _Result:
    """The estimators and the class shares behind them. Any rule can be put on top."""

    members: Members
    prior: measured_prior.FittedPrior

    @cached_property
    def kept_priors(self) -> list[rule.KeptPrior]:
        return rule.kept_priors(self.prior)


class RescaledClassifier(DefaultEstimatorMixin, MetaEstimatorMixin, Classifier):
    """Rescale a classifier's probabilities to a prior, and decide by expected cost.

    With ``fitted`` the class shares that the estimator really trained on::

        p'(k|x) ∝ p(k|x) · target(k) / fitted(k)
        predict(x) = argmin_l Σ_k p'(k|x) · cost[k, l]

    Parameters
    ----------
    estimator : classifier, default=None
        One with ``predict_proba``; by default ``NewtonLogit()``.
    strategy : str or sampler, default="threshold"
        How to even out the classes for training: ``"threshold"`` (not at all),
        ``"reweight"``, ``"undersample"``, ``"oversample"``, ``"smote"``,
        ``"combined"`` (SMOTE, then Tomek links), ``"easy_ensemble"`` (the mean of
        clones on undersampled draws), or an imbalanced-learn sampler.
    target_prior : {"auto", "uniform", "train"}, dict or array-like, default="auto"
        ``"train"`` is the shares in y, which undoes the bias of resampling.
        ``"auto"`` is that when there are costs, and otherwise uniform.
    train_prior : "cv", dict or array-like of shape (n_classes,), default=None
        By default ``fitted`` is counted, and measured instead where the count fails
        a check on held-out rows, as it does for a weighted forest. That takes up to
        three more fits, unless the estimator is linear and has many rows for each
        coefficient. ``"cv"`` always measures it, on five folds. Stating it spares
        those fits, and a ``FrozenEstimator`` needs it.
    cost_matrix : "balanced", array-like or DataFrame of shape (n_classes, n_classes), \
default=None
        ``cost[true, predicted]``. By default every error costs 1. With
        ``"balanced"``, missing a class costs 1 over its share in the target prior.
        Costs that differ by row go to ``predict``.
    n_estimators : int, default=10
        The number of clones for ``"easy_ensemble"``.
    random_state : int, RandomState instance or None, default=None
        For sampling, and for an estimator whose own is None.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of classifiers
        One, or ``n_estimators`` for ``"easy_ensemble"``.
    fitted_prior_ : ndarray of shape (n_classes,)
    target_prior_ : ndarray of shape (n_classes,)
    cost_matrix_ : ndarray of shape (n_classes, n_classes)
    threshold_ : float
        With two classes, ``classes_[1]`` is predicted when the estimator's own
        probability of it is above this. NaN if errors cost less than right answers.
    coef_, intercept_ : ndarray
        Of the log odds of ``predict_proba``, over one linear estimator.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.rescale` is the plain form. This estimator
    finds ``fitted`` in ``_rescale/measured_prior.py``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.6.
    * Elkan, C. (2001). The foundations of cost-sensitive learning. Proceedings of the
      17th International Joint Conference on Artificial Intelligence, 973–978.
    * Saerens, M., Latinne, P. and Decaestecker, C. (2002). Adjusting the outputs of a
      classifier to new a priori probabilities: a simple procedure. Neural Computation
      14, 21–41.
    * Chawla, N. V., Bowyer, K. W., Hall, L. O. and Kegelmeyer, W. P. (2002). SMOTE:
      synthetic minority over-sampling technique. Journal of Artificial Intelligence
      Research 16, 321–357.
    * Liu, X.-Y., Wu, J. and Zhou, Z.-H. (2009). Exploratory undersampling for
      class-imbalance learning. IEEE Transactions on Systems, Man, and Cybernetics, Part
      B 39, 539–550.

    Examples
    --------
    >>> from sklearn_linear_book import RescaledClassifier
    >>> X, y = [[i] for i in range(10)], [0] * 8 + [1] * 2
    >>> round(RescaledClassifier().fit(X, y).threshold_, 3)
    0.2
    """

    _kernel_columns: list[Array | None]  # the training rows, for a precomputed kernel
    # For `estimate_prior`: the members of each fold, if rows were held out, and their
    # mean evidence in each class. It is empty if unknown, and None in older models.
    _fold_members: list[tuple[list[Any], list[Array | None]]]
    _class_means: Array | None
    # For another rule: the fitted prior for each target, the weight of each class in y
    # (None in older models), and the classes in the order that was declared for them.
    _priors: list[rule.KeptPrior]
    _class_totals: Array | None
    _class_order: Array

    _read_after_fit = ("target_prior", "cost_matrix")
    # Costs have only one meaning, so a router may send them unasked.
    __metadata_request__predict = {"cost_matrix": True}
    _parameter_constraints = {
        "estimator": [HasMethods(["fit"]), None],
        "strategy": [StrOptions(set(STRATEGIES)), HasMethods(["fit_resample"])],
        "target_prior": [StrOptions({"auto", "uniform", "train"}), dict, "array-like"],
        "train_prior": [StrOptions({"cv"}), dict, "array-like", None],
        "cost_matrix": [StrOptions({"balanced"}), "array-like", None],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        strategy: Any = "threshold",
        target_prior: Any = "auto",
        train_prior: Any = None,
        cost_matrix: Any = None,
        n_estimators: int = 10,
        random_state: Any = None,
    ):
        self.estimator = estimator
        self.strategy = strategy
        self.target_prior = target_prior
        self.train_prior = train_prior
        self.cost_matrix = cost_matrix
        self.n_estimators = n_estimators
        self.random_state = random_state

    @fit_method(wraps_estimator=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> Self:
        """Even out the classes, fit the estimator and set the rule.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the estimator takes.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.
        **metadata : dict
            For the estimator, with metadata routing switched on.

        Returns
        -------
        self : object
        """
        inner, metadata = self._inner(), self._routed(metadata)
        if is_dask(X):
            rows = self._rows_on_dask(inner, X, y, sample_weight)
            result = self._measure(rows, rows.train())
        elif isinstance(inner, FrozenEstimator):
            X = pass_through_X(self, X, reset=True)
            result = self._measure_frozen(inner, X, y, sample_weight)
        else:
            rows = self._rows_in_memory(X, y, sample_weight, metadata)
            with on_parts_of(X):
                result = self._measure(rows, rows.train())
        self._set_result(InputColumns.seen_by(self), result)
        return self

    def predict(self, X: Any, *, cost_matrix: Any = None) -> Array:
        """Predict the class of least expected cost.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        cost_matrix : array-like or DataFrame, default=None
            In place of the fitted costs, as in ``expected_cost``.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        if is_by_row(cost_matrix):
            model, costs = self._for_row_costs(X, cost_matrix)
            return model._predict_by_row(X, costs)
        model = self if cost_matrix is None else self._ruled(None, cost_matrix)
        return Classifier.predict(model, X)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Compute the probabilities under the target prior. Costs play no part.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return rescale(self._inner_proba(X), self.fitted_prior_, self.target_prior_)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Compute the logarithm of ``predict_proba``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        with np.errstate(divide="ignore"):
            if not all(isinstance(model, Classifier) for model in self.estimators_):
                return np.log(self.predict_proba(X))
            # This package's own stay finite where the probabilities underflow.
            X = pass_through_X(self, X, reset=False)
            logs = self._members().ask(X, self.classes_, "predict_log_proba", -np.inf)
            logs = np.logaddexp.reduce(logs) + self._log_prior_ratio()
            logs[np.isneginf(logs).all(axis=1)] = np.log(self.target_prior_)
        return log_softmax(logs, axis=1)

    def expected_cost(self, X: Any, *, cost_matrix: Any = None) -> Array:
        """Compute the expected cost of predicting each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        cost_matrix : array-like or DataFrame, default=None
            In place of the fitted costs: a matrix as for the constructor, or one for
            each row. Those have the shape (n_samples, n_classes, n_classes), or are a
            frame with a column for each pair of labels (true, predicted). As with any
            costs, ``target_prior="auto"`` then means the shares in y.

        Returns
        -------
        costs : ndarray of shape (n_samples, n_classes)
            Infinite for a class that had no weight, which is never predicted.
        """
        if is_by_row(cost_matrix):
            model, costs = self._for_row_costs(X, cost_matrix)
            return model._expected_cost(X, costs)
        model = self if cost_matrix is None else self._ruled(None, cost_matrix)
        return model._expected_cost(X)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Compute minus the expected costs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), or (n_samples,)
            With two classes, the cost that predicting ``classes_[1]`` saves.
        """
        costs = self.expected_cost(X)
        scores = costs[:, 0] - costs[:, 1] if costs.shape[1] == 2 else -costs
        return finite_scores(scores)

    def estimate_prior(self, X: Any) -> Array:
        """Estimate the class shares of unlabelled rows.

        This assumes that each class looks as it did in training, but not that the
        estimator's probabilities are calibrated.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        shares : ndarray of shape (n_classes,)
        """
        check_is_fitted(self)
        if self._class_means is None:
            return shares_by_em(self._inner_proba(X), self.fitted_prior_)
        if not self._class_means.size:
            raise ValueError(
                "estimate_prior needs the estimator's probabilities on labelled rows "
                'that are new to it. Fit with train_prior="cv"; for a FrozenEstimator, '
                "on held-out rows of every class."
            )
        X = pass_through_X(self, X, reset=False)
        readers = [Members(*each) for each in self._fold_members] or [self._members()]
        with one_warning_per_column():
            evidence = [
                class_evidence(each.probabilities(X, self.classes_), self.fitted_prior_)
                for each in readers
            ]
        return matching_mix(self._class_means, np.mean(evidence, axis=(0, 1)))

    def with_rule(self, *, target_prior: Any = None, cost_matrix: Any = None) -> Self:
        """Return a fitted copy with another rule. Nothing is trained.

        The copy is the model that a fit with these parameters would have given. It
        shares the trained estimators with this one, which stays as it is.

        Parameters
        ----------
        target_prior : {"auto", "uniform", "train"}, dict or array-like, default=None
            As for the constructor. By default it stays as it was at the fit.
        cost_matrix : "balanced", array-like or DataFrame, default=None
            Likewise.

        Returns
        -------
        model : RescaledClassifier
        """
        model = self._ruled(target_prior, cost_matrix)
        # `set_params` writes into the inner estimator, so the copy needs its own.
        model.__dict__.update(vars(clone(model)))
        model._store_parameters()
        return model

    @property
    def estimator_(self) -> Any:
        """The fitted estimator, for every strategy that has just one."""
        if len(self.estimators_) > 1:
            raise AttributeError("An ensemble has no estimator_. Use estimators_.")
        return self.estimators_[0]

    @property
    def penalty(self) -> str:
        """That of the estimator, which ``SelectFromModel`` reads."""
        return self._inner().penalty

    @property
    def coef_(self) -> Any:
        """That of a linear estimator. Rescaling leaves it as it is."""
        return self._linear_model()[0]

    @property
    def intercept_(self) -> Array:
        """That of a linear estimator, moved by ``ln(target / fitted)``."""
        return self._linear_model()[1]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of ``fit``'s metadata to the estimator.

        Returns
        -------
        routing : MetadataRouter
        """
        return fit_router(self, estimator=(self._inner(), "fit"))

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._inner())

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        if not hasattr(self, "_keeps_training_shares"):  # in 0.1.0
            self._keeps_training_shares = rule.targets_training_shares(
                self.target_prior, self.cost_matrix
            )
        self.__dict__.setdefault("_keeps_rows", self.strategy == "threshold")
        if not hasattr(self, "_class_means"):  # up to 0.2.0
            self._class_means, self._fold_members, self._can_rescale = None, [], True
        if not hasattr(self, "_priors"):  # before `with_rule`
            prior = rule.KeptPrior(
                target=None,
                fitted_prior_=self.fitted_prior_,
                _can_rescale=self._can_rescale,
                _class_means=self._class_means,
            )
            self._priors, self._class_order = [prior], self.classes_
            is_known = self._keeps_training_shares
            self._class_totals = self.target_prior_ if is_known else None

    def _log_prior_ratio(self) -> Array:
        fitted = np.where(self.fitted_prior_ > 0, self.fitted_prior_, np.inf)
        with np.errstate(divide="ignore"):
            return np.log(self.target_prior_ / fitted)

    def _linear_model(self) -> tuple[Any, Array]:
        check_is_fitted(self)
        return rescaled_linear_model(
            self.estimator_, self.classes_, self._log_prior_ratio()
        )

    def _categorical_features(self) -> Any:
        """On Dask, X is read once for all members."""
        return getattr(self._inner(), "categorical_features", None)

    def _inner(self) -> Any:
        return NewtonLogit() if self.estimator is None else self.estimator

    def _sharing(self) -> Sharing:
        estimator = self._inner()
        if isinstance(estimator, FrozenEstimator):
            return Sharing()
        inner = sharing_of(estimator)
        nested = [f"estimator__{name}" for name in inner.parameters]
        return Sharing(
            ("target_prior", "train_prior", "cost_matrix", *nested),
            partial(_fits_on_shared_draws, inner),
            inner_grid(estimator),
        )

    def _routed(self, metadata: dict[str, Any]) -> dict[str, Any]:
        require_routing(self, metadata)
        metadata = process_routing(self, "fit", **metadata).estimator.fit
        if metadata and isinstance(alias := weight_request(self._inner()), str):
            raise ValueError(
                f"Weights routed as {alias!r} would change the class shares unseen. "
                "Pass them as sample_weight."
            )
        return metadata

    def _read_classes(self, y: Any, labels: Array, totals: Array) -> None:
        """Check priors and costs before anything is trained."""
        self.classes_, self._class_totals = labels, totals
        self._class_order = declared_order(self._inner(), y, labels)
        self._keeps_rows = self.strategy == "threshold"
        refuse_other_order({"train_prior": self.train_prior}, labels, self._class_order)
        self._read_rule()
        if not isinstance(self.train_prior, str | None):
            self.fitted_prior_ = check_prior(self.train_prior, labels, "train_prior")

    def _read_rule(self) -> None:
        labels, target, costs = self.classes_, self.target_prior, self.cost_matrix
        if is_by_row(costs):
            raise ValueError(
                "A model keeps one cost_matrix for all rows. Pass costs by row to "
                "predict, or route them to the fit of a search."
            )
        given = {"target_prior": target, "cost_matrix": costs}
        refuse_other_order(given, labels, self._class_order)
        is_balanced = isinstance(costs, str)
        self.cost_matrix_ = check_costs(None if is_balanced else costs, labels)
        self._keeps_training_shares = rule.targets_training_shares(target, costs)
        self.target_prior_ = rule.read_target(target, costs, labels, self._class_totals)

    def _finish_rule(self) -> None:
        """After training, settle the two priors, the costs and the threshold."""
        prior = rule.prior_for(self.target_prior_, self._priors)
        self.fitted_prior_ = prior["fitted_prior_"]
        self._can_rescale = prior["_can_rescale"]
        self._class_means = prior["_class_means"]
        self.target_prior_ = target = rule.reachable_target(
            self.target_prior_,
            self.fitted_prior_,
            self._can_rescale,
            self.estimators_[0],
        )
        if isinstance(self.cost_matrix, str):  # "balanced"
            self.cost_matrix_ = rule.balanced_costs(target)
        self.__dict__.pop("threshold_", None)
        if len(self.classes_) == 2:
            costs = self.cost_matrix_
            self.threshold_ = rule.threshold(costs, target, self.fitted_prior_)

    def _ruled(self, target_prior: Any, cost_matrix: Any) -> Self:
        """A shallow copy with another rule. None keeps that part as it was fitted."""
        check_is_fitted(self)
        model = self._as_fitted()
        given = {"target_prior": target_prior, "cost_matrix": cost_matrix}
        changes = {name: value for name, value in given.items() if value is not None}
        RescaledClassifier(**changes)._validate_params()
        model.__dict__.update(changes)
        model._read_rule()
        model._finish_rule()
        return model

    def _for_row_costs(self, X: Any, cost_matrix: Any) -> tuple[Self, Any]:
        """This model at the target prior that costs imply, and the checked costs."""
        # Any costs lead to that prior, and "balanced" suits any classes in any order.
        model = self._ruled(None, "balanced")
        if not is_dask(X):
            refuse_dask(cost_matrix, "cost_matrix")
        return model, check_row_costs(cost_matrix, self.classes_, self._class_order)

    @lazy_on_dask
    def _expected_cost(self, X: Any, cost_matrix: Array | None = None) -> Array:
        """By the fitted costs, or by checked ones for each row."""
        p = self.predict_proba(X)
        if cost_matrix is None:
            return rule.expected_costs(p, self.cost_matrix_, self.fitted_prior_)
        require_costs_for(cost_matrix, len(p))
        return rule.expected_costs(p, cost_matrix, self.fitted_prior_)

    @lazy_on_dask
    def _predict_by_row(self, X: Any, cost_matrix: Array) -> Array:
        return self.classes_[self._expected_cost(X, cost_matrix).argmin(axis=1)]

    def _measure_frozen(
        self, frozen: FrozenEstimator, X: Any, y: Any, sample_weight: Any
    ) -> _Result:
        if self.strategy != "threshold" or self.train_prior is None:
            raise ValueError(
                "A FrozenEstimator is not trained again, so it needs train_prior, the "
                'class shares that it was trained on, and strategy="threshold".'
            )
        require_y(self, y)
        labels = np.asarray(frozen.classes_)
        codes = encode_as(label_array(y), labels)
        require_length(codes, num_samples(X), "y")
        weight = check_weights(sample_weight, len(codes))
        self._read_classes(y, labels, np.bincount(codes, weight, len(labels)))
        require_probabilities(frozen)
        members = Members([frozen], [None])
        codes, kept, reading = codes[weight > 0], np.flatnonzero(weight), None
        fewest = np.bincount(codes, minlength=len(labels)).min()
        if isinstance(self.train_prior, str) or fewest >= _LEAST_FOR_A_CLASS_MEAN:
            # These rows are all held out from it.
            p = members.probabilities(X, labels)[kept]
            reading = Reading([members], p, codes, weight[kept])
        if reading is not None and isinstance(self.train_prior, str):
            self.fitted_prior_ = measured_prior.prior_from_reading(reading).shares
        prior = measured_prior.FittedPrior(
            self.fitted_prior_, reading if fewest else None
        )
        return _Result(members, prior)

    def _rows_on_dask(
        self, inner: Any, X: Any, y: Any, sample_weight: Any
    ) -> LabelledRows:
        if self.strategy not in _ON_DASK or not isinstance(
            inner, NewtonLogit | OrdinalLogit | FisherLDA
        ):
            raise TypeError(
                f"On Dask, RescaledClassifier runs the strategies {list(_ON_DASK)} "
                'over NewtonLogit, OrdinalLogit or FisherLDA. Use "reweight" in place '
                "of oversampling or SMOTE, or pass X.compute()."
            )
        from ._dask.training_rows import class_rows
        from ._rescale.distributed import RowsOnDask

        data = class_rows(self, X, y, sample_weight)
        data.classes.require_two()
        self._read_classes(y, data.classes.labels, data.classes.totals)
        inner = with_order_of(y, self.classes_, inner)
        rng = check_random_state(self.random_state)
        return RowsOnDask(data, inner, self.strategy, self._n_draws(), rng)

    def _n_draws(self) -> int:
        return self.n_estimators if self.strategy == "easy_ensemble" else 1

    def _rows_in_memory(
        self, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any]
    ) -> RowsInMemory:
        X = pass_through_X(self, X, reset=True)
        targets = check_targets(self, y, sample_weight, num_samples(X))
        self._read_classes(y, targets.classes.labels, targets.classes.totals)
        rows, rng = np.arange(len(targets.codes)), check_random_state(self.random_state)
        sample = Sample(X, targets.codes, targets.weight, self.classes_, rows)
        return RowsInMemory(
            sample, self._inner(), self.strategy, self._n_draws(), rng, y, metadata
        )

    def _measure(
        self, rows: LabelledRows, trained: Trained, only_to_predict: bool = False
    ) -> _Result:
        """Find the class shares behind the trained estimators' probabilities."""
        if self.train_prior is None:
            prior = measured_prior.checked_prior(rows, trained, only_to_predict)
        elif not isinstance(self.train_prior, str):
            prior = measured_prior.stated_prior(self.fitted_prior_, rows, trained)
        elif (is_single := rows.counts == 1).any():
            raise ValueError(
                f'train_prior="cv" holds rows out, but the class '
                f"{listed(self.classes_[is_single])} has only one. Leave train_prior "
                "out."
            )
        else:
            prior = measured_prior.measured_prior(rows)
        return _Result(trained.members, prior)

    def _set_result(self, columns: InputColumns, result: _Result) -> None:
        """Finish a model whose rule has been read."""
        prior = result.prior
        self._store_input(columns)
        self.estimators_, self._kernel_columns = result.members
        self._priors, self._fold_members = result.kept_priors, []
        readers = [] if prior.reading is None else prior.reading.readers
        if readers and readers[0].estimators is not self.estimators_:
            self._fold_members = [(*each,) for each in readers]
        self._finish_rule()

    def _members(self) -> Members:
        return Members(self.estimators_, self._kernel_columns)

    def _inner_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        X = pass_through_X(self, X, reset=False)
        return self._members().probabilities(X, self.classes_)


def _fits_on_shared_draws(
    inner: Sharing,
    models: Sequence[RescaledClassifier],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    **metadata: Any,
) -> Fits:
    """A search's candidates that differ in their rule or their estimator's penalty."""

    def inner_parameters(model: RescaledClassifier) -> str:
        given = model._inner().get_params()
        return joblib.hash([given.get(name) for name in inner.parameters])

    if is_dask(X):  # There the draws are not held, and so cannot be shared.
        yield from plain_fits(models, X, y, sample_weight=sample_weight, **metadata)
        return
    reader = working_copy(models[0])
    rows = reader._rows_in_memory(X, y, sample_weight, reader._routed(metadata))
    draws, columns = list(rows.draws(rows.sample)), InputColumns.seen_by(reader)
    runs = [list(run) for _, run in groupby(models, inner_parameters)]
    with ExitStack() as stack:
        estimators = [run[0]._inner() for run in runs]
        paths = [
            stack.enter_context(closing(draw.shared_fits(estimators, inner)))
            for draw in draws
        ]
        for run in runs:
            trained = Trained.of(zip(map(next, paths), draws, strict=True))
            yield from _rules_on_shared_members(run, columns, rows, trained)


def _rules_on_shared_members(
    models: Sequence[RescaledClassifier],
    columns: InputColumns,
    rows: RowsInMemory,
    trained: Trained,
) -> Fits:
    """Candidates that find the fitted prior in the same way share the measurement."""
    results: dict[type, _Result] = {}
    for model in models:
        fitted = copy(model)
        fitted._read_classes(rows.y, rows.sample.labels, rows.totals)
        if (way := type(model.train_prior)) not in results:
            # Folds go on from the same point in the random stream as in `fit`.
            own = replace(rows, estimator=model._inner(), rng=deepcopy(rows.rng))
            results[way] = fitted._measure(own, trained, only_to_predict=True)
        prior, is_stated = results[way].prior, hasattr(fitted, "fitted_prior_")
        if is_stated and not np.array_equal(prior.shares, fitted.fitted_prior_):
            prior = replace(prior, shares=fitted.fitted_prior_)
            results[way] = _Result(trained.members, prior)
        fitted._set_result(columns, results[way])
        yield fitted
