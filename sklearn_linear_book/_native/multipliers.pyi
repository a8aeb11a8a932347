from .._data.arrays import Array

def add_margins(U: Array, P: Array, cost: Array, y: Array, sigma: Array) -> None: ...
def squared_distance(Q: Array, P: Array, weight: Array) -> float: ...
def find_candidates(
    U: Array, D: Array, Q: Array, y: Array, vertex: Array
) -> tuple[Array, ...]: ...
def slope_change(
    candidates: tuple[Array, ...], weight: Array, n_classes: int, t: float
) -> float: ...
def advance(
    candidates: tuple[Array, ...],
    c: Array,
    t: float,
    Q: Array,
    vertex: Array,
    support: Array,
) -> tuple[tuple[Array, Array, Array], bool]: ...
