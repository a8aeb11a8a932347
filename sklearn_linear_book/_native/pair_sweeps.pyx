"""The sweeps of `_svm/coordinate.py`, over the pairs that `_svm/pairs.py` describes."""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t


cdef extern from "pair_random.h" nogil:
    Py_ssize_t random_below(uint64_t *state, Py_ssize_t n)

cdef extern from "pair_sweeps.h" nogil:
    const int _COLUMN_GROUP "COLUMN_GROUP"
    const int CLASS_GROUP
    void prefetch(const void *start, Py_ssize_t n_bytes)
    void add_dots(const float *, const float *, Py_ssize_t, const int *, int, double *)
    void add_multiple(float a, const float *x, float *y, Py_ssize_t width)
    void sparse_dots(
        const float *, const int *, Py_ssize_t, const float *, Py_ssize_t, float *
    )
    void sparse_add(
        const float *, const int *, Py_ssize_t, float *, Py_ssize_t, const float *
    )
    void extrapolate(float momentum, float *now, float *before, Py_ssize_t n)

COLUMN_GROUP = _COLUMN_GROUP

# A row that rests on a vertex is dropped if that leads by this many mean gaps.
cdef double FAR_LEAD = 5
# A step within a face can wait if its square is below this share of the last mean.
cdef double SMALL_STEP = 0.5
# Momentum restarts when the sum of the squared steps has grown by this factor.
cdef double DIVERGING = 3
# After a sweep, the anchor moves this share of the way to the intercept.
cdef double ANCHOR_STEP = 0.1


cdef struct Row:
    Py_ssize_t index
    Py_ssize_t first_pair
    int n_pairs
    const int *classes


cdef class ScoreChange:
    """How the scores have changed within a round. It only steers, and so is float32.

    A subclass gets its kernel divided by `scale`, so that float32 can hold it.
    """

    cdef float[::1] state
    cdef double scale

    cdef void add_to(self, Row *row, double *scores) noexcept nogil:
        """Add the change to the scores of a row's pairs."""

    cdef void follow(self, Row *row, const double *step) noexcept nogil:
        """Take in a step of the multipliers of the row that `add_to` saw last."""

    cdef void expect(self, Py_ssize_t i) noexcept nogil:
        """Start to load what row i needs."""


cdef class DenseChange(ScoreChange):
    """The change in W, as classes x columns. X is padded to whole column groups."""

    cdef const float[:, ::1] X

    def __init__(self, X, n_classes, scale):
        self.X, self.scale = X, scale
        self.state = np.zeros(n_classes * X.shape[1], np.float32)

    cdef void add_to(self, Row *row, double *scores) noexcept nogil:
        cdef const float *x = &self.X[row.index, 0]
        add_dots(x, &self.state[0], self.X.shape[1], row.classes, row.n_pairs, scores)

    cdef void follow(self, Row *row, const double *step) noexcept nogil:
        cdef Py_ssize_t q, width = self.X.shape[1]
        cdef float *w
        for q in range(row.n_pairs):
            if step[q] != 0:
                w = &self.state[row.classes[q] * width]
                add_multiple(self.scale * step[q], &self.X[row.index, 0], w, width)

    cdef void expect(self, Py_ssize_t i) noexcept nogil:
        prefetch(&self.X[i, 0], sizeof(float) * self.X.shape[1])


