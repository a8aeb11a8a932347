"""Where a generalised linear model's iterations start: inside the link's domain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._model.curvature import ScalarCurvature
from .._model.deviance import SQUARED_ERROR
from .._model.edges import BarrierLoss
from .._model.families import Family
from .._model.losses import Loss
from .._model.objective import Objective
from ..links import Link
from .minimize import minimize
from .newton import Iterations


def glm_start(objective: Objective, family: Family, link: Link) -> Array:
    """A θ at which every row's loss is finite.

    As a rule that is the best intercept with zero weights. Offsets, bounds or the lack
    of an intercept can put that outside the link's domain, and a rough fit then serves.
    """
    mean = _reachable_mean(objective, link)
    inner = objective
    if objective.loss.edges:
        # A barrier of no strength keeps the loss as it is, but is infinite on an edge.
        inner = replace(objective, loss=BarrierLoss(objective.loss, 0.0))
    plain = objective.clip(np.zeros(objective.size))
    if objective.layout.fit_intercept and not plain.any():
        plain[-1], value = _best_intercept(inner, linked(link, mean.value))
        if np.isfinite(value) and mean.is_of_all_rows:
            return plain
    for theta in _fitted_starts(objective, family, link, mean.value):
        value, plain_value = inner.at(theta).value, inner.at(plain).value
        if np.isfinite(value):
            return plain if mean.is_of_all_rows and plain_value < value else theta
    if np.isfinite(inner.at(plain).value):
        return plain
    objective.rows.require_finite(objective.design().of_loss())
    raise ValueError(
        "No coefficients were found that put every row inside the link's domain. Use "
        "fit_intercept=True, check the offset, or choose the log or logit link."
    )


@dataclass(frozen=True)
class _Mean:
    value: float
    is_of_all_rows: bool


def _reachable_mean(objective: Objective, link: Link) -> _Mean:
    """The mean of y, or else that of the targets which the link can reach."""
    total, y_sum = objective.rows.sum_targets(_target_sums)
    if np.isfinite(linked(link, y_sum / total)):
        return _Mean(y_sum / total, True)
    reached, reached_sum = objective.rows.sum_targets(partial(_reached_sums, link))
    if reached:
        return _Mean(reached_sum / reached, False)
    raise ValueError(
        f"The mean of y is {y_sum / total:g}, which the link cannot reach. Check y, "
        "or choose another link."
    )


def _target_sums(block: Block) -> tuple[float, float]:
    return block.weight.sum(), float(block.weight @ block.y)


def _reached_sums(link: Link, block: Block) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        weight = block.weight * np.isfinite(link.link(block.y))
    return _target_sums(replace(block, weight=weight))


def linked(link: Link, mean: float) -> float:
    """The score of a mean. It is not finite if the link cannot reach that mean."""
    with np.errstate(all="ignore"):
        return float(link.link(np.array([mean]))[0])


def _best_intercept(objective: Objective, centre: float) -> tuple[float, float]:
    """The best of three intercepts, and its loss, which is 0 if there is no offset.

    They take the mean, the least and the largest offset to the score `centre`.
    """
    total, offset_sum, extremes = objective.rows.sum_targets(_offset_sums)
    if not any(extremes):
        return centre, 0.0
    intercepts = centre - np.array([offset_sum / total, min(extremes), max(extremes)])
    values = objective.rows.sum_targets(partial(_losses, objective.loss, intercepts))
    best = np.nan_to_num(values, nan=np.inf).argmin()
    return intercepts[best], values[best]


def _offset_sums(block: Block) -> tuple[float, float, list[float]]:
    offset = np.zeros(1) if block.offset is None else block.offset
    total = 0.0 if block.offset is None else float(block.weight @ offset)
    return block.weight.sum(), total, [offset.min(), offset.max()]


def _losses(loss: Loss, intercepts: Array, block: Block) -> Array:
    assert block.offset is not None
    with np.errstate(all="ignore"):
        scores = (block.offset[:, None] + intercept for intercept in intercepts)
        return np.array([loss.evaluate(z, block.y, block.weight)[0] for z in scores])


def _fitted_starts(
    objective: Objective, family: Family, link: Link, mean: float
) -> Iterator[Array]:
    """Rough fits, in the order in which they are worth trying.

    The first are least squares on the link of y, with y drawn ever nearer to its mean.
    The others only try to bring every score within limits, which grow ever wider.
    """
    working = replace(objective, absolute_tol=0.0)
    theta = objective.clip(np.zeros(objective.size))
    for shrinkage in (0.5, 0.9, 1.0):
        rows = objective.rows.mapped(partial(_linked_target, link, mean, shrinkage))
        problem = replace(working, rows=rows, loss=SQUARED_ERROR)
        theta = _minimize_loosely(problem, theta, 5)
        yield theta
    lowest, highest = family.mean_range
    for margin in (1e-1, 1e-3, 1e-6):
        upper = 1 - margin * (1 - mean) if highest == 1 else mean / margin**2
        limits = sorted(linked(link, mu) for mu in (lowest + margin * mean, upper))
        problem = replace(working.at_strength(0), loss=_Outside(*limits))
        theta = _minimize_loosely(problem, theta, 30)
        yield theta


def _minimize_loosely(objective: Objective, start: Array, max_iter: int) -> Array:
    at_start = objective.at(start).value
    objective = replace(objective, absolute_tol=1e-20 * at_start)
    result = minimize(objective, start, Iterations(max_iter), "auto", tol=1e-4)
    return result.point.theta


def _linked_target(link: Link, mean: float, shrinkage: float, block: Block) -> Block:
    """The block with y drawn towards its mean, and then put on the scale of η.

    A target that the link cannot reach is replaced by the mean, with next to no weight.
    """
    eta = link.link((1 - shrinkage) * block.y + shrinkage * mean)
    is_reached = np.isfinite(eta)
    return replace(
        block,
        y=np.where(is_reached, eta, linked(link, mean)),
        weight=block.weight * np.where(is_reached, 1.0, 1e-6),
    )


@dataclass(frozen=True)
class _Outside(Loss):
    """Half the squared distance from η to an interval."""

    lower: float
    upper: float

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        distance = z - z.clip(self.lower, self.upper)
        return float(np.sum(distance**2) / 2), distance

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        is_outside = (z[:, 0] <= self.lower) | (z[:, 0] >= self.upper)
        return ScalarCurvature(is_outside + 1e-8)
