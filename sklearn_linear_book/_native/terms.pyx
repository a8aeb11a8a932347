"""Loops over the terms P(x) = l1 |x| + ½ l2 x², where lower ≤ x ≤ upper.

A path runs each of them at every step. NumPy would need a dozen calls for one, which on
a small table take longer than the step's own arithmetic.
"""

cimport cython
from libc.math cimport INFINITY, copysign, fabs

import numpy as np


@cython.final
cdef class Terms:
    def __init__(self, terms, *vectors):
        self.l1, self.l2 = terms.l1, terms.l2
        self.lower, self.upper, self.size = terms.lower, terms.upper, len(terms.l1)
        for each in (terms.l2, terms.lower, terms.upper, *vectors):
            if len(each) != self.size:
                raise ValueError("The terms and the vectors must have the same length.")

    cdef double value(self, Py_ssize_t j, double x) noexcept nogil:
        return self.l1[j] * fabs(x) + 0.5 * self.l2[j] * x * x

    cdef bint is_inside(self, Py_ssize_t j, double x) noexcept nogil:
        """Whether the term is smooth at x: on no bound, and not at the kink of |x|."""
        return self.lower[j] < x < self.upper[j] and (x != 0 or self.l1[j] == 0)

    cdef bint can_descend(self, Py_ssize_t j, double x, double gradient) noexcept nogil:
        """Whether the bounds let x move against the gradient."""
        return x < self.upper[j] if gradient < 0 else x > self.lower[j]

    cdef double feasible_share(
        self, const double[:] x, const double[:] gradient
    ) noexcept nogil:
        cdef double largest = 1
        cdef Py_ssize_t j
        for j in range(self.size):
            if fabs(gradient[j]) > self.l1[j] > 0 and self.l2[j] == 0:
                if self.can_descend(j, x[j], gradient[j]):
                    largest = max(largest, fabs(gradient[j]) / self.l1[j])
        return 1 / largest

    cdef double fenchel_gap(
        self, const double[:] x, const double[:] gradient
    ) noexcept nogil:
        cdef double gap = 0, g, excess, z
        cdef Py_ssize_t j
        for j in range(self.size):
            if self.l1[j] == 0 and self.l2[j] == 0:
                continue
            g, z = gradient[j], 0
            excess = fabs(g) - self.l1[j]
            if excess > 0 and self.l2[j] > 0:
                z = -copysign(excess, g) / self.l2[j]
            elif excess > 0 and not self.can_descend(j, x[j], g):
                z = x[j]
            z = min(max(z, self.lower[j]), self.upper[j])
            gap += g * (x[j] - z) + (self.value(j, x[j]) - self.value(j, z))
        return gap


def kkt_ratio(terms, const double[:] x, const double[:] gradient):
    """|gradient| / l1 for an x of zero, or 0 if a bound holds it; else infinity."""
    cdef Terms P = Terms(terms, x, gradient)
    result = np.zeros(P.size)
    cdef double[::1] ratio = result
    cdef Py_ssize_t j
    with nogil:
        for j in range(P.size):
            if x[j] != 0:
                ratio[j] = INFINITY
            elif fabs(gradient[j]) > 0 and P.can_descend(j, 0, gradient[j]):
                ratio[j] = fabs(gradient[j]) / P.l1[j]
    return result


def feasible_share(terms, const double[:] x, const double[:] gradient):
    """The largest factor, up to 1, by which the gradient is feasible for the dual.

    A weight sets no limit if it has a ridge, is held by a bound, or has no penalty.
    """
    cdef Terms P = Terms(terms, x, gradient)
    cdef double share
    with nogil:
        share = P.feasible_share(x, gradient)
    return share


def fenchel_gap(terms, const double[:] x, const double[:] gradient):
    """P(x) + P*(−g) + gᵀx over the penalised weights, for a g that is feasible at x.

    That is how far gᵀz + P(z) at z = x lies above its minimum.
    """
    cdef Terms P = Terms(terms, x, gradient)
    cdef double gap
    with nogil:
        gap = P.fenchel_gap(x, gradient)
    return gap


def held_on_face(terms, const double[:] x, const double[:] target):
    """The target, held so that no x leaves or crosses a kink or a bound."""
    cdef Terms P = Terms(terms, x, target)
    result = np.empty(P.size)
    cdef double[::1] held = result
    cdef Py_ssize_t j
    with nogil:
        for j in range(P.size):
            if not P.is_inside(j, x[j]):
                held[j] = x[j]
                continue
            held[j] = target[j]
            if P.l1[j] > 0 and (target[j] < 0) != (x[j] < 0):
                held[j] = 0
            held[j] = min(max(held[j], P.lower[j]), P.upper[j])
    return result
