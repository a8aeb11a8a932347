"""The rows of ordered classes, restated so that each has a single score.

Class k lies between the cuts k − 1 and k, and cut k has the score w·x + b_k. So a row
of X becomes one row for each cut beside its class: x, and a 1 in a column for that cut.
The two scores are coupled through the width b_{k−1} − b_k of the class, which gets a
row too. The Hessian is then X̂ᵀWX̂ for a diagonal W, as that of any GLM is.

X itself is never copied. The b_k take the place of the intercept, which is not fitted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Array, ArrayOrCSR
from .matrix import Matrix
from .rows import Block, Pieces, Rows, Sum
from .sparse_matrix import SparseMatrix


class Sections(NamedTuple):
    """Where a restated block has the rows of each kind, which come in this order."""

    of_lowest: slice  # The lowest class has only a cut above it.
    above: slice  # These are the cuts above the rows of the middle classes.
    below: slice  # These are the cuts below the same rows.
    of_highest: slice
    widths: slice  # There is one for each middle class that the block has.


# A restated row's y holds both its class and its kind, as _N_KINDS · class + kind.
_N_KINDS = len(Sections._fields)
FIRST_BELOW = Sections._fields.index("below")  # Earlier kinds are cuts above a class.


def sections(y: Array) -> Sections:
    edges = np.append(0, np.bincount(kinds(y), minlength=_N_KINDS).cumsum()).tolist()
    return Sections(*map(slice, edges[:-1], edges[1:]))


def kinds(y: Array) -> Array:
    """Each restated row's index into `Sections`."""
    return y % _N_KINDS


def classes(y: Array) -> Array:
    """Each restated row's class."""
    return y // _N_KINDS


def at_cuts(n_classes: int, block: Block) -> Block:
    """The restated block, for one whose y is each row's rank among the classes."""
    y, n_rows = block.y, len(block.y)
    lowest, highest = np.flatnonzero(y == 0), np.flatnonzero(y == n_classes - 1)
    middle = np.flatnonzero((y > 0) & (y < n_classes - 1))
    totals = np.bincount(y[middle], block.weight[middle], n_classes)
    with_width = np.flatnonzero(totals)
    parts = [lowest, middle, middle, highest]
    source = np.concatenate(parts)
    kind = np.arange(_N_KINDS).repeat([*map(len, parts), len(with_width)])
    own = np.append(y[source], with_width)
    cut = own[: len(source)] - (kind[: len(source)] >= FIRST_BELOW)
    n_widths, n_cuts = len(with_width), len(source)
    cuts = sparse.csr_array(
        (
            np.append(np.ones(n_cuts), np.tile([1.0, -1.0], n_widths)),
            np.append(cut, np.column_stack([with_width - 1, with_width])),
            np.append(np.arange(n_cuts), n_cuts + 2 * np.arange(n_widths + 1)),
        ),
        (len(own), n_classes - 1),
    )
    X = CutMatrix(Cuts.of(block.X, np.append(source, np.full(n_widths, n_rows)), cuts))
    weight = np.append(block.weight[source], totals[with_width])
    return Block(X, _N_KINDS * own + kind, weight)


@dataclass(frozen=True)
class Cuts:
    """The values of a `CutMatrix`: rows of X by reference, beside columns of cuts."""

    X: Matrix
    source: Array  # For each row, its row of X; one past the last for a row of zeros.
    cuts: ArrayOrCSR  # These are the columns of the cuts.
    is_cut: Array  # For each column, whether it is one of those.

    @classmethod
    def of(cls, X: Matrix, source: Array, cuts: ArrayOrCSR) -> "Cuts":
        return cls(X, source, cuts, np.arange(X.shape[1] + cuts.shape[1]) >= X.shape[1])


