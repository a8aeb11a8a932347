"""The flow between classes that the SVM's intercept allows."""

import numpy as np


def lower_to_circulation(double[:, ::1] flow):
    """Lower a flow between classes, in place, until each gives as much as it gets.

    Surplus is taken off along shortest paths. Unlike scaling whole classes, that
    loses little when groups of classes exchange next to nothing.
    """
    cdef Py_ssize_t n_classes = flow.shape[0], source, sink, k
    cdef double[::1] surplus = np.sum(flow, axis=1) - np.sum(flow, axis=0)
    cdef Py_ssize_t[::1] parent = np.empty(n_classes, np.intp)
    cdef Py_ssize_t[::1] queue = np.empty(n_classes, np.intp)
    cdef double amount
    with nogil:
        while True:
            source = 0
            for k in range(n_classes):
                if surplus[k] > surplus[source]:
                    source = k
            if not surplus[source] > 0:
                break
            sink = _nearest_deficit(flow, surplus, source, parent, queue)
            if sink < 0:  # What is left of this surplus is rounding.
                surplus[source] = 0
                continue
            amount, k = min(surplus[source], -surplus[sink]), sink
            while k != source:
                amount, k = min(amount, flow[parent[k], k]), parent[k]
            surplus[source] -= amount
            surplus[sink] += amount
            k = sink
            while k != source:
                flow[parent[k], k] -= amount
                k = parent[k]


cdef Py_ssize_t _nearest_deficit(
    const double[:, ::1] flow,
    const double[::1] surplus,
    Py_ssize_t source,
    Py_ssize_t[::1] parent,
    Py_ssize_t[::1] queue,
) noexcept nogil:
    """Search breadth first, and leave the path in `parent`. -1 if there is none."""
    cdef Py_ssize_t head = 0, tail = 1, sink = -1, giver, k
    parent[:] = -1
    parent[source], queue[0] = source, source
    while head < tail and sink < 0:
        giver = queue[head]
        head += 1
        for k in range(flow.shape[0]):
            if parent[k] < 0 and flow[giver, k] > 0:
                parent[k], queue[tail] = giver, k
                tail += 1
                if surplus[k] < 0 and (sink < 0 or flow[giver, k] > flow[giver, sink]):
                    sink = k
    return sink
