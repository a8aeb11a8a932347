from .._data.arrays import Array

def rbf_from_products(P: Array, left: Array, right: Array) -> None: ...
def add_by_class(
    table: Array,
    slots: Array,
    rows: Array,
    starts: Array,
    classes: Array,
    r: Array,
    out: Array,
) -> None: ...
def gather(
    table: Array, slots: Array, columns: Array, factor: float, out: Array
) -> None: ...
