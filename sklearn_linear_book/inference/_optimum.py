"""The optimum on the reduced design: what is aliased, separated or well defined."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import qr

from .._data.arrays import Array, ArrayOrCSR
from .._linalg.refined_cholesky import RefinedCholesky
from .._model.hessian import InverseHessian
from .._model.objective import Objective, Point
from .._solver.inner.quasi_newton import QuasiNewtonSteps
from .._solver.newton import Iterations, newton
from .._solver.separation.budget import Budget
from .._solver.separation.pairs import separated_pairs, support
from .._solver.separation.search import Separation, find_separation
from ._models import Model, constant_rows

# A table is worth a longer search for separation than a fit is: a minute or two.
_SEPARATION_WORK = 1e12


class _RestrictedSteps(QuasiNewtonSteps):
    """Steps that move only `free`, and leave `held`·θ, if given, where it is."""

    def __init__(
        self, objective: Objective, tol: float, free: Array, held: Array | None
    ):
        super().__init__(objective, tol)
        self.free, self.held = free, held

    def is_all_but_optimal(self, point: Point) -> bool:
        """Never stop early, since no later step would check a stale H's verdict."""
        return False

    def renew(self, theta: Array) -> None:
        """H⁻¹ from all rows, since a sample may miss a direction of low curvature."""
        factor, _ = self.objective.hessian(theta).factorize(self.free)
        self.hessian.pairs.clear()
        self.can_improve = self.hessian.share < 1
        root = on_all_coordinates(factor.whitening(), self.free)
        self.hessian.keep(self.restricted(root))

    def restricted(self, root: Array) -> InverseHessian:
        """H⁻¹ on the directions that keep `held`·θ, from R with RRᵀ = H⁻¹.

        It stays in factors. In their product, a direction of low curvature would drown
        the others in rounding.
        """
        if self.held is not None and (across := np.atleast_2d(self.held) @ root).any():
            axes = qr(across.T, mode="economic")[0]
            root = root - (root @ axes) @ axes.T
        return InverseHessian(lambda gradient: root @ (gradient @ root))


def restricted_minimum(
    objective: Objective,
    start: Array,
    tol: float,
    free: Array,
    held: Array | None = None,
    first_root: Array | None = None,
) -> Point:
    """The minimum over the `free` coordinates, with `held`·θ as it is at the start.

    `held` is a vector, or has independent rows.
    `first_root` is R with RRᵀ = H⁻¹ near the start, if the caller has it.
    """
    point = objective.at(start)
    if not np.isfinite(point.value):
        return point
    steps = _RestrictedSteps(objective, tol, free, held)
    if first_root is not None:
        steps.hessian.keep(steps.restricted(first_root))
    return newton(point, steps, Iterations(200))[0]


def on_all_coordinates(directions: Array, free: Array) -> Array:
    """Directions in the free coordinates, with rows of zeros for the others."""
    padded = np.zeros((free.size, directions.shape[1]))
    padded[free.ravel()] = directions
    return padded


@dataclass(frozen=True)
class Optimum:
    """The exact optimum, with the directions that the data leave undetermined."""

    point: Point
    free: Array  # A mask of the coordinates of θ that the data determine.
    is_aliased: Array  # A mask of the rows of β whose columns the others span.
    design: RefinedCholesky  # The factors of X̂ᵀSX̂, or of XᵀSX without an intercept.
    aliased_directions: Array  # Along its columns, no training row's score changes.
    open_directions: Array  # Along its columns, θ is infinite or undetermined.
    score_rounding: float  # How far the rounding of X moves the scores, in H's norm.

    @property
    def n_parameters(self) -> int:
        return int(self.free.sum()) + self.open_directions.shape[1]


def moves_along(functions: ArrayOrCSR, directions: Array) -> Array:
    """Which linear functions, a row each, change along some of the directions."""
    moved = np.abs(functions @ directions).sum(axis=1)
    return moved > 1e-7 * (abs(functions) @ np.abs(directions)).sum(axis=1)


def require_optimum(
    model: Model, fitted: Point, least: float, optimum: Optimum | None = None
) -> None:
    """Refuse a fit unless its value is within its tolerance of `least`.

    `least` is the value after further steps. If it is clearly higher than the fit's,
    then leaving out the aliased columns has done harm.
    """
    gain, rounding = fitted.value - least, optimum.score_rounding if optimum else 0.0
    allowed = 100 * (model.tol * abs(fitted.value) + model.objective.absolute_tol)
    # This is what ½‖r‖² gains when the residuals r move by the scores' rounding.
    allowed += rounding * (rounding + np.sqrt(2 * abs(fitted.value)))
    is_improved = not gain <= allowed
    if is_improved and not (optimum and _is_rank_in_doubt(model, optimum)):
        raise ValueError(
            "The model is not at its optimum on these data. Pass the X, y, "
            "sample_weight and offset that were passed to fit, and check converged_. "
            "A step that treats training rows specially, as TargetEncoder does, has "
            "this effect too: fit it on other rows, and wrap it in FrozenEstimator."
        )
    if is_improved or -gain > allowed + 1e-6 * abs(fitted.value):
        raise ValueError(
            "The fit rests on columns too nearly collinear for errors to be computed. "
            "Centre a column before taking its powers, or replace one of two near "
            "copies by their difference."
        )


