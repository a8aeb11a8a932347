"""A grid search that does once whatever its candidates share."""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import wraps
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._data.arrays import Array, is_dask
from ._estimator.fitting import all_or_nothing
from ._estimator.sharing import fit_plainly
from ._estimator.wrapping import as_indices, metadata_request
from ._runtime.sklearn_private import StrOptions, fit_context, num_samples
from ._runtime.warn import warn
from ._search.choice import one_standard_error, penalty_names
from ._search.evaluate import Evaluation, Outcome, Split
from ._search.folds import Data
from ._search.grids import expand, extended, has_automatic
from ._search.jobs import run_jobs
from ._search.leave_one_out import jackknife_error, jackknife_scores
from ._search.offsets import at_offset, offset_name
from ._search.plan import Parameters, with_parameters
from ._search.progress import Task
from ._search.scorers import AnyScorer, minimise_one_cost, over_all_classes
from ._search.scoring import Scoring
from ._search.sklearn_private import (
    BaseSearchCV,
    MultimetricScorer,
    check_method_params,
    insert_error_scores,
    report_fit_failures,
)
from ._validation.row_costs import is_by_row, require_costs_for
from ._validation.sparse_format import well_formed
from .metrics import cost_scorer

__all__ = ["PathSearchCV"]

# The default grid grows at most this often, since on separable classes the score can
# rise for ever.
_MAX_EXTENSIONS = 3


def _is_inherited(name: str) -> Callable[["PathSearchCV"], bool]:
    """A check that offers a method wherever `GridSearchCV` would offer it."""
    return lambda search: callable(getattr(super(PathSearchCV, search), name))


def _with_checked_X(name: str) -> Callable[..., Any]:
    """The inherited method of that name, with a check of a sparse X's format first.

    X may go to another library's step, which would read a malformed matrix unchecked.
    """
    inherited = getattr(BaseSearchCV, name)

    @wraps(inherited)
    def method(self: BaseSearchCV, X: Any) -> Any:
        return inherited(self, well_formed(X))

    return available_if(_is_inherited(name))(method)


