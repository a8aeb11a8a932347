"""Least squares with any penalty. A ridge is solved from the moments, in `_moments/`.

Any other penalty, and any path, is a Gaussian GLM on as few rows as will do. A square
root R of the moments of [X Y] has the same sums of squares as the rows do. So one pass
over them serves a fit, `partial_fit` and a whole path.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._data.arrays import ROUNDING, Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block, Rows
from .._data.storage import as_matrix
from .._estimator.columns import InputColumns
from .._estimator.protocol import PathEntry
from .._model.deviance import SQUARED_ERROR
from .._model.objective import Objective
from .._model.penalty import ByColumn, Penalty
from .._moments.least_squares import LeastSquaresFit, intercept_at
from .._moments.least_squares_route import CHEAP_COLUMNS, RidgeProblem, solve_ridge
from .._moments.moments import AnyMoments, with_root, without_rows
from .._runtime.stop import Stop
from .._solver.path import solve_path
from .._solver.solve import Problem, Settings
from .._solver.strengths import count_rows, strength_range
from .._solver.warm_start import WarmStartCache
from .free_factors import centre_levels, free_factors, level_weights


@dataclass(frozen=True)
class LeastSquaresResult:
    fit: LeastSquaresFit
    moments: AnyMoments | None  # What `partial_fit` can go on from.


@dataclass(frozen=True)
class PreparedLeastSquares:
    columns: InputColumns
    rows: Rows  # Their y is a matrix.
    target_shape: tuple[int, ...]  # That of one row of the user's y.
    penalty: Penalty  # It has the strength 1.
    fit_intercept: bool
    settings: Settings

    def solve(
        self, strength: float, earlier: AnyMoments | None = None, is_batch: bool = False
    ) -> LeastSquaresResult:
        """The fit to these rows, and to the earlier ones of which it has the moments.

        A batch of `partial_fit` must leave moments, however wide it is.
        """
        rows, penalty = self.rows, self.penalty.times(strength)
        if penalty.is_smooth:
            problem = self.with_ridge(penalty.ridge)
            fit, moments = solve_ridge(problem, earlier, may_iterate=not is_batch)
        else:
            scaled = replace(self, penalty=penalty)
            gaussian = _GaussianProblems.of(scaled, earlier, is_batch)
            (fit, _), moments = next(gaussian.solve([1.0])), gaussian.moments
        # For wide data the moments are as large as the data.
        is_wide = rows.n_features > max(rows.n_rows, CHEAP_COLUMNS)
        kept = None if is_wide and not is_batch else moments
        return LeastSquaresResult(self._centred(fit, strength, moments), kept)

    def with_ridge(self, alpha: ByColumn) -> RidgeProblem:
        tol, max_iter = self.settings.tol, self.settings.max_iter
        return RidgeProblem(self.rows, alpha, self.fit_intercept, tol, max_iter)

    def solve_each(
        self, strengths: Sequence[float], cache: WarmStartCache | None = None
    ) -> Iterator[LeastSquaresResult]:
        """The fits along a path. The moments make them too cheap to need the cache."""
        if penalised := [strength for strength in strengths if strength]:
            along, moments = self._gaussian.solve(penalised), self._gaussian.moments
            moments = moments and without_rows(moments)
        for strength in strengths:
            if strength:
                fit = self._centred(next(along)[0], strength, moments)
                yield LeastSquaresResult(fit, moments)
            else:  # Only this route finds the solution of least norm.
                yield self.solve(0.0)

    def strength_range(self) -> tuple[float, float]:
        """A range that is wide enough for every target."""
        n_rows = count_rows(self.rows)
        ends = [strength_range(each, n_rows) for each in self._gaussian.problems]
        return max(top for top, _ in ends), min(bottom for _, bottom in ends)

    def path(self, strengths: Array) -> Iterator[PathEntry]:
        fits = self._gaussian.solve(strengths.tolist())
        for strength, (fit, objective) in zip(strengths, fits, strict=True):
            fit = self._centred(fit, strength, self._gaussian.moments)
            yield PathEntry(*fit.shaped(self.target_shape), objective, fit.converged)

    def _centred(
        self, fit: LeastSquaresFit, strength: float, moments: AnyMoments | None
    ) -> LeastSquaresFit:
        """Each free factor's levels lie around zero. The moments cover all batches."""
        if not (self.columns.factors and self.fit_intercept):
            return fit
        penalty = self.penalty.times(strength)
        if not (free := free_factors(self.columns.levels, penalty, len(fit.W))):
            return fit
        weights = self.rows.sum(level_weights) if moments is None else moments.mean[0]
        coef, intercept = fit.W.T.copy(), fit.intercept.copy()
        centre_levels(coef, intercept, free, weights)
        return replace(fit, W=coef.T, intercept=intercept)

    @cached_property
    def _gaussian(self) -> "_GaussianProblems":
        return _GaussianProblems.of(self)


