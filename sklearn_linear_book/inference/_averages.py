"""The prediction's mean slopes and changes, each with its gradient in θ."""

from collections.abc import Iterator

import numpy as np
from sklearn.utils import gen_batches

from .._data.arrays import Array, ArrayOrCSR
from .._data.matrix import Matrix
from .._data.rows import Block
from .._data.storage import as_matrix
from .._model.objective import block_scores
from ._changes import Slope
from ._response import Response

_STEP = 1e-5  # A central difference of a slope moves a score by this share of its size.
_FLAT = 1e-20  # The optimum leaves a separated row a slope of e⁻⁶⁰ or less.
_BATCH_ENTRIES = 2**19  # A row has a derivative for each pair of a mean and a score.


class Averages:
    """The mean effect on the prediction of a change in the design, over given rows.

    A change touches only the design's columns `own`, and has a value for each row, or
    one for all. Each effect comes with its gradient, which has a row for each mean.
    """

    def __init__(self, rows: Block, beta: Array, response: Response):
        self.rows, self.beta, self.response = rows, beta, response
        self.z = block_scores(rows, beta)

    def of_slope(self, own: Array, change: Slope) -> tuple[Array, Array]:
        """The mean slope over the rows that have one, and its gradient."""
        shares = self.rows.weight * change.is_known
        shares /= shares.sum() or 1.0
        effect, gradient = self._zeros()
        for rows, X, moved in self._batches(change.of_design):
            z, share = self.z[rows], shares[rows, None, None]
            v = np.broadcast_to(moved @ self.beta[own], z.shape)
            slope = share * self.response.slope(z)
            size = np.abs(v).max(axis=1, keepdims=True)
            # The scores of several classes are log odds, whose unit is 1. A single
            # score may be in the units of y, so its step is relative to its size.
            unit = np.abs(z) + _STEP if z.shape[1] == 1 else 1.0
            step = _STEP * unit / np.where(size > 0, size, 1)
            above, below = (self.response.slope(z + t * v) for t in (step, -step))
            bend = share * (above - below) / (2 * step[:, :, None])
            effect += np.einsum("ikl,il->k", slope, v)
            gradient += _through(X, bend)
            gradient[own] += _through(as_matrix(moved), slope)[:-1]
        return effect, self._by_mean(gradient)

    def of_levels(
        self, own: Array, designs: Iterator[ArrayOrCSR]
    ) -> Iterator[tuple[Array, Array, ArrayOrCSR]]:
        """Each later level against the first: effect, gradient and change in design."""
        rest = self.z - self.rows.X.columns(own).values @ self.beta[own]
        first = next(designs)
        first_mean, first_gradient = self._at_level(own, first, rest)
        for values in designs:
            mean, gradient = self._at_level(own, values, rest)
            yield mean - first_mean, gradient - first_gradient, values - first

    def is_saturated(self) -> Array:
        """For each mean, whether all rows' scores are too far out to move it."""
        steepest = self._zeros()[0]
        for rows, _, _ in self._batches(self.z):
            slope = np.abs(self.response.slope(self.z[rows]))
            steepest = np.maximum(steepest, slope.max(axis=(0, 2)))
        return steepest < _FLAT

    def _at_level(
        self, own: Array, values: ArrayOrCSR, rest: Array
    ) -> tuple[Array, Array]:
        """The mean prediction if all rows had one level, and its gradient.

        `rest` holds the scores without the columns `own`.
        """
        shares = self.rows.weight / self.rows.weight.sum()
        mean, gradient = self._zeros()
        for rows, X, level in self._batches(values):
            z = rest[rows] + level @ self.beta[own]
            slope = shares[rows, None, None] * self.response.slope(z)
            part = _through(X, slope)
            part[own] = _through(as_matrix(level), slope)[:-1]
            mean += shares[rows] @ self.response.mean(z)
            gradient += part
        return mean, self._by_mean(gradient)

    def _zeros(self) -> tuple[Array, Array]:
        width, n_scores = self.beta.shape
        n_means = self.response.n_means(n_scores)
        return np.zeros(n_means), np.zeros((width, n_means, n_scores))

    def _by_mean(self, gradient: Array) -> Array:
        """From the indices [column, mean, score] to a row over θ for each mean."""
        in_beta = gradient.transpose(1, 0, 2).reshape(gradient.shape[1], -1)
        return self.response.in_theta(in_beta)

    def _batches(
        self, change: ArrayOrCSR
    ) -> Iterator[tuple[slice, Matrix, ArrayOrCSR]]:
        """Some rows, with their part of the design and of the change."""
        n_rows, n_scores = self.z.shape
        for rows in gen_batches(n_rows, max(_BATCH_ENTRIES // n_scores**2, 16)):
            part = change if change.shape[0] == 1 else change[rows]
            yield rows, self.rows.X.rows(rows), part


def _through(X: Matrix, by_score: Array) -> Array:
    """Σ_i x̂_i by_score_i, indexed [column, mean, score].

    This is the chain rule from scores to β. An X of one row stands for all rows.
    """
    flat = by_score.reshape(len(by_score), -1)
    flat = flat.sum(axis=0, keepdims=True) if X.shape[0] == 1 else flat
    return X.transposed_product(flat).reshape(-1, *by_score.shape[1:])
