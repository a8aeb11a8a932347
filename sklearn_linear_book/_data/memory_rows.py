"""Rows in memory: blocks of a matrix, summed by threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from .._runtime.threads import thread_map
from .arrays import Array
from .dense_matrix import DenseMatrix
from .rows import (
    ORIGIN_ROWS,
    Block,
    Pieces,
    Rows,
    Sum,
    add,
    require_finite_X,
    spread_indices,
)
from .storage import no_columns

# A block of 8 MiB stays in the cache, and yet dwarfs the interpreter's overhead.
_BLOCK_ENTRIES = 2**20
# Up to this many entries in all, prepared blocks are kept between passes.
_SMALL_ENTRIES = 2**22
# The subset `few` has this share of the rows, and at least so many.
_FEW_SHARE, _FEW_ROWS = 1 / 32, 128


@np.errstate(all="ignore")
def _quietly(function: Callable[..., Sum], *arguments: Any) -> Sum:
    """A trial step may overflow, so callers judge the sums. Each thread needs this."""
    return function(*arguments)


def _total(function: Callable[[Any], Sum], pieces: Sequence[Any]) -> Sum:
    if len(pieces) == 1:
        return _quietly(function, pieces[0])
    return _quietly(reduce, add, thread_map(partial(_quietly, function), pieces))


@dataclass(frozen=True)
class MemoryPieces:
    pieces: Sequence[Any]

    def sum(self, function: Callable[[Any], Sum]) -> Sum:
        return _total(function, self.pieces)

    def keep(self, function: Callable[[Any], Any]) -> "MemoryPieces":
        return MemoryPieces(self.sum(lambda piece: [function(piece)]))


class MemoryRows(Rows):
    """Rows of one `Matrix`, summed by threads.

    `n_outputs`, the number of scores per row, only sizes the blocks.
    """

    def __init__(
        self,
        data: Block,
        n_outputs: int = 1,
        origin: Array | None = None,
        steps: tuple[Callable[[Block], Block], ...] = (),
    ):
        self.data = data
        self.n_outputs = n_outputs
        self.steps = steps
        self.n_rows = int(np.count_nonzero(data.weight))
        self.n_features = data.X.shape[1]
        self.n_stored = data.X.n_stored * self.n_rows // len(data.y)
        self.is_sparse = data.X.is_sparse
        self.keeps_blocks = self.is_sparse or self.n_stored <= _SMALL_ENTRIES
        self.origin = np.zeros(self.n_features) if origin is None else origin
        # These are blocks that have had every step but the last.
        self._unmapped: list[Callable[[], Block]] = []

    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        return _total(lambda block: function(block()), self._blocks)

    def sum_in_place(self, function: Callable[[Block, Array], Sum]) -> Sum:
        if self.keeps_blocks or self.steps or not self._shift_only_subtracts:
            return self.sum(lambda block: function(block, np.zeros(block.X.shape[1])))
        return _total(lambda part: function(part, self.origin), self._parts)

    def sum_targets(self, function: Callable[[Block], Sum]) -> Sum:
        bare = replace(self.data, X=no_columns(len(self.data.y)))
        return function(_prepared(np.zeros(0), self.steps, bare))

    def mapped(self, function: Callable[[Block], Block]) -> "MemoryRows":
        rows = MemoryRows(
            self.data, self.n_outputs, self.origin, (*self.steps, function)
        )
        if self.keeps_blocks and "_blocks" in vars(self):
            rows._unmapped = self._blocks
        return rows

    def whole(self) -> Block:
        """All rows as one block, for a solver that cannot work by sums."""
        return _prepared(self.origin, self.steps, self.data)

    def keep(self, function: Callable[[Block], Any]) -> Pieces:
        return MemoryPieces(self.sum(lambda block: [function(block)]))

    def sample(self, n_rows: int) -> "MemoryRows":
        part = self._spread(n_rows)
        part = replace(part, weight=part.weight * (self.n_rows / len(part.y)))
        return MemoryRows(part, self.n_outputs, self.origin, self.steps)

    def subset(self, share: float) -> Rows:
        if share * self.n_stored > _SMALL_ENTRIES:  # They are too many to copy.
            return super().subset(share)
        return self.spread(ceil(share * self.n_rows))

    def spread(self, n_rows: int) -> "MemoryRows":
        """A copy of at most so many rows, with the weights that they had."""
        return MemoryRows(self._spread(n_rows), self.n_outputs, self.origin, self.steps)

    @property
    def dense(self) -> "MemoryRows":
        """These rows; or if X is sparse, a dense copy that is kept with them."""
        return self._dense_copy if self.is_sparse else self

    @cached_property
    def _dense_copy(self) -> "MemoryRows":
        live = self._spread(self.n_rows)
        data = replace(live, X=DenseMatrix(live.X.to_dense()))
        return MemoryRows(data, self.n_outputs, self.origin, self.steps)

    @cached_property
    def few(self) -> Rows | None:
        share = max(_FEW_SHARE, _FEW_ROWS / self.n_rows)
        return self.subset(share) if share < 0.5 else None

    def on_columns(self, columns: Array) -> "MemoryRows":
        data = replace(self.data, X=self.data.X.columns(columns))
        return MemoryRows(data, self.n_outputs, self.origin[columns], self.steps)

    def complete_factors(self) -> list[Array]:
        factors = self.data.X.complete_factors()
        return [each for each in factors if not self.origin[each].any()]

    def used_columns(self) -> Array:
        return self.data.X.used_columns()

    def shifted(self, origin: Array) -> "MemoryRows":
        if not origin.any():
            return self
        return MemoryRows(self.data, self.n_outputs, self.origin + origin, self.steps)

    def centering_offset(self) -> Array:
        X = self._spread(ORIGIN_ROWS).prepared(self.origin).X
        require_finite_X(X.values)
        return X.centering_offset()

    def _spread(self, n_rows: int) -> Block:
        chosen = spread_indices(self.n_rows, n_rows)
        if self.n_rows < len(self.data.y):
            chosen = self._live_rows[chosen]
        return self.data.take(chosen)

    @cached_property
    def _live_rows(self) -> Array:
        return np.flatnonzero(self.data.weight)

    @cached_property
    def _blocks(self) -> list[Callable[[], Block]]:
        if self._unmapped:
            return [partial(_identity, self.steps[-1](b())) for b in self._unmapped]
        # A method would tie the rows into a cycle, and keep them until it is collected.
        prepared = partial(_prepared, self.origin, self.steps)
        makers = [partial(prepared, part) for part in self._parts]
        if self.keeps_blocks:
            return [partial(_identity, make()) for make in makers]
        return list(makers)

    @cached_property
    def _parts(self) -> list[Block]:
        """The data as it came, cut into blocks."""
        edges = self._edges()
        parts = [self.data]
        if len(edges) > 2:
            parts = [self.data.take(slice(*ends)) for ends in pairwise(edges)]
        return [part for part in parts if part.weight.any()]

    @cached_property
    def _shift_only_subtracts(self) -> bool:
        """Whether a kernel that subtracts the origin reads what `sum` would give."""
        return all(
            isinstance(part.X, DenseMatrix)
            and (not self.origin.any() or part.X.shift_only_subtracts(self.origin))
            for part in self._parts
        )

    def _edges(self) -> Array:
        """The first row of each block, and the number of rows."""
        n_rows = len(self.data.y)
        X = self.data.X
        # Blocks that must be copied are smaller, since every thread holds one. So are
        # sparse ones, whose entries take longer.
        is_copied = X.dtype != np.float64 or self.origin.any()
        per_entry = 1 + is_copied + 2 * X.is_sparse
        entries = per_entry * X.n_stored + 6 * self.n_outputs * n_rows
        n_blocks = min(
            -(-entries // _BLOCK_ENTRIES),
            # A block's result, a gradient or a Gram matrix, must be cheap to add.
            max(n_rows // 512, 1 + (X.n_stored > _SMALL_ENTRIES and n_rows > 1)),
            max(X.n_stored // (16 * self.n_features + 1), 2),
        )
        n_blocks += n_blocks % 2 if n_blocks > 1 else 0
        return np.arange(n_blocks + 1) * n_rows // n_blocks


def _prepared(
    origin: Array, steps: Sequence[Callable[[Block], Block]], block: Block
) -> Block:
    return reduce(lambda block, step: step(block), steps, block.prepared(origin))


def _identity(block: Block) -> Block:
    return block
