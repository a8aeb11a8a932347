"""Crammer-Singer by an augmented Lagrangian with semismooth Newton steps.

For fixed multipliers P and a step σ, let p_i(β) = project(P_i + σ (Δ[y_i] + f(x_i))).
The inner problem in β = (W, b) is then smooth, with

    gradient   W + X̂ᵀ c (p − Y)
    Hessian    I + σ Σ_i c_i x̂_i x̂_iᵀ ⊗ (diag(a_i) − a_i a_iᵀ / |a_i|)

where a_i marks the classes on which p_i has mass. A round solves it, sets P ← p and
raises σ. Rows with one such class are settled: they cost a step almost nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import daxpy
from sklearn.utils import gen_batches

from .._data import matrix
from .._data.matrix import Array, Matrix
from .._data.rows import spread_indices
from .._math.svm import Explicit, Solution, SVMProblem
from . import svm_loops as loops

_MAX_STEPS_PER_ROUND = 40


def newton_rounds(
    problem: SVMProblem, start: Solution, tol: float
) -> Iterator[Solution]:
    explicit = Explicit.of(problem)
    sigma = _first_sigma(explicit.linear)
    if start.Q.any():
        inner, sigma = _InnerProblem(explicit.linear, explicit.enter(start)), 3 * sigma
    else:
        inner = _InnerProblem(
            explicit.linear, _start_from_sample(explicit.linear, sigma)
        )
    objective = 0.0
    best_gap, n_idle = np.inf, 0.0
    while n_idle < 12:
        inner.recentre(sigma)
        n_steps = inner.minimize(0.1 * tol * objective, problem.is_linear)
        solution = explicit.certify(inner.model(), tol)
        yield solution
        n_idle += 1 if solution.gap < 0.9 else 0.25  # early gaps say little
        n_idle *= solution.gap >= 0.9 * best_gap
        best_gap, objective = min(best_gap, solution.gap), solution.objective
        if n_steps < _MAX_STEPS_PER_ROUND:
            sigma = min(sigma * (5 if n_steps > 3 else 10), 1e6 / problem.cost.max())


def _start_from_sample(problem: SVMProblem, sigma: float) -> Solution:
    """A rough W from fewer rows. At W = 0 no row is settled, and steps are dear."""
    X = problem.X
    n_rows = len(problem.y) // 6
    if n_rows < max(300, 4 * X.shape[1]):
        return problem.zero()
    rows = spread_indices(len(problem.y), n_rows)
    sample = replace(problem, X=X[rows], y=problem.y[rows], c=3 * problem.c[rows])
    inner = _InnerProblem(sample, _start_from_sample(sample, sigma))
    inner.recentre(sigma)
    inner.minimize(0.0, True)
    return replace(inner.model(), Q=problem.zero().Q)


def _first_sigma(problem: SVMProblem) -> float:
    """0.3, or less where c x² is so large that the first Hessian would drown its I."""
    X = problem.X
    stiffness = matrix.squared(X).T @ problem.c / len(problem.c)
    typical = np.median(stiffness[stiffness > 0]) if stiffness.any() else 1.0
    return 0.3 * min(1.0, 1e4 / typical) / problem.cost.max()


class _InnerProblem:
    def __init__(self, problem: SVMProblem, start: Solution):
        self.problem = problem
        self.X: Matrix = problem.X
        assert start.W is not None
        self.beta = np.vstack([start.W, start.intercept])
        self.Q = start.Q.copy()
        self.leader = np.empty(len(problem.y), dtype=np.intp)
        self.all_rows = np.arange(len(problem.y))
        self.hessian = _Hessian(problem)

    def model(self) -> Solution:
        return Solution(self.beta[:-1].copy(), self.beta[-1].copy(), self.Q.copy())

    def recentre(self, sigma: float) -> None:
        """Set P ← p, and start a new inner problem."""
        problem = self.problem
        self.sigma, self.centre = sigma, self.Q.copy()
        U = self._scores(self.beta)
        U -= U[problem.own][:, None]
        U += problem.margins
        U *= sigma
        U += self.Q
        self.U = U  # the points to project
        loops.project_rows(U, problem.y, self.Q, self.leader)
        self.pull = matrix.transposed_product(self.X, problem.c[:, None] * self.Q)

    def minimize(self, enough: float, may_be_rough: bool) -> int:
        """Take Newton steps until their error is small beside the round's progress."""
        problem, progress = self.problem, np.inf
        for n_steps in range(_MAX_STEPS_PER_ROUND):
            gradient = self.pull.copy()
            gradient[:-1] += self.beta[:-1]
            gradient[-1] *= problem.fit_intercept
            error = 0.5 * np.vdot(gradient[:-1], gradient[:-1])  # as the gap counts it
            error += np.abs(gradient[-1]).sum() * problem.cost.max()
            if n_steps and error <= 6 * progress:  # else too far off to measure anew
                moved = self.Q - self.centre
                progress = problem.c @ np.einsum("ik,ik->i", moved, moved) / self.sigma
            if n_steps and may_be_rough and error <= max(2 * progress, enough):
                return n_steps
            self.hessian.update(self.Q, self.leader)
            step = -self.hessian.solve(self.sigma, gradient)
            slope = float(np.vdot(gradient, step))
            if not slope < 0 or not self._move(step, slope):
                return n_steps
        return _MAX_STEPS_PER_ROUND

    def _move(self, step: Array, slope: float) -> bool:
        """Search along the step; False if it is lost in rounding."""
        problem = self.problem
        D = self._scores(self.sigma * step)
        if not (
            np.abs(step) > 1e-15 * np.abs(self.beta).max(axis=1, keepdims=True)
        ).any():
            return False
        state = (self.U, D, problem.y, self.leader)
        rows = loops.unsettled_rows(*state, self.all_rows, 1.0)
        bend = float(np.vdot(step[:-1], step[:-1]))

        def slope_at(t: float) -> float:
            nonlocal rows
            moving = rows if t == 1 else loops.unsettled_rows(*state, rows, t)
            change = loops.slope_change(
                self.U, D, self.Q, problem.y, problem.c, moving, t
            )
            result = slope + t * bend + change / self.sigma
            rows = moving if result > 0 else rows  # the step will be no longer than t
            return result

        length = _where_slope_is_small(slope_at, slope)
        self.beta += length * step
        daxpy(D.ravel(), self.U.ravel(), a=length)
        change = loops.reproject(
            self.U, self.Q, problem.y, problem.c, rows, self.leader
        )
        self.pull += matrix.transposed_product(self.X[rows], change)
        return length > 0

    def _scores(self, beta: Array) -> Array:
        scores = self.X @ beta[:-1]
        if self.problem.fit_intercept:
            scores += beta[-1]
        return scores


