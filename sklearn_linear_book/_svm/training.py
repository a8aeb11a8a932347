"""From an SVM's parameters and data to its problem, and from a solution back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh

from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import (
    Block,
    require_finite_X,
    sampled_centering_offset,
    spread_indices,
)
from .._data.storage import as_matrix
from .._estimator.progress import Progress
from .._estimator.wrapping import require_square
from .._runtime.warn import warn
from .._validation.classes import Classes, Targets, as_class_rows, as_stored
from ..exceptions import IndefiniteKernelWarning
from .kernels import Kernel, KernelMatrix, entry_variance, is_indefinite
from .problem import ShardedProblem, Solution, SVMProblem

_LARGE_COLUMN = 1e3  # A warning names the columns with a larger root mean square.


@dataclass(frozen=True)
class WeightsTraining:
    """Of weights alone, since the multipliers stay with their rows."""

    problem: Any
    classes: Classes
    origin: Array  # subtracted from a linear problem's X

    @classmethod
    def of_rows(
        cls, svm: Any, rows: Any, classes: Classes, margins: Array
    ) -> "WeightsTraining":
        origin = rows.centering_offset() * svm.fit_intercept
        cost, has_intercept = (
            margins[np.ix_(classes.live, classes.live)],
            svm.fit_intercept,
        )
        parts = rows.shifted(origin).shards(partial(_part, svm.C, cost, has_intercept))
        problem = ShardedProblem(
            parts, rows.n_rows, rows.n_features, cost, has_intercept
        )
        return cls(problem, classes, origin)

    def attributes(self, solution: Solution, all_rows: bool = False) -> dict[str, Any]:
        model, intercept = {"classes_": self.classes.labels}, solution.intercept
        if solution.W is not None:
            model["coef_"] = self._stored(solution.W.T)
            intercept = intercept - self.origin @ solution.W
        return model | {"intercept_": self._stored(intercept, -np.inf)}

    def reporter(self, progress: Progress) -> Callable[[Solution], bool]:
        return lambda solution: progress.iteration(
            partial(self.attributes, solution, all_rows=True),
            objective=solution.objective,
            duality_gap=solution.gap,
        )

    def start_from(self, svm: Any) -> Solution | None:
        """The fitted weights; None if they were for other classes or columns."""
        has_same_columns = np.shape(getattr(svm, "coef_", 0))[1:] == self.origin.shape
        if not (self.classes.were_fitted_by(svm) and has_same_columns):
            return None
        W = self._solved(svm.coef_).T
        intercept = self._solved(svm.intercept_) + self.origin @ W
        return replace(
            self.problem.zero(), W=W, intercept=intercept * svm.fit_intercept
        )

    def large_columns(self) -> Array:
        """Those of a linear problem that dwarf the intercept, the largest first."""
        problem = self.problem
        if isinstance(problem, SVMProblem):
            if not problem.is_linear:
                return np.empty(0, dtype=int)
            problem = ShardedProblem.of(problem)
        mean_square = problem.parts.sum(_column_squares) / problem.n_rows
        order = np.argsort(-mean_square, kind="stable")
        return order[mean_square[order] > _LARGE_COLUMN**2]

    def _stored(self, values: Array, fill: float = 0.0) -> Array:
        return self.classes.widen(np.ascontiguousarray(as_stored(values)), fill)

    def _solved(self, values: Array) -> Array:
        return as_class_rows(self.classes.narrow(values))


def _column_squares(part: SVMProblem) -> Array:
    return as_matrix(part.X).column_squares(np.ones(len(part.y)))


def _part(C: float, cost: Array, fit_intercept: bool, block: Block) -> SVMProblem:
    require_finite_X(X := block.X.values)
    X = X if sparse.issparse(X) else np.require(X, requirements=["A", "C"])
    return SVMProblem(X, np.array(block.y), C * block.weight, cost, fit_intercept)


@dataclass(frozen=True)
class SVMTraining(WeightsTraining):
    """In memory, with kernels and support vectors."""

    X: ArrayOrCSR  # as given
    kept: Array  # the rows that have weight, which make up the problem

    @classmethod
    def of(
        cls, svm: Any, X: ArrayOrCSR, targets: Targets, margins: Array
    ) -> "SVMTraining":
        classes, kept = targets.classes, np.flatnonzero(targets.weight)
        origin = np.zeros(X.shape[1])
        features: Any
        if svm.kernel == "precomputed":
            require_square(X)
            features = KernelMatrix(X, None, kept)
        else:
            features = X if len(kept) == X.shape[0] else X[kept]
            features = features.astype(np.float64, copy=False)
        if svm.kernel == "linear":
            if svm.fit_intercept:  # a shift then changes only b, and helps all solvers
                origin = _linear_origin(features)
            features = as_matrix(features).shifted(origin).values
            if not sparse.issparse(features):
                features = np.require(features, requirements=["A", "C"])
        elif svm.kernel != "precomputed":
            gamma = _gamma(svm.gamma, features, targets.sample_weight[kept])
            centre = kernel_origin(svm.kernel, features)
            features = as_matrix(features).shifted(centre).values
            kernel = Kernel(svm.kernel, gamma, svm.degree, svm.coef0)
            features = KernelMatrix.of(features, kernel, kept)
        if svm.kernel not in ("linear", "rbf"):
            features = replace(features, is_indefinite=_warn_if_indefinite(features))
        problem = SVMProblem(
            features,
            classes.live_index(targets.codes)[kept],
            svm.C * targets.weight[kept],
            margins[np.ix_(classes.live, classes.live)],
            svm.fit_intercept,
        )
        return cls(problem, classes, origin, X, kept)

    def attributes(self, solution: Solution, all_rows: bool = False) -> dict[str, Any]:
        """Fitted attributes. `all_rows` gives every iterate the same shapes."""
        is_support = solution.Q.any(axis=1) | all_rows
        model = super().attributes(solution) | {
            "support_": self.kept[is_support],
            "dual_coef_": self._stored(
                self.problem.dual_coef(solution.Q)[is_support].T
            ),
        }
        if solution.W is None and (kernel := self.problem.X.kernel) is not None:
            vectors = self.X[self.kept[is_support]].astype(np.float64, copy=False)
            model |= {"support_vectors_": vectors, "gamma_": kernel.gamma}
        return model

    def start_from(self, svm: Any) -> Solution | None:
        """A feasible point near the fitted model; None if that was for other data."""
        problem = self.problem
        if not (
            self.classes.were_fitted_by(svm)
            and hasattr(svm, "coef_") == problem.is_linear
            and np.isin(getattr(svm, "support_", -1), self.kept).all()
        ):
            return None
        Q = problem.zero().Q
        Q[np.searchsorted(self.kept, svm.support_)] = -self._solved(svm.dual_coef_).T
        Q = np.maximum(Q, 0.0) / problem.c[:, None]
        Q[problem.own] = 0.0
        Q /= np.maximum(Q.sum(axis=1, keepdims=True), 1.0)  # C may have fallen
        Q[problem.own] = -Q.sum(axis=1)
        if not problem.is_linear:
            return Solution(None, self._solved(svm.intercept_) * svm.fit_intercept, Q)
        weights = super().start_from(svm)
        return weights and replace(weights, Q=Q)


def _linear_origin(X: ArrayOrCSR) -> Array:
    """A trimmed mean; or the median, where a long tail draws even that away.

    Seen from afar, all the ordinary rows of a column look like the intercept.
    """
    origin = sampled_centering_offset(as_matrix(X))
    if sparse.issparse(X):
        return origin
    # NumPy's vectorised sort along the rows of a C array is quicker than its median.
    sample = as_matrix(X[spread_indices(len(X), 1000)])
    columns = sample.shifted(origin).values.T.copy()
    columns.sort()
    n = columns.shape[1]
    mean, median = columns[:, n // 25 : n - n // 25].mean(axis=1), columns[:, n // 2]
    spread = np.sort(np.abs(columns - median[:, None]))[:, n // 2]
    is_drawn_away = (spread > 0) & (np.abs(mean - median) > 10 * spread)
    return origin + np.where(is_drawn_away, median, mean)


def kernel_origin(kind: Any, X: ArrayOrCSR) -> Array:
    """Distances do not depend on the origin, but their digits do."""
    if kind != "rbf" or X.shape[0] == 0:
        return np.zeros(X.shape[1])
    return sampled_centering_offset(as_matrix(X))


def _gamma(gamma: float | str, X: ArrayOrCSR, weight: Array) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    variance = entry_variance(X, weight)
    return 1 / (X.shape[1] * variance) if variance > (1e-14 * X[0, 0]) ** 2 else 1.0


def _warn_if_indefinite(kernel: KernelMatrix) -> bool:
    """Judged on a sample of the rows. A kernel that is not symmetric is refused."""
    rows = spread_indices(len(kernel.kept), 400)
    block = kernel.among(rows)
    if np.abs(block - block.T).max() > 1e-5 * np.abs(block).max():
        raise ValueError(
            "The kernel matrix is not symmetric. Its rows and its columns must be the "
            "training rows in the same order."
        )
    values = eigvalsh(block)
    if is_indefinite(values):
        warn(
            f"The kernel is not positive semidefinite (it has an eigenvalue of "
            f"{values[0]:.3g} or less), so the duality gap is no bound. Pass "
            "similarities, not distances, and keep coef0 at 0 or more.",
            IndefiniteKernelWarning,
        )
    return is_indefinite(values)
