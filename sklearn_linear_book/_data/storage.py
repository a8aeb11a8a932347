"""Which kind of `Matrix` holds an array."""

import numpy as np

from .arrays import ArrayOrCSR
from .dense_matrix import DenseMatrix
from .matrix import Matrix
from .sparse_matrix import SparseMatrix
from .table_matrix import TableMatrix

# The first that suits an array holds it.
MATRICES: list[type[Matrix]] = [TableMatrix, SparseMatrix, DenseMatrix]


def as_matrix(values: ArrayOrCSR) -> Matrix:
    """Hold a two-dimensional array that has passed the checks of input."""
    return next(kind for kind in MATRICES if kind.suits(values))(values)


def no_columns(n_rows: int) -> Matrix:
    """The X of a block that holds only targets."""
    return DenseMatrix(np.empty((n_rows, 0)))
