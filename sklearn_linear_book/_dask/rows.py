"""Rows in Dask chunks: a task per chunk, and a tree of sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any, TypeAlias

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from .._data.arrays import Array, ArrayOrCSR
from .._data.memory_rows import MemoryRows
from .._data.rows import ORIGIN_ROWS, Block, Pieces, Rows, Sum, spread_indices
from .._data.storage import as_matrix, no_columns
from .chunks import concatenate, rows_by_chunk, tree_sum
from .shards import DaskShards


@dataclass(frozen=True)
class Chunk:
    """The tasks that give one chunk of rows.

    X is read again on every pass, unless the user has persisted it. The targets stay in
    the workers' memory.
    """

    X: Delayed
    targets: Delayed  # It gives a Block whose X has no columns.
    counts: Array  # The number of rows of positive weight, by class if there are any.
    first_row: int = 0  # The number of the chunk's first row in the whole of X.

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())


ChunkFunction: TypeAlias = Callable[[ArrayOrCSR, Block], object]  # It takes X, targets.
Work: TypeAlias = list[tuple[Chunk, ChunkFunction]]


@dataclass(frozen=True)
class _Recipe:
    """How a worker turns a chunk into the rows that a fit sees."""

    n_outputs: int
    origin: Array
    steps: tuple[Callable[[Block], Block], ...] = ()
    # For each class, its new index and the factor on its weights.
    relabelling: tuple[Array, Array] | None = None

    def relabelled(self, X: ArrayOrCSR, targets: Block) -> Block:
        if self.relabelling is None:
            return replace(targets, X=as_matrix(X))
        index, factor = (by_class[targets.y] for by_class in self.relabelling)
        weight = targets.weight * factor
        return replace(targets, X=as_matrix(X), y=index, weight=weight)

    def rows(self, X: ArrayOrCSR, targets: Block) -> MemoryRows:
        block = self.relabelled(X, targets)
        return MemoryRows(block, self.n_outputs, self.origin, self.steps)

    def sum(
        self, function: Callable[[Block], Sum], X: ArrayOrCSR, targets: Block
    ) -> Sum:
        return self.rows(X, targets).sum(function)

    def sum_in_place(
        self, function: Callable[[Block, Array], Sum], X: ArrayOrCSR, targets: Block
    ) -> Sum:
        return self.rows(X, targets).sum_in_place(function)

    def sum_targets(
        self, function: Callable[[Block], Sum], _: None, targets: Block
    ) -> Sum:
        return self.rows(targets.X.values, targets).sum_targets(function)

    def on_whole(
        self, function: Callable[[Block], object], X: ArrayOrCSR, targets: Block
    ) -> object:
        return function(self.rows(X, targets).whole())

    def take_weighted(self, rows: Array, X: ArrayOrCSR, targets: Block) -> list[Block]:
        """The rows at these positions among those of positive weight.

        The block comes in a list, so that a sum over chunks collects the blocks.
        """
        block = self.relabelled(X, targets)
        return [block.take(np.flatnonzero(block.weight)[rows])]

    def centering_offset(self, X: ArrayOrCSR, targets: Block) -> Array:
        return self.rows(X, targets).centering_offset()


@dataclass
class DaskRows(Rows):
    chunks: list[Chunk]
    n_features: int
    is_sparse: bool
    recipe: _Recipe

    @classmethod
    def of(cls, chunks: list[Chunk], n_features: int, is_sparse: bool) -> "DaskRows":
        recipe = _Recipe(1, np.zeros(n_features))
        return cls([c for c in chunks if c.n_rows], n_features, is_sparse, recipe)

    def __post_init__(self) -> None:
        self.n_rows = sum(chunk.n_rows for chunk in self.chunks)
        # This is an upper bound for sparse X. It only guides the choice of a method.
        self.n_stored = self.n_rows * self.n_features

    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        of_chunk = partial(self.recipe.sum, function)
        return self.add_up([(chunk, of_chunk) for chunk in self.chunks])

    def sum_in_place(self, function: Callable[[Block, Array], Sum]) -> Sum:
        of_chunk = partial(self.recipe.sum_in_place, function)
        return self.add_up([(chunk, of_chunk) for chunk in self.chunks])

    def sum_targets(self, function: Callable[[Block], Sum]) -> Sum:
        of_chunk = partial(self.recipe.sum_targets, function)
        return self.add_up([(chunk, of_chunk) for chunk in self.chunks], reads_X=False)

    def add_up(self, work: Work, reads_X: bool = True) -> Any:
        """Run each function on its chunk, and add the results."""
        return tree_sum(_tasks(work, reads_X))

    def shards(self, make: Callable[[Block], object]) -> DaskShards:
        """What `make` gives for each whole chunk, kept on the workers."""
        arguments = [(chunk.X, chunk.targets) for chunk in self.chunks]
        return DaskShards.of(partial(self.recipe.on_whole, make), arguments)

    def relabelled(self, index: Array, factor: Array, n_classes: int) -> "DaskRows":
        """Class k becomes `index[k]`, with its weights times `factor[k]`."""
        if np.array_equal(index, np.arange(n_classes)) and (factor == 1).all():
            return self
        chunks = []
        for chunk in self.chunks:
            counts = np.bincount(index, chunk.counts * (factor > 0), n_classes)
            if counts.any():
                chunks.append(replace(chunk, counts=counts.astype(np.int64)))
        if self.recipe.relabelling is not None:
            earlier_index, earlier_factor = self.recipe.relabelling
            index, factor = index[earlier_index], earlier_factor * factor[earlier_index]
        recipe = replace(self.recipe, relabelling=(index, factor))
        return replace(self, chunks=chunks, recipe=recipe)

    def keep(self, function: Callable[[Block], object]) -> Pieces:
        return _Recomputed(self, function)

    def mapped(self, function: Callable[[Block], Block]) -> "DaskRows":
        steps = (*self.recipe.steps, function)
        return replace(self, recipe=replace(self.recipe, steps=steps))

    def shifted(self, origin: Array) -> "DaskRows":
        origin = self.recipe.origin + origin
        return replace(self, recipe=replace(self.recipe, origin=origin))

    def sample(self, n_rows: int) -> Rows:
        """The rows that a fit in memory would draw, gathered on one worker."""
        if n_rows >= self.n_rows:
            return self
        (chunk,) = (drawn := self._spread(n_rows)).chunks
        X, targets = dask.persist(chunk.X, chunk.targets)
        return replace(drawn, chunks=[replace(chunk, X=X, targets=targets)])

    def centering_offset(self) -> Array:
        drawn = self._spread(ORIGIN_ROWS)
        return drawn.add_up([(drawn.chunks[0], drawn.recipe.centering_offset)])

    def draws(self, n_rows: int) -> Work:
        """Work whose sum is a list of blocks with evenly spread rows."""
        chosen = spread_indices(self.n_rows, n_rows)
        parts = rows_by_chunk(chosen, [chunk.n_rows for chunk in self.chunks])
        return [
            (self.chunks[k], partial(self.recipe.take_weighted, own))
            for k, own in parts.items()
        ]

    def _spread(self, n_rows: int) -> "DaskRows":
        """Evenly spread rows as a single chunk, which is not yet computed."""
        draws = _tasks(self.draws(n_rows), reads_X=True)
        blocks = (delayed(getitem)(draw, 0) for draw in draws)
        X, targets = delayed(partial(stack, self.n_rows), nout=2)(*blocks)
        chunk = Chunk(X, targets, np.array([min(n_rows, self.n_rows)]))
        return replace(
            self, chunks=[chunk], recipe=replace(self.recipe, relabelling=None)
        )


def _tasks(work: Work, reads_X: bool) -> list[Delayed]:
    return [
        delayed(f)(chunk.X if reads_X else None, chunk.targets) for chunk, f in work
    ]


def stack(n_rows: int, *blocks: Block) -> tuple[ArrayOrCSR, Block]:
    """X and the targets of a sample, weighted up to stand for `n_rows`."""
    X = concatenate([block.X.values for block in blocks], axis=0)
    y = np.concatenate([block.y for block in blocks])
    weight = n_rows / len(y) * np.concatenate([block.weight for block in blocks])
    offsets = [block.offset for block in blocks if block.offset is not None]
    offset = np.concatenate(offsets) if offsets else None
    return X, Block(no_columns(len(y)), y, weight, offset)


@dataclass(frozen=True)
class _Recomputed:
    """`Pieces` that are computed again for each sum.

    A piece may hold its block of X, and all of X may not fit in the workers' memory.
    """

    rows: DaskRows
    make: Callable[[Block], object]

    def sum(self, function: Callable[[Any], Sum]) -> Sum:
        make = self.make
        return self.rows.sum(lambda block: function(make(block)))

    def keep(self, function: Callable[[Any], object]) -> "_Recomputed":
        make = self.make
        return _Recomputed(self.rows, lambda block: function(make(block)))
