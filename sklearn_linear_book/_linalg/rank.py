"""When columns count as dependent. Fits and tables of coefficients share this rule.

Scale each column to unit length. A combination v of the columns counts as zero if
‖Xv‖ ≤ ‖rounding · v‖, that is, if rounding errors in the columns can account for it.
"""

import numpy as np
from scipy.linalg import qr

from .._data.arrays import Array

# A factorisation leaves errors of up to about 1e-14 of a column's length. Real columns
# come near that, because they repeat their values, so that the errors do not cancel.
_ARITHMETIC = 1e-13
# The data were rounded before the fit, perhaps to the 15 digits of a text file.
_STORAGE = 16 * np.finfo(np.float64).eps
_FLOAT32_STORAGE = 4 * np.finfo(np.float32).eps
# Far from zero, float32 has few digits left for a column's spread. Columns that differ
# by more than this are still told apart, since their values may well be exact.
_MOST_FLOAT32_ROUNDING = 1e-5

# XᵀX holds squared lengths, and so has only half the digits of X. Once it is scaled to
# a unit diagonal, an eigenvalue below this cannot be told from zero without the rows.
GRAM_ROUNDING = 1e-11


def column_rounding(coarseness: Array, is_float32: Array | bool = False) -> Array:
    """How uncertain each column is, as a share of its length.

    `coarseness` is the size of a column's values over that length. It is large for a
    column such as a timestamp, which was rounded far from zero and then centred.
    """
    of_float32 = np.minimum(_FLOAT32_STORAGE * coarseness, _MOST_FLOAT32_ROUNDING)
    return _ARITHMETIC + _STORAGE * coarseness + of_float32 * is_float32


def last_involved(null: Array, uncertainty: Array, order: Array) -> Array:
    """The columns that the earlier ones in `order` span: one for each null vector.

    `null` has orthonormal columns, and its row j is known up to `uncertainty[j]`.
    """
    null, dependent = null.copy(), []
    for j in order[::-1]:
        if (length := np.linalg.norm(null[j])) > uncertainty[j]:
            # Keep only the null vectors that do not involve this column.
            axis = null[j] / length
            null -= np.outer(null @ axis, axis)
            dependent.append(j)
    return np.array(dependent[::-1], dtype=np.intp)


def unscale_null_space(basis: Array, scale: Array) -> Array:
    """Take a null space of equilibrated columns back to the columns' own units."""
    # Rounding in a column that is not involved would be magnified by its scale.
    involved = np.linalg.norm(basis, axis=1) > 1e-7
    basis = basis * (involved / scale)[:, None]
    # With the longest rows first, QR is accurate in each row, however small.
    order = np.argsort(-np.linalg.norm(basis, axis=1))
    basis[order] = qr(basis[order], mode="economic", pivoting=True)[0]
    return basis
