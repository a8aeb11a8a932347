"""An objective on one block of rows, whose points keep each row's score and slope."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._runtime.fast_paths import FastPath
from .curvature import Curvature
from .fused_pass import compiled_loss_and_slope
from .losses import Loss
from .objective import Objective, Point, block_scores


@dataclass(frozen=True)
class RowTerms:
    """The loss of each row at some scores."""

    loss: Loss
    block: Block
    scores: Array
    slopes: Array

    @cached_property
    @np.errstate(all="ignore")
    def curvature(self) -> Curvature:
        return self.loss.curvature(self.scores, self.block.y, self.block.weight)


class ScoredPoint(Point):
    """Its gradient takes a pass, and so waits until it is asked for."""

    objective: "ScoredObjective"
    by_row: RowTerms

    def __init__(
        self, objective: "ScoredObjective", theta: Array, value: float, by_row: RowTerms
    ):
        vars(self).update(objective=objective, theta=theta, value=value, by_row=by_row)

    @cached_property
    @np.errstate(all="ignore")
    def gradient(self) -> Array:
        product = self.by_row.block.X.transposed_product(self.by_row.slopes)
        return self.objective.smooth_gradient(self.theta, product)


@dataclass(frozen=True)
class ScoredObjective(Objective):
    rows: MemoryRows  # Their data is prepared already.

    @np.errstate(all="ignore")  # As in a sum over rows, the caller judges the result.
    def at(self, theta: Array, z: Array | None = None) -> ScoredPoint:
        """`z` are the scores of θ, if they are known."""
        block = self.rows.data
        if z is None:
            z = block_scores(block, theta.reshape(self.shape))
        if self.loss.kernel_formula and FastPath.FUSED_PASS.is_on:
            value, slopes = compiled_loss_and_slope(self.loss, z.copy(), block)
        else:
            value, slopes = self.loss.evaluate(z, block.y, block.weight)
        value += self.penalty.value(self.layout.weights(theta))
        return ScoredPoint(self, theta, value, RowTerms(self.loss, block, z, slopes))
