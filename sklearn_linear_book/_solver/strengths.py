"""The range of strengths that is worth trying, and the model at its strong end.

On standardised columns, a fixed span below the strong end is enough. But the largest
column alone sets that end, so the span may stop before a small column has any weight.
The weak end therefore goes on to a strength that hardly changes the unpenalised fit.
"""

from dataclasses import replace

import numpy as np

from .._data.arrays import Array
from .._data.rows import Rows
from .._model.hessian import MAX_EXACT_SIZE
from .._model.lasso import elastic_net
from .continuation import Continuation
from .null_quadratic import NullQuadratic
from .plan import suits_continuation
from .solve import Problem, Settings, solve

_LASSO_SPAN = 1e-3  # This is the last strength over the first, as in common use.
_WIDE_LASSO_SPAN = 1e-2  # Under a weaker lasso a wide model fits its rows perfectly.
# The strongest ridge is this many times the loss's curvature, and so shrinks the
# weights by as much.
_RIDGE_TOP = 100
_RIDGE_SPAN = 1e-7  # This is a ridge's last strength over its first.
_HARMLESS_SHARE = 0.01  # The weakest strength may cost this share of the loss.
_WIDE_HARMLESS_SHARE = 0.1  # A wide model needs more of its penalty.
_MAX_COLUMNS = 512  # So many columns, those most related to y, set the weak end.
_WIDE_COLUMNS = 32  # A wide model can afford weights for only a few.
# The strongest lasso needs an exact null model. Newton's loop ends with an exact step,
# which squares this tolerance. `Continuation` takes none, and so gets the square.
_NULL_TOL, _NULL_STEPS = 1e-10, 200


def strength_range(
    problem: Problem, n_rows: int | None = None, reach: float = 1.0
) -> tuple[float, float]:
    """From the strength at which the penalised weights vanish, down to a weak one.

    `n_rows` counts the rows of the data, if the problem holds only their moments.
    Where the columns are not ordinary, the weak end goes `reach` times further.
    """
    objective, terms = problem.objective, problem.objective.terms
    is_penalised = ~objective.is_unpenalised[:-1]
    if not is_penalised.any():
        raise ValueError(
            "penalty_factor is zero for every column, so the strength has no effect. "
            "Give some column a factor above zero."
        )
    zero, beta = terms.clip(np.zeros(len(terms.l1))), null_model(problem)
    if beta is None:
        raise ValueError(
            "Weights of zero are outside the link's domain, so no grid can start from "
            "them. Pass the strengths as alphas, or use fit_intercept=True."
        )
    quadratic = NullQuadratic.of(objective, beta)
    can_rise, can_fall = (terms.upper > zero)[:-1], (terms.lower < zero)[:-1]
    is_open = np.where(quadratic.gradient.T < 0, can_rise, can_fall) & is_penalised
    gradient = quadratic.gradient * is_open.T
    if not gradient.any():  # Every strength gives this same model.
        return 1.0, _LASSO_SPAN

    n_rows = n_rows or count_rows(objective.rows)
    is_wide = objective.layout.n_columns > n_rows
    if objective.penalty.selects:
        assert objective.penalty.non_smooth is not None
        ratios = objective.penalty.non_smooth.violation(gradient)[is_penalised]
        # The margin outweighs rounding, so that the weights there are exactly zero.
        top = float(ratios.max()) * (1 + 1e-9)
        span = _WIDE_LASSO_SPAN if is_wide else _LASSO_SPAN
    else:
        # The weights set out in this direction as the ridge weakens.
        direction = gradient / np.where(is_penalised, terms.l2[:-1], np.inf)[:, None]
        direction /= np.abs(direction).max()  # Its square might overflow otherwise.
        of_ridge = np.vdot(direction, terms.l2[:-1, None] * direction)
        top = _RIDGE_TOP * quadratic.along(direction) / of_ridge
        span = _RIDGE_SPAN
    n_columns, share = _MAX_COLUMNS, _HARMLESS_SHARE
    if is_wide:
        n_columns, share = min(_WIDE_COLUMNS, 1 + n_rows // 4), _WIDE_HARMLESS_SHARE
    harmless = quadratic.harmless_strength(n_columns, share)
    if harmless < span * top or not quadratic.has_even_scales:
        harmless /= reach
    # The estimate is too rough to overrule the usual span by less than a factor of 2.
    weakest = harmless if 2 * harmless < span * top else span * top
    return float(top), float(weakest)


def count_rows(rows: Rows) -> int:
    """The total weight, or the number of rows if that is larger."""
    return max(rows.n_rows, round(rows.sum_targets(lambda block: block.weight.sum())))


def null_model(problem: Problem) -> Array | None:
    """β with each penalised weight held at zero, or as near as its bounds allow.

    None if that is outside the link's domain.
    """
    objective, terms = problem.objective, problem.objective.terms
    is_penalised = ~objective.is_unpenalised[:-1]
    zero = terms.clip(np.zeros(len(terms.l1)))
    lower, upper = np.where(
        is_penalised, zero[:-1], [terms.lower[:-1], terms.upper[:-1]]
    )
    held = replace(objective, penalty=elastic_net(bounds=(lower, upper)))
    columns = np.flatnonzero((lower != 0) | (upper != 0))
    rows, beta = np.append(columns, -1), np.zeros(objective.shape)
    start = problem.cold_start.reshape(objective.shape)[rows].ravel()
    solver = "cholesky" if len(start) <= MAX_EXACT_SIZE else "auto"
    held = (held if len(columns) else held.without_penalty()).on_columns(columns)
    if not len(columns) and suits_continuation(held):
        null = Continuation(held, start, _NULL_STEPS).solve(1.0, _NULL_TOL**2)
        if null is not None:
            beta[-1] = null.theta
            return beta
    point = held.at(held.clip(start))
    if not np.isfinite(point.value):
        held.rows.require_finite(held.design().of_loss())
        return None
    null = solve(Problem(held, start), None, Settings(solver, _NULL_TOL, _NULL_STEPS))
    beta[rows] = null.theta.reshape(len(rows), -1)
    return beta
