"""The sandwich covariance of θ, H⁻¹ M H⁻¹.

Gradients are whitened by R, with RRᵀ = H⁻¹, before they are squared. Summing their
squares first would lose the thin directions.

References
----------
* White, H. (1980). A heteroskedasticity-consistent covariance matrix estimator and a
  direct test for heteroskedasticity. Econometrica 48, 817–838.
* MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance
  matrix estimators with improved finite sample properties. Journal of Econometrics 29,
  305–325.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._data.arrays import Array, ArrayOrCSR
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._model.deviance import DevianceLoss
from .._model.objective import block_scores
from ..links import Link
from ._assumptions import Assumptions
from ._clusters import Clusters
from ._information import BATCH_ENTRIES, Information, RowLoss, left_out
from ._sandwich_bias import hidden_by_clusters, hidden_by_rows
from ._whole_rows import WholeRows


@dataclass(frozen=True)
class Sandwich:
    """The middle factor S of the covariance R S Rᵀ. `Covariance` explains the rest."""

    whitened: Array
    expectations: tuple[Array, ...]
    lone_directions: tuple[Array, ...] = ()


def sandwich_of_rows(
    whole: WholeRows,
    assumed: Assumptions,
    trials_link: Link | None,
    correction: float,
) -> Sandwich:
    """The sandwich for independent rows, times `correction`.

    `trials_link` is the model's link if each share stands for its trials, else None.
    """
    meat, hidden = whole.rows.sum(
        partial(_meat_and_hidden, whole.loss, whole.information, assumed, trials_link)
    )
    return Sandwich(
        _with_bread(whole, correction * meat), _expected(hidden, correction)
    )


def sandwich_of_clusters(
    whole: WholeRows, clusters: Clusters, correction: float
) -> Sandwich:
    """The sandwich for independent clusters, times `correction`.

    The part from a grouping into G clusters is further multiplied by G / (G − 1).
    """
    rows, information = whole.rows, whole.information
    of_block = partial(_cell_sums, whole.loss, information.beta, clusters.n_cells)
    # Every block returns a row for every cell, which is slow where cells are small.
    if isinstance(rows, MemoryRows) and 16 * clusters.n_cells > rows.n_rows:
        sizes, *gradients = of_block(rows.whole())
    else:
        sizes, *gradients = rows.sum(of_block)
    meat = np.zeros((information.root.shape[1],) * 2)
    expectations: tuple[Array, ...] = ()
    lone_directions: tuple[Array, ...] = ()
    for sign, grouping in clusters.signed_groupings:
        members = _members(grouping, np.ones(len(grouping)), grouping.max() + 1)
        G = np.count_nonzero(members @ sizes)
        factor = correction * G / (G - 1)
        sums = [members @ each for each in gradients]
        meat += sign * factor * _squares_of_clusters(sums, information)
        if sign > 0:
            hidden, lone = hidden_by_clusters(rows, information, grouping)
            expectations += _expected(hidden, factor)
            lone_directions += (lone,)
    return Sandwich(_with_bread(whole, meat), expectations, lone_directions)


def _expected(hidden: Array, correction: float) -> tuple[Array, ...]:
    """The expectation of S if the model is right, or nothing if S has no bias."""
    return (correction * (np.eye(len(hidden)) - hidden),) if hidden.any() else ()


def _with_bread(whole: WholeRows, meat: Array) -> Array:
    """H⁻¹ M H⁻¹, all whitened. H is the observed Hessian here."""
    loss, bread = whole.loss, whole.bread
    if isinstance(loss, DevianceLoss) and not loss.is_canonical:
        observed = whole.rows.sum(partial(_observed, loss, whole.information))
        bread = np.linalg.inv(observed)
    return meat if bread is None else bread @ meat @ bread.T


def _meat_and_hidden(
    loss: RowLoss,
    information: Information,
    assumed: Assumptions,
    trials_link: Link | None,
    block: Block,
) -> tuple[Array, Array]:
    """A block's Σ g gᵀ, and the part of the variance that its leverages hide.

    A row that stands for c copies, each of weight w, adds c w² g gᵀ.
    """
    meat, hidden = np.zeros((2, information.root.shape[1], information.root.shape[1]))
    for part, U in information.whitened(block):
        z, own = block_scores(part, information.beta), assumed.observation_weight(part)
        slopes = [loss.evaluate(z, part.y, np.sqrt(part.weight / own) * own)[1]]
        if trials_link is not None:
            slopes.append(_slope_within_groups(trials_link, z[:, 0], part))
        hat = information.hat(part, U, own)
        hidden += hidden_by_rows(information, assumed, part, U, hat)
        if assumed.cov == "HC3":
            slopes = [left_out(hat, slope) for slope in slopes]
        for slope in slopes:
            gradients = np.einsum("ik,ikm->im", slope, U)
            meat += gradients.T @ gradients
    return meat, hidden


def _slope_within_groups(link: Link, eta: Array, block: Block) -> Array:
    """A share stands for its trials, whose 0s and 1s vary about it by y (1 − y)."""
    variance = link.inverse(eta) * link.complement(eta)
    slope = link.inverse_derivative(eta) / np.maximum(variance, 1e-300)
    spread = np.sqrt(block.weight * block.y * (1 - block.y))
    return np.where(spread > 0, spread * slope, 0)[:, None]


def _cell_sums(
    loss: RowLoss, beta: Array, n_cells: int, block: Block
) -> tuple[ArrayOrCSR, ...]:
    """For each cell, its number of rows and its sums of their gradients.

    The gradient in the intercepts comes first, then that in each score's weights.
    """
    assert block.cluster is not None
    _, slope = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    members = [_members(block.cluster, g, n_cells) for g in slope.T]
    of_intercepts = np.column_stack([each.sum(axis=1) for each in members])
    sizes = np.bincount(block.cluster, minlength=n_cells)
    return sizes, of_intercepts, *(each @ block.X.values for each in members)


def _members(group: Array, weight: Array, n_groups: int) -> ArrayOrCSR:
    """The matrix that takes weighted sums of rows within their groups."""
    places = (group, np.arange(len(group)))
    return sparse.csr_array((weight, places), (n_groups, len(group)))


def _squares_of_clusters(sums: list[ArrayOrCSR], information: Information) -> Array:
    """Σ g gᵀ over the clusters, for each one's whitened sum g of gradients."""
    (of_intercepts, *of_weights), n_free = sums, information.root.shape[1]
    root = information.root.reshape(*information.beta.shape, n_free)
    total, size = np.zeros((n_free, n_free)), BATCH_ENTRIES // max(n_free, 1)
    for rows in gen_batches(len(of_intercepts), size):
        gradients = of_intercepts[rows] @ root[-1]
        for k, each in enumerate(of_weights):
            gradients += each[rows] @ root[:-1, k]
        total += gradients.T @ gradients
    return total


