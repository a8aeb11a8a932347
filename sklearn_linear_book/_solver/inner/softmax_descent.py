"""L-BFGS on a softmax with a ridge, from an anchor whose gradient is known in float64.

For a step d from the anchor θ₀, the objective is

    f(θ₀ + d) = f(θ₀) + g₀ᵀd + ½ dᵀ diag(ridge) d + rise(d),

where the rise is how far the loss lies above its tangent. Only that term reads the
rows, and it alone is in float32. All vectors are in the coordinates of `SoftmaxTiles`.
"""

from math import inf, isfinite, prod

import numpy as np

from ..._data.arrays import Array
from ..._native.lbfgs import Iterates
from ..line_search import ARMIJO
from .sampled_blocks import SampledBlocks
from .softmax_tiles import SoftmaxTiles

_MAX_STEPS = 200  # So slow a descent shows that the blocks miss what matters.
_MAX_STEPS_OF_ONE_SCORE = 30  # Its one block is the whole Hessian, and needs far fewer.
_MAX_CUTS = 20  # A line search shortens its step at most so often.
# Once a step gains less than this share of the objective, the curvature stays as it is.
_SETTLED = 1e-3
_ROUNDING = 1e-6  # This is the relative error of the rise, and of its gradient.
# Nearly dependent columns magnify that error. It is taken to be far larger once so many
# steps in a row have failed to halve the slope.
_MAX_IDLE_STEPS = 10


class SoftmaxDescent:
    """After a descent, `iterates.step` is its end d."""

    def __init__(self, tiles: SoftmaxTiles):
        self.tiles, self.iterates = tiles, Iterates(prod(tiles.shape))
        # These describe the end of the last descent.
        self.value, self.n_steps, self.has_failed = inf, 0, False
        # For each score, this is the trace of its block of H, and how much of that has
        # moved since the block was formed. It is None if the last pass did not look.
        self._share_sums: Array | None = None

    def set_ridge(self, ridge: Array, blocks: SampledBlocks) -> None:
        """Start on a new ridge, which has an entry for each row of β.

        The BFGS pairs are dropped, since those of another strength save no time.
        """
        self.blocks = blocks
        blocks.set_ridge(ridge)
        self.iterates.n_added = 0
        self.iterates.ridge.reshape(self.tiles.shape)[:, : len(ridge)] = ridge

    def set_anchor(self, value: float, gradient: Array) -> None:
        """f(θ₀) and g₀ under the present ridge, where θ₀ is the tiles' anchor."""
        self.anchor_value, self.iterates.anchor_gradient[:] = value, gradient

    def descend(self, guess: Array, tol: float, bound_tol: float = inf) -> None:
        """Go on until ½ gᵀH⁻¹g is within `tol` of the value, as L-BFGS estimates it.

        ½ gᵀ diag(ridge)⁻¹ g, which is nearly a bound, must be within `bound_tol` too.
        The descent also ends where only rounding is left.
        """
        iterates, blocks = self.iterates, self.blocks
        iterates.step[:] = guess
        self.value, rise = self._try(0.0)
        if not self.value <= self.anchor_value and guess.any():
            iterates.step[:] = 0.0
            self.value, rise = self._try(0.0)
        least, n_idle, self.has_failed = inf, 0, False
        has_one_score = self.tiles.n_scores == 1
        for n_steps in range(_MAX_STEPS_OF_ONE_SCORE if has_one_score else _MAX_STEPS):
            self.n_steps = n_steps
            iterates.accept()
            if self._share_sums is not None and not blocks.refresh(self._share_sums):
                break
            blocks.solve(iterates.direction)
            slope, by_ridge = iterates.finish_direction()
            if not isfinite(slope):
                break
            size = 2 * abs(self.value)
            if slope <= tol * size and by_ridge <= bound_tol * size:
                return
            least, n_idle = (slope, 0) if slope < least / 2 else (least, n_idle + 1)
            error = _ROUNDING * (2 if n_idle < _MAX_IDLE_STEPS else 100)
            if slope <= error**2 * rise:
                return
            if (after := self._search_line(slope, rise)) is None:
                break
            self.value, rise = after
        self.has_failed = True

    @property
    def optimum(self) -> Array:
        """The end of the last descent, plus the next step, which needs no pass."""
        return self.iterates.step - self.iterates.direction

    def _try(self, length: float, wants_shares: bool = True) -> tuple[float, float]:
        """The objective and the rise, after that length of the direction."""
        iterates, tiles = self.iterates, self.tiles
        quadratic = iterates.try_length(length)
        self._share_sums = np.zeros((2, tiles.n_scores)) if wants_shares else None
        rise = tiles.rise(iterates.trial, iterates.trial_gradient, self._share_sums)
        return self.anchor_value + quadratic + rise, rise

    def _search_line(self, slope: float, rise: float) -> tuple[float, float] | None:
        """The objective and the rise at the first good length; None if there is none.

        Slopes keep their digits longer than values, so either may accept a step. An
        exact search does not repay its passes.
        """
        length, noise = 1.0, _ROUNDING * (abs(self.value) + rise)
        is_settled = slope <= _SETTLED * abs(self.value)
        for _ in range(_MAX_CUTS):
            value, rise = self._try(length, not is_settled)
            fall, slope_left = self.value - value, self.iterates.slope_at_trial()
            is_level = slope_left > -0.9 * slope and fall > -10 * noise
            if is_level or fall > ARMIJO * length * slope + noise:
                if length < 1 and not is_settled:  # The sample missed some curvature.
                    self.blocks.sample_more()
                return value, rise
            share = slope / (slope - slope_left) if slope_left < 0 else 0.0
            length *= min(max(share, 0.1), 0.6)
        return None
