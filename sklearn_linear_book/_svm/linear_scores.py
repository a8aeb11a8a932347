"""The scores F = XW of a linear problem, for `coordinate.py`. They are always exact."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from .._data.arrays import Array
from .._data.matrix import Matrix
from .._data.storage import as_matrix
from .._native.pair_sweeps import DenseChange, ScoreChange, SparseChange
from .._runtime.threads import thread_map
from .pairs import Pairs, Scan, float32_scale, padded
from .problem import Solution, SVMProblem

_BLOCK_ENTRIES = 2**19  # Threads share the product XW in blocks of X of this size.


class LinearScores:
    """The weights W and the scores F, computed anew from the multipliers each round."""

    # A round's sweeps aim to cut the working set's gap to this share of what it was.
    # A new working set is cheap here, so rounds are short.
    least_reduction = 0.1

    def __init__(self, problem: SVMProblem):
        self.problem, X = problem, problem.features
        matrix = as_matrix(X)
        self.diagonal = row_norms(X, squared=True)
        self.W = np.zeros((X.shape[1], problem.n_classes))
        self.F = np.zeros((X.shape[0], problem.n_classes))
        self.blocks = list(gen_batches(len(self.F), _BLOCK_ENTRIES // X.shape[1] + 1))
        self.is_sparse = matrix.is_sparse
        change = _sparse_change if self.is_sparse else _dense_change
        scale = float32_scale(self.diagonal)
        self.new_change = change(matrix, problem.n_classes, scale)

    def update(self, pairs: Pairs, step: Array) -> None:
        """Bring W and F up to date with the pairs, which have moved by `step`."""
        if not step.any():
            return
        X, n_classes = self.problem.features, self.problem.n_classes
        if self.is_sparse:
            self.W = X.T @ pairs.as_matrix(pairs.r, n_classes)
            self.F = X @ self.W
            return
        W, rows = np.zeros((n_classes, X.shape[1])), self.problem.own[0]
        pairs.add_by_class(pairs.r, rows, X, W)
        self.W = W.T
        list(thread_map(self._score, self.blocks))

    def _score(self, rows: slice) -> None:
        np.matmul(self.problem.features[rows], self.W, out=self.F[rows])

    def working_set(self, scan: Scan) -> tuple[Array, ScoreChange]:
        """The rows to sweep, and the object that follows their scores meanwhile."""
        return np.flatnonzero(scan.may_move), self.new_change()

    def certify(self, model: Solution, tol: float) -> Solution:
        return self.problem.certify(model, tol)


def _dense_change(X: Matrix, n_classes: int, scale: float) -> Callable[[], ScoreChange]:
    """Make the padded float32 copy of X that the sweeps of all rounds share."""
    n_rows, n_columns = X.shape
    single = np.zeros((n_rows, padded(n_columns)), np.float32)
    np.multiply(X.values, scale**-0.5, out=single[:, :n_columns], casting="same_kind")
    return partial(DenseChange, single, n_classes, scale)


def _sparse_change(
    matrix: Matrix, n_classes: int, scale: float
) -> Callable[[], ScoreChange]:
    """Make the float32 copy of a sparse X that the sweeps of all rounds share.

    It has no empty columns, since momentum visits every weight after each sweep.
    """
    X, is_used = matrix.values, matrix.used_columns()
    indices = (np.cumsum(is_used, dtype=np.intc) - 1)[X.indices]
    data, indptr = (X.data * scale**-0.5).astype(np.float32), X.indptr.astype(np.intp)
    n_used = int(is_used.sum())
    return partial(SparseChange, data, indices, indptr, n_used, n_classes, scale)
