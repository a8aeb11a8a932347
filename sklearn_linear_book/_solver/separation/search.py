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
from ..._model.layout import Layout
from ..._model.losses import Loss
from ..._model.objective import Objective, Point, block_scores
from .budget import Budget, Undecided, factorisation_work, pass_work, require_short_call
from .cone import NEGLIGIBLE, interior_direction
from .freedom import Freedom
from .pairs import (
    Mask,
    least_margin,
    margins,
    margins_along,
    separated_pairs,
    support,
)

_NEW_CONSTRAINTS = 300  # Each round of the search adds at most this many.
# Sets of columns of these sizes are tried, so that the warning can name a small one.
_FEW_COLUMNS = (1, 2, 3, 5, 8)
# Complete separation is known without a search. One that only shortens the list of
# names is worth its work up to this many coefficients.
_MAX_SIZE_FOR_NAMES = 300


@dataclass(frozen=True)
class Separation:
    direction: Array  # Shaped as β. It gives each separated pair a margin of 1 or more.
    is_complete: bool
    columns: Array  # A small set of columns that separates, the strongest first.


def find_separation(
    objective: Objective,
    point: Point,
    tol: float,
    budget: Budget,
    is_exhaustive: bool = False,
) -> Separation | None:
    """The separation, or None if there is none. It raises `Undecided` if it gives up.

    `point` is a fit whose last step gained at most `tol`.

    With `is_exhaustive`, the direction separates every pair that can be separated.
    """
    beta = point.theta.reshape(objective.shape)
    if complete := _complete_separation(
        objective, Freedom.of(objective).clip(beta), budget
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
    search = _Search.among(objective, vanished, is_known, budget)
    if search is None or (direction := search.widest_direction(beta)) is None:
        return single
    columns = search.few_columns(direction)
    if single:
        # The new direction may harm the pairs that single columns separate. Adding
        # enough of those columns' direction makes up for that.
        lack = max(-least_margin(objective, direction, is_known), 0.0)
        direction = direction + (1 + lack) * known
        columns = np.array(list(dict.fromkeys([*single.columns, *columns])))
    return Separation(direction, False, columns)


def _complete_separation(
    objective: Objective, beta: Array, budget: Budget
) -> Separation | None:
    """The fit's own weights as the direction, if they put every row on its own side."""
    loss = objective.loss

    def has_margin(block: Block) -> Array:
        return loss.open_sides(block.y) != 0

    if objective.rows.sum_targets(lambda b: int(not has_margin(b).any(axis=1).all())):
        return None
    if not (least := least_margin(objective, beta, has_margin)) > 0:
        return None
    length = _column_lengths(objective.rows)
    columns = _strongest(beta * length[:, None], objective.layout)
    with suppress(Undecided):  # Giving up here only leaves the list of names longer.
        is_known = partial(separated_pairs, loss, 0 * beta)
        if search := _Search.among(
            objective, has_margin, is_known, budget, _MAX_SIZE_FOR_NAMES
        ):
            columns = search.few_columns(beta / least)
    return Separation(beta / least, True, columns)


def _by_single_columns(objective: Objective) -> Separation | None:
    """The columns whose sign, wherever they are not zero, tells a class or its lack."""
    loss = objective.loss

    def count_signs(block: Block) -> tuple[Array, Array]:
        signs, wanted = block.X.mapped(np.sign), loss.open_sides(block.y)
        if loss.is_shift_invariant:
            wanted = 1 - 2 * wanted  # The row's class should rise, and the rest fall.
        filled = signs.mapped(np.abs).transposed_product(np.ones((len(wanted), 1)))
        return signs.transposed_product(wanted), filled

    agreement, filled = objective.rows.sum(count_signs)
    direction = np.sign(agreement) * (np.abs(agreement) == filled)
    direction = Freedom.of(objective).clip(direction)
    direction[-1] = 0.0
    if not direction.any():
        return None
    n_separated = np.abs(direction).max(axis=1, keepdims=True) * filled
    columns = _strongest(n_separated, objective.layout.with_one_output())
    direction /= _column_lengths(objective.rows)[:, None]
    least = least_margin(
        objective, direction, lambda block: margins_along(loss, direction, block) > 0
    )
    return Separation(direction / least, False, columns)


def _vanished(
    loss: Loss, beta: Array, slack: float, floor: float, block: Block
) -> Array:
    """The pairs whose gradient is so near zero that they may be separated.

    Marking too many costs only work, since the search decides which of them are.
    """
    _, loss_gradient = loss.evaluate(block_scores(block, beta), block.y, block.weight)
    s = block.weight[:, None]
    return (np.abs(loss_gradient) < np.clip(slack, floor * s, 0.3 * s)) & (
        loss.open_sides(block.y) != 0
    )


@dataclass(frozen=True)
class _Search:
    """A search in `basis` for a direction that gives no candidate a negative margin."""

    objective: Objective
    candidates: Mask
    # Indexed [feature, output, direction]. Multiplied by `scale`, it is orthonormal.
    basis: Array
    scale: Array  # Shaped as β. It is zero where a coefficient is held at zero.
    budget: Budget

    @classmethod
    def among(
        cls,
        objective: Objective,
        vanished: Mask,
        is_known: Mask,
        budget: Budget,
        max_size: int = MAX_EXACT_SIZE,
    ) -> "_Search | None":
        """The search among the directions that move only vanished or known pairs.

        It is None if there is no such direction, or no pair left to separate.
        """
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
        # If a sample of the rows leaves no direction open, then neither do all of them.
        for part in [rows.sample(n_sampled), rows] if is_tall else [rows]:
            budget.spend(factorisation_work(objective, int(is_open.sum()), part.n_rows))
            factor, among_open = support(objective, part, left_out, columns).factorize()
            if not factor.is_singular:
                return None
        free = np.zeros(objective.shape, dtype=bool)
        free[is_open] = among_open
        length = np.broadcast_to(_column_lengths(rows)[:, None], free.shape)[free]
        scale = np.zeros(free.shape)
        # The factor's scale is 1 for a column that is empty in the remaining pairs.
        scale[free] = np.where(factor.scale == 1, length, factor.scale)
        null = factor.null * (scale[free] / factor.scale)[:, None]
        basis = np.zeros((*free.shape, null.shape[1]))
        basis[free] = qr(null, mode="economic")[0] / scale[free][:, None]
        return cls(objective, candidates, basis, scale, budget)

    def widest_direction(self, guess: Array) -> Array | None:
        """The direction that separates the most pairs, or None if none separates any.

        There are too many pairs to hold as constraints, so each round adds only those
        that the last direction violates most.
        """
        if self.objective.layout.has_shift:  # The basis holds one class at zero.
            guess = guess - guess[:, [self.scale.max(axis=0).argmin()]]
        search, rows = self, self.objective.rows
        u = np.tensordot(guess * self.scale**2, self.basis)
        # Each one-sided bound is a constraint from the start.
        sign = Freedom.of(self.objective).sign
        A = (sign * self.scale[:, 0])[sign != 0, None] * self.basis[sign != 0, 0]
        if A.size:
            span, u = interior_direction(A, self.budget)
            search, A = replace(search, basis=search.basis @ span), A @ span
        while len(u):
            of_new_rows = 2 * _NEW_CONSTRAINTS * search.basis.size
            self.budget.spend(pass_work(self.objective) + of_new_rows)
            least, violated = rows.sum(partial(search._violations, u))
            if min(least) == np.inf:  # The basis spans only aliased columns.
                return None
            if not len(new := np.unique(np.vstack(violated).round(14), axis=0)):
                return search.basis @ u / min(least)
            A = np.vstack([A, new[:: -(-len(new) // _NEW_CONSTRAINTS)]])
            span, u = interior_direction(A, self.budget)
            search, A = replace(search, basis=search.basis @ span), A @ span
        return None

    def few_columns(self, direction: Array) -> Array:
        """The fewest of the strongest columns that separate as many pairs."""
        length = _column_lengths(self.objective.rows)
        columns = _strongest(direction * length[:, None], self.objective.layout)
        n_pairs = self._n_separated(direction)
        scaled = self.basis * self.scale[:, :, None]
        of_cuts = np.flatnonzero(~self.objective.layout.is_of_X)
        with suppress(Undecided):  # Giving up only leaves the list of names longer.
            for n in (n for n in _FEW_COLUMNS if n < len(columns)):
                dropped = np.delete(scaled[:-1], [*columns[:n], *of_cuts], axis=0)
                dropped = dropped.reshape(-1, scaled.shape[2])
                # A singular value decomposition may take five times its usual work.
                work = 4 * dropped.size * dropped.shape[1]
                require_short_call(5 * work)
                self.budget.spend(work)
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
        """The least margin along `basis @ u`, and the most violated constraints.

        Only pairs that the basis can move count. A few random directions show which.
        """
        loss, candidates = self.objective.loss, self.candidates(block)
        scale = self.scale.max(axis=1)
        inverse = np.divide(1, scale**2, where=scale > 0, out=0 * scale)
        row_length = np.sqrt(block.X.row_squares(inverse[:-1]) + inverse[-1])[:, None]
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
    """The length of each column of X̂, or 1 for an empty one."""
    length = np.sqrt(rows.sum(Block.squared_lengths))
    return np.where(length > 0, length, 1.0)


def _strongest(scaled_direction: Array, layout: Layout) -> Array:
    """The columns that take part in a direction, those that move scores most first."""
    part = scaled_direction[:-1]
    strength = np.ptp(part, axis=1) if layout.has_shift else np.abs(part).max(axis=1)
    strength *= layout.is_of_X
    order = np.argsort(-strength, kind="stable")
    return order[strength[order] > 1e-6 * np.abs(scaled_direction).max()]
