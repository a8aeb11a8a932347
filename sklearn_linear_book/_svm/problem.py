"""The Crammer-Singer problem, and the duality gap that judges every solver.

    primal   min  ½ Σ_k ‖w_k‖² + Σ_i c_i max_k (Δ[y_i, k] + f_k(x_i) − f_{y_i}(x_i))
    dual     max  Σ_i c_i p_i·Δ[y_i] − ½ Σ_ij κ(x_i, x_j) r_i·r_j

Here c_i = C s_i, each p_i is on the simplex, and r_i = c_i (e_{y_i} − p_i). With an
intercept, Σ_i r_i = 0. Solvers hold q_i = p_i − e_{y_i}, which keeps its digits when
the multipliers are far smaller than one.

References
----------
* Crammer, K. and Singer, Y. (2001). On the algorithmic implementation of multiclass
  kernel-based vector machines. Journal of Machine Learning Research 2, 265–292.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.shards import OneShard, Shards
from .._native.circulation import lower_to_circulation
from .._native.hinge import class_flow, feasible_dual, hinge_loss
from .kernels import KernelMatrix

_LAST_DIGITS = 1e-14  # The gap may be that of an X which differs by this share.


@dataclass(frozen=True)
class Solution:
    W: Array | None  # (n_features, n_classes); None with a kernel, where Q is the model
    intercept: Array
    Q: Array
    objective: float = np.inf
    gap: float = np.inf
    is_estimate: bool = False  # No certificate has confirmed these two figures.


@dataclass(frozen=True)
class SVMProblem:
    X: Any  # a matrix of features, or a KernelMatrix
    y: Array
    c: Array
    cost: Array  # Δ
    fit_intercept: bool

    @property
    def n_classes(self) -> int:
        return len(self.cost)

    @property
    def is_linear(self) -> bool:
        return not isinstance(self.X, KernelMatrix)

    @property
    def n_explicit(self) -> int:
        """The most columns that `Explicit` can have."""
        n_rows = len(self.y)
        return n_rows if isinstance(self.X, KernelMatrix) else min(self.X.shape)

    @cached_property
    def margins(self) -> Array:
        return self.cost[self.y]

    @cached_property
    def own(self) -> tuple[Array, Array]:
        return np.arange(len(self.y)), self.y

    def dual_coef(self, Q: Array) -> Array:
        return -self.c[:, None] * Q

    def zero(self) -> Solution:
        n_classes = self.n_classes
        Q, intercept = np.zeros((len(self.y), n_classes)), np.zeros(n_classes)
        if isinstance(self.X, KernelMatrix):
            return Solution(None, intercept, Q)
        return Solution(np.zeros((self.X.shape[1], n_classes)), intercept, Q)

    def loss_at_zero(self) -> float:
        return float(self.c @ self.margins.max(axis=1))

    def certify(self, model: Solution, tol: float) -> Solution:
        """Fill in a linear model's objective, and its gap (primal − dual) / primal."""
        return certify_by_sums(
            model, tol, self.fit_intercept, lambda function: function(self, model.Q)
        )

    def confirm(self, model: Solution, tol: float) -> Solution:
        """Certify any model from the data alone."""
        if self.is_linear:
            return self.certify(model, tol)
        R, expansion = self.dual_coef(model.Q), np.empty(model.Q.shape)
        support, others = np.flatnonzero(R.any(axis=1)), np.flatnonzero(~R.any(axis=1))
        rows = np.append(support, others)
        expansion[rows] = self.X.expansion(support, R[support], others)
        return self.certify_kernel(model, expansion, self.X.diagonal(), tol)

    def certify_kernel(
        self, model: Solution, expansion: Array, diagonal: Array, tol: float
    ) -> Solution:
        """The same for a kernel model, given `expansion` = κR and κ's diagonal."""
        R = self.dual_coef(model.Q)
        kept = _kept_shares(self.flow(model.Q)) if self.fit_intercept else None
        linear_term, feasible_R = self.feasible(model.Q, kept)
        norm = float(np.vdot(R, expansion))
        # ‖W + δ‖² for the feasible multipliers. The triangle inequality bounds ‖δ‖,
        # which spares a product with the kernel.
        change = feasible_R - R
        reach = np.sqrt(np.abs(diagonal)) @ np.abs(change)
        dual_norm = norm + 2 * np.vdot(change, expansion) + reach @ reach
        dual = linear_term - 0.5 * dual_norm
        loss = partial(self.loss, expansion, model.intercept)
        return _with_gap(model, loss, norm, dual, tol)

    def loss(self, products: Array, intercept: Array, stretch: float) -> float:
        """Σ_i c_i max_k (Δ[y_i, k] + f_ik − f_iy), at the stretched scores."""
        return hinge_loss(products, intercept, stretch, self.y, self.c, self.cost)

    def flow(self, Q: Array) -> Array:
        """Σ_i c_i q_ik over the rows of each class."""
        return class_flow(Q, self.y, self.c)

    def feasible(self, Q: Array, kept: Array | None) -> tuple[float, Array]:
        """The dual's Σ_i c_i p_i·Δ[y_i], and R, with each flow cut to its kept share.

        The shares are those that meet the intercept's constraint Σ_i r_i = 0.
        """
        kept = 1 - np.eye(self.n_classes) if kept is None else kept
        return feasible_dual(Q, kept, self.y, self.c, self.cost)


