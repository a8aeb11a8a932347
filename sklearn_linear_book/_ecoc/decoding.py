"""From the learners' outputs to distances and scores.

References
----------
* Allwein, E. L., Schapire, R. E. and Singer, Y. (2000). Reducing multiclass to binary:
  a unifying approach for margin classifiers. Journal of Machine Learning Research 1,
  113–141.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.arrays import Array
from .._native import elementwise

MAX_EXPONENT = 600.0  # The exponential loss stops here, so that its sums stay finite.
LEAST_PROBABILITY = 1e-6  # Adding it to a learner's keeps the log odds finite.
# A lone learner's 2p − 1 would squeeze all that it knows of a rare class against −1.
# Its output is tanh(margin / this), which is nearly linear over the usual log odds.
LONE_MARGIN_UNIT = 8.0
LOSSES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda z: np.maximum(1 - z, 0.0),
    "logistic": lambda z: np.logaddexp(0.0, -z),
    "exponential": lambda z: np.exp(np.minimum(-z, MAX_EXPONENT)),
    "linear": lambda z: -z,
    "quadratic": lambda z: (1 - z) ** 2,
}


@dataclass(frozen=True)
class Outputs:
    """What the learners say about some rows, one column each."""

    margins: Array
    given_soft: Array | None = None  # 2p − 1, if that may not be tanh(margin / 2).

    @cached_property
    def soft(self) -> Array:
        """2p − 1, for each learner's probability p of its positive side."""
        if self.given_soft is not None:
            return self.given_soft
        return elementwise.tanh(self.margins / 2)

    @cached_property
    def stretched(self) -> Array:
        return np.tanh(self.margins / LONE_MARGIN_UNIT)

    @cached_property
    def signs(self) -> Array:
        signs = np.multiply(self.margins > 0, 2.0)
        signs -= 1
        return signs


@dataclass(frozen=True)
class Decoder:
    """How far the learners' outputs for a row lie from each class's row of the code."""

    code: Array
    decoding: str
    is_hard: bool
    loss: str
    learned_code: Array | None
    is_stretched: bool = False  # Whether outputs are scaled by `LONE_MARGIN_UNIT`.

    def F(self, outputs: Outputs) -> Array:
        """What the rows of the code are compared with."""
        if self.is_stretched:
            return outputs.stretched
        return outputs.signs if self.is_hard else outputs.soft

    def distances(self, outputs: Outputs) -> Array:
        M, n_columns = self.code.astype(float), self.code.shape[1]
        if self.decoding == "hamming":
            return (n_columns - outputs.signs @ M.T) / 2
        if self.decoding in ("loss", "weighted_loss"):
            return self._losses(outputs.signs if self.is_hard else outputs.margins)
        F = self.F(outputs)
        if self.learned_code is not None:
            return (n_columns - F @ self.learned_code.T) / 2
        squares = F @ (-2 * M.T)
        squares += np.einsum("il,il->i", F, F)[:, None]
        squares += (M**2).sum(axis=1)
        return np.sqrt(np.maximum(squares, 0.0, out=squares), out=squares)

    def _losses(self, margins: Array) -> Array:
        loss, (positive, negative, constant) = LOSSES[self.loss], self.loss_weights
        total = loss(margins) @ positive + loss(-margins) @ negative
        return total + constant

    @cached_property
    def loss_weights(self) -> tuple[Array, Array, Array]:
        """The weights of loss(margins) and of loss(−margins), and a constant.

        They give Σ_l loss(M_kl margin_l), or its mean over the non-zero entries of M.
        """
        M = self.code.T
        if self.decoding == "weighted_loss":
            n_used = np.count_nonzero(M, axis=0)
            return (M > 0) / n_used, (M < 0) / n_used, np.zeros(len(n_used))
        return M > 0, M < 0, LOSSES[self.loss](np.zeros(1)) * (M == 0).sum(axis=0)

    @property
    def takes_logarithms(self) -> bool:
        """Exponential losses vary so widely that no one temperature would suit them."""
        return self.decoding.endswith("loss") and self.loss == "exponential"

    @cached_property
    def confidence(self) -> Array:
        """Just enough weight on the soft outputs to break ties."""
        # Hamming distances differ by a half or more, which ±0.2 cannot overturn.
        step = 0.2 if self.decoding == "hamming" else 1e-9
        return self.code.T * (step / np.count_nonzero(self.code, axis=1))

    def scores(self, outputs: Outputs) -> Array:
        """Minus the distances or their logarithms, with ties broken."""
        distances = self.distances(outputs)
        if self.takes_logarithms:
            distances = np.log(distances + 1e-300)
        scores = outputs.soft @ self.confidence
        scores -= distances
        return scores
