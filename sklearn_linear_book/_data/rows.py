"""Training rows as blocks. What a fit reads by `rows.sum(function)` runs on Dask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import Any, Protocol, TypeVar

import numpy as np
from sklearn.utils import assert_all_finite

from .arrays import Array, ArrayOrCSR, is_dask
from .matrix import Matrix
from .table_matrix import Table

Sum = TypeVar("Sum")

ORIGIN_ROWS = 64  # So many rows decide which columns are far from zero.


@dataclass(frozen=True)
class Block:
    """Some rows with their targets, weights, offsets and indices of clusters."""

    X: Matrix
    y: Array
    weight: Array
    offset: Array | None = None
    cluster: Array | None = None

    def take(self, rows: slice | Array) -> "Block":
        offset = None if self.offset is None else self.offset[rows]
        cluster = None if self.cluster is None else self.cluster[rows]
        X = self.X.rows(rows)
        return Block(X, self.y[rows], self.weight[rows], offset, cluster)

    def prepared(self, origin: Array) -> "Block":
        """The block as functions receive it: float64, shifted, no weightless rows."""
        block = self if self.weight.all() else self.take(np.flatnonzero(self.weight))
        return replace(block, X=block.X.shifted(origin).astype(np.float64))

    def column_sums(self) -> Array:
        """Σ s x for each column of X̂, so that the last is the total weight."""
        return self.X.transposed_product(self.weight[:, None])[:, 0]

    def sums_and_squares(self) -> tuple[Array, Array]:
        """`column_sums`, and Σ s x² for each column of X."""
        return self.column_sums(), self.X.column_squares(self.weight)

    def squared_lengths(self) -> Array:
        """Σ x² for each column of X̂, without the rows' weights."""
        return np.append(self.X.column_squares(np.ones(len(self.y))), len(self.y))


def add(left: Any, right: Any) -> Any:
    """`+`, entry by entry for tuples."""
    if isinstance(left, tuple):
        return tuple(a + b for a, b in zip(left, right, strict=True))
    return left + right


def spread_indices(n_rows: int, n_wanted: int) -> Array:
    """One row from each of `n_wanted` equal stretches, since files come sorted.

    The place within a stretch follows the golden ratio, so that no period in the
    data lines up with the sample.
    """
    if n_wanted >= n_rows:
        return np.arange(n_rows)
    edges = np.arange(n_wanted + 1) * n_rows // n_wanted
    place = np.arange(n_wanted) * 0.6180339887498949 % 1
    return edges[:-1] + (place * np.diff(edges)).astype(np.intp)


def sampled_centering_offset(X: Matrix) -> Array:
    """`centering_offset`, judged on a few rows."""
    sample = X.rows(spread_indices(X.shape[0], ORIGIN_ROWS))
    return sample.astype(np.float64).centering_offset()


class Pieces(Protocol):
    """One value per block, kept where the block is."""

    def sum(self, function: Callable[[Any], Sum]) -> Sum: ...

    def keep(self, function: Callable[[Any], Any]) -> "Pieces": ...


class Rows(ABC):
    """The rows of positive weight, wherever they are held."""

    n_rows: int
    n_features: int
    n_stored: int
    is_sparse: bool
    # If this is True, `mapped` runs its function once, and not on every pass.
    keeps_blocks = False

    @abstractmethod
    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        """Add a pure function's results over all blocks, in a fixed order."""

    @abstractmethod
    def sum_in_place(self, function: Callable[[Block, Array], Sum]) -> Sum:
        """`sum` of a function that needs no prepared copy of a dense block.

        It gets a block and an origin, which it must subtract from X. The block may be
        in float32, and may have rows without weight. One that no kernel can read in
        place comes prepared, with a zero origin.
        """

    @abstractmethod
    def mapped(self, function: Callable[[Block], Block]) -> "Rows":
        """The same rows, with `function` applied to each block on its way."""

    @abstractmethod
    def sum_targets(self, function: Callable[[Block], Sum]) -> Sum:
        """`sum` of a function that does not read X."""

    @abstractmethod
    def keep(self, function: Callable[[Block], Any]) -> Pieces:
        """Compute something per block once, for many later sums."""

    @abstractmethod
    def sample(self, n_rows: int) -> "Rows":
        """Evenly spread rows, weighted up to stand for all."""

    def subset(self, share: float) -> "Rows":
        """An evenly spread share of the rows, with the weights that they had."""
        return self if share >= 1 else self.mapped(partial(_spread_share, share))

    @cached_property
    def few(self) -> "Rows | None":
        """A subset whose sums cost next to nothing, if there is one."""
        return None

    def on_columns(self, columns: Array) -> "Rows":
        """The same rows, with only those columns of X."""
        rows = self.mapped(partial(_only_columns, columns))
        rows.n_features, rows.n_stored = len(columns), len(columns) * self.n_rows
        return rows

    def complete_factors(self) -> list[Array]:
        """As `Matrix.complete_factors`."""
        return []

    def used_columns(self) -> Array:
        """A mask that is False where a column is known, without a pass, to be empty."""
        return np.ones(self.n_features, dtype=bool)

    @abstractmethod
    def shifted(self, origin: Array) -> "Rows":
        """The same rows with `origin` subtracted from X."""

    @abstractmethod
    def centering_offset(self) -> Array:
        """A shift that brings far-off columns near zero."""

    def require_finite(self, *sums: Any) -> None:
        """Explain sums that are not finite; this spares X a pass of its own."""
        if all(np.isfinite(total).all() for total in sums):
            return
        self.sum_in_place(_check_finite)  # Such a sum may read weightless rows too.
        raise ValueError(
            "Sums over the data overflow float64. Divide the largest columns, "
            "targets or weights by a constant."
        )


class CheckedRows(ABC):
    """Rows with their classes, which a wrapper hands to a classifier in place of X."""

    @abstractmethod
    def for_fit(
        self, estimator: Any, class_weight: Any, live_only: bool, reset: bool
    ) -> tuple[Rows, Any]:
        """What `classification_rows` returns."""


def is_distributed(X: Any) -> bool:
    """Whether X is on Dask, or is a wrapper's stand-in for its rows."""
    return is_dask(X) or isinstance(X, CheckedRows)


def _spread_share(share: float, block: Block) -> Block:
    return block.take(spread_indices(len(block.y), ceil(share * len(block.y))))


def _only_columns(columns: Array, block: Block) -> Block:
    return replace(block, X=block.X.columns(columns)) if block.X.shape[1] else block


def _check_finite(block: Block, origin: Array) -> int:
    require_finite_X(block.X.values)
    return 0


def require_finite_X(X: ArrayOrCSR) -> None:
    X = X.numbers if isinstance(X, Table) else X
    try:
        assert_all_finite(X, input_name="X")
    except ValueError as error:
        raise ValueError(
            f"{error} Drop those rows, or fill the values in with "
            "sklearn.impute.SimpleImputer."
        ) from None
