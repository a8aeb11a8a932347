"""Scoring each row's leave-one-out prediction, pooled over the rows."""

from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .._data.arrays import Array
from .._estimator.pipelines import is_sampler, pipeline_steps
from .._estimator.prediction import GivenScores
from .._estimator.sharing import Fits, LeftOutFits, Sharing, sharing_of
from .._runtime.sklearn_private import num_samples
from .._validation.labels import encode, label_array
from .evaluate import Evaluation, Job, Outcome, Split
from .folds import Data
from .offsets import at_offset
from .preprocessing import Preprocessing, fit_preprocessing, last_step
from .scoring import ScoredRows

_JACKKNIFE_GROUPS = 20
_FIX = "Use cv=5, or cv=LeaveOneOut() to refit without each row."
_PREDICTIONS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
)


def require_leave_one_out(model: Any) -> None:
    _, last = last_step(model)
    if sharing_of(last).leave_one_out is None:
        raise ValueError(
            f'cv="loo" does not cover this {type(last).__name__}. It needs one of this '
            "package's regressors, or its logit or softmax-margin classifier, without "
            f'firth, class_weight="balanced" or a theta to estimate. {_FIX}'
        )
    for step in filter(_learns_from_y, pipeline_steps(model)[:-1]):
        raise _leak(type(step).__name__)


def _leak(step: str) -> ValueError:
    return ValueError(
        f'cv="loo" fits the steps in front once, on all rows. {step} learns from y, so '
        f"it would give away each row's own answer. {_FIX}"
    )


def _learns_from_y(step: Any) -> bool:
    if isinstance(step, FrozenEstimator | type) or not hasattr(step, "get_params"):
        return False
    inner = (value for value in step.get_params().values() if hasattr(value, "fit"))
    is_supervised = (
        hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required
    )
    return is_supervised or is_sampler(step) or any(map(_learns_from_y, inner))


class LeaveOneOutJob(Job):
    """There is one fold, which both trains and scores on all rows.

    Here a fit is a pair: the fitted model, and its leave-one-out scores.
    """

    def _fit_preprocessing(
        self, split: Split, sharing: Sharing
    ) -> tuple[Preprocessing, Data]:
        return _preprocessing_without_y(self.model, self.evaluation.to_fit)

    def _fits(self, models: list[Any], sharing: Sharing, data: Data, task: Any) -> Fits:
        yield from _left_out(models, data)

    def _scores(
        self, fit: Any, model: Any, sharing: Sharing, sides: list[ScoredRows]
    ) -> Outcome:
        (fitted, scores), data, everything = fit, self.evaluation.to_score, sides[0]
        self._check_offset_column(fitted, everything)
        offset = self.evaluation.offset(model, everything.rows)
        scoring, began = self.evaluation.scoring, perf_counter()
        pooled = _Pooled(fitted, scores, data.X, offset)
        outcome = {"test_scores": scoring(pooled, data)}
        outcome["score_time"] = perf_counter() - began
        if self.evaluation.scores_training_rows:
            whole = everything.preprocessing.followed_by(at_offset(fitted, offset))
            outcome["train_scores"] = scoring(
                whole, data if self.is_bare else data.copy()
            )
        return outcome


def _preprocessing_without_y(model: Any, data: Data) -> tuple[Preprocessing, Data]:
    """Fit the steps in front without y, which one might use without declaring it."""
    if not last_step(model)[0]:
        return fit_preprocessing(model, data)
    try:
        preprocessing, behind = fit_preprocessing(model, replace(data, y=None).copy())
    except Exception:
        # If y was not the cause, this fit fails too, and raises the real error.
        fit_preprocessing(model, data.copy())
        raise _leak("One of them") from None
    return preprocessing, replace(behind, y=data.y)


def _left_out(models: list[Any], data: Data) -> LeftOutFits:
    models[0]._validate_params()
    leave_one_out = sharing_of(models[0]).leave_one_out
    assert leave_one_out is not None  # `require_leave_one_out` has seen to that.
    return leave_one_out(models, data.X, data.y, **data.metadata)


def jackknife_scores(model: Any, evaluation: Evaluation) -> list[Any]:
    """The pooled score without each of some groups of rows."""
    _, behind = _preprocessing_without_y(model, evaluation.to_fit)
    ((fitted, scores),) = _left_out([last_step(model)[1]], behind)
    results = []
    for rows in _all_but_a_group(fitted, behind.y):
        part = evaluation.to_score.take(model, rows)
        pooled = _Pooled(
            fitted, scores.take(rows), part.X, evaluation.offset(model, rows)
        )
        results.append(evaluation.scoring(pooled, part))
    return results


def jackknife_error(scores: Array) -> float:
    """The standard error of a pooled score, from its values without each group."""
    return float(np.sqrt((len(scores) - 1) * np.var(scores)))


def _all_but_a_group(model: Any, y: Any) -> list[Array]:
    """For each group of the jackknife, the rows outside it.

    The groups are dealt class by class, so that no class goes missing.
    """
    order = np.arange(num_samples(y))
    if is_classifier(model):
        order = np.argsort(encode(label_array(y))[1], kind="stable")
    n_groups = min(_JACKKNIFE_GROUPS, len(order))
    return [
        np.sort(np.delete(order, slice(k, None, n_groups))) for k in range(n_groups)
    ]


class _Pooled:
    """What a scorer gets: it predicts each row of X from its leave-one-out scores.

    The fitted model turns the scores into predictions, and answers for all else.
    """

    def __init__(self, fitted: Any, scores: GivenScores, X: Any, offset: Any):
        self._fitted, self._scores, self._X = at_offset(fitted, offset), scores, X

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._fitted, name)
        if name not in _PREDICTIONS:
            return value

        def on_scores(X: Any, *args: Any, **kwargs: Any) -> Any:
            if X is not self._X:
                raise ValueError(
                    'With cv="loo" a scorer can only predict the very X that it is '
                    "given. Pick rows from those predictions, or use cv=5."
                )
            return value(self._scores, *args, **kwargs)

        on_scores.__name__ = name
        return on_scores
