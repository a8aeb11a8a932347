"""One binary learner per column of a code: fitting them, and reading their outputs."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.utils.parallel import Parallel, delayed

from .._data.arrays import Array, dense
from .._data.memory_rows import MemoryRows
from .._data.rows import Block, Rows
from .._data.storage import as_matrix
from .._estimator.columns import InputColumns
from .._estimator.prediction import linear_scores
from .._estimator.wrapping import (
    is_pairwise,
    seeded_clone,
    take,
    take_metadata,
    weight_arguments,
)
from .._glm.free_factors import centre_levels, free_factors, level_weights
from .._glm.parameters import PenalisedModel, check_penalty
from .._runtime.threads import borrow_blas_threads, thread_map
from .._validation.factors import one_warning_per_column
from ..lda import FisherLDA
from ..logit import NewtonLogit
from ..softmax_margin import SoftmaxMarginClassifier
from ..svm import CrammerSingerSVM
from .decoding import LEAST_PROBABILITY, Outputs
from .shortcuts import fit_together


def is_own_linear(estimator: Any) -> bool:
    """Whether its margin is surely w·x + b. A subclass may predict in its own way."""
    if type(estimator) is CrammerSingerSVM:
        return bool(estimator.kernel == "linear")
    return type(estimator) in (NewtonLogit, FisherLDA, SoftmaxMarginClassifier)


@dataclass(frozen=True)
class LearnerRows:
    """The training rows, from which each learner takes those of its classes."""

    X: Any
    y: Array  # Each row's class, as the index of a row of the code.
    weight: Array
    metadata: dict[str, Any]

    def is_plain(self, n_classes: int) -> bool:
        """Whether every class has weight, and nothing else must reach the learners."""
        return not self.metadata and bool(
            np.bincount(self.y, self.weight, n_classes).all()
        )

    @cached_property
    def checked(self) -> Rows:
        """These as `Rows`. Only for our own learners has X been checked for that."""
        return MemoryRows(Block(as_matrix(self.X), self.y, self.weight))

    def only(self, rows: Array) -> "LearnerRows":
        """The same X, with no weight outside `rows`."""
        times = np.bincount(rows, minlength=len(self.y))
        return replace(self, weight=self.weight * times)


@dataclass(frozen=True)
class Learners:
    estimators: list[Any]
    # With a precomputed kernel, each learner reads the columns of its training rows.
    kernel_columns: list[Array] | None

    @cached_property
    def linear(self) -> tuple[Array, Array] | None:
        """All coefficients and intercepts, if one product gives every margin."""
        if not all(map(is_own_linear, self.estimators)):
            return None
        coef = np.vstack([dense(learner.coef_) for learner in self.estimators])
        return coef, np.hstack([learner.intercept_ for learner in self.estimators])

    def read(self, X: Any, rows: Array, use: Callable[[Outputs], Array]) -> Array:
        """`use` of the outputs for `rows`, computed a batch at a time."""
        # Calls to other learners are dear; one product is quickest within the cache.
        n_entries = 2**24 if self.linear is None else 2**17
        size = max(n_entries // len(self.estimators), 128)
        batches = np.array_split(rows, max(-(-len(rows) // size), 1))
        if self.linear is None:
            with one_warning_per_column():
                return np.vstack([use(self._outputs(take(X, own))) for own in batches])
        coef, intercept = self.linear

        def read_batch(batch: Array) -> Array:
            return use(Outputs(linear_scores(X[batch], coef, intercept)))

        with borrow_blas_threads():
            return np.vstack(list(thread_map(read_batch, batches)))

    def _outputs(self, X: Any) -> Outputs:
        columns: Sequence[Array | None] = self.kernel_columns or [None] * len(
            self.estimators
        )
        pairs = [
            _margin_and_soft_output(learner, take(X, None, own))
            for learner, own in zip(self.estimators, columns, strict=True)
        ]
        return Outputs(*map(np.column_stack, zip(*pairs, strict=True)))


def _margin_and_soft_output(learner: Any, X: Any) -> tuple[Array, Array]:
    """Both outputs of any classifier. One that it lacks is derived from the other."""
    margin = None
    if hasattr(learner, "decision_function"):
        margin = np.asarray(learner.decision_function(X), dtype=float).ravel()
    if hasattr(learner, "predict_proba"):
        p = np.asarray(learner.predict_proba(X), dtype=float) @ (learner.classes_ == 1)
        if margin is None:
            margin = np.log(p + LEAST_PROBABILITY) - np.log(1 - p + LEAST_PROBABILITY)
        return margin, 2 * p - 1
    if margin is not None:
        return margin, np.tanh(margin / 2)
    sign = 2.0 * np.asarray(learner.predict(X)) - 1
    return sign, sign


def fit_learners(
    estimator: Any, code: Array, training: LearnerRows, seeds: Array, n_jobs: int | None
) -> Learners:
    """A learner for each column: together where a shortcut allows, and else singly."""
    has_weight, is_kernel = training.weight > 0, is_pairwise(estimator)

    def rows_of(column: Array) -> Array:
        return np.flatnonzero((column != 0)[training.y] & has_weight)

    fitted: dict[int, Any] = {}
    # Any other learner's X is unchecked, and may be a frame or a list of texts.
    if is_own_linear(estimator) and training.is_plain(len(code)):
        fitted = fit_together(
            estimator, code, Block(as_matrix(training.X), training.y, training.weight)
        )
    rest = [place for place in range(code.shape[1]) if place not in fitted]
    others = Parallel(n_jobs=n_jobs if rest else None)(
        delayed(_fit_column)(
            estimator, column, training, rows_of(column), is_kernel, seed
        )
        for column, seed in zip(code.T[rest], seeds[rest].tolist(), strict=True)
    )
    fitted.update(zip(rest, others, strict=True))
    estimators = [fitted[place] for place in range(code.shape[1])]
    return Learners(estimators, list(map(rows_of, code.T)) if is_kernel else None)


def centre_free_factors(
    learners: Learners, code: Array, columns: InputColumns, rows: Callable[[], Rows]
) -> Learners:
    """Centre the levels of unpenalised factors, as `_glm/free_factors.py` explains.

    A learner gets the bare design, and so cannot do that itself. It keeps no penalty
    either, which is therefore stated again to tell which factors are free.
    """
    if not columns.factors:
        return learners
    for learner, column in zip(learners.estimators, code.T, strict=True):
        if not (isinstance(learner, PenalisedModel) and learner.fit_intercept):
            continue
        unscaled = copy(learner)  # Scales would cost a pass, and free no column.
        unscaled.standardize = False
        penalty = check_penalty(unscaled, own := rows()).times(learner._strength())
        if free := free_factors(columns.levels, penalty, columns.width):
            totals = own.sum(partial(_level_weights, column != 0))
            centre_levels(learner.coef_, learner.intercept_, free, totals)
    # A new object, so that no cached `linear` holds the earlier coefficients.
    return Learners(learners.estimators, learners.kernel_columns)


def _level_weights(is_used: Array, block: Block) -> Array:
    return level_weights(replace(block, weight=block.weight * is_used[block.y]))


def _fit_column(
    estimator: Any,
    column: Array,
    training: LearnerRows,
    rows: Array,
    is_kernel: bool,
    seed: int,
) -> Any:
    side = (column[training.y[rows]] > 0).astype(np.intp)
    if side.all() or not side.any():  # A fold can lack a rare class.
        side = side if len(side) else np.array([0, 1])
        return DummyClassifier().fit(np.zeros((len(side), 1)), side)
    n_rows = len(training.y)
    X = training.X
    if len(rows) < n_rows:
        X = take(X, rows, rows if is_kernel else None)
    arguments = take_metadata(training.metadata, rows, n_rows)
    arguments |= weight_arguments(estimator, training.weight[rows])
    return seeded_clone(estimator, seed).fit(X, side, **arguments)
