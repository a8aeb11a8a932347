"""Each class's own block of a softmax's Hessian: sampled, factorised and solved.

The tiles are those of `softmax_change.pyx`.
"""

import numpy as np

from libc.math cimport sqrtf
from scipy.linalg.cython_blas cimport ssyrk
from scipy.linalg.cython_lapack cimport spotrf


cdef extern from "sampled_blocks.h" nogil:
    enum:
        STRIP
        TILE

    void gather_row(const float *, Py_ssize_t, float, float *)
    void solve_triangles(
        Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, const float *, const float *,
        float *
    )


cdef enum:
    CHUNK = 256  # So many sampled rows go into one call of BLAS.


def add_sample(
    const float[:, :, :, ::1] by_columns,
    const float[:, :, ::1] shares,
    const float[:, ::1] lengths,
    float[:, :, ::1] built_shares,
    const Py_ssize_t[::1] classes,
    const double[::1] quantum,
    double[::1] pools,
    float intercept,
    float[:, :, ::1] blocks,
):
    """Add a sample of these rows to the upper triangles of those classes' blocks.

    A row's part in a block is (share / length) x̂ x̂ᵀ, where x̂ ends with `intercept`.
    Rows with a share above the class's quantum enter as they are. The others pool
    theirs, and the one that fills a quantum stands for the pool.
    """
    cdef int side = blocks.shape[1], width = blocks.shape[2], count
    cdef float[:, ::1] sample = np.empty((CHUNK + TILE, width), np.float32)
    cdef Py_ssize_t c, k, t, i, last = shares.shape[0] - 1
    cdef float share, pool, full, root, one = 1
    with nogil:
        for c in range(classes.shape[0]):
            k, count = classes[c], 0
            full, pool = <float> quantum[k], <float> pools[k]
            for t in range(last + 1):
                for i in range(TILE):
                    share = built_shares[t, k, i] = shares[t, k, i]
                    if share <= full:
                        pool += share
                        if pool <= full:
                            continue
                        pool, share = pool - full, full
                    root = sqrtf(share / lengths[t, i])
                    gather_row(
                        &by_columns[t, 0, i, 0], by_columns.shape[1], root,
                        &sample[count, 0]
                    )
                    sample[count, side - 1] = root * intercept
                    count += 1
                if count >= CHUNK or t == last:
                    ssyrk(
                        "L", "N", &side, &count, &one, &sample[0, 0], &width, &one,
                        &blocks[k, 0, 0], &width
                    )
                    count = 0
            pools[k] = pool


def factorise(
    const Py_ssize_t[::1] classes,
    const double[::1] diagonal,
    float lift,
    float[:, :, ::1] blocks,
    float[:, ::1] pivots,
):
    """Turn those blocks into their Cholesky factors. False if one is not definite.

    Each diagonal is first raised by the share `lift`, and then by `diagonal`.
    """
    cdef int side = blocks.shape[1], width = blocks.shape[2], failed = 0
    cdef Py_ssize_t c, k, j
    with nogil:
        for c in range(classes.shape[0]):
            k = classes[c]
            for j in range(side):
                blocks[k, j, j] = <float> (blocks[k, j, j] * (1 + lift) + diagonal[j])
            spotrf("L", &side, &blocks[k, 0, 0], &width, &failed)
            if failed:
                break
            for j in range(side):
                pivots[k, j], blocks[k, j, j] = 1 / blocks[k, j, j], 0
    return not failed


def solve(
    const float[:, :, ::1] factors,
    const float[:, ::1] pivots,
    double scale,
    bint fit_intercept,
    double[::1] v,
    float[::1] x,
):
    """Turn v into scale B⁻¹v, less what several classes have in common.

    There is a factor for each class, or one for them all. x is room to work in.
    """
    cdef Py_ssize_t side = factors.shape[1], width = factors.shape[2], j, k
    cdef Py_ssize_t n_classes = v.shape[0] // width, own = factors.shape[0] > 1
    cdef double mean
    with nogil:
        for j in range(n_classes * width):
            x[j] = <float> v[j]
        for k in range(0 if fit_intercept else n_classes):
            x[k * width + side - 1] = 0
        solve_triangles(
            n_classes, own, side, width, &factors[0, 0, 0], &pivots[0, 0], &x[0]
        )
        for j in range(side):
            mean = 0
            for k in range(n_classes):
                mean += x[k * width + j]
            mean = mean / n_classes if n_classes > 1 else 0
            for k in range(n_classes):
                v[k * width + j] = scale * (x[k * width + j] - mean)
