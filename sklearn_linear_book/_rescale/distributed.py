"""The strategies that need no rows in memory: those that only change the weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone

from .._dask.class_rows import ClassRows
from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import Block
from .._data.storage import as_matrix
from .._estimator.prediction import GivenScores, linear_scores
from .._estimator.wrapping import draw_seed
from .._validation.classes import class_factors
from ..lda import FisherLDA
from ..logit import NewtonLogit
from ..ordinal import OrdinalLogit
from .members import Members, Trained
from .priors import counted_shares
from .readings import LabelledRows, Ranks
from .sampling import Sample, resample


@dataclass
class RowsOnDask(LabelledRows):
    data: ClassRows
    estimator: NewtonLogit | OrdinalLogit | FisherLDA
    strategy: str
    n_draws: int
    rng: np.random.RandomState

    def __post_init__(self) -> None:
        self.counts, self.totals = _counts(self.data), self.data.classes.totals

    def train(self, ranks: Ranks | None = None) -> Trained:
        data = self.data if ranks is None else self.data.drawn(lambda counts: ranks)
        models, shares = [], []
        for draw in islice(_draws(data, self.strategy, self.rng), self.n_draws):
            models.append(clone(self.estimator).fit(draw, None))
            # Only the classes' totals are counted, so one row stands for each class.
            classes, live = draw.classes, draw.classes.live
            sample = Sample(None, live, classes.totals[live], classes.labels, None)
            shares.append(counted_shares(models[-1], sample))
        members = Members(models, [None] * len(models))
        return Trained(members, _counts(draw), np.array(shares).mean(axis=0))

    def read(self, members: Members, ranks: Ranks) -> Block:
        probabilities = partial(_probabilities, members.estimators)
        chosen = self.data.drawn(lambda counts: ranks)
        rows = chosen.transformed(probabilities, len(ranks)).rows
        blocks = rows.sum(lambda block: [(block.X.values, block.y, block.weight)])
        p, y, weight = map(np.concatenate, zip(*blocks, strict=True))
        return Block(as_matrix(p), y, weight)


def _counts(data: ClassRows) -> Array:
    return np.sum([chunk.counts for chunk in data.rows.chunks], axis=0)


def _probabilities(models: list[Any], X: ArrayOrCSR) -> Array:
    """The mean of the members' probabilities. X's factors are already encoded."""
    answers = [
        model.predict_proba(
            GivenScores(linear_scores(X, model.coef_, model.intercept_))
        )
        for model in models
    ]
    return np.array(answers).mean(axis=0)


def _draws(
    data: ClassRows, strategy: str, rng: np.random.RandomState
) -> Iterator[ClassRows]:
    """An endless series of the training sets that a fit in memory would draw."""
    labels, totals = data.classes.labels, data.classes.totals
    while True:
        seed, draw = draw_seed(rng), data
        if strategy == "reweight":
            factor = class_factors("balanced", labels, totals)
            draw = data.relabelled(labels, np.arange(len(labels)), factor)
        elif strategy != "threshold":
            draw = data.drawn(partial(_undersampled_ranks, seed))
        draw_seed(rng)  # A fit in memory draws a second seed, for the estimator.
        yield draw


def _undersampled_ranks(seed: int, counts: Array) -> list[Array]:
    """The ranks, within each class, of the rows that undersampling keeps.

    The sampler looks only at a row's class and its rank there, so it needs no X.
    """
    y = np.arange(len(counts)).repeat(counts)
    ranks = np.concatenate([np.arange(count) for count in counts])
    everyone = Sample(ranks, y, np.broadcast_to(1.0, len(y)), counts, None)
    kept = resample(everyone, "undersample", seed)
    return [kept.X[kept.y == k] for k in range(len(counts))]
