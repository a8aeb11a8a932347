"""`NewtonLogit`'s textbook iteration for all columns of a code at once.

With few features a single fit is mostly interpreter overhead. Here the Hessians of
all columns that use a class come from one product with that class's x̂ x̂ᵀ.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.linalg import solve
from sklearn.utils import gen_batches

from .._data.arrays import Array, row_products
from .._data.matrix import Matrix
from .._data.rows import Block
from .._native import elementwise
from .._runtime.stop import Stop
from .._runtime.threads import thread_map
from .._solver.line_search import ARMIJO
from .._solver.solve import Result, Settings

# Batching pays for many learners on few columns. It holds a copy of X.
_LEAST_LEARNERS = 20
_MAX_FEATURES = 40
_MAX_ROWS = 100_000


def repays_batching(X: Matrix, code: Array) -> bool:
    is_small = X.shape[0] <= _MAX_ROWS and X.shape[1] <= _MAX_FEATURES
    return is_small and code.shape[1] >= _LEAST_LEARNERS and not X.is_sparse


@dataclass(frozen=True)
class _Part:
    """Some rows of one class."""

    X_hat: Array  # (n_features + 1, n_rows)
    weight: Array
    signs: Array  # The class's row of the code.


def solve_columns(
    data: Block, code: Array, ridge: float, settings: Settings
) -> dict[int, Result]:
    """The result for each column. y holds rows of `code`.

    A column that needs a shorter step, or more of them, is left out.
    """
    X, parts = data.X.to_dense(), []
    for k, signs in enumerate(code):
        members = np.flatnonzero(data.y == k)
        for batch in gen_batches(len(members), 1024):
            rows = members[batch]
            X_hat = np.ascontiguousarray(np.vstack([X[rows].T, np.ones(len(rows))]))
            parts.append(_Part(X_hat, data.weight[rows], signs))

    reach = np.max([np.abs(part.X_hat).max(axis=1) for part in parts], axis=0)
    n_columns, ridges = code.shape[1], np.append(np.full(X.shape[1], ridge), 0.0)
    beta = np.zeros((n_columns, len(ridges)))
    is_open, is_close = np.ones(n_columns, bool), np.zeros(n_columns, bool)
    ceiling = np.full(n_columns, np.inf)
    values: list[Array] = []
    fits = {}
    while is_open.any() and len(values) <= settings.max_iter:
        value, gradient, hessian = _sums(parts, beta, is_open)
        value += 0.5 * beta**2 @ ridges
        gradient += beta * ridges
        values.append(value)
        is_open &= value <= ceiling
        for column in np.flatnonzero(is_open & is_close):
            path = tuple(float(each[column]) for each in values[1:])
            fits[int(column)] = Result(
                beta[column].copy(), path[-1], Stop.CONVERGED, "cholesky", values=path
            )
        is_open &= ~is_close
        hessian += np.diag(ridges)
        is_open &= _is_well_conditioned(hessian, ridge)
        step = np.zeros_like(beta)
        step[is_open] = -solve(hessian[is_open], gradient[is_open, :, None])[..., 0]
        slope = (gradient * step).sum(axis=1)
        # The decrement bounds the gap if no score, and so no curvature, moves far.
        is_close = (-0.5 * slope <= settings.tol * value) & (
            np.abs(step) @ reach <= 0.5
        )
        ceiling = value * (1 + 1e-14) + ARMIJO * slope
        beta += step
    return fits


def _is_well_conditioned(hessian: Array, ridge: float) -> Array:
    """Whether each column's Hessian is safe to solve, judged by its diagonal.

    The ridge bounds the weights' curvature from below, but not the intercept's.
    """
    diagonal = np.einsum("lii->li", hessian) / ridge
    return (diagonal.max(axis=1) < 1e10) & (diagonal[:, -1] > 1e-6)


def _sums(
    parts: list[_Part], beta: Array, is_open: Array
) -> tuple[Array, Array, Array]:
    """The loss, its gradient and its Hessian, for each column that is still open."""
    n_columns, width = beta.shape
    row, column = np.triu_indices(width)
    sums = np.zeros((n_columns, 1 + width + len(row)))
    for used, part_sums in thread_map(partial(_part_sums, beta, is_open), parts):
        sums[used] += part_sums
    hessian = np.empty((n_columns, width, width))
    hessian[:, row, column] = hessian[:, column, row] = sums[:, 1 + width :]
    return sums[:, 0].copy(), sums[:, 1 : 1 + width], hessian


def _part_sums(beta: Array, is_open: Array, part: _Part) -> tuple[Array, Array]:
    """The open columns that use this class, and a row of packed sums for each."""
    used = np.flatnonzero(is_open & (part.signs != 0))
    signs = part.signs[used, None]
    # The logistic loss again, in its shorter form for y = ±1: the general one makes the
    # whole fit a tenth slower.
    odds_wrong = -signs * beta[used] @ part.X_hat
    elementwise.exp(odds_wrong.clip(-300, 300, out=odds_wrong))
    p_right = 1 / (1 + odds_wrong)
    residual = odds_wrong * p_right
    residual *= part.weight
    sums = [
        elementwise.log1p(odds_wrong) @ part.weight,
        -signs * (residual @ part.X_hat.T),
    ]
    residual *= p_right
    return used, np.column_stack([*sums, residual @ row_products(part.X_hat, 0).T])