class CutMatrix(Matrix):
    """The restated rows as a matrix, whose products with X are taken once for a row."""

    is_sparse = True

    def __init__(self, values: Cuts):
        self._parts = values
        self._of_X, self._of_cuts = map(np.flatnonzero, (~values.is_cut, values.is_cut))
        self.shape = len(values.source), len(values.is_cut)
        self.n_stored = values.X.n_stored + values.cuts.nnz

    @staticmethod
    def suits(values: ArrayOrCSR) -> bool:
        return False

    def scores(self, beta: Array) -> Array:
        own, zero = self._parts, np.zeros((1, beta.shape[1]))
        of_X = np.vstack([own.X.scores(np.vstack([beta[self._of_X], zero])), zero])
        return of_X.take(own.source, 0) + own.cuts @ beta[self._of_cuts] + beta[-1]

    def by_source(self, R: ArrayOrCSR) -> ArrayOrCSR:
        """For each row of X, the sum of R over the rows that come from it."""
        return self._sums @ R

    @cached_property
    def _sums(self) -> ArrayOrCSR:
        source, n_rows = self._parts.source, self._parts.X.shape[0]
        has_source = source < n_rows
        ends, ones = np.append(0, has_source.cumsum()), np.ones(has_source.sum())
        return sparse.csc_array((ones, source[has_source], ends), (n_rows, len(source)))

    def transposed_product(self, R: Array) -> Array:
        own, product = self._parts, np.empty((self.shape[1] + 1, R.shape[1]))
        product[self._of_X] = own.X.transposed_product(self.by_source(R))[:-1]
        product[self._of_cuts], product[-1] = own.cuts.T @ R, R.sum(axis=0)
        return product

    def gram(self, weight: Array) -> Array:
        own, of_X, of_cuts = self._parts, self._of_X, self._of_cuts
        gram = np.empty((self.shape[1] + 1,) * 2)
        with_ones = np.append(of_X, -1)
        gram[np.ix_(with_ones, with_ones)] = own.X.gram(self.by_source(weight))
        if len(of_cuts):
            data = own.cuts.data * weight.repeat(np.diff(own.cuts.indptr))
            weighted = sparse.csr_array(
                (data, own.cuts.indices, own.cuts.indptr), own.cuts.shape
            )
            across = own.X.transposed_product(self.by_source(weighted).toarray())
            across[-1] = weight @ own.cuts
            gram[np.ix_(with_ones, of_cuts)] = across
            gram[np.ix_(of_cuts, with_ones)] = across.T
            gram[np.ix_(of_cuts, of_cuts)] = (own.cuts.T @ weighted).toarray()
        gram[-1, -1] = weight.sum()
        return gram

    def rows(self, which: slice | Array) -> "CutMatrix":
        own = self._parts
        used, source = np.unique(own.source[which], return_inverse=True)
        X = own.X.rows(used[used < own.X.shape[0]])
        return CutMatrix(Cuts(X, source, own.cuts[which], own.is_cut))

    def columns(self, which: Array) -> "CutMatrix":
        own, is_cut = self._parts, self._parts.is_cut[which]
        X = own.X.columns(np.searchsorted(self._of_X, which[~is_cut]))
        cuts = own.cuts[:, np.searchsorted(self._of_cuts, which[is_cut])]
        return CutMatrix(Cuts(X, own.source, cuts, is_cut))

    def plain(self) -> SparseMatrix:
        own = self._parts
        X = self._sums.T @ sparse.csr_array(own.X.values)
        order = np.append(self._of_X, self._of_cuts).argsort()
        return SparseMatrix(
            sparse.hstack([X, own.cuts], "csr")[:, order].sorted_indices()
        )

    def centering_offset(self) -> Array:
        return np.zeros(self.shape[1])

    def mapped(self, function: np.ufunc) -> "CutMatrix":
        own = self._parts
        cuts = SparseMatrix(own.cuts).mapped(function).values
        return CutMatrix(replace(own, X=own.X.mapped(function), cuts=cuts))


class ThresholdRows(Rows):
    """Rows whose blocks are restated by `at_cuts`, in memory or on Dask.

    Samples and subsets are drawn from the `given` rows, so that the two cuts of a row
    stay together.
    """

    def __init__(
        self,
        given: Rows,
        n_classes: int,
        cuts: Array | None = None,
        steps: tuple[Callable[[Block], Block], ...] = (),
    ):
        """`cuts` lists the cuts that keep their columns; by default all do.

        `steps` are applied in turn to each block, once it has been restated.
        """
        self.given, self.n_classes, self.steps = given, n_classes, steps
        self.cuts = np.arange(n_classes - 1) if cuts is None else cuts
        self.n_rows, self.is_sparse = given.n_rows, given.is_sparse
        self.n_features = given.n_features + len(self.cuts)
        self.n_stored = given.n_stored + 2 * given.n_rows
        self.keeps_blocks = given.keeps_blocks

    @cached_property
    def _restated(self) -> Rows:
        return self.given.mapped(
            partial(_restate, self.n_classes, self.cuts, self.steps)
        )

    def _of(self, given: Rows) -> "ThresholdRows":
        return ThresholdRows(given, self.n_classes, self.cuts, self.steps)

    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        return self._restated.sum(function)

    def sum_in_place(self, function: Callable[[Block, Array], Sum]) -> Sum:
        return self._restated.sum_in_place(function)

    def sum_targets(self, function: Callable[[Block], Sum]) -> Sum:
        return self._restated.sum_targets(function)

    def keep(self, function: Callable[[Block], Any]) -> Pieces:
        return self._restated.keep(function)

    def mapped(self, function: Callable[[Block], Block]) -> "ThresholdRows":
        steps = (*self.steps, function)
        return ThresholdRows(self.given, self.n_classes, self.cuts, steps)

    def sample(self, n_rows: int) -> "ThresholdRows":
        return self._of(self.given.sample(n_rows))

    def subset(self, share: float) -> "ThresholdRows":
        return self if share >= 1 else self._of(self.given.subset(share))

    def on_columns(self, columns: Array) -> "ThresholdRows":
        """The columns of X must come before those of the cuts."""
        width = self.given.n_features
        given = self.given.on_columns(columns[columns < width])
        cuts = self.cuts[columns[columns >= width] - width]
        return ThresholdRows(given, self.n_classes, cuts, self.steps)

    def used_columns(self) -> Array:
        return np.append(self.given.used_columns(), np.ones(len(self.cuts), bool))

    def shifted(self, origin: Array) -> "ThresholdRows":
        return self._of(self.given.shifted(origin[: self.given.n_features]))

    def centering_offset(self) -> Array:
        return np.append(self.given.centering_offset(), np.zeros(len(self.cuts)))

    def require_finite(self, *sums: Any) -> None:
        self.given.require_finite(*sums)


def _restate(
    n_classes: int,
    cuts: Array,
    steps: tuple[Callable[[Block], Block], ...],
    block: Block,
) -> Block:
    width, block = block.X.shape[1], at_cuts(n_classes, block)
    if len(cuts) < n_classes - 1:
        columns = np.append(np.arange(width), width + cuts)
        block = replace(block, X=block.X.columns(columns))
    for step in steps:
        block = step(block)
    return block
