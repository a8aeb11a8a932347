"""A Newton model's checked problem: solving it, and reading θ as fitted attributes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from .._data.arrays import Array, dense
from .._data.rows import Rows
from .._estimator.columns import InputColumns, KeptColumns
from .._estimator.progress import History
from .._estimator.protocol import Attributes, PathEntry
from .._model.layout import Layout
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .._solver.newton import never
from .._solver.path import solve_path
from .._solver.solve import Problem, Result, Settings, solve
from .._solver.strengths import strength_range
from .._solver.warm_start import WarmStartCache
from .._validation.classes import Classes, as_class_rows, as_stored
from .free_factors import centre_levels, free_factors, level_weights


class FittedLinear(Protocol):
    """What a warm start reads."""

    coef_: Array
    intercept_: Array

    def _strength(self) -> float: ...


@dataclass(frozen=True)
class NewtonResult:
    optimum: Result
    history: dict[str, Array] | None = None  # None if nothing watched the steps.
    dispersion: float | None = None  # The negative binomial's, if it was estimated.


def _zeros(objective: Objective) -> Array:
    """A classifier's cold start. The priors or the discriminant save no time."""
    return np.zeros(objective.size)


@dataclass(frozen=True)
class PreparedNewton:
    columns: InputColumns
    rows: Rows  # They are not shifted, and have every column but an offset column.
    objective: Objective  # Its penalty has the strength 1.
    settings: Settings
    classes: Classes | None = None  # None for a regressor.
    cold_start: Callable[[Objective], Array] = _zeros
    offset_column: int | None = None  # Its place in X. The rows hold it as an offset.
    has_offset: bool = False  # Whether `fit` got an offset as an argument.

    def without_empty_columns(self) -> Self:
        return replace(self, objective=self.objective.without_empty_columns())

    @cached_property
    def kept(self) -> KeptColumns:
        """The places in X of the solver's columns."""
        layout, offset = self.objective.layout, self.offset_column
        if offset is not None:
            indices = layout.columns + (layout.columns >= offset)
            return KeptColumns(layout.n_columns + 1, indices, offset)
        has_all = len(layout.columns) == layout.n_columns
        return KeptColumns(layout.n_columns, None if has_all else layout.columns)

    def objective_at(self, strength: float) -> Objective:
        objective = self.objective.at_strength(strength)
        is_unpenalised = objective.is_unpenalised[:-1][objective.layout.is_of_X]
        if self.classes is not None and is_unpenalised.any():
            # Separation takes the loss to zero, where a relative tol is never met.
            return replace(objective, absolute_tol=1e-15 * self.classes.totals.sum())
        return objective

    def problem_at(self, strength: float) -> Problem:
        objective = self.objective_at(strength)
        return Problem(objective, self.cold_start(objective))

    def scale(self, strength: float) -> float:
        """The objective that the estimator states, over the solver's.

        A classifier multiplies the loss by C, where the solver multiplies the penalty
        by 1 / C. A regressor states deviances, of which the solver's loss is half.
        """
        return 2.0 if self.classes is None else 1 / (strength or 1.0)

    def solve(
        self,
        strength: float,
        start: Array | None = None,
        history: History | None = None,
    ) -> NewtonResult:
        problem, report = self.problem_at(strength), self._reporter(strength, history)
        optimum = solve(problem, start, self.settings, report)
        return NewtonResult(optimum, history.arrays() if history else None)

    def solve_each(
        self, strengths: Sequence[float], cache: WarmStartCache | None = None
    ) -> Iterator[NewtonResult]:
        """What `solve` gives at each of some falling strengths, but along a path.

        Where a fit ends short of an optimum, its result depends on its start. So from
        there on, and without a penalty, each fit starts cold.
        """
        along = solve_path(self.problem_at(1.0), strengths, self.settings, cache)
        n_solved = 0
        for strength in strengths:
            if not strength or (optimum := next(along)).stop is not Stop.CONVERGED:
                break
            yield NewtonResult(optimum)
            n_solved += 1
        yield from map(self.solve, strengths[n_solved:])

    def strength_range(self) -> tuple[float, float]:
        return strength_range(self.problem_at(1.0))

    def path(self, strengths: Array) -> Iterator[PathEntry]:
        optima = solve_path(self.problem_at(1.0), strengths, self.settings)
        return map(self._path_entry, strengths, optima)

    def attributes(self, theta: Array, strength: float) -> Attributes:
        """The fitted attributes that θ stands for, with `coef_` on the kept columns."""
        coef, intercept = self._unpack(theta, strength)
        if self.classes is None:
            return {"coef_": coef[0], "intercept_": intercept[0]}
        return {
            "classes_": self.classes.labels,
            "coef_": self.classes.widen(as_stored(coef), 0.0),
            "intercept_": self.classes.widen(as_stored(intercept), -np.inf),
        }

    def start_from(self, model: FittedLinear) -> Array | None:
        """θ of a fitted model; None if it has other classes or columns."""
        if np.shape(getattr(model, "coef_", 0))[-1:] != (self.kept.n_given,):
            return None
        coef, intercept = self.kept.narrow(dense(model.coef_)), model.intercept_
        if self.classes is None:
            coef, intercept = coef[None], np.array([intercept])
        elif self.classes.were_fitted_by(model):
            coef, intercept = self.classes.narrow(coef), self.classes.narrow(intercept)
        else:
            return None
        objective = self.objective_at(model._strength())
        if objective.loss.n_outputs == 2:
            coef, intercept = as_class_rows(coef), as_class_rows(intercept)
        return replace(objective, layout=self._kept_layout).pack(coef, intercept)

    def _unpack(self, theta: Array, strength: float) -> tuple[Array, Array]:
        """The weights and intercepts, with each free factor's levels around zero."""
        layout = self._kept_layout
        coef, intercept = layout.unpack(theta)
        has_intercept = layout.fit_intercept or not layout.is_of_X.all()
        may_be_free = not strength or self._has_unpenalised_column
        if self.columns.factors and has_intercept and may_be_free:
            penalty = self.objective.penalty.times(strength)
            if free := free_factors(self._factors, penalty, len(layout.origin)):
                centre_levels(coef, intercept, free, self._level_totals)
        return coef, intercept

    @cached_property
    def _has_unpenalised_column(self) -> bool:
        return bool(self.objective.is_unpenalised[:-1].any())

    @cached_property
    def _factors(self) -> list[Array]:
        """Each factor's levels, as indices among the solver's columns."""
        places = self.kept.as_given(np.arange(self.kept.count))
        return [np.flatnonzero(np.isin(places, own)) for own in self.columns.levels]

    @cached_property
    def _level_totals(self) -> Array:
        """For each level among the solver's columns, the total weight of its rows."""
        layout = self.objective.layout
        return self.rows.sum(level_weights)[layout.columns[layout.is_of_X]]

    @cached_property
    def _kept_layout(self) -> Layout:
        """The layout as if X had only the kept columns, so that nothing is widened."""
        return self.objective.layout.for_another_X(self.objective.layout.origin)

    def _reporter(
        self, strength: float, history: History | None
    ) -> Callable[[Point], bool]:
        """What the solver calls to record a step, and to learn whether to stop."""
        if history is None:
            return never
        scale = self.scale(strength)
        return lambda point: history.iteration(
            partial(self.attributes, point.theta, strength),
            objective=scale * point.value,
        )

    def _path_entry(self, strength: float, optimum: Result) -> PathEntry:
        model = self.attributes(optimum.theta, strength)
        return PathEntry(
            self.kept.widen(model["coef_"]),
            model["intercept_"],
            self.scale(strength) * optimum.value,
            optimum.stop is Stop.CONVERGED,
        )
