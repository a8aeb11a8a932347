"""The minimum of gᵀd + ½ dᵀHd + Σ (l1 |x| + ½ l2 x²) within bounds, for x = start + d.

H is seen through a `state` that is linear in d. It comes in one of two forms.

* A float64 matrix. The state is Hd.
* H = AᵀA − BᵀB − CCᵀ in float32. A has a block of rows for each class, and a column of
  A lies in the block of its class. B has one such block, or is None. C has few columns.
  The state is Ad, Bd and Cᵀd, one after the other. A column keeps the rows in which its
  class is unlikely, since skipping them saves no time.

References
----------
* Bertrand, Q. and Massias, M. (2021). Anderson acceleration of coordinate descent.
  Proceedings of Machine Learning Research 130, 1288–1296.
"""

cimport cython
from libc.math cimport copysign, fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .columns cimport (
    Deferred,
    add_double,
    add_later,
    dot_after,
    dot_double,
    dot_float,
    settle,
)

import numpy as np


cdef enum:
    WINDOW = 8  # Anderson's method mixes the results of so many sweeps.


cdef class _Hessian:
    cdef double noise  # This is the relative error of its arithmetic.

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        """(Hd)[j]"""
        return 0

    cdef void move(self, Py_ssize_t j, double t) noexcept nogil:
        """d[j] += t"""

    cdef double curvature(self, const double *d) noexcept nogil:
        """dᵀHd"""
        return 0

    cdef void save(self, int slot) noexcept nogil:
        """Keep the state in that place of the window."""

    cdef void mix(self, int n, const double *shares, int base) noexcept nogil:
        """Take the saved state `base`, plus shares of the first n states less it."""


cdef class _Matrix(_Hessian):
    cdef const double[:, ::1] H
    cdef double[::1] state
    cdef double[:, ::1] saved
    cdef Py_ssize_t size

    def __init__(self, H, state):
        self.H, self.state, self.size, self.noise = H, state, len(state), 1e-14
        self.saved = np.empty((WINDOW, self.size))

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return self.state[j]

    cdef void move(self, Py_ssize_t j, double t) noexcept nogil:
        add_double(self.size, t, &self.H[j, 0], NULL, &self.state[0])

    cdef double curvature(self, const double *d) noexcept nogil:
        return dot_double(self.size, d, NULL, &self.state[0])

    cdef void save(self, int slot) noexcept nogil:
        memcpy(&self.saved[slot, 0], &self.state[0], self.size * sizeof(double))

    cdef void mix(self, int n, const double *shares, int base) noexcept nogil:
        _mix(self.size, &self.saved[0, 0], n, shares, base, &self.state[0])


cdef class _Factors(_Hessian):
    cdef const float[::1] a, b
    cdef const int32_t[::1] rows
    cdef const Py_ssize_t[::1] edges, classes
    cdef const float[:, ::1] C
    cdef float[::1] state
    cdef float[:, ::1] saved
    cdef float *of_b
    cdef float *of_c
    cdef Deferred to_a, to_b
    cdef Py_ssize_t size, height, n_positive
    cdef bint has_b

    def __init__(self, factors, state):
        self.a, self.b, self.rows, self.edges, self.classes, self.C, self.height = (
            factors
        )
        self.has_b = self.b is not None
        self.state, self.size, self.noise = state, len(state), 1e-6
        self.saved = np.empty((WINDOW, self.size), np.float32)
        self.n_positive = self.size - self.C.shape[1] - self.has_b * self.height
        self.of_b = &self.state[0] + self.n_positive
        self.of_c = &self.state[0] + self.size - self.C.shape[1]

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t start = self.edges[j], n = self.edges[j + 1] - start, k
        cdef const int32_t *rows = &self.rows[start] if n < self.height else NULL
        cdef float *of_a = &self.state[self.classes[j] * self.height]
        cdef double total = dot_after(&self.to_a, n, &self.a[start], rows, of_a)
        if self.has_b:
            total -= dot_after(&self.to_b, n, &self.b[start], rows, self.of_b)
        for k in range(self.C.shape[1]):
            total -= self.C[j, k] * self.of_c[k]
        return total

    cdef void move(self, Py_ssize_t j, double t) noexcept nogil:
        cdef Py_ssize_t start = self.edges[j], n = self.edges[j + 1] - start, k
        cdef const int32_t *rows = &self.rows[start] if n < self.height else NULL
        cdef float *of_a = &self.state[self.classes[j] * self.height]
        add_later(&self.to_a, n, <float> t, &self.a[start], rows, of_a)
        if self.has_b:
            add_later(&self.to_b, n, <float> t, &self.b[start], rows, self.of_b)
        for k in range(self.C.shape[1]):
            self.of_c[k] += <float> t * self.C[j, k]

    cdef double curvature(self, const double *d) noexcept nogil:
        """dᵀHd. It applies the deferred additions, so `save` and `mix` must follow."""
        settle(&self.to_a)
        settle(&self.to_b)
        return dot_float(self.n_positive, &self.state[0], NULL, &self.state[0]) - (
            dot_float(self.size - self.n_positive, self.of_b, NULL, self.of_b)
        )

    cdef void save(self, int slot) noexcept nogil:
        memcpy(&self.saved[slot, 0], &self.state[0], self.size * sizeof(float))

    cdef void mix(self, int n, const double *shares, int base) noexcept nogil:
        _mix(self.size, &self.saved[0, 0], n, shares, base, &self.state[0])


