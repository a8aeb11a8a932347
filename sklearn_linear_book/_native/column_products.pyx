"""Products with some columns of X, which are read where they are stored.

`columns` is (values, rows, starts, ends). Column j has the values from `starts[j]` up
to `ends[j]`, on the rows at the same places of `rows`. Those must rise. Dense columns
have None in their place.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t

from .columns cimport (
    add_double,
    add_rows,
    dot_double,
    dot_float,
    scale_column,
)

import numpy as np


cdef struct Column:
    Py_ssize_t n
    const double *values
    const int32_t *rows


cdef class _Columns:
    cdef const double[::1] values
    cdef const int32_t[::1] rows
    cdef const Py_ssize_t[::1] starts, ends
    cdef Py_ssize_t size
    cdef bint is_sparse

    def __init__(self, tuple columns):
        self.values, self.rows, self.starts, self.ends = columns
        self.size, self.is_sparse = self.starts.shape[0], columns[1] is not None

    cdef inline Column at(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t start = self.starts[j]
        cdef Column column
        column.n, column.values = self.ends[j] - start, &self.values[start]
        column.rows = &self.rows[start] if self.is_sparse else NULL
        return column


cdef inline const int32_t *_gaps(Column x, Py_ssize_t n_rows) noexcept nogil:
    """The column's rows; NULL if it has all, so that it takes the quicker loops."""
    return x.rows if x.n < n_rows else NULL


def add_scores(tuple columns, const double[:, :] W, double[:, ::1] Z):
    """Z += (XW)ᵀ. A weight of zero costs nothing."""
    cdef _Columns X = _Columns(columns)
    cdef Column x
    cdef Py_ssize_t j, k
    with nogil:
        for j in range(X.size):
            x = X.at(j)
            for k in range(W.shape[1]):
                if W[j, k] != 0:
                    add_double(x.n, W[j, k], x.values, _gaps(x, Z.shape[1]), &Z[k, 0])


def add_transposed(tuple columns, const double[:, ::1] R, double[:, ::1] out):
    """out += XᵀR. For dense columns, R must have one column."""
    cdef _Columns X = _Columns(columns)
    cdef Column x
    cdef Py_ssize_t j
    with nogil:
        for j in range(X.size):
            x = X.at(j)
            if R.shape[1] == 1:
                out[j, 0] += dot_double(x.n, x.values, _gaps(x, R.shape[0]), &R[0, 0])
            else:
                add_rows(x.n, x.values, x.rows, R.shape[1], &R[0, 0], &out[j, 0])


def fill_sparse_gram(
    tuple columns,
    const Py_ssize_t[::1] classes,
    const double[:, ::1] weight,
    const double[:, ::1] p,
    const Py_ssize_t[::1] order,
    Py_ssize_t first,
    double[:, ::1] H,
):
    """H[j, m] = Σ_i x_ij x_im weight[k, i] (δ_kl − p[l, i]), for the classes k and l.

    `p` is None for one score. Each column of `order`, from `first` on, is spread out
    and meets those before it. So it is quickest to have the short ones first.
    """
    cdef _Columns X = _Columns(columns)
    cdef double[::1] spread = np.zeros(weight.shape[1])
    cdef bint has_classes = p is not None
    cdef Column x, other
    cdef Py_ssize_t rank, before, j, m, i, row
    cdef double total, same
    with nogil:
        for rank in range(first, order.shape[0]):
            j = order[rank]
            x = X.at(j)
            for i in range(x.n):
                spread[x.rows[i]] = weight[classes[j], x.rows[i]] * x.values[i]
            for before in range(rank + 1):
                m = order[before]
                other = X.at(m)
                if has_classes:
                    total, same = 0, classes[j] == classes[m]
                    for i in range(other.n):
                        row = other.rows[i]
                        total += (
                            other.values[i] * spread[row] * (same - p[classes[m], row])
                        )
                else:
                    total = dot_double(
                        other.n, other.values, _gaps(other, spread.shape[0]), &spread[0]
                    )
                H[j, m] = H[m, j] = total
            for i in range(x.n):
                spread[x.rows[i]] = 0


def scaled_copy(
    tuple columns,
    const Py_ssize_t[::1] classes,
    const double[:, ::1] factor,
    const double[:, ::1] second_factor,
):
    """Each column times the `factor` of its class, in float32.

    Returns those values; the same for `second_factor`, unless that is None; their rows,
    of which a sparse column drops those with a factor of zero; the edges between the
    columns; each one's squares less its second squares; and each one's largest |x|,
    which is left at zero if they are dense.
    """
    cdef _Columns X = _Columns(columns)
    cdef bint has_second = second_factor is not None
    size = np.sum(np.subtract(X.ends, X.starts)) + 1
    result = (
        np.empty(size, np.float32),
        np.empty(size, np.float32) if has_second else None,
        np.empty(size, np.int32) if X.is_sparse else None,
        np.zeros(X.size + 1, np.intp),
        np.empty(X.size),
        np.zeros(X.size),
    )
    cdef float[::1] a, b
    cdef int32_t[::1] rows
    cdef Py_ssize_t[::1] edges
    cdef double[::1] squares, largest
    a, b, rows, edges, squares, largest = result
    cdef Column x
    cdef Py_ssize_t j, k, i, start, end = 0
    cdef double f, top
    with nogil:
        for j in range(X.size):
            x, k, start, top = X.at(j), classes[j], end, 0
            if X.is_sparse:
                for i in range(x.n):
                    f, top = factor[k, x.rows[i]], max(top, fabs(x.values[i]))
                    a[end], rows[end] = <float> (x.values[i] * f), x.rows[i]
                    if has_second:
                        b[end] = <float> (x.values[i] * second_factor[k, x.rows[i]])
                    end += f != 0
            else:
                scale_column(x.n, x.values, &factor[k, 0], &a[start])
                if has_second:
                    scale_column(x.n, x.values, &second_factor[k, 0], &b[start])
                end += x.n
            edges[j + 1], largest[j] = end, top
            squares[j] = dot_float(end - start, &a[start], NULL, &a[start])
            if has_second:  # The margin covers what the difference loses to rounding.
                squares[j] *= 1 + 1e-6
                squares[j] -= dot_float(end - start, &b[start], NULL, &b[start])
    return result
