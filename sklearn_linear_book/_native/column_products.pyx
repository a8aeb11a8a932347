"""Products with some columns of X, which are read where they are stored.

`columns` is (values, rows, starts, ends). Column j has the values from `starts[j]` up
to `ends[j]`, on the rows at the same places of `rows`. Those must rise. Dense columns
have None in their place.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from .columns cimport (
    SPREAD,
    add_double,
    add_four,
    add_rows,
    dot_double,
    dot_float,
    dot_four,
    dot_spread,
    scale_column,
)

from math import prod

import numpy as np


@cython.final
cdef class Columns:
    def __init__(self, tuple columns):
        self.values, self.rows, self.starts, self.ends = columns
        self.size, self.is_sparse = self.starts.shape[0], columns[1] is not None

    cdef Column at(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t start = self.starts[j]
        cdef Column column
        column.n, column.values = self.ends[j] - start, &self.values[start]
        column.rows = &self.rows[start] if self.is_sparse else NULL
        return column

    cdef void add_scores(
        self, const double[:] w, Py_ssize_t n_rows, double *z
    ) noexcept nogil:
        """z += Xw. A weight of zero costs nothing."""
        cdef Column x
        cdef const double *waiting[4]  # Full columns wait here, to be added at once.
        cdef double weights[4]
        cdef Py_ssize_t j, n_waiting = 0
        for j in range(self.size):
            if w[j] == 0:
                continue
            x = self.at(j)
            if x.n < n_rows:
                add_double(x.n, w[j], x.values, x.rows, z)
                continue
            waiting[n_waiting], weights[n_waiting] = x.values, w[j]
            n_waiting = (n_waiting + 1) % 4
            if not n_waiting:
                add_four(n_rows, weights, waiting, z)
        for j in range(n_waiting):
            add_double(n_rows, weights[j], waiting[j], NULL, z)

    cdef void add_transposed(
        self, Py_ssize_t n_rows, const double *r, double *out
    ) noexcept nogil:
        """out += Xᵀr"""
        cdef Column x
        cdef const double *four[4]
        cdef double sums[4]
        cdef Py_ssize_t j, k, n_grouped = 0 if self.is_sparse else self.size // 4 * 4
        for j in range(0, n_grouped, 4):
            for k in range(4):
                four[k] = self.at(j + k).values
            dot_four(n_rows, four, r, sums)
            for k in range(4):
                out[j + k] += sums[k]
        for j in range(n_grouped, self.size):
            x = self.at(j)  # A column that has all rows takes the quicker loop.
            out[j] += dot_double(x.n, x.values, x.rows if x.n < n_rows else NULL, r)


def add_scores(tuple columns, const double[:, :] W, double[:, ::1] Z):
    """Z += (XW)ᵀ"""
    cdef Columns X = Columns(columns)
    cdef Py_ssize_t k
    with nogil:
        for k in range(W.shape[1]):
            X.add_scores(W[:, k], Z.shape[1], &Z[k, 0])


def add_transposed(tuple columns, const double[:, ::1] R, double[:, ::1] out):
    """out += XᵀR. For dense columns, R must have one column."""
    cdef Columns X = Columns(columns)
    cdef Column x
    cdef Py_ssize_t j
    with nogil:
        if R.shape[1] == 1:
            X.add_transposed(R.shape[0], &R[0, 0], &out[0, 0])
        else:
            for j in range(X.size):
                x = X.at(j)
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

    `p` is None for one score. The columns of `order`, from `first` on, are spread out a
    few at a time, and meet those before them. So the short ones should come first.
    """
    cdef Columns X = Columns(columns)
    cdef Py_ssize_t n_rows = weight.shape[1]
    cdef double[:, ::1] spread = aligned_zeros((n_rows, SPREAD), np.float64)
    cdef double[::1] times_p = np.empty(n_rows)
    cdef double same[SPREAD]
    cdef double between[SPREAD]
    cdef bint has_classes = p is not None
    cdef Column x
    cdef Py_ssize_t before, j, m, i, k, n
    memset(between, 0, sizeof(between))
    with nogil:
        while first < order.shape[0]:
            n = min(<Py_ssize_t> SPREAD, order.shape[0] - first)
            for k in range(n):
                j = order[first + k]
                x = X.at(j)
                for i in range(x.n):
                    spread[x.rows[i], k] = weight[classes[j], x.rows[i]] * x.values[i]
            for before in range(first + n):
                m = order[before]
                x = X.at(m)
                dot_spread(x.n, x.values, x.rows, &spread[0, 0], same)
                if has_classes:
                    for i in range(x.n):
                        times_p[i] = x.values[i] * p[classes[m], x.rows[i]]
                    dot_spread(x.n, &times_p[0], x.rows, &spread[0, 0], between)
                for k in range(n):
                    j = order[first + k]
                    H[j, m] = (same[k] if classes[j] == classes[m] else 0) - between[k]
                    H[m, j] = H[j, m]
            for k in range(n):
                x = X.at(order[first + k])
                for i in range(x.n):
                    spread[x.rows[i], k] = 0
            first += n


