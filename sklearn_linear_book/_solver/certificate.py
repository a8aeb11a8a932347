"""Bounds on f(θ) − min f, the only grounds on which a fit is called converged.

For any H₀ ⪯ H, ½ gᵀH₀⁻¹g is at least half the squared Newton decrement. It is also a
duality gap, to within a quarter, provided that the curvature of no row falls much along
the step −H₀⁻¹g. Without that proviso a row far out in a tail can make up nearly all of
H, and so hide what the other rows have to gain. Separated data never meet it.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import exp
from typing import Self

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block, Rows
from .._model.curvature import has_lost_curvature
from .._model.hessian import MAX_EXACT_SIZE, InverseHessian, factorize_intercepts
from .._model.losses import Loss
from .._model.objective import CurvatureOf, Objective, Point, block_scores
from .._native.softmax_loss import SoftmaxRows
from .line_search import Step

# Each row must keep this share of its curvature along a Newton step. Under separation
# it keeps only 1 / e.
LEAST_CURVATURE_KEPT = 0.6
# At most this share of an earlier Hessian is relied on, so that curvatures may change.
_EARLIER_SHARE = 0.5


@dataclass(frozen=True)
class Gap:
    size: float = np.inf
    is_bound: bool = False  # False if the size is only an estimate.
    is_singular: bool = False  # Whether H₀ left some direction out of the bound.

    def proves(self, allowed: float) -> bool:
        """Whether the gap is surely within `allowed`, so that the fit may end."""
        return self.is_bound and self.size <= allowed

    @property
    def may_be_singular(self) -> bool:
        """False if the bound has also shown that H is definite."""
        return self.is_singular or not self.is_bound


def gap_by_decrement(objective: Objective, exact_step: Step) -> Gap:
    """The gap at the start of a step by H itself, which bounds that at its end."""
    start, end = exact_step.start.theta, exact_step.end
    return Gap(exact_step.decrement, keeps_curvature(objective, start, end))


@dataclass(frozen=True)
class ExactHessian:
    """H at one θ. It may be of only some rows, which are not weighted up."""

    objective: Objective  # It has those rows.
    theta: Array
    inverse: InverseHessian

    @classmethod
    def at(cls, objective: Objective, theta: Array, share: float = 1.0) -> Self:
        """Form H at θ, from that share of the rows."""
        if share < 1:
            objective = replace(objective, rows=objective.rows.subset(share))
        return cls(objective, theta, objective.inverse_hessian(theta))

    def gap_here(self, point: Point) -> Gap:
        """The gap at a point that has this Hessian's own θ, with it as H₀."""
        step = Step.along(point, -self.inverse.solve(point.gradient))
        return gap_by_decrement(self.objective, step)

    def gap_elsewhere(self, point: Point, ridge: Array, allowed: float) -> Gap | None:
        """A bound within `allowed`, at any θ and under any ridge; else None.

        H₀ is a share of this Hessian, so small that its ridge is within the given one.
        A singular H is of no use, as its null space may have gained curvature since.
        """
        own = self.objective.ridge
        share = float((ridge[own > 0] / own[own > 0]).min(initial=_EARLIER_SHARE))
        if self.inverse.is_singular or not share > 0:
            return None
        # No step follows this bound, so H₀ leaves out all curvature that may be lost.
        relied_on = LEAST_CURVATURE_KEPT * share
        step = Step.along(point, -self.inverse.solve(point.gradient) / relied_on)
        is_bound = step.decrement <= allowed and keeps_curvature(
            self.objective, self.theta, point.theta, step.end, share=share
        )
        return Gap(step.decrement, True) if is_bound else None


def keeps_curvature(
    objective: Objective, start: Array, *ends: Array, share: float = 1.0
) -> bool:
    """Whether each row has most of that share of its curvature at each of `ends`."""
    betas = np.concatenate([x.reshape(objective.shape) for x in (start, *ends)], axis=1)
    least = LEAST_CURVATURE_KEPT * share
    return not objective.rows.sum(partial(_falls, objective.loss, betas, least))


