"""Losses: scores and targets in; value, gradient and curvature out. None sees X.

Scores `z` have shape (n_rows, n_outputs), and `s` holds the rows' weights.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._data.arrays import Array
from .._native import elementwise
from .curvature import Curvature, ScalarCurvature, SimplexCurvature

# Far on the wrong side a loss is a straight line, and its curvature underflows. This
# share of the slope stands in for it, so that Newton's step stays finite and not zero.
LEAST_CURVATURE = 1e-10
_TAIL = 0.1 * LEAST_CURVATURE  # Only a wrong class can have a smaller probability.


class Loss(Protocol):
    @property
    def n_outputs(self) -> int: ...

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        """Σ_i s_i loss(z_i, y_i), and its gradient in z."""

    def curvature(self, z: Array, y: Array, s: Array) -> Curvature: ...


def logistic_loss_and_slope(z: Array, y: Array) -> tuple[Array, Array]:
    """ln(1 + e^z) − y z, and its derivative p − y.

    Both start from the likelier class, so that neither tail overflows or cancels.
    """
    odds_against = np.exp(-np.abs(z))
    miss = np.logical_not(np.signbit(z)) - y
    p_other = odds_against / (1 + odds_against)
    return np.log1p(odds_against) + miss * z, miss - np.copysign(p_other, z)


@dataclass(frozen=True)
class LogisticLoss:
    """For y in [0, 1]."""

    n_outputs = 1

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        loss, slope = logistic_loss_and_slope(z[:, 0], y)
        return float(s @ loss), (s * slope)[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        odds_against = np.exp(-np.abs(z[:, 0]))
        h = odds_against / (1 + odds_against) ** 2  # p (1 − p)
        if len(h) and h.min() < LEAST_CURVATURE:
            np.maximum(h, LEAST_CURVATURE * np.abs((z[:, 0] > 0) - y), out=h)
        return ScalarCurvature(s * h)


@dataclass(frozen=True)
class MultinomialLoss:
    """ln Σ_k exp(Δ[y, k] + z_k − z_y), where Δ is `margin`, or else zero."""

    n_outputs: int
    margin: Array | None = None

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        odds, top = self._odds(z, y)
        flat, own = odds.ravel("F"), np.arange(len(y)) + len(y) * y  # a view, its index
        own_odds = flat.take(own)
        flat.put(own, 0.0)
        others = odds.sum(axis=1)  # apart from the own class, to keep small losses
        top -= z.ravel("F").take(own)
        value = s @ (np.log1p(others + (own_odds - 1)) + top)
        flat.put(own, -others)
        odds *= (s / (others + own_odds))[:, None]  # s (p − e_y)
        return float(value), odds

    def curvature(self, z: Array, y: Array, s: Array) -> SimplexCurvature:
        odds, _ = self._odds(z, y)
        flat, own = odds.ravel("F"), np.arange(len(y)) + len(y) * y
        flat.put(own, np.maximum(flat.take(own), LEAST_CURVATURE))
        odds *= 1 / odds.sum(axis=1, keepdims=True)
        return SimplexCurvature(odds, s)

    def _odds(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each class's odds against the top score, and that score."""
        if self.margin is not None:
            z = np.add(z, self.margin.T.take(y, axis=1).T, dtype=z.dtype)
        top = z.max(axis=1)
        odds = np.subtract(z, top[:, None], order="F")
        # Smaller odds change no sum, and their products would be slow subnormals.
        np.maximum(odds, -300 if odds.dtype == np.float64 else -25, out=odds)
        return elementwise.exp(odds), top


@dataclass(frozen=True)
class WithoutTails:
    """A logit's loss with no curvature from the classes that a row all but rules out.

    Its Hessian is smaller than the true one, and so bounds the gap too.
    """

    loss: LogisticLoss | MultinomialLoss

    @property
    def n_outputs(self) -> int:
        return self.loss.n_outputs

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        return self.loss.evaluate(z, y, s)

    def curvature(self, z: Array, y: Array, s: Array) -> Curvature:
        whole = self.loss.curvature(z, y, s)
        if isinstance(whole, ScalarCurvature):
            return ScalarCurvature(whole.h * (whole.h > _TAIL * s))
        p = whole.p * (whole.p > _TAIL)
        kept = p.sum(axis=1)
        return SimplexCurvature(p / kept[:, None], s * kept)
