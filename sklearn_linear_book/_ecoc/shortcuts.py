"""Fitting this package's own learners for all columns of a code at once."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._glm.shared_fits import store_result
from .._moments.fisher import ROW_SPACE_FROM
from .._moments.moments import Moments
from .._runtime.threads import borrow_blas_threads
from .._validation.classes import Classes
from .._validation.inputs import check_X
from ..lda import FisherLDA
from ..logit import NewtonLogit
from .batched_logit import repays_batching, solve_columns

# What the batched iteration obeys. Any other parameter must be at its default.
_BATCHED_PARAMETERS = {"C", "alpha", "max_iter", "solver", "tol", "warm_start"}
_MAX_SCATTER_ENTRIES = 2**25  # of all classes together: 256 MB


def fit_together(estimator: Any, code: Array, data: Block) -> dict[int, Any]:
    """The learners, by column, that a shortcut applies to and finishes.

    y holds rows of the code, each of which has weight.
    """
    if type(estimator) is NewtonLogit and _can_batch(estimator):
        return _logits(estimator, code, data) if repays_batching(data.X, code) else {}
    if type(estimator) is FisherLDA:
        n_features = data.X.shape[1]
        is_narrow = n_features <= ROW_SPACE_FROM or data.X.is_sparse
        if is_narrow and len(code) * n_features**2 <= _MAX_SCATTER_ENTRIES:
            return _discriminants(estimator, code, data)
    return {}


def _can_batch(logit: NewtonLogit) -> bool:
    logit._validate_params()
    given, defaults = logit.get_params(), NewtonLogit().get_params()
    has_defaults = all(
        np.array_equal(given[name], defaults[name])
        for name in given.keys() - _BATCHED_PARAMETERS
    )
    is_exact = logit.solver != "cg" and logit._strength() > 0
    return has_defaults and is_exact and not hasattr(logit, "_skl_callbacks")


def _blank(estimator: Any, data: Block) -> Any:
    """A clone as `fit` leaves it before it solves."""
    blank = clone(estimator)
    blank._validate_params()
    blank._store_parameters()
    check_X(blank, data.X.values, reset=True, finite=False)
    return blank


@borrow_blas_threads()
def _logits(logit: NewtonLogit, code: Array, data: Block) -> dict[int, Any]:
    blank, rows, learners = _blank(logit, data), MemoryRows(data), {}
    training = blank._training(
        rows, Classes(np.arange(2), np.ones(2)), blank._strength()
    )
    objective = training.problem.objective
    centred, ridge = (
        rows.shifted(objective.layout.origin).whole(),
        blank._strength(),
    )
    with np.errstate(all="ignore"):
        results = solve_columns(centred, code, ridge, blank._settings())
    for place, result in results.items():
        learners[place] = learner = copy(blank)
        store_result(learner, training, result)
    return learners


@borrow_blas_threads()
def _discriminants(lda: FisherLDA, code: Array, data: Block) -> dict[int, Any]:
    """Each column's two sides are merged from the moments of single classes."""
    X, y, weight = data.X, data.y, data.weight
    members = (np.flatnonzero((y == k) & (weight > 0)) for k in range(len(code)))
    origin = MemoryRows(data).centering_offset()
    classes = [
        Moments.of(Block(X.rows(rows), 0 * rows, weight[rows]).prepared(origin), 1)
        for rows in members
    ]
    count = np.concatenate([moments.count for moments in classes])
    mean = np.concatenate([moments.mean for moments in classes])
    scatter = np.stack([moments.scatter for moments in classes])
    blank, learners = _blank(lda, data), {}
    for place, column in enumerate(code.T):
        sides = np.stack([column < 0, column > 0]) * count
        side_count = sides.sum(axis=1)
        side_mean = mean[0] + sides @ (mean - mean[0]) / side_count[:, None]
        apart = mean - side_mean[(column > 0).astype(int)]
        within = np.einsum("k,kij->ij", column != 0, scatter)
        within += (apart.T * sides.sum(axis=0)) @ apart
        learner = copy(blank)
        moments = Moments(side_count, side_mean + origin, within)
        if not learner._fit_all_moments(moments, np.arange(2)).is_ill_conditioned:
            learners[place] = learner
    return learners
