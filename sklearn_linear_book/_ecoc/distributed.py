"""An output code's learners and decoding, on Dask."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._dask.class_rows import ClassRows
from .._dask.lockstep import in_lockstep
from .._dask.rows import DaskRows
from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import Pieces
from .._estimator.optimism import may_overfit
from .._estimator.prediction import linear_scores
from .._estimator.wrapping import seeded_clone
from ..svm import CrammerSingerSVM
from .decoding import Outputs
from .folds import held_out_shares
from .learned_code import Fold, OutputRows
from .learners import Learners


def live_rows(given: ClassRows, live: Array, factor: Array) -> ClassRows:
    """Rows whose labels are rows of the code, without the names of the columns."""
    index = np.zeros(len(factor), dtype=np.intp)
    index[live] = np.arange(len(live))
    rows = given.relabelled(np.arange(len(live)), index, factor)
    return replace(rows, header=np.zeros((1, rows.rows.n_features)), factors={})


def fit_columns(learner: Any, code: Array, seeds: Array, data: ClassRows) -> Learners:
    """Fit a learner for each column of the code, sharing passes where they can."""
    sides = [
        data.relabelled(np.arange(2), 1 * (own > 0), 1.0 * (own != 0)) for own in code.T
    ]
    models = [seeded_clone(learner, seed) for seed in seeds.tolist()]
    fits = [
        (partial(_fit, model, side), side.rows)
        for model, side in zip(models, sides, strict=True)
    ]
    # Each SVM keeps its own rows and multipliers on the workers, so it shares no pass.
    if isinstance(learner, CrammerSingerSVM):
        return Learners([fit(rows) for fit, rows in fits], None)
    return Learners(in_lockstep(fits), None)


def _fit(model: Any, side: ClassRows, rows: DaskRows) -> Any:
    return model.fit(replace(side, rows=rows), None)


@dataclass(frozen=True)
class RowsOnDask(OutputRows):
    """The outputs of linear learners, computed where the rows are held."""

    data: ClassRows
    learners: Learners

    @property
    def totals(self) -> Array:
        return self.data.classes.totals

    def arguments(self, use: Callable[[Outputs], Array]) -> tuple[ClassRows, None]:
        assert self.learners.linear is not None  # No other learner runs on Dask.
        read = partial(_read, self.learners.linear, use)
        return self.data.transformed(read, read(self.data.header).shape[1]), None

    def blocks(self, use: Callable[[Outputs], Array]) -> Pieces:
        return self.arguments(use)[0].rows.keep(lambda block: block)


def automatic_folds(
    fit: Callable[[ClassRows], Learners],
    training: RowsOnDask,
    code: Array,
    given: ClassRows,
    live: Array,
    factor: Array,
) -> list[Fold]:
    """The folds of `cv="auto"`, as in memory, but a row's weight is never split."""
    if not may_overfit(training.learners.estimators[0], given.classes.totals[live]):
        return []
    gathered = training.blocks(lambda outputs: outputs.margins @ code.T).sum(
        lambda block: [(block.y, block.X.values[np.arange(len(block.y)), block.y])]
    )
    y, margins = map(np.concatenate, zip(*gathered, strict=True))

    def only(is_kept: Array) -> ClassRows:
        labels = live[y]
        ranks = [np.flatnonzero(is_kept[labels == k]) for k in range(len(factor))]
        return live_rows(given.drawn(lambda counts: ranks), live, factor)

    folds = []
    for share in held_out_shares(y, margins, np.ones(len(y))):
        own = fit(train := only(share == 0))
        folds.append(Fold(RowsOnDask(only(share > 0), own), RowsOnDask(train, own)))
    return folds


def _read(
    linear: tuple[Array, Array], use: Callable[[Outputs], Array], X: ArrayOrCSR
) -> Array:
    """`use` of the outputs for a chunk, from all coefficients and intercepts."""
    return use(Outputs(linear_scores(X, *linear)))
