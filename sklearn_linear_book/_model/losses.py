"""Losses: scores and targets in; value, gradient and curvature out. None sees X.

Scores `z` have shape (n_rows, n_outputs), and `s` holds the rows' weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array, float64_vector
from .._data.rows import Block
from .._native import elementwise, glm_pass
from .curvature import Curvature, ScalarCurvature, SimplexCurvature, has_lost_curvature

# Far on the wrong side a loss is a straight line, and its curvature underflows. This
# share of the slope stands in for it, so that Newton's step stays finite and not zero.
LEAST_CURVATURE = 1e-10
# `WithoutTails` drops probabilities below this. A row's own class never has one.
_TAIL = 0.1 * LEAST_CURVATURE
# A dual point may take this share off a probability. Under separation it takes all.
MOST_TAKEN = 0.9


@dataclass(frozen=True)
class Edge:
    """An end of the scores' domain, beyond which the loss is infinite."""

    eta: float
    inward: float  # The sign of a move in η that goes into the domain.
    can_reach: Callable[[Array], Array]  # Which targets keep a finite loss on the edge.

    def distance(self, eta: Array) -> Array:
        return self.inward * (eta - self.eta)


class Loss(ABC):
    """A convex, smooth loss that is never negative writes the two abstract methods.

    The solver learns everything else from the properties, and never from the class.
    """

    n_outputs: int = 1  # The number of scores in a row.
    # Whether adding one number to all of a row's scores changes nothing.
    is_shift_invariant = False
    # Whether D_i ≤ s_i at every score, so that a Hessian in float32 cannot overflow.
    has_bounded_curvature = False
    has_bounded_slope = False  # Whether no slope is steeper than its row's weight.

    def __init_subclass__(cls) -> None:
        """A subclass that writes its own `evaluate` loses its parent's shortcuts.

        They hold for the parent's formula, so a kernel would compute the wrong loss.
        """
        names = "kernel_formula", "softmax_margin", "fenchel_gap", "has_bounded_slope"
        for name in names:
            if "evaluate" in vars(cls) and name not in vars(cls):
                setattr(cls, name, vars(Loss)[name])

    @abstractmethod
    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        """Σ_i s_i loss(z_i, y_i), and its gradient in z, which has the shape of z."""

    @abstractmethod
    def curvature(self, z: Array, y: Array, s: Array) -> Curvature:
        """Each row's second derivative D_i, times its weight. None may be zero."""

    def fenchel_gap(self, z: Array, rows: Block, D: Curvature, change: Array) -> float:
        """At least ℓ(z) + ℓ*(u) − uᵀz, where u is the slope at z plus `change`.

        D is the curvature at z. If half of it lasts all the way to the scores that
        have the slope u, then changeᵀD⁻¹change is such a bound.
        """
        move = D.solve(change)
        later = self.curvature(z + 2 * move, rows.y, rows.weight)
        return np.inf if has_lost_curvature(D, later, 0.5) else _dot(change, move)

    @property
    def kernel_formula(self) -> tuple[str, float] | None:
        """The loss's name and parameter in the compiled pass, if that has the loss."""
        return None

    @property
    def softmax_margin(self) -> Array | None:
        """Δ, if the loss is ln Σ_k exp(Δ[y, k] + z_k − z_y), which kernels compute.

        A single score is that of the second class, and the first class's is zero.
        """
        return None

    @property
    def is_quadratic(self) -> bool:
        """Whether the Hessian is the same at all scores."""
        return False

    @property
    def has_exact_curvature(self) -> bool:
        """False if `curvature` is only the expected one, as in Fisher scoring."""
        return True

    @property
    def edges(self) -> list[Edge]:
        """The finite ends of the domain. The optimum may lie on one."""
        return []

    @property
    def nonconvex_power(self) -> float | None:
        """The Tweedie power, if the loss is a log link's that may have other minima."""
        return None

    @property
    def can_separate(self) -> bool:
        """Whether `open_sides` is non-zero for some target."""
        return False

    def open_sides(self, y: Array) -> Array:
        """Where a row's loss falls for ever, so that the optimum may be infinite.

        With one score, this is 1 or −1 if the loss falls as the score goes that way,
        and else 0. With a score for each class, it is 1 for all but the row's own.
        """
        return np.zeros((len(y), self.n_outputs))


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("ik,ik->", a, b))


