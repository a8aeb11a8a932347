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


@dataclass(frozen=True)
class ScoredPoint(Point):
    by_row: RowTerms


@dataclass(frozen=True)
class ScoredObjective(Objective):
    rows: MemoryRows  # Their data is prepared already.

    @np.errstate(all="ignore")  # As in a sum over rows, the caller judges the result.
    def at(self, theta: Array) -> ScoredPoint:
        block = self.rows.data
        z = block_scores(block, theta.reshape(self.shape))
        if self.loss.kernel_formula and FastPath.FUSED_PASS.is_on:
            value, slopes = compiled_loss_and_slope(self.loss, z.copy(), block)
        else:
            value, slopes = self.loss.evaluate(z, block.y, block.weight)
        point = self.with_penalty(theta, value, block.X.transposed_product(slopes))
        by_row = RowTerms(self.loss, block, z, slopes)
        return ScoredPoint(theta, point.value, point.gradient, by_row)
