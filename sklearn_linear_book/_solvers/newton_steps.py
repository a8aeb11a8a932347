"""Three ways to the step −H⁻¹g. The optimum depends on g alone, so H may be rough."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy

from .._data.matrix import Array
from .._math.hessian_products import HessianProducts
from .._math.objective import InverseHessian, Objective, Point


class Steps(ABC):
    met_singular_hessian = False
    is_textbook = False
    can_improve = False  # whether a failed step is worth proposing anew

    def __init__(self, objective: Objective):
        self.objective = objective

    @abstractmethod
    def propose(self, point: Point) -> Array: ...

    def observe(self, before: Point, after: Point, length: float) -> None:  # noqa: B027
        """Learn from the step that was taken."""


class ExactSteps(Steps):
    """The textbook's: form H on all rows and solve by Cholesky."""

    is_textbook = True

    def propose(self, point: Point) -> Array:
        inverse = self.objective.inverse_hessian(point.theta)
        self.met_singular_hessian = inverse.is_singular
        return -inverse.solve(point.gradient)


class QuasiNewtonSteps(Steps):
    """Reuse a sampled Hessian, corrected by BFGS updates, until progress slows."""

    def __init__(
        self, objective: Objective, tol: float, inverse: InverseHessian | None = None
    ):
        super().__init__(objective)
        self.tol = tol
        self.inverse = None if inverse is None or inverse.is_singular else inverse
        self.moves: list[tuple[Array, Array]] = []  # changes in θ and in the gradient
        self.excess = np.inf
        self.share = _hessian_share(objective)
        self.patience = min(_hessian_cost_in_passes(objective, self.share) / 2, 6)

    def propose(self, point: Point) -> Array:
        if self.inverse is not None:
            step = -_bfgs_solve(self.inverse.solve, self.moves, point.gradient)
            excess = -0.5 * float(point.gradient @ step)
            is_slow = not 0 <= excess <= 0.1 * self.excess
            # A stale Hessian may also understate the excess, and so end the fit early.
            is_last = excess <= self.tol * abs(point.value)
            if not (is_slow and (is_last or len(self.moves) >= self.patience)):
                self.excess, self.can_improve = excess, True
                return step
        self.inverse = self._fresh_inverse(point)
        step = -self.inverse.solve(point.gradient)
        self.excess = -0.5 * float(point.gradient @ step)
        return step

    def observe(self, before: Point, after: Point, length: float) -> None:
        move, change = after.theta - before.theta, after.gradient - before.gradient
        if length < 0.25:
            if not self.moves:  # even a fresh Hessian misled: sample more rows
                self.share = min(4 * self.share, 1.0)
            self.inverse = None
        elif move @ change > 0:
            self.moves = [*self.moves[-19:], (move, change)]

    def _fresh_inverse(self, point: Point) -> InverseHessian:
        inverse = self.objective.rough_inverse_hessian(point.theta, self.share)
        if inverse.is_singular and self.share < 1:
            self.share = 1.0
            return self._fresh_inverse(point)
        self.moves = []
        self.met_singular_hessian = inverse.is_singular
        self.can_improve = self.share < 1
        return inverse


def _bfgs_solve(
    solve: Callable[[Array], Array], moves: list[tuple[Array, Array]], gradient: Array
) -> Array:
    """H⁻¹g after a BFGS update for each move (the two-loop recursion)."""
    rest, parts = gradient, []
    for move, change in reversed(moves):
        parts.append(move @ rest / (move @ change))
        rest = rest - parts[-1] * change
    step = solve(rest)
    if moves:
        move, change = moves[-1]
        step *= max((move @ change) / (change @ solve(change)), 1.0)
    for (move, change), part in zip(moves, reversed(parts), strict=True):
        step += (part - change @ step / (move @ change)) * move
    return step


class ConjugateGradientSteps(Steps):
    """Solve H d = −g from products with H, roughly at first and finely near the end."""

    def __init__(self, objective: Objective):
        super().__init__(objective)
        self.is_near = False  # the optimum, where H changes too little to matter
        self.is_tiny = objective.size <= 150 and objective.rows.n_stored <= 50_000
        self.hessian = HessianProducts(objective, is_exact=self.is_tiny)

    def propose(self, point: Point) -> Array:
        hessian = self.hessian
        hessian.move_to(point.theta)
        if not self.is_near:
            self.precondition = hessian.preconditioner()
        precondition = self.precondition
        step, residual = np.zeros_like(point.gradient), -point.gradient
        direction = precondition(residual)
        size = first_size = residual @ direction
        gain = 0.0  # by the quadratic model
        for _ in range(min(10 * step.size, 2000)):
            product = hessian.times(direction)
            curvature = direction @ product
            if not (curvature > 1e-14 * size > 0):
                break
            length = size / curvature
            step = daxpy(direction, step, a=length)
            residual = daxpy(product, residual, a=-length)
            gain += 0.5 * length * size
            preconditioned = precondition(residual)
            size, previous = residual @ preconditioned, size
            if size <= self._accuracy(gain, point.value) * first_size:
                break
            direction = daxpy(direction, preconditioned, a=size / previous)
        self.is_near = gain <= 0.03 * abs(point.value)
        return step

    def _accuracy(self, gain: float, value: float) -> float:
        """The factor by which the squared residual must fall."""
        if self.is_tiny:
            return 1e-16
        return float(np.clip(np.sqrt(gain / abs(value)), 1e-2, 0.1))


def _hessian_share(objective: Objective) -> float:
    """The share of rows for a Hessian: 10 per coefficient, or more if cheap."""
    share = max(
        10 * objective.size / objective.rows.n_rows,
        1 / _hessian_cost_in_passes(objective, 1.0),
    )
    return share if share < 0.5 else 1.0


def _hessian_cost_in_passes(objective: Objective, share: float) -> float:
    """The time to form and factorise H over that of a gradient, by counting flops."""
    rows, (width, n_outputs) = objective.rows, objective.shape
    filled = rows.n_stored / rows.n_rows + 1
    n_grams = max(n_outputs * (n_outputs - 1) / 2, 1)
    one_gram = min(width**2, 400 * filled**2) + 60 * filled
    hessian = share * rows.n_rows * n_grams * one_gram
    factorise = objective.size**3 / 3 + 400 * objective.size**2
    per_entry = 20 * n_outputs if rows.is_sparse else 20 + 4 * n_outputs
    one_pass = rows.n_rows * (filled * per_entry + 400 * n_outputs) + 2e6
    return (hessian + factorise) / one_pass


def choose_solver(objective: Objective) -> str:
    if objective.rows.n_rows * objective.size**2 <= 2e7:
        return "cholesky"
    cost = _hessian_cost_in_passes(objective, _hessian_share(objective))
    return "quasi-newton" if cost <= 40 or objective.size <= 500 else "cg"
