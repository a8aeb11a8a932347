from .._data.arrays import Array

def add_sample(
    by_columns: Array,
    shares: Array,
    lengths: Array,
    built_shares: Array,
    classes: Array,
    quantum: Array,
    pools: Array,
    intercept: float,
    blocks: Array,
) -> None: ...
def factorise(
    classes: Array, diagonal: Array, lift: float, blocks: Array, pivots: Array
) -> bool: ...
def solve(factors: Array, pivots: Array, scale: float, v: Array) -> None: ...
