"""From an SVM's parameters and data to its problem, and from a solution back."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh

from .._data.arrays import Array, ArrayOrCSR
from .._data.column_scales import column_scales
from .._data.matrix import Matrix
from .._data.memory_rows import MemoryRows
from .._data.rows import (
    Block,
    Rows,
    require_finite_X,
    sampled_centering_offset,
    spread_indices,
)
from .._data.storage import as_matrix
from .._estimator.columns import InputColumns, KeptColumns
from .._estimator.progress import History
from .._estimator.protocol import Attributes
from .._estimator.sharing import Grid
from .._estimator.wrapping import require_square
from .._runtime.warn import warn
from .._validation.by_column import Columns
from .._validation.classes import Classes, Targets, as_class_rows, as_stored
from ..exceptions import IndefiniteKernelWarning
from .kernels import Kernel, KernelKind, KernelMatrix, entry_variance, is_indefinite
from .problem import ShardedProblem, Solution, SVMProblem, for_compiled_loops
from .solve import SVMResult, SVMSettings, solve

_LARGE_COLUMN = 1e3  # A warning names the columns with a larger root mean square.
_SAMPLED_ROWS = 200  # A kernel's size is judged on so many rows.


class SVMParameters(Protocol):
    """The parameters of the estimator that define its problem."""

    C: float
    kernel: KernelKind
    gamma: float | str
    degree: int
    coef0: float
    standardize: Any
    fit_intercept: bool


class FittedSVM(Protocol):
    """What a warm start reads. Which of the arrays exist depends on the last fit."""

    fit_intercept: bool
    coef_: Array
    intercept_: Array
    support_: Array
    dual_coef_: Array


@dataclass(frozen=True)
class SVMFit:
    result: SVMResult
    history: dict[str, Array]


@dataclass(frozen=True)
class PreparedWeights:
    """A problem, and what is needed to turn its weights into fitted attributes.

    This is all that a fit on Dask has, where the multipliers stay beside their rows.
    """

    problem: SVMProblem | ShardedProblem
    classes: Classes
    columns: InputColumns
    kept: KeptColumns
    origin: Array  # What was subtracted from each column of a linear problem.
    scale: Array | None  # What each was then divided by, if any was.

    @classmethod
    def of_rows(
        cls, svm: SVMParameters, rows: Rows, classes: Classes, margins: Array
    ) -> "PreparedWeights":
        """The linear problem of rows on Dask, with a part beside each chunk."""
        from .._dask.rows import DaskRows  # Dask is optional.

        assert isinstance(rows, DaskRows)
        origin = rows.centering_offset() * svm.fit_intercept
        cost = margins[np.ix_(classes.live, classes.live)]
        has_intercept = svm.fit_intercept
        scale = scales_of(svm, rows)
        part = partial(_part, svm.C, cost, has_intercept, scale)
        parts = rows.shifted(origin).shards(part)
        problem = ShardedProblem(
            parts, rows.n_rows, rows.n_features, cost, has_intercept
        )
        columns = InputColumns.seen_by(svm)
        kept = KeptColumns(rows.n_features)
        return cls(problem, classes, columns, kept, origin, scale)

    def attributes(self, solution: Solution, all_rows: bool = False) -> Attributes:
        """The fitted attributes, with `coef_` on the kept columns."""
        model, intercept = {"classes_": self.classes.labels}, solution.intercept
        if solution.W is not None:
            W = solution.W if self.scale is None else solution.W / self.scale[:, None]
            model["coef_"] = self._stored(W.T)
            intercept = intercept - self.origin @ W
        return model | {"intercept_": self._stored(intercept, -np.inf)}

    def solve(
        self, settings: SVMSettings, start: Solution | None, history: History
    ) -> SVMFit:
        def report(solution: Solution) -> bool:
            return history.iteration(
                partial(self.attributes, solution, all_rows=True),
                objective=solution.objective,
                duality_gap=solution.gap,
            )

        result = solve(self.problem, start, settings, report)
        return SVMFit(result, history.arrays())

    def start_from(self, svm: FittedSVM) -> Solution | None:
        """The fitted weights; None if they were for other classes or columns."""
        fitted_shape = np.shape(getattr(svm, "coef_", 0))
        has_same_columns = fitted_shape[1:] == (self.kept.n_given,)
        if not (self.classes.were_fitted_by(svm) and has_same_columns):
            return None
        W = self._solved(self.kept.narrow(svm.coef_)).T
        intercept = self._solved(svm.intercept_) + self.origin @ W
        W = W if self.scale is None else W * self.scale[:, None]
        return replace(
            self.problem.zero(), W=W, intercept=intercept * svm.fit_intercept
        )

    def column_scales(self) -> Array | None:
        """`scale` for each entry of `coef_`, with 1 for a column that is not kept."""
        if self.scale is None:
            return None
        scales = np.ones(self.kept.n_given)
        scales[self.kept.as_given(np.arange(len(self.scale)))] = self.scale
        return scales

    def large_columns(self) -> Array:
        """The columns of a linear problem that dwarf the intercept, largest first."""
        problem = self.problem
        if isinstance(problem, SVMProblem):
            if not problem.is_linear:
                return np.empty(0, dtype=int)
            problem = ShardedProblem.of(problem)
        mean_square = problem.parts.sum(_column_squares) / problem.n_rows
        order = np.argsort(-mean_square, kind="stable")
        return self.kept.as_given(order[mean_square[order] > _LARGE_COLUMN**2])

    def _stored(self, values: Array, fill: float = 0.0) -> Array:
        """From a row for each class of the problem to the rows that a model stores."""
        return self.classes.widen(np.ascontiguousarray(as_stored(values)), fill)

    def _solved(self, values: Array) -> Array:
        """The inverse of `_stored`."""
        return as_class_rows(self.classes.narrow(values))


def _column_squares(part: SVMProblem) -> Array:
    return as_matrix(part.features).column_squares(np.ones(len(part.y)))


def scales_of(
    svm: SVMParameters, rows: Rows, kept: KeptColumns | None = None
) -> Array | None:
    """What `standardize` divides the columns of these rows by; None for nothing."""
    if svm.standardize is False:
        return None
    is_scaled = Columns(svm).scaled(svm.standardize)
    is_scaled = kept.narrow(is_scaled) if kept else is_scaled
    return column_scales(rows, is_scaled) if is_scaled.any() else None


def _divided(X: ArrayOrCSR, scale: Array | None) -> ArrayOrCSR:
    if scale is None:
        return X
    if isinstance(X, np.ndarray):
        return X / scale
    return sparse.csr_array((X.data / scale[X.indices], X.indices, X.indptr), X.shape)


def _part(
    C: float, cost: Array, fit_intercept: bool, scale: Array | None, block: Block
) -> SVMProblem:
    """The problem of one block's rows."""
    require_finite_X(block.X.values)
    X = for_compiled_loops(_divided(block.X.values, scale))
    return SVMProblem(X, np.array(block.y), C * block.weight, cost, fit_intercept)


