"""From scores to probabilities, by one temperature.

References
----------
* Platt, J. (1999). Probabilistic outputs for support vector machines and comparisons to
  regularized likelihood methods. In Smola, A. J., Bartlett, P., Schölkopf, B. and
  Schuurmans, D. (eds), Advances in Large Margin Classifiers, MIT Press, 61–74.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block, Pieces
from .._native import elementwise
from .._runtime.threads import borrow_blas_threads


@borrow_blas_threads()
def fit_temperature(scores: Sequence[Pieces], totals: Array) -> float:
    """The T at which softmax(scores / T) has the least cross-entropy.

    Each piece is a block whose X is its scores. A class with the total weight m has the
    target (m + 1) / (m + 2), as in Platt scaling, which keeps T above zero on separable
    data.
    """
    parts = [each.keep(partial(_Part.of, 1 / (totals + 2))) for each in scores]
    spread = sum(each.sum(_Part.spread) for each in parts) / totals.sum()
    if spread == 0:
        return 1.0
    # β = 1 / T stays above zero, so that even useless scores keep their order.
    beta, least = 1 / spread, 1e-4 / spread
    return 1 / _match_mean(parts, beta, least)


@dataclass(frozen=True)
class _Part:
    """A block of scores, prepared for many evaluations of the cross-entropy."""

    z: Array  # The scores less each row's top one, shaped (n_classes, n_rows).
    weight: Array
    target: float  # Σ_i s_i E[z_i] under the smoothed targets

    @classmethod
    def of(cls, label_smoothing: Array, block: Block) -> "_Part":
        z = np.array(block.X.values.T, order="C")
        z -= z.max(axis=0)
        own = z[block.y, np.arange(z.shape[1])]
        others = (z.sum(axis=0) - own) / (len(z) - 1)
        smoothed = own + label_smoothing[block.y] * (others - own)
        return cls(z, block.weight, block.weight @ smoothed)

    def spread(self) -> float:
        """The weighted sum of how far each row's mean score lies below its top one."""
        return -self.weight @ self.z.mean(axis=0)

    def derivatives(self, beta: float) -> tuple[float, float]:
        """The first and second derivatives of the cross-entropy in β = 1 / T."""
        odds = elementwise.exp(beta * self.z)
        total = odds.sum(axis=0)
        odds *= self.z
        mean = odds.sum(axis=0) / total
        variance = np.einsum("ki,ki->i", odds, self.z) / total - mean**2
        return self.weight @ mean - self.target, self.weight @ variance


def _match_mean(parts: list[Pieces], beta: float, least: float) -> float:
    """Find the β of zero slope by Newton's method, kept within a bracket."""
    # The tolerance can be loose, since the last Newton step squares the error.
    low, high, tol = least, np.inf, 1e-3
    for _ in range(200):
        derivatives = partial(_Part.derivatives, beta=beta)
        slope, curvature = np.sum([each.sum(derivatives) for each in parts], axis=0)
        low, high = (beta, high) if slope < 0 else (low, beta)
        step = -slope / max(curvature, 1e-300)
        if abs(step) <= tol * beta or high <= low * (1 + tol):
            return float(np.clip(beta + step, low, high))
        if low < beta + step < min(high, 10 * beta):
            beta += step
        else:
            beta = min(np.sqrt(low * high), 10 * beta)
    return beta
