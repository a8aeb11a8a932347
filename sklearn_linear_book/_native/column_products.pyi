from typing import TypeAlias, final

from numpy.typing import DTypeLike

from .._data.arrays import Array

_Stored: TypeAlias = tuple[Array, Array | None, Array, Array]

@final
class Columns:
    def __init__(self, columns: _Stored) -> None: ...

def add_scores(columns: _Stored, W: Array, Z: Array) -> None: ...
def add_transposed(columns: _Stored, R: Array, out: Array) -> None: ...
def fill_sparse_gram(
    columns: _Stored,
    classes: Array,
    weight: Array,
    p: Array | None,
    order: Array,
    first: int,
    H: Array,
) -> None: ...
def scaled_copy(
    columns: _Stored,
    classes: Array,
    factor: Array,
    second_factor: Array | None,
    starts: Array,
    height: int,
) -> tuple[Array, Array | None, Array | None, Array, Array, Array]: ...
def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = ...) -> Array: ...
