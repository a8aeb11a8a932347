"""The softmax's loss and gradient near a point, in float32, on rows packed in tiles.

`by_rows` and `by_columns` are two copies of X, in the strips of `strips.h`. Their
shapes are (tiles, TILE / STRIP, columns, STRIP) and (tiles, strips, TILE, STRIP). An
array with a value for each row and class has the shape (tiles, classes, TILE).
"""

import numpy as np


cdef extern from "softmax_change.h" nogil:
    enum:
        STRIP
        TILE

    ctypedef struct SoftmaxTile:
        Py_ssize_t n_classes
        const float *anchor
        const float *weight
        const float *length
        const float *built_shares
        float *shares

    void add_strip_product(
        Py_ssize_t, Py_ssize_t, Py_ssize_t, const float *, Py_ssize_t, const float *,
        float *, Py_ssize_t
    )
    void moves_to_slopes(const SoftmaxTile *, float *, double *, double *)


STRIP_WIDTH, TILE_ROWS = STRIP, TILE


def pack(
    const double[:, :] X,
    const double[::1] centre,
    const double[::1] factor,
    float[:, :, :, ::1] by_rows,
    float[:, :, :, ::1] by_columns,
    float[::1] lengths,
):
    """Copy (X − centre) factor into zeroed tiles, and add each ‖x‖² to `lengths`."""
    cdef size_t n_rows = X.shape[0], n_columns = X.shape[1], i, j, tile, place
    cdef double x, length
    with nogil:
        for i in range(n_rows):
            tile, place, length = i // TILE, i % TILE, 0
            for j in range(n_columns):
                x = (X[i, j] - centre[j]) * factor[j]
                by_rows[tile, place // STRIP, j, place % STRIP] = <float> x
                by_columns[tile, j // STRIP, place, j % STRIP] = <float> x
                length += x * x
            lengths[i] += <float> length


def pack_probabilities(const double[::1, :] p, float[:, :, ::1] tiles):
    """Tiny ones become zero, since their products would be slow subnormal numbers."""
    cdef size_t n_rows = p.shape[0], n_classes = p.shape[1], t, k, i
    cdef const double *source
    cdef float *target
    with nogil:
        for t in range(<size_t> tiles.shape[0]):
            for k in range(n_classes):
                source, target = &p[t * TILE, k], &tiles[t, k, 0]
                for i in range(min(<size_t> TILE, n_rows - t * TILE)):
                    target[i] = <float> (source[i] if source[i] > 1e-20 else 0)


def loss_above_tangent(
    const float[:, :, :, ::1] by_rows,
    const float[:, :, :, ::1] by_columns,
    const float[:, :, ::1] anchor,
    const float[:, ::1] weight,
    const float[:, ::1] lengths,
    const float[:, :, ::1] built_shares,
    float[:, :, ::1] shares,
    const double[:, ::1] step,
    double[:, ::1] gradient,
    double[:, ::1] share_sums,
):
    """How far the loss lies above its tangent, after a step from the anchor.

    The step has a row for each class: the weights, the intercept, and zeros up to a
    whole number of strips. The change of the loss's gradient is added to `gradient`.
    Unless `share_sums` is None, `shares` are brought up to date. Each class's sum of
    them is then added to its first row, and their distance from `built_shares` to its
    second. See `softmax_change.h`.
    """
    cdef Py_ssize_t n_classes = step.shape[0], width = step.shape[1], t, k, i
    cdef Py_ssize_t n_columns = by_rows.shape[2], n_strips = by_columns.shape[1]
    cdef float[::1] work = np.zeros(n_classes * (2 * width + TILE) + 16, np.float32)
    cdef double[::1] sums = np.zeros(3 * n_classes)
    cdef float *G = &work[(64 - <size_t> &work[0] % 64) // 4]  # It starts a cache line.
    cdef float *W = G + n_classes * width
    cdef float *moves = W + n_classes * width
    cdef double rise = 0
    cdef bint wants_shares = share_sums is not None
    cdef SoftmaxTile tile
    tile.n_classes = n_classes
    with nogil:
        for k in range(n_classes):
            for i in range(n_columns + 1):
                W[k * width + i] = <float> step[k, i]
        for t in range(by_rows.shape[0]):
            for k in range(n_classes):
                for i in range(TILE):
                    moves[k * TILE + i] = W[k * width + n_columns]
            add_strip_product(
                n_classes, n_columns, TILE // STRIP, W, width,
                &by_rows[t, 0, 0, 0], moves, TILE
            )
            tile.anchor, tile.weight = &anchor[t, 0, 0], &weight[t, 0]
            tile.length, tile.built_shares = &lengths[t, 0], &built_shares[t, 0, 0]
            tile.shares = &shares[t, 0, 0] if wants_shares else NULL
            moves_to_slopes(&tile, moves, &rise, &sums[0])
            add_strip_product(
                n_classes, TILE, n_strips, moves, TILE,
                &by_columns[t, 0, 0, 0], G, width
            )
        for k in range(n_classes):
            for i in range(n_columns):
                gradient[k, i] += G[k * width + i]
            gradient[k, n_columns] += sums[k]
            if wants_shares:
                share_sums[0, k] += sums[n_classes + k]
                share_sums[1, k] += sums[2 * n_classes + k]
    return rise
