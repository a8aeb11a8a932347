from typing import Any

from .._data.arrays import Array

def descend(
    hessian: Array | tuple[Any, ...],
    state: Array,
    model: tuple[Array, ...],
    x: Array,
    extra: Array,
    goal: tuple[float, float, float, float],
    first_gap: float,
    max_sweeps: int,
    extrapolates: bool,
) -> tuple[int, bool, float, float]: ...
