"""The quadratic model of a proximal step on some weights, minimised one at a time.

The intercepts are eliminated: each move of a weight brings their best move along, which
centres its column. The Hessian of the weights is then H − CCᵀ, for a thin matrix C.

`ColumnModel` sweeps over a float32 copy of the columns. `GramModel` forms the matrix in
float64. Its sweeps do not depend on the number of rows, and where they are slow, as on
columns that nearly depend on each other, the active-set method takes over.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..._data.arrays import Array, batches
from ..._data.column_matrix import LEAST_GRAM_ROWS, WORK_PER_CALL, ColumnMatrix
from ..._model.curvature import Curvature, ScalarCurvature
from ..._model.hessian import factorize_intercepts
from ..._model.layout import Layout
from ..._model.terms import Terms
from ..._native import column_products, lasso_sweep
from ..._runtime.fast_paths import FastPath
from .active_set import ActiveSet
from .quadratic import Quadratic

_VISIT = 10  # To visit a sparse column costs as much as reading so many values.
_GRAM_SWEEPS = 20  # So many sweeps of a matrix cost about as much as to factorise it.
_ACTIVE_SET_OVERHEAD = 2**18  # Its Python takes as long as a sweep of so many entries.
# For each n here, the rarest columns get n more visits, which cost half a sweep in all.
_EXTRA_SWEEPS = (4, 32)
_FORCING = 0.05  # A rough step cuts its model's gap to this share.
_DENSE_SHARE = 0.2  # A column with this share of the rows is swept as a dense one.
_NO_EXTRA = np.zeros(0, np.intp)


@dataclass(frozen=True)
class Goal:
    """When a model is solved well enough."""

    gap: float
    far: float  # A step that gains more will not be the last, and so may be rough.
    most: float = np.inf  # A model that promises more than this is not to be trusted.


@dataclass(frozen=True)
class Solution:
    x: Array
    gain: float  # The model has fallen by this much.
    n_sweeps: int
    is_solved: bool


class CoordinateModel(ABC):
    """`entries` are the weights' places in θ, sorted by class."""

    C: Array

    def __init__(
        self, X: ColumnMatrix, layout: Layout, entries: Array, curvature: Curvature
    ):
        self.entries, self.curvature, n_outputs = entries, curvature, layout.n_outputs
        columns, self.classes = np.divmod(entries, n_outputs)
        self.X = X.columns(columns)
        edges = np.searchsorted(self.classes, np.arange(n_outputs + 1))
        self.by_class = [slice(*ends) for ends in pairwise(edges)]
        # Each row's curvature is diag(weight) − weight pᵀ. Both have a row per class.
        self.p: Array | None = None
        if isinstance(curvature, ScalarCurvature):
            self.weight = curvature.h[None]
        else:
            self.p = np.ascontiguousarray(curvature.p.T)
            self.weight = self.p * curvature.s
        self.whitening = intercepts_whitening(layout, curvature)
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None:
        """Set C, and all else that does not depend on the gradient."""

    def _with_intercepts(self) -> Array:
        """The block of H between the weights and the intercepts."""
        if self.p is None:
            return self.X.transposed_product(self.weight.T)[:-1]
        block, p = np.empty((len(self.entries), len(self.p))), self.p.T
        if self.X.is_sparse:  # Its kernel reads a row's classes together.
            p = p.copy()
        for k, own in enumerate(self.by_class):
            R = p * self.weight[k, :, None]
            block[own] = -self.X.columns(own).transposed_product(R)[:-1]
            block[own, k] = 0.0
            block[own, k] = -block[own].sum(axis=1)
        return block

    def minimize(
        self, theta: Array, gradient: Array, terms: Terms, goal: Goal, max_sweeps: int
    ) -> Solution:
        """The θ at the minimum, given the loss's gradient and the `Terms` of θ."""
        entries, n_outputs = self.entries, len(self.by_class)
        of_intercepts = gradient[-n_outputs:] @ self.whitening
        start, end = theta[entries], theta.copy()
        found = Solution(start, 0.0, 0, True)
        if len(entries):
            reduced = gradient[entries] - self.C @ of_intercepts
            found = self._minimize(start, reduced, terms[entries], goal, max_sweeps)
        end[entries] = found.x
        end[-n_outputs:] -= self.whitening @ (
            of_intercepts + (found.x - start) @ self.C
        )
        gain = found.gain + of_intercepts @ of_intercepts / 2
        return Solution(end, gain, found.n_sweeps, found.is_solved)

    @abstractmethod
    def _minimize(
        self, start: Array, gradient: Array, terms: Terms, goal: Goal, max_sweeps: int
    ) -> Solution: ...


