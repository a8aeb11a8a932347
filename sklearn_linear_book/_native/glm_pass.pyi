from .._data.arrays import Array

def loss_and_gradient(
    name: str,
    parameter: float,
    X: Array,
    origin: Array,
    beta: Array,
    y: Array,
    weight: Array,
    offset: Array | None,
) -> tuple[float, Array]: ...
def loss_and_slopes(
    name: str, parameter: float, z: Array, y: Array, weight: Array
) -> float: ...
def logistic_curvature(z: Array, y: Array, weight: Array, floor: float) -> Array: ...
def logistic_gap(
    z: Array, weight: Array, h: Array, change: Array, most: float
) -> float: ...
