"""The Hessian of the SVM's Newton method, from a Gram matrix per pair of classes."""

from libc.math cimport sqrt

import numpy as np

cdef extern from "support_grams.h" nogil:
    void add_multiple(double* total, double weight, const double* values, Py_ssize_t n)
    void packed_outer(double* outer, const double* x, Py_ssize_t n)


def rows_with_new_support(
    const double[:, ::1] Q,
    const Py_ssize_t[::1] y,
    const Py_ssize_t[::1] vertex,
    const unsigned char[:, ::1] support,
):
    """The last column of `support` says whether a row has any."""
    found = np.empty(len(y), np.intp)
    cdef Py_ssize_t[::1] rows = found
    cdef Py_ssize_t n_classes = Q.shape[1], i, k, n_found = 0
    cdef bint differs
    with nogil:
        for i in range(y.shape[0]):
            differs = vertex[i] >= 0 and support[i, n_classes]
            if vertex[i] < 0:
                for k in range(n_classes):
                    differs |= support[i, k] != (Q[i, k] > -(k == y[i]))
            rows[n_found] = i
            n_found += differs
    return found[:n_found]


def update_pair_grams(
    double[:, ::1] grams,
    const double[:, ::1] X,
    const Py_ssize_t[::1] rows,
    const double[:, ::1] Q,
    const Py_ssize_t[::1] y,
    const double[::1] c,
    const Py_ssize_t[::1] vertex,
    unsigned char[:, ::1] support,
):
    """Keep grams[pair k > l] = Σ_i c_i a_ik a_il / |a_i| x̂_i x̂_iᵀ (a packed triangle).

    X holds `rows` only. `support` has the a_i that `grams` was last built from.
    """
    cdef Py_ssize_t n_classes = Q.shape[1], size = grams.shape[1]
    cdef double[::1] outer = np.empty(size)
    cdef Py_ssize_t[::1] members = np.empty(n_classes, np.intp)
    cdef unsigned char[::1] now = np.empty(n_classes, np.uint8)
    cdef Py_ssize_t i, m, a, b, k, other, n_members, n_before, n_now
    cdef double weight
    with nogil:
        for m in range(rows.shape[0]):
            i = rows[m]
            packed_outer(&outer[0], &X[m, 0], X.shape[1])
            n_members = n_before = n_now = 0
            for k in range(n_classes):
                now[k] = (vertex[i] < 0) & (Q[i, k] > -(k == y[i]))
                n_before += support[i, k]
                n_now += now[k]
                members[n_members] = k
                n_members += now[k] | support[i, k]
            for a in range(n_members):
                for b in range(a):
                    k, other = members[a], members[b]
                    weight = c[i] / n_now if now[k] and now[other] else 0.0
                    if support[i, k] and support[i, other]:
                        weight -= c[i] / n_before
                    if weight != 0:
                        add_multiple(&grams[_pair(k, other), 0], weight, &outer[0], size)
            for k in range(n_classes):
                support[i, k] = now[k]
            support[i, n_classes] = n_now > 0


cdef inline Py_ssize_t _pair(Py_ssize_t k, Py_ssize_t lower) noexcept nogil:
    return k * (k - 1) // 2 + lower


def assemble(
    const double[:, ::1] grams, double factor, Py_ssize_t n_classes, double[:, ::1] H
):
    """Write the lower triangle of factor Σ_{k>l} (e_k − e_l)(e_k − e_l)ᵀ ⊗ grams[k, l].

    The last class is left out.
    """
    cdef Py_ssize_t size = grams.shape[1], width = <Py_ssize_t>sqrt(2 * size)
    cdef double[:, ::1] totals = np.zeros((n_classes, size))
    cdef Py_ssize_t k, other, j, h
    cdef const double* gram
    cdef double sign
    with nogil:
        for k in range(n_classes):
            for other in range(k):
                add_multiple(&totals[k, 0], 1, &grams[_pair(k, other), 0], size)
                add_multiple(&totals[other, 0], 1, &grams[_pair(k, other), 0], size)
        for k in range(n_classes - 1):
            for other in range(k + 1):
                if other == k:
                    gram, sign = &totals[k, 0], factor
                else:
                    gram, sign = &grams[_pair(k, other), 0], -factor
                for j in range(width):
                    for h in range(j + 1):
                        H[k * width + j, other * width + h] = sign * gram[h]
                        H[k * width + h, other * width + j] = sign * gram[h]
                    gram += j + 1
