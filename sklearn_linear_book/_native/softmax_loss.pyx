"""A softmax's loss and gradient in one pass over a dense X, in float64."""

import numpy as np

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from scipy.linalg.cython_blas cimport dgemm, dgemv
from scipy.linalg.cython_lapack cimport dposv


cdef extern from "softmax_loss.h" nogil:
    enum:
        SOFTMAX_ROWS
        TILE

    void softmax_rows(
        int, ptrdiff_t, const ptrdiff_t *, const double *, double *, double *, double *,
        double *, float *
    )


BATCH_ROWS = SOFTMAX_ROWS


cdef inline void add_product(
    char *of_A, int n_rows, int depth, int n_scores, const double *A, int A_stride,
    double *B, int B_stride, double *C, int C_stride
) noexcept nogil:
    """C += A B for column-major matrices. `of_A` is "T" if A is stored transposed."""
    cdef double one = 1
    cdef int next = 1
    cdef bint is_plain = of_A[0] == b"N"
    if n_scores > 1:
        dgemm(
            of_A, "N", &n_rows, &n_scores, &depth, &one, <double *> A, &A_stride, B,
            &B_stride, &one, C, &C_stride
        )
    else:
        dgemv(
            of_A, &n_rows if is_plain else &depth, &depth if is_plain else &n_rows,
            &one, <double *> A, &A_stride, B, &next, &one, C, &next
        )


cdef inline bint has_weights(const double *W, int side, int n_scores) noexcept nogil:
    cdef ptrdiff_t k, j
    for k in range(n_scores):
        for j in range(side - 1):
            if W[k * side + j] != 0:
                return True
    return False


