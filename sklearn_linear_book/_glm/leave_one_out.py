"""A search's candidates, each with the scores that it gives to rows that are left out.

`_solver/leave_one_out.py` takes one step from the fit to all rows. Where it does not
trust that step, the model is refitted without the row.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block, Rows
from .._estimator.prediction import GivenScores
from .._estimator.protocol import fitted_copy
from .._estimator.sharing import LeftOutFits, SearchRefused
from .._model.deviance import SQUARED_ERROR
from .._model.objective import Objective
from .._runtime.threads import borrow_blas_threads
from .._solver.leave_one_out import LeftOut, one_step, ridge_residuals
from .._validation.classes import as_stored
from .._validation.column_types import refuse_dask
from .._validation.inputs import check_weights
from .least_squares import LeastSquaresResult, PreparedLeastSquares, one_target
from .parameters import PenalisedModel
from .prepared import NewtonResult, PreparedNewton

_MAX_REFITS = 500  # These take a hundred times the fits that cv=5 does.
_NEVER = -700.0  # This finite score gives a class the probability zero, or nearly.


def leave_one_out(
    models: Sequence[PenalisedModel[PreparedNewton, NewtonResult]],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    **more: Any,
) -> LeftOutFits:
    refuse_dask(X, "X")
    with borrow_blas_threads():
        prepared = copy(models[0])._prepare(X, y, sample_weight, **more)
        data = _in_memory(prepared.rows)
        refit = partial(_refitted, X, y, sample_weight, more)
        results = prepared.solve_each([model._strength() for model in models])
        for model, result in zip(models, results, strict=True):
            fitted = fitted_copy(model, prepared, result)
            objective = prepared.objective_at(model._strength())
            left_out = one_step(objective, result.optimum.theta)
            if classes := prepared.classes:
                scores = classes.widen(as_stored(left_out.scores.T), 0.0).T
                # Without its only row, a class's intercept falls without bound.
                codes = data.y[data.weight > 0].astype(np.intp)
                is_only = np.bincount(codes)[codes] == 1
                left_out = LeftOut(scores, left_out.needs_refit | is_only)
            yield fitted, _pooled_scores(fitted, left_out, data, refit)


def leave_one_out_least_squares(
    models: Sequence[PenalisedModel[PreparedLeastSquares, LeastSquaresResult]],
    X: Any,
    y: Any,
    sample_weight: Any = None,
) -> LeftOutFits:
    refuse_dask(X, "X")
    with borrow_blas_threads():
        prepared = copy(models[0])._prepare(X, y, sample_weight)
        objective = Objective.of(
            prepared.rows, SQUARED_ERROR, prepared.penalty, prepared.fit_intercept
        ).without_empty_columns()
        strengths = [model._strength() for model in models]
        results = list(prepared.solve_each(strengths))
        betas = [objective.layout.pack(r.fit.W.T, r.fit.intercept) for r in results]
        method = ridge_residuals if prepared.penalty.is_smooth else _one_step_by_target
        left_out = method(objective, strengths, betas)
        data = _in_memory(prepared.rows)
        refit = partial(_refitted, X, y, sample_weight, {})
        for model, result, each in zip(models, results, left_out, strict=True):
            fitted = fitted_copy(model, prepared, result)
            yield fitted, _pooled_scores(fitted, each, data, refit)


def _in_memory(rows: Rows) -> Block:
    assert isinstance(rows, MemoryRows)  # Dask has been refused.
    return rows.data


def _one_step_by_target(
    objective: Objective, strengths: Sequence[float], betas: Sequence[Array]
) -> Iterator[LeftOut]:
    """Each target has non-zero weights of its own, and so a step of its own."""
    for strength, beta in zip(strengths, betas, strict=True):
        scaled = objective.at_strength(strength)
        parts = [
            one_step(
                replace(scaled, rows=scaled.rows.mapped(partial(one_target, k))), b
            )
            for k, b in enumerate(beta.T)
        ]
        scores = np.hstack([part.scores for part in parts])
        yield LeftOut(scores, np.any([part.needs_refit for part in parts], axis=0))


def _pooled_scores(
    fitted: PenalisedModel,
    left_out: LeftOut,
    data: Block,
    refit: Callable[[PenalisedModel, Array], PenalisedModel],
) -> GivenScores:
    """The scores of all rows, by a refit where the step is not to be trusted.

    A row without weight is left out already, so it gets the fitted model's scores.
    """
    doubtful = np.flatnonzero(data.weight)[left_out.needs_refit]
    if len(doubtful) > _MAX_REFITS:
        raise SearchRefused(
            f'cv="loo" would have to refit without each of {len(doubtful)} rows at the '
            f"strength {fitted._strength():.3g}, since each has a strong pull on the "
            "fit. Use cv=5, or a param_grid without the weakest penalties."
        )
    X, scores = data.X.values, left_out.scores
    if not data.weight.all():
        scores = fitted._scores(X).reshape(len(data.y), -1)
        scores[data.weight > 0] = left_out.scores
    for row in doubtful:
        is_kept = np.arange(len(scores)) != row
        own = refit(fitted, is_kept)._scores(X[[row]])
        scores[row] = np.nan_to_num(own, neginf=_NEVER).ravel()
    # A class that has no weight at all is ruled out, as in the fitted model.
    scores[:, np.isinf(np.atleast_1d(fitted.intercept_))] = -np.inf
    return GivenScores(scores[:, 0] if fitted.coef_.ndim == 1 else scores)


def _refitted(
    X: Any,
    y: Any,
    sample_weight: Any,
    more: dict[str, Any],
    fitted: PenalisedModel,
    is_kept: Array,
) -> PenalisedModel:
    """A copy of the model, fitted to the rows that are kept."""
    model = copy(fitted)
    if hasattr(model, "warm_start"):
        model.warm_start = True
    return model.fit(X, y, check_weights(sample_weight, len(is_kept)) * is_kept, **more)
