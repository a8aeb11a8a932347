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

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._data import matrix
from .._data.matrix import Array, Matrix
from .._data.rows import Block
from .._glm.deviance import SQUARED_ERROR, DevianceLoss, LogLinkLoss
from .._glm.losses import Loss
from .._glm.objective import Objective, block_scores
from ..links import Link
from ._assumptions import Assumptions
from ._information import BATCH_ENTRIES, FULL_LEVERAGE, Information, left_out


def sandwich(
    objective: Objective,
    information: Information,
    assumed: Assumptions,
    trials_link: Link | None,
    n_cluster_indices: int,
) -> tuple[Array, int]:
    """Before any correction for the sample's size. H is the observed Hessian here.

    `trials_link` is given where a share stands for its trials. The number is that of
    the rows of full leverage, unless they are clustered.
    """
    rows, loss, root = objective.rows, objective.loss, information.root
    if assumed.cov == "cluster":
        sums = partial(_cluster_gradients, loss, information.beta, n_cluster_indices)
        meat, n_alone = _squares_of_clusters(rows.sum(sums), information), 0
    else:
        meat, n_alone = rows.sum(
            partial(_squares, loss, information, assumed, trials_link)
        )
    bread = root
    if isinstance(loss, DevianceLoss) and not _is_canonical(loss):
        observed = rows.sum(partial(_observed, loss, information.beta))
        bread = np.linalg.solve(root.T @ observed @ root, root.T).T
    return bread @ meat @ bread.T, n_alone


def _is_canonical(loss: DevianceLoss) -> bool:
    is_poisson = isinstance(loss, LogLinkLoss) and loss.family.power == 1
    return is_poisson or loss == SQUARED_ERROR


def _squares(
    loss: Loss,
    information: Information,
    assumed: Assumptions,
    trials_link: Link | None,
    block: Block,
) -> tuple[Array, int]:
    """Σ g gᵀ over the observations: s copies add s g gᵀ, and one row s² g gᵀ."""
    total, n_alone = np.zeros((information.root.shape[1],) * 2), 0
    for part, U in information.whitened(block):
        z, s = block_scores(part, information.beta), part.weight
        factor, own = (np.sqrt(s), np.ones(len(s))) if assumed.counts_copies else (s, s)
        slopes = [loss.evaluate(z, part.y, factor)[1]]
        if trials_link is not None:
            slopes.append(_slope_within_groups(trials_link, z[:, 0], part))
        hat = information.hat(part, U, own)
        if hat.shape[1] == 1:  # among several classes, such a row would be separated
            n_alone += int(np.sum(hat >= FULL_LEVERAGE))
        if assumed.cov == "HC3":
            slopes = [left_out(hat, slope) for slope in slopes]
        for slope in slopes:
            gradients = np.einsum("ik,ikm->im", slope, U)
            total += gradients.T @ gradients
    return total, n_alone


def _slope_within_groups(link: Link, eta: Array, block: Block) -> Array:
    """A share stands for its trials, whose 0s and 1s vary about it by y (1 − y)."""
    variance = link.inverse(eta) * link.complement(eta)
    slope = link.inverse_derivative(eta) / np.maximum(variance, 1e-300)
    spread = np.sqrt(block.weight * block.y * (1 - block.y))
    return np.where(spread > 0, spread * slope, 0)[:, None]


def _cluster_gradients(
    loss: Loss, beta: Array, n_clusters: int, block: Block
) -> tuple[Matrix, ...]:
    """The intercepts' by cluster; then, for each score, the weights'."""
    _, slope = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    places = (block.cluster, np.arange(len(slope)))
    members = [sparse.csr_array((g, places), (n_clusters, len(g))) for g in slope.T]
    of_intercepts = np.column_stack([each.sum(axis=1) for each in members])
    return of_intercepts, *(each @ block.X for each in members)


def _squares_of_clusters(sums: tuple[Matrix, ...], information: Information) -> Array:
    (of_intercepts, *of_weights), n_free = sums, information.root.shape[1]
    root = information.root.reshape(*information.beta.shape, n_free)
    total, size = np.zeros((n_free, n_free)), BATCH_ENTRIES // max(n_free, 1)
    for rows in gen_batches(len(of_intercepts), size):
        gradients = of_intercepts[rows] @ root[-1]
        for k, each in enumerate(of_weights):
            gradients += each[rows] @ root[:-1, k]
        total += gradients.T @ gradients
    return total


def _observed(loss: DevianceLoss, beta: Array, block: Block) -> Array:
    """The expected curvature plus (μ − y) d/dη (μ'/V), by a central difference."""
    z, y, link = block_scores(block, beta), block.y, loss.link

    def ratio(eta: Array) -> Array:
        variance = loss.family.error_and_variance(link, eta, y)[1]
        return link.inverse_derivative(eta) / np.maximum(variance, 1e-300)

    eta = z[:, 0]
    reach = np.abs(link.inverse(eta) / link.inverse_derivative(eta))  # of a change in μ
    step = 1e-5 * np.fmin(reach, 1 + np.abs(eta)) + 1e-300
    ratio_slope = np.nan_to_num((ratio(eta + step) - ratio(eta - step)) / (2 * step))
    error, _ = loss.family.error_and_variance(link, eta, y)
    expected = DevianceLoss.curvature(loss, z, y, block.weight).h
    h = expected + block.weight * error * ratio_slope
    return matrix.gram(block.X, h.clip(min=0)) - matrix.gram(block.X, -h.clip(max=0))
