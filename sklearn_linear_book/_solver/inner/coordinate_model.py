"""The quadratic model of a proximal step, minimised by coordinate descent."""

from functools import partial

import numpy as np
from scipy import sparse

from ..._data.arrays import Array
from ..._data.matrix import Matrix
from ..._model.curvature import Curvature, SimplexCurvature
from ..._model.objective import Point
from ..._model.terms import Terms
from ..._native import lasso_sweep
from ..._runtime.fast_paths import FastPath

_EXTRAPOLATE_EVERY = 5  # sweeps
_EXTRA_SWEEPS = (4, 32)  # over ever fewer of the rarest columns, after each full one
_ENTRY_OVERHEAD = 10  # of a visit, in stored values
_NEGLIGIBLE = 1e-3  # of a row's 1 − max p: a less likely class is left out of H there
_MAX_COPIED = 2**26  # entries of X, over all classes, to skip those rows: 800 MB


class Design:
    """X̂ by columns."""

    def __init__(self, X: Matrix):
        ones = sparse.csc_array(np.ones((X.shape[0], 1)))
        X_hat = sparse.hstack([sparse.csc_array(X.values), ones], "csc")
        self.data, self.indices = X_hat.data, X_hat.indices
        self.indptr, self.squares = X_hat.indptr.astype(np.intp), X.mapped(np.square)
        self.reach = np.maximum(abs(X_hat).max(axis=0).toarray().ravel(), 1e-300)


class CoordinateModel:
    """gᵀ(x − θ) + ½ (x − θ)ᵀH(x − θ) + P(x), on the entries of θ in `order`."""

    def __init__(
        self,
        design: Design,
        order: Array,
        point: Point,
        terms: Terms,
        curvature: Curvature,
    ):
        self.theta, self.gradient = point.theta[order], point.gradient[order]
        self.terms = terms
        n_outputs = len(point.theta) // len(design.reach)
        j, self.classes = np.divmod(order, n_outputs)
        self.columns = (
            design.data,
            design.indices,
            design.indptr[j],
            design.indptr[j + 1],
        )
        a = diagonal = curvature.diagonal()
        p = np.zeros_like(a)
        if isinstance(curvature, SimplexCurvature):
            p = curvature.p * (
                curvature.p >= _NEGLIGIBLE * (1 - curvature.p.max(axis=1))[:, None]
            )
            p /= p.sum(axis=1, keepdims=True)
            a = curvature.s[:, None] * p
        self.a, self.p = np.ascontiguousarray(a.T), np.ascontiguousarray(p.T)
        if not a.all() and (self.columns[3] - self.columns[2]).sum() <= _MAX_COPIED:
            self.columns = lasso_sweep.without_zero_curvature(
                *self.columns, self.classes, self.a
            )
        self.diagonal = design.squares.transposed_product(diagonal).ravel()[order]
        self.x, self.Z = self.theta.copy(), np.zeros((len(self.a) + 1, len(a)))
        # Rare columns nearly depend on each other, and so settle slowly. They come
        # first in `order`, and are swept more often for a like share of the work.
        work = np.cumsum(self.columns[3] - self.columns[2] + _ENTRY_OVERHEAD)
        ends = {
            n: int(np.searchsorted(work, work[-1] / (2 * n))) for n in _EXTRA_SWEEPS
        }
        self.extra_sweeps = [end for n, end in ends.items() for _ in range(n) if end]
        self.extra_sweeps *= FastPath.RARE_COLUMN_SWEEPS.is_on
        self.earlier: list[tuple[Array, Array]] = []

    def sweep(self, value: float) -> float:
        """Returns an estimate of the gap before it."""
        curvature, terms = (
            (self.a, self.p, self.diagonal),
            tuple(vars(self.terms).values()),
        )
        state = (curvature, self.gradient, terms, self.x, self.Z)
        sweep = partial(lasso_sweep.sweep, *self.columns)
        total, worst = sweep(self.classes, *state)
        for n_short in self.extra_sweeps:
            sweep(self.classes[:n_short], *state)
        if FastPath.EXTRAPOLATION.is_on:
            self.earlier.append((self.x.copy(), self.Z.copy()))
        return float(total + worst * value)

    def extrapolate(self) -> None:
        """Anderson's method: the mix of the last iterates whose changes cancel best."""
        if len(self.earlier) <= _EXTRAPOLATE_EVERY:
            return
        xs, Zs = map(np.array, zip(*self.earlier, strict=True))
        self.earlier, changes = [], np.diff(xs, axis=0)
        mix = np.linalg.lstsq(
            (changes * self.diagonal) @ changes.T, np.ones(len(changes))
        )[0]
        mix /= mix.sum() or 1.0
        x = self.x + mix @ (xs[1:] - self.x)
        Z = self.Z + np.tensordot(mix, Zs[1:] - self.Z, 1)
        if self._value(x, Z) < self._value(self.x, self.Z):
            self.x, self.Z = x, Z  # the next sweep brings it back within the bounds

    def _value(self, x: Array, Z: Array) -> float:
        quadratic = np.vdot(self.a * Z[:-1], Z[:-1] - Z[-1]) / 2
        return float(self.gradient @ (x - self.theta) + quadratic) + self.terms.value(x)