cdef void _mix(
    Py_ssize_t size,
    const cython.floating *saved,
    int n,
    const double *shares,
    int base,
    cython.floating *out,
) noexcept nogil:
    """The shares can be large, so they multiply differences and not whole vectors."""
    cdef const cython.floating *last = saved + base * size
    cdef cython.floating share
    cdef Py_ssize_t i, k
    memcpy(out, last, size * sizeof(cython.floating))
    for k in range(n):
        share = <cython.floating> shares[k]
        for i in range(size * (k != base)):
            out[i] += share * (saved[k * size + i] - last[i])


@cython.final
cdef class _Descent:
    cdef _Hessian H
    cdef const double[::1] diagonal, gradient, start, l1, l2, lower, upper
    cdef double[::1] x, d
    cdef double[::1] slack  # How far a zero is from joining, as a share of its l1.
    cdef double[:, ::1] saved, changes  # The last sweeps' x and steps, in a ring.
    cdef double products[WINDOW][WINDOW]  # The inner products of those steps.
    cdef Py_ssize_t size
    cdef int n_saved
    cdef double worst  # This is the last sweep's largest violation, over its l1.

    def __init__(self, _Hessian H, tuple model, x):
        self.H, self.x, self.size = H, x, len(x)
        self.diagonal, self.gradient, self.start = model[:3]
        self.l1, self.l2, self.lower, self.upper = model[3:]
        self.d, self.slack = np.zeros((2, self.size))
        self.saved, self.changes = np.empty((2, WINDOW, self.size))

    cdef double sweep(self, const Py_ssize_t[::1] extra) noexcept nogil:
        """Minimise over each x in turn: first those in `extra`, and then all.

        Returns the duality gap, as estimated from the violations that were met.
        """
        cdef double *change = &self.changes[self.n_saved % WINDOW, 0]
        cdef double h, pull, new, t, violation, total = 0, penalty = 0, worst = 0
        cdef Py_ssize_t j, visit, n_extra = extra.shape[0]
        for j in range(self.size):
            change[j] = 0
            self.slack[j] -= self.worst
        for visit in range(n_extra + self.size):
            j = extra[visit] if visit < n_extra else visit - n_extra
            if self.x[j] == 0 and self.slack[j] > 0:  # It was far from joining.
                continue
            h = self.diagonal[j] + 1e-300
            pull = h * self.x[j] - self.gradient[j] - self.H.slope(j)
            self.slack[j] = 1 - fabs(pull) / self.l1[j] if self.l1[j] else 0
            h += self.l2[j]
            # The penalty enters here, as its proximal step: the soft threshold.
            new = copysign(max(fabs(pull) - self.l1[j], 0.0), pull) / h
            new = min(max(new, self.lower[j]), self.upper[j])
            t = new - self.x[j]
            if t != 0:
                self.H.move(j, t)
                self.x[j] = new
                change[j] += t * sqrt(h)
            if visit < n_extra:
                continue
            violation = fabs(t * h)
            if self.l1[j]:
                worst = max(worst, violation / self.l1[j])
            if self.l2[j]:
                total += violation * violation / (2 * self.l2[j])
            else:
                total += violation * fabs(new)
                penalty += self.l1[j] * fabs(new)
        self.worst = worst
        return total + worst * penalty

    cdef double value(self) noexcept nogil:
        """The model at x, less that at the start."""
        cdef double total = 0, x, start
        cdef Py_ssize_t j
        for j in range(self.size):
            x, start = self.x[j], self.start[j]
            self.d[j] = x - start
            total += self.d[j] * (self.gradient[j] + self.l2[j] * (x + start) / 2)
            total += self.l1[j] * (fabs(x) - fabs(start))
        return total + self.H.curvature(&self.d[0]) / 2

    cdef void extrapolate(self, double value) noexcept nogil:
        """Go to the mix of the last sweeps whose changes cancel best, if that gains."""
        cdef int last = self.n_saved % WINDOW, n = min(self.n_saved + 1, WINDOW), k
        cdef double shares[WINDOW]
        cdef double before, inside
        cdef Py_ssize_t j
        self.n_saved += 1
        memcpy(&self.saved[last, 0], &self.x[0], self.size * sizeof(double))
        self.H.save(last)
        for k in range(n):
            self.products[k][last] = self.products[last][k] = dot_double(
                self.size, &self.changes[k, 0], NULL, &self.changes[last, 0]
            )
        if n == 1 or not _least_mix(n, self.products, shares):
            return
        _mix(self.size, &self.saved[0, 0], n, shares, last, &self.x[0])
        self.H.mix(n, shares, last)
        for j in range(self.size):  # No weight leaves or crosses its kink by a mix.
            before, inside = self.saved[last, j], self.x[j]
            if self.l1[j] and not inside * before > 0:
                inside = 0
            inside = min(max(inside, self.lower[j]), self.upper[j])
            if inside != self.x[j]:
                self.H.move(j, inside - self.x[j])
                self.x[j] = inside
        if not self.value() <= value + self.H.noise * fabs(value):
            _mix(self.size, &self.saved[0, 0], 0, shares, last, &self.x[0])
            self.H.mix(0, shares, last)


