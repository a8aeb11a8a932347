"""Steps for a logit or a softmax with a ridge, in memory. A sparse X is made dense.

One step is a whole descent in float32, by `softmax_descent.py`. The pass in float64 at
its end serves three times: for the line search, for the bound on the gap, and as the
anchor, the exact point from which the next descent measures its changes. That descent
may belong to the next strength on a path.
"""

from collections.abc import Callable
from math import log

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Objective, Point
from ..._model.softmax_objective import SoftmaxObjective, SoftmaxPoint, compiled_rows
from ..._native.softmax_loss import BATCH_ROWS
from ..certificate import Gap, gap_by_ridge, gap_of_softmax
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
# A ridge that makes up less than this share of the objective has ceased to matter.
_IDLE_RIDGE = 1e-3
# Float32 rounds in proportion to the anchor's value. So the anchor moves on once the
# value has fallen to this share of it, as it does on separable classes.
_FAR_FALL = 1e-2
# With more columns, a block for each class costs more than it saves on those ridges.
_MANY_COLUMNS = 100


class SoftmaxSteps(InnerSolver):
    """Each step is a whole descent in float32.

    `fallback` makes the solver that takes over where float32 is too coarse.
    """

    name = "quasi-newton"
    tries_full_step = True
    objective: SoftmaxObjective

    @np.errstate(all="ignore")
    def __init__(
        self,
        objective: Objective,
        tol: float,
        fallback: Callable[[Objective, float], InnerSolver],
    ):
        super().__init__(objective, tol)
        self.restart(objective)
        self.tiles, self.fallback = SoftmaxTiles(self.objective), fallback
        self.descent = SoftmaxDescent(self.tiles)
        self.blocks = SampledBlocks(self.tiles, self.tiles.n_scores)
        self.guess: Array | None = None  # The next descent tries this θ as its start.
        few = self.objective.rows.spread(BATCH_ROWS).whole()
        self.few_rows = compiled_rows(objective.loss, few)

    def restart(self, objective: Objective) -> None:
        super().restart(SoftmaxObjective.like(objective))
        self.plain_objective = objective
        self.start: Array | None = None  # This is the θ at which the fit began.
        self.has_own_ridge = False  # Whether the descent has the objective's ridge.
        self.bound_tol = self.tol  # A descent aims at this bound on the gap.

    @np.errstate(all="ignore")
    def approach(self, cold: Point, iterations: Iterations) -> Point:
        """Follow the path of optima down from a strong ridge, and guess where it ends.

        From afar, a weak ridge would let steps overshoot into the loss's tails. Each
        ridge on the way is a rung. The result is the last anchor, or if the descent
        fails or is stopped, the best point so far.
        """
        tiles, descent, ridge = self.tiles, self.descent, self._scaled_ridge()
        self.start = cold.theta
        easy = _EASY_RIDGE * tiles.total_weight * tiles.side
        ratio = easy / harmonic_mean(ridge[ridge > 0])
        if not 4 < ratio < np.inf:
            return cold
        is_wide = tiles.side > _MANY_COLUMNS and tiles.n_scores > 1
        blocks = MeanBlock(tiles) if is_wide else self.blocks
        n_rungs = int(log(ratio, _STRIDE)) + 1
        anchor = best = self._anchored(cold)
        guess, last = cold.theta, None
        for rung in range(n_rungs):
            added = np.maximum(easy / ratio ** (rung / n_rungs) - ridge, 0.0)
            added[-1] = 0.0
            descent.set_ridge(ridge + added, blocks)
            end = self._descend_roughly(anchor, added, guess)
            if descent.has_failed:
                return self._lower(anchor, best)
            optimum = anchor.theta + tiles.to_step(descent.optimum)
            guess, last = optimum if last is None else 2 * optimum - last, optimum
            if end.value < _FAR_FALL * anchor.value:
                end = self._anchored(end)
                if not end.value < best.value:
                    return self._lower(anchor, best)
                anchor = end
            if descent.n_steps and end.value < best.value:
                iterations.count(best := end)
                if iterations.stop:
                    return self._lower(anchor, best)
            if descent.value - end.value < _IDLE_RIDGE * end.value:
                guess = optimum
                break
        self.guess = guess
        return anchor

    @np.errstate(all="ignore")
    def propose(self, point: Point) -> Step:
        tiles, descent = self.tiles, self.descent
        if self.start is None:
            self.start = point.theta
        if not self.has_own_ridge:
            descent.set_ridge(self._scaled_ridge(), self.blocks)
        self._anchored(point)
        descent.set_anchor(point.value, tiles.from_gradient(point.gradient))
        guess = point.theta if self.guess is None else self.guess
        self.guess, self.has_own_ridge = None, True
        start = tiles.from_step(guess - point.theta)
        descent.descend(start, SPARE * self.tol, self.bound_tol)
        self.is_stuck = descent.has_failed
        end = descent.iterates.step if descent.has_failed else descent.optimum
        return Step.along(point, tiles.to_step(end))

    def seems_optimal(self, step: Step, after: Point, length: float) -> bool:
        return True

    @np.errstate(all="ignore")
    def gap(self, point: Point) -> Gap:
        allowed = self.allowed_gap(point)
        gap = gap_of_softmax(self.few_rows, self.objective, point)
        if not gap.proves(allowed):
            gap = gap_by_ridge(self.objective, point, allowed)
        self.may_be_singular = gap.may_be_singular
        self.is_stuck |= not gap.is_bound
        self.bound_tol /= 4  # If this gap is too wide, the next descent aims lower.
        return gap

    def point_to_hand_over(self, point: Point) -> Point:
        """The fit's own start if a column has no ridge, and otherwise `point`.

        Where such a column separates some rows, a descent can run so far along it that
        they lose all curvature. No solver can then tell which way the optimum lies.
        """
        if self.start is None or self.objective.has_ridge_on_every_weight:
            return point
        return self.plain_objective.at(self.start)

    def stronger(self) -> InnerSolver:
        return self.fallback(self.plain_objective, self.tol)

    def _descend_roughly(self, anchor: Point, added: Array, guess: Array) -> Point:
        """The end of a rough descent under a ridge that is stronger by `added`.

        Its value is an estimate that leaves out the added ridge. It has no gradient.
        """
        tiles, added = self.tiles, self.tiles.padded(added)
        weights = tiles.from_step(anchor.theta)
        self.descent.set_anchor(
            anchor.value + 0.5 * float(added @ weights**2),
            tiles.from_gradient(anchor.gradient) + added * weights,
        )
        self.descent.descend(tiles.from_step(guess - anchor.theta), _ROUGH_TOL)
        step = self.descent.iterates.step
        value = self.descent.value - 0.5 * float(added @ (weights + step) ** 2)
        theta = anchor.theta + tiles.to_step(step)
        return Point(theta, value, np.full_like(theta, np.nan))

    def _lower(self, anchor: Point, best: Point) -> Point:
        """The lower of the two points, judged in float64.

        The tiles miss a class that the anchor rules out. Large margins make such
        classes, and then the estimate of `best` can be far too low.
        """
        exact = self._with_probabilities(best)
        return exact if exact.value < anchor.value else anchor

    def _anchored(self, point: Point) -> Point:
        """Make the point the tiles' anchor, and give it as evaluated in float64."""
        exact = self._with_probabilities(point)
        self.tiles.move_anchor(exact.probabilities)
        return exact

    def _scaled_ridge(self) -> Array:
        """The ridge of each row of β, on the tiles' standardised columns."""
        return self.objective.ridge / self.tiles.scale**2

    def _with_probabilities(self, point: Point) -> SoftmaxPoint:
        if isinstance(point, SoftmaxPoint):
            return point
        return self.objective.at(point.theta)
