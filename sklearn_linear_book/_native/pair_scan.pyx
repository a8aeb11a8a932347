"""The scan of `_svm/pairs.py`, which looks at every class of every row."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t


cdef extern from "pair_random.h" nogil:
    Py_ssize_t random_below(uint64_t *state, Py_ssize_t n)


def scan(
    const double[:, ::1] F,
    const double[::1] intercept,
    const double[:, ::1] cost,
    const double[::1] c,
    const Py_ssize_t[::1] old_starts,
    const int[::1] old_classes,
    const double[::1] old_r,
    double slack,
    uint64_t seed,
):
    """Return the fields of the next `Pairs`, and the other fields of a `Scan`."""
    cdef Py_ssize_t n_rows = F.shape[0], n_classes = F.shape[1]
    # A row of m pairs gains at most 1 + m / 2 others.
    cdef Py_ssize_t room = 3 * old_r.shape[0] // 2 + n_rows
    cdef Py_ssize_t[::1] starts = np.zeros(n_rows + 1, np.intp)
    cdef Py_ssize_t[::1] rows = np.empty(room, np.intp)
    cdef int[::1] classes = np.empty(room, np.intc)
    cdef double[::1] r = np.empty(room), scores = np.empty(room)
    cdef double[::1] row_gaps = np.empty(n_rows), weighted_gaps = np.empty(n_rows)
    cdef double[::1] imbalance = np.zeros(n_classes)
    cdef unsigned char[::1] is_free = np.empty(n_rows, np.uint8)
    cdef unsigned char[::1] may_move = np.empty(n_rows, np.uint8)
    cdef double[::1] violation = np.empty(n_classes)
    cdef Py_ssize_t i, k, p, y, first, n_kept, n_added, end = 0
    cdef double own, hinge, level, rival, loss = 0, norm = 0

    with nogil:
        for i in range(n_rows):
            y, first = old_classes[old_starts[i]], end
            own = F[i, y] + intercept[y]
            for k in range(n_classes):
                violation[k] = F[i, k] + intercept[k] + cost[y, k] - own

            # The level is the mean violation under the row's multipliers.
            hinge = level = 0
            for p in range(old_starts[i], old_starts[i + 1]):
                k = old_classes[p]
                if k == y or old_r[p] != 0:
                    classes[end], r[end] = <int>k, old_r[p]
                    end += 1
                    hinge = max(hinge, violation[k])
                    level -= old_r[p] * violation[k]
                    norm += old_r[p] * F[i, k]
                    imbalance[k] += old_r[p]
                    violation[k] = -INFINITY
            level /= c[i]
            n_kept, n_added, rival = end - first, 0, -INFINITY
            for k in range(n_classes):
                rival = max(rival, violation[k])
            if rival > level - slack:
                n_added = _largest(
                    &violation[0], n_classes, level - slack, 1 + n_kept // 2,
                    random_below(&seed, n_classes), &classes[end],
                )
                for p in range(end, end + n_added):
                    r[p] = 0
                end += n_added

            for p in range(first, end):
                rows[p], scores[p] = i, F[i, classes[p]] + cost[y, classes[p]]
            hinge = max(hinge, rival)
            starts[i + 1], row_gaps[i] = end, max(hinge - level, 0.0)
            weighted_gaps[i] = c[i] * row_gaps[i]
            loss += c[i] * hinge
            is_free[i] = n_kept - (r[first] == c[i]) > 1
            may_move[i] = is_free[i] or n_added or (r[first] != 0 and level < slack)

    pairs = tuple(map(np.asarray, (starts, rows[:end], classes[:end], r[:end])))
    arrays = map(np.asarray, (scores[:end], row_gaps, weighted_gaps, imbalance))
    masks = np.asarray(is_free).view(bool), np.asarray(may_move).view(bool)
    return pairs, (*arrays, *masks, loss, norm)


cdef inline Py_ssize_t _largest(
    const double *values, Py_ssize_t n, double floor, Py_ssize_t most, Py_ssize_t k,
    int *found,
) noexcept nogil:
    """Write the places of the largest few values above `floor`, and count them.

    The insertion sort starts after place k, which breaks ties at random.
    """
    cdef Py_ssize_t n_found = 0, at, _
    for _ in range(n):
        k = k + 1 if k + 1 < n else 0
        if values[k] > floor:
            n_found += n_found < most
            at = n_found - 1
            while at > 0 and values[found[at - 1]] < values[k]:
                found[at] = found[at - 1]
                at -= 1
            found[at] = <int>k
            if n_found == most:
                floor = values[found[most - 1]]
    return n_found
