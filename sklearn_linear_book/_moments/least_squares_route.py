"""Least squares by its Gram matrix where that is safe, else by QR, else by LSMR."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.empty_columns import columns_worth_keeping
from .._data.memory_rows import MemoryRows
from .._data.precision import float32_columns
from .._data.rows import Rows
from .._model.penalty import ByColumn, of_columns
from .._runtime.fast_paths import FastPath
from .._runtime.limits import require_entries, require_side
from .least_squares import (
    LeastSquaresFit,
    joint_moments,
    joint_root_moments,
    solve_gram,
    solve_root,
)
from .lsmr import solve_iteratively
from .moments import AnyMoments, RootMoments, with_root

# Below so many rows × columns², QR is as quick as a Gram matrix, and more exact.
_GRAM_FROM_FLOPS = 1e6
# Sparse X goes to LSMR, which gives no rank, only where a factorisation is costly.
CHEAP_COLUMNS = 1000  # So many are factorised within a second.
_MAX_SPARSE_GRAM_COLUMNS = 5000  # Their Gram matrix takes 200 MB.
_MAX_SPARSE_QR_FLOPS = 2e11
_MAX_DENSE_ENTRIES = _MAX_SPARSE_GRAM_COLUMNS**2


@dataclass(frozen=True)
class RidgeProblem:
    rows: Rows  # Their y is a matrix.
    alpha: ByColumn
    fit_intercept: bool
    tol: float  # These two are for LSMR.
    max_iter: int


def solve_ridge(
    problem: RidgeProblem, earlier: AnyMoments | None = None, may_iterate: bool = True
) -> tuple[LeastSquaresFit, AnyMoments | None]:
    """The fit to these rows and the `earlier` ones, and their moments if it has any."""
    rows = problem.rows
    n, p = rows.n_rows, rows.n_features
    is_sparse_here = rows.is_sparse and isinstance(rows, MemoryRows)
    may_iterate = may_iterate and is_sparse_here and p > CHEAP_COLUMNS
    # The levels of a factor add up to the ones, which spoils their Gram matrix.
    has_levels = bool(np.all(problem.alpha) and rows.complete_factors())
    if may_iterate and (has_levels or p > min(n, _MAX_SPARSE_GRAM_COLUMNS)):
        return _on_used_columns(problem), None
    advice = 'Use GeneralizedLinearModel(solver="cg"), which needs no such matrix.'
    suits_gram = n > p and n * p * p > _GRAM_FROM_FLOPS and FastPath.GRAM_MATRIX.is_on
    if suits_gram and not isinstance(earlier, RootMoments):
        require_side(p, "The Gram matrix", advice)
        moments = joint_moments(rows)
        moments = moments if earlier is None else earlier + moments
        at_hand = rows if earlier is None else None
        if fit := solve_gram(moments, p, problem.alpha, problem.fit_intercept, at_hand):
            return fit, moments
        if may_iterate and n * p * p > _MAX_SPARSE_QR_FLOPS:
            return _by_lsmr(problem), None
    require_entries((min(n, p), p), "The QR factor", advice)
    return _by_qr(problem, earlier)


def _on_used_columns(problem: RidgeProblem) -> LeastSquaresFit:
    """For a sparse X that is too wide for moments, such as hashed text."""
    columns = columns_worth_keeping(problem.rows.used_columns())
    if columns is None:
        return _by_lsmr_or_qr(problem)
    rows, alpha = problem.rows.on_columns(columns), of_columns(problem.alpha, columns)
    fit = _by_lsmr_or_qr(replace(problem, rows=rows, alpha=alpha))
    coef = np.zeros((fit.W.shape[1], problem.rows.n_features))
    coef[:, columns] = fit.W.T
    return replace(fit, W=coef.T)


def _by_lsmr_or_qr(problem: RidgeProblem) -> LeastSquaresFit:
    """By LSMR, or by QR if columns of very different sizes have defeated that."""
    fit, rows = _by_lsmr(problem), problem.rows
    fits_in_memory = rows.n_rows * rows.n_features <= _MAX_DENSE_ENTRIES
    if (fit.converged and fit.is_least) or not fits_in_memory:
        return fit
    return _by_qr(problem, None)[0]


def _by_qr(
    problem: RidgeProblem, earlier: AnyMoments | None
) -> tuple[LeastSquaresFit, RootMoments]:
    rows, p = problem.rows, problem.rows.n_features
    moments = joint_root_moments(rows)
    moments = moments if earlier is None else with_root(earlier) + moments
    is_float32 = float32_columns(rows, np.zeros(p))
    fit = solve_root(moments, p, problem.alpha, problem.fit_intercept, is_float32)
    return fit, moments


def _by_lsmr(problem: RidgeProblem) -> LeastSquaresFit:
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    rows.require_finite(rows.data.X.column_squares(np.ones(len(rows.data.y))))
    origin = rows.centering_offset() * problem.fit_intercept
    data = rows.shifted(origin).whole()
    fit = solve_iteratively(
        data, problem.alpha, problem.fit_intercept, problem.tol, problem.max_iter
    )
    return replace(fit, intercept=fit.intercept - origin @ fit.W)
