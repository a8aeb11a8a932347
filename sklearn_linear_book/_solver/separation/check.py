"""The check for separation as a fit runs it: within a budget, and never fatal."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._model.objective import Objective, Point
from .budget import Budget, Undecided
from .freedom import Freedom
from .search import Separation, find_separation

_LEAST_WORK = 4e10  # Even the smallest fit may spend a few seconds' work on the check.


class SeparationCheck:
    """One fit's searches, which share a budget. The first verdict is final.

    `found` holds the separation, and `failure` the reason for giving up.
    """

    def __init__(self, objective: Objective, tol: float):
        self.objective, self.tol = objective, tol
        is_open = objective.penalty.is_zero or (
            objective.is_unpenalised[:-1].any()
            and Freedom.of(objective).is_open[:-1][objective.layout.is_of_X].any()
        )
        # Firth's correction keeps every optimum finite.
        self.applies = is_open and objective.is_plain and objective.loss.can_separate
        self.found: Separation | None = None
        self.failure: Exception | None = None
        self.n_asked = 0

    @cached_property
    def budget(self) -> Budget:
        return Budget.of(self.objective, _LEAST_WORK)

    def ends_the_fit(self, point: Point) -> bool:
        """Whether to stop after a step that looks like one towards infinite weights.

        A search is dear, so it runs only on the first, second, fourth, ... such step.
        """
        self.n_asked += 1
        if self.n_asked.bit_count() == 1:
            self.run(point)
        return bool(self.found or self.failure)

    def run(self, point: Point, is_converged: bool = False) -> None:
        if self.found or self.failure or not self.applies:
            return
        # In a converged fit, only rows whose curvature has underflowed can hide it.
        tol = 0.0 if is_converged else self.tol
        try:
            self.found = self._find(point, tol)
        except (Undecided, MemoryError, np.linalg.LinAlgError) as error:
            self.failure = error

    def _find(self, point: Point, tol: float) -> Separation | None:
        """Search without the penalised columns of zero weight, which move no score."""
        objective = self.objective
        beta = point.theta.reshape(objective.shape)
        is_used = Freedom.of(objective).is_open | beta.any(axis=1)
        is_used[-1] = True
        if is_used.all():
            return find_separation(objective, point, tol, self.budget)
        columns = np.flatnonzero(is_used[:-1])
        point = replace(point, theta=beta[is_used].ravel())
        found = find_separation(objective.on_columns(columns), point, tol, self.budget)
        if found is None:
            return None
        direction = np.zeros(objective.shape)
        direction[is_used] = found.direction
        return Separation(direction, found.is_complete, columns[found.columns])
