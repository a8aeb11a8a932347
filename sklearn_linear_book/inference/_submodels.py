"""The best fit with some columns left out."""

from functools import partial

import numpy as np
from scipy.special import xlogy

from .._data.arrays import Array
from .._data.rows import Block
from .._model.objective import Objective
from .._runtime.stop import Stop
from .._solver.solve import Problem, Settings, solve
from .._solver.start import glm_start
from ._models import Model
from ._optimum import Optimum, restricted_minimum

_SETTINGS = Settings("auto", tol=1e-12, max_iter=500)
# Residuals below 1e-9 of y's spread mean an exact relation, rounded as in a text file.
_PERFECT_DEVIANCE = 1e-18


def least_value(model: Model, columns: Array) -> float:
    """The objective's minimum on those columns, or NaN if no fit reaches it."""
    objective = model.objective
    if not objective.is_plain:  # Firth's penalty stays that of the full model.
        free = np.append(
            np.isin(np.arange(objective.size - 1), columns),
            objective.layout.fit_intercept,
        )
        return restricted_minimum(
            objective, np.zeros(objective.size), 1e-14, free
        ).value
    return _least_loss(model, objective.on_columns(columns))


def null_deviance(model: Model) -> float:
    """The deviance with only the constants and the offset, if the model has them."""
    objective = model.objective
    if model.classes is not None:
        totals = model.rows.sum_targets(partial(_class_totals, len(model.classes)))
        shares = totals / totals.sum() if model.constants else 1 / len(totals)
        return float(-2 * xlogy(totals, shares).sum())
    plain = objective.without_penalty()
    return 2 * _least_loss(model, plain.on_columns(np.empty(0, np.intp)))


def is_perfect(model: Model, optimum: Optimum) -> bool:
    """Whether the residuals are mere rounding, which says nothing about errors."""
    rounding = model.objective.absolute_tol + optimum.score_rounding**2
    negligible = np.fmax(rounding, _PERFECT_DEVIANCE * null_deviance(model))
    return bool(2 * optimum.point.value <= negligible)


def _class_totals(n_classes: int, block: Block) -> Array:
    return np.bincount(block.y, block.weight, n_classes)


def _least_loss(model: Model, objective: Objective) -> float:
    start, likelihood = np.zeros(objective.size), model.likelihood
    if not (objective.rows.n_features or objective.layout.fit_intercept):
        return objective.at(start).value
    if model.cold_start is not None:
        start = model.cold_start(objective)
    else:
        try:
            start = glm_start(objective, likelihood.family, likelihood.link)
        except ValueError:  # No such model lies inside the link's domain.
            return np.nan
    result = solve(Problem(objective, start), None, _SETTINGS)
    return result.value if result.stop in (Stop.CONVERGED, Stop.SEPARATED) else np.nan