def _is_rank_in_doubt(model: Model, optimum: Optimum) -> bool:
    """Whether least squares left out a direction, near float32's rounding, as null.

    It finds the rank by an SVD and a table by Cholesky's method, and so close to the
    limit the two can differ. The gain along that direction is no sign of other data.
    """
    design, rank = optimum.design, getattr(model.steps[-1], "rank_", None)
    if rank is None or rank + len(model.constants) >= len(design.pivots):
        return False
    # With columns of unit length, this norm is one over the least singular value.
    return bool(np.linalg.norm(design.whitening() * design.scale[:, None], 2) > 1e4)


def reduce_and_polish(
    objective: Objective, fitted: Point, tol: float, may_separate: bool, last: list[int]
) -> Optimum:
    """Hold the aliased and separated coordinates, and solve exactly for the others.

    Where there is a choice, the columns in `last` are those that count as aliased.
    """
    separation = None
    if may_separate and objective.loss.can_separate:
        budget = Budget.of(objective, _SEPARATION_WORK)
        separation = find_separation(objective, fitted, tol, budget, is_exhaustive=True)
    width, n_outputs = objective.shape
    beta = fitted.theta.reshape(objective.shape)
    if separation is not None:
        # So far along the direction, the separated pairs no longer count.
        beta = beta + 60 * separation.direction

    # Separating columns go first: as the reference, one would make its peers infinite.
    first = constant_rows(objective.layout)
    first += [] if separation is None else sorted(separation.columns)
    others = np.setdiff1d(np.arange(width - 1), last).tolist()
    order = np.array(list(dict.fromkeys([*first, *others, *last])))
    design, is_in_model = objective.design().factorize()
    aliased = design.dependent_columns(order)
    is_aliased = ~is_in_model[:, 0]
    is_aliased[aliased] = True
    idle, exact_idle = _aliased_directions(design, aliased)
    beta = beta - on_all_coordinates(idle, is_in_model) @ beta[aliased]
    beta[aliased] = 0.0

    free = np.repeat(~is_aliased[:, None], n_outputs, axis=1)
    if objective.layout.has_shift:  # Only differences of scores count.
        free[:, 0] = False
    free, directions = free.ravel(), np.zeros((objective.size, 0))
    if separation is not None:
        free, directions = _hold_open_directions(objective, separation, free)
    theta = beta.ravel()
    factor, _ = objective.hessian(theta).factorize(free)
    root = on_all_coordinates(factor.whitening(), free)
    # Only the design still has the aliased columns, which can reveal float32 rounding.
    of_columns = np.zeros(width)
    of_columns[is_in_model[:, 0]] = design.rounding
    rounding = np.maximum(factor.rounding, of_columns.repeat(n_outputs)[free])
    return Optimum(
        restricted_minimum(objective, theta, 1e-18, free, first_root=root),
        free,
        is_aliased,
        design,
        on_all_coordinates(exact_idle, is_in_model),
        directions,
        float(np.linalg.norm(rounding * factor.scale * theta[free])),
    )


def _aliased_directions(design: RefinedCholesky, aliased: Array) -> tuple[Array, Array]:
    """For each aliased column, the direction that trades it for the kept columns.

    It is given twice: as computed, and with exact zeros where an entry is mere noise.
    """
    null = design.orthonormal_null()
    idle = np.linalg.solve(null[aliased].T, null.T).T
    noise = np.outer(design.null_uncertainty(), np.linalg.norm(idle, axis=0))
    is_involved = np.abs(idle) > noise
    is_involved[aliased] = np.eye(len(aliased), dtype=bool)
    idle *= design.scale[aliased] / design.scale[:, None]
    return idle, idle * is_involved


def _hold_open_directions(
    objective: Objective, separation: Separation, free: Array
) -> tuple[Array, Array]:
    """Find what the remaining pairs leave open, and hold one coordinate for each."""
    left_out = partial(separated_pairs, objective.loss, separation.direction)
    factor, _ = support(objective, objective.rows, left_out).factorize(free)
    null = factor.orthonormal_null()
    null[np.linalg.norm(null, axis=1) < factor.null_uncertainty()] = 0.0
    directions = on_all_coordinates(null / factor.scale[:, None], free)
    held = qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
    free = free.copy()
    free[np.flatnonzero(free)[held]] = False
    return free, directions
