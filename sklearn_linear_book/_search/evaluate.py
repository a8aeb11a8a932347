"""Fitting and scoring candidates on folds, with `GridSearchCV`'s rules for failure."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from traceback import format_exc
from typing import Any, TypeAlias

from sklearn.base import clone

from .._data.arrays import Array
from .._estimator.offset_tracing import refuse_changed_offset_column
from .._estimator.pipelines import pipeline_steps
from .._estimator.sharing import Fits, SearchRefused, Sharing, fit_plainly
from .._runtime.fast_paths import FastPath
from .._validation.factors import on_held_out_rows, on_parts_of
from .folds import Data
from .offsets import at_offset, offset_name
from .plan import Candidate, Group
from .preprocessing import Preprocessing, fit_preprocessing
from .progress import Task
from .scoring import Score, ScoredRows, Scoring

# The scores and times of one candidate on one fold, under scikit-learn's keys.
Outcome: TypeAlias = dict[str, Any]
Place: TypeAlias = tuple[int, int]  # The indices of a candidate and of a fold.


@dataclass(frozen=True)
class Split:
    number: int
    train: Array
    test: Array


@dataclass(frozen=True)
class Evaluation:
    """What is the same for every candidate and fold."""

    to_fit: Data
    to_score: Data
    scoring: Scoring
    scores_training_rows: bool

    def failure(self, error: Exception) -> Outcome:
        """The outcome of a failed fit. Call it while `error` is being handled."""
        if self.scoring.error_score == "raise" or isinstance(error, SearchRefused):
            raise error
        scores = {key: self.scoring.of_failure() for key in self.score_keys}
        return scores | {"fit_error": format_exc(), "score_time": 0.0}

    def offset(self, model: Any, rows: Array) -> Any:
        """Those rows' offsets, or None if there are none or the scorer gets them."""
        if "offset" in self.to_score.metadata:
            return None
        return self.to_fit.take_argument(offset_name(model), rows)

    @property
    def score_keys(self) -> list[str]:
        return ["test_scores", "train_scores"][: 1 + self.scores_training_rows]


