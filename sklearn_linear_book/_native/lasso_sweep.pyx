"""Coordinate descent on the quadratic model of a proximal Newton step.

Coordinate j has the class `classes[j]`, and a column of X̂ whose values and rows are
`data[m]` and `indices[m]` for m from `starts[j]` up to `ends[j]`.
"""

from libc.math cimport copysign, fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np

ctypedef fused index:
    int32_t
    int64_t


def without_zero_curvature(
    const double[::1] data,
    const index[::1] indices,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] ends,
    const Py_ssize_t[::1] classes,
    const double[:, ::1] a,
):
    """Each column, less the rows on which its class has a = 0."""
    size = np.sum(np.subtract(ends, starts)) + 1
    kept = np.empty(size), np.empty(size, np.asarray(indices).dtype)
    edges = np.zeros(len(classes) + 1, np.intp)
    cdef double[::1] kept_data = kept[0]
    cdef index[::1] kept_indices = kept[1]
    cdef Py_ssize_t[::1] kept_ends = edges[1:]
    cdef Py_ssize_t j, m, n_kept = 0
    cdef const double* weight
    with nogil:
        for j in range(classes.shape[0]):
            weight = &a[classes[j], 0]
            for m in range(starts[j], ends[j]):
                kept_data[n_kept], kept_indices[n_kept] = data[m], indices[m]
                n_kept += weight[indices[m]] > 0
            kept_ends[j] = n_kept
    return *kept, edges[: len(classes)], edges[1:]


def sweep(
    const double[::1] data,
    const index[::1] indices,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] ends,
    const Py_ssize_t[::1] classes,
    tuple curvature,
    const double[::1] gradient,
    tuple terms,
    double[::1] x,
    double[:, ::1] Z,
):
    """Minimise the model over each x in turn.

    Row i has the curvature D_i = diag(a_i) − a_i p_iᵀ; p is 0 for one score. Z holds
    X̂(x − θ), a row for each class, and then its mean under p. Returns the two parts of
    the gap that were met: Σ |violation · x|, and the largest violation over l1.
    """
    cdef const double[:, ::1] a, p
    cdef const double[::1] diagonal, l1, l2, lower, upper
    a, p, diagonal = curvature
    l1, l2, lower, upper = terms
    cdef double* mean = &Z[Z.shape[0] - 1, 0]
    cdef double* z
    cdef const double* weight
    cdef const double* share
    cdef double slope, h, unpenalised, shrunk, new, change, violation, move
    cdef double total = 0, worst = 0
    cdef Py_ssize_t i, j, k, m
    with nogil:
        for j in range(classes.shape[0]):
            k, slope = classes[j], gradient[j]
            z, weight, share = &Z[k, 0], &a[k, 0], &p[k, 0]
            for m in range(starts[j], ends[j]):
                i = indices[m]
                slope += data[m] * weight[i] * (z[i] - mean[i])
            h = diagonal[j] + 1e-300
            unpenalised = h * x[j] - slope
            shrunk = copysign(max(fabs(unpenalised) - l1[j], 0.0), unpenalised)
            new = min(max(shrunk / (h + l2[j]), lower[j]), upper[j])
            change, x[j] = new - x[j], new
            if change == 0:
                continue
            violation = fabs(change) * (h + l2[j])
            total += violation * (fabs(new) + fabs(change))
            if l1[j] > 0 and l2[j] == 0:
                worst = max(worst, violation / l1[j])
            for m in range(starts[j], ends[j]):
                i, move = indices[m], change * data[m]
                z[i] += move
                mean[i] += move * share[i]
    return total, worst
