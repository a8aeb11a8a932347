"""The loss and gradient of one score per row, by a kernel that reads each row once.

`loss_and_gradient` in `objective.py` is the same sum in NumPy. It serves several
classes and every other link.
"""

from .._data.arrays import Array, float64_vector, with_contiguous_lines
from .._data.rows import Block
from .._native import glm_pass
from .losses import Loss


def fused_loss_and_gradient(
    loss: Loss, beta: Array, block: Block, origin: Array
) -> tuple[float, Array]:
    """Σ_i s_i loss_i and its gradient, where X − origin stands in for X."""
    formula = loss.kernel_formula
    assert formula is not None and block.X.in_place is not None
    X = with_contiguous_lines(block.X.in_place)
    origin, beta, y, s = map(
        float64_vector, (origin, beta[:, 0], block.y, block.weight)
    )
    offset = None if block.offset is None else float64_vector(block.offset)
    value, gradient = glm_pass.loss_and_gradient(
        *formula, X, origin, beta, y, s, offset
    )
    return value, gradient[:, None]


def compiled_loss_and_slope(loss: Loss, z: Array, block: Block) -> tuple[float, Array]:
    """`loss.evaluate`, for an X that no kernel reads in place. z may be overwritten."""
    assert loss.kernel_formula is not None
    slope, y, s = map(float64_vector, (z[:, 0], block.y, block.weight))
    return glm_pass.loss_and_slopes(*loss.kernel_formula, slope, y, s), slope[:, None]
