"""A ridge on wide, dense X, as a problem with no more columns than rows.

The optimal weights are a combination of the rows, since the ridge removes any other
part. With XXᵀ = LLᵀ, the columns of L therefore give the same scores and the same
penalty as those of X. The Gram matrix loses digits, so each result is checked on X.

References
----------
* Hastie, T. and Tibshirani, R. (2004). Efficient quadratic regularization for
  expression arrays. Biostatistics 5, 329–340.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from .._data.dense_matrix import DenseMatrix
from .._data.memory_rows import MemoryRows
from .._model.objective import Objective
from .._runtime.fast_paths import FastPath
from .._runtime.stop import Stop
from .certificate import gap_by_ridge
from .solve import Problem, Result

_LEAST_STRENGTHS = 4  # A shorter path does not repay the Gram matrix.
_MAX_ROWS = 2000  # With more, the Gram matrix takes as long as the path.
_MAX_ENTRIES = 2**25  # X may have to be copied, and so must be under 256 MB.


def suits_row_space(problem: Problem, n_strengths: int) -> bool:
    """Whether a path is quicker in the span of the rows.

    It never is for a sparse X, whose Gram matrix can take longer than the path.
    """
    objective, rows = problem.objective, problem.objective.rows
    return (
        isinstance(rows, MemoryRows)
        and not rows.is_sparse
        and objective.is_plain
        and not objective.loss.edges
        and bool(objective.penalty.even_ridge)
        and not objective.layout.weights(problem.cold_start).any()
        and n_strengths >= _LEAST_STRENGTHS
        and rows.n_rows <= _MAX_ROWS
        and 2 * rows.n_rows**2 <= rows.n_stored <= _MAX_ENTRIES
        and FastPath.ROW_SPACE.is_on
    )


class RowSpace:
    """The attribute `problem` is the given problem, with L in place of X."""

    def __init__(self, problem: Problem):
        objective, rows = problem.objective, problem.objective.rows
        assert isinstance(rows, MemoryRows)
        block = rows.whole()
        self.X, values = block.X, block.X.values
        with np.errstate(all="ignore"):
            gram = values @ values.T
        rows.require_finite(gram)
        factor, order, rank, _ = lapack.dpstrf(gram, lower=True)
        order, factor = order - 1, np.tril(factor[:, : max(rank, 1)])
        # These rows span all the others, and their part of L is a triangle.
        self.basis, self.triangle = order[:rank], factor[:rank].copy("F")
        L = DenseMatrix(factor[order.argsort()])
        layout = objective.layout.for_another_X(np.zeros(L.shape[1]))
        narrow = MemoryRows(replace(block, X=L), rows.n_outputs)
        on_L = replace(objective, rows=narrow, layout=layout)
        # The cold start has no weights, so its last entries serve for fewer columns.
        self.problem = Problem(on_L, problem.cold_start[-on_L.size :])

    def on_all_columns(
        self, result: Result, objective: Objective, tol: float
    ) -> Result | None:
        """The result for the objective on X; None unless a bound proves it there."""
        if result.stop is not Stop.CONVERGED:
            return None
        on_L = result.theta.reshape(-1, objective.layout.n_outputs)
        by_row = np.zeros((self.X.shape[0], on_L.shape[1]))
        if len(self.basis):
            solved, _ = lapack.dtrtrs(self.triangle, on_L[:-1], lower=True, trans=True)
            by_row[self.basis] = solved
        beta = self.X.transposed_product(by_row)
        beta[-1] = on_L[-1]
        with np.errstate(all="ignore"):
            point = objective.at(objective.layout.constrain(beta))
            allowed = tol * abs(point.value)
            gap = gap_by_ridge(objective, point, allowed)
        if not gap.proves(allowed):
            return None
        return replace(result, theta=point.theta, value=point.value, end=None)
