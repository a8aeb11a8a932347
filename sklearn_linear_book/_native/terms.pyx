"""Loops over the terms P(x) = l1 |x| + ½ l2 x², where lower ≤ x ≤ upper.

A path runs each of them at every step. NumPy would need a dozen calls for one, which on
a small table take longer than the step's own arithmetic.
"""

from libc.math cimport INFINITY, copysign, fabs

import numpy as np


cdef class _Terms:
    cdef const double[:] l1, l2, lower, upper
    cdef Py_ssize_t size

    def __init__(self, terms, x, other):
        self.l1, self.l2 = terms.l1, terms.l2
        self.lower, self.upper, self.size = terms.lower, terms.upper, len(x)
        if not (
            len(other) == self.size == self.l1.shape[0] == self.l2.shape[0]
            == self.lower.shape[0] == self.upper.shape[0]
        ):
            raise ValueError("The terms and both vectors must have the same length.")

    cdef inline double value(self, Py_ssize_t j, double x) noexcept nogil:
        return self.l1[j] * fabs(x) + 0.5 * self.l2[j] * x * x

    cdef inline bint can_descend(
        self, Py_ssize_t j, double x, double gradient
    ) noexcept nogil:
        """Whether the bounds let x move against the gradient."""
        return x < self.upper[j] if gradient < 0 else x > self.lower[j]


def kkt_ratio(terms, const double[:] x, const double[:] gradient):
    """|gradient| / l1 for an x of zero, or 0 if a bound holds it; else infinity."""
    cdef _Terms P = _Terms(terms, x, gradient)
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
    cdef _Terms P = _Terms(terms, x, gradient)
    cdef double largest = 1
    cdef Py_ssize_t j
    with nogil:
        for j in range(P.size):
            if fabs(gradient[j]) > P.l1[j] > 0 and P.l2[j] == 0:
                if P.can_descend(j, x[j], gradient[j]):
                    largest = max(largest, fabs(gradient[j]) / P.l1[j])
    return 1 / largest


def fenchel_gap(terms, const double[:] x, const double[:] gradient):
    """P(x) + P*(−g) + gᵀx over the penalised weights, for a g that is feasible at x.

    That is how far gᵀz + P(z) at z = x lies above its minimum.
    """
    cdef _Terms P = _Terms(terms, x, gradient)
    cdef double gap = 0, g, excess, z
    cdef Py_ssize_t j
    with nogil:
        for j in range(P.size):
            if P.l1[j] == 0 and P.l2[j] == 0:
                continue
            g, z = gradient[j], 0
            excess = fabs(g) - P.l1[j]
            if excess > 0 and P.l2[j] > 0:
                z = -copysign(excess, g) / P.l2[j]
            elif excess > 0 and not P.can_descend(j, x[j], g):
                z = x[j]
            z = min(max(z, P.lower[j]), P.upper[j])
            gap += g * (x[j] - z) + (P.value(j, x[j]) - P.value(j, z))
    return gap


def held_on_face(terms, const double[:] x, const double[:] target):
    """The target, held so that no x leaves or crosses a kink or a bound."""
    cdef _Terms P = _Terms(terms, x, target)
    result = np.empty(P.size)
    cdef double[::1] held = result
    cdef Py_ssize_t j
    with nogil:
        for j in range(P.size):
            if not P.lower[j] < x[j] < P.upper[j] or (x[j] == 0 and P.l1[j] > 0):
                held[j] = x[j]
                continue
            held[j] = target[j]
            if P.l1[j] > 0 and (target[j] < 0) != (x[j] < 0):
                held[j] = 0
            held[j] = min(max(held[j], P.lower[j]), P.upper[j])
    return result