def logistic_loss_and_slope(z: Array, y: Array) -> tuple[Array, Array]:
    """ln(1 + e^z) − y z, and its derivative p − y.

    Both start from the likelier class, so that neither tail overflows or cancels.
    """
    odds_against = np.exp(-np.abs(z))
    miss = np.logical_not(np.signbit(z)) - y
    p_other = odds_against / (1 + odds_against)
    return np.log1p(odds_against) + miss * z, miss - np.copysign(p_other, z)


@dataclass(frozen=True)
class LogisticLoss(Loss):
    """ln(1 + e^z) − y z, for y in [0, 1]."""

    has_bounded_curvature = has_bounded_slope = True

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        loss, slope = logistic_loss_and_slope(z[:, 0], y)
        return float(s @ loss), (s * slope)[:, None]

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        """s p (1 − p), in the precision of z."""
        score, y, weight = map(float64_vector, (z[:, 0], y, s))
        h = glm_pass.logistic_curvature(score, y, weight, LEAST_CURVATURE)
        return ScalarCurvature(h.astype(np.result_type(z, s), copy=False))

    def fenchel_gap(self, z: Array, rows: Block, D: Curvature, change: Array) -> float:
        """It is the Kullback-Leibler divergence of two chances, which χ² bounds."""
        by_row = map(float64_vector, (z[:, 0], rows.weight, D.factors, change[:, 0]))
        z, weight, h, change = by_row
        return glm_pass.logistic_gap(z, weight, h, change, MOST_TAKEN)

    @property
    def kernel_formula(self) -> tuple[str, float]:
        return "logistic", 0.0

    @property
    def softmax_margin(self) -> Array:
        return np.zeros((2, 2))

    @property
    def can_separate(self) -> bool:
        return True

    def open_sides(self, y: Array) -> Array:
        return (1.0 * (y == 1) - (y == 0))[:, None]


@dataclass(frozen=True)
class MultinomialLoss(Loss):
    """ln Σ_k exp(Δ[y, k] + z_k − z_y), where Δ is `margin`, or else zero."""

    n_outputs: int
    margin: Array | None = None
    is_shift_invariant = True
    has_bounded_curvature = has_bounded_slope = True

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        odds, top = self._odds(z, y)
        # `flat` is a view of the odds, and `own` finds each row's own class in it.
        flat, own = odds.ravel("F"), np.arange(len(y)) + len(y) * y
        own_odds = flat.take(own)
        flat.put(own, 0.0)
        # The own class is left out of this sum, so that a small loss keeps its digits.
        others = odds.sum(axis=1)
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

    def fenchel_gap(self, z: Array, rows: Block, D: Curvature, change: Array) -> float:
        """It is the Kullback-Leibler divergence of two chances, which χ² bounds."""
        move = D.solve(change)
        return _dot(change, move) if move.min() >= -MOST_TAKEN else np.inf

    @property
    def softmax_margin(self) -> Array:
        return np.zeros((self.n_outputs,) * 2) if self.margin is None else self.margin

    @property
    def can_separate(self) -> bool:
        return True

    def open_sides(self, y: Array) -> Array:
        return 1.0 * (y[:, None] != np.arange(self.n_outputs))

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
class WithoutTails(Loss):
    """A logit's loss with no curvature from the classes that a row all but rules out.

    Its Hessian is smaller than the true one, and so bounds the gap too.
    """

    loss: Loss
    n_outputs: int

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        return self.loss.evaluate(z, y, s)

    def curvature(self, z: Array, y: Array, s: Array) -> Curvature:
        whole = self.loss.curvature(z, y, s)
        if isinstance(whole, ScalarCurvature):
            return ScalarCurvature(whole.h * (whole.h > _TAIL * s))
        p = whole.p * (whole.p > _TAIL)
        kept = p.sum(axis=1)
        return SimplexCurvature(p / kept[:, None], s * kept)