def scaled_copy(
    tuple columns,
    const Py_ssize_t[::1] classes,
    const double[:, ::1] factor,
    const double[:, ::1] second_factor,
    const Py_ssize_t[::1] starts,
    Py_ssize_t height,
):
    """Each column times the `factor` of its class, in float32, from its start on.

    `starts` has a last entry for the end. A column with room for `height` values, which
    is at least the number of rows, is made dense. Any other has room for just its own.

    Returns those values; the same for `second_factor`, unless that is None; their rows;
    each column's squares less its second squares; its largest |x|, which is left at
    zero if X is dense; and its sum of x times the squared factor.
    """
    cdef Columns X = Columns(columns)
    cdef bint has_second = second_factor is not None
    size = starts[X.size] + 1
    result = (
        _aligned(size, np.float32),
        _aligned(size, np.float32) if has_second else None,
        np.empty(size, np.int32) if X.is_sparse else None,
        np.empty(X.size),
        np.zeros(X.size),
        np.empty(X.size),
    )
    cdef float[::1] all_a, all_b
    cdef int32_t[::1] rows
    cdef double[::1] squares, largest, sums
    all_a, all_b, rows, squares, largest, sums = result
    cdef Column x
    cdef Py_ssize_t j, k, i, n
    cdef float *a
    cdef float *b = NULL
    cdef double f, top, total
    with nogil:
        for j in range(X.size):
            x, k, a = X.at(j), classes[j], &all_a[starts[j]]
            n, top, total = starts[j + 1] - starts[j], 0, 0
            if has_second:
                b = &all_b[starts[j]]
            if n == height:
                total = _fill_dense(x, &factor[k, 0], height, a)
                if has_second:
                    _fill_dense(x, &second_factor[k, 0], height, b)
                for i in range(x.n if X.is_sparse else 0):
                    top = max(top, fabs(x.values[i]))
            else:
                for i in range(x.n):
                    f, top = factor[k, x.rows[i]], max(top, fabs(x.values[i]))
                    a[i], rows[starts[j] + i] = <float> (x.values[i] * f), x.rows[i]
                    if has_second:
                        b[i] = <float> (x.values[i] * second_factor[k, x.rows[i]])
                    total += x.values[i] * f * f
            squares[j], largest[j], sums[j] = dot_float(n, a, NULL, a), top, total
            if has_second:  # The margin covers what the difference loses to rounding.
                squares[j] = (1 + 1e-6) * squares[j] - dot_float(n, b, NULL, b)
    return result


cdef inline double _fill_dense(
    Column x, const double *factor, Py_ssize_t height, float *out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double f, total = 0
    if x.rows == NULL:
        scale_column(x.n, x.values, factor, out, &total)
        memset(out + x.n, 0, (height - x.n) * sizeof(float))
    else:
        memset(out, 0, height * sizeof(float))
        for i in range(x.n):
            f = factor[x.rows[i]]
            out[x.rows[i]] = <float> (x.values[i] * f)
            total += x.values[i] * f * f
    return total


def aligned_zeros(shape, dtype=np.float32):
    """Zeros that start on a line of the cache, so that no vector straddles two."""
    zeros = _aligned(prod(shape) if type(shape) is tuple else shape, dtype)
    zeros.fill(0)
    return zeros.reshape(shape)


cdef _aligned(Py_ssize_t size, dtype):
    spare = np.empty(size + 16, dtype)
    cdef const unsigned char[::1] raw = spare.view(np.uint8)
    cdef Py_ssize_t skip = (64 - <size_t> &raw[0] % 64) // spare.itemsize
    return spare[skip : skip + size]
