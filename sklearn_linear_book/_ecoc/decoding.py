"""From the learners' outputs to distances, scores and probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.matrix import Array
from .._data.rows import spread_indices

LOSSES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda z: np.maximum(1 - z, 0.0),
    "logistic": lambda z: np.logaddexp(0.0, -z),
    "exponential": lambda z: np.exp(np.minimum(-z, 600.0)),
    "linear": lambda z: -z,
    "quadratic": lambda z: (1 - z) ** 2,
}


@dataclass(frozen=True)
class Outputs:
    """What the learners say about some rows, one column each."""

    margins: Array
    given_soft: Array | None = None  # 2p − 1, where that is not tanh(margin / 2)

    @cached_property
    def soft(self) -> Array:
        if self.given_soft is not None:
            return self.given_soft
        soft = np.minimum(self.margins, 700.0)  # tanh(m / 2), by the faster exp
        np.exp(soft, out=soft)
        soft += 1
        np.divide(-2, soft, out=soft)
        soft += 1
        return soft

    @cached_property
    def signs(self) -> Array:
        signs = np.multiply(self.margins > 0, 2.0)
        signs -= 1
        return signs


@dataclass(frozen=True)
class Decoder:
    code: Array
    decoding: str
    is_hard: bool
    loss: str
    learned_code: Array | None

    def distances(self, outputs: Outputs) -> Array:
        M, n_columns = self.code.astype(float), self.code.shape[1]
        if self.decoding == "hamming":
            return (n_columns - outputs.signs @ M.T) / 2
        if self.decoding in ("loss", "weighted_loss"):
            return self._losses(outputs.signs if self.is_hard else outputs.margins)
        F = outputs.signs if self.is_hard else outputs.soft
        if self.learned_code is not None:
            return (n_columns - F @ self.learned_code.T) / 2
        squares = (F**2).sum(axis=1, keepdims=True) - 2 * F @ M.T + (M**2).sum(axis=1)
        return np.sqrt(np.maximum(squares, 0.0))

    def _losses(self, margins: Array) -> Array:
        """Σ_l loss(M_kl margin_l), or its mean over the non-zero entries."""
        loss, M = LOSSES[self.loss], self.code
        total = loss(margins) @ (M.T > 0) + loss(-margins) @ (M.T < 0)
        if self.decoding == "weighted_loss":
            return total / np.count_nonzero(M, axis=1)
        return total + loss(np.zeros(1)) * (M == 0).sum(axis=1)

    def scores(self, outputs: Outputs) -> Array:
        """Minus the distances, plus just enough of the confidence to break ties."""
        distances = self.distances(outputs)
        if self.decoding.endswith("loss") and self.loss == "exponential":
            distances = np.log(distances + 1e-300)  # else no temperature suits all rows
        step = 0.2 if self.decoding == "hamming" else 1e-9  # Hamming moves by halves
        confidence = self.code.T * (step / np.count_nonzero(self.code, axis=1))
        scores = outputs.soft @ confidence
        scores -= distances
        return scores


def fit_temperature(scores: Array, y: Array, weight: Array) -> float:
    """The T at which softmax(scores / T) has the least cross-entropy.

    A class of m rows has the target (m + 1) / (m + 2), as in Platt scaling, which
    keeps T above zero on separable data.
    """
    n_rows, n_classes = scores.shape
    z = np.array(scores.T, order="C")
    z -= z.max(axis=0)
    doubt = 1 / (np.bincount(y, weight)[y] + 2)
    own = z[y, np.arange(n_rows)]
    target = (1 - doubt) * own + doubt * (z.sum(axis=0) - own) / (n_classes - 1)
    spread = -float(weight @ z.mean(axis=0)) / weight.sum()
    if spread == 0:
        return 1.0
    beta, least = 1 / spread, 1e-4 / spread  # useless scores still keep their order
    if n_rows > 4000:
        rows = spread_indices(n_rows, 1000)
        beta = _match_mean(z[:, rows], target[rows], weight[rows], beta, least, 1e-2)
    return 1 / _match_mean(z, target, weight, beta, least, 1e-3)


def _match_mean(
    z: Array, target: Array, weight: Array, beta: float, least: float, tol: float
) -> float:
    """Solve Σ_i s_i (E[z_i] under softmax(β z_i) − target_i) = 0 by guarded Newton."""
    low, high, wanted = least, np.inf, weight @ target
    for _ in range(200):
        odds = np.multiply(z, beta)
        np.exp(odds, out=odds)
        total = odds.sum(axis=0)
        odds *= z
        mean = odds.sum(axis=0) / total
        variance = np.einsum("ki,ki->i", odds, z) / total - mean**2
        excess = weight @ mean - wanted
        low, high = (beta, high) if excess < 0 else (low, beta)
        step = -excess / max(weight @ variance, 1e-300)
        if abs(step) <= tol * beta or high <= low * (1 + tol):
            return float(np.clip(beta + step, low, high))
        if low < beta + step < min(high, 10 * beta):
            beta += step
        else:
            beta = min(np.sqrt(low * high), 10 * beta)
    return beta
