"""Rows on which to try a converter, of kinds that a few examples lack."""

from collections.abc import Iterator

import numpy as np

from .._data.arrays import Array

_ROWS = 24  # of each kind and distance
_MOST_ENTRIES = 2**17  # which makes those fewer for wide rows
# Shares of each value. The small ones stay among the data of a column far from zero.
_RELATIVE_DISTANCES = (1e-8, 1e-6, 1e-4, 1e-2, 0.1, 1, 10)
# These move a value that happens to be zero or tiny.
_ABSOLUTE_DISTANCES = (1e-3, 0.1, 1, 10, 1000)


def probes(examples: Array) -> Iterator[tuple[str, Array]]:
    """Batches near the examples and far from them, and what is odd about each.

    They are apart because a model may refuse a whole batch for one negative value.
    """
    rng, width = np.random.default_rng(0), examples.shape[1]
    n_rows = int(np.clip(_MOST_ENTRIES // width, 2, _ROWS))
    X = np.nan_to_num(examples[rng.integers(len(examples), size=n_rows)])
    distances = [share * np.abs(X) for share in _RELATIVE_DISTANCES]
    moved = [
        X + d * rng.normal(size=X.shape) for d in (*distances, *_ABSOLUTE_DISTANCES)
    ]
    yield "the given rows", examples
    for rows in moved:
        yield "other values than the given ones", rows
        if (rows < 0).any():
            yield "other values than the given ones", np.abs(rows)
    yield "whole numbers", np.abs(X + rng.normal(size=X.shape)).round()
    yield "zeros", X * (rng.random(X.shape) < np.linspace(0, 1, n_rows)[:, None])
    for rows in moved:
        yield "rows with gaps", np.where(rng.random(X.shape) < 0.3, np.nan, rows)
