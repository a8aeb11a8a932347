"""Steps of `newton.py` by Woodbury's identity, where few rows are free or have changed.

A free row with m classes in its support adds m − 1 terms uuᵀ to the Hessian, where
u = √(σ c_i) contrast ⊗ x̂_i for orthonormal contrasts between those classes.
"""

import numpy as np
from scipy.linalg import blas, lapack

from .._data import matrix
from .._data.matrix import Array, Matrix
from .._native.support_grams import rows_with_new_support
from .._runtime.threads import factorize
from .problem import SVMProblem

# Over the side of H. Beyond either, a new factor is quicker.
_NEW_TERMS = 0.15
_ALL_TERMS = 0.3
_MAX_CURVATURE = 1e10  # uᵀu; the identity cancels that many digits


def supports(problem: SVMProblem, Q: Array, vertex: Array, rows: Array) -> Array:
    """For each of `rows`, the classes on which it has mass; none unless it is free."""
    has_mass = Q[rows] > -1.0 * (problem.y[rows, None] == np.arange(Q.shape[1]))
    return has_mass & (vertex[rows, None] < 0)


def solve_by_free_rows(
    X: Matrix, support: Array, weight: Array, ridge: float | None, gradient: Array
) -> Array | None:
    """The step (w, b) from the free rows alone; None where rounding would spoil it.

    With each u as a row of (B, E), and the intercept's `ridge` if there is one,

        w + Bᵀt = g_w,    Eᵀt + ridge b = g_b,    t = Bw + Eb

    so that (I + BBᵀ) t = B g_w + Eb, which has one unknown for each contrast.
    """
    rows, E = _contrasts(support, np.zeros_like(support))
    E *= np.sqrt(weight[rows, None])
    S = matrix.dense(X @ X.T).take(rows, axis=0).take(rows, axis=1)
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
    """H = RᵀR at some supports, and the terms ±uuᵀ that have come and gone since.

    With V = R⁻ᵀU, the inverse is R⁻¹ (I − V (signs + VᵀV)⁻¹ Vᵀ) R⁻ᵀ.
    """

    def __init__(self, R: Array, sigma: float, support: Array):
        self.R, self.sigma, self.support = R, sigma, support
        self.V, self.capacitance = np.empty((len(R), 0)), np.empty((0, 0))

    def follow(self, problem: SVMProblem, Q: Array, vertex: Array) -> bool:
        """Move to the supports of Q, unless a new factor would be quicker or safer."""
        changed = rows_with_new_support(Q, problem.y, vertex, self.support)
        if len(changed) > _NEW_TERMS * len(self.R):
            return False
        now, before = supports(problem, Q, vertex, changed), self.support[changed, :-1]
        added, removed = (_contrasts(each, now & before) for each in (now, before))
        rows, E = map(np.concatenate, zip(added, removed, strict=True))
        if len(rows) + self.V.shape[1] > _ALL_TERMS * len(self.R):
            return False
        X = matrix.dense(problem.X[changed[rows]])
        X = np.column_stack([X, np.full(len(X), problem.fit_intercept)])
        X *= np.sqrt(self.sigma * problem.c[changed[rows], None])
        if not np.vdot(X, X) < _MAX_CURVATURE:
            return False
        U = (E[:, :-1, None] * X[:, None, :]).reshape(len(X), len(self.R))
        new = blas.dtrsm(1.0, self.R, U.T, trans_a=True, overwrite_b=True)
        signs = np.where(np.arange(len(rows)) < len(added[0]), 1.0, -1.0)
        across, within = new.T @ self.V, new.T @ new + np.diag(signs)
        self.capacitance = np.block([[self.capacitance, across.T], [across, within]])
        self.V = np.hstack([self.V, new])
        self.support[changed] = np.column_stack([now, now.any(axis=1)])
        return True

    def solve(self, gradient: Array) -> Array:
        half = blas.dtrsv(self.R, gradient, trans=True)
        if self.V.size:
            half -= self.V @ lapack.dgesv(self.capacitance, half @ self.V)[2]
        return blas.dtrsv(self.R, half)


def _contrasts(support: Array, base: Array) -> tuple[Array, Array]:
    """Each one's row, and Helmert's contrast of a class with those before it.

    The classes of `base` count as the first, and their own contrasts are left out.
    """
    others = support & ~base
    n_before = base.sum(axis=1, keepdims=True) + others.cumsum(axis=1) - 1
    rows, classes = np.nonzero(others & (n_before > 0))
    n = n_before[rows, classes]
    contrasts = 1.0 * (base[rows] | (others[rows] & (n_before[rows] < n[:, None])))
    contrasts[np.arange(len(rows)), classes] = -n
    return rows, contrasts / np.sqrt(n * (n + 1))[:, None]
