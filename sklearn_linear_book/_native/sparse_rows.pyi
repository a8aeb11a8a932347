from .._data.arrays import Array

def add_half_gram(
    data: Array, indices: Array, indptr: Array, weight: Array, half: Array
) -> None: ...