@dataclass(frozen=True)
class PreparedSVM(PreparedWeights):
    """A fit in memory, which also has multipliers, support vectors and kernels."""

    problem: SVMProblem
    X: ArrayOrCSR  # As the user gave it.
    live_rows: Array  # The rows that have weight, which make up the problem.
    weight: Array  # Their weights.

    @classmethod
    def of(
        cls, svm: SVMParameters, X: ArrayOrCSR, targets: Targets, margins: Array
    ) -> "PreparedSVM":
        classes, kept = targets.classes, np.flatnonzero(targets.weight)
        columns, origin = KeptColumns(X.shape[1]), np.zeros(0)
        weight, scale = targets.weight[kept], None
        data: ArrayOrCSR | KernelMatrix
        if svm.kernel == "precomputed":
            require_square(X)
            data = _checked_kernel(KernelMatrix(X, None, kept))
        else:
            given = as_matrix(X if len(kept) == X.shape[0] else X[kept])
            given = given.astype(np.float64)
            if not callable(svm.kernel):  # A user's function may rely on every column.
                columns = KeptColumns.worth_keeping(given.used_columns())
            used = columns.of(given)
            if svm.kernel == "linear":
                # With an intercept a shift changes only b, and it helps every solver.
                origin = np.zeros(used.shape[1])
                if svm.fit_intercept:
                    origin = _linear_origin(used)
                if svm.standardize is not False:
                    rows = MemoryRows(Block(used, targets.codes[kept], weight))
                    scale = scales_of(svm, rows, columns)
                data = for_compiled_loops(_divided(used.shifted(origin).values, scale))
            else:
                gamma = _gamma(svm.gamma, given.values, targets.sample_weight[kept])
                kernel = Kernel(svm.kernel, gamma, svm.degree, svm.coef0)
                centred = used.shifted(kernel_origin(svm.kernel, used.values))
                data = _checked_kernel(KernelMatrix.of(centred.values, kernel, kept))
        problem = SVMProblem(
            data,
            classes.live_index(targets.codes)[kept],
            svm.C * weight,
            margins[np.ix_(classes.live, classes.live)],
            svm.fit_intercept,
        )
        given_columns = InputColumns.seen_by(svm)
        return cls(
            problem, classes, given_columns, columns, origin, scale, X, kept, weight
        )

    def with_C(self, C: float) -> "PreparedSVM":
        return replace(self, problem=replace(self.problem, c=C * self.weight))

    def attributes(self, solution: Solution, all_rows: bool = False) -> Attributes:
        """Fitted attributes. `all_rows` gives every iterate the same shapes."""
        is_support = solution.Q.any(axis=1) | all_rows
        model = super().attributes(solution) | {
            "support_": self.live_rows[is_support],
            "dual_coef_": self._stored(
                self.problem.dual_coef(solution.Q)[is_support].T
            ),
        }
        if (
            solution.W is None
            and (kernel := self.problem.kernel_matrix.kernel) is not None
        ):
            vectors = self.X[self.live_rows[is_support]].astype(np.float64, copy=False)
            model |= {"support_vectors_": vectors, "gamma_": kernel.gamma}
        return model

    def start_from(self, svm: FittedSVM) -> Solution | None:
        """A feasible point near the fitted model; None if that was for other data."""
        problem = self.problem
        if not (
            self.classes.were_fitted_by(svm)
            and hasattr(svm, "coef_") == problem.is_linear
            and np.isin(getattr(svm, "support_", -1), self.live_rows).all()
        ):
            return None
        Q = problem.zero().Q
        Q[np.searchsorted(self.live_rows, svm.support_)] = -self._solved(
            svm.dual_coef_
        ).T
        Q = np.maximum(Q, 0.0) / problem.c[:, None]
        Q[problem.own] = 0.0
        # If C has fallen, a row's multipliers must shrink to fit on their simplex.
        Q /= np.maximum(Q.sum(axis=1, keepdims=True), 1.0)
        Q[problem.own] = -Q.sum(axis=1)
        if not problem.is_linear:
            return Solution(None, self._solved(svm.intercept_) * svm.fit_intercept, Q)
        weights = super().start_from(svm)
        return weights and replace(weights, Q=Q)


