"""The loss and gradient of one score per row, by a kernel that reads each row once.

`loss_and_gradient` in `objective.py` is the same sum in NumPy. It serves sparse X,
several classes and every other link.
"""

from typing import TypeAlias

from .._data.arrays import Array, float64_vector, with_contiguous_lines
from .._data.rows import Block
from .._native import glm_pass
from .deviance import SQUARED_ERROR, LogLinkLoss, NegativeBinomialLoss, ShareLoss
from .losses import LogisticLoss, Loss

Formula: TypeAlias = tuple[str, float]  # a loss's name in the kernel, and its parameter


def formula_of(loss: Loss) -> Formula | None:
    """None if the kernel lacks the loss. A subclass may have changed the formula."""
    if type(loss) is LogisticLoss:
        return "logistic", 0.0
    if type(loss) is ShareLoss:
        return "binomial", 0.0
    if type(loss) is LogLinkLoss:
        power = loss.family.power
        return {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie"), power
    if type(loss) is NegativeBinomialLoss:
        return "negative_binomial", loss.family.theta
    return ("gaussian", 0.0) if loss == SQUARED_ERROR else None


def fused_loss_and_gradient(
    loss: Loss, beta: Array, block: Block, origin: Array, scores: Array | None = None
) -> tuple[float, Array]:
    """Σ_i s_i loss_i and its gradient, where X − origin stands in for X.

    The rows' scores are stored in `scores`, if that is given.
    """
    formula = formula_of(loss)
    assert formula is not None and block.X.in_place is not None
    X = with_contiguous_lines(block.X.in_place)
    origin, beta, y, s = map(
        float64_vector, (origin, beta[:, 0], block.y, block.weight)
    )
    offset = None if block.offset is None else float64_vector(block.offset)
    value, gradient = glm_pass.loss_and_gradient(
        *formula, X, origin, beta, y, s, offset, scores
    )
    return value, gradient[:, None]