@dataclass(frozen=True)
class _GaussianProblems:
    """The Newton solver's problem for each target."""

    problems: list[Problem]
    moments: AnyMoments | None
    rank: int | None
    mean: Array | None  # That of [X Y], if the problems' rows are centred on it.
    settings: Settings

    @classmethod
    def of(
        cls,
        prepared: PreparedLeastSquares,
        earlier: AnyMoments | None = None,
        is_batch: bool = False,
    ) -> Self:
        rows, fit_intercept = prepared.rows, prepared.fit_intercept
        p, moments, rank, mean = rows.n_features, None, None, None
        is_large = p > CHEAP_COLUMNS and (rows.is_sparse or p > rows.n_rows)
        if is_batch or not is_large:
            unpenalised = prepared.with_ridge(0.0)
            fit, moments = solve_ridge(unpenalised, earlier, may_iterate=False)
            assert moments is not None  # Only an iterative solve leaves none.
            rank, mean = fit.rank, moments.mean[0] if fit_intercept else None
            rows, fit_intercept = _root_as_rows(moments, p, fit_intercept), False
        shared = Objective.of(rows, SQUARED_ERROR, prepared.penalty, fit_intercept)
        shared = shared.without_empty_columns()
        squares = rows.sum_targets(lambda block: block.weight @ block.y**2)
        problems = []
        for target, total in enumerate(squares):
            one = shared.rows.mapped(partial(one_target, target))
            objective = replace(shared, rows=one, absolute_tol=1e-28 * total)
            problems.append(Problem(objective, np.zeros(objective.size)))
        return cls(problems, moments, rank, mean, prepared.settings)

    def solve(
        self, strengths: Sequence[float]
    ) -> Iterator[tuple[LeastSquaresFit, float]]:
        """Each fit with its objective, summed over the targets."""
        paths = (solve_path(each, strengths, self.settings) for each in self.problems)
        unpack = self.problems[0].objective.layout.unpack
        for results in zip(*paths, strict=True):
            coefs, intercepts = zip(
                *(unpack(each.theta) for each in results), strict=True
            )
            W, intercept = np.vstack(coefs).T, np.hstack(intercepts)
            if self.mean is not None:
                intercept = intercept_at(self.mean, W, True)
            converged = all(each.stop is Stop.CONVERGED for each in results)
            fit = LeastSquaresFit(W, intercept, self.rank, results[0].solver, converged)
            n_iter = max(1, *(len(each.values) for each in results))
            yield replace(fit, n_iter=n_iter), 2 * sum(each.value for each in results)


def _root_as_rows(moments: AnyMoments, p: int, is_centred: bool) -> MemoryRows:
    """A few rows with the same sums of squares and products as the data."""
    root = with_root(moments).root
    if is_centred:  # A column that varies only by the rounding of its mean is constant.
        noise = moments.count[0] * (ROUNDING * moments.mean[0]) ** 2
        root = root * (moments.variation > noise)
    else:
        root = np.vstack([root, np.sqrt(moments.count) * moments.mean])
    X, Y = np.ascontiguousarray(root[:, :p]), root[:, p:]
    return MemoryRows(Block(as_matrix(X), Y, np.ones(len(X))))


def one_target(target: int, block: Block) -> Block:
    return replace(block, y=block.y[:, target])
