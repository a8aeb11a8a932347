from libc.stdint cimport int32_t


cdef struct Column:
    Py_ssize_t n
    const double *values
    const int32_t *rows


cdef class Columns:
    cdef const double[::1] values
    cdef const int32_t[::1] rows
    cdef const Py_ssize_t[::1] starts, ends
    cdef Py_ssize_t size
    cdef bint is_sparse

    cdef Column at(self, Py_ssize_t j) noexcept nogil
    cdef void add_scores(
        self, const double[:] w, Py_ssize_t n_rows, double *z
    ) noexcept nogil
    cdef void add_transposed(
        self, Py_ssize_t n_rows, const double *r, double *out
    ) noexcept nogil
