"""The Hessian of the SVM's Newton method, from a Gram matrix per pair of classes.

For the classes k > l that is Σ_i c_i a_ik a_il / |a_i| x̂_i x̂_iᵀ, where a_i marks the
support of row i. Only its lower triangle is stored, with padded rows. `width` is the
length of x̂, which ends in a 1 if there is an intercept.
"""

from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

import numpy as np

cdef extern from "support_grams.h" nogil:
    Py_ssize_t padded(Py_ssize_t length)
    void add_gram(
        const double** x,
        const double* weight,
        Py_ssize_t n_rows,
        Py_ssize_t width,
        double* gram,
    )

cdef enum:
    QUEUE_LENGTH = 64

cdef struct Queue:  # the rows that wait to be added to one pair's Gram matrix
    Py_ssize_t n
    const double* x[QUEUE_LENGTH]
    double weight[QUEUE_LENGTH]


def zero_grams(Py_ssize_t n_classes, Py_ssize_t width):
    """One row for each pair of classes."""
    cdef Py_ssize_t j, size = 0
    for j in range(0, width, 4):
        size += 4 * padded(j + 1)
    return np.zeros((_pair(n_classes, 0), size))


cdef inline Py_ssize_t _pair(Py_ssize_t k, Py_ssize_t lower) noexcept nogil:
    return k * (k - 1) // 2 + lower


def changed_rows(const unsigned char[:, ::1] now, const unsigned char[:, ::1] before):
    """The rows in which two arrays of supports differ."""
    found = np.empty(len(now), np.intp)
    cdef Py_ssize_t[::1] rows = found
    cdef Py_ssize_t n_classes = now.shape[1], n_found = 0, start = 0, end, i
    with nogil:
        while start < now.shape[0]:  # Few rows change, so most blocks are equal.
            end = min(start + 32, now.shape[0])
            if memcmp(&now[start, 0], &before[start, 0], (end - start) * n_classes):
                for i in range(start, end):
                    rows[n_found] = i
                    n_found += memcmp(&now[i, 0], &before[i, 0], n_classes) != 0
            start = end
    return found[:n_found]


def update_grams(
    double[:, ::1] grams,
    Py_ssize_t width,
    const double[:, ::1] X,
    const double[::1] c,
    const unsigned char[:, ::1] now,
    const unsigned char[:, ::1] before,
    const Py_ssize_t[::1] classes,
):
    """Move these rows from the supports `before` to those `now`.

    Only the pairs whose greater class is in `classes` are written, so that threads can
    share the work.
    """
    cdef Py_ssize_t n_rows = X.shape[0], n_features = X.shape[1]
    cdef Py_ssize_t n_classes = now.shape[1]
    cdef double[:, ::1] X_hat = np.zeros((n_rows, padded(n_features + 1)))
    cdef double[::1] new = np.empty(n_rows), old = np.empty(n_rows)
    # Each row's classes, now or before, in order; and one class's rows.
    cdef int[:, ::1] members = np.empty((n_rows, n_classes), np.intc)
    cdef int[::1] rows = np.empty(n_rows, np.intc)
    cdef Queue* queues = <Queue*>calloc(n_classes, sizeof(Queue))
    if not queues:
        raise MemoryError
    cdef Queue* queue
    cdef Py_ssize_t i, k, m, n, position, n_now, n_before
    cdef int* other
    with nogil:
        for i in range(n_rows):
            memcpy(&X_hat[i, 0], &X[i, 0], n_features * sizeof(double))
            X_hat[i, n_features], n, n_now, n_before = 1, 0, 0, 0
            for k in range(n_classes):
                members[i, n] = k
                n += now[i, k] | before[i, k]
                n_now, n_before = n_now + now[i, k], n_before + before[i, k]
            new[i], old[i] = c[i] / max(n_now, 1), c[i] / max(n_before, 1)
        for position in range(classes.shape[0]):
            k, n = classes[position], 0
            for i in range(n_rows):
                rows[n] = i
                n += now[i, k] | before[i, k]
            for m in range(n):
                i, other = rows[m], &members[rows[m], 0]
                while other[0] < k:
                    queue = &queues[other[0]]
                    queue.x[queue.n] = &X_hat[i, 0]
                    queue.weight[queue.n] = (
                        new[i] * (now[i, k] & now[i, other[0]])
                        - old[i] * (before[i, k] & before[i, other[0]])
                    )
                    queue.n += queue.weight[queue.n] != 0
                    if queue.n == QUEUE_LENGTH:
                        _flush(queue, width, &grams[_pair(k, other[0]), 0])
                    other += 1
            for m in range(k):
                _flush(&queues[m], width, &grams[_pair(k, m), 0])
    free(queues)


cdef inline void _flush(Queue* queue, Py_ssize_t width, double* gram) noexcept nogil:
    if queue.n:
        add_gram(queue.x, queue.weight, queue.n, width, gram)
    queue.n = 0


def assemble(
    const double[:, ::1] grams, double sigma, const double[::1] ridge, double[:, ::1] H
):
    """Write the blocks on and above the diagonal of the Hessian, less its last class.

    H = σ Σ_{k>l} (e_k − e_l)(e_k − e_l)ᵀ ⊗ grams[k, l] + (I − 11ᵀ / K) ⊗ diag(ridge)
    """
    cdef Py_ssize_t width = ridge.shape[0], n_classes = H.shape[0] // width + 1
    cdef double[:, ::1] totals = np.zeros((n_classes, grams.shape[1]))
    cdef Py_ssize_t k, other, j, h, top, left
    cdef const double* gram
    cdef double factor
    with nogil:
        for k in range(n_classes):
            for other in range(k):
                gram = &grams[_pair(k, other), 0]
                for h in range(grams.shape[1]):
                    totals[k, h] += gram[h]
                    totals[other, h] += gram[h]
        for other in range(n_classes - 1):
            for k in range(other, n_classes - 1):
                if other == k:
                    gram, factor = &totals[k, 0], sigma
                else:
                    gram, factor = &grams[_pair(k, other), 0], -sigma
                top, left = other * width, k * width
                for j in range(width):
                    for h in range(j + 1):
                        H[top + j, left + h] = H[top + h, left + j] = factor * gram[h]
                    H[top + j, left + j] += ridge[j] * ((other == k) - 1.0 / n_classes)
                    gram += padded(j + 1)