def gap_by_ridge(objective: Objective, point: Point, allowed: float) -> Gap:
    """The bound in which H₀ is the ridge, plus the unpenalised weights' curvature.

    Any rows can lend H₀ that curvature. So a few are tried first, which spares three
    passes if they bring the gap within `allowed`.
    """
    columns = np.flatnonzero(objective.ridge[:-1] == 0)
    is_affordable = len(columns) * objective.layout.n_outputs <= MAX_EXACT_SIZE
    if not (objective.has_ridge and is_affordable):
        return Gap()
    if not (objective.layout.fit_intercept or len(columns)):
        return Gap(ridge_decrement(objective, point.gradient), True)
    if (few := objective.rows.few) is not None:
        gap = _gap_by_curvature_of(few, objective, point, columns)
        if gap.proves(allowed) and not gap.is_singular:
            return gap
    return _gap_by_curvature_of(objective.rows, objective, point, columns)


def _gap_by_curvature_of(
    rows: Rows, objective: Objective, point: Point, columns: Array
) -> Gap:
    """H₀ has those rows' curvature, along those columns and the intercepts."""
    if len(columns):
        part = replace(objective, rows=rows)
        inverse = part.hessian_block(point.theta, columns).inverse()
    else:  # The intercepts' block is a sum of the curvatures, with no Gram matrix.
        total = rows.sum(partial(_total, objective.curvature_at(point.theta)))
        if (of_intercepts := _intercepts_inverse(objective, total)) is None:
            return Gap()
        inverse = of_intercepts
    gradient = point.gradient.reshape(objective.shape)
    own = gradient[np.append(columns, -1)]
    step = -inverse.solve(own.ravel()).reshape(own.shape)
    beta = point.theta.reshape(objective.shape)
    along = partial(_along_unpenalised, objective.loss, beta, columns, step)
    change, n_fallen = rows.sum(along)
    size = ridge_decrement(objective, gradient + change) - 0.5 * np.vdot(own, step)
    return Gap(float(size), not n_fallen, inverse.is_singular)


def gap_of_softmax(few: SoftmaxRows, objective: Objective, point: Point) -> Gap:
    """`gap_by_ridge` from a few rows, compiled. Every weight must have a ridge."""
    if not (objective.layout.fit_intercept and objective.has_ridge_on_every_weight):
        return Gap()
    beta, gradient = (x.reshape(objective.shape) for x in (point.theta, point.gradient))
    size, step_range = few.gap_by_ridge(beta, gradient, objective.ridge)
    # No probability falls by more than the factor that the step's range allows.
    return Gap(size, exp(-step_range) >= LEAST_CURVATURE_KEPT)


def ridge_decrement(objective: Objective, gradient: Array) -> float:
    """½ Σ_j ‖g_j‖² / ridge_j, over the rows of β that have a ridge."""
    gradient, has_ridge = gradient.reshape(objective.shape), objective.ridge > 0
    squares = np.einsum("jk,jk->j", gradient, gradient)
    return 0.5 * float((squares[has_ridge] / objective.ridge[has_ridge]).sum())


def _intercepts_inverse(objective: Objective, total: Array) -> InverseHessian | None:
    layout = objective.layout.on_columns(np.arange(0))
    factor, free = factorize_intercepts(layout, total)
    if factor.is_ill_conditioned:
        return None
    return InverseHessian.of(factor.solve, free[None], layout)


def _falls(loss: Loss, betas: Array, least: float, block: Block) -> int:
    """1 if a row keeps less than `least` of its first curvature at a later β, or 0."""
    z, width = block_scores(block, betas), loss.n_outputs
    scores = (z[:, k : k + width] for k in range(0, z.shape[1], width))
    curvatures = (loss.curvature(each, block.y, block.weight) for each in scores)
    first = next(curvatures)
    return int(any(has_lost_curvature(first, later, least) for later in curvatures))


def _total(curvature_of: CurvatureOf, block: Block) -> Array:
    return curvature_of(block).total()


def _along_unpenalised(
    loss: Loss, beta: Array, columns: Array, step: Array, block: Block
) -> tuple[Array, int]:
    """H times a step of the unpenalised weights; and 1 if a curvature falls on it."""
    z = block_scores(block, beta)
    move = block.X.columns(columns).scores(step) if len(columns) else step
    before = loss.curvature(z, block.y, block.weight)
    after = loss.curvature(z + move, block.y, block.weight)
    change = before.times(np.broadcast_to(move, z.shape))
    has_fallen = has_lost_curvature(before, after, LEAST_CURVATURE_KEPT)
    return block.X.transposed_product(change), int(has_fallen)
