"""Which columns were rounded to float32 before they came.

The values tell, and the dtype does not: joining a float32 spline basis to other
columns makes it float64, and gives it no more digits.
"""

from functools import partial

import numpy as np

from .arrays import Array
from .rows import Block, Rows, spread_indices

_ROWS_PER_BLOCK = 256


def float32_columns(rows: Rows, origin: Array) -> Array:
    """A mask, for rows from which `origin` was subtracted. Whole numbers are exact."""
    n_finer, n_fractional = rows.sum(partial(_count_by_precision, origin))
    return (n_finer == 0) & (n_fractional > 0)


def _count_by_precision(origin: Array, block: Block) -> tuple[Array, Array]:
    sample = block.X.rows(spread_indices(len(block.y), _ROWS_PER_BLOCK))
    values = sample.to_dense() + origin
    is_finer, is_fractional = values != values.astype(np.float32), values % 1 != 0
    return is_finer.sum(axis=0), is_fractional.sum(axis=0)
