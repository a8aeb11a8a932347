"""What `newton.py` keeps for each block of rows. Only sums over them leave it."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.blas import daxpy
from sklearn.utils.extmath import row_norms

from .._data.arrays import Array, ArrayOrCSR
from .._data.storage import as_matrix
from .._native import multipliers, row_products
from .._native.support_grams import changed_rows, update_grams, zero_grams
from .._runtime.threads import thread_map
from .problem import SVMProblem, for_compiled_loops

_BATCH_ROWS = 2048  # So many rows are made dense at a time, for the Gram matrices.
_WORK_OF_A_TASK = 2**22  # Fewer multiplications than this do not repay a thread.


class Multipliers:
    """The rows' q = project(U), where U = P + σ_i (Δ[y_i] + f(x_i)).

    `vertex` is the class that has all of a row's mass, or −1 if the row is free.
    `support` marks the classes on which a free row has mass.
    """

    def __init__(self, problem: SVMProblem, Q: Array | None = None):
        self.problem = problem = _aligned_problem(problem)
        # Only a dense X has compiled products. Those with a sparse X are bound by cache
        # misses, so a compiled loop does not beat SciPy's.
        self.is_sparse = as_matrix(problem.features).is_sparse
        self.Q = problem.zero().Q if Q is None else np.array(Q, order="C")
        # D is the change in U along a step.
        self.U, self.D = np.empty(self.Q.shape), np.empty(self.Q.shape)
        self.sigma_factor = _sigma_factor(problem.features)
        self.c_over_factor = problem.c / self.sigma_factor
        self.pairs = PairGrams(problem, problem.c * self.sigma_factor)

    def __setstate__(self, state: dict[str, object]) -> None:
        """Realign the arrays, which can start at any byte once Dask has sent them."""
        vars(self).update({name: _realigned(each) for name, each in state.items()})

    def recentre(self, beta: Array, sigma: float) -> Array:
        """Set P ← p. Returns the loss's gradient, and writes U and D."""
        problem, self.centre = self.problem, self.Q
        # The new U is reached by a step from zero, where q is zero too.
        self.U[:], self.Q = 0.0, np.zeros(self.Q.shape)
        self.vertex, self.support = problem.y.copy(), np.zeros(self.Q.shape, bool)
        steps = sigma * self.sigma_factor
        self._write_scores(beta, steps)
        multipliers.add_margins(self.D, self.centre, problem.cost, problem.y, steps)
        self._find_candidates()
        return self.advance(1.0)[0]

    def aim(self, step_times_sigma: Array) -> float:
        """Begin a line search. Returns `slope_change` at 1, and writes D."""
        self._write_scores(step_times_sigma, self.sigma_factor)
        self._find_candidates()
        return self.slope_change(1.0)

    def slope_change(self, t: float) -> float:
        """σ times the change in the loss's slope, from 0 to t along the step."""
        return multipliers.slope_change(
            self.candidates, self.c_over_factor, self.problem.n_classes, t
        )

    def advance(self, t: float) -> tuple[Array, int]:
        """The change in the loss's gradient, and 1 if any support has changed.

        It writes U, Q, vertex and support.
        """
        daxpy(self.D.ravel(), self.U.ravel(), a=t)
        changes, has_new_support = multipliers.advance(
            self.candidates, self.problem.c, t, self.Q, self.vertex, self.support
        )
        return self._transposed_product(*changes), int(has_new_support)

    def squared_move(self) -> float:
        """The squared distance from P to p, in the weights of the proximal term."""
        return multipliers.squared_distance(self.Q, self.centre, self.c_over_factor)

    def repeated_move(self) -> Array:
        """The change in the loss's gradient, if p moved on by p − P on its support."""
        rows, classes = np.divmod(np.flatnonzero(self.support), self.problem.n_classes)
        move = self.Q[rows, classes] - self.centre[rows, classes]
        move -= np.bincount(rows, move)[rows] / np.bincount(rows)[rows]
        return self._transposed_product(rows, classes, self.problem.c[rows] * move)

    def pair_grams(self) -> Array:
        """The Gram matrices at the present supports. It writes `pairs`."""
        return self.pairs.at(self.problem.features, self.support, self.vertex)

    def _find_candidates(self) -> None:
        """Note the rows whose projection can change along the step D."""
        self.candidates = multipliers.find_candidates(
            self.U, self.D, self.Q, self.problem.y, self.vertex
        )

    def _write_scores(self, beta: Array, factor: Array) -> None:
        """D = diag(factor) X̂β"""
        X = self.problem.features
        if self.is_sparse:
            np.multiply(X @ beta[:-1] + beta[-1], factor[:, None], out=self.D)
        else:
            row_products.write_scores(X, beta, factor, self.D)

    def _transposed_product(self, rows: Array, classes: Array, values: Array) -> Array:
        """X̂ᵀR, where R[rows, classes] = values, and all its other entries are zero."""
        X, n_classes = self.problem.features, self.problem.n_classes
        if not self.is_sparse:
            return row_products.transposed_product(X, rows, classes, values, n_classes)
        R = sparse.csc_array((values, (rows, classes)), shape=self.Q.shape)
        return np.vstack([(X.T @ R).toarray(), np.bincount(classes, values, n_classes)])


