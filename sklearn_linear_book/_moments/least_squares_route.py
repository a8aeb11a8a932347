"""Least squares by its Gram matrix where that is safe, else by QR, else by LSMR."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.memory_rows import MemoryRows
from .._data.precision import float32_columns
from .._data.rows import Rows
from .._runtime.limits import require_entries, require_side
from .least_squares import (
    LeastSquaresFit,
    joint_moments,
    solve_gram,
    solve_iteratively,
    solve_root,
)
from .moments import AnyMoments, RootMoments, with_root

_GRAM_FROM_FLOPS = 1e6  # rows × columns²; below, QR is as quick and keeps more digits
# Sparse X goes to LSMR, which gives no rank, only where a factorisation is dear.
CHEAP_COLUMNS = 1000  # factorised within a second
_MAX_SPARSE_GRAM_COLUMNS = 5000  # a dense matrix of 200 MB
_MAX_SPARSE_QR_FLOPS = 2e11
_MAX_DENSE_ENTRIES = _MAX_SPARSE_GRAM_COLUMNS**2


@dataclass(frozen=True)
class Problem:
    rows: Rows  # whose y is a matrix
    alpha: float
    fit_intercept: bool


def solve(
    problem: Problem, earlier: AnyMoments | None = None, may_iterate: bool = True
) -> tuple[LeastSquaresFit, AnyMoments | None]:
    """The fit to these rows and the `earlier` ones, and their moments if it has any."""
    rows = problem.rows
    n, p = rows.n_rows, rows.n_features
    arguments = (p, problem.alpha, problem.fit_intercept)
    is_sparse_here = rows.is_sparse and isinstance(rows, MemoryRows)
    may_iterate = may_iterate and is_sparse_here and p > CHEAP_COLUMNS
    if may_iterate and p > min(n, _MAX_SPARSE_GRAM_COLUMNS):
        by_lsmr = _by_lsmr(problem)
        # Columns of very different sizes defeat LSMR, and are no trouble to QR.
        if (by_lsmr.converged and by_lsmr.is_least) or n * p > _MAX_DENSE_ENTRIES:
            return by_lsmr, None
        return _by_qr(problem, earlier)
    advice = 'Use GeneralizedLinearModel(solver="cg"), which needs no such matrix.'
    if n > p and n * p * p > _GRAM_FROM_FLOPS and not isinstance(earlier, RootMoments):
        require_side(p, "The Gram matrix", advice)
        moments: Any = joint_moments(rows, as_root=False)
        moments = moments if earlier is None else earlier + moments
        if fit := solve_gram(moments, *arguments, rows if earlier is None else None):
            return fit, moments
        if may_iterate and n * p * p > _MAX_SPARSE_QR_FLOPS:
            return _by_lsmr(problem), None
    require_entries((min(n, p), p), "The QR factor", advice)
    return _by_qr(problem, earlier)


def _by_qr(
    problem: Problem, earlier: AnyMoments | None
) -> tuple[LeastSquaresFit, RootMoments]:
    rows, p = problem.rows, problem.rows.n_features
    moments: Any = joint_moments(rows, as_root=True)
    moments = moments if earlier is None else with_root(earlier) + moments
    is_float32 = float32_columns(rows, np.zeros(p))
    fit = solve_root(moments, p, problem.alpha, problem.fit_intercept, is_float32)
    return fit, moments


def _by_lsmr(problem: Problem) -> LeastSquaresFit:
    rows: Any = problem.rows
    rows.require_finite(rows.data.X.values.data)
    origin = rows.centering_offset() * problem.fit_intercept
    data = rows.shifted(origin).whole()
    fit = solve_iteratively(data, problem.alpha, problem.fit_intercept)
    return replace(fit, intercept=fit.intercept - origin @ fit.W)
