"""Making, gathering and adding up rows of a kernel, in either precision."""

from cython cimport floating, view


cdef extern from "kernel_rows.h" nogil:
    void axpy32(float a, const float *x, float *y, Py_ssize_t n)
    void axpy64(double a, const double *x, double *y, Py_ssize_t n)
    void rbf32(float *p, float left, const float *right, Py_ssize_t n)
    void rbf64(double *p, double left, const double *right, Py_ssize_t n)


def rbf_from_products(
    floating[:, ::view.contiguous] P,
    const floating[::1] left,
    const floating[::1] right,
):
    """P[i, j] <- 2 ** min(P[i, j] - left[i] - right[j], 0)."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(P.shape[0]):
            if floating is float:
                rbf32(&P[i, 0], left[i], &right[0], P.shape[1])
            else:
                rbf64(&P[i, 0], left[i], &right[0], P.shape[1])


def add_by_class(
    const floating[:, ::view.contiguous] table,
    const Py_ssize_t[::1] slots,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const int[::1] classes,
    const double[::1] r,
    floating[:, ::1] out,
):
    """out[k] += r_ik * table[the slot of i], for each pair (i, k) of `rows`."""
    cdef Py_ssize_t at, p, width = out.shape[1]
    cdef const floating *row
    with nogil:
        for at in range(rows.shape[0]):
            row = &table[slots[at], 0]
            for p in range(starts[rows[at]], starts[rows[at] + 1]):
                if r[p] == 0:
                    continue
                if floating is float:
                    axpy32(<float>r[p], row, &out[classes[p], 0], width)
                else:
                    axpy64(r[p], row, &out[classes[p], 0], width)


def gather(
    const floating[:, ::view.contiguous] table,
    const Py_ssize_t[::1] slots,
    const Py_ssize_t[::1] columns,
    double factor,
    float[:, ::1] out,
):
    """out[i] = factor * table[slots[i], columns], for each i whose slot is not -1."""
    cdef Py_ssize_t i, j
    cdef const floating *row
    cdef floating own_factor = <floating>factor
    with nogil:
        for i in range(slots.shape[0]):
            if slots[i] >= 0:
                row = &table[slots[i], 0]
                for j in range(columns.shape[0]):
                    out[i, j] = <float>(own_factor * row[columns[j]])