def _aligned_problem(problem: SVMProblem) -> SVMProblem:
    """The problem with the types, layout and alignment that the compiled loops need."""
    X, c, cost = map(for_compiled_loops, (problem.features, problem.c, problem.cost))
    y = np.require(problem.y, np.intp, ["A", "C"])
    return replace(problem, X=X, y=y, c=c, cost=cost)


def _realigned(value: object) -> object:
    """An attribute of `Multipliers`, with its arrays aligned and in C order."""
    if isinstance(value, SVMProblem):
        return _aligned_problem(value)
    if isinstance(value, tuple):
        return tuple(map(_realigned, value))
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["A", "C"])
    return value


def _sigma_factor(X: ArrayOrCSR) -> Array:
    """σ_i / σ, which is less for a far-out row, whose kinks would cut steps short.

    Such a row must still move in every round, since holding it still can diverge.
    """
    length = np.sqrt(1 + row_norms(X, squared=True))
    return np.minimum(np.median(length) / length, 1.0)


class PairGrams:
    """A Gram matrix for each pair of classes, updated for the rows that changed."""

    def __init__(self, problem: SVMProblem, weight: Array):
        self.weight, self.n_updates = weight, 0
        self.width = problem.features.shape[1] + int(problem.fit_intercept)
        self.grams = zero_grams(problem.n_classes, self.width)
        self.support = np.zeros((len(weight), problem.n_classes), dtype=bool)

    def copy(self) -> "PairGrams":
        twin = copy(self)
        twin.grams, twin.support = self.grams.copy(), self.support.copy()
        return twin

    def at(self, X: ArrayOrCSR, support: Array, vertex: Array) -> Array:
        """Bring the matrices up to date with `support`, and return them."""
        rows = changed_rows(support, self.support)
        self.n_updates += len(rows)
        if self.n_updates > 3 * np.count_nonzero(vertex < 0):
            # Starting anew is now cheap, and sheds the rounding of the updates.
            self.grams[:], self.support[:], self.n_updates = 0.0, False, 0
            rows = np.flatnonzero(vertex < 0)
        for start in range(0, len(rows), _BATCH_ROWS):
            self._update(X, support, rows[start : start + _BATCH_ROWS])
        self.support[:] = support
        return self.grams

    def _update(self, X: ArrayOrCSR, support: Array, rows: Array) -> None:
        """Replace the terms of these rows' old supports by those of their new ones."""
        now, before = support.take(rows, axis=0), self.support.take(rows, axis=0)
        X = as_matrix(X).rows(rows).to_dense()
        update = partial(
            update_grams, self.grams, self.width, X, self.weight[rows], now, before
        )
        classes = np.arange(support.shape[1] - 1, 0, -1)
        is_large = len(rows) * self.grams.shape[1] > _WORK_OF_A_TASK
        list(thread_map(update, list(classes[:, None]) if is_large else [classes]))
