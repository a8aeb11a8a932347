from typing import final

from .._data.arrays import Array
from .terms import Terms

@final
class KeptFace:
    def __init__(self, H: Array, terms: Terms) -> None: ...

def walk_face(U: Array, slope: Array, low: Array, high: Array, x: Array) -> float: ...
