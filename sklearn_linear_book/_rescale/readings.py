"""The inner probabilities on labelled rows: training rows, or rows that are held out.

Rows are chosen by their rank among the weighted rows of their class, which needs no
seed and means the same in memory and on Dask.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block, spread_indices
from .._data.storage import as_matrix
from .._estimator.wrapping import is_pairwise, take
from .draws import Draw, draws_from
from .members import Members, Trained
from .sampling import Sample

Ranks: TypeAlias = list[Array]  # For each class, the ranks of some of its rows.

_MOST_ROWS = 50_000  # No more than these are read with one set of members.
_ENOUGH_OF_A_CLASS = 1000  # Once each class has these held out, no fold is added.
_LEAST_TO_HOLD_OUT = 3  # A smaller class stays in training, since SMOTE needs two rows.


@dataclass(frozen=True)
class Reading:
    """Probabilities for some rows, whose weights add up to each class's share."""

    readers: list[Members]  # Each gave the probabilities for some of the rows.
    p: Array
    y: Array
    weight: Array

    def at_shares(self, shares: Array) -> "Reading":
        """The same rows, weighted so that each class adds up to its share."""
        within = self.weight / np.bincount(self.y, self.weight)[self.y]
        return replace(self, weight=within * shares[self.y])

    def class_means(self, values: Array) -> Array:
        """The mean of each column of `values` in each class, a row to a class."""
        n_classes = self.p.shape[1]
        within = self.at_shares(np.ones(n_classes)).weight
        return np.column_stack(
            [np.bincount(self.y, within * column, n_classes) for column in values.T]
        )


class LabelledRows(ABC):
    """The rows given to `fit`, wherever they are held."""

    counts: Array  # For each class, the number of its rows that have weight.
    totals: Array  # For each class, the sum of those weights.

    @abstractmethod
    def train(self, ranks: Ranks | None = None) -> Trained:
        """Resample these rows, by default all, and fit the estimators on the result."""

    @abstractmethod
    def read(self, members: Members, ranks: Ranks) -> Block:
        """These rows, with the members' probabilities for their X."""

    def read_as_they_are(self, members: Members) -> Reading:
        """The members' probabilities on their own training rows."""
        return self._reading([(members, [np.arange(count) for count in self.counts])])

    def read_out_of_fold(self, n_folds: int) -> Reading:
        """Probabilities on held-out rows. Each fold is resampled after the split."""
        everyone, folds = [np.arange(count) for count in self.counts], []
        for fold in range(n_folds):
            train = [
                own if len(own) < _LEAST_TO_HOLD_OUT else own[own % n_folds != fold]
                for own in everyone
            ]
            test = [own[fold::n_folds] for own in everyone]
            if any(map(len, test)):
                folds.append((self.train(train).members, test))
            fewest = self.counts[self.counts > 0].min()
            if fewest * len(folds) >= _ENOUGH_OF_A_CLASS * n_folds:
                break
        return self._reading(folds)

    def _reading(self, parts: list[tuple[Members, Ranks]]) -> Reading:
        """Read an evenly spread sample of each part's rows by that part's members."""
        most = max(_MOST_ROWS // len(self.counts), 5)
        blocks = [
            self.read(members, [own[spread_indices(len(own), most)] for own in ranks])
            for members, ranks in parts
        ]
        y = np.concatenate([block.y for block in blocks])
        weight = np.concatenate([block.weight for block in blocks])
        p = np.vstack([block.X.values for block in blocks])
        readers = [members for members, _ in parts]
        return Reading(readers, p, y, weight).at_shares(self.totals)


@dataclass
class RowsInMemory(LabelledRows):
    sample: Sample
    estimator: Any
    strategy: Any
    n_draws: int
    rng: np.random.RandomState
    y: Any  # The labels as the user gave them.
    metadata: dict[str, Any]

    def __post_init__(self) -> None:
        self.counts = np.array([len(own) for own in self._by_class])
        self.totals = self.sample.totals

    def draws(self, sample: Sample) -> Iterator[Draw]:
        """A training set for each member."""
        is_kernel = is_pairwise(self.estimator)
        draws = draws_from(
            sample, self.y, self.metadata, self.strategy, self.rng, is_kernel
        )
        return islice(draws, self.n_draws)

    def train(self, ranks: Ranks | None = None) -> Trained:
        sample = self.sample
        if ranks is not None:
            times = np.bincount(self._rows(ranks), minlength=len(sample.y))
            sample = replace(sample, weight=sample.weight * times)
        draws = self.draws(sample)
        return Trained.of((draw.fit(self.estimator), draw) for draw in draws)

    def read(self, members: Members, ranks: Ranks) -> Block:
        rows, sample = self._rows(ranks), self.sample
        X = sample.X if len(rows) == len(sample.y) else take(sample.X, rows)
        p = members.probabilities(X, sample.labels)
        return Block(as_matrix(p), sample.y[rows], sample.weight[rows])

    @cached_property
    def _by_class(self) -> list[Array]:
        y = np.where(self.sample.weight > 0, self.sample.y, -1)
        return [np.flatnonzero(y == k) for k in range(len(self.sample.labels))]

    def _rows(self, ranks: Ranks) -> Array:
        chosen = [own[each] for own, each in zip(self._by_class, ranks, strict=True)]
        return np.sort(np.concatenate(chosen))
