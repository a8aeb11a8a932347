"""Operations on a CSR array that SciPy does slowly."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

ctypedef fused Index:
    int32_t
    int64_t


def add_half_gram(
    const floating[::1] data,
    const Index[::1] indices,
    const Index[::1] indptr,
    const double[::1] weight,
    double[:, ::1] half,
):
    """Add a matrix U to `half`, such that U + Uᵀ = X̂ᵀ diag(weight) X̂.

    Each pair of a row's entries is visited once, and they may come in any order.
    `indptr` may be a slice of X's. Every index must be below the last row of `half`,
    which is square.
    """
    cdef Py_ssize_t n_rows = weight.shape[0], last = half.shape[0] - 1, i, a, b, end
    if indptr.shape[0] != n_rows + 1 or half.shape[1] != last + 1:
        raise ValueError("The weights must match the rows, and the result be square.")
    cdef double first, second, x
    cdef double *of_first
    cdef double *of_second
    with nogil:
        for i in range(n_rows):
            a, end = indptr[i], indptr[i + 1]
            half[last, last] += 0.5 * weight[i]
            if (end - a) % 2:
                first, of_first = weight[i] * data[a], &half[indices[a], 0]
                of_first[last] += first
                of_first[indices[a]] += 0.5 * first * data[a]
                for b in range(a + 1, end):
                    of_first[indices[b]] += first * data[b]
                a += 1
            while a < end:  # Two entries at a time share the reading of the later ones.
                first, of_first = weight[i] * data[a], &half[indices[a], 0]
                second, of_second = weight[i] * data[a + 1], &half[indices[a + 1], 0]
                of_first[last] += first
                of_second[last] += second
                of_first[indices[a]] += 0.5 * first * data[a]
                of_first[indices[a + 1]] += first * data[a + 1]
                of_second[indices[a + 1]] += 0.5 * second * data[a + 1]
                a += 2
                for b in range(a, end):
                    x = data[b]
                    of_first[indices[b]] += first * x
                    of_second[indices[b]] += second * x
