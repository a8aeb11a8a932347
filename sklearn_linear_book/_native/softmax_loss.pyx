"""The multinomial loss, its slopes and its probabilities, in one sweep."""

import numpy as np

from libc.stddef cimport ptrdiff_t


cdef extern from "softmax_loss.h" nogil:
    enum:
        SOFTMAX_ROWS

    void softmax_rows(
        int, ptrdiff_t, ptrdiff_t, const ptrdiff_t *, const double *, double *,
        double *, double *
    )


def loss_and_slopes(double[::1, :] z, const ptrdiff_t[::1] y, const double[::1] weight):
    """Σ_i s_i (ln Σ_k exp z_ik − z_iy) and s (p − e_y). The scores z become p."""
    cdef ptrdiff_t n_rows = z.shape[0], n_classes = z.shape[1], i = 0
    result = np.empty((n_rows, n_classes), order="F")
    cdef double[::1, :] slopes = result
    cdef double value = 0
    with nogil:
        while i < n_rows:
            softmax_rows(
                <int> min(n_rows - i, <ptrdiff_t> SOFTMAX_ROWS), n_classes, n_rows,
                &y[i], &weight[i], &z[i, 0], &slopes[i, 0], &value
            )
            i += SOFTMAX_ROWS
    return value, result
