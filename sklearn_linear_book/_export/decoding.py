"""`Decoder.scores` of an output code, as a graph."""

from collections.abc import Callable

import numpy as np

from .._ecoc.decoding import LONE_MARGIN_UNIT, MAX_EXPONENT, Decoder
from .graph import Tensor

_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "hinge": lambda z: (1 - z).clip(low=0),
    "logistic": lambda z: (-z).clip(low=0) + (1 + (-abs(z)).exp()).log(),
    "exponential": lambda z: (-z).clip(high=MAX_EXPONENT).exp(),
    "linear": lambda z: -z,
    "quadratic": lambda z: (1 - z) * (1 - z),
}


def decoded_scores(decoder: Decoder, margins: Tensor, soft: Tensor) -> Tensor:
    """The score of each class, from the learners' margins and soft outputs (2p − 1)."""
    distances = _distances(decoder, margins, soft)
    if decoder.takes_logarithms:
        # A floor is used, since onnxruntime would drop the addition of so tiny a term.
        distances = distances.clip(low=1e-300).log()
    return soft @ decoder.confidence - distances


def _distances(decoder: Decoder, margins: Tensor, soft: Tensor) -> Tensor:
    """How far the learners' outputs are from each row of the code."""
    M, signs = decoder.code, (margins > 0).where(1, -1)
    if decoder.decoding == "hamming":
        return M.shape[1] / 2 - signs @ (M.T / 2)
    if decoder.decoding.endswith("loss"):
        z, loss = signs if decoder.is_hard else margins, _LOSSES[decoder.loss]
        positive, negative, constant = decoder.loss_weights
        return loss(z) @ positive + loss(-z) @ negative + constant
    F = signs if decoder.is_hard else soft
    if decoder.is_stretched:
        F = (margins / LONE_MARGIN_UNIT).op("Tanh")
    if decoder.learned_code is not None:
        return M.shape[1] / 2 - F @ (decoder.learned_code.T / 2)
    squares = F @ (-2 * M.T) + (F * F).reduce("ReduceSum") + np.sum(M**2, axis=1)
    return squares.clip(low=0).op("Sqrt")
