from .._data.matrix import Array

def rows_with_new_support(
    Q: Array, y: Array, vertex: Array, support: Array
) -> Array: ...
def update_pair_grams(
    grams: Array,
    X: Array,
    rows: Array,
    Q: Array,
    y: Array,
    c: Array,
    vertex: Array,
    support: Array,
) -> None: ...
def assemble(grams: Array, factor: float, n_classes: int, H: Array) -> None: ...
