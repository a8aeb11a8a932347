"""The scores F = XW of a linear problem, for `coordinate.py`. They are always exact."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from .._data.arrays import Array, ArrayOrCSR
from .._native.pair_sweeps import DenseChange, ScoreChange, SparseChange
from .._runtime.threads import thread_map
from .pairs import Pairs, Scan, float32_scale, padded
from .problem import Solution, SVMProblem

_BLOCK_ENTRIES = 2**19  # Threads share the product XW in blocks of X of this size.


class LinearScores:
    least_reduction = 0.1  # A new working set is cheap, so rounds are short.

    def __init__(self, problem: SVMProblem):
        self.problem, X = problem, problem.X
        self.diagonal = row_norms(X, squared=True)
        self.W = np.zeros((X.shape[1], problem.n_classes))
        self.F = np.zeros((X.shape[0], problem.n_classes))
        self.blocks = list(gen_batches(len(self.F), _BLOCK_ENTRIES // X.shape[1] + 1))
        change = _sparse_change if sparse.issparse(X) else _dense_change
        self.new_change = change(X, problem.n_classes, float32_scale(self.diagonal))

    def update(self, pairs: Pairs, step: Array) -> None:
        if not step.any():
            return
        X, n_classes = self.problem.X, self.problem.n_classes
        if sparse.issparse(X):
            self.W = X.T @ pairs.as_matrix(pairs.r, n_classes)
            self.F = X @ self.W
            return
        W, rows = np.zeros((n_classes, X.shape[1])), self.problem.own[0]
        pairs.add_by_class(pairs.r, rows, X, W)
        self.W = W.T
        list(thread_map(self._score, self.blocks))

    def _score(self, rows: slice) -> None:
        np.matmul(self.problem.X[rows], self.W, out=self.F[rows])

    def working_set(self, scan: Scan) -> tuple[Array, ScoreChange]:
        return np.flatnonzero(scan.may_move), self.new_change()

    def remove_noise(self, model: Solution, scan: Scan, tol: float) -> None:
        """These scores have none."""

    def certify(self, model: Solution, tol: float) -> Solution:
        return self.problem.certify(model, tol)


def _dense_change(X: Array, n_classes: int, scale: float) -> Callable[[], ScoreChange]:
    steering = np.zeros((len(X), padded(X.shape[1])), np.float32)
    np.multiply(X, scale**-0.5, out=steering[:, : X.shape[1]], casting="same_kind")
    return partial(DenseChange, steering, n_classes, scale)


def _sparse_change(
    X: ArrayOrCSR, n_classes: int, scale: float
) -> Callable[[], ScoreChange]:
    """Momentum moves all weights after each sweep, so empty columns get none."""
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    indices = (np.cumsum(is_used, dtype=np.intc) - 1)[X.indices]
    data, indptr = (X.data * scale**-0.5).astype(np.float32), X.indptr.astype(np.intp)
    n_used = int(is_used.sum())
    return partial(SparseChange, data, indices, indptr, n_used, n_classes, scale)
