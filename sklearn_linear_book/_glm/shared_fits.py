"""A search's candidates on the Newton solver, fitted as a path on each fold."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array, dense
from .._data.rows import Block
from .._estimator.prediction import linear_scores
from .._estimator.progress import store_history
from .._estimator.sharing import (
    Fits,
    Grid,
    SearchRefused,
    plain_fits,
    with_parameters_of,
)
from .._runtime.stop import Stop
from .._runtime.threads import borrow_blas_threads
from .._solver.leave_one_out import LeftOut, one_step
from .._solver.path import solve_path
from .._solver.solve import Result
from .._solver.warm_start import WarmStartCache
from .._validation.classes import as_stored
from .._validation.inputs import check_weights, refuse_dask
from .._validation.offsets import offset_position
from .training import Training

_MAX_REFITS = 500  # These take a hundred times the fits that cv=5 does.
_NEVER = -700.0  # This finite score gives a class the probability zero, or nearly.


class NewtonFits:
    """Remembers the last fold's path, which is the best start for the next one's."""

    def __init__(self) -> None:
        self.cache = WarmStartCache()

    def __call__(
        self,
        models: Sequence[Any],
        X: Any,
        y: Any,
        sample_weight: Any = None,
        **more: Any,
    ) -> Fits:
        with borrow_blas_threads():
            blank, n_fitted = copy(models[0]), 0
            path = blank._path(X, y, sample_weight, **more)
            strengths = [model._strength() for model in models]
            problem = path.training.problem
            results = solve_path(problem, strengths, path.settings, self.cache)
            for model in models:
                # Where it ends short of an optimum, a fit depends on its start.
                if not model._strength() or (r := next(results)).stop != Stop.CONVERGED:
                    break
                yield stored(model, blank, path.at(model._strength()), r)
                n_fitted += 1
            yield from plain_fits(
                models[n_fitted:], X, y, sample_weight=sample_weight, **more
            )


def stored(model: Any, blank: Any, training: Training, result: Result) -> Any:
    """`model` with this result. `blank` has seen the data."""
    fitted = with_parameters_of(model, blank)
    store_result(fitted, training, result)
    return fitted


def store_result(model: Any, training: Training, result: Result) -> None:
    model._store(training, result)
    history = {"objective": training.scale * np.array(result.values or [result.value])}
    store_history(model, history, result.stop)


@borrow_blas_threads()
def penalty_grid(
    model: Any, name: str, X: Any, y: Any, sample_weight: Any = None, **more: Any
) -> Grid:
    ends = copy(model)._path(X, y, sample_weight, **more).strength_range()
    return Grid.of_strengths(name, ends, bool(getattr(model, "l1_ratio", 0)))


def leave_one_out(
    models: Sequence[Any], X: Any, y: Any, sample_weight: Any = None, **more: Any
) -> Fits:
    refuse_dask(X, "X")
    with borrow_blas_threads():
        training = copy(models[0])._path(X, y, sample_weight, **more).training
        objective: Any = training.problem.objective
        data = objective.rows.data
        refit = partial(refitted, X, y, sample_weight, more)
        for fitted in NewtonFits()(models, X, y, sample_weight, **more):
            penalty = objective.penalty.times(fitted._strength())
            theta: Any = training.start_from(fitted)
            left_out = one_step(replace(objective, penalty=penalty), theta)
            if classes := training.classes:
                scores = classes.widen(as_stored(left_out.scores.T), 0.0).T
                # Without its only row, a class's intercept falls without bound.
                codes = data.y[data.weight > 0].astype(np.intp)
                is_only = np.bincount(codes)[codes] == 1
                left_out = LeftOut(scores, left_out.needs_refit | is_only)
            yield fitted, pooled_scores(fitted, left_out, data, refit)


def pooled_scores(
    fitted: Any, left_out: LeftOut, data: Block, refit: Callable[[Any, Array], Any]
) -> Array:
    """For all rows, by a refit where the step is not to be trusted.

    A row without weight is left out already.
    """
    doubtful = np.flatnonzero(data.weight)[left_out.needs_refit]
    if len(doubtful) > _MAX_REFITS:
        raise SearchRefused(
            f'cv="loo" would have to refit without each of {len(doubtful)} rows at the '
            f"strength {fitted._strength():.3g}, since each has a strong pull on the "
            "fit. Use cv=5, or a param_grid without the weakest penalties."
        )
    scores = left_out.scores
    if not data.weight.all():
        scores = _scores(fitted, data.X.values)
        scores[data.weight > 0] = left_out.scores
    for row in doubtful:
        is_kept = np.arange(len(scores)) != row
        scores[row] = _scores(refit(fitted, is_kept), data.X.values[[row]])
    return scores


def refitted(
    X: Any,
    y: Any,
    sample_weight: Any,
    more: dict[str, Any],
    fitted: Any,
    is_kept: Array,
) -> Any:
    """A copy of the model, fitted to the rows that are kept."""
    model = copy(fitted)
    if hasattr(model, "warm_start"):
        model.warm_start = True
    return model.fit(X, y, check_weights(sample_weight, len(is_kept)) * is_kept, **more)


def _scores(fitted: Any, X: Any) -> Array:
    """w·x + b, for an X without the offset column."""
    coef = np.atleast_2d(dense(fitted.coef_))
    if (position := offset_position(fitted)) is not None:
        coef = np.delete(coef, position, axis=1)
    return linear_scores(X, coef, np.nan_to_num(fitted.intercept_, neginf=_NEVER))
