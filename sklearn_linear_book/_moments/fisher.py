"""Fisher's discriminant from class moments.

References
----------
* Fisher, R. A. (1936). The use of multiple measurements in taxonomic problems. Annals
  of Eugenics 7, 179–188.
* Chen, Y., Wiesel, A., Eldar, Y. C. and Hero, A. O. (2010). Shrinkage algorithms for
  MMSE covariance estimation. IEEE Transactions on Signal Processing 58, 5016–5029.
* Wang, H., Yan, S., Xu, D., Tang, X. and Huang, T. (2007). Trace ratio vs. ratio trace
  for dimensionality reduction. IEEE Conference on Computer Vision and Pattern
  Recognition, 1–8.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack, qr, solve_triangular

from .._data.arrays import ROUNDING, Array
from .._linalg.cholesky import Cholesky
from .moments import AnyMoments, overall_mean

# The within-class variance given to a direction that has none, as a share of the total.
VARIANCE_FLOOR = 1e-8
# A column whose variance within the classes is a smaller share of its total has none.
_LEAST_WITHIN = 1e-12
ROW_SPACE_FROM = 500  # An S_w with fewer columns is quick to solve as it is.


@dataclass(frozen=True)
class Discriminant:
    centre: Array  # μ
    deviations: Array  # μ_k − μ
    shares: Array  # m_k / n
    whitening: Array  # A, with Aᵀ Σ A = I for the pooled covariance Σ
    shrinkage: float
    n_floored: int  # The number of directions in which only the class means vary.
    is_singular: bool  # Whether S_w is singular on the columns that vary in a class.
    # Whether the means differ in a direction that is too thin for the moments.
    is_ill_conditioned: bool

    def bayes_rule(self) -> tuple[Array, Array]:
        """w_k = Σ⁻¹(μ_k − μ) and b_k = −w_k·(μ_k + μ)/2, before the log priors."""
        means = self.deviations @ self.whitening
        coef = means @ self.whitening.T
        return coef, -0.5 * (means**2).sum(axis=1) - coef @ self.centre

    def eigen_directions(self) -> tuple[Array, Array]:
        """Solutions w of S_b w = λ S_w w, best first, and their λ up to a factor."""
        between = self._between_root() @ self.whitening
        if between.shape[1] == 0:
            return self.whitening, np.zeros(0)
        _, singular, axes = np.linalg.svd(between, full_matrices=False)
        n_kept = np.count_nonzero(singular > 1e-10 * singular[0])
        n_kept = min(n_kept, np.count_nonzero(self.shares) - 1)
        return self._signed(self.whitening @ axes[:n_kept].T), singular[:n_kept] ** 2

    def trace_ratio_directions(self, start: Array) -> Array:
        """Orthonormal W that maximises ρ = tr(WᵀS_bW) / tr(WᵀS_wW), from `start`.

        The leading eigenvectors of S_b − ρ S_w give a ρ that is no lower.
        """
        # With its largest rows first, QR stays accurate in mixed units.
        order = np.argsort(-np.abs(self.whitening).max(axis=1))
        basis = np.empty_like(self.whitening)
        basis[order], triangle, _ = qr(
            self.whitening[order], mode="economic", pivoting=True
        )
        between = self._between_root() @ basis
        within = solve_triangular(triangle, np.eye(len(triangle)))  # Σ = withinᵀ within
        S_b, S_w = between.T @ between, within.T @ within

        def ratio(W: Array) -> float:
            return float(((between @ W) ** 2).sum() / ((within @ W) ** 2).sum())

        W = qr(basis.T @ start, mode="economic")[0]
        for _ in range(100):
            better = _lowest_axes(ratio(W) * S_w - S_b, W.shape[1])
            if ratio(better) < ratio(W) * (1 - 1e-12):
                break
            W, gain = better, ratio(better) / ratio(W)
            if gain < 1 + 1e-12:
                break
        W = W @ np.linalg.svd(between @ W, full_matrices=False)[2].T  # widest first
        return self._signed(basis @ W)

    def spread_along(self, directions: Array) -> Array:
        """wᵀ S_b w / n for each direction."""
        return ((self._between_root() @ directions) ** 2).sum(axis=0)

    def _between_root(self) -> Array:
        return np.sqrt(self.shares)[:, None] * self.deviations

    def _signed(self, directions: Array) -> Array:
        """Fix each direction's sign, so that it points at the farthest class mean.

        With two classes, or among means that are equally far, the last class decides.
        """
        means = (self.deviations @ directions)[self.shares > 0][::-1]
        reach = np.abs(means)
        chosen = (reach >= reach.max(axis=0) * (1 - 1e-6)).argmax(axis=0)
        sign = means[chosen * (len(means) > 2), np.arange(means.shape[1])]
        return directions * np.where(sign < 0, -1.0, 1.0)


def discriminant(
    moments: AnyMoments, shrinkage: float | str | None, degrees_of_freedom: float
) -> Discriminant:
    """Whiten the pooled covariance S_w / degrees_of_freedom, singular or not."""
    n = moments.count.sum()
    shares = moments.count / n
    centre, deviations = overall_mean(moments.count, moments.mean)
    within = moments.variation / n
    total = within + shares @ deviations**2
    total[total <= (ROUNDING * centre) ** 2] = 0.0
    varies_within = (within > _LEAST_WITHIN * total) & (total > 0)

    # Shrinkage acts on the pooled correlations. Without it, any scale would do, and
    # the total one lets the floor be a share of the total variance.
    factor = _inverse_root(within if shrinkage else total, varies_within)
    values, axes = moments.spectrum(factor / np.sqrt(n))
    amount = _oas(values, varies_within.sum(), n) if shrinkage == "auto" else shrinkage
    amount = float(amount or 0.0)
    values = (1 - amount) * values + amount
    axes[~varies_within] = 0.0

    # Outside those axes only the class means can vary.
    rest = max(amount, VARIANCE_FLOOR)
    flat_variance = total * VARIANCE_FLOOR / rest
    factor += _inverse_root(flat_variance, ~varies_within & (total > 0))
    outside = np.sqrt(shares)[:, None] * deviations * factor
    least = 1e-10 * np.abs(outside).max() if amount else np.sqrt(VARIANCE_FLOOR)
    for _ in range(2):  # the second projection removes the first one's rounding
        outside -= (outside @ axes) @ axes.T
    _, singular, flat_axes = np.linalg.svd(outside, full_matrices=False)
    is_ill_conditioned = not amount and ((singular > 1e-10) & (singular <= least)).any()
    flat_axes = flat_axes[singular > least].T

    whitening = np.hstack([axes / np.sqrt(values), flat_axes / np.sqrt(rest)])
    whitening *= (factor * np.sqrt(degrees_of_freedom / n))[:, None]
    n_floored = 0 if amount else flat_axes.shape[1]
    return Discriminant(
        centre,
        deviations,
        shares,
        whitening,
        amount,
        n_floored,
        bool(len(values) < varies_within.sum()),
        bool(is_ill_conditioned),
    )


def _lowest_axes(A: Array, n_axes: int) -> Array:
    """Eigenvectors of the least eigenvalues, as those of the largest of (A + cI)⁻¹.

    In A itself, a column in large units would drown them in its rounding.
    """
    identity, shift = np.eye(len(A)), max(1e-3 * np.abs(np.diagonal(A)).min(), 1e-100)
    while lapack.dpotrf(A + shift * identity)[1]:
        shift *= 30
    inverse = Cholesky.of(A + 2 * shift * identity).inverse()
    return eigh(inverse)[1][:, : -n_axes - 1 : -1]


def _inverse_root(variance: Array, where: Array) -> Array:
    return np.divide(1, np.sqrt(variance), where=where, out=np.zeros(len(variance)))


def _oas(eigenvalues: Array, p: int, n: float) -> float:
    """The oracle approximating shrinkage of a p × p correlation matrix R."""
    squares = (eigenvalues**2).sum()  # tr(R²), while tr(R) = p
    denominator = (n + 1) * (squares - p)
    return min((squares + p**2) / denominator, 1.0) if denominator > 0 else 1.0
