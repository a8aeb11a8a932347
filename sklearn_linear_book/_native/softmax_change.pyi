from .._data.arrays import Array

STRIP_WIDTH: int
TILE_ROWS: int

def pack(
    X: Array,
    centre: Array,
    factor: Array,
    by_rows: Array,
    by_columns: Array,
    lengths: Array,
) -> None: ...
def pack_probabilities(p: Array, tiles: Array) -> None: ...
def loss_above_tangent(
    by_rows: Array,
    by_columns: Array,
    anchor: Array,
    weight: Array,
    lengths: Array,
    built_shares: Array,
    shares: Array,
    step: Array,
    gradient: Array,
    share_sums: Array | None,
) -> float: ...
