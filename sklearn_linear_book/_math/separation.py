"""Separation: a direction d along which the likelihood rises for ever.

Each row asks that d not lower its own class against another: one margin per pair of
row and class. d separates if no margin is negative and some are positive. In a fit
such pairs have vanished, their probability gone to zero, and d must leave all the
other pairs alone. So only the null space of those others is searched, by a linear
program. It is empty for most fits, which a sample of rows already shows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.optimize import linprog

from .._data import matrix
from .._data.matrix import Array
from .._data.rows import Block, Rows
from .curvature import ScalarCurvature, SimplexCurvature, assemble_hessian
from .families import DevianceLoss
from .linalg import Cholesky
from .losses import LogisticLoss, Loss, MultinomialLoss
from .objective import Objective, Point, block_scores

MAX_SIZE = 4000  # coefficients; beyond, only complete separation is looked for

Mask = Callable[[Block], Array]


@dataclass(frozen=True)
class Separation:
    direction: Array  # shaped as β; each separated pair has a margin of 1 or more
    is_complete: bool
    columns: Array  # a small set that separates, the strongest first


def can_separate(loss: Loss) -> bool:
    if isinstance(loss, DevianceLoss):
        edges = np.array([0.0, 1.0])
        return bool(sides(loss, edges[loss.family.admits(edges)]).any())
    return isinstance(loss, LogisticLoss | MultinomialLoss)


def sides(loss: Loss, y: Array) -> Array:
    """Non-zero for the pairs that may have a margin; for one score, with its sign.

    A single score has one where it would have to be infinite to match y.
    """
    if loss.n_outputs > 1:
        return 1.0 * (y[:, None] != np.arange(loss.n_outputs))
    if not isinstance(loss, DevianceLoss):
        return (1.0 * (y == 1) - (y == 0))[:, None]
    with np.errstate(all="ignore"):
        eta = loss.link.link(y)
    return np.where(np.isinf(eta), np.sign(eta), 0.0)[:, None]


def margins(loss: Loss, block: Block, directions: Array) -> Array:
    """Directions (width, n_outputs, m) → margins (n_rows, n_outputs, m)."""
    flat = directions.reshape(len(directions), -1)
    z = matrix.scores(block.X, flat).reshape(len(block.y), *directions.shape[1:])
    if loss.n_outputs > 1:
        return z[np.arange(len(z)), block.y][:, None] - z
    return z * sides(loss, block.y)[:, :, None]


def separated_pairs(loss: Loss, direction: Array, block: Block) -> Array:
    return margins(loss, block, direction[..., None])[..., 0] > 0.5


def support_gram(rows: Rows, loss: Loss, left_out: Mask) -> Array:
    """The Hessian's pattern without some pairs: zero along what only they see."""

    def grams(block: Block) -> Array:
        kept = 1.0 - left_out(block)
        if loss.n_outputs == 1:
            return ScalarCurvature(kept[:, 0]).grams(block.X)
        return SimplexCurvature(kept, np.ones(len(kept))).grams(block.X)

    hessian = assemble_hessian(rows.sum(grams), loss.n_outputs)
    return hessian.reshape(hessian.shape[0] * loss.n_outputs, -1)


def column_lengths(rows: Rows) -> Array:
    def squares(block: Block) -> Array:
        ones = np.ones((len(block.y), 1))
        return matrix.transposed_product(matrix.squared(block.X), ones)[:, 0]

    length = np.sqrt(rows.sum(squares))
    return np.where(length > 0, length, 1.0)


def find_separation(
    objective: Objective, point: Point, tol: float
) -> Separation | None:
    """`point` is an unpenalised fit whose last step gained at most `tol`."""
    rows, loss = objective.rows, objective.loss
    beta = point.theta.reshape(objective.shape)
    slack = 300 * (tol * abs(point.value) + objective.resolution)
    vanished = partial(_vanished, loss, beta, slack)
    free = np.ones(objective.shape, dtype=bool)
    free[-1] = objective.fit_intercept
    is_small = objective.size <= MAX_SIZE
    if is_small and _is_pinned(objective, vanished, free):
        return None

    length = column_lengths(rows)
    least, n_held = np.transpose(rows.sum(partial(_least_margin, loss, beta)))
    is_complete = bool(least.min() > 0 and not n_held.any())
    if not is_small:
        columns = _strongest(beta * length[:, None])
        return Separation(beta / least.min(), True, columns) if is_complete else None

    scale = np.repeat(length, loss.n_outputs)[free.ravel()]
    gram = support_gram(rows, loss, vanished)[np.ix_(free.ravel(), free.ravel())]
    values, axes = eigh(gram / scale / scale[:, None])
    null = np.eye(len(scale)) if is_complete else axes[:, values < 1e-12]
    if not null.size:
        return None
    basis = np.zeros((*objective.shape, null.shape[1]))
    basis[free] = null / scale[:, None]
    direction = _widest_direction(rows, loss, basis, null.T @ (beta[free] * scale))
    if direction is None:
        return None
    sparsest = _sparsest_direction(rows, loss, basis, direction, length)
    return Separation(direction, is_complete, _strongest(sparsest * length[:, None]))


def _vanished(loss: Loss, beta: Array, slack: float, block: Block) -> Array:
    """Too many cost only time, since the linear program has the last word."""
    _, pull = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    s = block.weight[:, None]
    return (np.abs(pull) < np.clip(slack, 1e-4 * s, 0.3 * s)) & (
        sides(loss, block.y) != 0
    )


