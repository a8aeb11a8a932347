"""Steps for a norm that is no sum over single weights, and the bound on their gap.

The weights that the norm leaves alone are eliminated from the quadratic model by a
Schur complement. A subclass minimises the rest, by a move d.

The model's gradient there, u = g + Hd, is that of a dual point. If the rows keep the
share κ of the curvature that H gives them, the smooth part lies above its value at θ
plus uᵀ(x − θ) − dᵀHd / 2κ. Also −uᵀx ≤ r P(x) for the largest KKT ratio r, and at the
optimum P is at most the objective f anywhere. Thus

    f(θ) − min f ≤ uᵀθ + P(θ) + dᵀHd / 2κ + max(r − 1, 0) f(θ)

The move takes up the rounding of g, so that only its square is left in the bound. H
may be that of an earlier θ, and so can serve several strengths of a path.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Objective, Point
from ..._model.penalty import NonSmooth
from ..certificate import LEAST_CURVATURE_KEPT, Gap, keeps_curvature
from .hessian_model import HessianModel
from .proximal import ProximalSteps
from .quadratic import RowQuadratic

_EARLIER_SHARE = 0.25  # This share of an earlier Hessian is relied on.
_SPARE = 0.1  # The model's gap may be this share of its gain, or of the allowed gap.


@dataclass(frozen=True)
class ReducedModel:
    """gᵀ(V − W) + ½ (V − W)ᵀH(V − W) + P(V), where W is `start`."""

    H: Array
    gradient: Array  # It has the shape of W.
    start: Array
    norm: NonSmooth
    ceiling: float  # P is at most this at the optimum.
    allowed: float  # The gap that ends the fit.

    def gradient_after(self, move: Array) -> Array:
        return self.gradient + (self.H @ move.ravel()).reshape(move.shape)

    def gap(self, V: Array, gradient: Array) -> float:
        """The bound by convexity alone, if that is the gradient at V."""
        excess = self.norm.violation(gradient).max(initial=1.0) - 1
        return float(np.vdot(gradient, V) + self.norm.value(V) + excess * self.ceiling)

    def is_enough(self, move: Array, gradient: Array) -> bool:
        """Whether a move, which leads to that gradient, is as good as a step needs."""
        V = self.start + move
        gain = self.norm.value(self.start) - self.norm.value(V)
        gain -= 0.5 * float(np.vdot(self.gradient + gradient, move))
        return self.gap(V, gradient) <= _SPARE * max(gain, self.allowed)


class NormSteps(ProximalSteps):
    has_exact_hessian = True
    finest_tol = 1e-13

    def __init__(self, objective: Objective, tol: float, keeps_hessian: bool = False):
        super().__init__(objective, tol)
        self.keeps_hessian = keeps_hessian
        self.hessian = HessianModel[RowQuadratic]()  # It is that of the loss alone.
        self.formed_at = np.zeros(0)  # The θ at which that Hessian was formed.

    @abstractmethod
    def minimize_reduced(self, model: ReducedModel) -> Array:
        """The move V − W."""

    def restated(self, model: ReducedModel) -> ReducedModel:
        """The model, to which a subclass may add a quadratic for better conditioning.

        That quadratic must never be negative, and must be zero at the optimum.
        """
        return model

    def restart(self, objective: Objective) -> None:
        if objective.loss is not self.objective.loss:
            self.hessian.form = None
        super().restart(objective)
        self.hessian.gain = np.inf

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        hessian, is_fresh = self.hessian, self._is_fresh(point)
        if hessian.form is not None and (is_fresh or self.keeps_hessian):
            end, gap = self._solve(hessian.form, point, allowed)
            is_quick = gap.size > allowed and hessian.is_quick(gap.size)
            if is_fresh or gap.is_bound or is_quick:
                hessian.gain = gap.size
                return end, gap
        hessian.form = None  # This frees its memory first.
        H = RowQuadratic.of(self.objective.without_penalty().hessian(point.theta))
        hessian.keep(H)
        self.formed_at = point.theta
        end, gap = self._solve(H, point, allowed)
        hessian.gain = gap.size
        return end, gap

    def observe(self, before: Point, after: Point, length: float) -> None:
        self.is_stuck = after is before and self._is_fresh(before)
        if not self.objective.loss.is_quadratic:
            self.hessian.outlasts(before, after, 0.0 if after is before else length)

    def _is_fresh(self, point: Point) -> bool:
        return self.objective.loss.is_quadratic or self.formed_at is point.theta

    def _solve(
        self, H: RowQuadratic, point: Point, allowed: float
    ) -> tuple[Array, Gap]:
        """θ⁺ by that Hessian, and the module's bound on the gap at `point`."""
        objective, norm = self.objective, self.objective.penalty.non_smooth
        assert norm is not None
        n_outputs, g = objective.layout.n_outputs, point.gradient
        is_in_norm = np.zeros(objective.shape, dtype=bool)
        is_in_norm[:-1].T[:] = norm.is_penalised
        is_free = objective.layout.free_entries(H.matrix.diagonal()[-n_outputs:])
        is_free[objective.ridge > 0] = True  # A ridge leaves no shift to hold still.
        inside = np.flatnonzero(is_in_norm)
        outside = np.flatnonzero(is_free & ~is_in_norm)
        ridge = objective.ridge.repeat(n_outputs)

        # For a move d of the weights inside, the best move outside is `own − follow d`.
        coupling = H.matrix[outside][:, inside]
        own, follow = np.zeros(0), coupling
        if len(outside):
            solve = H.factorize(outside, ridge[outside]).solve
            own = -solve(g[outside])
            follow = (
                np.array([solve(each) for each in coupling.T]).reshape(-1, len(own)).T
            )
        model = ReducedModel(
            H.block(inside, ridge[inside]) - coupling.T @ follow,
            (g[inside] + own @ coupling).reshape(-1, n_outputs),
            point.theta[inside].reshape(-1, n_outputs),
            norm.on_columns(np.flatnonzero(is_in_norm[:, 0])),
            point.value,
            allowed,
        )
        model = self.restated(model)
        move = self.minimize_reduced(model) if len(inside) else model.start
        end = point.theta.copy()
        end[inside] += move.ravel()
        end[outside] += own - follow @ move.ravel()

        u = model.gradient_after(move)
        curvature = abs(np.vdot(u - model.gradient, move)) + abs(g[outside] @ own)
        is_exact = objective.loss.is_quadratic
        share = 1.0 if self._is_fresh(point) else _EARLIER_SHARE
        kept = 1.0 if is_exact else LEAST_CURVATURE_KEPT * share
        size = model.gap(model.start, u) + float(curvature) / (2 * kept)
        thetas = (
            (point.theta, end) if share == 1 else (self.formed_at, point.theta, end)
        )
        is_bound = size <= allowed and (
            is_exact or keeps_curvature(objective, *thetas, share=share)
        )
        return end, Gap(size, is_bound)
