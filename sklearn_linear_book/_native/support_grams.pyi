from .._data.arrays import Array

def zero_grams(n_classes: int, width: int) -> Array: ...
def changed_rows(now: Array, before: Array) -> Array: ...
def update_grams(
    grams: Array,
    width: int,
    X: Array,
    c: Array,
    now: Array,
    before: Array,
    classes: Array,
) -> None: ...
def assemble(grams: Array, sigma: float, ridge: Array, H: Array) -> None: ...
