"""What `newton.py` keeps for each block of rows. Only sums over them leave it."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy.linalg.blas import daxpy
from sklearn.utils.extmath import row_norms

from .._data import matrix
from .._data.matrix import Array, Matrix
from .._native import multipliers as loops
from .._native.support_grams import rows_with_new_support, update_pair_grams
from .._runtime.threads import thread_map
from .newton_low_rank import supports
from .problem import SVMProblem

# What a matrix product for a pair of classes costs, in the loop's multiplications.
_PAIR_OVERHEAD = 4e5
_PAIR_OVERHEAD_BY_ROW = 100


class Multipliers:
    """The rows' q = project(U), where U = P + σ_i (Δ[y_i] + f(x_i))."""

    def __init__(self, problem: SVMProblem, Q: Array | None = None):
        self.problem = problem = _for_kernels(problem)
        self.Q = problem.zero().Q if Q is None else Q.copy()
        # The points to project, and their change along a step. New arrays of this size
        # would take longer to get than to fill.
        self.U, self.D = np.empty(self.Q.shape), np.empty(self.Q.shape)
        self.vertex = np.empty(len(problem.y), dtype=np.intp)
        self.all_rows = np.arange(len(problem.y))
        self.sigma_factor = _sigma_factor(problem.X)
        self.c_over_factor = problem.c / self.sigma_factor
        self.pairs = PairGrams(replace(problem, c=problem.c * self.sigma_factor))
        self.free, self.active = np.empty(0, np.intp), self.pairs.support[:0, :-1]

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(_realigned(state))

    def recentre(self, beta: Array, sigma: float) -> Array:
        """Set P ← p. Returns the loss's gradient, and writes U, Q and vertex."""
        self.centre, problem = self.Q.copy(), self.problem
        U = self._scores(beta, self.U)
        U -= U[problem.own][:, None]
        U += problem.margins
        U *= sigma * self.sigma_factor[:, None]
        U += self.centre
        loops.project_rows(U, problem.y, self.Q, self.vertex)
        return matrix.transposed_product(problem.X, problem.c[:, None] * self.Q)

    def squared_move(self) -> float:
        """Of p from P."""
        moved = self.Q - self.centre
        return float(self.c_over_factor @ np.einsum("ik,ik->i", moved, moved))

    def find_supports(self) -> int:
        """1 if any has changed since the last call."""
        before = (self.free, self.active)
        self.free = np.flatnonzero(self.vertex < 0)
        self.active = supports(self.problem, self.Q, self.vertex, self.free)
        return int(not all(map(np.array_equal, before, (self.free, self.active))))

    def pair_grams(self) -> Array:
        """It writes `pairs`."""
        return self.pairs.at(self.Q, self.vertex)

    def gradient_after_recentring(self, beta: Array, sigma: float) -> Array:
        """The change in the loss's gradient, were all supports to stay."""
        self.find_supports()
        X, active = self.problem.X[self.free], self.active
        uneven = active * (matrix.scores(X, beta) + self.problem.margins[self.free])
        uneven -= active * (uneven.sum(axis=1) / active.sum(axis=1))[:, None]
        uneven *= sigma * self.pairs.problem.c[self.free, None]
        return matrix.transposed_product(X, uneven)

    def aim(self, step_times_sigma: Array) -> float:
        """Begin a line search. Returns `slope_change` at 1, and writes D."""
        D = self._scores(step_times_sigma, self.D)
        D *= self.sigma_factor[:, None]
        self.moving = self.all_rows
        change = self.slope_change(1.0, was_too_long=True)
        self.unsettled = self.moving
        return change

    def slope_change(self, t: float, was_too_long: bool) -> float:
        """σ times that of the loss. After a step that was too long, all are shorter."""
        rows, y = self._unsettled(was_too_long), self.problem.y
        self.moving = loops.unsettled_rows(self.U, self.D, y, self.vertex, rows, t)
        return loops.slope_change(
            self.U, self.D, self.Q, y, self.c_over_factor, self.moving, t
        )

    def advance(self, length: float, was_too_long: bool) -> Array:
        """Returns the change in the loss's gradient, and writes U, Q and vertex."""
        rows, problem = self._unsettled(was_too_long), self.problem
        daxpy(self.D.ravel(), self.U.ravel(), a=length)
        change = loops.reproject(
            self.U, self.Q, problem.y, problem.c, rows, self.vertex
        )
        return matrix.transposed_product(problem.X[rows], change)

    def _unsettled(self, was_too_long: bool) -> Array:
        if was_too_long:
            self.unsettled = self.moving
        return self.unsettled

    def _scores(self, beta: Array, scores: Array) -> Array:
        X = self.problem.X
        if isinstance(X, np.ndarray):
            np.matmul(X, beta[:-1], out=scores)
        else:
            scores[:] = X @ beta[:-1]
        if self.problem.fit_intercept:
            scores += beta[-1]
        return scores


