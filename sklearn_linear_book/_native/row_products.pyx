"""Products with a dense X̂ = (X, 1), in shapes that are too narrow for BLAS."""

import numpy as np

cdef extern from "row_products.h" nogil:
    enum: PADDING
    void scores_by_tiles(
        const double* X,
        const double* beta,
        const double* factor,
        Py_ssize_t n_rows,
        Py_ssize_t n_features,
        Py_ssize_t n_classes,
        Py_ssize_t stride,
        double* scores,
    )


def write_scores(
    const double[:, ::1] X, beta, const double[::1] factor, double[:, ::1] scores
):
    """scores = diag(factor) X̂β"""
    cdef Py_ssize_t n_rows = X.shape[0], n_features = X.shape[1]
    cdef Py_ssize_t n_classes = scores.shape[1], stride = n_classes + PADDING
    padded = np.zeros((n_features + 1, stride))
    padded[:, :n_classes] = beta
    cdef double[:, ::1] b = padded
    with nogil:
        scores_by_tiles(
            &X[0, 0], &b[0, 0], &factor[0],
            n_rows, n_features, n_classes, stride, &scores[0, 0],
        )


def transposed_product(
    const double[:, ::1] X,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] classes,
    const double[::1] values,
    Py_ssize_t n_classes,
):
    """X̂ᵀR, where R[rows, classes] = values, and all its other entries are zero."""
    cdef Py_ssize_t n_features = X.shape[1], j, m
    product = np.zeros((n_classes, n_features + 1))
    cdef double[:, ::1] sums = product
    cdef const double* x
    cdef double* total
    cdef double value
    with nogil:
        for m in range(values.shape[0]):
            x, total, value = &X[rows[m], 0], &sums[classes[m], 0], values[m]
            for j in range(n_features):
                total[j] += value * x[j]
            total[n_features] += value
    return product.T