cdef class SoftmaxRows:
    """Rows whose scores z are X̂β plus the offset and margin[y]. Either may be None.

    If β has one column, that is the second of two classes, and the first has the score
    zero. X must be `blas_readable`.
    """

    cdef const double[:, :] X, margin
    cdef const ptrdiff_t[::1] y
    cdef const double[::1] weight, offset
    cdef bint is_row_major
    cdef int stride, side, n_scores, n_classes
    # These hold a batch of rows, class after class.
    cdef double[:, ::1] p, slopes
    cdef double[::1] sums
    cdef double value

    def __init__(self, X, y, weight, offset, margin, int n_scores):
        self.X, self.y, self.weight = X, y, weight
        self.offset, self.margin = offset, margin
        cdef ptrdiff_t down = self.X.strides[0] // 8, across = self.X.strides[1] // 8
        self.is_row_major = across == 1 and down >= self.X.shape[1]
        self.stride = down if self.is_row_major else across
        self.side = self.X.shape[1] + 1
        self.n_scores, self.n_classes = n_scores, max(n_scores, 2)
        self.p = np.empty((self.n_classes, SOFTMAX_ROWS))
        self.slopes = np.empty((self.n_classes, SOFTMAX_ROWS))
        self.sums = np.zeros(self.n_classes)

    def loss_and_gradient(self, beta):
        """Σ_i s_i (ln Σ_k exp z_ik − z_iy), X̂ᵀ s (p − e_y), and p.

        p is in float32, in the shape (tiles, classes, TILE).
        """
        cdef ptrdiff_t n_rows = self.X.shape[0], start = 0, k
        cdef const double[::1, :] W = np.asfortranarray(beta)
        gradient = np.zeros((self.side, self.n_scores), order="F")
        p = np.empty(((n_rows + TILE - 1) // TILE, self.n_classes, TILE), np.float32)
        cdef double[::1, :] G = gradient
        cdef float[:, :, ::1] tiles = p
        cdef int n
        with nogil:
            self.value, self.sums[:] = 0, 0
            while start < n_rows:
                n = <int> min(n_rows - start, <ptrdiff_t> SOFTMAX_ROWS)
                self.evaluate(start, n, &W[0, 0], &tiles[start // TILE, 0, 0])
                self.add_gradient(start, n, &G[0, 0])
                start += n
            for k in range(self.n_scores):
                G[self.side - 1, k] = self.sums[self.n_classes - self.n_scores + k]
        return self.value, gradient, p

    def gap_by_ridge(self, beta, gradient, const double[::1] ridge):
        """The size of `certificate.py`'s bound `gap_by_ridge`, and its step's range.

        The curvature D is that of the first `BATCH_ROWS` rows. The step of the
        intercepts is d = −(Σ_i D_i)⁻¹ g_b. The size is then

            ½ Σ_j ‖g_j + Σ_i x_ij D_i d‖² / ridge_j − ½ g_bᵀd.

        Both are infinite if those rows do not settle the intercepts.
        """
        cdef int n = <int> min(self.X.shape[0], <ptrdiff_t> SOFTMAX_ROWS), j, k
        cdef int first = self.n_classes - self.n_scores, last = self.side - 1
        cdef const double[::1, :] W = np.asfortranarray(beta)
        cdef double[::1, :] G = np.array(gradient, order="F")
        cdef double[::1] room = np.zeros(self.n_classes * (self.n_classes + 2))
        cdef double *d = &room[0]
        cdef double size = 0, least = 0, most = 0
        self.evaluate(0, n, &W[0, 0], NULL)
        d[0] = G[last, 0]  # With one score, the first class has the opposite slope.
        for k in range(self.n_scores):
            d[first + k] = -G[last, k]
        if not self.solve_for_intercepts(n, d):
            return INFINITY, INFINITY
        self.times_curvature(n, d)
        self.add_gradient(0, n, &G[0, 0])
        for k in range(self.n_scores):
            size -= G[last, k] * (d[first + k] - d[0])
            for j in range(last):
                size += G[j, k] * G[j, k] / ridge[j]
            least = min(least, d[first + k] - d[0])
            most = max(most, d[first + k] - d[0])
        return 0.5 * size, most - least

    cdef void evaluate(
        self, ptrdiff_t start, int n, const double *W, float *tiles
    ) noexcept nogil:
        """Set p and the slopes for n rows, and add to the value and the sums."""
        cdef int first = self.n_classes - self.n_scores, i, k
        cdef double *z
        for i in range(n):
            self.p[0, i] = 0
        for k in range(self.n_scores):
            z = &self.p[first + k, 0]
            for i in range(n):
                z[i] = W[(k + 1) * self.side - 1]
            for i in range(0 if self.offset is None else n):
                z[i] += self.offset[start + i]
        for i in range(0 if self.margin is None else n):
            for k in range(self.n_classes):
                self.p[k, i] += self.margin[self.y[start + i], k]
        if has_weights(W, self.side, self.n_scores):  # A cold fit has none.
            add_product(
                "T" if self.is_row_major else "N", n, self.side - 1, self.n_scores,
                &self.X[start, 0], self.stride, <double *> W, self.side,
                &self.p[first, 0], SOFTMAX_ROWS
            )
        softmax_rows(
            n, self.n_classes, &self.y[start], &self.weight[start], &self.p[0, 0],
            &self.slopes[0, 0], &self.value, &self.sums[0], tiles
        )

    cdef void add_gradient(self, ptrdiff_t start, int n, double *G) noexcept nogil:
        """Add Xᵀ slopes to all rows of G but the last."""
        add_product(
            "N" if self.is_row_major else "T", self.side - 1, n, self.n_scores,
            &self.X[start, 0], self.stride,
            &self.slopes[self.n_classes - self.n_scores, 0], SOFTMAX_ROWS, G, self.side
        )

    cdef bint solve_for_intercepts(self, int n, double *d) noexcept nogil:
        """Turn d into (Σ_i D_i)⁻¹d. False if that matrix is nearly singular.

        The memory after d must have room for the matrix and its diagonal. The diagonal
        is summed from the other entries, since 1 − p would cancel.
        """
        cdef int K = self.n_classes, held = 0, one = 1, failed, i, k
        cdef double *diagonal = d + K
        cdef double *H = diagonal + K
        for k in range(K):
            for i in range(n):
                self.slopes[k, i] = -self.weight[i] * self.p[k, i]
        add_product(
            "T", K, n, K, &self.p[0, 0], SOFTMAX_ROWS, &self.slopes[0, 0],
            SOFTMAX_ROWS, H, K
        )
        for k in range(K):
            for i in range(K):
                diagonal[k] -= H[k * K + i] if i != k else 0
            H[k * K + k] = diagonal[k]
            held = k if diagonal[k] > diagonal[held] else held
        # A common shift of the intercepts changes nothing, so one class is held still.
        H[held * K + held] *= 2
        dposv("L", &K, &one, H, &K, d, &K, &failed)
        for k in range(K):
            failed |= not H[k * K + k] * H[k * K + k] > 1e-9 * diagonal[k]
        return not failed

    cdef void times_curvature(self, int n, const double *d) noexcept nogil:
        """Set the slopes to D_i d, with d counted from each row's likeliest class."""
        cdef int i, k, top
        cdef double mean
        for i in range(n):
            top, mean = 0, 0
            for k in range(self.n_classes):
                top = k if self.p[k, i] > self.p[top, i] else top
            for k in range(self.n_classes):
                mean += self.p[k, i] * (d[k] - d[top])
            for k in range(self.n_classes):
                self.slopes[k, i] = (
                    self.weight[i] * self.p[k, i] * (d[k] - d[top] - mean)
                )
