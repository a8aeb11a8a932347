"""What the weights, targets and clusters of the training rows look like."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from ._models import Model


@dataclass(frozen=True)
class Census:
    """Counts and flags for the rows. Its weights leave out any class weight."""

    n_rows: int
    total_weight: float
    has_weights: bool
    has_fractional_weights: bool
    has_fractional_targets: bool
    has_fractional_totals: bool  # A row's total is its weight times its y.
    has_grouped_trials: bool  # Whether y holds shares of several trials each.
    n_clusters: tuple[int, ...]  # Those with weight, for each column of `groups`.

    @classmethod
    def of(cls, model: Model) -> "Census":
        rows, clusters = model.rows, model.clusters
        n_cells, ways = (clusters.n_cells, clusters.ways) if clusters else (0, [])
        sums, sizes = rows.sum_targets(partial(_tally, model.class_factors, n_cells))
        total, weighted, of_weights, of_targets, of_totals, grouped = sums.tolist()
        return cls(
            rows.n_rows,
            total if of_weights else float(round(total)),
            weighted > 0,
            of_weights > 0,
            of_targets > 0,
            of_totals > 0,
            grouped > 0 and model.likelihood.is_for_shares,
            tuple(len(np.unique(way[sizes > 0])) for way in ways),
        )


def _tally(
    class_factors: Array | None, n_cells: int, block: Block
) -> tuple[Array, Array]:
    """A block's total weight and its count for each flag, and its rows in each cell."""
    y = block.y
    s = block.weight if class_factors is None else block.weight / class_factors[y]
    is_weighted = np.abs(s - 1) > 1e-9
    is_grouped = (s > 1) & (y > 0) & (y < 1)
    fractional = [_is_fractional(s, most=1e-4), *map(_is_fractional, (y, s * y))]
    flags = (is_weighted, *fractional, is_grouped)
    cells = np.empty(0, np.intp) if block.cluster is None else block.cluster
    sizes = np.bincount(cells, minlength=n_cells)
    return np.array([s.sum(), *map(np.count_nonzero, flags)]), sizes


def _is_fractional(values: Array, most: float = np.inf) -> Array:
    """Further from a whole number than float32's rounding, or than `most`."""
    return np.abs(values - np.round(values)) > np.minimum(1e-6 * np.abs(values), most)
