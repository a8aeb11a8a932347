"""Rows sorted by class, and chunks that are awkward for Dask."""

import dask.array as da
import numpy as np

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4)) + np.array([0, 0, 0, 1e6])
LABELS = (X[:, :3] + rng.gumbel(size=(600, 3))).argmax(axis=1)
X, LABELS = (
    X[LABELS.argsort()],
    np.array(["a", "b", "c"], dtype=object)[np.sort(LABELS)],
)
COUNTS = 1.0 + rng.poisson(np.exp(X[:, 0]))
WEIGHT = rng.integers(0, 3, 600) * (np.arange(600) >= 7)


def untidy(values, chunks):
    """Uneven and empty chunks, of sizes that Dask does not know."""
    array = da.from_array(values, chunks=(chunks, *values.shape[1:]))
    return array[da.ones(len(values), dtype=bool, chunks=(chunks,))]
