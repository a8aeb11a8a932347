"""When a fit leaves out the columns that a `Matrix` knows to be empty."""

import numpy as np

from .._runtime.fast_paths import FastPath
from .arrays import Array

MOST_USED = 0.5  # If a larger share of the columns is used, all are kept.


def columns_worth_keeping(is_used: Array) -> Array | None:
    """The used columns; None if so few are empty that a copy of X would not pay."""
    columns = np.flatnonzero(is_used)
    pays = 0 < len(columns) <= MOST_USED * len(is_used)
    return columns if pays and FastPath.EMPTY_COLUMNS.is_on else None
