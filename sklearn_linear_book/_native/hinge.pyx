"""The sums over the rows in the SVM's duality gap. Δ is `cost`."""

from libc.math cimport INFINITY

import numpy as np


def hinge_loss(products, intercept, double stretch, y, c, cost):
    """Σ_i c_i max_k (Δ[y_i, k] + f_ik − f_iy), for f = stretch (products + intercept).

    It is NaN if any score is not finite.
    """
    cdef const double[:, ::1] F = _plain(products), margin = _plain(cost)
    cdef const double[::1] b = _plain(intercept), weight = _plain(c)
    cdef const Py_ssize_t[::1] label = _plain(y, np.intp)
    losses = np.empty(len(y))
    cdef double[::1] loss = losses
    cdef Py_ssize_t i, k, own
    cdef double own_score, violation, worst, total
    with nogil:
        for i in range(F.shape[0]):
            own, worst, total = label[i], -INFINITY, 0
            own_score = F[i, own] + b[own]
            for k in range(F.shape[1]):
                violation = margin[own, k] + stretch * (F[i, k] + b[k] - own_score)
                worst, total = max(violation, worst), total + violation
            loss[i] = worst + 0 * total
    return float(np.dot(weight, losses))


def class_flow(Q, y, c):
    """Σ_i c_i q_ik over the rows of each class."""
    cdef const double[:, ::1] q = _plain(Q)
    cdef const double[::1] weight = _plain(c)
    cdef const Py_ssize_t[::1] label = _plain(y, np.intp)
    result = np.zeros((q.shape[1], q.shape[1]))
    cdef double[:, ::1] flow = result
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(q.shape[0]):
            for k in range(q.shape[1]):
                flow[label[i], k] += weight[i] * q[i, k]
    return result


def feasible_dual(Q, kept, y, c, cost):
    """Scale each rival's q_ik by kept[y_i, k], and set q_iy so that the row sums to 0.

    Returns the dual's Σ_i c_i q_i·Δ[y_i], and the coefficients r_i = −c_i q_i.
    """
    cdef const double[:, ::1] q = _plain(Q), share = _plain(kept), margin = _plain(cost)
    cdef const double[::1] weight = _plain(c)
    cdef const Py_ssize_t[::1] label = _plain(y, np.intp)
    coefficients, gains = np.empty(Q.shape), np.empty(len(y))
    cdef double[:, ::1] R = coefficients
    cdef double[::1] gain = gains
    cdef Py_ssize_t i, k, own
    cdef double mass, moved, gained
    with nogil:
        for i in range(q.shape[0]):
            own, moved, gained = label[i], 0, 0
            for k in range(q.shape[1]):
                mass = q[i, k] * share[own, k]
                R[i, k] = -weight[i] * mass
                moved, gained = moved + mass, gained + mass * margin[own, k]
            R[i, own], gain[i] = weight[i] * moved, gained
    return float(np.dot(weight, gains)), coefficients


cdef _plain(array, dtype=np.float64):
    return np.require(array, dtype, ["A", "C"])
