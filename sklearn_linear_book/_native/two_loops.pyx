"""The two loops of limited-memory BFGS. Nocedal and Wright (2006), algorithm 7.4.

The pairs (s, y) lie in a ring: the n-th is in row n modulo the number of rows.
`products` holds each sᵀy.
"""

from scipy.linalg.cython_blas cimport daxpy, ddot


def newest_first(
    double[:, ::1] s,
    double[:, ::1] y,
    const double[::1] products,
    Py_ssize_t n_pairs,
    double[::1] alphas,
    double[::1] q,
):
    """Take from q what the pairs explain, and record how much in `alphas`."""
    cdef int size = q.shape[0], one = 1
    cdef Py_ssize_t n, k
    cdef double factor
    with nogil:
        for n in range(n_pairs - 1, max(n_pairs - s.shape[0], 0) - 1, -1):
            k = n % s.shape[0]
            alphas[k] = ddot(&size, &s[k, 0], &one, &q[0], &one) / products[k]
            factor = -alphas[k]
            daxpy(&size, &factor, &y[k, 0], &one, &q[0], &one)


def oldest_first(
    double[:, ::1] s,
    double[:, ::1] y,
    const double[::1] products,
    Py_ssize_t n_pairs,
    const double[::1] alphas,
    double[::1] r,
):
    """Correct r = H₀⁻¹q by the pairs."""
    cdef int size = r.shape[0], one = 1
    cdef Py_ssize_t n, k
    cdef double factor
    with nogil:
        for n in range(max(n_pairs - s.shape[0], 0), n_pairs):
            k = n % s.shape[0]
            factor = alphas[k] - ddot(&size, &y[k, 0], &one, &r[0], &one) / products[k]
            daxpy(&size, &factor, &s[k, 0], &one, &r[0], &one)
