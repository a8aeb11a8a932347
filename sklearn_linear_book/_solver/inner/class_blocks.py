"""A preconditioner of one block for each class, which is that class's own Hessian:

    M_k = ridge I + X̂ᵀ diag(p_k (1 − p_k)) X̂

Near the optimum few rows are in doubt about class k. They enter M_k exactly, by
Woodbury's identity if they are fewer than the columns, and the rest by a diagonal.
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
from ..plan import class_blocks_cost_in_products

_REST = 0.05  # of a class's curvature; the diagonal takes the rows that add up to this
_WOODBURY_ROWS = 0.7  # per column; with more, a product with M_k⁻¹ itself is quicker
_MAX_ENTRIES = 2**25  # of all blocks together, or else half of X


@dataclass(frozen=True)
class ClassBlocks:
    objective: Objective
    parts: list[tuple[Matrix, Array]]  # rows, and their p (1 − p)
    least: Array  # the p (1 − p) from which a row is in doubt, for each class
    n_rows: Array  # in doubt, for each class

    @classmethod
    def of(cls, objective: Objective, pieces: Pieces) -> Self:
        parts = pieces.sum(_rows_and_doubts)
        doubts = np.concatenate([doubt.T for _, doubt in parts], axis=1)
        doubts.sort(axis=1)
        running = doubts.cumsum(axis=1, dtype=np.float64)
        first = (running >= _REST * running[:, -1:]).argmax(axis=1)
        least = doubts[np.arange(len(first)), first]
        return cls(objective, parts, least, (doubts >= least[:, None]).sum(axis=1))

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
            return objective.constrain(
                np.multiply(np.array(steps).T, scale.T, order="C")
            )

        return solve

    def _diagonal(self) -> Array:
        """Of the ridge and the other rows, for each class."""
        squares = np.zeros(self.objective.shape[0])
        rest, total = np.zeros((2, len(self.least)))
        for X, doubt in self.parts:
            trace = doubt.sum(axis=1, keepdims=True)
            squares += X.mapped(np.square).transposed_product(trace)[:, 0]
            rest += doubt.sum(axis=0, where=doubt < self.least)
            total += doubt.sum(axis=0)
        diagonal = np.outer(rest, squares / (squares[-1] + 1e-300))
        diagonal[:, :-1] += self.objective.penalty.ridge
        diagonal[:, -1] += 1e-3 * total + 1e-30  # the intercept has no ridge
        return diagonal

    def _solver(self, class_and_scale: tuple[int, Array]) -> Callable[[Array], Array]:
        """Applies (I + ZᵀZ)⁻¹, which is M_k⁻¹ on the scale of its diagonal."""
        k, scale = class_and_scale
        dtype = np.result_type(*(X.dtype for X, _ in self.parts))
        Z, start = np.empty((self.n_rows[k], len(scale)), dtype), 0
        for X, doubt in self.parts:
            rows = np.flatnonzero(doubt[:, k] >= self.least[k])
            root, part = np.sqrt(doubt[rows, k]), Z[start : start + len(rows)]
            np.multiply(X.rows(rows).to_dense(), root[:, None], out=part[:, :-1])
            part[:, -1], start = root * self.objective.fit_intercept, start + len(rows)
        Z *= scale.astype(dtype)
        if len(Z) > _WOODBURY_ROWS * len(scale):
            inverse = _inverse_plus_identity(Z.T @ Z)
            return lambda g: inverse @ g.astype(dtype)
        inverse = _inverse_plus_identity(Z @ Z.T)
        return lambda g: g - inverse @ (Z @ g.astype(dtype)) @ Z


def _rows_and_doubts(piece: Piece) -> list[tuple[Matrix, Array]]:
    return [(piece[0], piece[1].diagonal())]


def _inverse_plus_identity(gram: Array) -> Array:
    # The share of the diagonal keeps it definite where rounding drowns the identity.
    np.einsum("ii->i", gram)[...] += 1 + 10 * np.finfo(gram.dtype).eps * gram.diagonal()
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), [gram])
    root = trtri(potrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    return root @ root.T
