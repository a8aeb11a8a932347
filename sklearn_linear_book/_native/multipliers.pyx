"""The SVM's multipliers q = project(U), row by row, for its Newton method.

`vertex` holds the class that has all of a row's mass, or −1 if the row is free.

References
----------
* Michelot, C. (1986). A finite algorithm for finding the projection of a point onto the
  canonical simplex of R^n. Journal of Optimization Theory and Applications 50, 195–200.
"""

from libc.math cimport fabs

import numpy as np


cdef inline Py_ssize_t project(
    const double* u, Py_ssize_t n_classes, Py_ssize_t y, double* q
) noexcept nogil:
    """Set q so that e_y + q is the point of the simplex nearest to e_y + u.

    That is q_k = max(u_k − τ, −[k = y]), with τ such that q sums to zero. Returns the
    vertex.
    """
    cdef Py_ssize_t k, n_active, previous = n_classes + 1, lead = y
    cdef double top = u[y] + 1, tau, total, others = 0
    for k in range(n_classes):
        top = max(top, u[k])
    tau = top - 1 - 1e-12 * (fabs(top) + 1)
    while True:  # Michelot's algorithm is Newton's method on τ, from below.
        total, n_active = 0, 0
        for k in range(n_classes):
            total += u[k] * (u[k] > tau)
            n_active += u[k] > tau
        if u[y] <= tau - 1:
            total -= 1
        elif u[y] <= tau:
            total += u[y]
            n_active += 1
        if n_active >= previous or n_active == 0:
            break
        tau, previous = total / n_active, n_active
    for k in range(n_classes):
        q[k] = max(u[k] - tau, 0.0) if k != y else 0.0
        others += q[k]
    if u[y] <= tau - 1:  # No mass stays on y, and this makes that exact.
        for k in range(n_classes):
            q[k] = q[k] / others if others > 0 else u[k] == top
        others = 1
    q[y] = -min(others, 1.0)
    if previous > 1:
        return -1
    if q[y] != 0:
        for k in range(n_classes):
            if q[k] > q[lead]:
                lead = k
    return lead


def project_rows(
    const double[:, ::1] U,
    const Py_ssize_t[::1] y,
    double[:, ::1] Q,
    Py_ssize_t[::1] vertex,
):
    cdef Py_ssize_t i
    with nogil:
        for i in range(y.shape[0]):
            vertex[i] = project(&U[i, 0], U.shape[1], y[i], &Q[i, 0])


def unsettled_rows(
    const double[:, ::1] U,
    const double[:, ::1] D,
    const Py_ssize_t[::1] y,
    const Py_ssize_t[::1] vertex,
    const Py_ssize_t[::1] among,
    double t,
):
    """Rows whose projection may move between U and U + tD.

    The points that project on one vertex form a convex set, so a row on the same
    vertex at both ends stays there all the way.
    """
    found = np.empty(len(among), np.intp)
    cdef Py_ssize_t[::1] rows = found
    cdef Py_ssize_t i, k, m, lead, n_rivals, n_found = 0
    cdef double bar
    with nogil:
        for m in range(among.shape[0]):
            i = among[m]
            lead, n_rivals = vertex[i], 1
            if lead >= 0:
                bar = U[i, lead] + t * D[i, lead] - (lead != y[i])
                n_rivals = -1
                for k in range(U.shape[1]):
                    n_rivals += U[i, k] + t * D[i, k] >= bar
                if lead != y[i]:
                    n_rivals += U[i, y[i]] + t * D[i, y[i]] + 1 >= bar
            rows[n_found] = i
            n_found += n_rivals != 0
    return found[:n_found]


def slope_change(
    const double[:, ::1] U,
    const double[:, ::1] D,
    const double[:, ::1] Q,
    const Py_ssize_t[::1] y,
    const double[::1] c,
    const Py_ssize_t[::1] rows,
    double t,
):
    """Σ_i c_i D_i·(q_i(U + tD) − q_i(U)) over `rows`."""
    cdef Py_ssize_t n_classes = U.shape[1], i, k, m
    cdef double[::1] u = np.empty(n_classes), q = np.empty(n_classes)
    cdef double total = 0, along
    with nogil:
        for m in range(rows.shape[0]):
            i, along = rows[m], 0
            for k in range(n_classes):
                u[k] = U[i, k] + t * D[i, k]
            project(&u[0], n_classes, y[i], &q[0])
            for k in range(n_classes):
                along += D[i, k] * (q[k] - Q[i, k])
            total += c[i] * along
    return total


def reproject(
    const double[:, ::1] U,
    double[:, ::1] Q,
    const Py_ssize_t[::1] y,
    const double[::1] c,
    const Py_ssize_t[::1] rows,
    Py_ssize_t[::1] vertex,
):
    """Bring `rows` of Q up to date with U; return c_i times each one's change."""
    cdef Py_ssize_t n_classes = U.shape[1], i, k, m
    result = np.empty((len(rows), n_classes))
    cdef double[:, ::1] change = result
    with nogil:
        for m in range(rows.shape[0]):
            i = rows[m]
            for k in range(n_classes):
                change[m, k] = Q[i, k]
            vertex[i] = project(&U[i, 0], n_classes, y[i], &Q[i, 0])
            for k in range(n_classes):
                change[m, k] = c[i] * (Q[i, k] - change[m, k])
    return result
