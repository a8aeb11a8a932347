"""The softmax's loss and gradient near a point, in float32, on rows packed in tiles.

With one score, there are two classes, and the first has the score zero.
"""

import numpy as np

from .column_products import aligned_zeros

from libc.string cimport memset


cdef extern from "softmax_change.h" nogil:
    enum:
        STRIP
        TILE

    ctypedef struct SoftmaxTile:
        Py_ssize_t n_classes, n_scores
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


STRIP_WIDTH = STRIP


cdef class Tiles:
    """The rows (X − centre) factor, with their weights. Zeros fill the last tile.

    `by_rows` and `by_columns` are two copies, in the strips of `strips.h`. Their shapes
    are (tiles, TILE / STRIP, columns, STRIP) and (tiles, strips, TILE, STRIP). An array
    with a value for each row and class has the shape (tiles, classes, TILE).
    """

    cdef float[:, :, :, ::1] by_rows
    cdef readonly float[:, :, :, ::1] by_columns
    cdef public const float[:, :, ::1] anchor  # The probabilities before any step.
    cdef float[:, ::1] weight
    cdef readonly float[:, ::1] lengths  # ‖x̂‖², which is large beside a rare level.
    # s ‖x̂‖² p (1 − p) is a row's share in the trace of a score's block of H. The built
    # shares are those from which the block was last formed.
    cdef readonly float[:, :, ::1] shares, built_shares
    cdef float[::1] work
    cdef double[::1] sums

    def __init__(
        self,
        const double[:, :] X,
        const double[:] weight,
        const double[::1] centre,
        const double[::1] factor,
        Py_ssize_t n_scores,
    ):
        cdef size_t n_rows = X.shape[0], n_columns = X.shape[1], i, j, tile, place
        cdef size_t n_tiles = (n_rows + TILE - 1) // TILE
        cdef size_t width = (n_columns // STRIP + 1) * STRIP
        cdef double x, length
        self.by_rows = aligned_zeros((n_tiles, TILE // STRIP, n_columns, STRIP))
        self.by_columns = aligned_zeros(
            (n_tiles, (n_columns + STRIP - 1) // STRIP, TILE, STRIP)
        )
        self.weight, self.lengths = aligned_zeros((2, n_tiles, TILE))
        self.shares, self.built_shares = aligned_zeros((2, n_tiles, n_scores, TILE))
        self.work = aligned_zeros(n_scores * (2 * width + TILE) + TILE)
        self.sums = np.empty(3 * n_scores)
        self.lengths[n_tiles - 1, :] = 1
        cdef float[:, :, :, ::1] by_rows = self.by_rows, by_columns = self.by_columns
        with nogil:
            for i in range(n_rows):
                tile, place, length = i // TILE, i % TILE, 1
                for j in range(n_columns):
                    x = (X[i, j] - centre[j]) * factor[j]
                    by_rows[tile, place // STRIP, j, place % STRIP] = <float> x
                    by_columns[tile, j // STRIP, place, j % STRIP] = <float> x
                    length += x * x
                self.lengths[tile, place] = <float> length
                self.weight[tile, place] = <float> weight[i]

    def rise(
        self, const double[::1] step, double[::1] gradient, double[:, ::1] share_sums
    ):
        """How far the loss lies above its tangent, after a step from the anchor.

        The step holds score after score: the weights, the intercept, and zeros up to a
        whole number of strips. The change of the loss's gradient is added to
        `gradient`. Unless `share_sums` is None, `shares` are brought up to date. Each
        score's sum of them is then added to its first row, and their distance from
        `built_shares` to its second. See `softmax_change.h`.
        """
        cdef Py_ssize_t n_scores = self.shares.shape[1], t, k, i
        cdef Py_ssize_t n_columns = self.by_rows.shape[2]
        cdef Py_ssize_t width = step.shape[0] // n_scores
        cdef float *G = &self.work[0]
        cdef float *W = G + n_scores * width
        cdef float *all_moves = W + n_scores * width
        cdef float *moves = all_moves + (n_scores == 1) * TILE
        cdef double *sums = &self.sums[0]
        cdef double rise = 0
        cdef bint wants_shares = share_sums is not None
        cdef SoftmaxTile tile
        tile.n_classes, tile.n_scores = max(n_scores, 2), n_scores
        with nogil:
            memset(sums, 0, 3 * n_scores * sizeof(double))
            for i in range(n_scores * width):
                G[i], W[i] = 0, <float> step[i]
            for t in range(self.by_rows.shape[0]):
                memset(all_moves, 0, TILE * sizeof(float))
                for k in range(n_scores):
                    for i in range(TILE):
                        moves[k * TILE + i] = W[k * width + n_columns]
                add_strip_product(
                    n_scores, n_columns, TILE // STRIP, W, width,
                    &self.by_rows[t, 0, 0, 0], moves, TILE
                )
                tile.anchor, tile.weight = &self.anchor[t, 0, 0], &self.weight[t, 0]
                tile.length = &self.lengths[t, 0]
                tile.built_shares = &self.built_shares[t, 0, 0]
                tile.shares = &self.shares[t, 0, 0] if wants_shares else NULL
                moves_to_slopes(&tile, all_moves, &rise, sums)
                add_strip_product(
                    n_scores, TILE, self.by_columns.shape[1], moves, TILE,
                    &self.by_columns[t, 0, 0, 0], G, width
                )
            for k in range(n_scores):
                for i in range(k * width, k * width + n_columns):
                    gradient[i] += G[i]
                gradient[k * width + n_columns] += sums[k]
                if wants_shares:
                    share_sums[0, k] += sums[n_scores + k]
                    share_sums[1, k] += sums[2 * n_scores + k]
        return rise
