"""A search's least-squares candidates, all from one pass of moments on each fold."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._estimator.sharing import Fits, plain_fits, with_parameters_of
from .._model.deviance import SQUARED_ERROR
from .._model.objective import Objective
from .._runtime.threads import borrow_blas_threads
from .._solver.leave_one_out import LeftOut, one_step, ridge_residuals
from .._validation.inputs import refuse_dask
from .least_squares import LeastSquaresPath, one_target
from .shared_fits import pooled_scores, refitted


def fits(models: Sequence[Any], X: Any, y: Any, sample_weight: Any = None) -> Fits:
    with borrow_blas_threads():
        blank, penalised = copy(models[0]), [model for model in models if model.alpha]
        rows, target_shape = blank._rows(X, y, sample_weight)
        if penalised:
            path = LeastSquaresPath.of(blank._problem(rows, 1.0), target_shape)
            solutions = path.solve(np.array([model.alpha for model in penalised]))
        for model in models:
            if not model.alpha:  # its solution of least norm needs the rank
                yield from plain_fits([model], X, y, sample_weight=sample_weight)
                continue
            fitted = with_parameters_of(model, blank)
            fitted._store(next(solutions)[0], rows, target_shape)
            yield fitted


def leave_one_out(
    models: Sequence[Any], X: Any, y: Any, sample_weight: Any = None
) -> Fits:
    refuse_dask(X, "X")
    with borrow_blas_threads():
        blank = copy(models[0])
        problem = blank._problem(blank._rows(X, y, sample_weight)[0], 1.0)
        objective = Objective.of(
            problem.rows, SQUARED_ERROR, problem.penalty, problem.fit_intercept
        )
        fitted = list(fits(models, X, y, sample_weight))
        betas = [_beta(objective, each) for each in fitted]
        is_smooth = problem.penalty.is_smooth
        method = ridge_residuals if is_smooth else _one_step_by_target
        left_out = method(objective, [each.alpha for each in fitted], betas)
        refit = partial(refitted, X, y, sample_weight, {})
        for model, each in zip(fitted, left_out, strict=True):
            yield model, pooled_scores(model, each, problem.rows.data, refit)


def _beta(objective: Objective, fitted: Any) -> Array:
    W = np.atleast_2d(fitted.coef_).T
    return np.vstack([W, fitted.intercept_ + objective.layout.origin @ W])


def _one_step_by_target(
    objective: Objective, strengths: Sequence[float], betas: Sequence[Array]
) -> Iterator[LeftOut]:
    """Each target has non-zero weights of its own."""
    for strength, beta in zip(strengths, betas, strict=True):
        scaled = replace(objective, penalty=objective.penalty.times(strength))
        parts = [
            one_step(
                replace(scaled, rows=scaled.rows.mapped(partial(one_target, k))), b
            )
            for k, b in enumerate(beta.T)
        ]
        scores = np.hstack([part.scores for part in parts])
        yield LeftOut(scores, np.any([part.needs_refit for part in parts], axis=0))
