"""Kernels, evaluated a bounded block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from sklearn.utils import gen_batches

from .._data.arrays import Array, ArrayOrCSR, dense
from .._data.storage import as_matrix
from .rbf import RBFRows, has_wide_range, product, transposed

KernelFunction: TypeAlias = Callable[[ArrayOrCSR, ArrayOrCSR], ArrayOrCSR]
KernelKind: TypeAlias = str | KernelFunction

_BLOCK_ENTRIES = 2**19  # Prediction holds this many entries of the kernel at a time.
# An expansion works on tiles of this many entries, which stay in the processor's cache.
EXACT_TILE, _TILE_COLUMNS = 2**16, 128


@dataclass(frozen=True)
class Kernel:
    """A kernel function with its parameters."""

    kind: KernelKind  # "rbf", "poly", or the user's function of two matrices of rows.
    gamma: float
    degree: int
    coef0: float

    def against(self, B: ArrayOrCSR) -> Callable[[ArrayOrCSR], Array]:
        """A function that gives κ(A, B) for any rows A. It prepares B only once."""
        if callable(self.kind):
            return partial(_call_kernel, self.kind, B=B)
        if self.kind == "poly":
            return partial(self._polynomial, transposed(B))
        is_wide = has_wide_range(B, self.gamma)
        kernel = RBFRows.of(B, self.gamma, is_wide).as_columns()
        return lambda A: kernel(RBFRows.of(A, self.gamma, is_wide), None)

    def _polynomial(self, right: ArrayOrCSR, A: ArrayOrCSR) -> Array:
        base = product(self.gamma * A, right)
        base += self.coef0
        # Squaring and multiplying, by the degree's binary digits, is quicker than `**`.
        power = base.copy()
        for digit in f"{self.degree:b}"[1:]:
            power *= power
            if digit == "1":
                power *= base
        return power

    def expand(
        self, X: ArrayOrCSR, vectors: ArrayOrCSR, coef: Array, origin: Array
    ) -> Array:
        """Σ_j κ(x, vector_j) coef_j for each row x, both shifted by `origin`."""
        result = np.zeros((X.shape[0], coef.shape[1]))
        if len(coef) == 0:
            return result
        against = self.against(as_matrix(vectors).shifted(origin).values)
        for rows in gen_batches(X.shape[0], max(_BLOCK_ENTRIES // len(coef), 1)):
            block = as_matrix(X[rows]).shifted(origin).astype(np.float64).values
            result[rows] = against(block) @ coef
        return result


def _call_kernel(function: KernelFunction, A: ArrayOrCSR, B: ArrayOrCSR) -> Array:
    values = np.asarray(dense(function(A, B)), dtype=np.float64, order="C")
    if values.shape != (A.shape[0], B.shape[0]):
        raise ValueError(
            f"The kernel returned shape {values.shape} for {A.shape[0]} and "
            f"{B.shape[0]} rows. It must take two matrices and return the kernel of "
            "every pair of rows."
        )
    return values


@dataclass(frozen=True)
class KernelMatrix:
    """The kernel between training rows. Without `kernel`, X holds it already."""

    X: ArrayOrCSR
    kernel: Kernel | None
    kept: Array  # The rows that have weight. Only a precomputed X holds others.
    rbf: RBFRows | None = None
    is_indefinite: bool = False

    @classmethod
    def of(cls, X: ArrayOrCSR, kernel: Kernel, kept: Array) -> "KernelMatrix":
        if kernel.kind != "rbf":
            return cls(X, kernel, kept)
        is_wide = has_wide_range(X, kernel.gamma)
        return cls(
            X, kernel, kept, RBFRows.of(X, kernel.gamma, is_wide, may_shift=True)
        )

    def against(self, columns: Array | slice) -> Callable[..., Array]:
        """A function of `rows` and an optional `out` that gives κ[rows, columns]."""
        if (rbf := self.rbf) is not None:
            kernel = rbf[columns].as_columns()
            return lambda rows, out=None: kernel(rbf[rows], out)
        against = self.kernel.against(self.X[columns]) if self.kernel else None

        def block(rows: Array, out: Array | None = None) -> Array:
            if against is None:
                values = dense(self.X[np.ix_(self.kept[rows], self.kept[columns])])
            else:
                values = against(self.X[rows])
            if out is None:
                return values.astype(np.float64, copy=False)
            out[:] = values
            return out

        return block

    def expansion(
        self, support: Array, r: Array, others: Array, tile_entries: int = EXACT_TILE
    ) -> Array:
        """Σ_j κ(x, support_j) r_j for the support's own rows, and then for `others`.

        Among the support the kernel is symmetric, so half of it is enough. One tile of
        the kernel is held at a time.
        """
        rows = np.append(support, others)
        result = np.zeros((len(rows), *r.shape[1:]))
        height = tile_entries // _TILE_COLUMNS
        for start in range(0, len(support), _TILE_COLUMNS):
            own = slice(start, min(start + _TILE_COLUMNS, len(support)))
            against = self.against(support[own])
            for first in range(start, len(rows), height):
                block = against(rows[first : first + height])
                result[first : first + height] += np.dot(block, r[own])
                below = slice(max(first, own.stop), min(first + height, len(r)))
                if below.start < below.stop:
                    part = slice(below.start - first, below.stop - first)
                    result[own] += np.dot(block[part].T, r[below])
                del block  # Otherwise it would live on while the next one is computed.
        return result

    def among(self, rows: Array) -> Array:
        """The square block of the kernel among these rows, checked to be finite."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.against(rows)(rows)
        if not np.isfinite(values).all():
            raise ValueError("The kernel is not finite. Scale X, or lower gamma.")
        return values

    @cached_property
    def rank(self) -> int:
        """The numerical rank, from a pivoted Cholesky factor of the whole matrix."""
        return int(lapack.dpstrf(self.among(np.arange(len(self.kept))).T)[2])

    def diagonal(self) -> Array:
        n_rows = len(self.kept)
        if self.rbf is not None:
            return np.ones(n_rows)
        parts = np.array_split(np.arange(n_rows), -(-n_rows // 64))
        return np.concatenate([np.diagonal(self.among(rows)).copy() for rows in parts])


def is_indefinite(eigenvalues: Array) -> bool:
    """Whether the least eigenvalue is negative beyond the rounding of float32."""
    return bool(eigenvalues[0] < -1e-6 * eigenvalues[-1])


def entry_variance(X: ArrayOrCSR, weight: Array) -> float:
    """The variance of all entries of X, with each row counted `weight` times."""
    share = weight / (weight.sum() * X.shape[1])
    mean = (X.T @ share).sum()
    if not sparse.issparse(X):
        return float((share @ (X - mean) ** 2).sum())
    n_stored = np.diff(X.indptr)
    stored = np.repeat(share, n_stored) @ (X.data - mean) ** 2
    return float(stored + share @ (X.shape[1] - n_stored) * mean**2)
