"""The active-set method, by one Cholesky factor that weights join and leave.

A face is a set of weights on which the penalty is smooth: each keeps its sign, and
stays within its bounds. U is the upper triangle for which UᵀU is the face's Hessian.

References
----------
* Gill, P. E., Golub, G. H., Murray, W. and Saunders, M. A. (1974). Methods for
  modifying matrix factorizations. Mathematics of Computation 28, 505–535.
"""

cimport cython
from libc.math cimport copysign, fabs, sqrt
from libc.string cimport memcpy, memset

from .columns cimport add_double, dot_double

import numpy as np

# A penalised weight's curvature grows by this share, so that dependent columns still
# have a factor. A step along their null space then runs until some weight is zero.
cdef double LIFT = 1e-12
# A column depends on the face if less than this share of its curvature is its own.
cdef double DEPENDENT = 1e-9
cdef double TIE = 1e-10  # A violation of this share of l1 is rounding.


@cython.final
cdef class KeptFace:
    """Minimises a quadratic with the Hessian H, plus a multiple of the terms.

    The factor serves the next call too, unless that has another ridge. Nothing tells
    whether the minimum was reached, so the caller must bound the gap.
    """

    def __init__(self, H, Terms terms):
        self.H, self.terms, self.has_ridge = H, terms, False
        for j in range(terms.size):
            self.has_ridge |= terms.l2[j] > 0
        self.members, self.kept = np.empty((2, terms.size), np.intp)
        self.is_member = np.zeros(terms.size, np.uint8)
        self.U = np.empty((terms.size, terms.size))
        self.move, self.slope, self.low, self.high = np.empty((4, terms.size))
        self.work = np.empty(terms.size)

    cdef void minimize(self, double strength, double *x, double *g) noexcept nogil:
        """Move x to the minimum. g is the quadratic's gradient at x, and moves too."""
        cdef Py_ssize_t n = self.terms.size, j, n_joined
        if self.has_ridge and strength != self.strength:
            self.size = 0
            memset(&self.is_member[0], 0, n)
        self.strength = strength
        self._keep_inside(x)
        for j in range(n - 1, -1, -1):  # The intercept goes first, to centre the rest.
            if self.terms.is_inside(j, x[j]) and not self.is_member[j]:
                self._join(j, True)
        self._minimize_on_face(x, g)
        for _ in range(n):
            n_joined = 0
            for j in range(n):
                if not self.is_member[j] and self._descent(j, x[j], g[j]):
                    # Of two equal columns, the second no longer violates after a step.
                    n_joined += self._join(j, n_joined == 0)
            if not (n_joined and self._minimize_on_face(x, g) > 0):
                return

    cdef double _descent(self, Py_ssize_t j, double x, double g) noexcept nogil:
        """The sign of the move from a kink or a bound that gains; 0 if none does."""
        cdef double l1 = self.strength * self.terms.l1[j]
        cdef double slope = g + self.strength * self.terms.l2[j] * x
        if x != 0:
            slope += copysign(l1, x)
        else:
            slope = copysign(max(fabs(slope) - l1, 0.0), slope)
        if fabs(slope) > TIE * l1 and self.terms.can_descend(j, x, slope):
            return -copysign(1, slope)
        return 0

    cdef bint _join(self, Py_ssize_t j, bint may_depend) noexcept nogil:
        """Add the weight to the factor. False if its column is refused as dependent."""
        cdef Py_ssize_t n = self.size, i
        cdef double *column = &self.work[0]
        cdef double whole = self.H[j, j] + self.strength * self.terms.l2[j], own
        for i in range(n):
            column[i] = self.H[j, self.members[i]]
        _solve_transposed(self.U, n, column)
        own = whole - dot_double(n, column, NULL, column)
        if own < DEPENDENT * whole and not may_depend:
            return False
        if self.terms.l1[j] or self.terms.l2[j]:
            own = max(own, 0.0) + LIFT * whole
        for i in range(n):
            self.U[i, n] = column[i]
        self.U[n, n], self.members[n], self.is_member[j] = sqrt(own), j, True
        self.size += 1
        return True

    cdef void _keep_inside(self, const double *x) noexcept nogil:
        """Delete from the factor each weight that is at a kink or on a bound."""
        cdef Py_ssize_t n = 0, i, k
        for i in range(self.size):
            if self.terms.is_inside(self.members[i], x[self.members[i]]):
                self.kept[n], n = i, n + 1
            else:
                _decouple(self.U, self.size, i)
                self.is_member[self.members[i]] = False
        for i in range(n if n < self.size else 0):
            self.members[i] = self.members[self.kept[i]]
            for k in range(i, n):
                self.U[i, k] = self.U[self.kept[i], self.kept[k]]
        self.size = n

    cdef double _minimize_on_face(self, double *x, double *g) noexcept nogil:
        """Returns the fall. g moves by the step itself, which x may round away."""
        cdef Py_ssize_t i, j
        cdef double sign, gain, low, high
        for i in range(self.size):
            j = self.members[i]
            sign = copysign(1, x[j]) if x[j] else self._descent(j, 0, g[j])
            self.slope[i] = g[j] + self.strength * (
                self.terms.l1[j] * sign + self.terms.l2[j] * x[j]
            )
            low, high = self.terms.lower[j], self.terms.upper[j]
            if self.terms.l1[j] and sign > 0:
                low = max(low, 0.0)
            elif self.terms.l1[j]:
                high = min(high, 0.0)
            self.move[i], self.low[i], self.high[i] = 0, low - x[j], high - x[j]
        gain = _walk(
            self.U, self.size, self.slope, self.low, self.high, self.move, self.work
        )
        for i in range(self.size):
            j = self.members[i]
            add_double(self.terms.size, self.move[i], &self.H[j, 0], NULL, g)
            low, high = self.terms.lower[j], self.terms.upper[j]
            if self.move[i] == low - x[j] or self.move[i] == high - x[j]:
                x[j] = low if self.move[i] == low - x[j] else high  # It lands exactly.
            else:
                x[j] = min(max(x[j] + self.move[i], low), high)
        self._keep_inside(x)
        return gain


