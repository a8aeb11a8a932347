"""The SVM's multipliers q = project(U) along a line U + tD, for 0 ≤ t ≤ 1.

e_y + q is the point of the simplex nearest to e_y + u. That is
q_k = max(u_k − τ, −[k = y]), with τ such that q sums to zero. `vertex` holds the class
that has all of a row's mass, or −1 if the row is free.

References
----------
* Michelot, C. (1986). A finite algorithm for finding the projection of a point onto the
  canonical simplex of R^n. Journal of Optimization Theory and Applications 50, 195–200.
"""

from libc.math cimport fabs
from libc.stddef cimport ptrdiff_t

import numpy as np

cdef extern from "multipliers.h" nogil:
    void find_unsettled(
        const double* U,
        const double* D,
        const ptrdiff_t* y,
        const ptrdiff_t* vertex,
        ptrdiff_t n_rows,
        ptrdiff_t n_classes,
        ptrdiff_t* rows,
        ptrdiff_t* n_found,
    )

cdef enum:  # the columns of `values`
    POINT, DIRECTION, PROJECTION


def add_margins(
    double[:, ::1] U,
    const double[:, ::1] P,
    const double[:, ::1] cost,
    const ptrdiff_t[::1] y,
    const double[::1] sigma,
):
    """From U_i = σ_i f(x_i), make U_i = P_i + σ_i (Δ[y_i] + f(x_i) − f_y(x_i))."""
    cdef ptrdiff_t i, k, own
    cdef double own_score, step
    with nogil:
        for i in range(U.shape[0]):
            own, own_score, step = y[i], U[i, y[i]], sigma[i]
            for k in range(U.shape[1]):
                U[i, k] = P[i, k] + (step * cost[own, k] + (U[i, k] - own_score))


def squared_distance(
    const double[:, ::1] Q, const double[:, ::1] P, const double[::1] weight
):
    """Σ_i weight_i ‖Q_i − P_i‖²"""
    cdef ptrdiff_t i, k
    cdef double total = 0, of_row
    with nogil:
        for i in range(Q.shape[0]):
            of_row = 0
            for k in range(Q.shape[1]):
                of_row += (Q[i, k] - P[i, k]) * (Q[i, k] - P[i, k])
            total += weight[i] * of_row
    return total


def find_candidates(
    const double[:, ::1] U,
    const double[:, ::1] D,
    const double[:, ::1] Q,
    const ptrdiff_t[::1] y,
    const ptrdiff_t[::1] vertex,
):
    """The rows whose q can move, and for each the classes that can have mass.

    The τ of a row's present support is linear in t, and is a lower bound on the true τ.
    So a class that is below it at both ends of the line has no mass anywhere between.

    Returns (rows, starts, classes, values), laid out like a CSR matrix. A row's own
    class comes first, and `values` holds each candidate's u, d and q.
    """
    cdef ptrdiff_t n_classes = U.shape[1], n_rows, n = 0, i, k, m, entry
    found = np.empty(len(y), np.intp)
    cdef ptrdiff_t[::1] rows = found
    with nogil:
        find_unsettled(
            &U[0, 0], &D[0, 0], &y[0], &vertex[0],
            y.shape[0], n_classes, &rows[0], &n_rows,
        )
    arrays = np.zeros(n_rows + 1, np.intp), np.empty(n_rows * n_classes + 1, np.intp)
    cdef ptrdiff_t[::1] starts = arrays[0], classes = arrays[1]
    with nogil:
        for m in range(n_rows):
            i = rows[m]
            n += _list_classes(
                &U[i, 0], &D[i, 0], &Q[i, 0], n_classes, y[i], &classes[n]
            )
            starts[m + 1] = n
    gathered = np.empty((n, 3))
    cdef double[:, ::1] values = gathered
    with nogil:
        for m in range(n_rows):
            for entry in range(starts[m], starts[m + 1]):
                i, k = rows[m], classes[entry]
                values[entry, POINT], values[entry, DIRECTION] = U[i, k], D[i, k]
                values[entry, PROJECTION] = Q[i, k]
    return found[:n_rows], arrays[0], arrays[1][:n].copy(), gathered


cdef inline ptrdiff_t _list_classes(
    const double* u,
    const double* d,
    const double* q,
    ptrdiff_t n_classes,
    ptrdiff_t own,
    ptrdiff_t* classes,
) noexcept nogil:
    """List one row's candidates, and count them. It may write one class more."""
    cdef ptrdiff_t k, m, n = 1, has_own = q[own] > -1
    cdef double tau = u[own] + d[own] if has_own else -1
    classes[0] = own
    for k in range(n_classes):
        classes[n] = k
        n += q[k] > 0
    for m in range(1, n):
        tau += u[classes[m]] + d[classes[m]]
    tau /= n - 1 + has_own
    for k in range(n_classes):
        classes[n] = k
        n += (u[k] + d[k] > tau) & (q[k] <= 0) & (k != own)
    return n


