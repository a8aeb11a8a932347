from .._data.arrays import Array

BATCH_ROWS: int

class SoftmaxRows:
    def __init__(
        self,
        X: Array,
        y: Array,
        weight: Array,
        offset: Array | None,
        margin: Array | None,
        n_scores: int,
    ) -> None: ...
    def loss_and_gradient(self, beta: Array) -> tuple[float, Array, Array]: ...
    def gap_by_ridge(
        self, beta: Array, gradient: Array, ridge: Array
    ) -> tuple[float, float]: ...
