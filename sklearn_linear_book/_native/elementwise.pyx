"""Functions that NumPy does not vectorise in float64 on most processors.

Each overwrites its argument and returns it. Any array but a contiguous one of float64
is left to NumPy.
"""

import numpy as np


cdef extern from "elementwise.h" nogil:
    void exp_in_place(double *x, Py_ssize_t n)
    void log1p_in_place(double *x, Py_ssize_t n)
    void tanh_in_place(double *x, Py_ssize_t n)

ctypedef void (*InPlace)(double *, Py_ssize_t) noexcept nogil


def exp(x):
    return _apply(exp_in_place, np.exp, x)


def log1p(x):
    """For finite x > -1."""
    return _apply(log1p_in_place, np.log1p, x)


def tanh(x):
    return _apply(tanh_in_place, np.tanh, x)


cdef _apply(InPlace function, in_numpy, x):
    if not (x.dtype == np.float64 and x.flags.forc and x.flags.aligned and x.size):
        return in_numpy(x, out=x)
    cdef double[::1] values = x.ravel("K")
    with nogil:
        function(&values[0], values.shape[0])
    return x
