"""θ with its covariance, from which every Wald error, test and interval follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.matrix import Array, Matrix

_COLLAPSED = 1e-12  # of the model-based variance; a sandwich below it is mere rounding
# A sandwich gives no error where it can expect less than this share of the variance.
_LEAST_SEEN = 1 / 3


@dataclass(frozen=True)
class Estimate:
    theta: Array
    covariance: Array | None  # None where the fit allows no inference
    df: float  # of Student's t; infinite for the normal distribution
    level: float
    model_root: Array | None = None  # of the model-based covariance, beside a sandwich
    expectations: tuple[Array, ...] = ()  # See `Sandwich`.

    @property
    def distribution(self) -> Any:
        from scipy import stats

        return stats.norm() if self.df == np.inf else stats.t(self.df)

    @property
    def joint_distribution(self) -> str:
        return "chi2" if self.df == np.inf else "F"

    @property
    def critical(self) -> float:
        """An interval's half-width, in standard errors."""
        return float(self.distribution.ppf((1 + self.level) / 2))

    def stderr(self, gradients: Matrix) -> Array:
        """Of functions of θ with those gradients, a row each: the delta method."""
        if self.covariance is None:
            return np.full(gradients.shape[0], np.nan)
        product = gradients @ self.covariance
        squares = (
            gradients.multiply(product)
            if sparse.issparse(gradients)
            else gradients * product
        )
        variance = squares.sum(axis=1)
        if self.model_root is None:
            return np.sqrt(np.abs(variance))
        of_model = np.sum((gradients @ self.model_root) ** 2, axis=1)
        is_unknown = variance < _COLLAPSED * of_model
        is_unknown |= self.seen_share(gradients) < _LEAST_SEEN
        return np.sqrt(np.where(is_unknown, np.nan, variance))

    def seen_share(self, gradients: Matrix) -> Array:
        """The share of each function's variance that a sandwich can expect to find."""
        if not self.expectations:
            return np.ones(gradients.shape[0])
        whitened = gradients @ self.model_root
        whole = np.sum(whitened**2, axis=1)
        seen = [
            np.sum(whitened @ each * whitened, axis=1) for each in self.expectations
        ]
        return np.divide(
            np.min(seen, axis=0), whole, out=np.ones(len(whole)), where=whole > 0
        )

    def has_errors_throughout(self, gradients: Array) -> bool:
        """Whether every combination of those independent functions has an error."""
        if np.isnan(self.stderr(gradients)).any():
            return False
        if not self.expectations:
            return True
        basis = np.linalg.qr((gradients @ self.model_root).T)[0]
        return all(
            np.linalg.eigvalsh(basis.T @ expected @ basis)[0] >= _LEAST_SEEN
            for expected in self.expectations
        )

    def wald(self, value: Array, stderr: Array) -> tuple[Array, Array, Array]:
        """The statistic, its two-sided p-value, and the interval."""
        # An exact term has no error.
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = value / stderr
        limits = value[..., None] + stderr[..., None] * [-self.critical, self.critical]
        return statistic, 2 * self.distribution.sf(np.abs(statistic)), limits

    def joint_test(self, chi_square: Any, df: Any) -> tuple[Any, Any]:
        """The statistic and its p-value: χ² as it is, or F under Student's t."""
        from scipy import stats

        if self.df == np.inf:
            return chi_square, stats.chi2.sf(chi_square, df)
        return chi_square / df, stats.f.sf(chi_square / df, df, self.df)
