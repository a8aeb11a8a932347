"""Compiled passes that read each row of X once. Tests hold them to the plain ones."""

import numpy as np

from .._data.compiled import compiled
from .._data.matrix import Array


@compiled
def logistic_pass(X: Array, y: Array, s: Array, beta: Array) -> tuple[float, Array]:
    """`LogisticLoss` and its gradient in β, for row-major X."""
    n_rows, n_features = X.shape
    value, gradient = 0.0, np.zeros(n_features + 1)
    for i in range(n_rows):
        z = beta[n_features]
        for j in range(n_features):
            z += X[i, j] * beta[j]
        odds_against = np.exp(-abs(z))
        miss = (z > 0) - y[i]
        value += s[i] * (np.log1p(odds_against) + miss * z)
        doubt = odds_against / (1 + odds_against)
        residual = s[i] * (miss - doubt if z > 0 else miss + doubt)
        for j in range(n_features):
            gradient[j] += residual * X[i, j]
        gradient[n_features] += residual
    return value, gradient
