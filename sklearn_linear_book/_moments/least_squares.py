"""min Σ s_i ‖y_i − Wᵀx_i − b‖² + Σ alpha_j ‖w_j‖², from the moments of [X Y].

`alpha` is one number for all columns, or one for each, of which some may be zero.

References
----------
* Golub, G. H. and Van Loan, C. F. (2013). Matrix Computations, 4th ed. Johns Hopkins
  University Press, Baltimore.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigvalsh, lapack, qr, solve_triangular, svd

from .._data.arrays import Array
from .._data.precision import float32_columns
from .._data.rows import Block, Rows
from .._linalg.cholesky import equilibrate
from .._linalg.rank import GRAM_ROUNDING, column_rounding, unscale_null_space
from .._model.penalty import ByColumn, of_columns
from .._runtime.threads import factorize
from .moments import (
    Moments,
    RootMoments,
    centred_moments,
    refined_scatter,
    with_aligned_X,
    with_root,
)

_EPS = np.finfo(np.float64).eps
_SAFE_CONDITION = 1e5  # A Gram matrix with this condition leaves about ten digits.


@dataclass(frozen=True)
class LeastSquaresFit:
    W: Array  # (n_features, n_targets)
    intercept: Array
    rank: int | None
    solver: str
    converged: bool = True
    is_least: bool = True  # Whether W has the least norm of all optima.
    n_iter: int = 1

    def shaped(self, target_shape: tuple[int, ...]) -> tuple[Array, Array]:
        """`coef_` and `intercept_`, for a y whose rows have that shape."""
        coef = np.ascontiguousarray(self.W.T).reshape(*target_shape, -1)
        return coef, self.intercept if target_shape else self.intercept[0]


def joint_moments(rows: Rows) -> Moments:
    """The moments of [X Y], for rows whose y is a matrix."""
    origin = rows.centering_offset()
    moments = rows.shifted(origin).sum(_gram_of)
    rows.require_finite(moments.mean, moments.variation)
    return replace(moments, mean=_plus_origin(moments.mean, origin))


def joint_root_moments(rows: Rows) -> RootMoments:
    """As `joint_moments`, but with a root of the scatter."""
    origin = rows.centering_offset()
    rows = rows.shifted(origin)
    n_targets = max(rows.sum_targets(lambda block: [block.y.shape[1]]))
    joint_origin = np.append(origin, np.zeros(n_targets))
    moments = with_root(centred_moments(rows.mapped(_joined), joint_origin, 1, True))
    return replace(moments, mean=_plus_origin(moments.mean, origin))


def _plus_origin(mean: Array, origin: Array) -> Array:
    return mean + np.pad(origin, (0, mean.shape[1] - len(origin)))


def _one_group(block: Block) -> Block:
    return Block(block.X, np.zeros(len(block.y), dtype=np.intp), block.weight)


def _joined(block: Block) -> Block:
    return replace(_one_group(block), X=block.X.with_columns(block.y))


def _gram_of(block: Block) -> Moments:
    """One block's moments of [X Y], without a copy of X that joins the two."""
    block = with_aligned_X(block)
    of_X = Moments.of(_one_group(block), 1)
    mean = block.weight @ block.y / of_X.count[0]
    Y = block.y - mean
    weighted = block.weight[:, None] * Y
    sums = block.X.transposed_product(weighted)
    cross = sums[:-1] - of_X.mean.T * sums[-1]
    scatter = np.block([[of_X.scatter, cross], [cross.T, Y.T @ weighted]])
    return Moments(of_X.count, np.append(of_X.mean, mean)[None], scatter)


def solve_gram(
    moments: Moments,
    p: int,
    alpha: ByColumn,
    fit_intercept: bool,
    rows: Rows | None = None,
) -> LeastSquaresFit | None:
    """By the normal equations, or None where they would lose too many digits.

    A ridge makes them safe at any rank. The rank is then judged from the `rows` behind
    the moments, if they are at hand.
    """
    products, mean = moments.scatter, moments.mean[0]
    if not fit_intercept:
        products = products + moments.count[0] * np.outer(mean, mean)
    used = np.flatnonzero(np.diagonal(products)[:p] > 0)
    gram = products[np.ix_(used, used)]
    # A column whose spread is near the rounding of its mean is left to QR.
    noise = _SAFE_CONDITION * _EPS * np.abs(mean[used])
    if not len(used) or (np.diagonal(gram) <= moments.count[0] * noise**2).any():
        return None
    scaled, scale = equilibrate(gram + of_columns(alpha, used) * np.eye(len(used)))
    factor, failed = factorize(lapack.dpotrf, scaled)
    norm = np.abs(scaled).sum(axis=0).max()
    if failed or lapack.dpocon(factor, norm)[0] * _SAFE_CONDITION < 1:
        return None
    W = np.zeros((p, len(mean) - p))
    W[used] = lapack.dpotrs(factor, products[used, p:] / scale[:, None])[0]
    W[used] /= scale[:, None]
    rank = len(used)
    if np.any(alpha) and rows is not None:
        centre = mean[None, :p] * fit_intercept
        of_X = Moments(moments.count, centre, products[:p, :p])
        grouped, origin = rows.mapped(_one_group), np.zeros(p)
        is_float32 = float32_columns(rows, origin)
        scatter = refined_scatter(of_X, grouped, origin, fit_intercept, is_float32)
        rank = len(scatter.pivots)
    elif np.any(alpha):
        rank = int((factorize(eigvalsh, equilibrate(gram)[0]) > GRAM_ROUNDING).sum())
    return LeastSquaresFit(W, intercept_at(mean, W, fit_intercept), rank, "cholesky")


