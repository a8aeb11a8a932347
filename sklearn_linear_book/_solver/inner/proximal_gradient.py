"""Steps for any norm as the penalty, which is known only by its `prox` and `violation`.

The weights that the norm leaves alone are eliminated from the quadratic model by a
Schur complement. Accelerated proximal gradient descent then minimises the rest.

Convexity bounds the gap. The smooth part lies above its tangent, and −gᵀz ≤ r P(z) for
the largest KKT ratio r. At the optimum, P is at most the objective f anywhere. Thus

    f(x) − min f ≤ gᵀx + P(x) + max(r − 1, 0) f(x)

References
----------
* Beck, A. and Teboulle, M. (2009). A fast iterative shrinkage-thresholding algorithm
  for linear inverse problems. SIAM Journal on Imaging Sciences 2, 183–202.
* O'Donoghue, B. and Candès, E. (2015). Adaptive restart for accelerated gradient
  schemes. Foundations of Computational Mathematics 15, 715–732.
"""

import numpy as np
from scipy.linalg import eigvalsh

from ..._data.arrays import Array
from ..._model.objective import Objective, Point
from ..._model.penalty import NonSmooth
from ..._runtime.limits import require_side
from ..certificate import Gap, keeps_curvature
from .proximal import ProximalSteps

_MAX_ITERATIONS = 5000  # One step's descent is cut off here, and the next step goes on.
_CHECK_EVERY = 10  # The model's gap is computed once in so many iterations.
_REDUCTION = 1e-3  # A step cuts the model's gap to this share.


class ProximalGradientSteps(ProximalSteps):
    has_exact_hessian = True
    finest_tol = 1e-10  # The bound is linear in the gradient's rounding.

    def __init__(self, objective: Objective, tol: float):
        require_side(objective.size, "The Hessian", "Select fewer columns.")
        super().__init__(objective, tol)

    def minimize_model(self, point: Point, allowed: float) -> tuple[Array, Gap]:
        objective, norm = self.objective, self.objective.penalty.non_smooth
        assert norm is not None
        is_in_norm = np.zeros(objective.shape, dtype=bool)
        is_in_norm[:-1].T[:] = norm.is_penalised
        inside, outside = is_in_norm.ravel(), ~is_in_norm.ravel()
        H = objective.hessian(point.theta).of_loss().reshape(objective.size, -1)
        H = H + np.diag(objective.ridge.repeat(objective.layout.n_outputs))

        # For a move d of the weights inside, the best move outside is `own − follow d`.
        rest = np.flatnonzero(~is_in_norm[:-1, 0])
        own, follow = np.zeros(outside.sum()), np.zeros((outside.sum(), inside.sum()))
        if len(rest) or objective.layout.fit_intercept:
            solve = objective.hessian_block(point.theta, rest).inverse().solve
            own = -solve(point.gradient[outside])
            for j, coupling in enumerate(H[np.ix_(inside, outside)]):
                follow[:, j] = solve(coupling)
        coupling = H[np.ix_(inside, outside)]
        model = _ReducedModel(
            H[np.ix_(inside, inside)] - coupling @ follow,
            point.gradient[inside] + coupling @ own,
            point.theta[inside].reshape(-1, objective.layout.n_outputs),
            norm.on_columns(np.flatnonzero(is_in_norm[:, 0])),
        )

        end = point.theta.copy()
        end[outside] += own
        size = model.gap(model.start, point.value)
        gap = Gap(size - 0.5 * float(point.gradient[outside] @ own))
        if gap.size <= allowed:
            gap = Gap(gap.size, keeps_curvature(objective, point.theta, end))
        end[inside] = model.minimize(
            point.value, max(_REDUCTION * size, 0.01 * allowed)
        )
        end[outside] -= follow @ (end - point.theta)[inside]
        return end, gap

    def observe(self, before: Point, after: Point, length: float) -> None:
        self.is_stuck = length == 0


class _ReducedModel:
    """gᵀ(V − W) + ½ (V − W)ᵀH(V − W) + P(V), where W is `start`."""

    def __init__(self, H: Array, gradient: Array, start: Array, norm: NonSmooth):
        self.H, self.gradient, self.start, self.norm = H, gradient, start, norm

    def gradient_at(self, V: Array) -> Array:
        return (self.gradient + self.H @ (V - self.start).ravel()).reshape(V.shape)

    def gap(self, V: Array, objective_value: float) -> float:
        gradient = self.gradient_at(V)
        excess = self.norm.violation(gradient).max(initial=1.0) - 1
        return float(
            np.vdot(gradient, V) + self.norm.value(V) + excess * objective_value
        )

    def minimize(self, objective_value: float, enough: float) -> Array:
        """A flat V whose gap is at most `enough`, if the iterations suffice."""
        step = 1 / (eigvalsh(self.H).max(initial=0.0) or 1.0)
        V, ahead, n_since_restart = self.start, self.start, 0
        for n_done in range(1, _MAX_ITERATIONS + 1):
            last, V = V, self.norm.prox(ahead - step * self.gradient_at(ahead), step)
            if n_done % _CHECK_EVERY == 0 and self.gap(V, objective_value) <= enough:
                break
            # The momentum starts anew whenever it leads uphill.
            n_since_restart = (
                0 if np.vdot(ahead - V, V - last) > 0 else n_since_restart + 1
            )
            ahead = V + n_since_restart / (n_since_restart + 3) * (V - last)
        return V.ravel()