def _where_slope_is_small(slope_at: Callable[[float], float], first: float) -> float:
    """A step in (0, 1] near the minimum along a line, whose slope only rises."""
    low, high, at_low, at_high = 0.0, 1.0, first, slope_at(1.0)
    if at_high <= -0.1 * first:
        return 1.0
    for _ in range(60):
        t = low - at_low * (high - low) / (at_high - at_low)
        if high > 4 * low > 0:  # the secant creeps up on a kink; halve the logarithm
            t = np.sqrt(low * high)
        elif low > 0:
            t = max(t, low + 0.2 * (high - low))
        slope = slope_at(t)
        if abs(slope) <= -0.1 * first:
            return t
        if slope < 0:
            low, at_low = t, slope
        else:
            high, at_high = t, slope
    return low


class _Hessian:
    """The generalised Hessian, updated for the rows whose classes changed."""

    def __init__(self, problem: SVMProblem):
        self.problem = problem
        self.X: Matrix = problem.X
        n_rows, n_classes, width = (
            len(problem.y),
            problem.n_classes,
            self.X.shape[1] + 1,
        )
        n_pairs = n_classes * (n_classes - 1) // 2
        self.grams = np.zeros((n_pairs, width * (width + 1) // 2))
        self.support = np.zeros((n_rows, n_classes + 1), dtype=bool)
        self.n_updates = 0
        # The last class is held still and the step centred, as for the softmax.
        self.H = np.zeros(((n_classes - 1) * width,) * 2)
        self.ridge = np.eye(n_classes - 1) - 1 / n_classes

    def update(self, Q: Array, leader: Array) -> None:
        problem = self.problem
        rows = loops.rows_with_new_support(Q, problem.y, leader, self.support)
        self.n_updates += len(rows)
        if self.n_updates > 3 * np.count_nonzero(leader < 0):  # sheds rounding too
            self.grams[:], self.support[:], self.n_updates = 0.0, False, 0
            rows = np.flatnonzero(leader < 0)
        for batch in gen_batches(len(rows), 2048) if len(rows) else ():
            X = np.ascontiguousarray(matrix.dense(self.X[rows[batch]]))
            loops.update_pair_grams(
                self.grams,
                X,
                rows[batch],
                Q,
                problem.y,
                problem.c,
                leader,
                self.support,
            )

    def solve(self, sigma: float, gradient: Array) -> Array:
        (width, n_classes), H = gradient.shape, self.H
        blocks = H.reshape(n_classes - 1, width, n_classes - 1, width)
        ridge = np.ones(width)
        ridge[-1] = 1e-6 * sigma * self.problem.c.mean()  # for a class with no free row
        for damping in (0.0, *np.logspace(-14, 0, 8)):
            loops.assemble(self.grams, sigma, n_classes, H)
            if not self.problem.fit_intercept:
                blocks[:, -1] = blocks[:, :, :, -1] = 0.0
            np.einsum("kjlj->jkl", blocks)[...] += ridge[:, None, None] * self.ridge
            if damping:
                np.einsum("ii->i", H)[...] *= 1 + damping
            factor, failed = lapack.dpotrf(H.T, clean=False, overwrite_a=True)
            if not failed:
                break
        step = np.zeros((n_classes, width))
        step.ravel()[: len(H)] = lapack.dpotrs(factor, gradient.T[:-1].ravel())[0]
        return (step - step.mean(axis=0)).T
