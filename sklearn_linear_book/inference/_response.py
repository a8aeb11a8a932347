"""From a row's scores to what the model predicts for it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from .._data.arrays import Array
from ..links import Link


@dataclass(frozen=True)
class Response:
    """For one score, `factor` g⁻¹(`sign` z). For more, each class's probability."""

    link: Link
    factor: float = 1.0
    sign: float = 1.0  # It is −1 if the second of two classes is the reference.

    def n_means(self, n_scores: int) -> int:
        return n_scores

    def by_score(self, V: Array, width: int) -> Array:
        """θ as β, which gives a row its scores. Directions come side by side."""
        return V.reshape(width, V.size // width)

    def in_theta(self, gradients: Array) -> Array:
        """Gradients in θ, from those in β. Each is a row."""
        return gradients

    def mean(self, z: Array) -> Array:
        if z.shape[1] > 1:
            return softmax(z, axis=1)
        return self.factor * self.link.inverse(self.sign * z[:, 0])[:, None]

    def slope(self, z: Array) -> Array:
        """∂mean/∂z, indexed [row, mean, score]."""
        if z.shape[1] > 1:
            p = self.mean(z)
            return p[:, :, None] * (np.eye(z.shape[1]) - p[:, None, :])
        slope = self.link.inverse_derivative(self.sign * z[:, 0])
        return self.factor * self.sign * slope[:, None, None]

    def log_odds(self, z: Array, k: int) -> tuple[Array, Array]:
        """The log odds of class k against all the others, and their gradient in z."""
        others = np.where(np.arange(z.shape[1]) == k, -np.inf, z)
        slope = np.eye(z.shape[1])[k] - softmax(others, axis=1)
        return z[:, k] - logsumexp(others, axis=1), slope
