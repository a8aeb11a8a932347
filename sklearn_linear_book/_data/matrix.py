"""What the solvers ask of X, however it is stored.

X̂ stands for X with a last column of ones. That column is never stored. A matrix does
not change: each operation gives a new one, which may share the memory of the old.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, ArrayOrCSR, dense


class Matrix(ABC):
    """A new kind of storage writes the abstract methods.

    The others go through `plain`, and so make a copy. Override those that prove slow.
    """

    shape: tuple[int, int]
    n_stored: int  # The work of a product is taken to be proportional to this.
    dtype: np.dtype[Any] = np.dtype(np.float64)
    is_sparse = False  # Whether `plain` gives a sparse matrix.

    @abstractmethod
    def __init__(self, values: ArrayOrCSR):
        """Hold a checked array, which must not be changed."""

    @staticmethod
    @abstractmethod
    def suits(values: ArrayOrCSR) -> bool:
        """Whether `as_matrix` should hold this array in this kind of matrix.

        The values are floats, whatever the user gave. They may still include NaN or
        infinity, which a fit finds in its sums. So a storage that would lose those must
        not suit them.
        """

    @abstractmethod
    def scores(self, beta: Array) -> Array:
        """X̂β as a new array, for β of shape (n_features + 1, n_outputs)."""

    @abstractmethod
    def transposed_product(self, R: Array) -> Array:
        """X̂ᵀR as a new array, for R of shape (n_rows, n_outputs)."""

    @abstractmethod
    def gram(self, weight: Array) -> Array:
        """X̂ᵀ diag(weight) X̂ as a new dense array. No weight is negative."""

    @abstractmethod
    def rows(self, which: slice | Array) -> "Matrix":
        """The rows in a slice, or at those indices."""

    @abstractmethod
    def columns(self, which: Array) -> "Matrix":
        """The columns at those indices, of which there may be none."""

    @abstractmethod
    def plain(self) -> "Matrix":
        """The same numbers as a `DenseMatrix` or a `SparseMatrix`."""

    @property
    def values(self) -> ArrayOrCSR:
        """The numbers as an ndarray or a CSR array, for code that needs plain rows."""
        return self.plain().values

    def to_dense(self) -> Array:
        return dense(self.values)

    @property
    def in_place(self) -> Array | None:
        """The dense array that a kernel can read, if that is how X is stored."""
        return None

    def astype(self, dtype: DTypeLike) -> "Matrix":
        return self if dtype == self.dtype else self.plain().astype(dtype)

    def shifted(self, origin: Array) -> "Matrix":
        """X − origin. A column that is constant up to rounding becomes exactly zero.

        A sum of shares is such a column, and its rounding would look like a signal.
        """
        return self.plain().shifted(origin) if origin.any() else self

    def centering_offset(self) -> Array:
        """The median of each column that lies far from zero for its spread; else zero.

        Sums of products lose digits on such a column (a timestamp, say) unless it is
        shifted first. A column that is mostly zeros stays as it is.
        """
        return self.plain().centering_offset()

    def mapped(self, function: np.ufunc) -> "Matrix":
        """`function` of each entry. It must take zero to zero, as `np.square` does."""
        return self.plain().mapped(function)

    def scaled_rows(self, factor: Array) -> "Matrix":
        """diag(factor) X."""
        return self.plain().scaled_rows(factor)

    def with_columns(self, more: Array) -> "Matrix":
        """[X more]."""
        return self.plain().with_columns(more)

    def with_ones(self) -> "Matrix":
        """X̂, with its ones stored."""
        return self.with_columns(np.ones((self.shape[0], 1)))

    def cross_products(self, weight: Array | None = None) -> Array:
        """Xᵀ diag(weight) X, which is `gram` without the column of ones."""
        return self.gram(np.ones(self.shape[0]) if weight is None else weight)[:-1, :-1]

    def row_squares(self, weight: Array) -> Array:
        """Σ_j weight_j x_ij² for each row."""
        return self.mapped(np.square).scores(np.append(weight, 0.0)[:, None])[:, 0]

    def column_squares(self, weight: Array) -> Array:
        """Σ_i weight_i x_ij² for each column."""
        return self.mapped(np.square).transposed_product(weight[:, None])[:-1, 0]

    def complete_factors(self) -> list[Array]:
        """Sets of columns that are known to add up to the column of ones."""
        return []

    def used_columns(self) -> Array:
        """A mask that is False where a column is known to be empty."""
        return np.ones(self.shape[1], dtype=bool)


def bordered(cross_products: Array, sums: Array, total: float) -> Array:
    """The Gram matrix of X̂, from XᵀWX, the columns' weighted sums and the weights'."""
    gram = np.empty((len(sums) + 1, len(sums) + 1))
    gram[:-1, :-1] = cross_products
    gram[-1, :-1] = gram[:-1, -1] = sums
    gram[-1, -1] = total
    return gram
