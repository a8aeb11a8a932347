"""A path on a small table, followed by compiled steps that prove their own gaps.

On such a table a fit's arithmetic takes less time than Newton's loop needs to set it
up. So this goes from strength to strength with one kind of step, and leaves the rest of
the path to that loop as soon as a strength proves hard.

The step minimises the penalty plus a quadratic model of the loss. With the curvatures D
of some earlier point, the model's slopes at the scores z are

    u = r₀ + D (z − z₀)

* The predictor extrapolates z₀ and r₀ from the last optima to the next strength. The
  model then follows the path's kinks, and the extrapolation its bends.
* A corrector takes z₀ and r₀ from the last step's end, and so is Newton's step.

Either way, u at the model's minimum is a dual point, as `inner/dual_gap.py` explains.

References
----------
* Park, M. Y. and Hastie, T. (2007). L1-regularization path algorithm for generalized
  linear models. Journal of the Royal Statistical Society, Series B 69, 659–677.
"""

from math import inf, log

import numpy as np

from .._data.arrays import Array, float64_vector
from .._data.column_matrix import ColumnMatrix
from .._data.memory_rows import MemoryRows
from .._model.losses import MOST_TAKEN
from .._model.objective import Objective
from .._native.proved_step import ColumnObjective, KeptModel, Point
from .._native.terms import kkt_ratio
from .._runtime.stop import Stop
from .cost import hessian_cost_in_passes
from .inner.cholesky import ExactSteps
from .inner.hessian_model import QUICK
from .inner.proximal import ProximalSteps
from .inner_solver import SPARE
from .plan import FEW_COEFFICIENTS
from .solve import Result

_SPARE_COLUMNS = 64  # A working set has so many more than twice those with a weight.
_MAX_STEPS = 30  # A strength that needs more is hard.
_MAX_HALVINGS = 10  # So is one whose step must be halved more often.
_FEW_ROWS = 5000  # A fold of up to so many rows is solved with more to spare.
_FINEST_AIM = 1e-13  # Rounding often hides a smaller gap.
_MAX_STRIDE = 2.0  # The predictor spans at most this ratio of two strengths.


