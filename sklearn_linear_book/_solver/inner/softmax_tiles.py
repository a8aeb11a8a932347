"""A softmax's loss near an anchor, from a float32 copy of X.

The kernel computes only what a step changes. So its rounding shrinks with the step, and
float32 serves down to any tolerance, given the anchor's gradient in float64.

The copy has standardised columns, so that no choice of units can overflow float32. A
vector in its coordinates has a row for each class, with the weights, the intercept, and
zeros up to the width that the kernels read.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil, prod

import numpy as np

from ..._data.arrays import Array
from ..._data.rows import Block
from ..._model.curvature import SimplexCurvature
from ..._model.objective import Objective
from ..._native import softmax_change
from ..._native.softmax_change import STRIP_WIDTH, TILE_ROWS
from ..._runtime.threads import thread_map

# A pass of so many multiplications takes half a millisecond, which repays the threads.
_THREADED_WORK = 1e7


@dataclass(frozen=True)
class Tiles:
    """A block of rows, in the forms that `_native/softmax_change.pyx` describes."""

    by_rows: Array
    by_columns: Array
    anchor: Array  # The probabilities from which a step is measured.
    weight: Array  # s, which is zero for the rows that only fill the last tile.
    lengths: Array  # ‖x̂‖², which is large for a row with a rare level.
    built_shares: Array  # `shares`, as they were when each class's block was formed.
    shares: Array  # s ‖x̂‖² p (1 − p): a row's part in the trace of a class's block.


class SoftmaxTiles:
    """`side` counts a class's weights and its intercept; `shape` pads them."""

    def __init__(self, objective: Objective):
        rows, self.fit_intercept = objective.rows, objective.layout.fit_intercept
        self.side, self.n_classes = objective.shape
        self.shape = self.n_classes, ceil(self.side / STRIP_WIDTH) * STRIP_WIDTH
        sums, squares = rows.sum(_sums_and_squares)
        self.n_rows, self.total_weight = rows.n_rows, float(sums[-1])
        self.centre = sums[:-1] / sums[-1] * self.fit_intercept
        mean_square = squares / sums[-1]
        # A constant column would otherwise be scaled by the rounding of its variance.
        variance = np.maximum(mean_square - self.centre**2, 1e-8 * mean_square)
        self.scale = np.append(np.where(variance > 1e-200, variance, 1.0) ** 0.5, 1.0)
        pack = partial(_packed, self.centre, 1 / self.scale, self.n_classes)
        self.parts: list[Tiles] = rows.sum(pack)
        # The exponential costs about as much as another strip of columns.
        work = rows.n_rows * self.n_classes * (self.side + STRIP_WIDTH)
        self.is_threaded = work > _THREADED_WORK

    def move_anchor(self, curvatures: list[SimplexCurvature]) -> None:
        for part, curvature in zip(self.parts, curvatures, strict=True):
            softmax_change.pack_probabilities(curvature.p, part.anchor)

    def rise(self, step: Array, gradient: Array, share_sums: Array | None) -> float:
        """`loss_above_tangent` over all rows, for a flat step and gradient."""
        step, gradient = step.reshape(self.shape), gradient.reshape(self.shape)
        rise = 0.0
        if self.is_threaded:
            alone = partial(_rise_alone, step, share_sums is not None)
            for own_rise, change, sums in thread_map(alone, self.parts):
                rise += own_rise
                gradient += change
                if share_sums is not None:
                    share_sums += sums
        else:
            for part in self.parts:
                rise += _rise(part, step, gradient, share_sums)
        if not self.fit_intercept:
            gradient[:, self.side - 1] = 0.0
        return rise

    def from_step(self, step: Array) -> Array:
        """A change of θ, in these coordinates."""
        beta = step.reshape(self.side, -1)
        scaled = beta * self.scale[:, None]
        scaled[-1] += self.centre @ beta[:-1]
        return self.padded(scaled)

    def to_step(self, step: Array) -> Array:
        beta = np.divide(
            step.reshape(self.shape).T[: self.side], self.scale[:, None], order="C"
        )
        beta[-1] -= self.centre @ beta[:-1]
        return beta.ravel()

    def from_gradient(self, gradient: Array) -> Array:
        centred = gradient.reshape(self.side, -1).copy()
        centred[:-1] -= self.centre[:, None] * centred[-1]
        return self.padded(centred / self.scale[:, None])

    def padded(self, by_row_of_beta: Array) -> Array:
        """A flat vector, from an array that broadcasts to the shape of β."""
        by_class = np.zeros(self.shape)
        by_class[:, : self.side] = by_row_of_beta.T
        return by_class.ravel()


def aligned_zeros(*shape: int) -> Array:
    """A float32 array that starts a cache line, so that no vector straddles two."""
    size = prod(shape)
    room = np.zeros(size + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _sums_and_squares(block: Block) -> tuple[Array, Array]:
    sums = block.X.transposed_product(block.weight[:, None])[:, 0]
    return sums, block.X.column_squares(block.weight)


def _packed(centre: Array, factor: Array, n_classes: int, block: Block) -> list[Tiles]:
    n_rows, n_columns = block.X.shape
    n_tiles, n_strips = ceil(n_rows / TILE_ROWS), ceil(n_columns / STRIP_WIDTH)
    by_rows = aligned_zeros(n_tiles, TILE_ROWS // STRIP_WIDTH, n_columns, STRIP_WIDTH)
    by_columns = aligned_zeros(n_tiles, n_strips, TILE_ROWS, STRIP_WIDTH)
    anchor, built_shares, shares = aligned_zeros(3, n_tiles, n_classes, TILE_ROWS)
    weight, lengths = aligned_zeros(2, n_tiles, TILE_ROWS)
    weight.ravel()[:n_rows], lengths[:] = block.weight, 1
    X = block.X.to_dense()
    softmax_change.pack(X, centre, factor, by_rows, by_columns, lengths.ravel())
    return [Tiles(by_rows, by_columns, anchor, weight, lengths, built_shares, shares)]


def _rise(part: Tiles, step: Array, gradient: Array, sums: Array | None) -> float:
    return softmax_change.loss_above_tangent(
        part.by_rows,
        part.by_columns,
        part.anchor,
        part.weight,
        part.lengths,
        part.built_shares,
        part.shares,
        step,
        gradient,
        sums,
    )


def _rise_alone(
    step: Array, wants_shares: bool, part: Tiles
) -> tuple[float, Array, Array]:
    change, sums = np.zeros(step.shape), np.zeros((2, len(step)))
    return _rise(part, step, change, sums if wants_shares else None), change, sums
