"""Steps of `newton.py` by Woodbury's identity, where few rows are free or have changed.

A free row with m classes in its support adds m − 1 terms uuᵀ to the Hessian, where
u = √(σ c_i) contrast ⊗ x̂_i for orthonormal contrasts between those classes.
"""

import numpy as np
from scipy.linalg import blas, lapack

from .._data.arrays import Array, ArrayOrCSR, dense
from .._data.storage import as_matrix
from .._native.support_grams import changed_rows
from .._runtime.threads import factorize
from .newton_rows import Multipliers

# A new factor is quicker than an update once the rows that changed in one step, or the
# terms gathered in all, exceed these shares of the Hessian's side.
_NEW_TERMS = 0.15
_ALL_TERMS = 0.3
# The identity multiplies rounding errors by about uᵀu, and is not used beyond this.
_MAX_CURVATURE = 1e10


def solve_by_free_rows(
    X: ArrayOrCSR, support: Array, weight: Array, ridge: float | None, gradient: Array
) -> Array | None:
    """The step (w, b) from the free rows alone; None where rounding would spoil it.

    With each u as a row of (B, E), and the intercept's `ridge` if there is one,

        w + Bᵀt = g_w,    Eᵀt + ridge b = g_b,    t = Bw + Eb

    so that (I + BBᵀ) t = B g_w + Eb, which has one unknown for each contrast.
    """
    rows, E = _contrasts(support, np.zeros_like(support))
    E *= np.sqrt(weight[rows, None])
    S = dense(X @ X.T).take(rows, axis=0).take(rows, axis=1)
    S *= E @ E.T
    if not len(S) or not S.diagonal().max() < _MAX_CURVATURE:
        return None
    S[np.diag_indices_from(S)] += 1
    factor, failed = factorize(lapack.dpotrf, S.T, clean=False, overwrite_a=True)
    if failed:
        return None
    right = np.column_stack([(E * (X @ gradient[:-1])[rows]).sum(axis=1), E])
    solved = lapack.dpotrs(factor, right[:, : 1 if ridge is None else None])[0]
    t, step = solved[:, 0], np.zeros_like(gradient)
    if ridge is not None:
        schur = E.T @ solved[:, 1:] + ridge * np.eye(E.shape[1])
        step[-1] = np.linalg.solve(schur, gradient[-1] - E.T @ t)
        t = t + solved[:, 1:] @ step[-1]
    by_row = np.zeros(support.shape)
    np.add.at(by_row, rows, E * t[:, None])
    step[:-1] = gradient[:-1] - X.T @ by_row
    return step - step.mean(axis=1, keepdims=True)


class UpdatedFactor:
    """H = LLᵀ at some supports, and the terms ±uuᵀ that have come and gone since.

    With V = L⁻¹U, the inverse is L⁻ᵀ (I − V (signs + VᵀV)⁻¹ Vᵀ) L⁻¹.
    """

    def __init__(self, L: Array, sigma: float, support: Array):
        self.L, self.sigma, self.support = L, sigma, support
        self.V, self.capacitance = np.empty((len(L), 0)), np.empty((0, 0))

    def follow(self, multipliers: Multipliers) -> bool:
        """Move to their supports, unless a new factor would be quicker or safer."""
        problem, weight = multipliers.problem, multipliers.pairs.weight
        changed = changed_rows(multipliers.support, self.support)
        if len(changed) > _NEW_TERMS * len(self.L):
            return False
        now, before = multipliers.support[changed], self.support[changed]
        added, removed = (_contrasts(each, now & before) for each in (now, before))
        rows, E = map(np.concatenate, zip(added, removed, strict=True))
        if len(rows) + self.V.shape[1] > _ALL_TERMS * len(self.L):
            return False
        chosen = as_matrix(dense(problem.features[changed[rows]]))
        X = (chosen.with_ones() if problem.fit_intercept else chosen).values
        X *= np.sqrt(self.sigma * weight[changed[rows], None])
        if not np.vdot(X, X) < _MAX_CURVATURE:
            return False
        U = (E[:, :-1, None] * X[:, None, :]).reshape(len(X), len(self.L))
        new = blas.dtrsm(1.0, self.L, U.T, lower=True, overwrite_b=True)
        signs = np.where(np.arange(len(rows)) < len(added[0]), 1.0, -1.0)
        across, within = new.T @ self.V, new.T @ new + np.diag(signs)
        self.capacitance = np.block([[self.capacitance, across.T], [across, within]])
        self.V = np.hstack([self.V, new])
        self.support[changed] = now
        return True

    def solve(self, gradient: Array) -> Array:
        """H⁻¹ gradient, at the supports last followed."""
        half = blas.dtrsv(self.L, gradient, lower=True)
        if self.V.size:
            half -= self.V @ lapack.dgesv(self.capacitance, half @ self.V)[2]
        return blas.dtrsv(self.L, half, lower=True, trans=True)


def _contrasts(support: Array, base: Array) -> tuple[Array, Array]:
    """Helmert's contrasts among the classes of each row's support.

    Each contrast sets one class against those before it. The classes of `base` count
    as the first, and their own contrasts are left out. Returns the row that each
    contrast belongs to, and the contrasts.
    """
    others = support & ~base
    n_before = base.sum(axis=1, keepdims=True) + others.cumsum(axis=1) - 1
    rows, classes = np.nonzero(others & (n_before > 0))
    n = n_before[rows, classes]
    contrasts = 1.0 * (base[rows] | (others[rows] & (n_before[rows] < n[:, None])))
    contrasts[np.arange(len(rows)), classes] = -n
    return rows, contrasts / np.sqrt(n * (n + 1))[:, None]
