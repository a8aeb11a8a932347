from typing import final

from .._data.arrays import Array
from .column_products import _Stored
from .terms import _HasTerms

@final
class Point:
    @property
    def theta(self) -> Array: ...
    @property
    def curvature(self) -> Array: ...
    def value(self, strength: float) -> float: ...

@final
class ColumnObjective:
    def __init__(
        self,
        formula: tuple[str, float],
        columns: _Stored,
        targets: list[Array],
        terms: _HasTerms,
    ) -> None: ...
    def at(self, theta: Array) -> Point: ...

@final
class KeptModel:
    def __init__(
        self, objective: ColumnObjective, H: Array, curvature: Array, most: float
    ) -> None: ...
    @property
    def dual(self) -> Array: ...
    def step(
        self, strength: float, points: list[Point], shares: list[float]
    ) -> tuple[Point, float]: ...
