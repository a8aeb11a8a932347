from .._data.arrays import Array

def scan(
    F: Array,
    intercept: Array,
    cost: Array,
    c: Array,
    old_starts: Array,
    old_classes: Array,
    old_r: Array,
    slack: float,
    seed: int,
) -> tuple[
    tuple[Array, Array, Array, Array],
    tuple[Array, Array, Array, Array, Array, Array, float, float],
]: ...
