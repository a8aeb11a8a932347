from libc.stdint cimport int32_t


cdef extern from "columns.h" nogil:
    double dot_float(Py_ssize_t, const float *, const int32_t *, const float *)
    double dot_double(Py_ssize_t, const double *, const int32_t *, const double *)
    void add_float(Py_ssize_t, float, const float *, const int32_t *, float *)
    void add_double(Py_ssize_t, double, const double *, const int32_t *, double *)
    void add_rows(
        Py_ssize_t,
        const double *,
        const int32_t *,
        Py_ssize_t,
        const double *,
        double *,
    )
    void scale_column(Py_ssize_t, const double *, const double *, float *)
