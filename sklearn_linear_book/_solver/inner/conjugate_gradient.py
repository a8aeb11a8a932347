"""Truncated Newton steps: H d = −g by preconditioned conjugate gradients.

Each solve starts afresh, since to reuse the last one's directions saves no time.

References
----------
* Dembo, R. S. and Steihaug, T. (1983). Truncated-Newton algorithms for large-scale
  unconstrained optimization. Mathematical Programming 26, 190–212.
* Nocedal, J. and Wright, S. J. (2006). Numerical Optimization, 2nd ed. Springer.
  Section 7.1.
"""

import numpy as np
from scipy.linalg.blas import daxpy

from ..._data.memory_rows import MemoryRows
from ..._model.hessian import MAX_EXACT_SIZE
from ..._model.objective import Objective, Point
from ..._runtime.fast_paths import FastPath
from ..certificate import Gap, gap_by_decrement, gap_by_ridge
from ..inner_solver import InnerSolver
from ..line_search import Step
from .class_blocks import ClassBlocks
from .hessian_products import HessianProducts
from .kept_hessian import exact_steps
from .preconditioners import (
    KroneckerInverse,
    Preconditioner,
    block_inverse,
    diagonal_inverse,
    gram_is_cheap,
)
from .schur import schur_inverse, suits_schur

_NEAR = 0.03  # A step that gains a smaller share of the objective is near the optimum.
_SLOW_SOLVE = 12  # So many products cost about as much as a new preconditioner.
# A solve of more products than this would take half as many with new class blocks.
_QUICK_SOLVE = 8
_SOLVES_ON_BLOCKS = 5  # Class blocks are out of date after so many solves.
_FEW_ROWS_PER_COLUMN = 10  # With fewer, class blocks are small and soon take over.
_MAX_PRODUCTS = 500  # A step that needs more products has a poor preconditioner.
# The squared residual, over the objective, of a system that counts as solved. Only a
# curvature of 1e-16 of the preconditioner's could then hide a gain of 1e-8.
_SOLVED = 1e-24


