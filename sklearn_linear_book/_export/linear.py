"""Scores that are linear in the columns or in a kernel, and the links."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from .. import links
from .._data.arrays import Array, dense
from .._data.storage import as_matrix
from .._estimator.prediction import RULED_OUT_LOGIT
from .._svm.rbf import has_wide_range
from .._svm.training import kernel_origin
from .graph import Tensor
from .table import Table


def weighted_sums(table: Table, coef: Any) -> Tensor:
    """X coefᵀ. Columns without a weight, most of a lasso's, are left out."""
    coef = coef.reshape(-1, coef.shape[-1])
    used = np.union1d(coef.nonzero()[1], [0])  # one column at least, to count the rows
    return table.take(used).numbers() @ dense(coef[:, used]).T


def kernel_sums(svm: Any, table: Table) -> Tensor:
    """Σ_j κ(x, vector_j) dual_coef_j."""
    if not hasattr(svm, "support_vectors_"):  # the input is the kernel
        return weighted_sums(table.take(svm.support_), svm.dual_coef_)
    fitted, vectors, gamma = svm._as_fitted(), svm.support_vectors_, svm.gamma_
    if callable(fitted.kernel):
        raise TypeError(
            f"The kernel {getattr(fitted.kernel, '__name__', fitted.kernel)} is Python "
            'code, and cannot be exported. Use "rbf", "poly" or "precomputed".'
        )
    if fitted.kernel == "poly":
        base = table.numbers() @ (gamma * dense(vectors).T) + fitted.coef0
        return base.op("Pow", float(fitted.degree)) @ svm.dual_coef_.T
    origin, root = kernel_origin("rbf", vectors), np.sqrt(gamma)
    X = (table.numbers() - origin) * root
    B = as_matrix(vectors).shifted(origin).to_dense()
    is_wide, B = has_wide_range(B, gamma), B * root
    narrow = B * ~is_wide
    squares = (X * X) @ ~is_wide[:, None] - X @ (2 * narrow.T) + (narrow**2).sum(axis=1)
    for j in np.flatnonzero(is_wide):  # there the product would cancel
        difference = X.columns([j]) - B[:, j]
        squares += difference * difference
    return (-squares).exp() @ svm.dual_coef_.T


def class_scores(sums: Tensor, intercept: Array) -> Tensor:
    """A column for each class. Of two, the first has the score 0."""
    if len(intercept) > 1:
        return without_classes(
            sums + np.nan_to_num(intercept, neginf=0), np.isinf(intercept)
        )
    if np.isinf(intercept):
        return sums @ np.zeros((1, 2)) + [0, np.copysign(RULED_OUT_LOGIT, intercept[0])]
    return (sums + intercept) @ np.array([[0, 1]])


def without_classes(scores: Tensor, is_ruled_out: Array) -> Tensor:
    """As `finite_scores` has them: far below the rest."""
    if not is_ruled_out.any():
        return scores
    least = scores.columns(np.flatnonzero(~is_ruled_out)).reduce("ReduceMin")
    far_below = 2 * least.clip(high=0) - RULED_OUT_LOGIT
    return scores.graph.tensor(is_ruled_out).where(far_below, scores)


def softmax(scores: Tensor) -> Tensor:
    return scores.op("Softmax", axis=1)


def _normal_cdf(z: Tensor) -> Tensor:
    """Runtimes lack erf in float64. Φ(−x) e^(x²/2) is smooth in t = (4−x)/(4+x)."""

    def scaled_tail(t: Array) -> Array:
        return erfcx(4 * (1 - t) / (1 + t) / np.sqrt(2)) / 2

    series = Chebyshev.interpolate(scaled_tail, 20).convert(kind=Polynomial).coef
    t = 8 / (4 + abs(z)) - 1
    total: Any = series[-1]
    for coefficient in series[-2::-1]:  # Horner's rule
        total = t * total + coefficient
    tail = total * (z * z / -2).exp()
    return (z > 0).where(1 - tail, tail)


_INVERSES: dict[type, Callable[[Tensor], Tensor]] = {
    links.Identity: lambda eta: eta,
    links.Log: Tensor.exp,
    links.Logit: lambda eta: 1 / (1 + (-eta).exp()),
    links.Probit: _normal_cdf,
    links.CLogLog: lambda eta: 1 - (-eta.exp()).exp(),
    links.Inverse: lambda eta: 1 / eta,
}


def inverse_link(link: links.Link, eta: Tensor) -> Tensor:
    if type(link) not in _INVERSES:
        raise TypeError(
            f"The link {type(link).__name__} is Python code, and cannot be exported. "
            f"Use one of {', '.join(links.BY_NAME)}."
        )
    return _INVERSES[type(link)](eta)