def walk_face(
    double[:, ::1] U,
    double[::1] slope,
    const double[::1] low,
    const double[::1] high,
    double[::1] x,
):
    """Take Newton steps for the Hessian UᵀU, and keep x between `low` and `high`.

    A weight that reaches its limit stays there. Rotations delete it from the factor,
    which spares a new factorisation. U, `slope` and x are overwritten. Returns the
    model's fall.
    """
    cdef double[::1] step = np.empty(x.shape[0])
    cdef double gain
    with nogil:
        gain = _walk(U, x.shape[0], slope, low, high, x, step)
    return gain


cdef double _walk(
    double[:, ::1] U,
    Py_ssize_t n,
    double[::1] slope,
    const double[::1] low,
    const double[::1] high,
    double[::1] x,
    double[::1] step,
) noexcept nogil:
    cdef Py_ssize_t i, first
    cdef double length, limit, edge = 0, gain = 0
    for _ in range(n):
        memcpy(&step[0], &slope[0], n * sizeof(double))
        _solve_transposed(U, n, &step[0])
        for i in range(n - 1, -1, -1):
            step[i] -= dot_double(n - i - 1, &U[i, i] + 1, NULL, &step[i] + 1)
            step[i] /= U[i, i]
        length, first = 1, -1
        for i in range(n):
            limit = low[i] if step[i] > 0 else high[i]
            if step[i] != 0 and (x[i] - limit) / step[i] < length:
                length, first, edge = (x[i] - limit) / step[i], i, limit
        gain += (length - length**2 / 2) * dot_double(n, &slope[0], NULL, &step[0])
        for i in range(n):
            x[i] = min(max(x[i] - length * step[i], low[i]), high[i])
            slope[i] *= 1 - length
        if first < 0:
            break
        _decouple(U, n, first)
        x[first], slope[first] = edge, 0
    return gain


cdef void _solve_transposed(double[:, ::1] U, Py_ssize_t n, double *v) noexcept nogil:
    """v ← U⁻ᵀv"""
    cdef Py_ssize_t i
    for i in range(n):
        v[i] /= U[i, i]
        add_double(n - i - 1, -v[i], &U[i, i] + 1, NULL, v + i + 1)


cdef void _decouple(double[:, ::1] U, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Clear the row and the column k but for the diagonal, and keep the rest of UᵀU."""
    cdef Py_ssize_t i, j
    cdef double radius, cosine, sine, upper
    for i in range(k + 1, n):
        if U[k, i] == 0:
            continue
        radius = sqrt(U[i, i] * U[i, i] + U[k, i] * U[k, i])
        cosine, sine = U[i, i] / radius, U[k, i] / radius
        for j in range(i, n):
            upper = U[i, j]
            U[i, j] = cosine * upper + sine * U[k, j]
            U[k, j] = cosine * U[k, j] - sine * upper
    for i in range(k):
        U[i, k] = 0
    memset(&U[k, k] + 1, 0, (n - k - 1) * sizeof(double))
