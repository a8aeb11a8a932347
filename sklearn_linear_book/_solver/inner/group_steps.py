"""The minimum of a quadratic plus a group lasso, by Newton's method on its ridges.

λ‖v‖ is the least of ‖v‖² / 2t + λ²t / 2 over t ≥ 0. For given t, one for each group,
the model is thus a ridge regression, in which a group with t = 0 is exactly zero. Its
minimum F(t) is convex and smooth, also at those zeros. With u for the gradient of the
quadratic there, and T for the diagonal matrix of each weight's t,

    ∂F / ∂t_g = (λ_g² − ‖u_g‖²) / 2        ∂²F / ∂t_g ∂t_h = u_gᵀ(H⁻¹ + T)⁻¹u_h

Unlike descent by blocks or by gradients, this is as quick on columns of any size and
correlation. The ridges also mend a singular H, which the levels of every factor cause.

References
----------
* Bach, F., Jenatton, R., Mairal, J. and Obozinski, G. (2012). Optimization with
  sparsity-inducing penalties. Foundations and Trends in Machine Learning 4, 1–106.
  Section 5.
* Moré, J. J. and Sorensen, D. C. (1983). Computing a trust region step. SIAM Journal on
  Scientific and Statistical Computing 4, 553–572.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs

from ..._data.arrays import Array
from ..._model.group_lasso import GroupLasso
from ..._model.terms import Terms
from .active_set import ActiveSet
from .norm_steps import NormSteps, ReducedModel
from .quadratic import Quadratic

_MAX_ITERATIONS = 100  # One step's search is cut off here, and the next step goes on.
_MAX_HALVINGS = 30
_DAMPING = 1e-11  # Equal columns in two groups make the Hessian of F singular.


class GroupSteps(NormSteps):
    def restated(self, model: ReducedModel) -> ReducedModel:
        """At the optimum, a column's weights in a softmax sum to zero.

        Only the penalty holds that sum, and the rounding of a large column's curvature
        can drown it. So the sum gets that column's own curvature.
        """
        if not self.objective.layout.has_shift:
            return model
        shape = n_columns, n_outputs = model.start.shape
        size = np.abs(model.H.diagonal()).reshape(shape).mean(axis=1) / n_outputs
        H, each = model.H.reshape(*shape, *shape), np.arange(n_columns)
        H[each, :, each, :] += size[:, None, None]
        gradient = model.gradient + (size * model.start.sum(axis=1))[:, None]
        return replace(model, H=H.reshape(model.H.shape), gradient=gradient)

    def minimize_reduced(self, model: ReducedModel) -> Array:
        ridges = _Ridges(model)
        fit = ridges.fit(ridges.first_t)
        for _ in range(_MAX_ITERATIONS):
            if model.is_enough(fit.move, fit.gradient):
                break
            if (better := ridges.improved(fit)) is None:
                break
            fit = better
        return fit.move


@dataclass(frozen=True)
class _RidgeFit:
    """The minimum of the ridge regression for one t."""

    t: Array
    active: Array  # The entries of W whose t is above zero.
    ridge: Array  # The ridge of each active entry.
    factor: Array  # The Cholesky factor of the active block of H, plus that ridge.
    move: Array
    gradient: Array  # u
    lengths: Array  # ‖u_g‖
    value: float  # F(t)
    rounding: float  # The rounding error of F(t).


class _Ridges:
    """F(t) for one model, with Newton's steps in t."""

    def __init__(self, model: ReducedModel):
        assert isinstance(model.norm, GroupLasso)
        self.model, self.norm, n_outputs = model, model.norm, model.start.shape[1]
        self.group = self.norm.group.repeat(n_outputs)
        self.scale = self.norm.scale.repeat(n_outputs)
        self.can_move = np.isfinite(self.norm.strength)
        self.strength = np.where(self.can_move, self.norm.strength, 1.0)
        lengths = self.norm.lengths(model.start * self.norm.scale[:, None])
        self.first_t = lengths / self.strength

    def fit(self, t: Array) -> _RidgeFit:
        """The ridge regression, solved for the move since the weights lose digits."""
        model, start = self.model, self.model.start.ravel()
        active = np.flatnonzero(t[self.group])
        ridge = self.scale[active] ** 2 / t[self.group[active]]
        move = np.where(t[self.norm.group, None] > 0, 0.0, -model.start)
        slope = model.gradient_after(move).ravel()[active]
        factor = _factorize(model.H.take(active, 0).take(active, 1), ridge)
        move.flat[active] = -_solve(factor, slope + ridge * start[active])
        of_t = ridge @ (start + move.ravel())[active] ** 2 + self.strength**2 @ t
        gradient = model.gradient_after(move)
        value = 0.5 * float(np.vdot(model.gradient + gradient, move) + of_t)
        lengths = self.norm.lengths(gradient / self.norm.scale[:, None])
        rounding = 1e-14 * (abs(value) + of_t)
        return _RidgeFit(
            t, active, ridge, factor, move, gradient, lengths, value, rounding
        )

    def improved(self, fit: _RidgeFit) -> _RidgeFit | None:
        """The fit after a step in t; None if rounding leaves nothing to gain."""
        slope = 0.5 * (self.strength - fit.lengths) * (self.strength + fit.lengths)
        step = self._step(fit, slope)
        fall = -float(slope @ step)
        if not fall > 0:
            return None
        for n_halvings in range(_MAX_HALVINGS):
            length = 0.5**n_halvings
            trial = self.fit(np.maximum(fit.t + length * step, 0.0))
            if length * fall <= fit.rounding:  # Only the slopes still show progress.
                return trial if self._error(trial) < self._error(fit) else None
            # The slope is no measure for the fall, which from afar is much smaller.
            if trial.value < fit.value - fit.rounding:
                return trial
            if self._error(trial) < 0.1 * self._error(fit) < 1e-4:
                return trial  # So near the minimum, the value may be the noisier.
        return None

    def _error(self, fit: _RidgeFit) -> float:
        """The largest violation of a group's KKT condition, as a share of its λ."""
        excess = (fit.lengths / self.strength - 1) * self.can_move
        return float(np.where(fit.t > 0, np.abs(excess), excess).max(initial=0.0))

    def _step(self, fit: _RidgeFit, slope: Array) -> Array:
        """Newton's step in t, within t ≥ 0.

        1 / ‖u_g‖ is nearly linear in t_g. So each group's curvature is rescaled to give
        Newton's step for that, which gets there at once from any distance.
        """
        step = np.where(fit.lengths == 0, -fit.t, 0.0)
        is_open = self.can_move & (fit.lengths > 0) & ((fit.t > 0) | (slope < 0))
        groups, entries = np.flatnonzero(is_open), np.flatnonzero(is_open[self.group])
        strength, lengths = self.strength[groups], fit.lengths[groups]
        place = np.searchsorted(groups, self.group[entries])
        stretch = np.sqrt(0.5 * strength * (strength + lengths)) / lengths
        u = (fit.gradient.ravel() / self.scale**2)[entries] * stretch[place]
        U = sparse.csr_array((u, (place, entries)), (len(groups), len(self.group)))
        # Each row of (H⁻¹ + T)⁻¹Uᵀ is taken in the form in which it cancels least.
        H, HU = self.model.H, (U @ self.model.H).T
        solved = _solve(fit.factor, HU[fit.active])
        joining = entries[fit.t[self.group[entries]] == 0]
        lost = _DAMPING * np.abs((U @ HU).diagonal()) * (fit.t[groups] == 0)
        HU[joining] -= H.take(joining, 0).take(fit.active, 1) @ solved
        HU[fit.active] = fit.ridge[:, None] * solved
        K = U @ HU
        size = np.sqrt(np.abs(K.diagonal()) + lost)
        size[size == 0] = 1.0
        K = ((K + K.T) / (2 * np.outer(size, size))).clip(-1, 1)
        np.fill_diagonal(K, 1 + _DAMPING)
        lowest, slope = -fit.t[groups] * size, slope[groups] / size
        change = -_solve(_factorize(K, 0 * size), slope)
        if (change < lowest).any():
            zero = np.zeros(len(groups))
            within = Terms(zero, zero, lowest, zero + np.inf)
            change = ActiveSet(Quadratic(K), zero, slope, within).solve(0.0).x
        step[groups] = np.where(change > lowest, change / size, -fit.t[groups])
        return step


def _factorize(square: Array, ridge: Array) -> Array:
    """The Cholesky factor after the ridge is added in place, and more if that fails.

    A Schur complement can be mere rounding, and so be far from definite. `Cholesky`
    would raise an error on it, whereas here any factor will do to steer by.
    """
    diagonal, jitter = np.abs(square.diagonal()) + ridge, 0.0
    while len(square):
        np.fill_diagonal(square, (1 + jitter) * diagonal)
        factor, failed = dpotrf(square.T, clean=False)
        if not failed or jitter > 1e30:
            return factor
        jitter = max(10 * jitter, 1e-15)
    return square


def _solve(factor: Array, right: Array) -> Array:
    return dpotrs(factor, right)[0] if right.size else right