def _for_kernels(problem: SVMProblem) -> SVMProblem:
    """With the types, the layout and the alignment that the compiled loops need."""
    y, c = (
        np.require(problem.y, np.intp, ["A", "C"]),
        np.require(problem.c, float, ["A", "C"]),
    )
    if y is problem.y and c is problem.c:
        return problem
    return replace(problem, y=y, c=c)


def _realigned(state: dict[str, object]) -> dict[str, object]:
    """Arrays that Dask has sent to another worker can start at any byte."""

    def realigned(value: object) -> object:
        if isinstance(value, SVMProblem):
            return _for_kernels(value)
        return matrix.aligned(value) if isinstance(value, np.ndarray) else value

    return {name: realigned(value) for name, value in state.items()}


def _sigma_factor(X: Matrix) -> Array:
    """σ_i / σ. A far-out row gets a shorter step, or its kinks would cut every move."""
    length = np.sqrt(1 + row_norms(X, squared=True))
    return np.minimum(np.median(length) / length, 1.0)


class PairGrams:
    """A Gram matrix for each pair of classes, updated for the rows that changed."""

    def __init__(self, problem: SVMProblem):
        self.problem = problem
        n_classes, width = problem.n_classes, problem.X.shape[1] + 1
        self.pairs = [(k, m) for k in range(n_classes) for m in range(k)]
        self.grams = np.zeros((len(self.pairs), width * (width + 1) // 2))
        self.support = np.zeros((len(problem.y), n_classes + 1), dtype=bool)
        self.n_updates = 0

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(_realigned(state))

    def copy(self) -> "PairGrams":
        twin = copy(self)
        twin.grams, twin.support = self.grams.copy(), self.support.copy()
        return twin

    def at(self, Q: Array, vertex: Array) -> Array:
        problem = self.problem
        rows = rows_with_new_support(Q, problem.y, vertex, self.support)
        self.n_updates += len(rows)
        if self.n_updates > 3 * np.count_nonzero(vertex < 0):  # sheds rounding too
            self.grams[:], self.support[:], self.n_updates = 0.0, False, 0
            rows = np.flatnonzero(vertex < 0)
        for start in range(0, len(rows), 2048):
            batch = rows[start : start + 2048]
            add = self._add_by_rows
            if self._repays_products(supports(problem, Q, vertex, batch), batch):
                add = self._add_by_pairs
            add(
                np.require(matrix.dense(problem.X[batch]), float, ["A", "C"]),
                batch,
                Q,
                vertex,
            )
        return self.grams

    def _repays_products(self, now: Array, rows: Array) -> bool:
        n_classes = np.count_nonzero(now | self.support[rows, :-1], axis=1)
        work = n_classes @ n_classes * self.grams.shape[1]
        return work > len(self.pairs) * (
            _PAIR_OVERHEAD + _PAIR_OVERHEAD_BY_ROW * len(rows)
        )

    def _add_by_rows(self, X: Array, rows: Array, Q: Array, vertex: Array) -> None:
        y, c = self.problem.y, self.problem.c
        update_pair_grams(self.grams, X, rows, Q, y, c, vertex, self.support)

    def _add_by_pairs(self, X: Array, rows: Array, Q: Array, vertex: Array) -> None:
        """`_add_by_rows`, with one matrix product for each pair of classes."""
        c, before = self.problem.c[rows], self.support[rows, :-1]
        now = supports(self.problem, Q, vertex, rows)
        old, new = (c / np.maximum(a.sum(axis=1), 1) for a in (before, now))
        X_hat = np.column_stack([X, np.ones(len(X))])
        lower = np.tri(X_hat.shape[1], dtype=bool)

        def add(pair: int) -> None:
            k, m = self.pairs[pair]
            weight = new * (now[:, k] & now[:, m]) - old * (before[:, k] & before[:, m])
            if len(changed := np.flatnonzero(weight)):
                Z = X_hat[changed]
                self.grams[pair] += ((Z.T * weight[changed]) @ Z)[lower]

        list(thread_map(add, range(len(self.pairs))))
        self.support[rows] = np.column_stack([now, now.any(axis=1)])