@dataclass
class Job:
    """Groups with the same preprocessing, on some folds. One process runs it."""

    evaluation: Evaluation
    groups: Sequence[Group]
    splits: Sequence[Split]
    tasks: dict[Place, Task]
    outcomes: dict[Place, Outcome] = field(default_factory=dict)
    checked_offset_columns: set[int | str] = field(default_factory=set)

    def run(self) -> dict[Place, Outcome]:
        sharings = [group.sharing() for group in self.groups]
        with on_held_out_rows(), on_parts_of(self.evaluation.to_fit.X):
            for split in self.splits:
                self._run_fold(split, sharings)
        return self.outcomes

    @property
    def model(self) -> Any:
        """Any of the candidates, to stand for the preprocessing that they share."""
        return self.groups[0].candidates[0].model

    @property
    def is_bare(self) -> bool:
        """Whether the candidates have no preprocessing."""
        return self.model is self.groups[0].candidates[0].last

    def _run_fold(self, split: Split, sharings: list[Sharing]) -> None:
        candidates = [each for group in self.groups for each in group.candidates]
        began = perf_counter()
        try:
            preprocessing, data = self._fit_preprocessing(split, sharings[0])
        except Exception as error:
            failure = self.evaluation.failure(error) | {"fit_time": 0.0}
            for place in ((each.index, split.number) for each in candidates):
                with self.tasks[place].running(self.evaluation.to_fit):
                    self.outcomes[place] = dict(failure)
            return
        seconds = (perf_counter() - began) / len(candidates)
        take = partial(self.evaluation.to_score.take, self.model, train=split.train)
        sides = [
            ScoredRows(self.evaluation.scoring, preprocessing, rows, take)
            for rows in (split.test, split.train)
        ]
        for group, sharing in zip(self.groups, sharings, strict=True):
            # Another library's estimator may write to its X.
            own = data if sharing.reads_in_place or self.is_bare else data.copy()
            self._run_group(group.candidates, sharing, own, sides, split.number)
        for each in candidates:
            self.outcomes[each.index, split.number]["fit_time"] += seconds

    def _fit_preprocessing(
        self, split: Split, sharing: Sharing
    ) -> tuple[Preprocessing, Data]:
        """The fold's fitted preprocessing, and the data for the last steps."""
        data, model = self.evaluation.to_fit, self.model
        spares_a_copy = self.is_bare and sharing.reads_in_place and data.is_large
        spares_a_copy &= FastPath.FOLD_AS_WEIGHTS.is_on
        if spares_a_copy and data.has_every_class(model, split.train):
            return fit_preprocessing(model, data.weighted(split.train))
        return fit_preprocessing(model, data.take(model, split.train))

    def _run_group(
        self,
        candidates: list[Candidate],
        sharing: Sharing,
        data: Data,
        sides: list[ScoredRows],
        fold: int,
    ) -> None:
        """Fit and score a group. `sides` holds the test rows and the training rows.

        A failure ends the shared fits, so they start anew after that candidate.
        """
        while candidates:
            models = [candidate.last for candidate in candidates]
            task = self.tasks[candidates[0].index, fold]
            with closing(self._fits(models, sharing, data, task)) as fits:
                has_failed = False
                while candidates and not has_failed:
                    candidate, *candidates = candidates
                    place = (candidate.index, fold)
                    with self.tasks[place].running(data):
                        outcome = self._next_outcome(
                            fits, candidate.model, sides, sharing
                        )
                    self.outcomes[place] = outcome
                    self.tasks[place].log(outcome)
                    has_failed = outcome["fit_error"] is not None

    def _next_outcome(
        self, fits: Fits, model: Any, sides: list[ScoredRows], sharing: Sharing
    ) -> Outcome:
        began = perf_counter()
        try:
            fitted = next(fits)
        except Exception as error:
            return self.evaluation.failure(error) | {"fit_time": perf_counter() - began}
        outcome = {"fit_error": None, "fit_time": perf_counter() - began}
        return outcome | self._scores(fitted, model, sharing, sides)

    def _fits(
        self, models: list[Any], sharing: Sharing, data: Data, task: Task
    ) -> Fits:
        """The fitted last steps. A model that shares nothing is alone in its group."""
        if sharing.parameters:
            yield from sharing.fits(models, data.X, data.y, **data.metadata)
            return
        model = clone(models[0])
        with task.passed_on_to(model):
            fit_plainly(model, data.X, data.y, data.metadata)
        yield model

    def _scores(
        self, fit: Any, model: Any, sharing: Sharing, sides: list[ScoredRows]
    ) -> Outcome:
        """`fit` is the fitted last step of the candidate `model`."""

        def score(side: ScoredRows) -> Score:
            last = at_offset(fit, self.evaluation.offset(model, side.rows))
            return side.score(last, sharing.reads_in_place)

        test, train = sides
        self._check_offset_column(fit, train)
        began = perf_counter()
        outcome: Outcome = {"test_scores": score(test)}
        outcome["score_time"] = perf_counter() - began
        if self.evaluation.scores_training_rows:
            outcome["train_scores"] = score(train)
        return outcome

    def _check_offset_column(self, fitted: Any, train: ScoredRows) -> None:
        """Refuse preprocessing that changes the column of offsets.

        One check of a column is enough, since a job has only one preprocessing.
        """
        column = getattr(pipeline_steps(fitted)[-1], "offset_column", None)
        if column is None or column in self.checked_offset_columns:
            return
        self.checked_offset_columns.add(column)
        if len(steps := pipeline_steps(train.preprocessing.followed_by(fitted))) > 1:
            refuse_changed_offset_column(steps, train.take().X)
