"""Fitting this package's own learners for all columns of a code at once."""

from copy import copy

import numpy as np
from sklearn.base import clone

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._estimator.columns import KeptColumns
from .._estimator.prediction import Classifier
from .._estimator.protocol import fitted_copy
from .._glm.prepared import NewtonResult
from .._moments.fisher import ROW_SPACE_FROM
from .._moments.moments import Moments
from .._runtime.fast_paths import FastPath
from .._runtime.threads import borrow_blas_threads
from ..lda import FisherLDA
from ..logit import NewtonLogit
from .batched_logit import repays_batching, solve_columns

# The batched iteration obeys these parameters. Any other must be at its default.
_BATCHED_PARAMETERS = {"C", "alpha", "max_iter", "solver", "tol", "warm_start"}
_MAX_SCATTER_ENTRIES = 2**25  # The scatters of all classes may take 256 MB together.


def fit_together(estimator: object, code: Array, data: Block) -> dict[int, Classifier]:
    """The learners, by column, that a shortcut applies to and finishes.

    y holds rows of the code, each of which has weight.
    """
    if type(estimator) is NewtonLogit and _can_batch(estimator):
        repays = repays_batching(data.X, code) and FastPath.BATCHED_LOGITS.is_on
        return _logits(estimator, code, data) if repays else {}
    if type(estimator) is FisherLDA and FastPath.SHARED_MOMENTS.is_on:
        n_features = KeptColumns.worth_keeping(data.X.used_columns()).count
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


def _any_sides(code: Array, data: Block) -> Array:
    """A y with both sides of a column.

    The learners differ only in y, and the shortcuts read that from the code. So the
    problem that is prepared with this y describes the input of every learner.
    """
    return (code[data.y, 0] > 0).astype(np.intp)


@borrow_blas_threads()
def _logits(logit: NewtonLogit, code: Array, data: Block) -> dict[int, Classifier]:
    logit = clone(logit)
    prepared = copy(logit)._prepare(data.X.values, _any_sides(code, data), data.weight)
    centred = MemoryRows(data).shifted(prepared.objective.layout.origin).whole()
    with np.errstate(all="ignore"):
        optima = solve_columns(centred, code, logit._strength(), prepared.settings)
    return {
        place: fitted_copy(logit, prepared, NewtonResult(optimum))
        for place, optimum in optima.items()
    }


@borrow_blas_threads()
def _discriminants(lda: FisherLDA, code: Array, data: Block) -> dict[int, Classifier]:
    """Each column's two sides are merged from the moments of single classes."""
    lda = clone(lda)
    lda._validate_params()
    prepared = copy(lda)._prepare(data.X.values, _any_sides(code, data), data.weight)
    X, y, weight = prepared.kept.of(data.X), data.y, data.weight
    members = (np.flatnonzero((y == k) & (weight > 0)) for k in range(len(code)))
    origin = prepared.rows.centering_offset()
    classes = [
        Moments.of(Block(X.rows(rows), 0 * rows, weight[rows]).prepared(origin), 1)
        for rows in members
    ]
    count = np.concatenate([moments.count for moments in classes])
    mean = np.concatenate([moments.mean for moments in classes])
    scatter = np.stack([moments.scatter for moments in classes])
    learners: dict[int, Classifier] = {}
    for place, column in enumerate(code.T):
        sides = np.stack([column < 0, column > 0]) * count
        side_count = sides.sum(axis=1)
        side_mean = mean[0] + sides @ (mean - mean[0]) / side_count[:, None]
        apart = mean - side_mean[(column > 0).astype(int)]
        within = np.einsum("k,kij->ij", column != 0, scatter)
        within += (apart.T * sides.sum(axis=0)) @ apart
        moments = Moments(side_count, side_mean + origin, within)
        result = prepared.solve_moments(moments, lda.shrinkage, lda.unbiased)
        if not result.model.is_ill_conditioned:  # Else its own fit takes more care.
            learners[place] = fitted_copy(lda, prepared, result)
    return learners
