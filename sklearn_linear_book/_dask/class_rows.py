"""A classifier's checked rows on Dask, which a wrapper can relabel and hand on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import Block, CheckedRows
from .._validation.classes import Classes, class_factors
from .._validation.factors import Factors
from .rows import DaskRows


@dataclass(frozen=True)
class ClassRows(CheckedRows):
    rows: DaskRows  # Their y holds indices into `classes.labels`.
    classes: Classes
    header: Any  # A row of zeros with X's columns, from which a fit takes their names.
    factors: Factors = field(default_factory=dict)

    def for_fit(
        self, estimator: BaseEstimator, class_weight: Any, live_only: bool, reset: bool
    ) -> tuple[DaskRows, Classes]:
        validate_data(estimator, self.header, reset=reset, skip_check_array=True)
        if reset:
            estimator._factors = self.factors
        labels, index = self.classes.labels, np.arange(len(self.classes.labels))
        factor = class_factors(class_weight, labels, self.classes.totals)
        classes = Classes(labels, self.classes.totals * factor)
        classes.require_two()
        rows = self.rows.relabelled(
            classes.live_index(index) if live_only else index, factor, len(labels)
        )
        n_outputs = len(classes.live) if live_only and len(classes.live) > 2 else 1
        return replace(rows, recipe=replace(rows.recipe, n_outputs=n_outputs)), classes

    def relabelled(self, labels: Array, index: Array, factor: Array) -> "ClassRows":
        """Class k becomes `labels[index[k]]`, with its weights times `factor[k]`."""
        totals = np.bincount(index, self.classes.totals * factor, len(labels))
        rows = self.rows.relabelled(index, factor, len(labels))
        return replace(self, rows=rows, classes=Classes(labels, totals))

    def transformed(
        self, function: Callable[[ArrayOrCSR], Array], width: int
    ) -> "ClassRows":
        """The same rows with `function(X)` in place of X, computed on each pass."""
        task, rows = delayed(function, traverse=False), self.rows
        chunks = [replace(chunk, X=task(chunk.X)) for chunk in rows.chunks]
        recipe = replace(rows.recipe, origin=np.zeros(width))
        return ClassRows(
            DaskRows(chunks, width, False, recipe), self.classes, np.zeros((1, width))
        )

    def drawn(self, draw: Callable[[Array], list[Array]]) -> "ClassRows":
        """Only some of the rows.

        A row's rank is its position among the weighted rows of its class, over all
        chunks. `draw` gets the number of such rows in each class, and returns the ranks
        to keep for each class.
        """
        counts = np.array([chunk.counts for chunk in self.rows.chunks])
        ranks = delayed(partial(draw, counts.sum(axis=0)))()
        kept = dask.persist(
            *(
                delayed(partial(_only_ranks, first))(ranks, chunk.targets)
                for chunk, first in zip(
                    self.rows.chunks, counts.cumsum(axis=0) - counts, strict=True
                )
            )
        )
        tallies = dask.compute(*map(delayed(partial(_tally, counts.shape[1])), kept))
        chunks = [
            replace(chunk, targets=targets, counts=own)
            for chunk, targets, (own, _) in zip(
                self.rows.chunks, kept, tallies, strict=True
            )
            if own.any()
        ]
        classes = replace(
            self.classes, totals=np.sum([totals for _, totals in tallies], axis=0)
        )
        return replace(self, rows=replace(self.rows, chunks=chunks), classes=classes)


def _only_ranks(first: Array, ranks: list[Array], targets: Block) -> Block:
    """A chunk's targets, with a weight of zero in the rows that were not drawn.

    `first` holds the rank of the chunk's first row in each class.
    """
    weight = np.zeros(len(targets.y))
    for k, chosen in enumerate(ranks):
        members = np.flatnonzero((targets.y == k) & (targets.weight > 0))
        own = members[
            chosen[(chosen >= first[k]) & (chosen < first[k] + len(members))] - first[k]
        ]
        weight[own] = targets.weight[own]
    return replace(targets, weight=weight)


def _tally(n_classes: int, targets: Block) -> tuple[Array, Array]:
    """Each class's number of weighted rows, and its sum of weights."""
    counts = np.bincount(targets.y[targets.weight > 0], minlength=n_classes)
    return counts, np.bincount(targets.y, targets.weight, n_classes)
