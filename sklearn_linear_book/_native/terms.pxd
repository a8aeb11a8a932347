cdef class Terms:
    cdef const double[:] l1, l2, lower, upper
    cdef Py_ssize_t size

    cdef double value(self, Py_ssize_t j, double x) noexcept nogil
    cdef bint is_inside(self, Py_ssize_t j, double x) noexcept nogil
    cdef bint can_descend(self, Py_ssize_t j, double x, double gradient) noexcept nogil
    cdef double feasible_share(
        self, const double[:] x, const double[:] gradient
    ) noexcept nogil
    cdef double fenchel_gap(
        self, const double[:] x, const double[:] gradient
    ) noexcept nogil
