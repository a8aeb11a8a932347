"""Some columns of X, each in one run of memory, for a solver that takes them in turn.

A `ColumnStore` copies a column when it is first asked for. Of a wide X, most never are.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._native import column_products
from .arrays import Array, ArrayOrCSR, batches, float64_vector
from .matrix import Matrix
from .memory_rows import MemoryRows
from .rows import Block
from .storage import as_matrix, no_columns

_STORED_SHARE = 1 / 8  # The store has room for this share of the bytes of X,
_LEAST_ROOM = 2**21  # for at least so many entries,
_SPARE = 1.3  # and for this many times those that are needed at once.
_BATCH_ENTRIES = 2**17  # So many entries of a dense X are copied at a time.
# To copy any columns of a sparse X takes a pass. So one of up to this many entries is
# copied whole.
_WHOLE_SPARSE = 2**24


class ColumnMatrix(Matrix):
    """Column j is `data[starts[j] : ends[j]]`, on those `indices` if it is sparse."""

    def __init__(
        self,
        n_rows: int,
        data: Array,
        indices: Array | None,
        starts: Array,
        ends: Array,
    ):
        self.arrays, self.lengths = (data, indices, starts, ends), ends - starts
        self.shape, self.is_sparse = (n_rows, len(starts)), indices is not None
        self.n_stored = int(self.lengths.sum())

    @staticmethod
    def suits(values: ArrayOrCSR) -> bool:
        return False

    def scores(self, beta: Array) -> Array:
        Z = np.full((beta.shape[1], self.shape[0]), beta[-1][:, None])
        column_products.add_scores(self.arrays, beta[:-1], Z)
        return Z.T

    def transposed_product(self, R: Array) -> Array:
        product = np.zeros((self.shape[1] + 1, R.shape[1]))
        if R.shape[1] == 1 or self.is_sparse:
            column_products.add_transposed(self.arrays, float64_vector(R), product)
        else:
            for batch in _batches(*self.shape):
                product[batch] = self.columns(batch).dense_lines(copy=False) @ R
        product[-1] = np.einsum("ik->k", R)  # `sum` is slow on few columns.
        return product

    def gram(self, weight: Array) -> Array:
        return self.plain().gram(weight)

    def rows(self, which: slice | Array) -> Matrix:
        return self.plain().rows(which)

    def columns(self, which: slice | Array) -> "ColumnMatrix":
        data, indices, starts, ends = self.arrays
        return ColumnMatrix(self.shape[0], data, indices, starts[which], ends[which])

    def dense_lines(self, rows: slice = slice(None), copy: bool = True) -> Array:
        """Xᵀ on those rows, for dense columns."""
        data, _, starts, ends = self.arrays
        if not copy and (starts[1:] == ends[:-1]).all():
            return data[starts[0] : ends[-1]].reshape(self.shape[::-1])[:, rows]
        return data.reshape(-1, self.shape[0])[starts // self.shape[0], rows]

    def plain(self) -> Matrix:
        data, indices, starts, _ = self.arrays
        if indices is None:
            return as_matrix(self.dense_lines().T)
        edges = np.append(0, self.lengths.cumsum())
        places = np.arange(edges[-1]) + (starts - edges[:-1]).repeat(self.lengths)
        X = sparse.csc_array((data[places], indices[places], edges), self.shape)
        return as_matrix(X.tocsr())


def _batches(n_rows: int, n_columns: int) -> list[slice]:
    return batches(n_columns, max(_BATCH_ENTRIES // n_rows, 8))


def is_cheap_to_copy(rows: MemoryRows) -> bool:
    return rows.n_stored <= _WHOLE_SPARSE if rows.is_sparse else rows.keeps_blocks


class ColumnStore:
    """The prepared columns of some rows. A full store starts anew."""

    def __init__(self, rows: MemoryRows):
        self.rows = rows
        share = _STORED_SHARE * rows.data.X.dtype.itemsize / 8
        self.room = int(max(share * rows.n_stored, _LEAST_ROOM))
        self.starts, self.ends = np.full((2, rows.n_features), -1, np.intp)
        self.data, self.n_held = np.empty(0), 0
        self.indices = np.empty(0, np.int32) if rows.is_sparse else None
        bare = replace(rows.data, X=no_columns(len(rows.data.y)))
        self.targets = MemoryRows(bare, steps=rows.steps).whole()
        self.holds_all = rows.is_sparse and is_cheap_to_copy(rows)
        if self.holds_all:
            X = sparse.csc_array(rows.whole().X.values)
            self.data, self.indices = X.data, X.indices.astype(np.int32, copy=False)
            self.starts[:], self.ends[:] = X.indptr[:-1], X.indptr[1:]

    def block(self, columns: Array) -> Block:
        return replace(self.targets, X=self.take(columns))

    def take(self, columns: Array) -> ColumnMatrix:
        if len(missing := columns[self.starts[columns] < 0]):
            if self.n_held + self.lengths[missing].sum() > len(self.data):
                self._start_anew(missing := columns)
            (self._add_sparse if self.rows.is_sparse else self._add_dense)(missing)
        arrays = self.data, self.indices, self.starts[columns], self.ends[columns]
        return ColumnMatrix(self.rows.n_rows, *arrays)

    def has_room_for(self, columns: Array) -> bool:
        """Whether it can hold those at once, and yet not grow."""
        room = max(len(self.data), self.room)
        return self.holds_all or bool(self.lengths[columns].sum() <= room)

    def _add_dense(self, columns: Array) -> None:
        n_rows = self.rows.n_rows
        for batch in _batches(n_rows, len(columns)):
            X = self.rows.on_columns(columns[batch]).whole().X
            free = self._claim(columns[batch], n_rows * np.arange(X.shape[1] + 1))
            self.data[free].reshape(-1, n_rows)[:] = X.values.T

    def _add_sparse(self, columns: Array) -> None:
        assert self.indices is not None
        X = sparse.csc_array(self.rows.on_columns(columns).whole().X.values)
        free = self._claim(columns, X.indptr.astype(np.intp))
        self.data[free], self.indices[free] = X.data, X.indices

    def _claim(self, columns: Array, edges: Array) -> slice:
        """The next free entries, which those columns get."""
        edges = self.n_held + edges
        self.starts[columns], self.ends[columns] = edges[:-1], edges[1:]
        self.n_held = edges[-1]
        return slice(edges[0], edges[-1])

    def _start_anew(self, columns: Array) -> None:
        """The arrays must be new ones, since matrices may still read the old."""
        n_rows, needed = self.rows.n_rows, self.lengths[columns].sum()
        room = min(max(self.room, int(_SPARE * needed)), self.lengths.sum())
        self.starts[:], self.n_held = -1, 0
        self.data = np.empty(-(-room // n_rows) * n_rows)
        if self.indices is not None:
            self.indices = np.empty(len(self.data), np.int32)

    @cached_property
    def lengths(self) -> Array:
        """The number of entries that each column takes."""
        rows = self.rows
        if not rows.is_sparse:
            return np.full(rows.n_features, rows.n_rows)
        return rows.sum(_column_lengths)


def _column_lengths(block: Block) -> Array:
    return np.bincount(block.X.values.indices, minlength=block.X.shape[1])
