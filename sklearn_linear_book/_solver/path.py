"""A problem solved at each of several strengths of its penalty."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._model.hessian import InverseHessian
from .._model.objective import Objective, Point
from .barrier import edge_weight
from .minimize import WarmStart
from .solve import Problem, Result, Settings, solve
from .strengths import null_model
from .working_set import Memory

_QUADRATIC = 1e-3  # of the objective: over a smaller fall, H is all but constant
_KEPT_ENTRIES = 2**23  # of all the neighbours' Hessians: 64 MB


def solve_path(
    problem: Problem,
    strengths: Iterable[float],
    settings: Settings,
    neighbours: "Neighbours | None" = None,
) -> Iterator[Result]:
    """The problem's own penalty has the strength 1. Each fit starts from the last."""
    objective, memory, start = problem.objective, Memory(), None
    if objective.penalty.is_ridge and not edge_weight(objective):
        yield from _ridge_path(problem, strengths, settings, neighbours)
        return
    if objective.penalty.l1 and (null := null_model(problem)) is not None:
        start = null.ravel()  # so that the first weights stay exactly zero
    for strength in strengths:
        result = solve(at_strength(problem, strength), start, settings, memory=memory)
        start = result.theta
        yield result


def at_strength(problem: Problem, strength: float) -> Problem:
    penalty = problem.objective.penalty.times(strength)
    return replace(problem, objective=replace(problem.objective, penalty=penalty))


class Neighbours(dict[float, tuple[Array, Array, InverseHessian | None]]):
    """By strength: weights, intercepts and H⁻¹ from rows much like these."""

    def optimum(self, objective: Objective) -> tuple[Array, Any] | None:
        coef, intercept, inverse = self.get(objective.penalty.ridge, (None,) * 3)
        if coef is None or (coef.shape[1] + 1, len(coef)) != objective.shape:
            return None
        return objective.pack(coef, np.asarray(intercept)), inverse

    def add(self, objective: Objective, end: WarmStart) -> None:
        has_room = (len(self) + 1) * objective.size**2 <= _KEPT_ENTRIES
        inverse = end.inverse if has_room else None
        self[objective.penalty.ridge] = (*objective.unpack(end.point.theta), inverse)


def _ridge_path(
    problem: Problem,
    strengths: Iterable[float],
    settings: Settings,
    neighbours: Neighbours | None,
) -> Iterator[Result]:
    """This path runs beside a neighbour's, at a distance that changes slowly."""
    end, ridge, distance = None, 0.0, np.zeros(problem.objective.size)
    for scaled in map(partial(at_strength, problem), strengths):
        objective, start = scaled.objective, None
        more = objective.penalty.l2 - ridge
        if end is not None:
            start = replace(end, point=_with_more_ridge(objective, end.point, more))
        near = neighbours.optimum(objective) if neighbours else None
        if near and not (start and start.is_all_but_optimal(settings.tol)):
            theta, inverse = near
            if inverse:  # a weaker ridge lets the paths drift apart
                distance -= more * inverse.solve(_weights(objective, distance))
            with np.errstate(all="ignore"):
                guess = objective.at(theta + distance)
            # Behind a selector, the neighbour's columns may be other ones.
            if guess.value < (start.point.value if start else np.inf):
                start = WarmStart(guess, inverse)
        result = solve(scaled, start, settings)
        end, ridge = result.end, objective.penalty.l2
        if near and start:
            is_close = start.point.value <= (1 + _QUADRATIC) * result.value
            distance = (result.theta - near[0]) * is_close
        if neighbours is not None and end is not None:
            neighbours.add(objective, end)
        yield result


def _with_more_ridge(objective: Objective, point: Point, more: float) -> Point:
    w = _weights(objective, point.theta)
    value = point.value + 0.5 * more * float(w @ w)
    return Point(point.theta, value, point.gradient + more * w)


def _weights(objective: Objective, theta: Array) -> Array:
    """θ with its intercepts, which come last, at zero."""
    return np.where(np.arange(len(theta)) < len(theta) - objective.shape[1], theta, 0.0)
