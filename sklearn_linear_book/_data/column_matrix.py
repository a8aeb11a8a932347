"""Some columns of X, each in one run of memory, for a solver that takes them in turn.

A `ColumnStore` copies a column when it is first asked for. Of a wide X, most never are.
Where a large X has too many to copy, a `ColumnView` reads them in X, which is slower.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._native import column_products
from .arrays import Array, ArrayOrCSR, batches, float64_vector
from .matrix import Matrix, bordered
from .memory_rows import MemoryRows
from .rows import Block
from .storage import as_matrix, no_columns

_STORED_SHARE = 1 / 8  # The store has room for this share of the bytes of X.
_LEAST_ROOM = 2**21  # However small X is, it may hold so many entries.
_SPARE = 1.3  # When it must grow, it takes this many times the room that is needed.
# Of a dense X with more bytes than this, the store takes at most a share of the bytes,
# so that all of a path's copies stay within half of X.
_LARGE_BYTES = 256e6
_MOST_SHARE = {4: 1 / 8, 8: 0.22}  # The keys are the bytes in an entry of X.
_BATCH_ENTRIES = 2**17  # So many entries of a dense X are copied at a time.
# To copy any columns of a sparse X takes a pass. So one of up to this many entries is
# copied whole.
_WHOLE_SPARSE = 2**24
LEAST_GRAM_ROWS = 1024  # So many dense rows at a time add to a Gram matrix.
WORK_PER_CALL = 2**27  # A kernel returns after reading so many values, for Ctrl-C.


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
    def of(X: Matrix) -> "ColumnMatrix":
        """All the columns of a matrix in float64. They may share its memory."""
        n_rows, indices = X.shape[0], None
        if X.is_sparse:
            by_columns = sparse.csc_array(X.values)
            data, edges = by_columns.data, by_columns.indptr.astype(np.intp)
            indices = by_columns.indices.astype(np.int32, copy=False)
        else:
            data = float64_vector(X.values.T).ravel()
            edges = n_rows * np.arange(X.shape[1] + 1)
        return ColumnMatrix(n_rows, data, indices, edges[:-1], edges[1:])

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
        if self.is_sparse:
            products = self.sparse_gram(np.zeros(self.shape[1], np.intp), weight[None])
        else:
            products, root = np.zeros((self.shape[1],) * 2), np.sqrt(weight)
            size = max(LEAST_GRAM_ROWS, _BATCH_ENTRIES // (len(products) + 1))
            for rows in batches(self.shape[0], size):
                A = self.dense_lines(rows)
                A *= root[rows]
                products += A @ A.T
        sums = self.transposed_product(weight[:, None])[:, 0]
        return bordered(products, sums[:-1], sums[-1])

    def sparse_gram(
        self, classes: Array, weight: Array, p: Array | None = None
    ) -> Array:
        """The matrix that the kernel `fill_sparse_gram` describes."""
        H, order = np.empty((self.shape[1],) * 2), np.argsort(self.lengths)
        for part in batches(len(H), 1 + WORK_PER_CALL // (self.n_stored + 1)):
            column_products.fill_sparse_gram(
                self.arrays, classes, weight, p, order[: part.stop], part.start, H
            )
        return H

    def row_squares(self, weight: Array) -> Array:
        return self.plain().row_squares(weight)

    def column_squares(self, weight: Array) -> Array:
        return self.plain().column_squares(weight)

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

    def scaled_copy(
        self, classes: Array, factors: list[Array], starts: Array, height: int
    ) -> tuple[Any, ...]:
        """As the kernel of that name gives it, for one factor or two."""
        second = factors[1] if len(factors) > 1 else None
        return column_products.scaled_copy(
            self.arrays, classes, factors[0], second, starts, height
        )

    def plain(self) -> Matrix:
        if not self.is_sparse:
            return as_matrix(self.dense_lines().T)
        data, indices, starts, _ = self.arrays
        assert indices is not None
        edges = np.append(0, self.lengths.cumsum())
        places = np.arange(edges[-1]) + (starts - edges[:-1]).repeat(self.lengths)
        X = sparse.csc_array((data[places], indices[places], edges), self.shape)
        return as_matrix(X.tocsr())


class ColumnView(ColumnMatrix):
    """Some prepared columns of dense rows, which are copied anew in short batches."""

    def __init__(self, source: MemoryRows, which: Array):
        self.source, self.which = source, which
        self.shape = source.n_rows, len(which)
        self.n_stored = source.n_rows * len(which)
        self.lengths = np.full(len(which), source.n_rows)
        self.batches = _batches(len(which) + 1, source.n_rows)

    @cached_property
    def _places(self) -> Array:
        return np.flatnonzero(self.source.data.weight)

    def scores(self, beta: Array) -> Array:
        used = np.flatnonzero(beta[:-1].any(axis=1))
        X, W = self.columns(used), beta[used].T
        return np.hstack([W @ X.dense_lines(rows) for rows in X.batches]).T + beta[-1]

    def transposed_product(self, R: Array) -> Array:
        product = sum(self.dense_lines(rows) @ R[rows] for rows in self.batches)
        return np.vstack([product, R.sum(axis=0)])

    def columns(self, which: slice | Array) -> "ColumnView":
        return ColumnView(self.source, self.which[which])

    def dense_lines(self, rows: slice = slice(None), copy: bool = True) -> Array:
        places, source = self._places[rows], self.source
        part = source.data.take(slice(places[0], places[-1] + 1))
        some = MemoryRows(part, origin=source.origin, steps=source.steps)
        return some.on_columns(self.which).whole().X.values.T

    def scaled_copy(
        self, classes: Array, factors: list[Array], starts: Array, height: int
    ) -> tuple[Any, ...]:
        width = self.shape[1]
        copies = [column_products.aligned_zeros(width * height) for _ in factors]
        squares, sums = np.zeros((2, width))
        for rows in self.batches:
            X = self.dense_lines(rows)
            for sign, factor, copy in zip(
                (1 + 1e-6, -1), factors, copies, strict=False
            ):
                own = factor[classes if len(factor) > 1 else [0], rows]
                copy.reshape(width, height)[:, rows] = scaled = X * own
                squares += sign * np.einsum("ji,ji->j", scaled, scaled)
                sums += np.einsum("ji,ji->j", scaled, own)
        a, b = [*copies, None][:2]
        return a, b, None, squares, np.zeros(width), sums


def _batches(n_rows: int, n_columns: int) -> list[slice]:
    return batches(n_columns, max(_BATCH_ENTRIES // n_rows, 8))


def is_cheap_to_copy(rows: MemoryRows) -> bool:
    return rows.n_stored <= _WHOLE_SPARSE if rows.is_sparse else rows.keeps_blocks


class ColumnStore:
    """The prepared columns of some rows.

    A full store drops all that were not asked for. So a matrix that it gave is valid
    only while each later request includes its columns.
    """

    def __init__(self, rows: MemoryRows):
        self.rows = rows
        share = _STORED_SHARE * rows.data.X.dtype.itemsize / 8
        self.room = int(max(share * rows.n_stored, _LEAST_ROOM))
        itemsize, self.most = rows.data.X.dtype.itemsize, np.inf
        if not rows.is_sparse and rows.data.X.n_stored * itemsize > _LARGE_BYTES:
            self.most = _MOST_SHARE[itemsize] * rows.data.X.n_stored * itemsize / 8
        self.starts, self.ends = np.full((2, rows.n_features), -1, np.intp)
        self.data, self.n_held = np.empty(0), 0
        self.indices = np.empty(0, np.int32) if rows.is_sparse else None
        bare = replace(rows.data, X=no_columns(len(rows.data.y)))
        self.targets = MemoryRows(bare, steps=rows.steps).whole()
        self.holds_all = rows.is_sparse and is_cheap_to_copy(rows)
        if self.holds_all:
            X = ColumnMatrix.of(rows.whole().X)
            self.data, self.indices, self.starts, self.ends = X.arrays

    def block(self, columns: Array) -> Block:
        return replace(self.targets, X=self.take(columns))

    def take(self, columns: Array) -> ColumnMatrix:
        if (self.starts[columns] < 0).any():
            needed = self.lengths[columns].sum()
            if needed > self.most:
                self._start_anew(0)
                return ColumnView(self.rows, columns)
            if needed > len(self.data):
                self._start_anew(self._size_for(needed))
            (self._add_sparse if self.rows.is_sparse else self._add_dense)(columns)
        arrays = self.data, self.indices, self.starts[columns], self.ends[columns]
        return ColumnMatrix(self.rows.n_rows, *arrays)

    def has_room_for(self, columns: Array) -> bool:
        """Whether it can hold those at once, and yet not grow."""
        room = max(len(self.data), self.room)
        return self.holds_all or bool(self.lengths[columns].sum() <= room)

    def _add_dense(self, columns: Array) -> None:
        n_rows, missing = self.rows.n_rows, columns[self.starts[columns] < 0]
        lines = self.data.reshape(-1, n_rows)
        if np.count_nonzero(self.starts >= 0) + len(missing) > len(lines):
            kept = self.starts[columns]
            self.starts[:], self.starts[columns] = -1, kept
        is_free = np.ones(len(lines), dtype=bool)
        is_free[self.starts[self.starts >= 0] // n_rows] = False
        free = np.flatnonzero(is_free)[: len(missing)]
        for batch in _batches(n_rows, len(missing)):
            lines[free[batch]] = ColumnView(self.rows, missing[batch]).dense_lines()
        self.starts[missing], self.ends[missing] = free * n_rows, (free + 1) * n_rows

    def _add_sparse(self, columns: Array) -> None:
        missing = columns[self.starts[columns] < 0]
        if self.n_held + self.lengths[missing].sum() > len(self.data):
            missing = columns
            self._start_anew(self._size_for(self.lengths[columns].sum()))
        assert self.indices is not None
        X = sparse.csc_array(self.rows.on_columns(missing).whole().X.values)
        edges = self.n_held + X.indptr.astype(np.intp)
        self.starts[missing], self.ends[missing] = edges[:-1], edges[1:]
        free, self.n_held = slice(edges[0], edges[-1]), edges[-1]
        self.data[free], self.indices[free] = X.data, X.indices

    def _size_for(self, needed: int) -> int:
        """A large store grows only once, since the old one is still held meanwhile."""
        if self.most < np.inf:
            return int(self.room if needed <= self.room else self.most)
        return int(min(max(self.room, _SPARE * needed), self.lengths.sum()))

    def _start_anew(self, size: int) -> None:
        n_rows = self.rows.n_rows
        self.starts[:], self.n_held = -1, 0
        self.data = np.empty(-(-size // n_rows) * n_rows)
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
