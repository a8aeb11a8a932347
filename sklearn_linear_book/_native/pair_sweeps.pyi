from .._data.matrix import Array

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
    gap: float
    weight: float
    squared_steps: float
    along_momentum: float
    total_imbalance: float
    n_open: int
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
    def sweep(self, n_rows: int, far_lead: float, small_step: float) -> None: ...
    def extrapolate(self, n_rows: int, momentum: float, anchor_step: float) -> None: ...
    def finish(self) -> Array: ...
