"""θ with its covariance, from which every Wald error, test and interval follows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import eigh, eigvalsh, solve_triangular

from .._data.arrays import Array, ArrayOrCSR

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

# A sandwich's variance below this share of the model-based one is mere rounding.
_COLLAPSED = 1e-12
# A sandwich gives no error where it can expect less than this share of the variance.
_LEAST_SEEN = 1 / 3
# Nor where more than this share lies along directions that one cluster alone informs.
# Shares are those of independent rows, and a shock to the whole cluster multiplies this
# one by up to the cluster's size.
_MOST_LONE = 0.03


@dataclass(frozen=True)
class Covariance:
    """R S Rᵀ, where R Rᵀ is the covariance if the model is right.

    It is kept in factors. In their product, the vast variance of the difference of two
    near copies would drown the variance of their sum, and so that of every prediction.
    """

    root: Array  # R
    sandwich: Array | None = None  # S, which is the identity if the model is trusted
    # The expectation of S if the model is right, for each way of clustering that has
    # a bias.
    expectations: tuple[Array, ...] = ()
    # For each way of clustering, orthonormal rows that a single cluster informs.
    lone_directions: tuple[Array, ...] = ()

    def weigh(self, whitened: Array) -> Array:
        """Rows gᵀR times S."""
        return whitened if self.sandwich is None else whitened @ self.sandwich

    def of(self, gradients: ArrayOrCSR) -> Array:
        """The covariance matrix of functions with those gradients, a row each."""
        whitened = gradients @ self.root
        return self.weigh(whitened) @ whitened.T


@dataclass(frozen=True)
class Estimate:
    theta: Array
    covariance: Covariance | None  # It is None where the fit allows no inference.
    df: float  # The degrees of freedom of Student's t; infinite for the normal.
    level: float

    @property
    def distribution(self) -> "rv_frozen":
        from scipy import stats

        return stats.norm() if self.df == np.inf else stats.t(self.df)

    @property
    def joint_distribution(self) -> str:
        return "chi2" if self.df == np.inf else "F"

    @property
    def critical(self) -> float:
        """An interval's half-width, in standard errors."""
        return float(self.distribution.ppf((1 + self.level) / 2))

    def stderr(self, gradients: ArrayOrCSR, direct: ArrayOrCSR | None = None) -> Array:
        """The delta method's errors of functions of θ with those gradients, a row each.

        An error is NaN where a sandwich cannot see the variance, as when one cluster
        determines the function. A mean marginal effect moves a little with every
        cluster's fixed effect, and yet rests on none. So that test looks only at
        `direct`, its gradient in its own column's weights, if that is given.
        """
        if self.covariance is None:
            return np.full(gradients.shape[0], np.nan)
        whitened = gradients @ self.covariance.root
        variance = np.sum(self.covariance.weigh(whitened) * whitened, axis=1)
        is_unknown = variance < _COLLAPSED * np.sum(whitened**2, axis=1)
        is_unknown |= self.seen_share(gradients) < _LEAST_SEEN
        judged = whitened if direct is None else direct @ self.covariance.root
        for directions in self.covariance.lone_directions:
            lone = np.sum((judged @ directions.T) ** 2, axis=1)
            is_unknown |= lone > _MOST_LONE * np.sum(judged**2, axis=1)
        return np.sqrt(np.where(is_unknown, np.nan, variance))

    def seen_share(self, gradients: ArrayOrCSR) -> Array:
        """The share of each function's variance that a sandwich can expect to find."""
        if self.covariance is None or not self.covariance.expectations:
            return np.ones(gradients.shape[0])
        whitened = gradients @ self.covariance.root
        whole = np.sum(whitened**2, axis=1)
        seen = [
            np.sum(whitened @ each * whitened, axis=1)
            for each in self.covariance.expectations
        ]
        return np.divide(
            np.min(seen, axis=0), whole, out=np.ones(len(whole)), where=whole > 0
        )

    def chi_square(self, constraints: Array, value: Array | float = 0.0) -> float:
        """dᵀ(CVCᵀ)⁻¹d for d = Cθ − value and independent rows C.

        It is NaN unless every combination of the rows has an error.
        """
        covariance = self.covariance
        if covariance is None or not 0 < len(constraints) <= covariance.root.shape[1]:
            return np.nan
        if not (self.stderr(constraints) > 0).all():
            return np.nan
        # With CR = TᵀQᵀ, the constraints T⁻ᵀC are uncorrelated if the model is right.
        Q, T = np.linalg.qr((constraints @ covariance.root).T)
        seen = [eigvalsh(Q.T @ each @ Q)[0] for each in covariance.expectations]
        variances, axes = eigh(covariance.weigh(Q.T) @ Q)
        is_singular = variances[0] < _COLLAPSED * max(variances[-1], 1.0)
        if (
            is_singular
            or min(seen, default=1.0) < _LEAST_SEEN
            or not T.diagonal().all()
        ):
            return np.nan
        distance = solve_triangular(T, constraints @ self.theta - value, trans="T")
        return float((distance @ axes) ** 2 @ (1 / variances))

    def wald(self, value: Array, stderr: Array) -> tuple[Array, Array, Array]:
        """The statistic, its two-sided p-value, and the interval."""
        # An exact term has no error.
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = value / stderr
        limits = value[..., None] + stderr[..., None] * [-self.critical, self.critical]
        return statistic, 2 * self.distribution.sf(np.abs(statistic)), limits

    def joint_test(
        self, chi_square: Array | float, df: Array | int
    ) -> tuple[Array, Array]:
        """The statistic and its p-value: χ² as it is, or F under Student's t."""
        from scipy import stats

        chi_square = np.asarray(chi_square)
        if self.df == np.inf:
            return chi_square, stats.chi2.sf(chi_square, df)
        return chi_square / df, stats.f.sf(chi_square / df, df, self.df)
