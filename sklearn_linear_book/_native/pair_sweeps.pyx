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
        cdef Py_ssize_t q, k, edge, width, start
        for q in range(row.n_pairs):
            if step[q] != 0:
                k = row.classes[q]
                edge, width = self.edges[k], self.edges[k + 1] - self.edges[k]
                start = self.corners[k] + (self.places[row.first_pair + q] - edge) * width
                add_multiple(
                    self.scale * step[q], &self.blocks[start], &self.state[edge], width
                )


cdef class Sweeps:
    """One round of block descent on some rows. It writes `r` and `intercept`.

    While it lasts, the intercept is `intercept + coupling * imbalance`, where the
    imbalance is the sum of all rows' multipliers.
    """

    # What the last sweep met. Steps are measured in the norm of the curvature.
    cdef readonly double gap, weight, squared_steps, along_momentum, total_imbalance
    cdef readonly Py_ssize_t n_open

    cdef ScoreChange change
    cdef Py_ssize_t[::1] rows
    cdef const Py_ssize_t[::1] starts
    cdef const int[::1] classes
    cdef const double[::1] r_at_start, scores, c, curvature
    cdef double[::1] r, r_before, intercept, imbalance, imbalance_before
    cdef double[::1] row_scores, row_target
    cdef float[::1] state_before
    cdef double coupling
    cdef uint64_t random_state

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

    def sweep(self, Py_ssize_t n_rows, double far_lead, double small_step):
        """Visit the first `n_rows` in random order, and move the open ones to the front.

        A row is not open if it rests on a vertex that leads by over `far_lead`. A step
        within a face is left for later if its square is at most `small_step`.
        """
        cdef Py_ssize_t at, other, i, k
        cdef Py_ssize_t *rows = &self.rows[0]
        with nogil:
            for at in range(n_rows - 1):
                other = at + random_below(&self.random_state, n_rows - at)
                rows[at], rows[other] = rows[other], rows[at]
            self.gap = self.weight = self.squared_steps = self.along_momentum = 0
            self.total_imbalance = self.n_open = 0
            for at in range(n_rows):
                if at + 4 < n_rows:
                    prefetch(&self.starts[rows[at + 4]], 1)
                    prefetch(&self.c[rows[at + 2]], 1)
                    prefetch(&self.curvature[rows[at + 2]], 1)
                    self.expect(self.starts[rows[at + 2]])
                    self.change.expect(rows[at + 1])
                i = rows[at]
                if self.visit(i, far_lead, small_step):
                    rows[at], rows[self.n_open] = rows[self.n_open], i
                    self.n_open += 1
            for k in range(self.imbalance.shape[0]):
                self.total_imbalance += fabs(self.imbalance[k])

    cdef inline void expect(self, Py_ssize_t pair) noexcept nogil:
        prefetch(&self.classes[pair], 1)
        prefetch(&self.scores[pair], 1)
        prefetch(&self.r[pair], 1)
        prefetch(&self.r_before[pair], 1)

    cdef inline bint visit(
        self, Py_ssize_t i, double far_lead, double small_step
    ) noexcept nogil:
        """Maximise the dual over row i, and return whether the row stays open."""
        cdef Py_ssize_t p = self.starts[i]
        cdef Row row = Row(i, p, <int>(self.starts[i + 1] - p), &self.classes[p])
        cdef double *r = &self.r[p]
        cdef double *before = &self.r_before[p]
        cdef double *f = &self.row_scores[0]
        cdef double *target = &self.row_target[0]
        cdef double c = self.c[i], curvature = self.curvature[i]
        cdef int q, k

        for q in range(row.n_pairs):
            k = row.classes[q]
            f[q] = (
                self.scores[p + q] + self.intercept[k] + self.coupling * self.imbalance[k]
            )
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
            return top - second <= far_lead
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
        if is_within_a_face and square <= small_step:
            return True
        for q in range(row.n_pairs):
            along += curvature * step[q] * (target[q] - before[q])
            r[q] = target[q]
            self.imbalance[row.classes[q]] += step[q]
        self.squared_steps += square
        self.along_momentum += along
        self.change.follow(&row, step)
        return True

    def extrapolate(self, Py_ssize_t n_rows, double momentum, double anchor_step):
        """Repeat a share of the last sweep's move, and move the intercept's anchor."""
        cdef Py_ssize_t at, i, p, k
        cdef double *r = &self.r[0]
        cdef double *before = &self.r_before[0]
        cdef double now
        with nogil:
            for at in range(n_rows):
                i = self.rows[at]
                for p in range(self.starts[i], self.starts[i + 1]):
                    r[p], before[p] = r[p] + momentum * (r[p] - before[p]), r[p]
            for k in range(self.imbalance.shape[0]):
                now = self.imbalance[k]
                self.intercept[k] += anchor_step * self.coupling * now
                self.imbalance[k] += momentum * (now - self.imbalance_before[k])
                self.imbalance_before[k] = now
            extrapolate(
                momentum, &self.change.state[0], &self.state_before[0],
                self.state_before.shape[0],
            )

    def finish(self):
        """End the round after a sweep. Returns the change in `r`."""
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
