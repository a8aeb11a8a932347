from .._data.arrays import Array

def add_sample(
    by_columns: memoryview,
    shares: Array | memoryview,
    lengths: memoryview,
    built_shares: Array | memoryview,
    classes: Array,
    quantum: Array,
    pools: Array,
    intercept: float,
    blocks: Array,
) -> None: ...
def factorise(
    classes: Array, diagonal: Array, lift: float, blocks: Array, pivots: Array
) -> bool: ...
def solve(
    factors: Array, pivots: Array, scale: float, fit_intercept: bool, v: Array, x: Array
) -> None: ...
