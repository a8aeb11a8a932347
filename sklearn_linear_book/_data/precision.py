"""Which columns were rounded to float32 before they came.

The values tell, and the dtype does not: joining a float32 spline basis to other
columns makes it float64, and gives it no more digits.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

import numpy as np

from .arrays import Array
from .matrix import Matrix
from .rows import Block, Rows, spread_indices

_ROWS_PER_BLOCK = 256  # So many rows of each block are looked at.


def float32_columns(
    rows: Rows, origin: Array, X_of: Callable[[Block], Matrix] = attrgetter("X")
) -> Array:
    """A mask of the columns of `X_of(block)`, from which `origin` was subtracted.

    Whole numbers are taken to be exact.
    """
    n_finer, n_fractional = rows.sum(partial(_count_by_precision, X_of, origin))
    return (n_finer == 0) & (n_fractional > 0)


def _count_by_precision(
    X_of: Callable[[Block], Matrix], origin: Array, block: Block
) -> tuple[Array, Array]:
    X = X_of(block)
    values = X.rows(spread_indices(X.shape[0], _ROWS_PER_BLOCK)).to_dense() + origin
    is_finer, is_fractional = values != values.astype(np.float32), values % 1 != 0
    return is_finer.sum(axis=0), is_fractional.sum(axis=0)
