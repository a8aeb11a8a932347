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
from typing import Protocol

import numpy as np

from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import Sum
from .._data.shards import OneShard, Shards
from .._native.circulation import lower_to_circulation
from .._native.hinge import class_flow, feasible_dual, hinge_loss
from .kernels import KernelMatrix

# Where rounding alone keeps the gap open, the certificate may instead be that of an X
# whose entries differ by this relative amount.
_LAST_DIGITS = 1e-14


@dataclass(frozen=True)
class Solution:
    """A primal model with the dual's multipliers, and how good the two are."""

    W: Array | None  # Features × classes. With a kernel it is None, and Q is the model.
    intercept: Array
    Q: Array  # Rows × classes, with q_i as row i.
    objective: float = np.inf
    gap: float = np.inf
    is_estimate: bool = False  # No certificate has confirmed these two figures.


@dataclass(frozen=True)
class SVMProblem:
    """The data of the problem above, in memory."""

    X: ArrayOrCSR | KernelMatrix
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
    def features(self) -> ArrayOrCSR:
        """The X of a linear problem."""
        assert not isinstance(self.X, KernelMatrix)
        return self.X

    @property
    def kernel_matrix(self) -> KernelMatrix:
        """The X of a problem that is not linear."""
        assert isinstance(self.X, KernelMatrix)
        return self.X

    @property
    def n_explicit(self) -> int:
        """The most columns that `Explicit` can have."""
        n_rows = len(self.y)
        return n_rows if isinstance(self.X, KernelMatrix) else min(self.X.shape)

    @cached_property
    def margins(self) -> Array:
        """Δ[y_i] for each row."""
        return self.cost[self.y]

    @cached_property
    def own(self) -> tuple[Array, Array]:
        """The index of each row's own class in an array of rows × classes."""
        return np.arange(len(self.y)), self.y

    def dual_coef(self, Q: Array) -> Array:
        """R, with r_i as row i."""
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
        return certify_linear(
            model, tol, self.fit_intercept, lambda function: function(self, model.Q)
        )

    def confirm(self, model: Solution, tol: float) -> Solution:
        """Certify any model from the data alone, with no scores from a solver."""
        if self.is_linear:
            return self.certify(model, tol)
        R, expansion = self.dual_coef(model.Q), np.empty(model.Q.shape)
        support, others = np.flatnonzero(R.any(axis=1)), np.flatnonzero(~R.any(axis=1))
        rows = np.append(support, others)
        kernel = self.kernel_matrix
        expansion[rows] = kernel.expansion(support, R[support], others)
        return self.certify_kernel(model, expansion, kernel.diagonal(), tol)

    def certify_kernel(
        self, model: Solution, expansion: Array, diagonal: Array, tol: float
    ) -> Solution:
        """`certify` for a kernel model, given `expansion` = κR and κ's diagonal.

        A linear model has a W apart from its multipliers, and the dual's norm is exact.
        Here the multipliers are the model, and that norm is bounded from above.
        """
        R = self.dual_coef(model.Q)
        kept = _kept_shares(self.flow(model.Q)) if self.fit_intercept else None
        linear_term, feasible_R = self.feasible(model.Q, kept)
        norm = float(np.vdot(R, expansion))
        # The feasible multipliers have the weights W + δ. To bound ‖δ‖ in ‖W + δ‖² by
        # the triangle inequality spares a product with the kernel.
        change = feasible_R - R
        reach = np.sqrt(np.abs(diagonal)) @ np.abs(change)
        dual_norm = norm + 2 * np.vdot(change, expansion) + reach @ reach
        dual = linear_term - 0.5 * dual_norm
        loss = partial(self.loss, expansion, model.intercept)
        return _with_gap(model, loss, norm, dual, tol)

    def loss(self, products: Array, intercept: Array, stretch: float) -> float:
        """The primal's sum of hinges, at the scores stretch (products + intercept)."""
        return hinge_loss(products, intercept, stretch, self.y, self.c, self.cost)

    def flow(self, Q: Array) -> Array:
        """The flow from each class j to each k: Σ c_i q_ik over the rows of class j."""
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
        n_rows, n_features = whole.features.shape
        return cls(OneShard(whole), n_rows, n_features, whole.cost, whole.fit_intercept)

    def zero(self) -> Solution:
        """Zero weights. Q is empty, since the multipliers stay beside their rows."""
        W = np.zeros((self.n_features, len(self.cost)))
        return Solution(W, np.zeros(len(self.cost)), W[:0])

    def loss_at_zero(self) -> float:
        return self.parts.sum(SVMProblem.loss_at_zero)


def for_compiled_loops(X: ArrayOrCSR) -> ArrayOrCSR:
    """X as the compiled loops read it: if dense, in aligned C order and float64."""
    return np.require(X, float, ["A", "C"]) if isinstance(X, np.ndarray) else X


class SumOverParts(Protocol):
    def __call__(self, function: Callable[[SVMProblem, Array], Sum], /) -> Sum:
        """Add function(part, the part's Q) over the parts of a linear problem."""


def certify_linear(
    model: Solution, tol: float, fit_intercept: bool, total: SumOverParts
) -> Solution:
    """Fill in the objective and the gap from sums over rows, wherever those are."""
    W, intercept = model.W, model.intercept
    assert W is not None
    kept = _kept_shares(total(SVMProblem.flow)) if fit_intercept else None

    def dual_sums(part: SVMProblem, Q: Array) -> tuple[float, Array]:
        linear_term, R = part.feasible(Q, kept)
        return linear_term, R.T @ part.features

    def loss(stretch: float) -> float:
        return total(lambda part, Q: part.loss(part.features @ W, intercept, stretch))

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
    """|R|ᵀ|X|, to which the rounding error of RᵀX is proportional."""
    return np.abs(part.dual_coef(Q)).T @ abs(part.features)


def _with_gap(
    model: Solution,
    loss: Callable[[float], float],
    norm: float,
    dual: float,
    tol: float,
) -> Solution:
    """The model with its objective and gap, given ‖W‖² and a value of the dual.

    `loss` gives the sum of hinges once all scores are multiplied by its argument.
    """

    def primal_and_gap(stretch: float) -> tuple[float, float]:
        primal = 0.5 * stretch**2 * norm + loss(stretch)
        return primal, max(primal - dual, 0.0) / max(abs(primal), 1e-300)

    objective, gap = primal_and_gap(1.0)
    if gap > tol and abs(dual - 0.5 * norm) < tol * dual:
        # The margin is hard, and C magnifies violations at the level of rounding. A
        # slightly longer w removes them.
        stretch = 1 + tol / 4
        if (stretched := primal_and_gap(stretch))[1] <= tol:
            W = None if model.W is None else stretch * model.W
            Q = stretch * model.Q if W is None else model.Q
            return Solution(W, stretch * model.intercept, Q, *stretched)
    return Solution(model.W, model.intercept, model.Q, objective, gap)


def _kept_shares(flow: Array) -> Array:
    """The share of each flow to keep, so that every class gets as much as it gives."""
    flow = flow * (1 - np.eye(len(flow)))
    kept = flow.copy()
    lower_to_circulation(kept)
    return np.divide(kept, flow, where=flow > 0, out=0 * flow)
