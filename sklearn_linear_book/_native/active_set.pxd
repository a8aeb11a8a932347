from .terms cimport Terms


cdef class KeptFace:
    cdef const double[:, ::1] H
    cdef Terms terms
    cdef double strength
    cdef bint has_ridge
    cdef Py_ssize_t size
    cdef Py_ssize_t[::1] members, kept
    cdef unsigned char[::1] is_member
    cdef double[:, ::1] U
    cdef double[::1] move, slope, low, high, work

    cdef void minimize(self, double strength, double *x, double *g) noexcept nogil
    cdef double _descent(self, Py_ssize_t j, double x, double g) noexcept nogil
    cdef bint _join(self, Py_ssize_t j, bint may_depend) noexcept nogil
    cdef void _keep_inside(self, const double *x) noexcept nogil
    cdef double _minimize_on_face(self, double *x, double *g) noexcept nogil
