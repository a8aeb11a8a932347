from libc.stdint cimport int32_t


cdef extern from "columns.h" nogil:
    ctypedef struct Deferred:
        Py_ssize_t n

    enum:
        SPREAD

    void settle(Deferred *)
    void add_later(
        Deferred *, Py_ssize_t, float, const float *, const int32_t *, float *
    )
    double dot_after(Deferred *, Py_ssize_t, const float *, const int32_t *, float *)
    void dot_spread(
        Py_ssize_t, const double *, const int32_t *, const double *, double *
    )
    double dot_float(Py_ssize_t, const float *, const int32_t *, const float *)
    double dot_double(Py_ssize_t, const double *, const int32_t *, const double *)
    void add_double(Py_ssize_t, double, const double *, const int32_t *, double *)
    void dot_four(Py_ssize_t, const double **, const double *, double *)
    void add_four(Py_ssize_t, const double *, const double **, double *)
    void add_rows(
        Py_ssize_t,
        const double *,
        const int32_t *,
        Py_ssize_t,
        const double *,
        double *,
    )
    void scale_column(Py_ssize_t, const double *, const double *, float *, double *)
    void blend(Py_ssize_t, const double *, const double **, double *)
    void model_slopes(
        Py_ssize_t,
        const double *,
        const double **,
        const double **,
        const double *,
        const double *,
        double *,
    )
