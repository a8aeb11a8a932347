"""The weighted standard deviations of the columns, from one pass over the rows."""

import numpy as np

from .arrays import ROUNDING, Array
from .rows import Block, Rows

# A variance below this share of the mean square is the rounding of their difference.
_CANCELLED = 1e-13


def column_scales(
    rows: Rows, is_scaled: Array, earlier: tuple[float, Array, Array] | None = None
) -> Array:
    """1 for a column that is constant, as in `StandardScaler`, or is not to be scaled.

    `earlier` has the total weight, the means and the variations of further rows.
    """
    origin = rows.centering_offset()
    sums, squares = rows.shifted(origin).sum(Block.sums_and_squares)
    rows.require_finite(sums, squares)
    count, mean = sums[-1], sums[:-1] / sums[-1]
    variation = squares - count * mean**2
    variation[variation <= _CANCELLED * squares] = 0.0
    mean += origin
    if earlier is not None:
        n_before, mean_before, variation_before = earlier
        between = count * n_before / (count + n_before) * (mean - mean_before) ** 2
        count, variation = count + n_before, variation + variation_before + between
    deviation = np.sqrt(variation / count)
    return np.where(is_scaled & (deviation > ROUNDING * np.abs(mean)), deviation, 1.0)
