"""Some columns of X, each in one run of memory, for a solver that takes them in turn.

A `ColumnStore` copies a column when it is first asked for. Of a wide X, most never are.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._native import column_products
from .arrays import Array, ArrayOrCSR, float64_vector
from .matrix import Matrix
from .memory_rows import MemoryRows
from .rows import Block
from .storage import as_matrix, no_columns

_STORED_SHARE = 1 / 8  # The store has room for this share of X,
_LEAST_ROOM = 2**21  # and for at least so many entries.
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
        if beta.shape[1] > 1 and not self.is_sparse:
            return self.plain().scores(beta)
        Z = beta[-1][:, None].repeat(self.shape[0], axis=1)
        column_products.add_scores(self.arrays, beta[:-1], Z)
        return Z.T

    def transposed_product(self, R: Array) -> Array:
        if R.shape[1] > 1 and not self.is_sparse:
            return self.plain().transposed_product(R)
        product = np.zeros((self.shape[1] + 1, R.shape[1]))
        column_products.add_transposed(self.arrays, float64_vector(R), product)
        product[-1] = R.sum(axis=0)
        return product

    def gram(self, weight: Array) -> Array:
        return self.plain().gram(weight)

    def rows(self, which: slice | Array) -> Matrix:
        return self.plain().rows(which)

    def columns(self, which: slice | Array) -> "ColumnMatrix":
        data, indices, starts, ends = self.arrays
        return ColumnMatrix(self.shape[0], data, indices, starts[which], ends[which])

    def dense_lines(self, rows: slice = slice(None)) -> Array:
        """A copy of Xᵀ on those rows, for dense columns."""
        data, _, starts, _ = self.arrays
        return data.reshape(-1, self.shape[0])[starts // self.shape[0], rows]

    def plain(self) -> Matrix:
        return self._plain

    @cached_property
    def _plain(self) -> Matrix:
        data, indices, starts, _ = self.arrays
        if indices is None:
            return as_matrix(self.dense_lines().T)
        edges = np.append(0, self.lengths.cumsum())
        places = np.arange(edges[-1]) + (starts - edges[:-1]).repeat(self.lengths)
        X = sparse.csc_array((data[places], indices[places], edges), self.shape)
        return as_matrix(X.tocsr())


def is_cheap_to_copy(rows: MemoryRows) -> bool:
    return rows.n_stored <= _WHOLE_SPARSE if rows.is_sparse else rows.keeps_blocks


class ColumnStore:
    """The prepared columns of some rows. A full store starts anew."""

    def __init__(self, rows: MemoryRows):
        self.rows = rows
        self.room = int(max(_STORED_SHARE * rows.n_stored, _LEAST_ROOM))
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
            self._add(missing, columns)
        arrays = self.data, self.indices, self.starts[columns], self.ends[columns]
        return ColumnMatrix(self.rows.n_rows, *arrays)

    def has_room_for(self, columns: Array) -> bool:
        """Whether dense columns can be taken without pushing others out."""
        n_missing = np.count_nonzero(self.starts[columns] < 0)
        return bool(self.n_held + n_missing * self.rows.n_rows <= len(self.data))

    def _add(self, missing: Array, wanted: Array) -> None:
        n_rows, X = self.rows.n_rows, self.rows.on_columns(missing).whole().X
        if self.n_held + X.n_stored > len(self.data) and self.n_held:
            self.starts[:], self.data, self.n_held = -1, np.empty(0), 0
            self._add(wanted, wanted)
            return
        if not self.n_held:  # These arrays are new, as matrices may read the old ones.
            room = min(max(self.room, 2 * X.n_stored), self.rows.n_stored)
            self.data = np.empty(-(-max(room, X.n_stored) // n_rows) * n_rows)
            if X.is_sparse:
                self.indices = np.empty(len(self.data), np.int32)
        free = slice(self.n_held, self.n_held + X.n_stored)
        if self.indices is None:
            self.data[free].reshape(-1, n_rows)[:] = X.values.T
            edges = n_rows * np.arange(len(missing) + 1)
        else:
            by_column = sparse.csc_array(X.values)
            self.data[free], self.indices[free] = by_column.data, by_column.indices
            edges = by_column.indptr.astype(np.intp)
        self.starts[missing] = self.n_held + edges[:-1]
        self.ends[missing] = self.n_held + edges[1:]
        self.n_held = free.stop
