"""Operations on a dense, aligned X that NumPy does slowly, or only by a copy."""

import numpy as np

from cython cimport floating

from .tile_products cimport Tile, add_product, tile_of


cdef extern from "compiler.h" nogil:
    void PREFETCH(const void *)


cdef extern from "few_scores.h" nogil:
    void four_by_three(Py_ssize_t, const double **, const double **, double *)


cdef enum:
    ROWS_AHEAD = 4  # The processor cannot foresee scattered rows, and must be told.
    ENTRIES_PER_FETCH = 8  # A line of the cache holds this many in float64.


def take_rows(const floating[:, :] X, const Py_ssize_t[::1] rows):
    """X[rows], read and stored in the order of X. No index may be negative."""
    cdef Py_ssize_t n_rows = rows.shape[0], n_columns = X.shape[1], i, j, later
    for i in range(n_rows):
        if not 0 <= rows[i] < X.shape[0]:
            raise IndexError(f"The row {rows[i]} is not among those of X.")
    cdef bint is_row_major = X.strides[1] == sizeof(floating)
    dtype = np.float32 if floating is float else np.float64
    result = np.empty((n_rows, n_columns), dtype, "C" if is_row_major else "F")
    cdef floating[:, ::1] lines = result if is_row_major else result.T
    cdef Py_ssize_t n_fetches = (n_columns + ENTRIES_PER_FETCH - 1) // ENTRIES_PER_FETCH
    cdef const floating *row
    with nogil:
        if is_row_major:
            for i in range(n_rows):
                later = rows[min(i + ROWS_AHEAD, n_rows - 1)]
                for j in range(n_fetches):
                    PREFETCH(&X[later, j * ENTRIES_PER_FETCH])
                row = &X[rows[i], 0]
                for j in range(n_columns):
                    lines[i, j] = row[j]
        else:
            for j in range(n_columns):
                later = min(j + 1, n_columns - 1)
                for i in range(n_rows):
                    PREFETCH(&X[rows[i], later])
                    lines[j, i] = X[rows[i], j]
    return result


def take_columns(const floating[:, :] X, const Py_ssize_t[::1] columns):
    """X[:, columns] of a row-major X, in that order. No index may be negative."""
    cdef Py_ssize_t n_rows = X.shape[0], n_columns = columns.shape[0], i, j, later
    for j in range(n_columns):
        if not 0 <= columns[j] < X.shape[1]:
            raise IndexError(f"The column {columns[j]} is not among those of X.")
    dtype = np.float32 if floating is float else np.float64
    result = np.empty((n_rows, n_columns), dtype)
    cdef floating[:, ::1] lines = result
    with nogil:
        for i in range(n_rows):
            later = min(i + ROWS_AHEAD, n_rows - 1)
            for j in range(n_columns):
                PREFETCH(&X[later, columns[j]])
                lines[i, j] = X[i, columns[j]]
    return result


def few_scores(const double[:, ::1] X, const double[:, ::1] W):
    """W @ X.T, for a W of one to three rows."""
    cdef Py_ssize_t n_rows = X.shape[0], quarter = (n_rows + 3) // 4, i, m, k
    if not (1 <= W.shape[0] <= 3 and W.shape[1] == X.shape[1]):
        raise ValueError("W must have one to three rows, and the columns of X.")
    result = np.empty((W.shape[0], n_rows))
    cdef double[:, ::1] Z = result
    cdef const double *rows[4]
    cdef const double *vectors[3]
    cdef double out[12]
    with nogil:
        # Past the end of either matrix, its last row stands in.
        for k in range(3):
            vectors[k] = &W[min(k, W.shape[0] - 1), 0]
        for i in range(quarter):
            for m in range(4):
                rows[m] = &X[min(i + m * quarter, n_rows - 1), 0]
            four_by_three(X.shape[1], rows, vectors, out)
            for m in range(4):
                for k in range(W.shape[0]):
                    Z[k, min(i + m * quarter, n_rows - 1)] = out[3 * m + k]
    return result


def squares_times(const floating[:, :] X, const double[::1] v):
    """(X * X) @ v, for an X that is contiguous along its rows or its columns."""
    if v.shape[0] != X.shape[1]:
        raise ValueError("The vector must match the columns of X.")
    cdef const double[::1] origin = np.zeros(X.shape[1])
    cdef Tile tile = tile_of(X, origin)
    tile.is_squared = True
    result = np.zeros(X.shape[0])
    cdef double[::1] out = result
    with nogil:
        add_product(&tile, False, &v[0], &out[0])
    return result
