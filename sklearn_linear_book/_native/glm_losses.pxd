cdef extern from "glm_losses.h" nogil:
    ctypedef enum Formula:
        LOGISTIC, BINOMIAL, GAUSSIAN, POISSON, GAMMA, TWEEDIE, NEGATIVE_BINOMIAL

    ctypedef struct Term:
        double loss, slope

    void scores_to_slopes(
        Formula, double, int, const double *, const double *, double *, double *, Term *
    )
    void logistic_curvatures(
        Py_ssize_t, const double *, const double *, const double *, double, double *
    )
    void fenchel_gap_of_rows(
        Formula,
        Py_ssize_t,
        const double *,
        const double *,
        const double *,
        const double *,
        double,
        double *,
    )


cdef inline Formula formula_named(str name) except *:
    return {
        "logistic": LOGISTIC,
        "binomial": BINOMIAL,
        "gaussian": GAUSSIAN,
        "poisson": POISSON,
        "gamma": GAMMA,
        "tweedie": TWEEDIE,
        "negative_binomial": NEGATIVE_BINOMIAL,
    }[name]
