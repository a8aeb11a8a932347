"""Least squares by LSMR, on a sparse X that is centred only within products.

References
----------
* Fong, D. C.-L. and Saunders, M. A. (2011). LSMR: an iterative algorithm for sparse
  least-squares problems. SIAM Journal on Scientific Computing 33, 2950–2971.
"""

from functools import partial

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from .._data.arrays import Array
from .._data.rows import Block
from .._model.penalty import ByColumn
from .least_squares import LeastSquaresFit, intercept_at

# So many iterations count as one step, since they cost about what a Newton step does.
_ITERATIONS_PER_STEP = 40
_FINEST_TOL = 1e-13  # Rounding leaves LSMR nothing to gain below this.


def solve_iteratively(
    data: Block, alpha: ByColumn, fit_intercept: bool, tol: float, max_iter: int
) -> LeastSquaresFit:
    """Solve each target by LSMR.

    Only a ridge on every weight bounds the gap to the optimum, by Σ g_j² / alpha_j.
    Without one, `tol` has no say, and the gradient must vanish to within rounding.
    """
    X, (n_rows, p) = data.X, data.X.shape
    share, root = data.weight / data.weight.sum(), np.sqrt(data.weight)
    mean = (
        np.append(X.transposed_product(share[:, None])[:-1], share @ data.y)
        * fit_intercept
    )
    variance = np.maximum(data.X.column_squares(share) - mean[:p] ** 2, 0.0)
    length = np.sqrt(data.weight.sum() * variance + alpha)
    length[length == 0] = 1.0

    # LSMR ends at ‖Aᵀr‖ ≤ atol ‖A‖ ‖r‖, which implies that bound for the root below.
    # The weights have only half the digits of the objective, so atol also follows tol.
    ridge_share = np.min(alpha / length**2)
    atol = max(min(np.sqrt(tol * ridge_share / p), tol / 10), _FINEST_TOL)
    steps_taken = np.zeros(data.y.shape[1], int)

    def forward(v: Array, scale: Array) -> Array:
        w = v / scale
        beta = np.append(w, -mean[:p] @ w)[:, None]
        return np.append(root * X.scores(beta)[:, 0], np.sqrt(alpha) * w)

    def backward(u: Array, scale: Array) -> Array:
        sums = X.transposed_product((root * u[:n_rows])[:, None])[:, 0]
        return (sums[:-1] - mean[:p] * sums[-1] + np.sqrt(alpha) * u[n_rows:]) / scale

    def improve(W: Array, scale: Array) -> bool:
        """Solve for what W leaves of each target; whether the gradient is then zero."""
        products = (partial(product, scale=scale) for product in (forward, backward))
        operator = LinearOperator((n_rows + p, p), *products, dtype=np.float64)
        is_optimal = True
        for k, (w, y) in enumerate(zip(W.T, (data.y - mean[p:]).T, strict=True)):
            target, unit = np.append(root * y, np.zeros(p)), np.ones(p)
            rest = target - forward(w, unit)
            if at_most := _ITERATIONS_PER_STEP * (max_iter - steps_taken[k]):
                move, _, n, *_ = lsmr(operator, rest, 0, atol, _FINEST_TOL, 0, at_most)
                w += move / scale
                steps_taken[k] += -(-n // _ITERATIONS_PER_STEP)
            rest = target - forward(w, unit)
            gradient = backward(rest, length)
            is_bounded = gradient @ gradient <= tol * ridge_share * (rest @ rest)
            is_zero = np.abs(gradient).max() <= 1e-8 * np.linalg.norm(target)
            is_optimal &= is_bounded or is_zero
        return bool(is_optimal)

    # Without a penalty, scaled columns would lead to another of the many optima.
    W = np.zeros((p, data.y.shape[1]))
    has_ridge = bool(np.any(alpha))
    is_least = improve(W, length if has_ridge else np.ones(p))
    converged = is_least or improve(W, length)
    intercept = intercept_at(mean, W, fit_intercept)
    is_least, n_iter = is_least or has_ridge, int(steps_taken.max(initial=1))
    return LeastSquaresFit(W, intercept, None, "lsmr", converged, is_least, n_iter)