def _linear_origin(X: Matrix) -> Array:
    """Each column's trimmed mean, or its median where a long tail draws that away.

    About a far-off origin the ordinary rows of a column are nearly constant, so that a
    solver can hardly tell its weight from the intercept. To keep a sparse X sparse,
    only its far-off columns are shifted.
    """
    origin = sampled_centering_offset(X)
    if X.is_sparse:
        return origin
    # NumPy's vectorised sort along the rows of a C array is quicker than its median.
    sample = X.rows(spread_indices(X.shape[0], 1000))
    columns = sample.shifted(origin).values.T.copy()
    columns.sort()
    n = columns.shape[1]
    mean, median = columns[:, n // 25 : n - n // 25].mean(axis=1), columns[:, n // 2]
    spread = np.sort(np.abs(columns - median[:, None]))[:, n // 2]
    is_drawn_away = (spread > 0) & (np.abs(mean - median) > 10 * spread)
    return origin + np.where(is_drawn_away, median, mean)


def kernel_grid(kernel: KernelMatrix) -> Grid:
    """C from 0.01 to 1,000, with one end extended if the kernel is far from size 1."""
    block = kernel.among(spread_indices(len(kernel.kept), _SAMPLED_ROWS))
    # This is the variance of the rows in the kernel's feature space.
    variance = np.diagonal(block).mean() - block.mean()
    size = 10 ** np.trunc(np.log10(variance)) if variance > 0 else 1.0
    return Grid.of_strengths("C", (100 * max(size, 1), 1e-3 * min(size, 1)))


def kernel_origin(kind: KernelKind, X: ArrayOrCSR) -> Array:
    """What to subtract from the rows before a kernel is computed.

    A shift leaves the RBF kernel as it is, and keeps digits on far-off columns.
    """
    if kind != "rbf" or X.shape[0] == 0:
        return np.zeros(X.shape[1])
    return sampled_centering_offset(as_matrix(X))


def _gamma(gamma: float | str, X: ArrayOrCSR, weight: Array) -> float:
    """The number that `gamma` stands for. Empty columns count, as they do in `SVC`."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    variance = entry_variance(X, weight)
    return 1 / (X.shape[1] * variance) if variance > (1e-14 * X[0, 0]) ** 2 else 1.0


def _checked_kernel(kernel: KernelMatrix) -> KernelMatrix:
    """Refuse a kernel that is not symmetric; mark and warn of an indefinite one.

    Both are judged on a sample of the rows. The RBF kernel is never either.
    """
    if kernel.rbf is not None:
        return kernel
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
    return replace(kernel, is_indefinite=is_indefinite(values))
