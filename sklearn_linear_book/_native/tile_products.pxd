from cython cimport floating


cdef extern from "tile_products.h" nogil:
    ctypedef struct Tile:
        const char *start
        Py_ssize_t n_lines, length, stride
        bint is_float32, is_row_major, is_squared
        const double *origin

    void add_product(const Tile *, bint is_transposed, const double *v, double *out)


cdef inline Tile tile_of(const floating[:, :] X, const double[::1] origin) except *:
    """All of X as a tile. X must be aligned."""
    cdef Py_ssize_t n_rows = X.shape[0], n_columns = X.shape[1], size = sizeof(floating)
    cdef bint is_row_major = n_columns < 2 or X.strides[1] == size
    if not (is_row_major or n_rows < 2 or X.strides[0] == size):
        raise ValueError("X must be contiguous along its rows or its columns.")
    if origin.shape[0] != n_columns:
        raise ValueError("The origin must match the columns of X.")
    return Tile(
        start=<const char *> &X[0, 0],
        n_lines=n_rows if is_row_major else n_columns,
        length=n_columns if is_row_major else n_rows,
        stride=X.strides[0 if is_row_major else 1],
        is_float32=floating is float,
        is_row_major=is_row_major,
        is_squared=False,
        origin=&origin[0],
    )
