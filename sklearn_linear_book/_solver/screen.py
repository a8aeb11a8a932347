"""Which columns of a lasso surely have no weight, found mostly without a pass over X.

A weight of zero is optimal while |xᵀu| ≤ l1, where u holds the loss's slopes. A cheap
estimate with a bound on its error clears most columns. The others get an exact product,
so no column that violates the condition is missed.

References
----------
* El Ghaoui, L., Viallon, V. and Rabbani, T. (2012). Safe feature elimination in sparse
  supervised learning. Pacific Journal of Optimization 8, 667–698.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from .._data.arrays import Array, batches
from .._data.column_matrix import ColumnMatrix, ColumnStore
from .._data.empty_columns import columns_worth_keeping
from .._data.rows import Block
from .._model.objective import Objective
from .._native import byte_matrix
from .._runtime.fast_paths import FastPath
from .._runtime.threads import thread_map

_FEW_COLUMNS = 2000  # With no more than these, vectors of weights cost next to nothing.
_BATCH_ENTRIES = 2**18  # So many entries at a time may be shifted or converted.


def columns_within_reach(objective: Objective, strength: float) -> Array | None:
    """The columns that can get a weight at that strength, or None to keep them all.

    Where the slopes are bounded, |xᵀu| is at most Σ_i s_i |x_i|. That rules out most
    words of a text, and so shortens every vector of the solver.
    """
    rows, terms = objective.rows, objective.terms
    is_wide_lasso = objective.penalty.selects and rows.n_features > _FEW_COLUMNS
    if not (is_wide_lasso and rows.is_sparse and objective.loss.has_bounded_slope):
        return None
    # A report of separation names its columns, so those must keep their places.
    if not (strength and terms.l1[:-1].all() and FastPath.OUT_OF_REACH.is_on):
        return None
    is_out = rows.sum(_reach) < strength * terms.l1
    is_out &= (terms.lower <= 0) & (terms.upper >= 0)
    return columns_worth_keeping(~is_out[:-1])


def _reach(block: Block) -> Array:
    return block.X.mapped(np.abs).transposed_product(block.weight[:, None])[:, 0]


class Screen:
    """The products Xᵀu by which a working set checks the columns outside it."""

    def __init__(self, store: ColumnStore):
        self.store = store
        self.estimator: _LastProducts | _Bytes | None = None

    def expect_many(self) -> None:
        """Prepare the estimates. That costs a few passes, which only a path repays."""
        store = self.store
        if self.estimator is None and FastPath.SCREEN.is_on:
            if store.holds_all:
                every = np.arange(store.rows.n_features)
                self.estimator = _LastProducts(store.take(every))
            elif not store.rows.is_sparse:
                self.estimator = _Bytes(store)

    def products(self, u: Array, limit: Array, is_known: Array) -> Array:
        """Xᵀu. It is exact wherever it may pass `limit`, unless `is_known` is True."""
        store = self.store
        if self.estimator is not None:
            estimate, error = self.estimator.estimate(u[:, 0])
            is_clear = np.abs(estimate) + error <= limit
            unsure = np.flatnonzero(~(is_clear | is_known))
            # The known columns are taken too, so that a full store keeps them.
            if store.has_room_for(both := np.append(unsure, np.flatnonzero(is_known))):
                X = store.take(both).columns(slice(len(unsure)))
                estimate[unsure] = X.transposed_product(u)[:-1, 0]
                error[unsure] = 0.0
                return estimate[:, None]
        return self._exact(u)

    def _exact(self, u: Array) -> Array:
        """Xᵀu by a pass. Weightless rows stay in, since dropping them takes a copy."""
        rows = self.store.rows
        X, every = rows.data.X, _on_all_rows(self.store, u)
        size = X.shape[0]
        if X.dtype != np.float64 or rows.origin.any():
            size = max(_BATCH_ENTRIES * size // (X.n_stored + 1), 8)

        def of_rows(batch: slice) -> Array:
            part = X.rows(batch).shifted(rows.origin).astype(np.float64)
            return part.transposed_product(every[batch])

        return reduce(np.add, thread_map(of_rows, batches(len(every), size)))[:-1]


class _LastProducts:
    """Estimates the products of a sparse X by their last exact values.

    Since then, a product has moved by at most ‖x‖₁ times the largest move of u.
    """

    def __init__(self, X: ColumnMatrix):
        data, indices, starts, ends = X.arrays
        sizes = ColumnMatrix(X.shape[0], np.abs(data), indices, starts, ends)
        self.norms = sizes.transposed_product(np.ones((X.shape[0], 1)))[:-1, 0]
        self.u = np.zeros(X.shape[0])
        self.products, self.errors = np.zeros((2, X.shape[1]))

    def estimate(self, u: Array) -> tuple[Array, Array]:
        """The caller writes exact products, and their errors of zero, into these."""
        self.errors += self.norms * np.abs(u - self.u).max()
        self.u = u
        return self.products, self.errors


class _Bytes:
    """Estimates the products of a dense X from a copy with a byte for each entry."""

    def __init__(self, store: ColumnStore):
        self.store, (n_rows, width) = store, store.rows.data.X.shape
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        for _, X in self._batches():
            byte_matrix.widen_ranges(X, low, high)
        self.unit = np.maximum(high / 255 - low / 255, 1e-300)
        # A range that float64 barely resolves must not lead beyond the last level.
        self.unit += 1e-15 * np.maximum(np.abs(low), np.abs(high))
        self.low = low - store.rows.origin
        self.words = np.zeros((-(-n_rows // 16) * 4, width), np.uint32)
        scale = 1 / self.unit
        for first, X in self._batches():
            byte_matrix.round_rows(X, low, scale, self.words[first // 4 :])

    def _batches(self) -> Iterator[tuple[int, Array]]:
        X = self.store.rows.data.X
        size = 8 * (_BATCH_ENTRIES // 8 // X.shape[1] + 1)
        for rows in batches(X.shape[0], size):
            yield rows.start, np.require(X.rows(rows).values, np.float64, ["C", "A"])

    def estimate(self, u: Array) -> tuple[Array, Array]:
        size = np.abs(u).sum() + 1e-300
        every = _on_all_rows(self.store, u / size)
        padded = np.zeros(4 * len(self.words), np.float32)
        padded[: len(every)] = every
        unit = size * self.unit
        products = byte_matrix.transposed_product(self.words, padded) * unit
        # Each entry is off by half a unit, and each addition by float32's rounding.
        error = 0.5 + 255 * 2.0**-23 * (len(padded) + 8)
        return products + self.low * u.sum(), error * unit


def _on_all_rows(store: ColumnStore, u: Array) -> Array:
    """u, padded with zeros for the rows that have no weight."""
    weight = store.rows.data.weight
    if len(u) == len(weight):
        return u
    every = np.zeros((len(weight), *u.shape[1:]))
    every[weight != 0] = u
    return every
