"""A loss and its gradient in one pass over a dense X, which is read where it lies.

A tile of rows gives its scores, then their slopes, and then its part of the gradient
while it is still in the processor's cache.
"""

import numpy as np

from cython cimport floating

from .glm_losses cimport (
    LOGISTIC,
    Formula,
    Term,
    fenchel_gap_of_rows,
    formula_named,
    logistic_curvatures,
    scores_to_slopes,
)
from .tile_products cimport Tile, add_product, tile_of


cdef enum:
    LEAST_ROWS = 16  # A tile has at least so many rows,
    MOST_ROWS = 4096  # and at most so many.
    # A row-major tile fits in the second-level cache. A column-major one is always as
    # tall as can be, since memory is slow to deliver short runs of a column.
    ROW_MAJOR_BYTES = 1 << 18


def loss_and_gradient(
    str name,
    double parameter,
    const floating[:, :] X,
    const double[::1] origin,
    const double[::1] beta,
    const double[::1] y,
    const double[::1] weight,
    const double[::1] offset,
):
    """Σ_i weight_i loss(z_i, y_i) and its gradient in β, whose last entry is b.

    The scores are z = (X − origin) w + b + offset, and `offset` may be None. All arrays
    must be aligned, and X contiguous along its rows or along its columns.
    """
    cdef Formula formula = formula_named(name)
    cdef Py_ssize_t n_rows = X.shape[0], n_columns = X.shape[1], size = sizeof(floating)
    cdef bint has_offset = offset is not None
    cdef Tile tile = tile_of(X, origin)
    if beta.shape[0] != n_columns + 1:
        raise ValueError("The coefficients must match the columns of X.")
    if not y.shape[0] == weight.shape[0] == n_rows or (
        has_offset and offset.shape[0] != n_rows
    ):
        raise ValueError("The targets, weights and offsets must match the rows of X.")

    cdef Py_ssize_t height = MOST_ROWS, first = 0, n, i
    if tile.is_row_major:
        height = ROW_MAJOR_BYTES // (size * (n_columns + 1)) // LEAST_ROWS * LEAST_ROWS
        height = min(max(height, LEAST_ROWS), MOST_ROWS)

    result = np.zeros(n_columns + 1)
    cdef double[::1] gradient = result
    cdef double z[MOST_ROWS]  # a tile's scores, and then their weighted slopes
    cdef double h[MOST_ROWS]
    cdef Term total = Term(0, 0)
    cdef bint has_weights = False  # Cold fits and paths start with none.
    with nogil:
        for i in range(n_columns):
            has_weights |= beta[i] != 0
        while first < n_rows:
            n = min(height, n_rows - first)
            tile.start = <const char *> &X[first, 0]
            if tile.is_row_major:
                tile.n_lines = n
            else:
                tile.length = n
            for i in range(n):
                z[i] = beta[n_columns] + (offset[first + i] if has_offset else 0)
            if has_weights:
                add_product(&tile, False, &beta[0], z)
            scores_to_slopes(
                formula, parameter, n, &y[first], &weight[first], z, h, &total
            )
            add_product(&tile, True, z, &gradient[0])
            first += n
    gradient[n_columns] = total.slope
    return total.loss, result


def loss_and_slopes(
    str name,
    double parameter,
    double[::1] z,
    const double[::1] y,
    const double[::1] weight,
):
    """Σ_i weight_i loss(z_i, y_i). Its gradient in z overwrites the scores z."""
    cdef Formula formula = formula_named(name)
    cdef Py_ssize_t n_rows = z.shape[0], first = 0, n
    if not y.shape[0] == weight.shape[0] == n_rows:
        raise ValueError("The targets and weights must match the scores.")
    cdef double h[MOST_ROWS]
    cdef Term total = Term(0, 0)
    with nogil:
        while first < n_rows:
            n = min(<Py_ssize_t> MOST_ROWS, n_rows - first)
            scores_to_slopes(
                formula, parameter, n, &y[first], &weight[first], &z[first], h, &total
            )
            first += n
    return total.loss


def logistic_curvature(
    const double[::1] z, const double[::1] y, const double[::1] weight, double floor
):
    """weight × p (1 − p), with p (1 − p) at least `floor` in a misclassified row."""
    cdef Py_ssize_t n = z.shape[0]
    if not y.shape[0] == weight.shape[0] == n:
        raise ValueError("The targets and weights must match the scores.")
    result = np.empty(n)
    cdef double[::1] h = result
    if n:
        with nogil:
            logistic_curvatures(n, &z[0], &y[0], &weight[0], floor, &h[0])
    return result


def logistic_gap(
    const double[::1] z,
    const double[::1] weight,
    const double[::1] h,
    const double[::1] change,
    double most,
):
    """At most Σ change² / h. It is infinite if a slope's change may take more than the
    share `most` off the chance of either class."""
    cdef Py_ssize_t n = z.shape[0]
    cdef double total = 0
    if not weight.shape[0] == h.shape[0] == change.shape[0] == n:
        raise ValueError("The weights, curvatures and changes must match the scores.")
    if n:
        with nogil:
            fenchel_gap_of_rows(
                LOGISTIC, n, &z[0], &weight[0], &h[0], &change[0], most, &total
            )
    return total
