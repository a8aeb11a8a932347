"""A preconditioner for `softmax_descent.py`, whose blocks are each class's own Hessian:

    B_k = diag(ridge) + X̂ᵀ diag(s p_k (1 − p_k)) X̂

Each is formed in float32, from rows drawn by their shares: a row's share is what it
adds to the block's trace. A block is formed again when those shares have drifted.
"""

import numpy as np

from ..._data.arrays import Array
from ..._native import sampled_blocks
from ..._native.column_products import aligned_zeros
from ..._native.softmax_change import Tiles
from ..._runtime.threads import thread_map
from .softmax_tiles import SoftmaxTiles

_MAX_DRIFT = 0.5  # A block is out of date when this share of its trace has moved.
# The blocks leave out how classes interact, which can double the curvature. So their
# steps are shortened by this factor.
_STEP_SCALE = 0.85


class SampledBlocks:
    def __init__(self, tiles: SoftmaxTiles, n_blocks: int):
        self.tiles, width = tiles, tiles.shape[1]
        self.factors = aligned_zeros((n_blocks, tiles.side, width))
        self.pivots = aligned_zeros((n_blocks, width))
        self.n_sampled = 4 * tiles.side + 400  # A block has about so many rows.
        self.lift = 1e-6  # The diagonal grows by this share, to outweigh its rounding.
        scale = _STEP_SCALE if tiles.n_scores > 1 else 1.0
        self._solver = self.factors, self.pivots, scale, tiles.fit_intercept
        self._work = aligned_zeros(tiles.n_scores * width)

    def set_ridge(self, ridge: Array) -> None:
        """`ridge` has an entry for each row of β. It outdates every block."""
        self.typical_ridge, self.is_built = harmonic_mean(ridge[ridge > 0]), False
        # An unpenalised weight gets a trace of curvature, or its class might have none.
        least = 1e-3 * self.typical_ridge / self.tiles.total_weight / len(ridge)
        self.diagonal = np.where(ridge > 0, ridge, least)

    def sample_more(self) -> None:
        if self.n_sampled < 64 * self.tiles.n_rows:
            self.n_sampled, self.is_built = 2 * self.n_sampled, False

    def refresh(self, share_sums: Array) -> bool:
        """Form the blocks that the tiles' last pass outdated. False if that failed.

        `share_sums` is from that pass: each class's trace, and how much of it moved.
        """
        total, drift = share_sums[0], share_sums[1]
        if self.is_built:
            classes = (drift > _MAX_DRIFT * (total + self.typical_ridge)).nonzero()[0]
            if not len(classes):
                return True
        else:
            classes = np.arange(len(total))
        # A sampled row stands for a quantum of the trace. Detail that the ridge would
        # drown is not worth a row.
        drowned = np.minimum(self.typical_ridge, total / 16)
        self.quantum = np.maximum(total / self.n_sampled, drowned)
        groups = list(classes[:, None]) if self.tiles.is_threaded else [classes]
        self.totals, self.is_built = total, False
        while self.lift < 1 and not self.is_built:
            self.is_built = all(list(thread_map(self._build, groups)))
            self.lift *= 1 if self.is_built else 10
        return self.is_built

    def solve(self, gradient: Array) -> None:
        """Overwrite the gradient with an estimate of H⁻¹g."""
        sampled_blocks.solve(*self._solver, gradient, self._work)

    def _shares(self, part: Tiles) -> tuple[Array | memoryview, Array | memoryview]:
        """The shares to sample by, and where to record them."""
        return part.shares, part.built_shares

    def _build(self, classes: Array) -> bool:
        """Sample and factorise those blocks. False if one is not definite."""
        self.factors[classes], pools = 0, np.zeros(len(self.factors))
        for part in self.tiles.parts:
            shares, record = self._shares(part)
            sampled_blocks.add_sample(
                part.by_columns,
                shares,
                part.lengths,
                record,
                classes,
                self.quantum,
                pools,
                self.tiles.fit_intercept,
                self.factors,
            )
        return sampled_blocks.factorise(
            classes, self.diagonal, self.lift, self.factors, self.pivots
        )


class MeanBlock(SampledBlocks):
    """One block for all classes, which are much alike under a strong ridge."""

    def __init__(self, tiles: SoftmaxTiles):
        super().__init__(tiles, n_blocks=1)
        self.n_sampled *= 2
        self.built_total = 0.0

    def refresh(self, share_sums: Array) -> bool:
        total = float(share_sums[0].mean())
        drift = abs(total - self.built_total)
        return super().refresh(np.array([[total], [drift]]))

    def _shares(self, part: Tiles) -> tuple[Array | memoryview, Array | memoryview]:
        mean = np.asarray(part.shares).mean(axis=1, keepdims=True)
        return mean, mean

    def _build(self, classes: Array) -> bool:
        self.built_total = self.totals[0]
        return super()._build(classes)


def harmonic_mean(values: Array) -> np.float64:
    """A NumPy float, since it may underflow to zero and yet be divided by."""
    return np.divide(len(values), (1 / values).sum())