cdef inline void project(
    const double* values, ptrdiff_t n, double t, double* q
) noexcept nogil:
    """Set q to the projection of u + td, over the n candidates of one row."""
    cdef ptrdiff_t k, n_active, previous = n + 1
    cdef double own = values[POINT] + t * values[DIRECTION]
    cdef double top = own + 1, others = 0, tau, total
    for k in range(1, n):
        q[k] = values[3 * k + POINT] + t * values[3 * k + DIRECTION]
        top = max(top, q[k])
    if n == 2:
        q[1] = min(max((q[1] - own) / 2, 0.0), 1.0)
        q[0] = -q[1]
        return
    tau = top - 1 - 1e-12 * (fabs(top) + 1)
    while True:  # Michelot's algorithm is Newton's method on τ, from below.
        n_active = own > tau - 1
        total = own if n_active else -1
        for k in range(1, n):
            total += q[k] * (q[k] > tau)
            n_active += q[k] > tau
        if n_active >= previous or n_active == 0:
            break
        tau, previous = total / n_active, n_active
    for k in range(1, n):
        others += max(q[k] - tau, 0.0)
    if own > tau - 1:
        for k in range(1, n):
            q[k] = max(q[k] - tau, 0.0)
        q[0] = -min(others, 1.0)
    else:  # No mass stays on the row's own class, and this makes that exact.
        for k in range(1, n):
            q[k] = max(q[k] - tau, 0.0) / others if others > 0 else q[k] == top
        q[0] = -1


def slope_change(
    tuple candidates, const double[::1] weight, ptrdiff_t n_classes, double t
):
    """Σ_i weight_i D_i·(q_i(U + tD) − q_i(U))"""
    cdef const ptrdiff_t[::1] rows = candidates[0], starts = candidates[1]
    cdef const double[:, ::1] values = candidates[3]
    cdef double[::1] q = np.empty(n_classes)
    cdef ptrdiff_t k, m, first
    cdef double total = 0, along
    with nogil:
        for m in range(rows.shape[0]):
            first, along = starts[m], 0
            project(&values[first, 0], starts[m + 1] - first, t, &q[0])
            for k in range(first, starts[m + 1]):
                along += values[k, DIRECTION] * (q[k - first] - values[k, PROJECTION])
            total += weight[rows[m]] * along
    return total


def advance(
    tuple candidates,
    const double[::1] c,
    double t,
    double[:, ::1] Q,
    ptrdiff_t[::1] vertex,
    unsigned char[:, ::1] support,
):
    """Move Q, `vertex` and `support` to U + tD. Only a free row has a support.

    Returns the changes in c_i q_ik that are not zero, as (rows, classes, values), and
    whether any support has changed.
    """
    cdef const ptrdiff_t[::1] rows, starts, classes
    cdef const double[:, ::1] values
    rows, starts, classes, values = candidates
    cdef ptrdiff_t size = len(classes), i, k, m, entry, first, lead, n_with_mass, n = 0
    changes = np.empty(size, np.intp), np.empty(size, np.intp), np.empty(size)
    cdef ptrdiff_t[::1] changed_rows = changes[0], changed_classes = changes[1]
    cdef double[::1] amounts = changes[2], q = np.empty(Q.shape[1])
    cdef double amount
    cdef bint has_mass, has_new_support = False
    with nogil:
        for m in range(rows.shape[0]):
            i, first, size = rows[m], starts[m], starts[m + 1] - starts[m]
            project(&values[first, 0], size, t, &q[0])
            lead, n_with_mass = 0, q[0] > -1
            for entry in range(1, size):
                lead = max(lead, entry * (q[entry] > 0))
                n_with_mass += q[entry] > 0
            vertex[i] = -1 if n_with_mass > 1 else classes[first + lead]
            for entry in range(size):
                k = classes[first + entry]
                has_mass = (n_with_mass > 1) & (q[entry] > -(entry == 0))
                has_new_support |= has_mass != support[i, k]
                Q[i, k], support[i, k] = q[entry], has_mass
                amount = c[i] * (q[entry] - values[first + entry, PROJECTION])
                changed_rows[n], changed_classes[n], amounts[n] = i, k, amount
                n += amount != 0
    return (changes[0][:n], changes[1][:n], changes[2][:n]), has_new_support