cdef bint _least_mix(int n, double[WINDOW][WINDOW] G, double *c) noexcept nogil:
    """The c with a sum of 1 that has the least cᵀGc. False if G is singular."""
    cdef double A[WINDOW][WINDOW]
    cdef double ratio, total = 0
    cdef int i, j, k
    memcpy(A, G, sizeof(A))
    for i in range(n):
        A[i][i] *= 1 + 1e-10
        c[i] = 1
    for k in range(n):
        if not A[k][k] > 0:
            return False
        for i in range(k + 1, n):
            ratio = A[i][k] / A[k][k]
            c[i] -= ratio * c[k]
            for j in range(k + 1, n):
                A[i][j] -= ratio * A[k][j]
    for k in range(n - 1, -1, -1):
        for j in range(k + 1, n):
            c[k] -= A[k][j] * c[j]
        c[k] /= A[k][k]
        total += c[k]
    for k in range(n):
        c[k] /= total
    return True


def descend(
    hessian,
    state,
    tuple model,
    x,
    const Py_ssize_t[::1] extra,
    tuple goal,
    double first_gap,
    Py_ssize_t max_sweeps,
    bint extrapolates,
):
    """Sweep over x, which must not be empty. It and the state are changed in place.

    `hessian` is the matrix, or the values of A and of B, their rows, the edges between
    their columns, the columns' classes, C, and the height of a block, which a dense
    column fills. `model` is H's diagonal, g, the start, l1, l2, and the two bounds.

    `goal` is (allowed, far, forcing, most). The sweeps end at a gap of `allowed`, or
    where rounding hides the gap. Once the model has fallen by `far`, they also end at a
    gap below that fall, or below `forcing` times the first gap. A fall of `most` ends
    them at once.

    Returns the number of sweeps, whether they sufficed, the first gap, which the next
    call must get back in place of zero, and the model's fall.
    """
    cdef _Hessian H = (_Factors if type(hessian) is tuple else _Matrix)(hessian, state)
    cdef _Descent descent = _Descent(H, model, x)
    cdef double allowed, far, forcing, most, gap, value = 0
    allowed, far, forcing, most = goal
    cdef Py_ssize_t n_sweeps = 0
    cdef bint is_done = False
    with nogil:
        while n_sweeps < max_sweeps and not is_done:
            gap, n_sweeps = descent.sweep(extra), n_sweeps + 1
            first_gap, value = first_gap or gap, descent.value()
            is_done = not gap > max(allowed, 10 * H.noise * first_gap) or (
                -value > far and gap <= max(-value, forcing * first_gap)
            )
            is_done = is_done or -value > most
            if extrapolates and not is_done:
                descent.extrapolate(value)
    return n_sweeps, is_done, first_gap, -value