def solve_root(
    moments: RootMoments,
    p: int,
    alpha: ByColumn,
    fit_intercept: bool,
    is_float32: Array,
) -> LeastSquaresFit:
    """By orthogonal factors, with the least ‖W‖ where the rank falls short."""
    root, mean, weight = moments.root, moments.mean[0], np.sqrt(moments.count[0])
    if not fit_intercept:
        root = np.vstack([root, weight * mean])
    length = np.linalg.norm(root[:, :p], axis=0)
    # A column is known only up to the rounding of its values, however small its spread.
    size = weight * np.abs(mean[:p])
    used = np.flatnonzero(length > 2 * _EPS * size)
    W, rank = np.zeros((p, len(mean) - p)), 0
    if len(used):
        scale, Y = length[used], root[:, p:]
        A = root[:, used] / scale
        V, singular, Ut = factorize(svd, A.T, full_matrices=False)
        coarseness = 1 + size[used] / scale
        rounding = column_rounding(coarseness, is_float32[used])
        is_real = _is_real(singular, V, rounding)
        rank, alpha = int(is_real.sum()), of_columns(alpha, used)
        if np.any(alpha):  # A ridge has one optimum, which float32 does not disturb.
            is_real = _is_real(singular, V, column_rounding(coarseness))
        if is_real.sum() < len(used) or isinstance(alpha, np.ndarray):
            A, Y = (V * singular).T[is_real], Ut[is_real] @ Y
        if isinstance(alpha, np.ndarray):
            W[used] = _solve_uneven(A, Y, scale, rounding, alpha)
        elif len(singular) < len(used):  # X is wide, so W lies in its row space.
            W[used] = _solve_in_row_space(A * scale, Y, alpha)
        else:
            W[used] = _solve_tall(A, Y, scale, V[:, ~is_real], alpha)
    return LeastSquaresFit(W, intercept_at(mean, W, fit_intercept), rank, "qr")


def _is_real(singular: Array, V: Array, rounding: Array) -> Array:
    """Which singular values exceed the rounding of the columns, and that of the SVD."""
    along_V = np.linalg.norm(rounding[:, None] * V, axis=0)
    return singular > along_V + len(V) * _EPS * singular[0]


def _solve_tall(A: Array, Y: Array, scale: Array, null: Array, alpha: float) -> Array:
    """W by QR, for an even ridge. A has unit columns, and is zero along `null`."""
    anchor = np.diag(np.sqrt(alpha) / scale) if alpha else null.T
    Q, R = factorize(qr, np.vstack([A, anchor]), mode="economic")
    W = solve_triangular(R, Q[: len(Y)].T @ Y)
    if not null.size:
        return W / scale[:, None]
    null = unscale_null_space(null, scale)
    moved = null @ (null.T @ (W / scale[:, None]))
    # Beside near copies, `null` is inexact and W is huge. Restore what the move lost.
    W += solve_triangular(R, Q[: len(Y)].T @ (A @ (moved * scale[:, None])))
    return W / scale[:, None] - moved


def _solve_uneven(
    A: Array, Y: Array, scale: Array, rounding: Array, alpha: Array
) -> Array:
    """W for a ridge by column. A has unit columns and independent rows.

    The columns without a ridge fit all that lies in their span. What is left is an
    even ridge, once each other column is divided by the root of its own.
    """
    is_free, W = alpha == 0, np.zeros((len(alpha), Y.shape[1]))
    X, span, rest = A * scale, np.empty((len(A), 0)), np.eye(len(A))
    if is_free.any():
        is_thin = is_free.sum() < len(A)
        U, singular, Vt = factorize(svd, A[:, is_free], full_matrices=is_thin)
        rank = _is_real(singular, Vt.T, rounding[is_free]).sum()
        span, rest = U[:, :rank], U[:, rank:]
    if rest.size and not is_free.all():
        root = np.sqrt(alpha[~is_free])
        even = _solve_in_row_space(rest.T @ X[:, ~is_free] / root, rest.T @ Y, 1.0)
        W[~is_free] = even / root[:, None]
    if span.size:
        left = span.T @ (Y - X @ W)
        W[is_free] = _solve_in_row_space(span.T @ X[:, is_free], left, 0.0)
    return W


def _solve_in_row_space(A: Array, Y: Array, alpha: float) -> Array:
    """W for a wide A, from a small problem in a basis of the span of its rows."""
    # With its largest rows first, QR stays accurate in mixed units.
    order = np.argsort(-np.abs(A).max(axis=0))
    basis, triangle, pivots = factorize(qr, A.T[order], mode="economic", pivoting=True)
    reduced = np.vstack([triangle.T, np.sqrt(alpha) * np.eye(len(triangle))])
    W = np.empty((len(order), Y.shape[1]))
    Q, R = factorize(qr, reduced, mode="economic")
    W[order] = basis @ solve_triangular(R, Q[: len(Y)].T @ Y[pivots])
    return W


def intercept_at(mean: Array, W: Array, fit_intercept: bool) -> Array:
    """The intercept that fits the mean row of [X Y], or else zero."""
    return (mean[len(W) :] - mean[: len(W)] @ W) * fit_intercept
