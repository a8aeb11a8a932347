from .._data.arrays import Array

def newest_first(
    s: Array, y: Array, products: Array, n_pairs: int, alphas: Array, q: Array
) -> None: ...
def oldest_first(
    s: Array, y: Array, products: Array, n_pairs: int, alphas: Array, r: Array
) -> None: ...