def _is_pinned(objective: Objective, vanished: Mask, free: Array) -> bool:
    """Whether the pairs that remain in a sample leave no direction open."""
    sample = objective.rows.sample(max(30 * objective.shape[0], 2000))
    free = free.copy()
    free[:, 0] &= objective.loss.n_outputs == 1  # only differences of scores count
    gram = support_gram(sample, objective.loss, vanished)
    return not Cholesky.of(gram[np.ix_(free.ravel(), free.ravel())]).is_singular


def _least_margin(loss: Loss, beta: Array, block: Block) -> list[tuple[float, int]]:
    """Also the number of rows that no direction may move."""
    has_margin = sides(loss, block.y) != 0
    values = margins(loss, block, beta[..., None])[..., 0][has_margin]
    return [(values.min(initial=np.inf), int(np.sum(~has_margin.any(axis=1))))]


def _widest_direction(
    rows: Rows, loss: Loss, basis: Array, guess: Array
) -> Array | None:
    """The direction in `basis` that separates the most pairs, if any does."""
    probe = np.random.default_rng(0).normal(size=(basis.shape[2], 3))

    def is_moved(block: Block) -> Array:
        return np.abs(margins(loss, block, basis @ probe)).max(axis=2) > 1e-9

    def least(block: Block) -> list[float]:
        values = margins(loss, block, basis @ guess[:, None])[..., 0]
        return [values[is_moved(block)].min(initial=np.inf)]

    smallest = min(rows.sum(least))
    if smallest == np.inf:  # the basis spans aliased columns only
        return None
    if smallest > 1e-6:  # the fit's own direction already proves it
        return basis @ guess / smallest

    def constraints(block: Block) -> list[Array]:
        return [_constraint_rows(loss, block, basis, is_moved(block))]

    A = np.vstack(rows.sum(constraints))
    size = np.abs(A).max(axis=1, keepdims=True)
    distinct = np.unique((A / size).round(11), axis=0)
    distinct[np.abs(distinct) < 1e-8] = 0.0
    n_pairs, m = distinct.shape
    # max Σ t with A u ≥ t and 0 ≤ t ≤ 1: t is 1 for every pair that can be separated.
    result = linprog(
        np.append(np.zeros(m), -np.ones(n_pairs)),
        A_ub=sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(n_pairs)]),
        b_ub=np.zeros(n_pairs),
        bounds=[(None, None)] * m + [(0, 1)] * n_pairs,
    )
    if result.x is None:
        raise RuntimeError(
            f"The check for separation failed: {result.message} Lower C."
        )
    if -result.fun < 0.5:
        return None
    reached = A @ result.x[:m]
    return basis @ result.x[:m] / reached[reached > 0.5 * size[:, 0]].min()


def _constraint_rows(loss: Loss, block: Block, basis: Array, chosen: Array) -> Array:
    rows = np.flatnonzero(chosen.any(axis=1))
    return margins(loss, block.take(rows), basis)[chosen[rows]]


def _sparsest_direction(
    rows: Rows, loss: Loss, basis: Array, direction: Array, length: Array
) -> Array:
    """Separate the same pairs with the least L1 norm, to name few columns.

    Constraints are added as they are violated, for a few rounds.
    """
    m = basis.shape[2]
    L = (basis[:-1] * length[:-1, None, None]).reshape(-1, m)
    L = sparse.csr_array(L[np.abs(L).max(axis=1) > 1e-8].round(12))
    if m > 300 or not L.shape[0]:
        return direction
    each = sparse.eye_array(L.shape[0])
    norm_rows = sparse.block_array([[L, -each], [-L, -each]])
    best, found = np.zeros_like(direction), []

    def violated(block: Block) -> list[Array]:
        wanted = separated_pairs(loss, direction, block)
        lack = wanted - margins(loss, block, best[..., None])[..., 0]
        worst = np.zeros(lack.shape, dtype=bool)
        jitter = 1e-7 * np.random.default_rng(0).random(lack.size)  # to spread ties
        worst.flat[np.argsort(-lack.ravel() - jitter)[:100]] = True
        worst &= lack > 1e-3
        A = _constraint_rows(loss, block, basis, worst)
        return [np.column_stack([A, wanted[worst]])]

    for _ in range(8):
        new = np.unique(np.vstack(rows.sum(violated)).round(12), axis=0)
        if not len(new):
            break
        found.append(new[:: -(-len(new) // 500)])
        A = np.vstack(found)
        result = linprog(
            np.append(np.zeros(m), np.ones(L.shape[0])),
            A_ub=sparse.vstack(
                [np.hstack([-A[:, :-1], np.zeros((len(A), L.shape[0]))]), norm_rows]
            ),
            b_ub=np.append(-A[:, -1], np.zeros(2 * L.shape[0])),
            bounds=(None, None),
        )
        if result.x is None:
            return direction
        best = basis @ result.x[:m]
    return best


def _strongest(scaled_direction: Array) -> Array:
    part = scaled_direction[:-1]
    strength = np.ptp(part, axis=1) if part.shape[1] > 1 else np.abs(part[:, 0])
    order = np.argsort(-strength, kind="stable")
    return order[strength[order] > 1e-6 * np.abs(scaled_direction).max()]
