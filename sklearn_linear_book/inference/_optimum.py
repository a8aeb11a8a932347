"""The optimum on the reduced design: what is aliased, separated or well defined."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import eigh, qr

from .._data.matrix import Array, Matrix
from .._glm.accelerate.quasi_newton import QuasiNewtonSteps
from .._glm.hessian import InverseHessian
from .._glm.newton import Iterations, newton
from .._glm.objective import Objective, Point
from .._glm.separation.cone import Deadline
from .._glm.separation.pairs import can_separate, separated_pairs, support
from .._glm.separation.search import Separation, find_separation
from .._linalg.cholesky import Cholesky, equilibrate, independent_columns
from ._models import Model

_SEPARATION_SECONDS = 60.0


class _RestrictedSteps(QuasiNewtonSteps):
    """Steps that move only `free`, and leave `held`·θ, if given, where it is."""

    def __init__(
        self, objective: Objective, tol: float, free: Array, held: Array | None
    ):
        super().__init__(objective, tol)
        self.free, self.held = free, held

    def new_inverse(self, theta: Array) -> InverseHessian:
        """On all rows, since an interval may lie along a thin direction."""
        hessian = self.objective.hessian(theta).of_loss().reshape(len(theta), -1)
        return self.restricted(free_inverse(hessian, self.free))

    def restricted(self, inverse: Array) -> InverseHessian:
        if self.held is not None:
            along = inverse @ self.held
            inverse = inverse - np.outer(along, along) / (self.held @ along)
        return InverseHessian(inverse.__matmul__)


def restricted_minimum(
    objective: Objective,
    start: Array,
    tol: float,
    free: Array,
    held: Array | None = None,
    first_inverse: Array | None = None,
) -> Point:
    point = objective.at(start)
    if not np.isfinite(point.value):
        return point
    steps = _RestrictedSteps(objective, tol, free, held)
    if first_inverse is not None:
        steps.inverse = steps.restricted(first_inverse)
    return newton(point, steps, Iterations(200))[0]


def free_inverse(hessian: Array, free: Array) -> Array:
    """The inverse over the free coordinates, and zero for the others."""
    inverse, part = np.zeros_like(hessian), np.ix_(free, free)
    if free.any():
        inverse[part] = Cholesky.of(hessian[part]).inverse()
    return inverse


@dataclass(frozen=True)
class Optimum:
    point: Point
    free: Array  # the coordinates of θ that the data determine
    is_aliased: Array  # by row of β
    gram: Array  # X̂ᵀSX̂
    aliased_directions: Array  # columns along which no training row's score changes
    open_directions: Array  # columns along which θ is infinite or undetermined

    @property
    def n_parameters(self) -> int:
        return int(self.free.sum()) + self.open_directions.shape[1]


def moves_along(functions: Matrix, directions: Array) -> Array:
    """Which linear functions, a row each, change along some of the directions."""
    moved = np.abs(functions @ directions).sum(axis=1)
    return moved > 1e-7 * (abs(functions) @ np.abs(directions)).sum(axis=1)


def require_optimum(model: Model, fitted: Point, gain: float) -> None:
    allowed = 100 * (model.tol * abs(fitted.value) + model.objective.resolution)
    if not gain <= allowed:
        raise ValueError(
            "The model is not at its optimum on these data. Pass the X, y, "
            "sample_weight and offset that were passed to fit, and check converged_. "
            "A step that treats training rows specially, as TargetEncoder does, has "
            "this effect too: pass the last step with the output of fit_transform."
        )
    if -gain > allowed + 1e-6 * abs(fitted.value):
        raise ValueError(
            "The fit rests on columns too nearly collinear for errors to be computed. "
            "Centre a column before taking its powers, or replace one of two near "
            "copies by their difference."
        )


def reduce_and_polish(
    objective: Objective, fitted: Point, tol: float, may_separate: bool
) -> Optimum:
    separation = None
    if may_separate and can_separate(objective.loss):
        deadline = Deadline.after(_SEPARATION_SECONDS)
        separation = find_separation(objective, fitted, tol, deadline, True)
    width, n_outputs = objective.shape
    beta = fitted.theta.reshape(objective.shape)
    if separation is not None:  # go to the limit, where separated pairs do not count
        beta = beta + 60 * separation.direction

    # Separating columns go first: as the reference, one would make its peers infinite.
    first = [width - 1] * objective.fit_intercept
    first += [] if separation is None else sorted(separation.columns)
    order = np.array(list(dict.fromkeys([*first, *range(width - 1)])))
    gram = objective.design().of_loss()[:, 0, :, 0]
    is_kept = np.isin(np.arange(width), independent_columns(gram, order))
    spanned = free_inverse(gram, is_kept) @ gram[:, ~is_kept]
    beta = beta * is_kept[:, None] + spanned @ beta[~is_kept]
    length = np.sqrt(np.diagonal(gram))
    spanned[np.abs(spanned) * length[:, None] < 1e-7 * length[~is_kept]] = 0.0
    idle = np.eye(width)[:, ~is_kept] - spanned
    idle = idle if objective.fit_intercept else idle[:, :-1]

    free = np.repeat(is_kept[:, None], n_outputs, axis=1)
    free[:, 0] &= n_outputs == 1  # only differences of scores count
    free, directions = free.ravel(), np.zeros((objective.size, 0))
    if separation is not None:
        free, directions = _hold_open_directions(objective, separation, free)
    polished = restricted_minimum(objective, beta.ravel(), 1e-18, free)
    return Optimum(polished, free, ~is_kept, gram, idle, directions)


def _hold_open_directions(
    objective: Objective, separation: Separation, free: Array
) -> tuple[Array, Array]:
    """Find what the remaining pairs leave open, and hold one coordinate for each."""
    left_out = partial(separated_pairs, objective.loss, separation.direction)
    gram = support(objective, objective.rows, left_out).of_loss()
    gram = gram.reshape(objective.size, -1)
    scaled, scale = equilibrate(gram[np.ix_(free, free)])
    values, axes = eigh(scaled)
    null = axes[:, values < 1e-11]
    null[np.linalg.norm(null, axis=1) < 1e-7] = 0.0
    directions = np.zeros((objective.size, null.shape[1]))
    directions[free] = null / scale[:, None]
    held = qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
    free = free.copy()
    free[np.flatnonzero(free)[held]] = False
    return free, directions
