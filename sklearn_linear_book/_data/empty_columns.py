"""When a fit leaves out the columns that a `Matrix` knows to be empty."""

import numpy as np

from .._runtime.fast_paths import FastPath
from .arrays import Array


def columns_worth_keeping(is_used: Array) -> Array | None:
    """The used columns; None if so few are empty that a copy of X would not pay."""
    columns = np.flatnonzero(is_used)
    pays = 0 < len(columns) <= len(is_used) / 2
    return columns if pays and FastPath.EMPTY_COLUMNS.is_on else None