class ConjugateGradientSteps(InnerSolver):
    """Each step is solved loosely, from products that may be in float32."""

    name = "cg"
    is_exact = False

    def __init__(self, objective: Objective, tol: float):
        super().__init__(objective, tol)
        self.hessian = HessianProducts(objective, self.is_exact)
        (width, n_outputs), rows = objective.shape, objective.rows
        self.may_use_blocks = (
            isinstance(rows, MemoryRows)
            and objective.has_ridge
            and FastPath.CLASS_BLOCKS.is_on
        )
        # A Kronecker product is not worth building if the blocks soon replace it.
        is_brief = self.may_use_blocks and rows.n_rows < _FEW_ROWS_PER_COLUMN * width
        is_kronecker = n_outputs > 1 and gram_is_cheap(objective)
        is_kronecker &= FastPath.KRONECKER.is_on
        self.without_blocks = KroneckerInverse() if is_kronecker else diagonal_inverse
        self.build = diagonal_inverse if is_brief else self.without_blocks
        if suits_schur(objective):
            self.build, self.may_use_blocks = schur_inverse, False
        self.has_blocks = False
        self.saving = 0.0  # New class blocks would spare so many products.
        self.is_near = False  # Near the optimum, H changes too little to matter.
        self.forcing = 1e-2  # The last solves cut the squared residual to this share.

    def propose(self, point: Point) -> Step:
        self.hessian.move_to(point.theta)
        precondition = self._preconditioner()
        step, residual = np.zeros_like(point.gradient), -point.gradient
        direction = precondition(residual)
        size = first_size = float(residual @ direction)
        gain = 0.0  # The quadratic model has fallen by this much.
        for n_products in range(_MAX_PRODUCTS):
            # However small the gain, only a step can show that a row is in a tail.
            if n_products and size <= self._target(point, gain, first_size):
                break
            product = self.hessian.times(direction)
            curvature = direction @ product
            if not curvature > 1e-30 * size:
                break
            length = size / curvature
            step = daxpy(direction, step, a=length)
            residual = daxpy(product, residual, a=-length)
            gain += 0.5 * length * size
            preconditioned = precondition(residual)
            size, previous = residual @ preconditioned, size
            direction = daxpy(direction, preconditioned, a=size / previous)
        self.is_solved = size <= self._target(point, gain, first_size)
        self.is_near = gain <= _NEAR * abs(point.value)
        if self.is_near and n_products > _SLOW_SOLVE and self.objective.penalty.is_zero:
            # Single coefficients are losing their curvature, as under separation.
            self.build, self.is_near = block_inverse, False
        self.saving = _saving(n_products, gain / (self.allowed_gap(point) + 1e-300))
        self.step = Step.along(point, step)
        return self.step

    def observe(self, before: Point, after: Point, length: float) -> None:
        self.is_stuck = not self.is_solved

    def gap(self, point: Point) -> Gap:
        allowed = self.allowed_gap(point)
        gap = gap_by_ridge(self.objective, point, allowed)
        self.may_be_singular = gap.may_be_singular
        if gap.size > allowed:  # The next solve is made tight enough to close it.
            self.forcing = max(0.03 * allowed / gap.size, 1e-6)
        return gap

    def stronger(self) -> InnerSolver | None:
        return ExactConjugateGradientSteps(self.objective, self.tol)

    def _preconditioner(self) -> Preconditioner:
        objective, pieces = self.objective, self.hessian.pieces
        if self.may_use_blocks and self.saving:
            blocks = ClassBlocks.of(objective, pieces)
            if blocks.cost_in_products < self.saving:
                self.precondition, self.has_blocks = blocks.inverse(), True
            elif blocks.cost_in_products == np.inf:  # They need too much memory.
                self.build, self.has_blocks = self.without_blocks, False
        if not (self.is_near or self.has_blocks):
            self.precondition = self.build(objective, pieces)
        return self.precondition

    def _target(self, point: Point, gain: float, first_size: float) -> float:
        """The squared residual at which a solve ends: the forcing term."""
        progress = np.sqrt(gain / (abs(point.value) + 1e-300))
        return float(np.clip(progress, self.forcing, 0.1) * first_size)


class ExactConjugateGradientSteps(ConjugateGradientSteps):
    """In float64 on all rows. A step that gains little is solved down to rounding."""

    is_exact = True

    def observe(self, before: Point, after: Point, length: float) -> None:
        gains = before.value - after.value > self.allowed_gap(after)
        is_last_resort = self.objective.size > MAX_EXACT_SIZE
        self.is_stuck = not (self.is_solved or (gains and is_last_resort))

    def gap(self, point: Point) -> Gap:
        gap = gap_by_decrement(self.objective, self.step)
        return gap if self.is_solved else Gap(gap.size)

    def stronger(self) -> InnerSolver | None:
        is_small = self.objective.size <= MAX_EXACT_SIZE
        return exact_steps(self.objective, self.tol) if is_small else None

    def _preconditioner(self) -> Preconditioner:
        return block_inverse(self.objective, self.hessian.pieces)

    def _target(self, point: Point, gain: float, first_size: float) -> float:
        if gain > self.allowed_gap(point):
            return 1e-5 * min(gain, first_size)
        return _SOLVED * abs(point.value)


def _saving(n_products: int, gain_in_tolerances: float) -> float:
    """How many products new class blocks would spare in the solves that remain.

    Each of those solves cuts the gain about a hundredfold.
    """
    n_solves = np.log10(np.clip(gain_in_tolerances, 1, 100**_SOLVES_ON_BLOCKS)) / 2
    return n_solves * (n_products - _QUICK_SOLVE / 2) * (n_products > _QUICK_SOLVE)
