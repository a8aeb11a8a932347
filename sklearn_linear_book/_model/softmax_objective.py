"""A softmax's objective in memory, whose points keep each row's probabilities."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from .._data.arrays import Array, aligned, blas_readable, float64_vector
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._native.softmax_loss import SoftmaxRows
from .losses import Loss
from .objective import Objective, Point


@dataclass(frozen=True)
class SoftmaxPoint(Point):
    probabilities: list[Array]  # They come in tiles of float32, for each block of rows.


class SoftmaxObjective(Objective):
    rows: MemoryRows

    @classmethod
    def like(cls, objective: Objective) -> Self:
        """The same objective on dense rows. Its loss must have a `softmax_margin`."""
        rows, *others = (getattr(objective, name) for name in cls.__dataclass_fields__)
        return cls(rows.dense, *others)

    def at(self, theta: Array) -> SoftmaxPoint:
        one_pass = partial(_pass, self.loss, theta.reshape(self.shape))
        value, gradient, probabilities = self.rows.sum(one_pass)
        point = self.with_penalty(theta, value, gradient)
        return SoftmaxPoint(theta, point.value, point.gradient, probabilities)


def compiled_rows(loss: Loss, block: Block) -> SoftmaxRows:
    margin = loss.softmax_margin
    return SoftmaxRows(
        blas_readable(block.X.to_dense()),
        aligned(np.ascontiguousarray(block.y, np.intp)),
        float64_vector(block.weight),
        None if block.offset is None else float64_vector(block.offset),
        margin if margin is not None and np.count_nonzero(margin) else None,
        loss.n_outputs,
    )


def _pass(loss: Loss, beta: Array, block: Block) -> tuple[float, Array, list[Array]]:
    value, gradient, p = compiled_rows(loss, block).loss_and_gradient(beta)
    return value, gradient, [p]
