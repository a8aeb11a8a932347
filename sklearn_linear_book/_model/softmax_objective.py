"""A softmax's objective in memory, whose points keep each row's probabilities."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from .._data.arrays import Array, aligned, float64_vector
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._native import softmax_loss
from .curvature import SimplexCurvature
from .objective import Objective, Point, block_scores


@dataclass(frozen=True)
class SoftmaxPoint(Point):
    curvatures: list[SimplexCurvature]  # There is one for each block of rows.


class SoftmaxObjective(Objective):
    rows: MemoryRows

    @classmethod
    def like(cls, objective: Objective) -> Self:
        """The same objective. Its loss must have a `softmax_margin`."""
        return cls(*(getattr(objective, field.name) for field in fields(objective)))

    def at(self, theta: Array) -> SoftmaxPoint:
        margin, beta = self.loss.softmax_margin, theta.reshape(self.shape)
        assert margin is not None
        value, gradient, curvatures = self.rows.sum(partial(_pass, margin, beta))
        point = self.with_penalty(theta, value, gradient)
        return SoftmaxPoint(theta, point.value, point.gradient, curvatures)


def _pass(
    margin: Array, beta: Array, block: Block
) -> tuple[float, Array, list[SimplexCurvature]]:
    z = np.asfortranarray(block_scores(block, beta))
    y, s = aligned(np.ascontiguousarray(block.y, np.intp)), float64_vector(block.weight)
    if margin.any():
        z += margin.T.take(y, axis=1).T
    value, slopes = softmax_loss.loss_and_slopes(z, y, s)  # This turns z into p.
    return value, block.X.transposed_product(slopes), [SimplexCurvature(z, s)]