def _observed(loss: DevianceLoss, information: Information, block: Block) -> Array:
    """The observed Hessian, whitened."""
    total = np.zeros((information.root.shape[1],) * 2)
    for part, U in information.whitened(block):
        curvature = _observed_curvature(loss, information.beta, part)
        total += (U[:, 0].T * curvature) @ U[:, 0]
    return total


def _observed_curvature(loss: DevianceLoss, beta: Array, block: Block) -> Array:
    """The expected curvature plus (μ − y) d/dη (μ'/V), by a central difference."""
    z, y, link = block_scores(block, beta), block.y, loss.link

    def ratio(eta: Array) -> Array:
        variance = loss.family.error_and_variance(link, eta, y)[1]
        return link.inverse_derivative(eta) / np.maximum(variance, 1e-300)

    eta = z[:, 0]
    # A step of this length in η would change μ by about its own size.
    reach = np.abs(link.inverse(eta) / link.inverse_derivative(eta))
    step = 1e-5 * np.fmin(reach, 1 + np.abs(eta)) + 1e-300
    ratio_slope = np.nan_to_num((ratio(eta + step) - ratio(eta - step)) / (2 * step))
    error, _ = loss.family.error_and_variance(link, eta, y)
    expected = DevianceLoss.curvature(loss, z, y, block.weight).h
    return expected + block.weight * error * ratio_slope
