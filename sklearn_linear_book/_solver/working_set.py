"""Proximal Newton on the columns that may have a weight, checked against all others.

References
----------
* Tibshirani, R., Bien, J., Friedman, J., Hastie, T., Simon, N., Taylor, J. and
  Tibshirani, R. J. (2012). Strong rules for discarding predictors in lasso-type
  problems. Journal of the Royal Statistical Society, Series B 74, 245–266.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._model.deviance import SQUARED_ERROR
from .._model.hessian import MAX_EXACT_SIZE
from .._model.objective import Objective, Point
from .._model.penalty import Penalty, Terms
from .._runtime.stop import Stop
from .inner.coordinate_steps import CoordinateSteps
from .inner.hessian_steps import HessianSteps, QuadraticSteps
from .newton import Iterations
from .plan import is_small
from .proximal_newton import ProximalSteps, proximal_newton

_FEW_COEFFICIENTS = 400  # up to here a Hessian is cheap, and all columns take part
_DENSE_HESSIAN_SIZE = 1500  # or the rows, if fewer; beyond, sweeps beat BLAS
_LIKELY = 0.6  # a column whose gradient is this share of its l1 may soon get a weight
_CERTAIN = 1.3  # and this one will. Leaving it out makes a round a mere start
_STARTING_STEPS = 2  # in such a round
_STEPS_PER_ROUND = 5  # so that no long solve goes to a set that lacks columns
# After this many steps at one penalty, over all rounds, sweeps give way to the Hessian.
_SWEEPING_STEPS = 40
_LEAST_NEW = 60  # columns in a round; more as the model grows


@dataclass
class Memory:
    """What one strength of a path leaves for the next. Its loss is the same."""

    point: Point | None = None  # of the loss alone
    subproblem: "_Subproblem | None" = None

    def holds(self, theta: Array) -> bool:
        return self.point is not None and self.point.theta is theta


def minimize_proximal(
    objective: Objective,
    start: Array,
    iterations: Iterations,
    solver: str,
    tol: float,
    is_separated: Callable[[Point], bool],
    memory: Memory,
) -> tuple[Point, Stop]:
    loss = replace(objective, penalty=Penalty())
    point = memory.point if memory.point and memory.holds(start) else loss.at(start)
    objective.rows.require_finite(point.value, point.gradient)
    if solver == "cg" and not isinstance(objective.rows, MemoryRows):
        raise ValueError(
            'With l1_ratio, penalty_factor or bounds, solver="cg" works by columns, '
            'and so in memory only. Use solver="auto" on Dask.'
        )
    part, is_kept = memory.subproblem, np.zeros(objective.rows.n_features, dtype=bool)
    pressure = _pressure(objective, point)
    while True:
        has_weight: Any = point.theta.reshape(objective.shape)[:-1].any(axis=1)
        if part is None or (~part.is_in & (has_weight | (pressure > 1))).any():
            is_in = _working_set(pressure, has_weight) | is_kept
            part = memory.subproblem = None  # frees its Hessian first
            part = _Subproblem(loss, is_in | (objective.size <= _FEW_COEFFICIENTS))
        is_start = (pressure[~part.is_in] > _CERTAIN).any()
        at_most = _STARTING_STEPS if is_start else _STEPS_PER_ROUND
        at_most = _SWEEPING_STEPS if part.is_in.all() else at_most
        if iterations.n_taken >= _SWEEPING_STEPS:
            part.give_up_sweeps()
        steps_left = min(at_most, iterations.left)
        settings = (solver, tol, steps_left, iterations, is_separated)
        point, stop = part.solve(point, objective.terms, *settings)
        if not part.is_in.all():
            point = loss.at(point.theta)
        pressure = _pressure(objective, point)
        is_solved = stop is Stop.CONVERGED
        if is_solved and (pressure[~part.is_in] <= 1).all():
            break
        if iterations.stop or stop in (Stop.STALLED, Stop.SEPARATED):
            stop = iterations.stop or stop
            break
        is_kept = part.is_in & is_solved  # the set now only grows, so this ends
    point = _centred(objective.terms, point)
    memory.point, memory.subproblem = point, part
    return replace(point, value=point.value + objective.penalty_at(point.theta)), stop


def _centred(terms: Terms, point: Point) -> Point:
    """Unpenalised weights sum to zero over the classes, as far as bounds allow."""
    if len(point.theta) == len(terms.l1):
        return point
    beta = point.theta.reshape(len(terms.l1), -1).copy()
    rows = np.flatnonzero(terms.is_unpenalised)
    by_class, terms = beta[rows].T, terms[rows]
    least, most = by_class.max(axis=0) - terms.upper, by_class.min(axis=0) - terms.lower
    beta[rows] = terms.clip(by_class - by_class.mean(axis=0).clip(least, most)).T
    return replace(point, theta=beta.ravel())


def _pressure(objective: Objective, point: Point) -> Array:
    """Each column's gradient over its l1. A weight of zero is optimal up to 1."""
    gradient, terms = point.gradient.reshape(objective.shape), objective.terms
    up = -gradient.min(axis=1) * (terms.upper > 0)
    down = gradient.max(axis=1) * (terms.lower < 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax(np.maximum(up, down) / terms.l1, 0.0)[:-1]


def _working_set(pressure: Array, has_weight: Array) -> Array:
    is_in = has_weight | np.isinf(pressure)
    likely = np.flatnonzero((pressure > _LIKELY) & ~is_in)
    n_weighted, n_certain = map(
        np.count_nonzero, (has_weight, pressure[likely] > _CERTAIN)
    )
    n_new = max(_LEAST_NEW, n_weighted // 3, min(n_certain, 2 * n_weighted))
    is_in[likely[np.argsort(-pressure[likely])[:n_new]]] = True
    return is_in


class _Subproblem:
    """The loss on some columns. Points come in and go out with all of them."""

    def __init__(self, loss: Objective, is_in: Array):
        self.is_in, self.size = is_in, loss.size
        self.rows = np.flatnonzero(np.append(is_in, True))  # of β
        n_outputs = loss.shape[1]
        self.entries = (self.rows[:, None] * n_outputs + np.arange(n_outputs)).ravel()
        self.loss = loss if is_in.all() else loss.on_columns(self.rows[:-1])
        self.steps: ProximalSteps | None = None

    def solve(
        self,
        point: Point,
        terms: Terms,
        solver: str,
        tol: float,
        at_most: int,
        iterations: Iterations,
        is_separated: Callable[[Point], bool],
    ) -> tuple[Point, Stop]:
        by_row = terms[self.rows]
        terms = by_row.flat(self.loss.shape[1])

        def report(point: Point) -> bool:
            value = point.value + terms.value(point.theta)
            iterations.count(
                replace(self._widened(_centred(by_row, point)), value=value)
            )
            return iterations.is_stopped

        point = Point(
            point.theta[self.entries], point.value, point.gradient[self.entries]
        )
        own = Iterations(at_most, report, values=iterations.values.copy())
        self.steps = self.steps or self._first_steps(solver, terms)
        while True:
            point, stop = proximal_newton(
                point,
                terms,
                self.steps,
                tol,
                own,
                lambda point: is_separated(self._widened(point)),
            )
            if stop is not Stop.STALLED or not (stronger := self.steps.stronger()):
                return self._widened(point), stop
            self.steps = stronger

    def give_up_sweeps(self) -> None:
        is_affordable = self.loss.size <= MAX_EXACT_SIZE
        if is_affordable and not isinstance(self.steps, HessianSteps | QuadraticSteps):
            self.steps = HessianSteps(self.loss)

    def _first_steps(self, solver: str, terms: Terms) -> ProximalSteps:
        loss = self.loss
        dense_size = np.clip(loss.rows.n_rows, _FEW_COEFFICIENTS, _DENSE_HESSIAN_SIZE)
        most = _FEW_COEFFICIENTS if loss.rows.is_sparse else dense_size
        # Coordinate descent solves for the unpenalised weights by their Hessian anyway.
        is_large = np.count_nonzero(~terms.is_unpenalised) > max(most, loss.size / 2)
        suits_sweeps = is_large and isinstance(loss.rows, MemoryRows)
        if solver == "cg" or (solver == "auto" and suits_sweeps):
            return CoordinateSteps(loss)
        if loss.loss == SQUARED_ERROR:
            return QuadraticSteps(loss)
        return HessianSteps(loss, solver == "cholesky" or is_small(loss))

    def _widened(self, point: Point) -> Point:
        """Its gradient is known on the subproblem's columns only."""
        theta, gradient = np.zeros(self.size), np.zeros(self.size)
        theta[self.entries], gradient[self.entries] = point.theta, point.gradient
        return Point(theta, point.value, gradient)
