"""The folds whose held-out rows show how the learners do on new ones."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._data.arrays import Array
from .._estimator.wrapping import as_indices
from .._validation.classes import Classes
from .._validation.labels import listed
from .learners import LearnerRows

_N_FOLDS = 5
_ENOUGH_ROWS = 2000  # One temperature gains little from more held-out rows than these.


def held_out_shares(y: Array, margins: Array, copies: Array) -> Iterator[Array]:
    """For each fold of `cv="auto"`, the share of each row's copies that it holds out.

    The copies of a class are dealt out to the folds like cards, in the order of their
    `margins`. The folds thus need no seed, and are the same for weighted rows as for
    repeated ones. A class of one copy is never held out.
    """
    order, counts = np.lexsort((margins, y)), np.bincount(y, copies)
    end = np.empty(len(y))
    end[order] = copies[order].cumsum()
    end -= (counts.cumsum() - counts)[y]
    # A row's copies are now numbered end − copies, ..., end − 1 within its class.
    n_held_out = 0.0
    for fold in range(_N_FOLDS):
        held = (end - 1 - fold) // _N_FOLDS - (end - copies - 1 - fold) // _N_FOLDS
        held *= counts[y] > 1
        if n_held_out >= _ENOUGH_ROWS or not held.any():
            return
        n_held_out += held.sum()
        yield held / np.maximum(copies, 1)


def usable_folds(
    splits: Iterable[tuple[Array, Array]], training: LearnerRows, classes: Classes
) -> list[tuple[Array, Array]]:
    """Folds without the test rows whose class the learners would never have seen.

    Such outputs say nothing about the final learners. A class of a single row is
    tested all the same, since no fold can both train and test on it.
    """
    y, has_weight, n_classes = training.y, training.weight > 0, len(classes.live)

    def counts(rows: Array | slice) -> Array:
        return np.bincount(y[rows], has_weight[rows], n_classes)

    is_single, folds = counts(slice(None)) == 1, []
    for train, test in as_indices(splits, len(y)):
        is_known = (counts(train) > 0) | is_single
        if len(usable := test[is_known[y[test]] & has_weight[test]]):
            folds.append((train, usable))
    tested = sum((counts(test) for _, test in folds), np.zeros(n_classes))
    if not tested.all():
        raise ValueError(
            f"No fold of cv both trains and tests on the classes "
            f"{listed(classes.labels[classes.live][tested == 0])}. Use stratified or "
            "shuffled folds, such as cv=5."
        )
    return folds
