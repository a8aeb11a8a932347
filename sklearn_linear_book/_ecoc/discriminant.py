"""A code from the data: classes split recursively where they separate best.

References
----------
* Pujol, O., Radeva, P. and Vitrià, J. (2006). Discriminant ECOC: a heuristic method for
  application dependent design of error correcting output codes. IEEE Transactions on
  Pattern Analysis and Machine Intelligence 28, 1007–1012.
"""

from typing import Any

import numpy as np

from .._data.arrays import Array
from ..lda import FisherLDA


def discriminant_code(X: Any, y: Array | None, weight: Array | None) -> Array:
    """A column for each split in a binary tree of the classes."""
    lda = FisherLDA(shrinkage="auto").fit(X, y, weight)
    # In these coordinates the scatter within the classes is the identity.
    means = (lda.means_ - lda.xbar_) @ lda.scalings_
    columns, groups = [], [np.arange(len(means))]
    for group in groups:  # The list grows as groups are split.
        if len(group) > 1:
            side = _best_split(means[group], lda.class_count_[group])
            columns.append(np.zeros(len(means), dtype=int))
            columns[-1][group] = np.where(side, 1, -1)
            groups += [group[side], group[~side]]
    return np.column_stack(columns)


def _best_split(means: Array, counts: Array) -> Array:
    """Cut along the widest axis, then move single classes while that helps."""
    shares = counts / counts.sum()
    centred = means - shares @ means
    values, axes = np.linalg.eigh((centred.T * shares) @ centred)
    # Now it is the group's total scatter, within and between, that is the identity.
    whitened = centred @ axes / np.sqrt(1 + values)

    def separation(sides: Array) -> Array:
        """The share of the total scatter that lies between the two sides."""
        is_split = sides.any(axis=1) & ~sides.all(axis=1)
        between = (((sides * shares) @ whitened) ** 2).sum(axis=1)
        balance = (sides @ shares) * (~sides @ shares)
        return np.where(is_split, between / np.where(is_split, balance, 1.0), -1.0)

    rank = whitened[:, -1].argsort().argsort()
    sides = rank >= np.arange(1, len(means))[:, None]
    best, best_score = sides[0], -1.0
    while (scores := separation(sides)).max() > best_score + 1e-12:
        best, best_score = sides[scores.argmax()], scores.max()
        sides = best ^ np.eye(len(means), dtype=bool)
    return best != best[0]
