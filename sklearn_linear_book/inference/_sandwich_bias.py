"""How much of an estimate's variance a sandwich can see.

A sandwich reads the variance off the residuals. The fit pulls those towards zero, and
the more so the more an estimate rests on one cluster or row. If a single cluster
determines it, nothing is left to see, and the error is far too small.

Take coordinates in which the information is the identity, and let A_g be the part of
it that cluster g gives. If the model is right, the estimate's covariance is the
identity, but the sandwich's expectation is I − Σ A_g².
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block, Rows
from ._assumptions import Assumptions
from ._information import BATCH_ENTRIES, Information, has_full_leverage, leverage

# A cluster or row hides at most its leverage, as a share of any variance. Those below
# this one are not examined.
_LOW_LEVERAGE = 0.1
_WHOLE = 0.999  # With this share of a direction's information, a cluster has it all.
_ENTRIES_PER_PASS = 4 * BATCH_ENTRIES


def hidden_by_rows(
    information: Information, assumed: Assumptions, batch: Block, U: Array, hat: Array
) -> Array | float:
    """Σ A_i² over a batch's observations, whose U and hat matrices the caller has."""
    # HC3 makes up for any leverage but a full one, which leaves no residual.
    if assumed.cov == "HC3":
        high = np.flatnonzero(has_full_leverage(hat))
    else:
        high = np.flatnonzero(leverage(hat) >= _LOW_LEVERAGE)
    if not len(high):
        return 0.0
    rows = batch.take(high)
    own = assumed.observation_weight(rows)
    F, copies = _roots(information, rows, U[high], own), rows.weight / own
    return _flat(F).T @ _flat(copies[:, None, None] * (F @ F.transpose(0, 2, 1) @ F))


def hidden_by_clusters(
    rows: Rows, information: Information, way: Array
) -> tuple[Array, Array]:
    """Σ A_g² over the clusters, and as rows the directions that one alone informs.

    `way` gives the cluster of each cell.
    """
    n_free, n_outputs = information.root.shape[1], information.beta.shape[1]
    leverages, sizes = rows.sum(partial(_leverages_and_sizes, information, way))
    high = np.flatnonzero(leverages >= _LOW_LEVERAGE)
    # A cluster's rows may lie in any blocks, so each pass gathers some whole clusters.
    entries = np.minimum(sizes[high] * n_outputs, n_free) * n_free
    passes = np.cumsum(entries) // _ENTRIES_PER_PASS
    total, lone = np.zeros((n_free, n_free)), [np.zeros((0, n_free))]
    for number in np.unique(passes):
        gather = partial(_cluster_roots, information, way, high[passes == number])
        pieces = defaultdict(list)
        for cluster, piece in rows.sum(gather):
            pieces[cluster].append(piece)
        W = np.vstack([_root_of_square(np.vstack(own)) for own in pieces.values()])
        total += W.T @ W
        lone.append(W[np.linalg.norm(W, axis=1) >= _WHOLE])
    return total, np.vstack(lone)


def _leverages_and_sizes(information: Information, way: Array, block: Block) -> Array:
    """Each cluster's sum of leverages, and its number of rows."""
    n_clusters = way.max() + 1
    sums = np.zeros((2, n_clusters))
    for part, U in information.whitened(block):
        of_rows = leverage(information.hat(part, U, part.weight))
        sums[0] += np.bincount(way[part.cluster], of_rows, n_clusters)
        sums[1] += np.bincount(way[part.cluster], minlength=n_clusters)
    return sums


def _cluster_roots(
    information: Information, way: Array, wanted: Array, block: Block
) -> list[tuple[int, Array]]:
    """Pairs of a cluster and a matrix F. A cluster's FᵀF add up to its A_g."""
    rows = np.flatnonzero(np.isin(way[block.cluster], wanted))
    if not len(rows):
        return []
    in_order = block.take(rows[np.argsort(way[block.cluster][rows], kind="stable")])
    return list(_roots_of_runs(information, way, in_order))


def _roots_of_runs(
    information: Information, way: Array, block: Block
) -> Iterator[tuple[int, Array]]:
    """`_cluster_roots` for rows that are sorted by their cluster."""
    for part, U in information.whitened(block):
        clusters, starts = np.unique(way[part.cluster], return_index=True)
        runs = np.split(_roots(information, part, U, part.weight), starts[1:])
        for cluster, F in zip(clusters.tolist(), runs, strict=True):
            yield cluster, _shortened(_flat(F))


def _roots(information: Information, block: Block, U: Array, weight: Array) -> Array:
    """For each row, a matrix F such that FᵀF = UᵀDU, its part of the information."""
    values, axes = np.linalg.eigh(information.curvatures(block, weight))
    return np.sqrt(values.clip(min=0))[:, :, None] * (axes.transpose(0, 2, 1) @ U)


def _root_of_square(F: Array) -> Array:
    """W with WᵀW = (FᵀF)², but for negligible eigenvalues.

    Its rows are the eigenvectors of FᵀF, each times its eigenvalue.
    """
    F = _shortened(F)
    values, axes = np.linalg.eigh(F @ F.T)
    is_kept = values > _LOW_LEVERAGE**2
    return (axes[:, is_kept] * np.sqrt(values[is_kept])).T @ F


def _flat(F: Array) -> Array:
    return F.reshape(-1, F.shape[-1])


def _shortened(F: Array) -> Array:
    """A matrix with the same FᵀF, and no more rows than columns."""
    return np.asarray(np.linalg.qr(F, mode="r")) if len(F) > F.shape[1] else F
