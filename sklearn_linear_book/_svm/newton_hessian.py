"""The generalised Hessian of `newton.py`, from a Gram matrix per pair of classes."""

import numpy as np
from scipy.linalg import lapack

from .._data.arrays import Array, aligned
from .._data.shards import OneShard, Shards
from .._native.support_grams import assemble
from .._runtime.fast_paths import FastPath
from .._runtime.threads import factorize
from .newton_low_rank import UpdatedFactor, solve_by_free_rows
from .newton_rows import Multipliers
from .problem import ShardedProblem

# While the factorisation fails, the diagonal grows by each of these shares in turn.
_DAMPINGS = (0.0, *np.logspace(-14, 0, 8))
# A class with no free row has no curvature in its intercept, so it gets this share of a
# row's. Much more would hold the intercept back wherever a column nearly mimics it.
_INTERCEPT_RIDGE = 1e-13
# The system of the free rows is formed anew for each step, so it is used only while its
# side is at most this share of the Hessian's.
_FREE_ROWS_SHARE = 0.8
# Woodbury's identity pays from this many unknowns. Fewer take under a millisecond.
_LOW_RANK_FROM = 300


class Hessian:
    """Solves for Newton steps by the cheapest of three means.

    They are an update of the last Cholesky factor, a system in the free rows alone, and
    a new factor.
    """

    def __init__(self, problem: ShardedProblem, multipliers: Shards):
        self.problem, self.multipliers = problem, multipliers
        n_classes = len(problem.cost)
        self.factor: UpdatedFactor | None = None
        self.mean_c = multipliers.sum(_total_weight) / problem.n_rows
        # The last class is held still and the step centred, as for the softmax.
        self.width = problem.n_features + int(problem.fit_intercept)
        self.H = np.zeros(((n_classes - 1) * self.width,) * 2)
        # Woodbury's identity needs the rows themselves.
        self.rows = multipliers.value if isinstance(multipliers, OneShard) else None
        self.may_use_low_rank = self.rows is not None and len(self.H) >= _LOW_RANK_FROM
        self.may_use_low_rank &= FastPath.SVM_LOW_RANK.is_on

    def solve(self, sigma: float, gradient: Array) -> Array:
        """H⁻¹ gradient, at the present supports."""
        width, factor = self.width, self.factor
        rows = self.rows if self.may_use_low_rank else None
        if not (rows and factor and factor.sigma == sigma and factor.follow(rows)):
            self.factor = None
            if rows and (step := self._by_free_rows(rows, sigma, gradient)) is not None:
                return step
            L = self._factor(sigma)
            support = rows.support.copy() if rows else np.empty(0)
            self.factor = factor = UpdatedFactor(L, sigma, support)
        step = np.zeros(gradient.T.shape)
        step[:-1, :width] = factor.solve(gradient.T[:-1, :width].ravel()).reshape(
            -1, width
        )
        return (step - step.sum(axis=0) / len(step)).T

    def give_up_low_rank(self) -> bool:
        """If the last step used Woodbury's identity, stop using it and return True.

        The identity cancels digits, so a step that failed is worth a try without it.
        """
        was_low_rank = self.factor is None or bool(self.factor.V.size)
        self.may_use_low_rank &= not was_low_rank
        return was_low_rank

    def _by_free_rows(
        self, rows: Multipliers, sigma: float, gradient: Array
    ) -> Array | None:
        """The step from the free rows; None if they are too many or it is inexact."""
        problem, free = rows.problem, np.flatnonzero(rows.vertex < 0)
        if np.count_nonzero(rows.support) - len(free) > _FREE_ROWS_SHARE * len(self.H):
            return None
        ridge = (
            _INTERCEPT_RIDGE * sigma * self.mean_c if problem.fit_intercept else None
        )
        support, weight = rows.support[free], sigma * rows.pairs.weight[free]
        return solve_by_free_rows(
            problem.features[free], support, weight, ridge, gradient
        )

    def _factor(self, sigma: float) -> Array:
        """The lower Cholesky factor, which overwrites `H`.

        H is damped only if that fails, since damping it with the last round's Hessian
        saves no time.
        """
        grams = aligned(self.multipliers.update(Multipliers.pair_grams, "pairs"))
        H, ridge = self.H, np.ones(self.width)
        ridge[self.problem.n_features :] = _INTERCEPT_RIDGE * sigma * self.mean_c
        for damping in _DAMPINGS:
            assemble(grams, sigma, ridge, H)
            if damping:
                np.einsum("ii->i", H)[...] *= 1 + damping
            factor, failed = factorize(
                lapack.dpotrf, H.T, lower=True, clean=False, overwrite_a=True
            )
            if not failed:
                break
        return factor


def _total_weight(rows: Multipliers) -> float:
    return float(rows.pairs.weight.sum())
