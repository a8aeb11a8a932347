"""Steps for a softmax with a ridge, on dense X in memory.

One step is a whole descent in float32, by `softmax_descent.py`. The pass in float64 at
its end serves three times: for the line search, for the bound on the gap, and as the
anchor of the next descent, which may be that of the next strength on a path.
"""

from collections.abc import Callable
from math import log

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Objective, Point
from ..._model.softmax_objective import SoftmaxObjective, SoftmaxPoint
from ..certificate import Gap, gap_by_probabilities
from ..inner_solver import SPARE, InnerSolver
from ..line_search import Step
from ..newton import Iterations
from .sampled_blocks import MeanBlock, SampledBlocks, harmonic_mean
from .softmax_descent import SoftmaxDescent
from .softmax_tiles import SoftmaxTiles

# A cold fit starts with the ridge that is this share of the trace of X̂ᵀSX̂, where the
# weights stay small. It then weakens that by a factor of at most `_STRIDE` at a time.
_EASY_RIDGE = 2e-4
_STRIDE = 12
_ROUGH_TOL = 1e-2  # This is the tolerance of those stronger ridges.
# With more columns, a block for each class costs more than it saves on those ridges.
_MANY_COLUMNS = 100


class SoftmaxSteps(InnerSolver):
    name = "quasi-newton"
    objective: SoftmaxObjective

    @np.errstate(all="ignore")
    def __init__(
        self,
        objective: Objective,
        tol: float,
        fallback: Callable[[Objective, float], InnerSolver],
    ):
        super().__init__(objective, tol)
        self.tiles, self.fallback = SoftmaxTiles(objective), fallback
        self.descent = SoftmaxDescent(self.tiles)
        self.blocks = SampledBlocks(self.tiles, self.tiles.n_classes)
        self.restart(objective)

    def restart(self, objective: Objective) -> None:
        super().restart(SoftmaxObjective.like(objective))
        self.plain_objective = objective
        self.guess: Array | None = None
        self.has_own_ridge = False  # Whether the descent has the objective's ridge.
        self.bound_tol = self.tol / 2  # The rest is left for the intercepts.

    @np.errstate(all="ignore")
    def approach(self, cold: Point, iterations: Iterations) -> Point:
        """Follow the path of optima down from a strong ridge, and guess where it ends.

        From afar, a weak ridge would let steps overshoot into the loss's tails.
        """
        tiles, descent, ridge = self.tiles, self.descent, self._scaled_ridge()
        easy = _EASY_RIDGE * tiles.total_weight * tiles.side
        ratio = easy / harmonic_mean(ridge[ridge > 0])
        if not 4 < ratio < np.inf:
            return cold
        tiles.move_anchor(self._with_probabilities(cold).curvatures)
        weights = cold.theta.reshape(tiles.side, -1) * tiles.scale[:, None]
        weights, gradient = tiles.padded(weights), tiles.from_gradient(cold.gradient)
        n_rungs, lowest = int(log(ratio, _STRIDE)) + 1, cold.value
        guess, last = np.zeros_like(gradient), None
        blocks = MeanBlock(tiles) if tiles.side > _MANY_COLUMNS else self.blocks
        for rung in range(n_rungs):
            added = np.maximum(easy / ratio ** (rung / n_rungs) - ridge, 0.0)
            added[-1] = 0.0
            descent.set_ridge(ridge + added, blocks)
            added = tiles.padded(added)
            value = cold.value + 0.5 * float(added @ weights**2)
            descent.set_anchor(value, gradient + added * weights)
            end = descent.descend(guess, _ROUGH_TOL)
            if descent.has_failed:
                break
            optimum = end.theta - descent.direction
            guess, last = optimum if last is None else 2 * optimum - last, optimum
            value = end.value - 0.5 * float(added @ (weights + end.theta) ** 2)
            if descent.n_steps and value < lowest:
                theta, lowest = cold.theta + tiles.to_step(end.theta), value
                iterations.count(Point(theta, value, np.full_like(theta, np.nan)))
                if iterations.stop:
                    return self.objective.at(theta)
        self.guess = cold.theta + tiles.to_step(guess)
        return cold

    @np.errstate(all="ignore")
    def propose(self, point: Point) -> Step:
        tiles, descent = self.tiles, self.descent
        if not self.has_own_ridge:
            descent.set_ridge(self._scaled_ridge(), self.blocks)
        tiles.move_anchor(self._with_probabilities(point).curvatures)
        descent.set_anchor(point.value, tiles.from_gradient(point.gradient))
        guess = point.theta if self.guess is None else self.guess
        self.guess, self.has_own_ridge = None, True
        start = tiles.from_step(guess - point.theta)
        end = descent.descend(start, SPARE * self.tol, self.bound_tol)
        self.is_stuck = descent.has_failed
        return Step.along(point, tiles.to_step(end.theta))

    def first_length(self, step: Step, last_length: float) -> float:
        return 1.0

    def seems_optimal(self, step: Step, after: Point, length: float) -> bool:
        return True

    @np.errstate(all="ignore")
    def gap(self, point: Point) -> Gap:
        gap = gap_by_probabilities(self.objective, self._with_probabilities(point))
        self.may_be_singular = gap.is_singular or not gap.is_bound
        self.is_stuck |= not gap.is_bound
        self.bound_tol /= 4  # This counts only if another step is needed.
        return gap

    def stronger(self) -> InnerSolver:
        return self.fallback(self.plain_objective, self.tol)

    def _scaled_ridge(self) -> Array:
        return self.objective.ridge / self.tiles.scale**2

    def _with_probabilities(self, point: Point) -> SoftmaxPoint:
        if isinstance(point, SoftmaxPoint):
            return point
        return self.objective.at(point.theta)