class PathSearchCV(BaseSearchCV):
    """``GridSearchCV``'s answers, for the price of a few fits.

    On each fold it does once whatever the candidates share: the steps in front of a
    Pipeline's last one, the path of ``C`` or ``alpha``, the discriminant's moments, a
    code's learners, and the fit inside ``RescaledClassifier``. Anything else, and any
    other library's estimator, gets plain fits.

    Parameters
    ----------
    estimator : estimator
    param_grid : dict or list of dict, default=None
        As in ``GridSearchCV``. By default, the last step's penalty on a grid from the
        data, which spans the scales of all columns and is extended while the best
        value is at its end. ``"auto"`` in place of the list of ``C`` or ``alpha`` means
        that grid, for each combination of the other parameters.
    scoring : str, callable, list, tuple or dict, default=None
        As in ``GridSearchCV``. By default the estimator's ``score``, but for
        ``RescaledClassifier`` or a model with a ``cost_matrix`` or ``class_weight``,
        minus the cost that it minimises, unless the grid varies those or the target
        prior.
    cv : int, cross-validation generator, iterable or "loo", default=None
        As in ``GridSearchCV``. ``"loo"`` scores all rows' leave-one-out predictions
        as one fold: exactly for ridge, and by one Newton step from the full fit for the
        other smooth models, with a refit for the rows where that is unreliable.
    rule : {"best", "one_se"}, default="best"
        ``"one_se"`` takes the strongest penalty whose score is within one standard
        error of the best, with the best candidate's other parameters.
    refit : bool, str or callable, default=True
        As in ``GridSearchCV``.
    n_jobs : int, default=None
        How many processes share the folds and the candidates.
    error_score : "raise" or float, default=np.nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Also score the training rows.
    verbose : int, default=0
        1 prints the number of fits, and 2 a line for each.
    pre_dispatch : int or str, default="2*n_jobs"
        As in ``GridSearchCV``.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        As in ``GridSearchCV``. The time of shared work is divided among its
        candidates, or counts for the first of them.
    best_estimator_ : estimator
        A plain fit to all rows.
    best_index_ : int
    best_params_ : dict
    best_score_ : float
        The mean score of the candidate that ``rule`` chose.
    scorer_ : callable or dict
    n_splits_ : int
    refit_time_ : float
    multimetric_ : bool
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    References
    ----------
    * Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for
      generalized linear models via coordinate descent. Journal of Statistical Software
      33(1), 1–22.
    * Rad, K. R. and Maleki, A. (2020). A scalable estimate of the out-of-sample
      prediction error via approximate leave-one-out cross-validation. Journal of the
      Royal Statistical Society, Series B 82, 965–996.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_linear_book import NewtonLogit, PathSearchCV
    >>> search = PathSearchCV(NewtonLogit(), {"C": [0.01, 1, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 100}
    """

    _parameter_constraints = {
        **BaseSearchCV._parameter_constraints,
        "param_grid": [dict, list, None],
        "cv": ["cv_object", StrOptions({"loo"})],
        "rule": [StrOptions({"best", "one_se"})],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        cv: Any = None,
        rule: str = "best",
        refit: Any = True,
        n_jobs: int | None = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
    ):
        super().__init__(
            estimator,
            scoring=scoring,
            cv=cv,
            refit=refit,
            n_jobs=n_jobs,
            error_score=error_score,
            return_train_score=return_train_score,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
        )
        self.param_grid = param_grid
        self.rule = rule

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score each candidate on each fold, and refit the one that is chosen.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
        **params : dict
            For the estimator, the splitter and the scorer, as in ``GridSearchCV``.
            If the last step gets an ``offset``, each fold is scored with its own.
            A routed ``cost_matrix`` goes to ``cost_scorer()``, and on to ``predict``.

        Returns
        -------
        self : object
        """
        if isinstance(self.cv, str) and is_dask(X):
            raise TypeError('cv="loo" does not run on Dask. Use cv=5, or X.compute().')
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        scorer, _ = self._get_scorers()
        if is_dask(X):
            from ._dask.folds import gathered
            from ._dask.pairing import as_paired

            n_rows, params = gathered(X, y=y, **params)
            X = as_paired(X)
            rows, y = indexable(np.empty((n_rows, 0)), params.pop("y"))
        else:
            rows, y = X, y = indexable(well_formed(X), well_formed(y, "y"))
        routed = self._get_routed_params_for_fit(check_method_params(rows, params))
        if is_by_row(costs := routed.scorer.score.get("cost_matrix")):
            # Costs of another length would not be split, and so might fit every fold.
            require_costs_for(costs, num_samples(rows))
        data = Data(X, y, routed.estimator.fit)
        evaluation = Evaluation(
            data,
            Data(X, y, routed.scorer.score),
            Scoring(over_all_classes(scorer), self.error_score),
            self.return_train_score,
        )
        splits = self._splits(rows, y, routed.splitter.split)
        self.n_splits_ = 1 if splits is None else len(splits)
        self.scorer_ = (
            scorer._scorers if isinstance(scorer, MultimetricScorer) else scorer
        )

        n_tasks = (
            None if has_automatic(self.param_grid) else 1 + (self.refit is not False)
        )
        task = Task(self, self._init_callback_context(max_subtasks=n_tasks))
        with task.running(data):
            self._choose(self._search(evaluation, splits, task), evaluation)
            if self.refit:
                self._refit(data, task.subtask("refit-with-best-params"))
        return self

    @available_if(
        lambda search: search.refit and hasattr(search.estimator, "transform")
    )
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Search, and transform X by the chosen estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
        **params : dict
            As in ``fit``.

        Returns
        -------
        transformed : array-like of shape (n_samples, n_components)
        """
        return self.fit(X, y, **params).transform(X)

    @available_if(_is_inherited("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        """Predict by the chosen estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        **params : dict
            For its ``predict``, such as ``offset`` or ``cost_matrix``.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self.best_estimator_.predict(well_formed(X), **params)

    decision_function = _with_checked_X("decision_function")
    predict_proba = _with_checked_X("predict_proba")
    predict_log_proba = _with_checked_X("predict_log_proba")
    score_samples = _with_checked_X("score_samples")
    transform = _with_checked_X("transform")
    inverse_transform = _with_checked_X("inverse_transform")

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score the chosen estimator by the score that chose it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
        **params : dict
            The rows' ``offset``; with metadata routing, also what the scorer requests.

        Returns
        -------
        score : float
        """
        search = self
        if "offset" in params and offset_name(getattr(self, "best_estimator_", None)):
            search = copy(self)
            search.best_estimator_ = at_offset(
                self.best_estimator_, params.pop("offset")
            )
        return BaseSearchCV.score(search, well_formed(X), y, **params)

    @property
    def n_features_in_(self) -> int:
        """That of ``best_estimator_``."""
        return super().n_features_in_

    @property
    def penalty(self) -> str:
        """That of a bare ``best_estimator_``, which ``SelectFromModel`` reads."""
        return self.best_estimator_.penalty

    @property
    def coef_(self) -> Any:
        """That of a bare ``best_estimator_``, which ``SelectFromModel`` reads."""
        return self.best_estimator_.coef_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return ``GridSearchCV``'s routing, and that of ``predict`` to the estimator.

        Returns
        -------
        routing : MetadataRouter
        """
        mapping = MethodMapping().add(caller="predict", callee="predict")
        router = super().get_metadata_routing()
        return router.add(best_estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.transformer_tags = deepcopy(inner.transformer_tags)
        tags.target_tags = deepcopy(inner.target_tags)
        return tags

    def _get_scorers(self) -> tuple[AnyScorer, str]:
        """The inherited scorer, or the cost that all candidates minimise by default."""
        scorer, deciding = super()._get_scorers()
        if self.scoring is None and minimise_one_cost(self.estimator, self.param_grid):
            scorer = cost_scorer()
            if get_config()["enable_metadata_routing"]:  # It stands in for `score`.
                request = metadata_request(self.estimator, "score", "sample_weight")
                costs = metadata_request(self.estimator, "predict", "cost_matrix")
                scorer.set_score_request(
                    sample_weight=request is None or request, cost_matrix=costs or True
                )
                scorer._weighs_routed_costs = True
        return scorer, deciding

    def _splits(self, X: Any, y: Any, metadata: dict[str, Any]) -> list[Split] | None:
        """The folds, or None for leave-one-out."""
        if isinstance(self.cv, str):
            if metadata.get("groups") is not None:
                raise ValueError(
                    'cv="loo" leaves out one row at a time, and would ignore groups. '
                    "Use cv=LeaveOneGroupOut() or GroupKFold()."
                )
            if num_samples(X) == 1:
                raise ValueError('cv="loo" has nothing left of 1 sample. Add rows.')
            return None
        with np.errstate(invalid="ignore"):  # The fit explains an infinite y.
            cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        pairs = as_indices(cv.split(X, y, **metadata), num_samples(X))
        return [Split(k, *pair) for k, pair in enumerate(pairs)]

    def _search(
        self, evaluation: Evaluation, splits: list[Split] | None, task: Task
    ) -> list[Outcome]:
        """Sets `cv_results_`, and returns each candidate's outcome on each fold."""
        candidates, automatic = expand(
            self.estimator, self.param_grid, evaluation.to_fit
        )
        grid: list[Parameters] = []
        outcomes: list[Outcome] = []
        for _ in range(1 + _MAX_EXTENSIONS):
            self._check_rule(candidates)
            grid += candidates
            outcomes += run_jobs(self, candidates, evaluation, splits, task)
            insert_error_scores(outcomes, self.error_score)
            if not automatic or (means := self._mean_scores(outcomes)) is None:
                break
            if not (candidates := extended(automatic, means)):
                break
        report_fit_failures(outcomes, self.error_score)
        self._require_a_score(outcomes)
        self.cv_results_ = self._format_results(grid, self.n_splits_, outcomes)
        return outcomes

    def _check_rule(self, candidates: list[Parameters]) -> None:
        if self.rule == "best":
            return
        is_multimetric = isinstance(self.scorer_, dict)
        if callable(self.refit) or (is_multimetric and not self.refit):
            raise ValueError(
                'rule="one_se" chooses by one score, so refit must be True or the name '
                'of that score. Change refit, or use rule="best".'
            )
        if not penalty_names(self.estimator, candidates):
            raise ValueError(
                'rule="one_se" takes the strongest penalty, but param_grid has no C, '
                'alpha or shrinkage of the last step. Add one, or use rule="best".'
            )
        if self.n_splits_ == 1 and not isinstance(self.cv, str):
            raise ValueError(
                'rule="one_se" needs two folds or more for a standard error. Use more, '
                'or rule="best".'
            )

    def _deciding(self, scores: list[Any]) -> Array | None:
        """The values of the metric that chooses, or None if `refit` names none."""
        if not isinstance(scores[0], dict):
            return np.array(scores, dtype=np.float64)
        self._check_refit_for_multimetric(scores[0])
        is_named = isinstance(self.refit, str)
        return np.array([each[self.refit] for each in scores]) if is_named else None

    def _mean_scores(self, outcomes: list[Outcome]) -> Array | None:
        """Each candidate's mean of that metric over the folds."""
        scores = self._deciding([each["test_scores"] for each in outcomes])
        return None if scores is None else scores.reshape(-1, self.n_splits_).mean(1)

    def _require_a_score(self, outcomes: list[Outcome]) -> None:
        """Refuse if no score is finite: the first candidate would win by its place."""
        means = self._mean_scores(outcomes)
        if means is None or np.isfinite(means).any():
            return
        raise ValueError(
            "No candidate has a finite score on every fold, so none can be chosen. "
            'error_score="raise" shows why a fit or a score fails. If held-out rows '
            'have a new level, use OneHotEncoder(handle_unknown="ignore"). If the '
            "score needs more rows or classes than a fold has, as R2 and ROC AUC can, "
            'use fewer folds, cv="loo" or another scoring.'
        )

    def _choose(self, outcomes: list[Outcome], evaluation: Evaluation) -> None:
        """Set the attributes that describe the chosen candidate."""
        results, means = self.cv_results_, self._mean_scores(outcomes)
        self.multimetric_ = isinstance(outcomes[0]["test_scores"], dict)
        if self.multimetric_ and not self.refit:
            # That a callable scorer gives several scores shows only after the fits.
            if self.rule == "one_se":
                warn('rule="one_se" chose nothing. Set refit to the name of a score.')
            return
        metric = self.refit if self.multimetric_ else "score"
        best = self._select_best_index(self.refit, metric, results)
        if self.rule == "one_se":
            assert means is not None  # With several metrics, `refit` names one.
            grid = results["params"]
            error = self._standard_error(best, metric, evaluation)
            best = one_standard_error(self.estimator, grid, means, best, error)
        self.best_index_, self.best_params_ = best, results["params"][best]
        if not callable(self.refit):
            self.best_score_ = results[f"mean_test_{metric}"][best]

    def _standard_error(self, index: int, metric: str, evaluation: Evaluation) -> float:
        """The standard error of a candidate's mean score."""
        if isinstance(self.cv, str):
            model = with_parameters(self.estimator, self.cv_results_["params"][index])
            scores = self._deciding(jackknife_scores(model, evaluation))
            assert scores is not None
            return jackknife_error(scores)
        deviation = self.cv_results_[f"std_test_{metric}"][index]
        return float(deviation / np.sqrt(self.n_splits_ - 1))

    def _refit(self, data: Data, task: Task) -> None:
        model = with_parameters(self.estimator, self.best_params_)
        with task.passed_on_to(model), task.running(data):
            began = perf_counter()
            fit_plainly(model, data.X, data.y, data.metadata)
            self.best_estimator_, self.refit_time_ = model, perf_counter() - began
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_
