"""The vector operations of limited-memory BFGS.

The two loops are algorithm 7.4 of Nocedal and Wright (2006). Every vector must be
contiguous, and have the size that its object was made for.
"""

import numpy as np

from scipy.linalg.cython_blas cimport daxpy, ddot


cdef enum:
    MEMORY = 32  # A fit seldom takes more steps than this on one Hessian.

cdef int ONE = 1


cdef inline double dot(int size, const double *a, const double *b) noexcept nogil:
    return ddot(&size, <double *> a, &ONE, <double *> b, &ONE)


cdef inline void add(int size, double factor, double *x, double *to) noexcept nogil:
    daxpy(&size, &factor, x, &ONE, to, &ONE)


cdef class SecantRing:
    """The latest pairs (s, y). The n-th lies in row n modulo the number of rows."""

    cdef readonly double[:, ::1] s, y
    cdef public Py_ssize_t n_added
    cdef readonly int size
    cdef double[MEMORY] products, alphas

    def __init__(self, int size):
        self.size = size
        self.s, self.y = np.empty((2, MEMORY, size))

    def add(self, const double[::1] s, const double[::1] y):
        """False if the pair has no positive curvature, and so is left out."""
        return self.add_pair(&s[0], &y[0])

    def newest_first(self, double[::1] q):
        """The first loop of the two-loop recursion, which overwrites q."""
        self.first_loop(&q[0])

    def oldest_first(self, double[::1] r):
        """Correct r = H₀⁻¹q by the pairs, after `newest_first` has made q."""
        self.second_loop(&r[0])

    cdef bint add_pair(self, const double *s, const double *y) noexcept nogil:
        cdef double product = dot(self.size, s, y)
        cdef Py_ssize_t k = self.n_added % MEMORY, j
        if not product > 0:
            return False
        for j in range(self.size):
            self.s[k, j], self.y[k, j] = s[j], y[j]
        self.products[k] = product
        self.n_added += 1
        return True

    cdef void first_loop(self, double *q) noexcept nogil:
        cdef Py_ssize_t n, k
        for n in range(self.n_added - 1, max(self.n_added - MEMORY, 0) - 1, -1):
            k = n % MEMORY
            self.alphas[k] = dot(self.size, &self.s[k, 0], q) / self.products[k]
            add(self.size, -self.alphas[k], &self.y[k, 0], q)

    cdef void second_loop(self, double *r) noexcept nogil:
        cdef Py_ssize_t n, k
        cdef double beta
        for n in range(max(self.n_added - MEMORY, 0), self.n_added):
            k = n % MEMORY
            beta = dot(self.size, &self.y[k, 0], r) / self.products[k]
            add(self.size, self.alphas[k] - beta, &self.s[k, 0], r)


cdef class Iterates(SecantRing):
    """A descent on gᵀd + ½ dᵀ diag(ridge) d, plus a term that the caller adds.

    The caller also fills `anchor_gradient`, which is that g, and `ridge`.
    """

    cdef readonly object anchor_gradient, ridge, step, direction, trial, trial_gradient
    cdef double[::1] g0, lam, d, v, next_d, next_g, g

    def __init__(self, int size):
        super().__init__(size)
        vectors = np.zeros((7, size))
        self.g0, self.lam, self.d, self.v, self.next_d, self.next_g, self.g = vectors
        self.anchor_gradient, self.ridge, self.step, self.direction = vectors[:4]
        self.trial, self.trial_gradient = vectors[4:6]

    def try_length(self, double length):
        """Let the trial be step − length × direction, and give the quadratic there."""
        cdef double value = 0, d
        cdef Py_ssize_t j
        for j in range(self.size):
            d = self.d[j] - length * self.v[j] if length else self.d[j]
            self.next_d[j], self.next_g[j] = d, self.g0[j] + self.lam[j] * d
            value += d * (self.g0[j] + 0.5 * self.lam[j] * d)
        return value

    def slope_at_trial(self):
        return dot(self.size, &self.next_g[0], &self.v[0])

    def accept(self):
        """Move to the trial, and leave in `direction` what H₀⁻¹ must be applied to."""
        cdef Py_ssize_t j
        for j in range(self.size):
            self.d[j] = self.next_d[j] - self.d[j]
            self.g[j] = self.next_g[j] - self.g[j]
        self.add_pair(&self.d[0], &self.g[0])
        for j in range(self.size):
            self.d[j], self.g[j] = self.next_d[j], self.next_g[j]
            self.v[j] = self.g[j]
        self.first_loop(&self.v[0])

    def finish_direction(self):
        """Turn `direction` into H⁻¹g, once the caller has applied H₀⁻¹ to it.

        Returns gᵀH⁻¹g, and gᵀ diag(ridge)⁻¹ g over the weights that have a ridge.
        """
        cdef double by_ridge = 0
        cdef Py_ssize_t j
        self.second_loop(&self.v[0])
        for j in range(self.size):
            if self.lam[j] > 0:
                by_ridge += self.g[j] * self.g[j] / self.lam[j]
        return dot(self.size, &self.g[0], &self.v[0]), by_ridge
