from .._data.arrays import Array

COLUMN_GROUP: int

class ScoreChange: ...

class DenseChange(ScoreChange):
    def __init__(self, X: Array, n_classes: int, scale: float) -> None: ...

class SparseChange(ScoreChange):
    def __init__(
        self,
        data: Array,
        indices: Array,
        indptr: Array,
        n_columns: int,
        n_classes: int,
        scale: float,
    ) -> None: ...

class KernelChange(ScoreChange):
    def __init__(
        self, blocks: Array, places: Array, edges: Array, corners: Array, scale: float
    ) -> None: ...

class Sweeps:
    n_visits: int
    n_pair_visits: int
    def __init__(
        self,
        change: ScoreChange,
        rows: Array,
        starts: Array,
        classes: Array,
        r: Array,
        scores: Array,
        c: Array,
        curvature: Array,
        intercept: Array,
        imbalance: Array,
        coupling: float,
        seed: int,
    ) -> None: ...
    def run(self, target: float, imbalance_price: float, n_visits: int) -> bool: ...
    def finish(self) -> Array: ...
