"""Scores that are linear in the columns or in a kernel, and the links."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from .. import links
from .._data.arrays import Array, ArrayOrCSR, dense
from .._data.storage import as_matrix
from .._estimator.prediction import RULED_OUT_LOGIT
from .._svm.rbf import has_wide_range
from .._svm.training import kernel_origin
from ..svm import CrammerSingerSVM
from .graph import Tensor
from .table import Table


def weighted_sums(table: Table, coef: ArrayOrCSR) -> Tensor:
    """X coefᵀ. Columns without a weight are left out, which keeps a lasso small."""
    coef = coef.reshape(-1, coef.shape[-1])
    # The first column is always read, so that the result has the right number of rows.
    used = np.union1d(coef.nonzero()[1], [0])
    return table.take(used).numbers() @ dense(coef[:, used]).T


def kernel_sums(svm: CrammerSingerSVM, table: Table) -> Tensor:
    """Σ_j κ(x, vector_j) dual_coef_j."""
    if not hasattr(svm, "support_vectors_"):  # The input is a precomputed kernel.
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
    # In a column of wide range, x² − 2xb + b² would cancel, so (x − b)² is used.
    for j in np.flatnonzero(is_wide):
        difference = X.columns([j]) - B[:, j]
        squares += difference * difference
    return (-squares).exp() @ svm.dual_coef_.T


def class_scores(sums: Tensor, intercept: Array) -> Tensor:
    """A column of scores for each class. Of two classes, the first has the score 0."""
    if len(intercept) > 1:
        return without_classes(
            sums + np.nan_to_num(intercept, neginf=0), np.isinf(intercept)
        )
    if np.isinf(intercept):
        return sums @ np.zeros((1, 2)) + [0, np.copysign(RULED_OUT_LOGIT, intercept[0])]
    return (sums + intercept) @ np.array([[0, 1]])


def without_classes(scores: Tensor, is_ruled_out: Array) -> Tensor:
    """Put ruled-out classes far below the rest, as `finite_scores` does."""
    if not is_ruled_out.any():
        return scores
    least = scores.columns(np.flatnonzero(~is_ruled_out)).reduce("ReduceMin")
    far_below = 2 * least.clip(high=0) - RULED_OUT_LOGIT
    return scores.graph.tensor(is_ruled_out).where(far_below, scores)


def softmax(scores: Tensor) -> Tensor:
    return scores.op("Softmax", axis=1)


def _normal_cdf(z: Tensor) -> Tensor:
    """Φ(z), although runtimes have no erf in float64.

    For x = |z|, the scaled tail Φ(−x) e^(x²/2) is a smooth function of
    t = (4 − x) / (4 + x), and so a polynomial in t matches it closely.
    """

    def scaled_tail(t: Array) -> Array:
        return erfcx(4 * (1 - t) / (1 + t) / np.sqrt(2)) / 2

    series = Chebyshev.interpolate(scaled_tail, 20).convert(kind=Polynomial).coef
    t = 8 / (4 + abs(z)) - 1
    total = series[-1]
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


def both_tails(link: str, t: Tensor) -> tuple[Tensor, Tensor]:
    """F(t) and 1 − F(t) for an ordinal link, each accurate where it is small."""
    if link != "cloglog":  # The other distributions are symmetric.
        own = links.BY_NAME[link]
        return inverse_link(own, t), inverse_link(own, -t)
    hazard = t.exp()
    above = (-hazard).exp()
    # ONNX has no expm1, but 1 − e⁻ʰ = tanh(h / 2) (1 + e⁻ʰ), in which nothing cancels.
    return (hazard / 2).op("Tanh") * (1 + above), above
