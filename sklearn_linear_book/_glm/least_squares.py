"""Least squares with any penalty, as a Gaussian GLM on as few rows as will do.

A square root R of the moments of [X Y] has the same sums of squares as the rows do. So
one pass over them serves a fit, `partial_fit` and a whole path.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import ROUNDING, Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block, Rows
from .._data.storage import as_matrix
from .._model.deviance import SQUARED_ERROR
from .._model.objective import Objective
from .._model.penalty import Penalty
from .._moments import least_squares_route as plain
from .._moments.least_squares import LeastSquaresFit, intercept_at
from .._moments.moments import AnyMoments, with_root
from .._runtime.stop import Stop
from .._solver import solve as glm
from .._solver.path import solve_path
from .._solver.strengths import count_rows, strength_range

_SETTINGS = glm.Settings("auto", tol=1e-12, max_iter=500)


@dataclass(frozen=True)
class Problem:
    rows: Rows  # whose y is a matrix
    penalty: Penalty
    fit_intercept: bool


def solve(
    problem: Problem, earlier: AnyMoments | None = None, may_iterate: bool = True
) -> tuple[LeastSquaresFit, AnyMoments | None]:
    """As `least_squares_route.solve`, to which a plain ridge goes."""
    if (alpha := problem.penalty.even_ridge) is not None:
        ridge = plain.Problem(problem.rows, alpha, problem.fit_intercept)
        return plain.solve(ridge, earlier, may_iterate)
    path = LeastSquaresPath.of(problem, (), earlier, may_iterate)
    return next(path.solve(np.ones(1)))[0], path.moments


@dataclass(frozen=True)
class LeastSquaresPath:
    problems: list[glm.Problem]  # one for each target
    target_shape: tuple[int, ...]
    moments: AnyMoments | None
    rank: int | None
    mean: Array | None  # of [X Y], if the problems' rows are centred on it
    n_rows: int  # of the data, where a weight of 2 counts twice

    @classmethod
    def of(
        cls,
        problem: Problem,
        target_shape: tuple[int, ...],
        earlier: AnyMoments | None = None,
        may_iterate: bool = True,
    ) -> "LeastSquaresPath":
        rows, fit_intercept = problem.rows, problem.fit_intercept
        p, mean = rows.n_features, None
        is_large = p > plain.CHEAP_COLUMNS and (rows.is_sparse or p > rows.n_rows)
        if is_large and may_iterate:
            moments, rank = None, None
        else:
            fit, moments = plain.solve(
                plain.Problem(rows, 0.0, fit_intercept), earlier, False
            )
            assert moments is not None
            root, rank = with_root(moments).root, fit.rank
            if fit_intercept:
                mean = moments.mean[0]
                root = root * _varies(moments)
            else:
                root = np.vstack([root, np.sqrt(moments.count) * moments.mean])
            X, Y = np.ascontiguousarray(root[:, :p]), root[:, p:]
            rows, fit_intercept = (
                MemoryRows(Block(as_matrix(X), Y, np.ones(len(X)))),
                False,
            )
        squares = rows.sum_targets(lambda block: block.weight @ block.y**2)
        problems = []
        for target, total in enumerate(squares):
            one = rows.mapped(partial(one_target, target))
            objective = Objective.of(one, SQUARED_ERROR, problem.penalty, fit_intercept)
            objective = replace(objective, absolute_tol=1e-28 * total)
            problems.append(glm.Problem(objective, np.zeros(objective.size)))
        return cls(
            problems, target_shape, moments, rank, mean, count_rows(problem.rows)
        )

    def strength_range(self) -> tuple[float, float]:
        """Wide enough for every target."""
        ends = [strength_range(problem, self.n_rows) for problem in self.problems]
        return max(top for top, _ in ends), min(bottom for _, bottom in ends)

    def fits(self, strengths: Array) -> Iterator[dict[str, Any]]:
        for fit, objective in self.solve(strengths):
            figures = {"objective_": objective, "converged_": fit.converged}
            yield fit.attributes(self.target_shape) | figures

    def solve(self, strengths: Array) -> Iterator[tuple[LeastSquaresFit, float]]:
        """Each fit with its objective, summed over the targets."""
        paths = (solve_path(problem, strengths, _SETTINGS) for problem in self.problems)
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
            yield fit, 2 * sum(each.value for each in results)


def _varies(moments: AnyMoments) -> Array:
    """Which columns vary by more than the rounding of their mean."""
    return moments.variation > moments.count[0] * (ROUNDING * moments.mean[0]) ** 2


def one_target(target: int, block: Block) -> Block:
    return replace(block, y=block.y[:, target])