class Continuation:
    """Call `solve` at falling strengths, until it returns None.

    The objective's penalty has the strength 1. `plan.py` says which objectives suit it.
    """

    point: Point  # The lowest point so far, on the working set.
    optima: list[Point]  # The last three. The newest is first, as in `strengths`.
    # Steps beyond the fewest that a strength has taken are blamed on the Hessian's age.
    n_least_steps: int
    n_extra_steps: int

    @np.errstate(all="ignore")
    def __init__(self, objective: Objective, start: Array, max_iter: int):
        assert isinstance(objective.rows, MemoryRows)
        rows = objective.rows.whole()
        self.objective, self.X = objective, ColumnMatrix.of(rows.X)
        offset = np.zeros(len(rows.y)) if rows.offset is None else rows.offset
        self.targets = [float64_vector(each) for each in (rows.y, rows.weight, offset)]
        self.is_smooth = objective.penalty.is_smooth
        self.max_steps = min(max_iter, _MAX_STEPS)
        self.hessian_cost = hessian_cost_in_passes(objective, 1.0)
        self.strengths: list[float] = []
        start = objective.clip(start)
        # A lasso's working set grows from the columns that have a weight.
        is_in = (start[:-1] != 0) | (not objective.penalty.selects)
        self._work_on(np.flatnonzero(is_in), start)

    @np.errstate(all="ignore")
    def solve(
        self,
        strength: float,
        tol: float,
        guess: Array | None = None,
        is_fold: bool = False,
    ) -> Result | None:
        """The optimum, or None. A `guess` stands in where the predictor cannot."""
        if self.n_extra_steps >= self.hessian_cost:
            self._renew_model()
        shares = _extrapolation(self.strengths, strength)
        if not shares and guess is not None:
            ahead = self.part.at(guess[self.entries])
            if ahead.value(strength) < self.point.value(strength):
                self.point, self.is_fresh = ahead, False
        values: list[float] = []
        aim = max(tol * self._spare(is_fold, bool(shares)), min(tol, _FINEST_AIM))
        while self._descend(strength, tol, aim, shares, values):
            is_whole = not len(self.excluded)
            if is_whole or (ratio := self._kkt_ratio_outside(strength)).max() <= 1:
                return self._result(strength, values)
            if not self._widen(ratio):
                break
            shares = None
        return None

    def _spare(self, is_fold: bool, is_predicted: bool) -> float:
        """The share of tol to aim at, for as many digits as Newton's loop would give.

        A few rows make a fold's score sensitive, and its steps cheap. A lasso's own
        path does without, since a predicted strength takes only one or two steps.
        """
        if is_fold:
            return SPARE**2 if self.X.shape[0] <= _FEW_ROWS else SPARE
        return 1.0 if is_predicted and not self.is_smooth else SPARE

    def _descend(
        self,
        strength: float,
        tol: float,
        aim: float,
        shares: list[float] | None,
        values: list[float],
    ) -> bool:
        """Take steps on the working set, and say whether the gap came within tol.

        The steps go on to the finer tolerance `aim` for as long as they halve the gap.
        With `shares`, the first is the predictor. `values` gets the objectives.
        """
        last_gap = inf
        while len(values) < self.max_steps:
            points = self.optima[: len(shares)] if shares else [self.point]
            end, gap = self.model.step(strength, points, shares or [1.0])
            value = end.value(strength)
            excess = gap - self.objective.absolute_tol
            is_proved = excess <= tol * abs(value) < inf
            if is_proved or value < self.point.value(strength):
                self.point, self.is_fresh = end, False
            elif not shares:  # Newton's step overshot, by H's age or by its own length.
                if self.is_fresh and not self._move_towards(end, strength):
                    return False
                gap = inf
            values.append(self.point.value(strength))
            if is_proved and (excess <= aim * abs(value) or 2 * gap > last_gap):
                return True
            if not (shares or gap < QUICK * last_gap):
                self._renew_model()
            last_gap, shares = gap, None
        return False

    def _move_towards(self, end: Point, strength: float) -> bool:
        """Halve a step until it descends. False if it never does."""
        for _ in range(_MAX_HALVINGS):
            end = self.part.at((self.point.theta + end.theta) / 2)
            if end.value(strength) < self.point.value(strength):
                self.point = end
                return True
        return False

    def _renew_model(self) -> None:
        """Form the Hessian at the present point."""
        D = self.point.curvature
        self.model = KeptModel(self.part, self.inside.gram(D), D, MOST_TAKEN)
        self.is_fresh, self.n_least_steps, self.n_extra_steps = True, _MAX_STEPS, 0

    def _kkt_ratio_outside(self, strength: float) -> Array:
        """The excluded columns' KKT ratios, by the dual point that proved the gap.

        The proof holds for all columns only if none of these is above 1.
        """
        products = self.outside.transposed_product(self.model.dual[:, None])[:-1, 0]
        self.objective.rows.require_finite(products)  # No step has read these columns.
        zeros = np.zeros(len(products))
        return kkt_ratio(self.outside_terms, zeros, products / strength)

    def _widen(self, ratio_outside: Array) -> bool:
        """Choose the likeliest columns anew. False if too many have a weight."""
        thetas = np.array([self._on_all_columns(p) for p in (self.point, *self.optima)])
        weighted = np.flatnonzero(thetas[:, :-1].any(axis=0))
        if len(weighted) + _SPARE_COLUMNS > FEW_COEFFICIENTS:
            return False
        ratio = np.ones(self.X.shape[1])
        ratio[self.excluded], ratio[weighted] = ratio_outside, inf
        n_chosen = min(2 * len(weighted) + _SPARE_COLUMNS, FEW_COEFFICIENTS)
        self._work_on(np.sort(np.argsort(-ratio)[:n_chosen]), *thetas)
        return True

    def _work_on(self, columns: Array, theta: Array, *optima: Array) -> None:
        """Make those columns the working set. No other may have a weight."""
        terms, formula = self.objective.terms, self.objective.loss.kernel_formula
        assert formula is not None
        self.entries = np.append(columns, -1)
        self.excluded = np.delete(np.arange(self.X.shape[1]), columns)
        self.inside, self.outside = map(self.X.columns, (columns, self.excluded))
        self.outside_terms = terms[self.excluded]
        self.part = ColumnObjective(
            formula, self.inside.arrays, self.targets, terms[self.entries]
        )
        self.point = self.part.at(theta[self.entries])
        self.optima = [self.part.at(each[self.entries]) for each in optima]
        self._renew_model()

    def _on_all_columns(self, point: Point) -> Array:
        theta = np.zeros(self.X.shape[1] + 1)
        theta[self.entries] = point.theta
        return theta

    def _result(self, strength: float, values: list[float]) -> Result:
        self.strengths = [strength, *self.strengths[:2]]
        self.optima = [self.point, *self.optima[:2]]
        self.n_least_steps = min(self.n_least_steps, len(values))
        self.n_extra_steps += len(values) - self.n_least_steps
        name = ExactSteps.name if self.is_smooth else ProximalSteps.name
        theta = self._on_all_columns(self.point)
        return Result(theta, values[-1], Stop.CONVERGED, name, values=(*values,))


def _extrapolation(earlier: list[float], strength: float) -> list[float] | None:
    """Lagrange's shares for the earlier optima, against the log of the strength.

    None if they are too few or too far. Optima that lie much closer to each other than
    to the strength are not used together, since they would magnify their errors.
    """
    t = [log(each / strength) for each in earlier]
    if len(t) < 2 or not 0 < t[0] <= min(log(_MAX_STRIDE), 2 * (t[1] - t[0])):
        return None
    if len(t) == 2 or t[0] > 2 * (t[2] - t[1]):
        return [t[1] / (t[1] - t[0]), t[0] / (t[0] - t[1])]
    return [
        t[k - 1] * t[k - 2] / (t[k - 1] - t[k]) / (t[k - 2] - t[k]) for k in range(3)
    ]
