"""One binary learner per column of a code: fitting them, and reading their outputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.parallel import Parallel, delayed

from .._base.prediction import linear_scores
from .._base.wrapping import (
    is_pairwise,
    seeded_clone,
    take,
    take_metadata,
    weight_arguments,
)
from .._data.matrix import Array
from .._data.rows import Block, MemoryRows
from .._data.threads import borrow_blas_threads
from .._math.moments import Moments, sum_moments
from ..lda import FisherLDA
from ..logit import NewtonLogit
from ..softmax_margin import SoftmaxMarginClassifier
from ..svm import CrammerSingerSVM
from .decoding import Outputs


def is_own_linear(estimator: Any) -> bool:
    """Exact types only: a subclass may predict in its own way."""
    if type(estimator) is CrammerSingerSVM:
        return bool(estimator.kernel == "linear")
    return type(estimator) in (NewtonLogit, FisherLDA, SoftmaxMarginClassifier)


@dataclass(frozen=True)
class Training:
    X: Any
    y: Array  # rows of the code
    weight: Array
    metadata: dict[str, Any]

    def only(self, rows: Array) -> "Training":
        """The same X, with no weight outside `rows`."""
        times = np.bincount(rows, minlength=len(self.y))
        return replace(self, weight=self.weight * times)


@dataclass(frozen=True)
class Learners:
    estimators: list[Any]
    kernel_columns: list[Array] | None  # each one's rows, for a precomputed kernel

    def outputs(self, X: Any) -> Outputs:
        if all(map(is_own_linear, self.estimators)):
            coef = np.vstack([learner.coef_ for learner in self.estimators])
            intercept = np.hstack([learner.intercept_ for learner in self.estimators])
            return Outputs(linear_scores(X, coef, intercept))
        columns: list[Any] = self.kernel_columns or [None] * len(self.estimators)
        pairs = [
            _margin_and_soft_output(learner, take(X, None, own))
            for learner, own in zip(self.estimators, columns, strict=True)
        ]
        return Outputs(*map(np.column_stack, zip(*pairs, strict=True)))


def _margin_and_soft_output(learner: Any, X: Any) -> tuple[Array, Array]:
    margin = None
    if hasattr(learner, "decision_function"):
        margin = np.asarray(learner.decision_function(X), dtype=float).ravel()
    if hasattr(learner, "predict_proba"):
        p = np.asarray(learner.predict_proba(X), dtype=float) @ (learner.classes_ == 1)
        if margin is None:
            margin = np.log(p + 1e-6) - np.log(1 - p + 1e-6)  # finite at 0 and 1
        return margin, 2 * p - 1
    if margin is not None:
        return margin, np.tanh(margin / 2)
    sign = 2.0 * np.asarray(learner.predict(X)) - 1
    return sign, sign


def fit_learners(
    estimator: Any, code: Array, training: Training, seeds: Array, n_jobs: int | None
) -> Learners:
    if _moments_suffice(estimator, code, training):
        return Learners(_fit_from_moments(estimator, code, training), None)
    has_weight, is_kernel = training.weight > 0, is_pairwise(estimator)

    def rows_of(column: Array) -> Array:
        return np.flatnonzero((column != 0)[training.y] & has_weight)

    estimators = Parallel(n_jobs=n_jobs)(
        delayed(_fit_column)(
            estimator, column, training, rows_of(column), is_kernel, seed
        )
        for column, seed in zip(code.T, seeds.tolist(), strict=True)
    )
    return Learners(estimators, list(map(rows_of, code.T)) if is_kernel else None)


def _fit_column(
    estimator: Any,
    column: Array,
    training: Training,
    rows: Array,
    is_kernel: bool,
    seed: int,
) -> Any:
    side = (column[training.y[rows]] > 0).astype(np.intp)
    if side.all() or not side.any():  # a fold can lack a rare class
        side = side if len(side) else np.array([0, 1])
        return DummyClassifier().fit(np.zeros((len(side), 1)), side)
    n_rows = len(training.y)
    X = training.X
    if len(rows) < n_rows:
        X = take(X, rows, rows if is_kernel else None)
    arguments = take_metadata(training.metadata, rows, n_rows)
    arguments |= weight_arguments(estimator, training.weight[rows])
    return seeded_clone(estimator, seed).fit(X, side, **arguments)


def _moments_suffice(estimator: Any, code: Array, training: Training) -> bool:
    if type(estimator) is not FisherLDA or training.metadata:
        return False
    n_features = training.X.shape[1]
    has_all = np.bincount(training.y, training.weight, len(code)).all()
    is_small = len(code) * n_features**2 <= 2**25
    return bool(
        has_all and is_small and (n_features <= 500 or sparse.issparse(training.X))
    )


@borrow_blas_threads()
def _fit_from_moments(lda: FisherLDA, code: Array, training: Training) -> list[Any]:
    """Each column's two sides are merged from the moments of single classes."""
    X, y, weight = training.X, training.y, training.weight
    members = (np.flatnonzero((y == k) & (weight > 0)) for k in range(len(code)))
    classes: list[Any] = [
        sum_moments(MemoryRows(Block(X[rows], 0 * rows, weight[rows])), 1)
        for rows in members
    ]
    count = np.concatenate([moments.count for moments in classes])
    mean = np.concatenate([moments.mean for moments in classes])
    scatter = np.stack([moments.scatter for moments in classes])
    lda._validate_params()
    learners = []
    for column in code.T:
        sides = np.stack([column < 0, column > 0]) * count
        side_count = sides.sum(axis=1)
        side_mean = mean[0] + sides @ (mean - mean[0]) / side_count[:, None]
        apart = mean - side_mean[(column > 0).astype(int)]
        within = np.einsum("k,kij->ij", column != 0, scatter)
        within += (apart.T * sides.sum(axis=0)) @ apart
        learner = clone(lda)
        learner.n_features_in_ = X.shape[1]
        learner._fit_all_moments(Moments(side_count, side_mean, within), np.arange(2))
        learners.append(learner)
    return learners
