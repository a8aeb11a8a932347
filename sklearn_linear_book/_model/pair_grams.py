"""The softmax's Hessian, from one weighted Gram matrix for each pair of classes.

diag(p) − ppᵀ = Σ_{k<l} p_k p_l (e_k − e_l)(e_k − e_l)ᵀ, a sum in which nothing cancels.
"""

from functools import lru_cache

import numpy as np

from .._data.arrays import Array, batches, row_products
from .._data.matrix import Matrix
from .._runtime.fast_paths import FastPath

# BLAS is slow on narrow Gram matrices, so these are taken all at once. That costs the
# products of all pairs of columns, which many pairs of classes must repay.
_NARROW = 64  # A narrow X̂ has at most this many columns.
_NARROW_PER_PAIR = 2  # It also has at most this many for each pair of classes.
# With more pairs of classes, forming their products takes longer than BLAS does.
_MANY_PAIRS = 2000


@lru_cache(maxsize=16)
def _upper_triangle(side: int, skip: int) -> tuple[Array, ...]:
    return np.triu_indices(side, skip)


def pair_grams(X: Matrix, p: Array, s: Array) -> Array:
    """Σ_i s_i p_ik p_il x̂_i x̂_iᵀ for each pair k < l, in `np.triu_indices` order."""
    first, second = _upper_triangle(p.shape[1], 1)
    if len(p) and (p[0] == p[-1]).all() and (p == p[0]).all():
        # All rows have one p, as at β = 0, so one Gram matrix serves all pairs.
        return np.multiply.outer(p[0, first] * p[0, second], X.gram(s))
    P, width = p * np.sqrt(s)[:, None], X.shape[1] + 1
    is_narrow = width <= min(_NARROW_PER_PAIR * len(first), _NARROW)
    if not (is_narrow and FastPath.PAIR_GRAMS_AT_ONCE.is_on):
        pairs = zip(first, second, strict=True)
        return np.stack([X.gram(P[:, k] * P[:, m]) for k, m in pairs])
    if len(first) > _MANY_PAIRS:
        return _pair_grams_by_kronecker_rows(X, P)
    return _pair_grams_in_one_product(X, P)


def _pair_grams_in_one_product(X: Matrix, P: Array) -> Array:
    """`pair_grams` as one matrix product, of all x_j x_m with all P_k P_l."""
    first, _ = _upper_triangle(P.shape[1], 1)
    width = X.shape[1] + 1
    row, column = _upper_triangle(width, 0)
    packed = np.zeros((len(first), len(row)))
    size = max(2**18 // (len(first) + len(row)), 256)
    for part in batches(X.shape[0], size):
        shares = np.ascontiguousarray(P[part].T)
        columns = np.ones((width, shares.shape[1]), P.dtype)
        columns[:-1] = X.rows(part).to_dense().T
        packed += row_products(shares, 1) @ row_products(columns, 0).T
    result = np.empty((len(first), width, width))
    result[:, row, column] = result[:, column, row] = packed
    return result


def _pair_grams_by_kronecker_rows(X: Matrix, P: Array) -> Array:
    """`pair_grams` as the blocks of ZᵀZ, where row i of Z is P_i ⊗ x̂_i."""
    n_classes, width = P.shape[1], X.shape[1] + 1
    products = np.zeros((n_classes * width, n_classes * width))
    for rows in batches(X.shape[0], 1024):
        X_hat = np.column_stack(
            [X.rows(rows).to_dense(), np.ones(len(P[rows]), P.dtype)]
        )
        Z = (P[rows, :, None] * X_hat[:, None, :]).reshape(len(X_hat), -1)
        products += Z.T @ Z
    first, second = _upper_triangle(n_classes, 1)
    return products.reshape(n_classes, width, n_classes, width)[first, :, second, :]


def assemble_hessian(grams: Array, n_outputs: int) -> Array:
    """The Hessian from summed `grams`, indexed [feature, output, feature, output]."""
    if n_outputs == 1:
        return grams[0][:, None, :, None]
    width = grams.shape[1]
    first, second = _upper_triangle(n_outputs, 1)
    hessian = np.zeros((width, n_outputs, width, n_outputs))
    hessian[:, first, :, second] = hessian[:, second, :, first] = -grams
    each = np.arange(n_outputs)
    hessian[:, each, :, each] = -hessian.sum(axis=1).transpose(2, 0, 1)
    return hessian