cdef class SparseChange(ScoreChange):
    """The change in W, as columns x classes, which are read and written in groups."""

    cdef const float[::1] data
    cdef const int[::1] indices
    cdef const Py_ssize_t[::1] indptr
    cdef float[::1] by_class
    cdef int[::1] groups  # The first class of each group that the current row needs.
    cdef int n_groups
    cdef Py_ssize_t width

    def __init__(self, data, indices, indptr, n_columns, n_classes, scale):
        self.data, self.indices, self.indptr, self.scale = data, indices, indptr, scale
        self.width = (n_classes + CLASS_GROUP - 1) // CLASS_GROUP * CLASS_GROUP
        self.state = np.zeros(max(n_columns, 1) * self.width, np.float32)
        self.by_class = np.empty(self.width, np.float32)
        self.groups = np.empty(self.width, np.intc)

    cdef void add_to(self, Row *row, double *scores) noexcept nogil:
        cdef Py_ssize_t j = self.indptr[row.index], n = self.indptr[row.index + 1] - j
        cdef int q, g, k
        self.n_groups = 0
        for q in range(row.n_pairs):
            k = row.classes[q] // CLASS_GROUP * CLASS_GROUP
            for g in range(self.n_groups):
                if self.groups[g] == k:
                    break
            else:
                self.groups[self.n_groups] = k
                self.n_groups += 1
                sparse_dots(
                    &self.data[j], &self.indices[j], n,
                    &self.state[k], self.width, &self.by_class[k],
                )
            scores[q] += self.by_class[row.classes[q]]

    cdef void follow(self, Row *row, const double *step) noexcept nogil:
        cdef Py_ssize_t j = self.indptr[row.index], n = self.indptr[row.index + 1] - j
        cdef int q, g, k
        for g in range(self.n_groups):
            for k in range(CLASS_GROUP):
                self.by_class[self.groups[g] + k] = 0
        for q in range(row.n_pairs):
            self.by_class[row.classes[q]] = self.scale * step[q]
        for g in range(self.n_groups):
            k = self.groups[g]
            sparse_add(
                &self.data[j], &self.indices[j], n,
                &self.state[k], self.width, &self.by_class[k],
            )

    cdef void expect(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t j = self.indptr[i], n = self.indptr[i + 1] - j
        prefetch(&self.data[j], sizeof(float) * n)
        prefetch(&self.indices[j], sizeof(int) * n)


cdef class KernelChange(ScoreChange):
    """The change in each pair's score, which needs the kernel only within its class.

    Class k has the places edges[k] to edges[k + 1], a whole number of column groups,
    and pair p is at places[p]. The kernel among them starts at blocks[corners[k]].
    """

    cdef const float[::1] blocks
    cdef const Py_ssize_t[::1] places, edges, corners

    def __init__(self, blocks, places, edges, corners, scale):
        self.blocks, self.scale = blocks, scale
        self.places, self.edges, self.corners = places, edges, corners
        self.state = np.zeros(edges.max(), np.float32)

    cdef void add_to(self, Row *row, double *scores) noexcept nogil:
        cdef int q
        for q in range(row.n_pairs):
            scores[q] += self.state[self.places[row.first_pair + q]]

    cdef void follow(self, Row *row, const double *step) noexcept nogil:
        cdef Py_ssize_t q, k, edge, width, place
        cdef const float *kernel
        for q in range(row.n_pairs):
            if step[q] != 0:
                k, place = row.classes[q], self.places[row.first_pair + q]
                edge, width = self.edges[k], self.edges[k + 1] - self.edges[k]
                kernel = &self.blocks[self.corners[k] + (place - edge) * width]
                add_multiple(self.scale * step[q], kernel, &self.state[edge], width)


cdef class Sweeps:
    """One round of block descent on some rows. It writes `r` and `intercept`.

    While it lasts, the intercept is `intercept + coupling * imbalance`, where the
    imbalance is the sum of all rows' multipliers.
    """

    cdef ScoreChange change
    cdef Py_ssize_t[::1] rows  # The first `n_open` of them are still swept.
    cdef const Py_ssize_t[::1] starts
    cdef const int[::1] classes
    cdef const double[::1] r_at_start, scores, c, curvature
    cdef double[::1] r, r_before, intercept, imbalance, imbalance_before
    cdef double[::1] row_scores, row_target
    cdef float[::1] state_before
    cdef double coupling
    cdef uint64_t random_state

    # What the last sweep met. Steps are measured in the norm of the curvature.
    cdef double gap, weight, squared_steps, along_momentum
    # What follows from it for the next.
    cdef Py_ssize_t n_open, n_since_restart
    cdef double far_lead, small_step, least_squared_steps
    cdef readonly Py_ssize_t n_visits, n_pair_visits

    def __init__(
        self, ScoreChange change, rows, starts, classes, r, scores, c, curvature,
        intercept, imbalance, coupling, seed,
    ):
        self.change, self.rows = change, rows.copy()
        self.starts, self.classes, self.scores = starts, classes, scores
        self.r, self.r_before, self.r_at_start = r, r.copy(), r.copy()
        self.c, self.curvature = c, curvature
        self.intercept, self.coupling, self.random_state = intercept, coupling, seed
        self.imbalance, self.imbalance_before = imbalance.copy(), imbalance.copy()
        self.row_scores, self.row_target = np.empty((2, len(intercept)))
        self.state_before = np.zeros(len(change.state), np.float32)
        self.n_open, self.far_lead = len(rows), INFINITY

    def run(self, double target, double imbalance_price, Py_ssize_t n_visits):
        """Sweep for about `n_visits` more, and return whether the gap is on target."""
        cdef Py_ssize_t n_rows = self.rows.shape[0], end = self.n_visits + n_visits
        cdef Py_ssize_t n_swept, k
        cdef bint is_reached = False
        with nogil:
            while self.n_visits < end and not is_reached:
                if self.n_visits:
                    self.extrapolate()
                n_swept = self.n_open
                self.sweep()
                self.n_visits += n_swept + 1
                for k in range(self.imbalance.shape[0]):
                    self.gap += imbalance_price * fabs(self.imbalance[k])
                if self.gap <= target:  # The rows that were dropped must agree.
                    is_reached, self.n_open = n_swept == n_rows, n_rows
                self.far_lead = FAR_LEAD * self.gap / (self.weight + 1e-300)
                self.small_step = SMALL_STEP * self.squared_steps / (n_swept + 1)
        return is_reached

    cdef void sweep(self) noexcept nogil:
        """Visit the open rows in random order. A fixed one diverges with momentum."""
        cdef Py_ssize_t at, other, i, n = self.n_open
        cdef Py_ssize_t *rows = &self.rows[0]
        for at in range(n - 1):
            other = at + random_below(&self.random_state, n - at)
            rows[at], rows[other] = rows[other], rows[at]
        self.gap = self.weight = self.squared_steps = self.along_momentum = 0
        self.n_open = 0
        for at in range(n):
            if at + 4 < n:
                prefetch(&self.starts[rows[at + 4]], 1)
                self.expect(rows[at + 2])
                self.change.expect(rows[at + 1])
            i = rows[at]
            if self.visit(i):
                rows[at], rows[self.n_open] = rows[self.n_open], i
                self.n_open += 1

    cdef inline void expect(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t p = self.starts[i]
        prefetch(&self.c[i], 1)
        prefetch(&self.curvature[i], 1)
        prefetch(&self.classes[p], 1)
        prefetch(&self.scores[p], 1)
        prefetch(&self.r[p], 1)
        prefetch(&self.r_before[p], 1)

    cdef inline bint visit(self, Py_ssize_t i) noexcept nogil:
        """Maximise the dual over row i, and return whether the row stays open."""
        cdef Py_ssize_t p = self.starts[i]
        cdef Row row = Row(i, p, <int>(self.starts[i + 1] - p), &self.classes[p])
        cdef double *r = &self.r[p]
        cdef double *before = &self.r_before[p]
        cdef double *f = &self.row_scores[0]
        cdef double *target = &self.row_target[0]
        cdef double c = self.c[i], curvature = self.curvature[i], b
        cdef int q, k

        self.n_pair_visits += row.n_pairs
        for q in range(row.n_pairs):
            k = row.classes[q]
            b = self.intercept[k] + self.coupling * self.imbalance[k]
            f[q] = self.scores[p + q] + b
        self.change.add_to(&row, f)

        # The gap is that of the multipliers before momentum, as those are feasible.
        cdef double top = f[0], second = -INFINITY, gap = 0
        cdef bint has_momentum = False
        for q in range(1, row.n_pairs):
            second, top = max(second, min(top, f[q])), max(top, f[q])
            gap += before[q] * (f[q] - f[0])
            has_momentum |= r[q] != before[q]
        gap += c * (top - f[0])
        if not (gap > 0 or has_momentum):
            return top - second <= self.far_lead
        self.gap += gap
        self.weight += c

        cdef double rate = 1 / curvature
        for q in range(row.n_pairs):
            target[q] = r[q] - (f[q] - top) * rate
        project(target, row.n_pairs, c)

        cdef double *step = f
        cdef double square = 0, along = 0
        cdef bint is_within_a_face = r[0] < c and target[0] < c
        for q in range(row.n_pairs):
            step[q] = target[q] - r[q]
            square += curvature * step[q] * step[q]
            is_within_a_face &= target[q] * r[q] > 0 or step[q] == 0
        if is_within_a_face and square <= self.small_step:
            return True
        for q in range(row.n_pairs):
            along += curvature * step[q] * (target[q] - before[q])
            r[q] = target[q]
            self.imbalance[row.classes[q]] += step[q]
        self.squared_steps += square
        self.along_momentum += along
        self.change.follow(&row, step)
        return True

    cdef double next_momentum(self) noexcept nogil:
        """Nesterov's schedule. It restarts when the steps oppose it, or grow."""
        cdef double age = self.n_since_restart
        if age == 0 or self.squared_steps < self.least_squared_steps:
            self.least_squared_steps = self.squared_steps
        if (
            self.along_momentum < 0
            or self.squared_steps > DIVERGING * self.least_squared_steps
        ):
            age = 0
        self.n_since_restart = <Py_ssize_t>age + 1
        return age / (age + 3)

    cdef void extrapolate(self) noexcept nogil:
        """Repeat a share of the last sweep's move, and move the intercept's anchor."""
        cdef double momentum = self.next_momentum(), now
        cdef double *r = &self.r[0]
        cdef double *before = &self.r_before[0]
        cdef Py_ssize_t at, i, p, k
        for at in range(self.n_open):
            i = self.rows[at]
            for p in range(self.starts[i], self.starts[i + 1]):
                r[p], before[p] = r[p] + momentum * (r[p] - before[p]), r[p]
        for k in range(self.imbalance.shape[0]):
            now = self.imbalance[k]
            self.intercept[k] += ANCHOR_STEP * self.coupling * now
            self.imbalance[k] += momentum * (now - self.imbalance_before[k])
            self.imbalance_before[k] = now
        extrapolate(
            <float>momentum, &self.change.state[0], &self.state_before[0],
            self.state_before.shape[0],
        )

    def finish(self):
        """End the round, and return the change in `r`."""
        cdef Py_ssize_t at, i, p, k
        with nogil:
            for k in range(self.imbalance.shape[0]):
                self.intercept[k] += self.coupling * self.imbalance[k]
            # Momentum magnifies the rounding in the sums of rows whose step has waited.
            for at in range(self.rows.shape[0]):
                i = self.rows[at]
                if self.r[self.starts[i]] < self.c[i]:
                    self.r[self.starts[i]] = 0
                    for p in range(self.starts[i] + 1, self.starts[i + 1]):
                        self.r[self.starts[i]] -= self.r[p]
        return np.subtract(self.r, self.r_at_start)


cdef inline void project(double *r, int n_pairs, double c) noexcept nogil:
    """Move r to the nearest point with sum 0, r[0] <= c and r[1:] <= 0.

    That point is min(r - shift, bounds). Michelot's iteration finds the shift.
    """
    cdef int q, n_free = n_pairs, n_before = n_pairs + 1
    cdef double total = 0, shift = 0
    if n_pairs == 2:
        r[0] = min(max(0.5 * (r[0] - r[1]), 0.0), c)
        r[1] = -r[0]
        return
    for q in range(n_pairs):
        total += r[q]
    while 0 < n_free < n_before:
        shift, n_before = total / n_free, n_free
        n_free = r[0] - shift < c
        total = r[0] if n_free else c
        for q in range(1, n_pairs):
            total += (r[q] < shift) * r[q]
            n_free += r[q] < shift
    total = 0
    for q in range(1, n_pairs):
        r[q] = min(r[q] - shift, 0.0)
        total -= r[q]
    r[0] = c if r[0] - shift >= c else total