class ColumnModel(CoordinateModel):
    # A rare column has little curvature, and its long step would cut short those of all
    # others. So a sparse column's weight may move a score by at most this, or else
    # change by half its size.
    radius = np.inf

    def _prepare(self) -> None:
        X, root = self.X, np.sqrt(self.weight)
        roots = [root] if self.p is None else [root, root * np.sqrt(self.p)]
        height = -(-X.shape[0] // 16) * 16  # Each dense column starts a new vector.
        is_dense = X.lengths >= X.shape[0] * (_DENSE_SHARE if self.p is None else 1)
        starts = np.append(0, np.where(is_dense, height, X.lengths).cumsum())
        a, b, rows, squares, self.largest, sums = X.scaled_copy(
            self.classes, roots, starts, height
        )
        with_intercepts = sums[:, None] if self.p is None else self._with_intercepts()
        self.C = C = with_intercepts @ self.whitening
        self.factors = (a, b, rows, starts, self.classes, np.float32(C), height)
        self.diagonal = np.maximum(squares - np.square(C).sum(axis=1), 1e-6 * squares)
        self.state_size = (len(root) + len(roots) - 1) * height + C.shape[1]
        self.extra = self._extra_visits(X.lengths)

    def _minimize(
        self, start: Array, gradient: Array, terms: Terms, goal: Goal, max_sweeps: int
    ) -> Solution:
        X, state = self.X, column_products.aligned_zeros(self.state_size)
        room = np.maximum(self.radius / self.largest, np.abs(start) / 2)
        lower, upper = terms.clip(start - room), terms.clip(start + room)
        model = (self.diagonal, gradient, start, terms.l1, terms.l2, lower, upper)
        x, n_sweeps, first_gap = start.copy(), 0, 0.0
        while True:
            at_most = min(max_sweeps - n_sweeps, 1 + WORK_PER_CALL // (X.n_stored + 1))
            n_more, is_solved, first_gap, gain = lasso_sweep.descend(
                self.factors,
                state,
                model,
                x,
                self.extra,
                (goal.gap, goal.far, _FORCING, goal.most),
                first_gap,
                at_most,
                FastPath.EXTRAPOLATION.is_on,
            )
            n_sweeps += n_more
            if is_solved or n_sweeps >= max_sweeps:
                is_solved &= bool(np.isfinite(gain))  # float32 may have overflowed.
                return Solution(x, gain, n_sweeps, is_solved)

    def _extra_visits(self, lengths: Array) -> Array:
        """The columns that a sweep visits again, with one entry for each visit.

        With several classes, rare columns settle slowly. But they are cheap to visit.
        """
        has_rare = self.X.is_sparse and self.p is not None
        if not (has_rare and FastPath.RARE_COLUMN_SWEEPS.is_on):
            return _NO_EXTRA
        order = np.argsort(lengths, kind="stable")
        work = np.cumsum(lengths[order] + _VISIT)
        rarest = (np.sort(order[2 * n * work < work[-1:]]) for n in _EXTRA_SWEEPS)
        return np.concatenate(list(map(np.tile, rarest, _EXTRA_SWEEPS)))


class GramModel(CoordinateModel):
    def _prepare(self) -> None:
        self.C = self._with_intercepts() @ self.whitening
        if self.X.is_sparse:
            self.H = self.X.sparse_gram(self.classes, self.weight, self.p)
        else:
            self.H = self._dense_gram()
        self.norms = np.sqrt(np.abs(np.diagonal(self.H)))
        least = 1e-13 * np.diagonal(self.H)  # What is left below this is rounding.
        self.H -= self.C @ self.C.T
        self.diagonal = np.maximum(np.diagonal(self.H), least)
        np.fill_diagonal(self.H, self.diagonal)

    def gradient_after(self, move: Array, gradient: Array, value: float) -> Array:
        """The model's gradient after a move of θ that `minimize` found, without a pass.

        It is NaN for the weights outside the model. The rounding of Hd grows with
        Σ |d_j| ‖x_j‖, and that of a pass with the root of the objective's `value`. So
        it is NaN throughout where a pass would be more accurate, as on near copies.
        """
        d, after = move[self.entries], np.full(len(move), np.nan)
        if self.norms @ np.abs(d) <= np.sqrt(value):
            intercepts = slice(-len(self.by_class), None)
            with_intercepts = self.C @ (gradient[intercepts] @ self.whitening)
            after[self.entries] = gradient[self.entries] - with_intercepts + self.H @ d
        return after

    @staticmethod
    def cost_in_sweeps(X: ColumnMatrix) -> int:
        """The time to form the matrix of these columns, over that of a sweep."""
        if not X.is_sparse:
            return 8 + X.shape[1] // 5
        work = np.sort(X.lengths + _VISIT)
        return 4 + int(work.cumsum().sum() / (2 * work.sum() + 1))

    def _dense_gram(self) -> Array:
        H, root = np.zeros((len(self.entries),) * 2), np.sqrt(self.weight)
        for rows in batches(self.X.shape[0], max(LEAST_GRAM_ROWS, len(H))):
            A = self.X.dense_lines(rows)
            for k, own in enumerate(self.by_class):
                A[own] *= root[k, rows]
                H[own, own] += A[own] @ A[own].T
                if self.p is not None:
                    A[own] *= np.sqrt(self.p[k, rows])
            if self.p is not None:
                H -= A @ A.T
        return H

    def _minimize(
        self, start: Array, gradient: Array, terms: Terms, goal: Goal, max_sweeps: int
    ) -> Solution:
        """Sweeps get as long as a factorisation takes. An active set does the rest."""
        model = (self.diagonal, gradient, start, *terms.arrays)
        x, state = start.copy(), np.zeros(len(start))
        n_sweeps, is_solved, _, gain = lasso_sweep.descend(
            self.H,
            state,
            model,
            x,
            _NO_EXTRA,
            (goal.gap / 10, np.inf, 0.0, np.inf),
            0.0,
            min(_GRAM_SWEEPS + _ACTIVE_SET_OVERHEAD // self.H.size, max_sweeps),
            FastPath.EXTRAPOLATION.is_on,
        )
        if is_solved or not np.isfinite(self.diagonal).all():
            return Solution(x, gain, n_sweeps, is_solved)
        rest = ActiveSet(Quadratic(self.H), x, gradient + state, terms)
        rest.solve(1e-6 * goal.gap)
        return Solution(rest.x, gain + rest.gain, n_sweeps, rest.is_solved)


def intercepts_whitening(layout: Layout, curvature: Curvature) -> Array:
    """A matrix T for which TTᵀ inverts the Hessian of the intercepts that are free."""
    if not layout.fit_intercept:
        return np.zeros((layout.n_outputs, 0))
    total = curvature.total()
    if layout.n_outputs == 1:
        return total**-0.5
    # Such a curvature has the shift, even if its loss does not say so.
    factor, is_free = factorize_intercepts(replace(layout, has_shift=True), total)
    whitening = np.zeros((len(total), len(total) - 1))
    whitening[is_free] = factor.whitening()
    return whitening