@dataclass(frozen=True)
class ShardedProblem:
    """A linear problem as the sum of its `parts`, each the problem of some rows."""

    parts: Shards
    n_rows: int
    n_features: int
    cost: Array
    fit_intercept: bool

    @classmethod
    def of(cls, whole: SVMProblem) -> "ShardedProblem":
        n_rows, n_features = whole.X.shape
        return cls(OneShard(whole), n_rows, n_features, whole.cost, whole.fit_intercept)

    def zero(self) -> Solution:
        """Its solutions hold no multipliers."""
        W = np.zeros((self.n_features, len(self.cost)))
        return Solution(W, np.zeros(len(self.cost)), W[:0])

    def loss_at_zero(self) -> float:
        return self.parts.sum(SVMProblem.loss_at_zero)


def certify_by_sums(
    model: Solution, tol: float, fit_intercept: bool, total: Callable[[Any], Any]
) -> Solution:
    """`total(f)` adds f(problem, Q) over the parts of a linear problem."""
    W, intercept = model.W, model.intercept
    assert W is not None
    kept = _kept_shares(total(SVMProblem.flow)) if fit_intercept else None

    def dual_sums(part: SVMProblem, Q: Array) -> tuple[float, Array]:
        linear_term, R = part.feasible(Q, kept)
        return linear_term, R.T @ part.X

    def loss(stretch: float) -> float:
        return total(lambda part, Q: part.loss(part.X @ W, intercept, stretch))

    linear_term, dual_W = total(dual_sums)
    norm, dual = float(np.vdot(W, W)), linear_term - 0.5 * np.vdot(dual_W, dual_W)
    solution = _with_gap(model, loss, norm, dual, tol)
    slackness = solution.objective - (linear_term - 0.5 * norm)
    if solution.gap > tol and abs(slackness) <= tol * solution.objective:
        # Only XᵀR ≠ W keeps the gap open. In a huge column that sum cancels down to its
        # rounding, which a change in the last digits of X would take away.
        noise = _LAST_DIGITS * total(_size_of_dual_terms)
        dual = linear_term - 0.5 * np.sum(np.maximum(np.abs(dual_W) - noise, 0.0) ** 2)
        return _with_gap(model, loss, norm, dual, tol)
    return solution


def _size_of_dual_terms(part: SVMProblem, Q: Array) -> Array:
    return np.abs(part.dual_coef(Q)).T @ abs(part.X)


def _with_gap(
    model: Solution,
    loss: Callable[[float], float],
    norm: float,
    dual: float,
    tol: float,
) -> Solution:
    def primal_and_gap(stretch: float) -> tuple[float, float]:
        primal = 0.5 * stretch**2 * norm + loss(stretch)
        return primal, max(primal - dual, 0.0) / max(abs(primal), 1e-300)

    objective, gap = primal_and_gap(1.0)
    if gap > tol and abs(dual - 0.5 * norm) < tol * dual:
        # A hard margin: C magnifies violations at the level of rounding, which a
        # slightly longer w removes.
        stretch = 1 + tol / 4
        if (stretched := primal_and_gap(stretch))[1] <= tol:
            W = None if model.W is None else stretch * model.W
            Q = stretch * model.Q if W is None else model.Q
            return Solution(W, stretch * model.intercept, Q, *stretched)
    return Solution(model.W, model.intercept, model.Q, objective, gap)


def _kept_shares(flow: Array) -> Array:
    flow = flow * (1 - np.eye(len(flow)))
    kept = flow.copy()
    lower_to_circulation(kept)
    return np.divide(kept, flow, where=flow > 0, out=0 * flow)
