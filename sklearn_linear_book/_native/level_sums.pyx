"""Products with the indicator columns of factors, from their codes alone.

`codes` has a row for each row of X and a column for each factor. A code is the index of
a row of the array that is looked up or summed into, and must lie within it.
"""

import numpy as np

from libc.stdint cimport int32_t


def add_scores(
    const int32_t[:, ::1] codes, const double[::1, :] beta, double[::1, :] z
):
    """z_i += Σ_a beta[codes[i, a]]"""
    cdef Py_ssize_t i, a, k
    cdef const double *weights
    cdef double total
    with nogil:
        for k in range(z.shape[1]):
            weights = &beta[0, k]
            for i in range(codes.shape[0]):
                total = 0
                for a in range(codes.shape[1]):
                    total += weights[codes[i, a]]
                z[i, k] += total


def add_sums(const int32_t[:, ::1] codes, const double[:, :] R, double[::1, :] sums):
    """sums[codes[i, a]] += R_i"""
    cdef Py_ssize_t i, a, k
    cdef double *of_levels
    cdef double value
    with nogil:
        for k in range(R.shape[1]):
            of_levels = &sums[0, k]
            for i in range(codes.shape[0]):
                value = R[i, k]
                for a in range(codes.shape[1]):
                    of_levels[codes[i, a]] += value


def add_cross_tables(
    const int32_t[:, ::1] codes,
    const double[:, :] numbers,
    const double[::1] weight,
    double[:, ::1] pairs,
    double[:, ::1] sums,
):
    """Add each row's weight to `pairs`, once for each pair of its levels.

    The later factor's level gives the row, so the last factor needs no columns there.
    For each level, `sums` gets the weighted numbers and then the weight.
    """
    cdef Py_ssize_t n_numbers = numbers.shape[1], i, a, b, j
    cdef const int32_t *levels
    cdef double *with_level
    cdef double *of_level
    cdef double s
    cdef double[::1] weighted = np.empty(n_numbers + 1)
    with nogil:
        for i in range(codes.shape[0]):
            levels, s = &codes[i, 0], weight[i]
            for j in range(n_numbers):
                weighted[j] = s * numbers[i, j]
            weighted[n_numbers] = s
            for a in range(codes.shape[1]):
                with_level, of_level = &pairs[levels[a], 0], &sums[levels[a], 0]
                for b in range(a):
                    with_level[levels[b]] += s
                for j in range(n_numbers + 1):
                    of_level[j] += weighted[j]
