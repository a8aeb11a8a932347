"""L-BFGS on a softmax with a ridge, from an anchor whose gradient is known in float64.

For a step d from the anchor θ₀, the objective is

    f(θ₀ + d) = f(θ₀) + g₀ᵀd + ½ dᵀ diag(ridge) d + rise(d),

where the rise is how far the loss lies above its tangent. Only that term reads the
rows, and it alone is in float32. All vectors are in the coordinates of `SoftmaxTiles`.
"""

from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Point
from ..line_search import ARMIJO
from .bfgs import SecantPairs
from .sampled_blocks import SampledBlocks
from .softmax_tiles import SoftmaxTiles

_MAX_STEPS = 200  # So slow a descent shows that the blocks miss what matters.
_MAX_CUTS = 20  # A line search shortens its step at most so often.
# Once a step gains less than this share of the objective, the curvature stays as it is.
_SETTLED = 1e-3
_ROUNDING = 1e-6  # This is the relative error of the rise, and of its gradient.
# Nearly dependent columns magnify that error. It is taken to be far larger once so many
# steps in a row have failed to halve the slope.
_MAX_IDLE_STEPS = 10


@dataclass(frozen=True)
class Iterate(Point):
    """Its `theta` is the step d."""

    rise: float
    # For each class, the trace of its block of H, and how much of that has moved since
    # the block was formed. None if the pass did not look at the curvature.
    share_sums: Array | None


class SoftmaxDescent:
    def __init__(self, tiles: SoftmaxTiles):
        self.tiles, self.pairs = tiles, SecantPairs()
        # These describe the last descent. `direction` is H⁻¹g at its end.
        self.n_steps, self.direction, self.has_failed = 0, np.empty(0), False

    def set_ridge(self, ridge: Array, blocks: SampledBlocks) -> None:
        """`ridge` has an entry for each row of β."""
        self.blocks = blocks
        blocks.set_ridge(ridge)
        self.pairs.clear()
        self.ridge = self.tiles.padded(ridge)
        self.inverse_ridge = self.tiles.padded(np.where(ridge > 0, 1 / ridge, 0.0))

    def set_anchor(self, value: float, gradient: Array) -> None:
        """f(θ₀) and g₀ under the present ridge, where θ₀ is the tiles' anchor."""
        self.value, self.gradient = value, gradient

    def at(self, step: Array, wants_shares: bool = True) -> Iterate:
        gradient = self.ridge * step
        value = self.value + step.dot(self.gradient) + 0.5 * step.dot(gradient)
        gradient += self.gradient
        share_sums = np.zeros((2, self.tiles.n_classes)) if wants_shares else None
        rise = self.tiles.rise(step, gradient, share_sums)
        return Iterate(step, float(value) + rise, gradient, rise, share_sums)

    def descend(self, guess: Array, tol: float, bound_tol: float = inf) -> Iterate:
        """Go on until ½ gᵀH⁻¹g is within `tol` of the value, as L-BFGS estimates it.

        ½ gᵀ diag(ridge)⁻¹ g, which is nearly a bound, must be within `bound_tol` too.
        The descent also ends where only rounding is left.
        """
        now = self.at(guess)
        if not now.value <= self.value and guess.any():
            now = self.at(np.zeros_like(guess))
        least, n_idle, self.has_failed = inf, 0, False
        for n_steps in range(_MAX_STEPS):
            if now.share_sums is not None and not self.blocks.refresh(now.share_sums):
                break
            g, self.n_steps = now.gradient, n_steps
            self.direction = self.pairs.solve(self.blocks.solve, g)
            slope = float(g.dot(self.direction))
            if not isfinite(slope):
                break
            size = 2 * abs(now.value)
            if (
                slope <= tol * size
                and g.dot(g * self.inverse_ridge) <= bound_tol * size
            ):
                return now
            least, n_idle = (slope, 0) if slope < least / 2 else (least, n_idle + 1)
            error = _ROUNDING * (2 if n_idle < _MAX_IDLE_STEPS else 100)
            if slope <= error**2 * now.rise:
                return now
            if (after := self._search_line(now, slope)) is None:
                break
            self.pairs.add(now, after)
            now = after
        self.has_failed = True
        return now

    def _search_line(self, start: Iterate, slope: float) -> Iterate | None:
        """Slopes keep their digits longer than values, so either may accept a step."""
        length, noise = 1.0, _ROUNDING * (abs(start.value) + start.rise)
        is_settled = slope <= _SETTLED * abs(start.value)
        for _ in range(_MAX_CUTS):
            trial = self.at(start.theta - length * self.direction, not is_settled)
            fall = start.value - trial.value
            slope_left = float(trial.gradient.dot(self.direction))
            is_level = slope_left > -0.9 * slope and fall > -10 * noise
            if is_level or fall > ARMIJO * length * slope + noise:
                if length < 1 and not is_settled:  # The sample missed some curvature.
                    self.blocks.sample_more()
                return trial
            share = slope / (slope - slope_left) if slope_left < 0 else 0.0
            length *= min(max(share, 0.1), 0.6)
        return None
