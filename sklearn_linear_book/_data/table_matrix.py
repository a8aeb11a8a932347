"""X as a table: its numbers, and for each factor the level of each row.

A level stands for a column of zeros and ones, which is never stored. A score is then a
sum of look-ups, and the Gram matrix a few weighted cross-tabulations.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._native import level_sums
from .arrays import Array, ArrayOrCSR, aligned, batches, float64_vector
from .dense_matrix import DenseMatrix
from .matrix import Matrix
from .sparse_matrix import GRAM_ROWS, SparseMatrix


@dataclass(frozen=True)
class Table:
    numbers: Array  # They are float64, and quickest to read in F order.
    # For each row and factor, this is the column of X that holds its 1, counted from
    # 1. It is 0 if no column does. The codes are int32, and in C order.
    codes: Array
    factor_of: Array  # For each column of X, its column of `codes`; −1 for a number.
    is_whole: Array  # For each factor, whether no row has the code 0.

    @property
    def width(self) -> int:
        return len(self.factor_of)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), self.width

    @cached_property
    def places(self) -> Array:
        """The columns of X that `numbers` holds."""
        return np.flatnonzero(self.factor_of < 0)

    def columns(self, which: Array) -> "Table":
        new_codes = np.zeros(self.width + 1, np.int32)
        new_codes[1:][which] = np.arange(1, len(which) + 1)
        factor_of = self.factor_of[which]
        is_level = factor_of >= 0
        numbers = self.numbers[:, np.searchsorted(self.places, which[~is_level])]
        # The factors keep the order of their first columns.
        factors = np.array(list(dict.fromkeys(factor_of[is_level].tolist())), np.intp)
        is_whole = self.is_whole.copy()
        is_whole[self.factor_of[(new_codes[1:] == 0) & (self.factor_of >= 0)]] = False
        new_factors = np.full(len(is_whole) + 1, -1)
        new_factors[factors] = np.arange(len(factors))
        is_same = np.array_equal(factors, np.arange(len(is_whole)))
        codes = new_codes.take(self.codes if is_same else self.codes.take(factors, 1))
        numbers = np.asfortranarray(numbers)
        return Table(numbers, codes, new_factors[factor_of], is_whole[factors])


class TableMatrix(Matrix):
    is_sparse = True

    def __init__(self, values: Table):
        self._table, self._numbers = values, DenseMatrix(values.numbers)
        self._codes = values.codes
        self.shape = values.shape
        self.n_stored = values.numbers.size + values.codes.size

    @staticmethod
    def suits(values: ArrayOrCSR) -> bool:
        return isinstance(values, Table)

    @cached_property
    def _with_ones(self) -> Array:
        """The places in X̂ of the numbers, and of the column of ones."""
        return np.append(self._table.places, self.shape[1])

    def scores(self, beta: Array) -> Array:
        by_code = np.zeros((len(beta), beta.shape[1]), order="F")
        by_code[1:] = beta[:-1]
        z = np.asfortranarray(self._numbers.scores(beta[self._with_ones]))
        level_sums.add_scores(self._codes, by_code, z)
        return z

    def transposed_product(self, R: Array) -> Array:
        R = aligned(R.astype(np.float64, copy=False))
        by_code = np.zeros((self.shape[1] + 2, R.shape[1]), order="F")
        level_sums.add_sums(self._codes, R, by_code)
        product = np.ascontiguousarray(by_code[1:])
        product[self._with_ones] = self._numbers.transposed_product(R)
        return product

    def gram(self, weight: Array) -> Array:
        return self._first_columns_of_gram(weight, self.shape[1])

    @cached_property
    def largest_factor(self) -> Array:
        """The columns of the factor that has the most levels."""
        factor_of = self._table.factor_of
        sizes = np.bincount(factor_of[factor_of >= 0], minlength=1)
        return np.flatnonzero(factor_of == sizes.argmax())

    def gram_beside_largest_factor(self, weight: Array) -> Array:
        """`gram`, without the columns of that factor."""
        order, table = self._with_largest_factor_last
        n_others = self.shape[1] - len(self.largest_factor)
        return table._first_columns_of_gram(weight, n_others)[order.argsort()]

    @cached_property
    def _with_largest_factor_last(self) -> tuple[Array, "TableMatrix"]:
        """The order of the columns of X̂, and the table in that order."""
        is_last = np.isin(np.arange(self.shape[1]), self.largest_factor)
        order = is_last.argsort(kind="stable")
        return np.append(order, len(order)), self.columns(order)

    def _first_columns_of_gram(self, weight: Array, count: int) -> Array:
        """The first `count` columns of `gram`, and then that of the ones.

        The columns that are left out must be the levels of the last factor.
        """
        numbers, places = self._table.numbers, self._with_ones
        weight, side = float64_vector(weight), self.shape[1] + 2
        pairs, sums = np.zeros((side, count + 2)), np.zeros((side, len(places)))
        # A batch has enough rows to repay the adding of its result.
        size = max(GRAM_ROWS, 4 * len(weight) * pairs.size // (self.n_stored + 1))
        for rows in batches(len(weight), size):
            own = np.zeros_like(pairs) if rows.start else pairs, np.zeros_like(sums)
            level_sums.add_cross_tables(
                self._codes[rows], numbers[rows], weight[rows], *own
            )
            sums += own[1]
            if rows.start:
                pairs += own[0]
        gram, sums = pairs[1:, 1:], sums[1:]
        sums[places] = self._numbers.gram(weight)
        gram[:count, :count] += gram[:count, :count].T
        np.fill_diagonal(gram[:count], sums[:count, -1])
        of_numbers = np.append(places[:-1], count)
        gram[:, of_numbers] = sums
        gram[places, :count] = sums[:count].T
        return gram

    def complete_factors(self) -> list[Array]:
        own = self._table
        return [
            np.flatnonzero(own.factor_of == a) for a in np.flatnonzero(own.is_whole)
        ]

    def rows(self, which: slice | Array) -> "TableMatrix":
        own = self._table
        numbers = self._numbers.rows(which).values
        codes = (
            own.codes[which] if isinstance(which, slice) else own.codes.take(which, 0)
        )
        return TableMatrix(Table(numbers, codes, own.factor_of, own.is_whole))

    def columns(self, which: Array) -> "TableMatrix":
        return TableMatrix(self._table.columns(which))

    def plain(self) -> SparseMatrix:
        own = self._table
        places = np.broadcast_to(own.places.astype(np.int32), own.numbers.shape)
        indices = np.hstack([places, own.codes - 1])
        data = np.hstack([own.numbers, own.codes > 0])
        is_stored = data != 0
        ends = np.append(0, np.count_nonzero(is_stored, axis=1).cumsum())
        ends = ends.astype(np.int32 if ends[-1] < 2**31 else np.int64)
        X = sparse.csr_array((data[is_stored], indices[is_stored], ends), self.shape)
        X.sort_indices()
        return SparseMatrix(X)

    def shifted(self, origin: Array) -> Matrix:
        of_numbers = origin[self._table.places]
        if np.count_nonzero(of_numbers) < np.count_nonzero(origin):
            return super().shifted(origin)
        return self._with_numbers(self._numbers.shifted(of_numbers))

    def centering_offset(self) -> Array:
        origin = np.zeros(self.shape[1])
        origin[self._table.places] = self._numbers.centering_offset()
        return origin

    def mapped(self, function: np.ufunc) -> Matrix:
        if function(1.0) != 1:
            return super().mapped(function)
        return self._with_numbers(self._numbers.mapped(function))

    def _with_numbers(self, numbers: DenseMatrix) -> "TableMatrix":
        if numbers is self._numbers:
            return self
        return TableMatrix(replace(self._table, numbers=numbers.values))
