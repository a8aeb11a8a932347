"""Crammer-Singer by an augmented Lagrangian with semismooth Newton steps.

For fixed multipliers P and steps σ_i, let p_i = project(P_i + σ_i (Δ[y_i] + f(x_i))).
The inner problem in β = (W, b) is then smooth, with

    gradient   W + X̂ᵀ c (p − Y)
    Hessian    I + Σ_i σ_i c_i x̂_i x̂_iᵀ ⊗ (diag(a_i) − a_i a_iᵀ / |a_i|)

where a_i marks the classes on which p_i has mass. A round solves it, sets P ← p and
raises σ. Rows with one such class are settled: they cost a step almost nothing.

The multipliers stay beside their rows, in `newton_rows.py`: in one block in memory, and
in one for each chunk on Dask. This file sees only sums over them.

References
----------
* Li, X., Sun, D. and Toh, K.-C. (2018). A highly efficient semismooth Newton augmented
  Lagrangian method for solving Lasso problems. SIAM Journal on Optimization 28,
  433–458.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
from scipy.linalg.blas import dasum

from .._data.arrays import Array
from .._data.rows import Sum, spread_indices
from .._data.shards import OneShard
from .._data.storage import as_matrix
from .._runtime.fast_paths import FastPath
from .explicit import Explicit
from .newton_hessian import Hessian
from .newton_rows import Multipliers
from .problem import ShardedProblem, Solution, SVMProblem, certify_linear

_MAX_STEPS_PER_ROUND = 40
# The solver has stalled after this many rounds that fail to lower the gap by a tenth.
_MAX_IDLE_ROUNDS = 12
# The limit of σ times the largest margin. Beyond it, the I in the Hessian is lost in
# the rounding of the other term.
_MAX_SIGMA = 1e6
_SAMPLED = 6  # A cold start comes from a fit on one row in this many.
_LEAST_SAMPLE = 300  # A sample of fewer rows is not worth a fit.
_LEAST_SAMPLE_ON_DASK = 20_000  # On fewer rows, a step's time goes to the scheduler.


def newton_rounds(
    problem: SVMProblem | ShardedProblem, start: Solution, tol: float
) -> Iterator[Solution]:
    """Yield a certified solution after each round, until the gap stops falling."""
    if isinstance(problem, ShardedProblem):
        return _rounds(problem, start, tol, partial(_certified_on_shards, tol), True)
    explicit = Explicit.of(problem)

    def certified(inner: _InnerProblem) -> Solution:
        Q = inner.rows.sum(lambda rows: rows.Q)  # The next round makes a new array.
        return explicit.certify(replace(inner.model(), Q=Q), tol)

    linear = ShardedProblem.of(explicit.linear)
    return _rounds(linear, explicit.enter(start), tol, certified, problem.is_linear)


def _certified_on_shards(tol: float, inner: "_InnerProblem") -> Solution:
    """Certify by sums over the shards, which keep their multipliers."""

    def total(function: Callable[[SVMProblem, Array], Sum]) -> Sum:
        return inner.rows.sum(lambda rows: function(rows.problem, rows.Q))

    return certify_linear(inner.model(), tol, inner.problem.fit_intercept, total)


def _rounds(
    problem: ShardedProblem,
    start: Solution,
    tol: float,
    certified: Callable[["_InnerProblem"], Solution],
    is_inexact: bool,
) -> Iterator[Solution]:
    """The outer loop of the augmented Lagrangian.

    `is_inexact` lets a round end before its inner problem is solved. A kernel cannot
    allow that: its model is the multipliers, which match W only at the inner optimum.
    """
    sigma = _first_sigma(problem)
    if start.Q.any():  # A warm start skips the first rounds, whose σ is small.
        sigma *= 30
    elif not np.any(start.W) and FastPath.SVM_SAMPLED_START.is_on:
        start = _start_from_sample(problem, sigma)
    inner = _InnerProblem(problem, start)
    objective, guess = 0.0, None
    best_gap, n_idle = np.inf, 0.0
    while n_idle < _MAX_IDLE_ROUNDS:
        inner.recentre(sigma)
        if guess is not None:
            inner.move(guess)
        guess = None
        n_steps = inner.minimize(0.1 * tol * objective, is_inexact)
        solution = certified(inner)
        yield solution
        # A gap near 1 hides any progress, so such a round counts less towards a stall.
        n_idle += 1 if solution.gap < 0.9 else 0.25
        if solution.gap < 0.9 * best_gap:
            n_idle = 0.0
        best_gap, objective = min(best_gap, solution.gap), solution.objective
        if n_steps < _MAX_STEPS_PER_ROUND:
            # The easier the round was, the further σ may go.
            growth = 10 if n_steps <= 3 else 4 if n_steps <= 12 else 2.5
            sigma = min(growth * sigma, _MAX_SIGMA / problem.cost.max())
            if FastPath.SVM_PREDICTED_STEP.is_on:
                guess = inner.predicted_step(sigma)


def _start_from_sample(problem: ShardedProblem, sigma: float) -> Solution:
    """A start from one round on a sample of the rows, itself started in this way.

    At W = 0 no row is settled, so the first steps on all rows would be the dearest.
    """
    is_in_memory = isinstance(problem.parts, OneShard)
    least = _LEAST_SAMPLE if is_in_memory else _LEAST_SAMPLE_ON_DASK
    n_rows = problem.n_rows // _SAMPLED
    if n_rows < max(least, 4 * problem.n_features):
        return problem.zero()
    sample = replace(problem, parts=problem.parts.map(_sample), n_rows=n_rows)
    inner = _InnerProblem(sample, _start_from_sample(sample, sigma))
    inner.recentre(sigma)
    inner.minimize(0.0, True)
    return inner.model()


def _sample(part: SVMProblem) -> SVMProblem:
    """Evenly spread rows of a part, with half the weight that would stand for all."""
    rows = spread_indices(len(part.y), max(len(part.y) // _SAMPLED, 1))
    return replace(part, X=part.features[rows], y=part.y[rows], c=3 * part.c[rows])


def _first_sigma(problem: ShardedProblem) -> float:
    """The first round's σ, which is 0.3 over the largest margin as a rule.

    It is less where c x² is so large that the Hessian's I would be lost in rounding.
    """
    squares = problem.parts.sum(lambda part: as_matrix(part.X).column_squares(part.c))
    curvature = squares / problem.n_rows
    typical = np.median(curvature[curvature > 0]) if curvature.any() else 1.0
    return 0.3 * min(1.0, 1e4 / typical) / problem.cost.max()


class _InnerProblem:
    """The smooth problem of one round, with β and its gradient as they stand."""

    def __init__(self, problem: ShardedProblem, start: Solution):
        self.problem, self.largest_margin = problem, problem.cost.max()
        assert start.W is not None
        self.beta = np.vstack([start.W, start.intercept * problem.fit_intercept])
        Q = start.Q if len(start.Q) else None
        self.rows = problem.parts.map(partial(Multipliers, Q=Q))
        self.hessian = Hessian(problem, self.rows)

    def model(self) -> Solution:
        """The present weights and intercept, without the multipliers."""
        W, intercept = self.beta[:-1].copy(), self.beta[-1].copy()
        return replace(self.problem.zero(), W=W, intercept=intercept)

    def recentre(self, sigma: float) -> None:
        """Set P ← p, and start a new inner problem."""
        self.sigma, self.has_new_support = sigma, True
        recentre = methodcaller("recentre", self.beta, sigma)
        self.loss_gradient = self.rows.update(recentre, "U", "D")
        self.gradient = self._gradient(self.loss_gradient)

    def predicted_step(self, sigma: float) -> Array:
        """The step to the next round's optimum, were all supports to stay.

        A larger σ throws most free rows on a vertex, and Newton steps alone bring them
        back only a few at a time.
        """
        change = sigma / self.sigma * self.rows.sum(Multipliers.repeated_move)
        return -self.hessian.solve(sigma, self._gradient(self.loss_gradient + change))

    def _gradient(self, loss_gradient: Array) -> Array:
        gradient = loss_gradient + self.beta
        gradient[-1] = loss_gradient[-1] if self.problem.fit_intercept else 0.0
        return gradient

    def _error(self) -> float:
        """An estimate of what the remaining gradient adds to the duality gap."""
        of_W, of_intercept = self.gradient[:-1], dasum(self.gradient[-1])
        return float(0.5 * np.vdot(of_W, of_W) + of_intercept * self.largest_margin)

    def minimize(self, tol: float, is_inexact: bool) -> int:
        """Take Newton steps until their error is small beside the round's progress.

        Returns the number of steps.
        """
        progress, n_quiet = np.inf, 0
        for n_steps in range(_MAX_STEPS_PER_ROUND):
            error = self._error()
            # Measuring the progress takes a pass over the rows. That is skipped while
            # the last measure is so far below the error that the round cannot end yet.
            if n_steps and error <= 6 * progress:
                progress = self.rows.sum(Multipliers.squared_move) / self.sigma
            if n_steps and is_inexact and error <= max(2 * progress, tol):
                return n_steps
            # While no support changes the problem is quadratic, and one step solves it.
            n_quiet = 0 if self.has_new_support else n_quiet + 1
            self.has_new_support = False
            step = -self.hessian.solve(self.sigma, self.gradient)
            is_done = (n_quiet > 2 and not is_inexact) or not self.move(step)
            if is_done and not self.hessian.give_up_low_rank():
                return n_steps
        return _MAX_STEPS_PER_ROUND

    def move(self, step: Array) -> bool:
        """Search along the step; False if it ascends or is lost in the rounding of β.

        A lost step is still taken. It clears the multipliers of that rounding.
        """
        slope = float(np.vdot(self.gradient, step))
        if not slope < 0:
            return False
        penalty_curvature = float(np.vdot(step[:-1], step[:-1]))

        def slope_at(t: float) -> float:
            if t == 1:
                change = self.rows.update(methodcaller("aim", self.sigma * step), "D")
            else:
                change = self.rows.sum(methodcaller("slope_change", t))
            return slope + t * penalty_curvature + change / self.sigma

        length = _line_search(slope_at, slope)
        change, n_changed = self.rows.update(
            methodcaller("advance", length), "U", "Q", "vertex", "support"
        )
        self.has_new_support |= n_changed > 0
        self.beta = self.beta + length * step
        self.loss_gradient = self.loss_gradient + change
        self.gradient = self._gradient(self.loss_gradient)
        rounding = 1e-15 * np.abs(self.beta).max(axis=1, keepdims=True)
        return length > 0 and bool((np.abs(step) > rounding).any())


def _line_search(slope_at: Callable[[float], float], first: float) -> float:
    """A step in (0, 1] that cuts the slope to a tenth, by safeguarded regula falsi."""
    low, high, at_low, at_high = 0.0, 1.0, first, slope_at(1.0)
    if at_high <= -0.1 * first:
        return 1.0
    for _ in range(60):
        t = low - at_low * (high - low) / (at_high - at_low)
        if high > 4 * low > 0:  # The secant would creep up on a kink, so bisect log t.
            t = np.sqrt(low * high)
        elif low > 0:
            t = min(max(t, 0.8 * low + 0.2 * high), 0.2 * low + 0.8 * high)
        else:  # It would also creep down a slope that has levelled off.
            t = min(t, 0.5 * high)
        slope = slope_at(t)
        if abs(slope) <= -0.1 * first:
            return t
        if slope < 0:
            low, at_low = t, slope
        else:
            high, at_high = t, slope
    return low
