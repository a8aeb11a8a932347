"""A dense X in one byte for each entry, which is eight times quicker to read.

x_ij is about low_j + unit_j q_ij. Four rows of q share a row of words.
"""

from libc.stdint cimport uint32_t

import numpy as np


cdef extern from "byte_matrix.h" nogil:
    void widen_range(Py_ssize_t, const double *, double *, double *)
    void round_row(
        Py_ssize_t, const double *, const double *, const double *, int, uint32_t *
    )
    void add_four_word_rows(
        Py_ssize_t, Py_ssize_t, const uint32_t *, const float *, float *
    )


def widen_ranges(const double[:, ::1] X, double[::1] low, double[::1] high):
    """Make each column's range take in these rows."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            widen_range(X.shape[1], &X[i, 0], &low[0], &high[0])


def round_rows(
    const double[:, ::1] X,
    const double[::1] low,
    const double[::1] scale,
    uint32_t[:, ::1] words,
):
    """Fill words that are zero. Every (x − low) scale must be from 0 to 255."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            round_row(
                X.shape[1], &X[i, 0], &low[0], &scale[0], i % 4 * 8, &words[i // 4, 0]
            )


def transposed_product(const uint32_t[:, ::1] words, const float[::1] r):
    """qᵀr in float32, for a multiple of four rows of words, and four r to each."""
    result = np.zeros(words.shape[1], np.float32)
    cdef float[::1] out = result
    cdef Py_ssize_t step = words.shape[0] // 4, i
    with nogil:
        for i in range(step):
            add_four_word_rows(words.shape[1], step, &words[i, 0], &r[4 * i], &out[0])
    return result
