"""The duality gap of a penalty that is a sum over single weights.

A dual point u has an entry for each score. With g = X̂ᵀu, and ℓ* and P* for the convex
conjugates of the loss and the penalty, f(θ) − min f is at most

    [ℓ(z) + ℓ*(u) − uᵀz] + [P(θ) + P*(−g) + gᵀθ]

The first bracket vanishes where u is the loss's slope, and grows as the square of their
distance. The second vanishes where θ is optimal for the gradient g.

The usual choice of u, the slope itself, leaves a gap that is linear in the error of θ.
A Newton model with the curvatures D has the slopes u = r + D X̂d at its minimum θ + d.
They leave only the first bracket, whatever D is. So one step often proves its own end.
"""

from dataclasses import dataclass

import numpy as np

from ..._data.arrays import Array
from ..._data.memory_rows import MemoryPieces
from ..._model.hessian import Hessian, Piece
from ..._model.objective import Point
from ..._model.scored_objective import ScoredPoint
from ..._native.terms import feasible_share, fenchel_gap
from .active_set import minimize_quadratic
from .coordinate_model import intercepts_whitening
from .quadratic import RowQuadratic


@dataclass(frozen=True)
class DualPoint:
    u: Array
    products: Array  # X̂ᵀu
    gap: float  # It is infinite if u is not feasible.


def dual_point(point: ScoredPoint, u: Array, known: Array | None = None) -> DualPoint:
    """The feasible dual point near u, which is overwritten, and the gap at `point`.

    If the intercepts are optimal for u, then X̂ᵀu may be `known`, with NaN for its gaps.
    """
    objective = point.objective
    X, by_row, theta = objective.rows.data.X, point.by_row, point.theta
    terms = objective.flat_terms
    to_go = theta[terms.is_unpenalised] - _project(point, u)
    if known is None or objective.is_unpenalised[:-1].any():
        products = X.transposed_product(u)
    else:  # The projection has only removed rounding.
        products = known.reshape(objective.shape)
        unknown = np.isnan(products[:-1].sum(axis=1)).nonzero()[0]
        products[-1] = np.einsum("ik->k", u)
        if len(unknown):
            products[unknown] = X.columns(unknown).transposed_product(u)[:-1]
    gradient = products.reshape(-1)
    if (shrink := feasible_share(terms, theta, gradient)) != 1:
        gradient *= shrink
        u *= shrink
    gap = fenchel_gap(terms, theta, gradient) + gradient[terms.is_unpenalised] @ to_go
    gap += objective.loss.fenchel_gap(
        by_row.scores, by_row.block, by_row.curvature, u - by_row.slopes
    )
    return DualPoint(u, products, float(gap) if np.isfinite(gap) else np.inf)


def _project(point: ScoredPoint, u: Array) -> Array:
    """Change u so that the unpenalised weights are optimal, and return those weights.

    Their gradient must vanish, or push against a bound. A Newton step does that.
    """
    objective, terms = point.objective, point.objective.flat_terms
    curvature, is_open = point.by_row.curvature, terms.is_unpenalised
    start = point.theta[is_open]
    columns = objective.is_unpenalised[:-1].nonzero()[0]
    if not len(columns):
        whitening = intercepts_whitening(objective.layout, curvature)
        step = -whitening @ (np.einsum("ik->k", u) @ whitening)
        u += curvature.times_same(step)
        return start
    X = objective.rows.data.X.columns(columns).plain()
    layout = objective.layout.on_columns(columns)
    H = RowQuadratic.of(Hessian(MemoryPieces([(X, curvature)]), _itself, layout))
    model = Point(start, point.value, X.transposed_product(u).ravel())
    solved = minimize_quadratic(objective, H, model, terms[is_open])
    step = (solved.x - start).reshape(layout.shape)
    u += curvature.times(X.scores(step))
    return solved.x if solved.is_solved else np.full(len(start), np.nan)


def _itself(piece: Piece) -> Piece:
    return piece
