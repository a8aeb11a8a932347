"""A kernel or a wide problem, restated on explicit features."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh, qr

from .._data.arrays import Array, dense, largest_by_column
from .._runtime.threads import factorize
from .kernels import KernelMatrix, is_indefinite
from .problem import Solution, SVMProblem


@dataclass(frozen=True)
class Explicit:
    """The same problem on at most n_rows columns, for solvers that work on W."""

    original: SVMProblem
    linear: SVMProblem
    basis: Array | None = None  # An orthonormal basis of the rows of a wide X.
    gram: Array | None = None  # The kernel by which a solution is certified.

    @classmethod
    def of(cls, problem: SVMProblem) -> "Explicit":
        """Factorise a kernel, or project a wide X on its rows. Keep any other X."""
        X, n_rows = problem.X, len(problem.y)
        if isinstance(X, KernelMatrix):
            gram = X.among(np.arange(n_rows))
            values, vectors = factorize(eigh, gram)
            kept = values > 1e-15 * values[-1]  # This also drops the negative ones.
            kept[-1] = True
            factor = vectors[:, kept] * np.sqrt(np.maximum(values[kept], 0.0))
            if is_indefinite(values):
                gram = factor @ factor.T
            return cls(problem, replace(problem, X=factor), gram=gram)
        if X.shape[1] <= n_rows:
            return cls(problem, problem)
        # Large columns first, so that their rounding does not swamp the small ones.
        size = largest_by_column(X)
        used = np.argsort(-size, kind="stable")[: max(np.count_nonzero(size), 1)]
        used_basis, *_ = factorize(
            qr, dense(X[:, used]).T, mode="economic", pivoting=True
        )
        basis = np.zeros((X.shape[1], used_basis.shape[1]))
        basis[used] = used_basis
        return cls(problem, replace(problem, X=X @ basis), basis)

    def enter(self, model: Solution) -> Solution:
        """A model of the original problem, as one of the linear problem."""
        X = self.linear.features
        if model.W is None:
            return replace(model, W=X.T @ self.linear.dual_coef(model.Q))
        return model if self.basis is None else replace(model, W=self.basis.T @ model.W)

    def certify(self, model: Solution, tol: float) -> Solution:
        """A model of the linear problem, as a certified one of the original."""
        if self.gram is None:
            W = model.W if self.basis is None else self.basis @ model.W
            return self.original.certify(replace(model, W=W), tol)
        expansion = self.gram @ self.linear.dual_coef(model.Q)
        diagonal = np.diagonal(self.gram)
        model = replace(model, W=None)
        return self.original.certify_kernel(model, expansion, diagonal, tol)
