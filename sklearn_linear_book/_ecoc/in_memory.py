"""The rows that a decoding is fitted on, for data in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from sklearn.utils import gen_batches

from .._data.arrays import Array
from .._data.memory_rows import MemoryPieces
from .._data.rows import Block, Pieces
from .._data.storage import as_matrix
from .._estimator.optimism import is_linear, may_overfit
from .decoding import Outputs
from .folds import held_out_shares
from .learned_code import Fold, OutputRows
from .learners import LearnerRows, Learners


@dataclass(frozen=True)
class RowsInMemory(OutputRows):
    # Each part has learners, and gives weight to the rows on which to read them.
    parts: list[tuple[Learners, LearnerRows]]

    @cached_property
    def totals(self) -> Array:
        return np.sum([np.bincount(own.y, own.weight) for _, own in self.parts], axis=0)

    def arguments(self, use: Callable[[Outputs], Array]) -> tuple[Array, Array, Array]:
        values, y, weight = [], [], []
        for learners, own in self.parts:
            rows = np.flatnonzero(own.weight)
            values.append(learners.read(own.X, rows, use))
            y.append(own.y[rows])
            weight.append(own.weight[rows])
        return np.vstack(values), np.concatenate(y), np.concatenate(weight)

    def blocks(self, use: Callable[[Outputs], Array]) -> Pieces:
        values, y, weight = self.arguments(use)
        whole = Block(as_matrix(values), y, weight)
        batches = gen_batches(len(whole.y), max(2**16 // whole.X.shape[1], 1))
        return MemoryPieces(list(map(whole.take, batches)))


def automatic_folds(
    fit: Callable[[LearnerRows], Learners],
    learners: Learners,
    code: Array,
    training: LearnerRows,
    sample_weight: Array,
) -> list[Fold]:
    """The folds of `cv="auto"`. There are none if the learners cannot overfit much."""
    model, y = learners.estimators[0], training.y
    # A flexible learner knows a row from one copy, so there the whole row is held out.
    copies = 1.0 * (training.weight > 0)
    if is_linear(model) and not (sample_weight % 1).any():
        copies *= sample_weight
    if not may_overfit(model, np.bincount(y, copies)):
        return []
    margins, rows = np.zeros(len(y)), np.flatnonzero(copies)
    if is_linear(model):
        by_class = learners.read(training.X, rows, lambda out: out.margins @ code.T)
        margins[rows] = by_class[np.arange(len(rows)), y[rows]]
    folds = []
    for share in held_out_shares(y, margins, copies):
        test = replace(training, weight=training.weight * share)
        train = replace(training, weight=training.weight * (1 - share))
        own = fit(train)
        # Nearest neighbours complain of too few rows only when they predict.
        own.read(training.X, rows[:1], attrgetter("margins"))
        folds.append(Fold(RowsInMemory([(own, test)]), RowsInMemory([(own, train)])))
    return folds


def out_of_fold_rows(
    fit: Callable[[LearnerRows], Learners],
    splits: list[tuple[Array, Array]],
    training: LearnerRows,
) -> tuple[RowsInMemory, list[Fold]]:
    """The outputs for all test rows of a user's `cv`, and its folds one by one."""
    tests = np.concatenate([test for _, test in splits])
    times = np.maximum(np.bincount(tests, minlength=len(training.y)), 1)
    # A row that several folds test on divides its weight among them.
    shared = replace(training, weight=training.weight / times)
    parts = [(fit(training.only(train)), shared.only(test)) for train, test in splits]
    folds = []
    for place, part in enumerate(parts):
        others = RowsInMemory(parts[:place] + parts[place + 1 :])
        has_every_class = bool(others.parts and others.totals.all())
        folds.append(Fold(RowsInMemory([part]), others if has_every_class else None))
    return RowsInMemory(parts), folds
