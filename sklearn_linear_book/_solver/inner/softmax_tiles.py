"""A softmax's loss near an anchor, from a float32 copy of X.

The kernel computes only what a step changes. So its rounding shrinks with the step, and
float32 serves down to any tolerance, given the anchor's gradient in float64.

The copy has standardised columns, so that no choice of units can overflow float32. A
vector in its coordinates has a row for each class, with the weights, the intercept, and
zeros up to the width that the kernels read.
"""

from functools import partial
from math import ceil

import numpy as np

from ..._data.arrays import Array
from ..._data.rows import Block
from ..._model.objective import Objective
from ..._native.softmax_change import STRIP_WIDTH, Tiles
from ..._runtime.threads import thread_map

# A pass of so many multiplications takes half a millisecond, which repays the threads.
_THREADED_WORK = 1e7


class SoftmaxTiles:
    """`side` counts a class's weights and its intercept; `shape` pads them."""

    def __init__(self, objective: Objective):
        rows, self.layout = objective.rows, objective.layout
        self.fit_intercept = self.layout.fit_intercept
        self.side, self.n_scores = objective.shape
        self.shape = self.n_scores, ceil(self.side / STRIP_WIDTH) * STRIP_WIDTH
        sums, squares = rows.sum(Block.sums_and_squares)
        self.n_rows, self.total_weight = rows.n_rows, float(sums[-1])
        self.centre = sums[:-1] / sums[-1] * self.fit_intercept
        mean_square = squares / sums[-1]
        # A constant column would otherwise be scaled by the rounding of its variance.
        variance = np.maximum(mean_square - self.centre**2, 1e-8 * mean_square)
        self.scale = np.append(np.where(variance > 1e-200, variance, 1.0) ** 0.5, 1.0)
        pack = partial(_packed, self.centre, 1 / self.scale, self.n_scores)
        self.parts: list[Tiles] = rows.sum(pack)
        # The exponential costs about as much as another strip of columns.
        work = rows.n_rows * self.n_scores * (self.side + STRIP_WIDTH)
        self.is_threaded = work > _THREADED_WORK

    def move_anchor(self, probabilities: list[Array]) -> None:
        for part, own in zip(self.parts, probabilities, strict=True):
            part.anchor = own

    def rise(self, step: Array, gradient: Array, share_sums: Array | None) -> float:
        """`Tiles.rise` over all rows."""
        rise = 0.0
        if self.is_threaded:
            alone = partial(self._rise_alone, step, share_sums is not None)
            for own_rise, change, sums in thread_map(alone, self.parts):
                rise += own_rise
                gradient += change
                if share_sums is not None:
                    share_sums += sums
        else:
            for part in self.parts:
                rise += part.rise(step, gradient, share_sums)
        return rise

    def _rise_alone(
        self, step: Array, wants_shares: bool, part: Tiles
    ) -> tuple[float, Array, Array]:
        change, sums = np.zeros(len(step)), np.zeros((2, self.n_scores))
        return part.rise(step, change, sums if wants_shares else None), change, sums

    def from_step(self, step: Array) -> Array:
        """A change of θ, in these coordinates."""
        beta = step.reshape(self.side, -1)
        scaled = beta * self.scale[:, None]
        scaled[-1] += self.centre @ beta[:-1]
        return self.padded(scaled)

    def to_step(self, step: Array) -> Array:
        """The change of θ, less what it adds to all classes alike.

        Only the ridge sees such a shift. The solvers that may take over assume that θ
        has none, and would neither remove it nor count it in their gap.
        """
        beta = np.divide(
            step.reshape(self.shape).T[: self.side], self.scale[:, None], order="C"
        )
        beta[-1] -= self.centre @ beta[:-1]
        return self.layout.constrain(beta)

    def from_gradient(self, gradient: Array) -> Array:
        centred = gradient.reshape(self.side, -1).copy()
        centred[:-1] -= self.centre[:, None] * centred[-1]
        return self.padded(centred / self.scale[:, None])

    def padded(self, by_row_of_beta: Array) -> Array:
        """A flat vector, from an array that broadcasts to the shape of β."""
        by_class = np.zeros(self.shape)
        by_class[:, : self.side] = by_row_of_beta.T
        return by_class.ravel()


def _packed(centre: Array, factor: Array, n_scores: int, block: Block) -> list[Tiles]:
    return [Tiles(block.X.to_dense(), block.weight, centre, factor, n_scores)]
