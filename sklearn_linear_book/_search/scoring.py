"""Scoring many fitted last steps on the same rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.metrics import accuracy_score, log_loss

from .._data.arrays import Array, ArrayOrCSR, is_dask
from .._estimator.columns import InputColumns
from .._estimator.prediction import GivenScores, LinearClassifier, scores_by_accuracy
from .._estimator.sharing import is_our_own
from .._runtime.fast_paths import FastPath
from .._runtime.sklearn_private import Scorer
from .._validation.factors import Factors
from .._validation.inputs import check_fitted_X, check_weights
from .._validation.labels import encode, label_array
from .folds import Data
from .preprocessing import Preprocessing
from .scorers import AllClassesScorer, AnyScorer
from .sklearn_private import MultimetricScorer, PassthroughScorer, checked_score

Score: TypeAlias = float | dict[str, float]  # Several metrics give a score by name.
# From a model, X, the classes and each row's index among them, to a value for each row.
ByRow: TypeAlias = Callable[[Any, Any, Array, Array], Array]


@dataclass(frozen=True)
class Scoring:
    """A scorer, with `GridSearchCV`'s handling of one that fails."""

    scorer: AnyScorer
    error_score: Any  # The user's: a number, or "raise".

    def __call__(self, model: Any, data: Data) -> Score:
        if is_dask(data.X):
            from .._dask.folds import Computed

            model = Computed(model)
        arguments = (data.X, data.y, self.scorer, data.metadata, self.error_score)
        return checked_score(model, *arguments)

    def of_failure(self) -> Score:
        """The score of a candidate whose fit has failed."""
        if isinstance(self.scorer, MultimetricScorer):
            return dict.fromkeys(self.scorer._scorers, self.error_score)
        return self.error_score

    @cached_property
    def reads_predictions_only(self) -> bool:
        """Whether the last step and the preprocessed X can stand for the Pipeline.

        A user's own scorer may look at the raw X, or at the other steps.
        """
        is_routed = get_config()["enable_metadata_routing"]
        return all(
            isinstance(each, Scorer)
            or (isinstance(each, PassthroughScorer) and not is_routed)
            for each in getattr(self.scorer, "_scorers", {"": self.scorer}).values()
        )


class ScoredRows:
    """Rows to score on. They are preprocessed once for all the last steps."""

    def __init__(
        self,
        scoring: Scoring,
        preprocessing: Preprocessing,
        rows: Array,
        take: Callable[[Array], Data],
    ):
        self.scoring, self.preprocessing, self.rows = scoring, preprocessing, rows
        self.take = partial(take, rows)

    def score(self, last: Any, reads_in_place: bool) -> Score:
        if not (self.scoring.reads_predictions_only and self.preprocessed):
            return self.scoring(self.preprocessing.followed_by(last), self.take())
        data = self.preprocessed if reads_in_place else self.preprocessed.copy()
        is_plain = scores_by_accuracy(last) and FastPath.PLAIN_SCORES.is_on
        return (self.plain_scoring if is_plain else self.scoring)(last, data)

    @cached_property
    def preprocessed(self) -> Data | None:
        """None if the preprocessing fails. The scorer then meets and reports that."""
        data = self.take()
        with suppress(Exception):
            return Data(self.preprocessing.transform(data.X), data.y, data.metadata)
        return None

    @cached_property
    def plain_scoring(self) -> Scoring:
        """The scoring, made quicker to repeat if it is the accuracy or the log loss."""
        scorer, data = self.scoring.scorer, self.preprocessed
        assert data is not None
        by_row, targets = _by_row(scorer), _plain_targets(data)
        if by_row is None or targets is None:
            return self.scoring
        return replace(self.scoring, scorer=_MeanOverRows(scorer, by_row, targets))


class _Targets(NamedTuple):
    labels: Array
    codes: Array  # Each row's index into `labels`.
    shares: Array  # The rows' weights, which sum to 1.


def _plain_targets(data: Data) -> _Targets | None:
    """None unless scikit-learn's metrics are sure to accept y and the weights."""
    if is_dask(data.X) or data.metadata.keys() - {"sample_weight"}:
        return None
    with suppress(Exception):
        y = np.asarray(data.y)
        if y.ndim == 1 and (y.dtype.kind in "biuf" or isinstance(y[0], str)):
            weight = check_weights(data.metadata.get("sample_weight"), len(y))
            return _Targets(*encode(label_array(y)), weight / weight.sum())
    return None


@dataclass
class _MeanOverRows:
    """A scorer for rows whose targets have been checked once, for all models.

    scikit-learn's checks take longer than a fit along a path does. Its scorer still
    gets the cases that need care: other classes, or a score that is not finite.
    """

    scorer: AnyScorer
    by_row: ByRow
    targets: _Targets
    # X is checked once for all linear models that have the same factors.
    checked_X: ArrayOrCSR | None = None
    factors: Factors | None = None

    def __call__(self, model: Any, X: Any, y: Any, **metadata: Any) -> float:
        labels, codes, shares = self.targets
        if np.array_equal(labels, model.classes_):
            rows = X
            if isinstance(model, LinearClassifier) and is_our_own(type(model)):
                factors = InputColumns.seen_by(model).factors
                if self.checked_X is None or factors != self.factors:
                    self.checked_X, self.factors = check_fitted_X(model, X), factors
                rows = GivenScores(model._scores(self.checked_X))
            mean = float(self.by_row(model, rows, labels, codes) @ shares)
            if np.isfinite(mean):
                return getattr(self.scorer, "_sign", 1) * mean
        return self.scorer(model, X, y, **metadata)


def _by_row(scorer: Any) -> ByRow | None:
    """The function whose mean over the rows is the scorer's metric, if one is known."""
    if type(scorer) is PassthroughScorer:
        return _hits
    # A subclass may score in a way of its own.
    if type(scorer) in (Scorer, AllClassesScorer) and not scorer._kwargs:
        for metric, method, by_row in _BY_ROW:
            if scorer._score_func is metric and scorer._response_method == method:
                return by_row
    return None


def _hits(model: Any, X: Any, labels: Array, codes: Array) -> Array:
    return model.predict(X) == labels[codes]


def _log_losses(model: Any, X: Any, labels: Array, codes: Array) -> Array:
    """Each row's log loss. `labels` must be the model's `classes_`."""
    p = model.predict_proba(X)
    if p.shape[1] == 2:
        # The scorer takes the first class's probability as 1 − p, and so rounds it.
        own = np.abs(p[:, 1] - (codes == 0))
    else:
        own = p[np.arange(len(p)), codes]
    eps = np.finfo(p.dtype).eps
    return -np.log(np.minimum(np.maximum(own, eps), 1 - eps))


_BY_ROW = [(accuracy_score, "predict", _hits), (log_loss, "predict_proba", _log_losses)]
