"""A preconditioner for conjugate gradients, whose blocks are each class's own Hessian:

    M_k = diag(ridge) + X̂ᵀ diag(p_k (1 − p_k)) X̂

Near the optimum few rows have a large IRLS weight p_k (1 − p_k) in class k. They enter
M_k exactly, by Woodbury's identity if they are fewer than the columns. The rest enter
by a diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import get_lapack_funcs

from ..._data.arrays import Array
from ..._data.matrix import Matrix
from ..._data.rows import Pieces
from ..._model.hessian import Piece
from ..._model.objective import Objective
from ..._runtime.threads import thread_map
from ..cost import class_blocks_cost_in_products

# The rows of least curvature go into the diagonal, up to this share of a class's.
_REST = 0.05
# With more rows than this for each column, a product with M_k⁻¹ itself is quicker.
_WOODBURY_ROWS = 0.7
_MAX_ENTRIES = 2**25  # All blocks may hold so many entries, or half as many as X.


@dataclass(frozen=True)
class ClassBlocks:
    objective: Objective
    parts: list[tuple[Matrix, Array]]  # Each holds some rows, and their p (1 − p).
    least: Array  # From this p (1 − p) on, a row enters a class's block exactly.
    n_rows: Array  # So many rows enter each block exactly.

    @classmethod
    def of(cls, objective: Objective, pieces: Pieces) -> Self:
        parts = pieces.sum(_rows_and_irls_weights)
        by_class = np.concatenate([irls_weight.T for _, irls_weight in parts], axis=1)
        by_class.sort(axis=1)
        running = by_class.cumsum(axis=1, dtype=np.float64)
        first = (running >= _REST * running[:, -1:]).argmax(axis=1)
        least = by_class[np.arange(len(first)), first]
        return cls(objective, parts, least, (by_class >= least[:, None]).sum(axis=1))

    @property
    def cost_in_products(self) -> float:
        rows, width = self.objective.rows, self.objective.shape[0]
        kept, in_passing = self.n_rows.clip(max=width).sum(), self.n_rows.max()
        if width * (kept + in_passing) > max(_MAX_ENTRIES, rows.n_stored / 2):
            return np.inf
        n_stored = sum(X.n_stored for X, _ in self.parts)
        return class_blocks_cost_in_products(self.n_rows, width, n_stored)

    def inverse(self) -> Callable[[Array], Array]:
        objective, scale = self.objective, self._diagonal() ** -0.5
        solvers = list(thread_map(self._solver, list(enumerate(scale))))

        def solve(gradient: Array) -> Array:
            by_class = np.multiply(
                gradient.reshape(objective.shape).T, scale, order="C"
            )
            steps = [each(g) for each, g in zip(solvers, by_class, strict=True)]
            return objective.layout.constrain(
                np.multiply(np.array(steps).T, scale.T, order="C")
            )

        return solve

    def _diagonal(self) -> Array:
        """For each class, the ridge plus the rows that do not enter exactly."""
        squares = np.zeros(self.objective.shape[0])
        rest, total = np.zeros((2, len(self.least)))
        for X, irls_weight in self.parts:
            trace = irls_weight.sum(axis=1, keepdims=True)
            squares += X.mapped(np.square).transposed_product(trace)[:, 0]
            rest += irls_weight.sum(axis=0, where=irls_weight < self.least)
            total += irls_weight.sum(axis=0)
        diagonal = np.outer(rest, squares / (squares[-1] + 1e-300))
        diagonal += self.objective.ridge
        # Where a weight has no ridge, a small share of its curvature stands in.
        bare = np.flatnonzero(self.objective.ridge == 0)
        mean_squares = squares[bare] / (squares[-1] + 1e-300)
        diagonal[:, bare] += 1e-3 * np.outer(total, mean_squares) + 1e-30
        return diagonal

    def _solver(self, class_and_scale: tuple[int, Array]) -> Callable[[Array], Array]:
        """Applies (I + ZᵀZ)⁻¹, which is M_k⁻¹ on the scale of its diagonal."""
        k, scale = class_and_scale
        dtype = np.result_type(*(X.dtype for X, _ in self.parts))
        Z, start = np.empty((self.n_rows[k], len(scale)), dtype), 0
        for X, irls_weight in self.parts:
            rows = np.flatnonzero(irls_weight[:, k] >= self.least[k])
            root, part = np.sqrt(irls_weight[rows, k]), Z[start : start + len(rows)]
            np.multiply(X.rows(rows).to_dense(), root[:, None], out=part[:, :-1])
            part[:, -1], start = (
                root * self.objective.layout.fit_intercept,
                start + len(rows),
            )
        Z *= scale.astype(dtype)
        if len(Z) > _WOODBURY_ROWS * len(scale):
            inverse = _inverse_plus_identity(Z.T @ Z)
            return lambda g: inverse @ g.astype(dtype)
        inverse = _inverse_plus_identity(Z @ Z.T)
        return lambda g: g - inverse @ (Z @ g.astype(dtype)) @ Z


def _rows_and_irls_weights(piece: Piece) -> list[tuple[Matrix, Array]]:
    return [(piece[0], piece[1].diagonal())]


def _inverse_plus_identity(gram: Array) -> Array:
    # The share of the diagonal keeps it definite where rounding drowns the identity.
    np.einsum("ii->i", gram)[...] += 1 + 10 * np.finfo(gram.dtype).eps * gram.diagonal()
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), [gram])
    root = trtri(potrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    return root @ root.T
