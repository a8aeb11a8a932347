from .._data.arrays import Array

def without_zero_curvature(
    data: Array, indices: Array, starts: Array, ends: Array, classes: Array, a: Array
) -> tuple[Array, Array, Array, Array]: ...
def sweep(
    data: Array,
    indices: Array,
    starts: Array,
    ends: Array,
    classes: Array,
    curvature: tuple[Array, Array, Array],
    gradient: Array,
    terms: tuple[Array, ...],
    x: Array,
    Z: Array,
) -> tuple[float, float]: ...
