"""Columns whose sizes differ by many orders of magnitude."""

import numpy as np


def mixed_indicators(seed, n_rows=400, n_years=5):
    """Rows of rates and of populations, each nearly level over the years."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n_rows)
    size = np.log([3, 3, 1e5, 1e7])[y] + 2 * rng.normal(size=n_rows)
    trend = 0.1 * rng.normal(size=(n_rows, n_years)).cumsum(axis=1)
    return np.exp(size[:, None] + trend), y
