"""Bounds on f(θ) − min f, the only grounds on which a fit is called converged.

For any H₀ ⪯ H, ½ gᵀH₀⁻¹g is at least half the squared Newton decrement. It is also a
duality gap, to within a quarter, provided that the curvature of no row falls much along
the step −H₀⁻¹g. Without that proviso a row far out in a tail can make up nearly all of
H, and so hide what the other rows have to gain. Separated data never meet it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._linalg.cholesky import Cholesky
from .._model.losses import Loss
from .._model.objective import CurvatureOf, Objective, Point, block_scores

_LEAST_CURVATURE_KEPT = 0.6  # along a Newton step; under separation it is 1 / e


@dataclass(frozen=True)
class Gap:
    size: float = np.inf
    is_bound: bool = False  # and not just an estimate


def gap_by_decrement(objective: Objective, start: Point, newton_step: Array) -> Gap:
    """At the start of an exact step, which bounds the gap at its end."""
    decrement = -0.5 * float(start.gradient @ newton_step)
    end = start.theta + newton_step
    return Gap(decrement, keeps_curvature(objective, start.theta, end))


def keeps_curvature(
    objective: Objective, start: Array, *ends: Array, share: float = 1.0
) -> bool:
    """Whether each row has most of that share of its curvature at each of `ends`."""
    betas = np.hstack([theta.reshape(objective.shape) for theta in (start, *ends)])
    least = _LEAST_CURVATURE_KEPT * share
    return not objective.rows.sum(partial(_falls, objective.loss, betas, least))


def gap_by_subset(objective: Objective, point: Point, share: float) -> Gap:
    """H₀ is the Hessian of a share of the rows, which are not weighted up."""
    subset = replace(objective, rows=objective.rows.subset(share))
    inverse = subset.inverse_hessian(point.theta)
    if inverse.is_singular:  # the subset misses a column
        return Gap()
    return gap_by_decrement(subset, point, -inverse.solve(point.gradient))


def gap_by_penalty(objective: Objective, point: Point) -> Gap:
    """Solve for the intercepts. For the weights, H₀ is then the penalty alone."""
    if not (ridge := objective.penalty.ridge):
        return Gap()
    gradient = point.gradient.reshape(objective.shape)
    if not objective.fit_intercept:
        return Gap(float(np.vdot(gradient, gradient)) / (2 * ridge), True)
    curvature_of = objective.curvature_at(point.theta)
    total = objective.rows.sum(partial(_total, curvature_of))
    free = np.arange(len(total)) != (total.diagonal().argmax() if len(total) > 1 else 1)
    factor = Cholesky.of(total[np.ix_(free, free)])
    if factor.is_ill_conditioned:
        return Gap()
    step = np.zeros(objective.shape)
    step[-1, free] = -factor.solve(gradient[-1, free])
    beta = point.theta.reshape(objective.shape)
    along = partial(_along_intercepts, objective.loss, beta, step[-1])
    change, n_fallen = objective.rows.sum(along)
    rest = (gradient + change)[:-1]
    size = np.vdot(rest, rest) / ridge - gradient[-1] @ step[-1]
    return Gap(float(size) / 2, not n_fallen)


def _falls(loss: Loss, betas: Array, least: float, block: Block) -> int:
    scores = np.hsplit(block_scores(block, betas), betas.shape[1] // loss.n_outputs)
    curvatures: Any = (loss.curvature(z, block.y, block.weight) for z in scores)
    first = next(curvatures)
    return int(any(first.falls_to(later, least) for later in curvatures))


def _total(curvature_of: CurvatureOf, block: Block) -> Array:
    return curvature_of(block).total()


def _along_intercepts(
    loss: Loss, beta: Array, step: Array, block: Block
) -> tuple[Array, int]:
    """H times a step of the intercepts, and whether a row's curvature falls on it."""
    z = block_scores(block, beta)
    before: Any = loss.curvature(z, block.y, block.weight)
    after = loss.curvature(z + step, block.y, block.weight)
    change = before.times(np.broadcast_to(step, z.shape))
    has_fallen = before.falls_to(after, _LEAST_CURVATURE_KEPT)
    return block.X.transposed_product(change), int(has_fallen)
