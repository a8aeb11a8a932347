"""The check for separation as a fit runs it: within a time limit, and never fatal."""

from dataclasses import replace
from time import monotonic

import numpy as np

from ..._model.objective import Objective, Point
from .cone import Deadline, Undecided
from .freedom import Freedom
from .search import Separation, find_separation

_LEAST_SECONDS = 2.0  # that the check may take; a longer fit allows it as long again


class SeparationCheck:
    def __init__(self, objective: Objective, tol: float):
        self.objective, self.tol = objective, tol
        is_open = objective.penalty.is_zero or (
            objective.is_unpenalised[:-1].any()
            and Freedom.of(objective).is_open[:-1].any()
        )
        # Firth's correction keeps every optimum finite.
        self.applies = is_open and objective.is_plain and objective.loss.can_separate
        self.found: Separation | None = None
        self.failure: Exception | None = None
        self.started, self.seconds, self.n_asked = monotonic(), 0.0, 0

    def ends_the_fit(self, point: Point) -> bool:
        """Asked after each step down a tail; looks the 1st, 2nd, 4th, ... time."""
        self.n_asked += 1
        if self.n_asked.bit_count() == 1:
            self.run(point)
        return bool(self.found or self.failure)

    def run(self, point: Point, is_converged: bool = False) -> None:
        if self.found or self.failure or not self.applies:
            return
        now = monotonic()
        fit_seconds = now - self.started - self.seconds
        deadline = Deadline.after(_LEAST_SECONDS + fit_seconds - self.seconds)
        tol = 0.0 if is_converged else self.tol  # then only lost curvature can hide it
        try:
            self.found = self._find(point, tol, deadline)
        except (Undecided, MemoryError, np.linalg.LinAlgError) as error:
            self.failure = error
        self.seconds += monotonic() - now

    def _find(self, point: Point, tol: float, deadline: Deadline) -> Separation | None:
        """A lasso's columns without a weight change no score, and are left out."""
        objective = self.objective
        beta = point.theta.reshape(objective.shape)
        is_used = Freedom.of(objective).is_open | beta.any(axis=1)
        is_used[-1] = True
        if is_used.all():
            return find_separation(objective, point, tol, deadline)
        columns = np.flatnonzero(is_used[:-1])
        point = replace(point, theta=beta[is_used].ravel())
        found = find_separation(objective.on_columns(columns), point, tol, deadline)
        if found is None:
            return None
        direction = np.zeros(objective.shape)
        direction[is_used] = found.direction
        return Separation(direction, found.is_complete, columns[found.columns])
