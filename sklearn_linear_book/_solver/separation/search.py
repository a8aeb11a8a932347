"""Separation: a direction d along which the likelihood rises for ever.

d separates if no pair's margin is negative and some are positive (Albert and Anderson).
Most often d is one column, a level that lacks a class, and its signs show that. Else
the fit helps: separated pairs have vanished in it, their probability gone to zero, and
d must leave all other pairs alone. So only the null space of those others is searched.
Under a penalty or bounds, d is also confined to the moves that `Freedom` allows.

References
----------
* Albert, A. and Anderson, J. A. (1984). On the existence of maximum likelihood
  estimates in logistic regression models. Biometrika 71, 1–10.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import null_space, qr

from ..._data.arrays import Array
from ..._data.rows import Block, Rows
from ..._model.hessian import MAX_EXACT_SIZE
from ..._model.losses import Loss
from ..._model.objective import Objective, Point, block_scores
from .cone import NEGLIGIBLE, Deadline, Undecided, interior_direction
from .freedom import Freedom
from .pairs import (
    Mask,
    least_margin,
    margins,
    margins_along,
    separated_pairs,
    support,
)

_NEW_CONSTRAINTS = 300  # in each round of the search
_FEW_COLUMNS = (1, 2, 3, 5, 8)  # sizes of the sets that are tried, to name a small one


@dataclass(frozen=True)
class Separation:
    direction: Array  # shaped as β; each separated pair has a margin of 1 or more
    is_complete: bool
    columns: Array  # a small set that separates, the strongest first


def find_separation(
    objective: Objective,
    point: Point,
    tol: float,
    deadline: Deadline,
    is_exhaustive: bool = False,
) -> Separation | None:
    """`point` is a fit whose last step gained at most `tol`.

    With `is_exhaustive`, the direction separates every pair that can be separated.
    """
    beta = point.theta.reshape(objective.shape)
    if complete := _complete_separation(
        objective, Freedom.of(objective).clip(beta), deadline
    ):
        return complete
    single = _by_single_columns(objective)
    if single and not is_exhaustive:
        return single
    slack = 300 * (tol * abs(point.value) + objective.absolute_tol)
    floor = (1e-4 if tol else 1e-8) / objective.loss.n_outputs
    vanished = partial(_vanished, objective.loss, beta, slack, floor)
    known = single.direction if single else np.zeros(objective.shape)
    is_known = partial(separated_pairs, objective.loss, known)
    search = _Search.among(objective, vanished, is_known, deadline)
    if search is None or (direction := search.widest_direction(beta)) is None:
        return single
    columns = search.few_columns(direction)
    if single:  # enough of its direction makes up for what the other costs its pairs
        lack = max(-least_margin(objective, direction, is_known), 0.0)
        direction = direction + (1 + lack) * known
        columns = np.array(list(dict.fromkeys([*single.columns, *columns])))
    return Separation(direction, False, columns)


def _complete_separation(
    objective: Objective, beta: Array, deadline: Deadline
) -> Separation | None:
    """If the fit itself puts every row on its own side."""
    loss = objective.loss

    def has_margin(block: Block) -> Array:
        return loss.open_sides(block.y) != 0

    if objective.rows.sum_targets(lambda b: int(not has_margin(b).any(axis=1).all())):
        return None
    if not (least := least_margin(objective, beta, has_margin)) > 0:
        return None
    length = _column_lengths(objective.rows)
    columns = _strongest(beta * length[:, None])
    with suppress(Undecided):  # only the choice of names is at stake
        is_known = partial(separated_pairs, loss, 0 * beta)
        if search := _Search.among(objective, has_margin, is_known, deadline, 300):
            columns = search.few_columns(beta / least)
    return Separation(beta / least, True, columns)


def _by_single_columns(objective: Objective) -> Separation | None:
    """The columns whose sign, wherever they are not zero, tells a class or its lack."""
    loss = objective.loss

    def count_signs(block: Block) -> tuple[Array, Array]:
        signs, wanted = block.X.mapped(np.sign), loss.open_sides(block.y)
        if loss.is_shift_invariant:
            wanted = 1 - 2 * wanted  # the own class up, and the others down
        filled = signs.mapped(np.abs).transposed_product(np.ones((len(wanted), 1)))
        return signs.transposed_product(wanted), filled

    agreement, filled = objective.rows.sum(count_signs)
    direction = np.sign(agreement) * (np.abs(agreement) == filled)
    direction = Freedom.of(objective).clip(direction)
    direction[-1] = 0.0
    if not direction.any():
        return None
    columns = _strongest(np.abs(direction).max(axis=1, keepdims=True) * filled)
    direction /= _column_lengths(objective.rows)[:, None]
    least = least_margin(
        objective, direction, lambda block: margins_along(loss, direction, block) > 0
    )
    return Separation(direction / least, False, columns)


def _vanished(
    loss: Loss, beta: Array, slack: float, floor: float, block: Block
) -> Array:
    """Too many cost only time, since the search has the last word."""
    _, loss_gradient = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    s = block.weight[:, None]
    return (np.abs(loss_gradient) < np.clip(slack, floor * s, 0.3 * s)) & (
        loss.open_sides(block.y) != 0
    )


@dataclass(frozen=True)
class _Search:
    """For a direction in `basis` that gives no `candidates` a negative margin."""

    objective: Objective
    candidates: Mask
    basis: Array  # [feature, output, direction], orthonormal once times `scale`
    scale: Array  # shaped as β; zero where a coefficient is held at zero
    deadline: Deadline

    @classmethod
    def among(
        cls,
        objective: Objective,
        vanished: Mask,
        is_known: Mask,
        deadline: Deadline,
        max_size: int = MAX_EXACT_SIZE,
    ) -> "_Search | None":
        """None if the pairs that remain leave no direction open."""
        rows = objective.rows

        def candidates(block: Block) -> Array:
            return vanished(block) & ~is_known(block)

        def left_out(block: Block) -> Array:
            return vanished(block) | is_known(block)

        if not rows.sum(lambda block: int(candidates(block).any())):
            return None
        is_open = np.append(Freedom.of(objective).is_open[:-1], True)
        columns = None if is_open.all() else np.flatnonzero(is_open[:-1])
        if is_open.sum() * objective.shape[1] > max_size:
            raise Undecided(f"the model has over {max_size:,} coefficients")
        n_sampled = max(30 * objective.shape[0], 2000)
        is_tall = rows.n_rows > 2 * n_sampled
        for part in [rows.sample(n_sampled), rows] if is_tall else [rows]:
            deadline.check()
            factor, among_open = support(objective, part, left_out, columns).factorize()
            if not factor.is_singular:
                return None
        free = np.zeros(objective.shape, dtype=bool)
        free[is_open] = among_open
        length = np.broadcast_to(_column_lengths(rows)[:, None], free.shape)[free]
        scale = np.zeros(free.shape)
        scale[free] = np.where(factor.scale == 1, length, factor.scale)  # 1 if empty
        null = factor.null * (scale[free] / factor.scale)[:, None]
        basis = np.zeros((*free.shape, null.shape[1]))
        basis[free] = qr(null, mode="economic")[0] / scale[free][:, None]
        return cls(objective, candidates, basis, scale, deadline)

    def widest_direction(self, guess: Array) -> Array | None:
        """It separates the most pairs. Constraints join as they are violated."""
        if guess.shape[1] > 1:
            guess = guess - guess[:, [self.scale.max(axis=0).argmin()]]
        search, rows = self, self.objective.rows
        u = np.tensordot(guess * self.scale**2, self.basis)
        # Each one-sided bound is a constraint from the start.
        sign = Freedom.of(self.objective).sign
        A = (sign * self.scale[:, 0])[sign != 0, None] * self.basis[sign != 0, 0]
        if A.size:
            span, u = interior_direction(A, self.deadline)
            search, A = replace(search, basis=search.basis @ span), A @ span
        while len(u):
            self.deadline.check()
            least, violated = rows.sum(partial(search._violations, u))
            if min(least) == np.inf:  # the basis spans aliased columns only
                return None
            if not len(new := np.unique(np.vstack(violated).round(14), axis=0)):
                return search.basis @ u / min(least)
            A = np.vstack([A, new[:: -(-len(new) // _NEW_CONSTRAINTS)]])
            span, u = interior_direction(A, self.deadline)
            search, A = replace(search, basis=search.basis @ span), A @ span
        return None

    def few_columns(self, direction: Array) -> Array:
        """The fewest of the strongest columns that separate as many pairs."""
        length = _column_lengths(self.objective.rows)
        columns = _strongest(direction * length[:, None])
        n_pairs = self._n_separated(direction)
        scaled = self.basis * self.scale[:, :, None]
        with suppress(Undecided):  # only the choice of names is at stake
            for n in (n for n in _FEW_COLUMNS if n < len(columns)):
                dropped = np.delete(scaled[:-1], columns[:n], axis=0)
                dropped = dropped.reshape(-1, scaled.shape[2])
                self.deadline.check(20 * dropped.size * dropped.shape[1])
                rest = null_space(qr(dropped, mode="r")[0][: dropped.shape[1]], 1e-9)
                narrow = replace(self, basis=self.basis @ rest)
                found = narrow.widest_direction(direction)
                if found is not None and self._n_separated(found) >= n_pairs:
                    return columns[:n]
        return columns

    def _n_separated(self, direction: Array) -> int:
        separated = partial(separated_pairs, self.objective.loss, direction)
        return self.objective.rows.sum(
            lambda block: int((separated(block) & self.candidates(block)).sum())
        )

    def _violations(self, u: Array, block: Block) -> tuple[list[float], list[Array]]:
        """The least margin of the pairs that the basis moves, and the worst's rows."""
        loss, candidates = self.objective.loss, self.candidates(block)
        scale = self.scale.max(axis=1, keepdims=True)
        inverse = np.divide(1, scale**2, where=scale > 0, out=0 * scale)
        row_length = np.sqrt(block.X.mapped(np.square).scores(inverse))
        probes = np.random.default_rng(0).normal(size=(len(u), 3))
        moves = margins(loss, block, self.basis @ np.column_stack([u, probes]))
        reach = np.abs(moves[..., 1:]).max(axis=2)
        is_moved = candidates & (reach > 10 * NEGLIGIBLE * row_length)
        relative = np.where(is_moved, moves[..., 0] / reach, np.inf)
        worst = np.argsort(relative, axis=None)[:_NEW_CONSTRAINTS]
        worst = worst[relative.flat[worst] <= NEGLIGIBLE * np.linalg.norm(u)]
        row, output = np.unravel_index(worst, relative.shape)
        A = margins(loss, block.take(row), self.basis)[np.arange(len(row)), output]
        return [moves[..., 0][is_moved].min(initial=np.inf)], [A / row_length[row]]


def _column_lengths(rows: Rows) -> Array:
    def squares(block: Block) -> Array:
        ones = np.ones((len(block.y), 1))
        return block.X.mapped(np.square).transposed_product(ones)[:, 0]

    length = np.sqrt(rows.sum(squares))
    return np.where(length > 0, length, 1.0)


def _strongest(scaled_direction: Array) -> Array:
    part = scaled_direction[:-1]
    strength = np.ptp(part, axis=1) if part.shape[1] > 1 else np.abs(part[:, 0])
    order = np.argsort(-strength, kind="stable")
    return order[strength[order] > 1e-6 * np.abs(scaled_direction).max()]
