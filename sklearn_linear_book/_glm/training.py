"""A problem as its estimator states it: θ as fitted attributes, and back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array, dense
from .._estimator.progress import Progress
from .._model.objective import Objective, Point
from .._runtime.stop import Stop
from .._solver.path import solve_path
from .._solver.solve import Problem, Result, Settings
from .._solver.strengths import strength_range
from .._validation.classes import Classes, as_class_rows, as_stored
from .._validation.labels import listed


@dataclass(frozen=True)
class Training:
    problem: Problem
    scale: float  # the estimator's stated objective over the solver's
    classes: Classes | None = None
    offset_column: int | None = None  # of X; the problem has it as an offset

    @classmethod
    def of_classifier(
        cls, objective: Objective, strength: float, classes: Classes
    ) -> "Training":
        if objective.penalty.bounds and len(classes.live) == 2 < len(classes.labels):
            raise ValueError(
                "bounds are for each class's weights, but only the classes "
                f"{listed(classes.labels[classes.live])} have weight, which makes a "
                "model of their difference. Drop the rows of the other classes."
            )
        if objective.is_unpenalised[:-1].any():
            # Separation takes the loss to zero, where a relative tol is never met.
            objective = replace(objective, absolute_tol=1e-15 * classes.totals.sum())
        problem = Problem(objective, np.zeros(objective.size))
        return cls(problem, 1 / (strength or 1.0), classes)

    def attributes(self, theta: Array) -> dict[str, Any]:
        coef, intercept = self.problem.objective.layout.unpack(theta)
        if self.offset_column is not None:
            coef = np.insert(coef, self.offset_column, 1.0, axis=1)
        if self.classes is None:
            return {"coef_": coef[0], "intercept_": intercept[0]}
        return {
            "classes_": self.classes.labels,
            "coef_": self.classes.widen(as_stored(coef), 0.0),
            "intercept_": self.classes.widen(as_stored(intercept), -np.inf),
        }

    def path_entry(self, result: Result) -> dict[str, Any]:
        return self.attributes(result.theta) | {
            "objective_": self.scale * result.value,
            "converged_": result.stop is Stop.CONVERGED,
        }

    def without_offset(self, by_column: Array) -> Array:
        """From the columns of X, on the last axis, to those of the problem."""
        if self.offset_column is None:
            return by_column
        return np.delete(by_column, self.offset_column, axis=-1)

    def start_from(self, model: Any) -> Array | None:
        """θ of a fitted model; None if it has other classes or columns."""
        objective, classes = self.problem.objective, self.classes
        n_columns = objective.rows.n_features + (self.offset_column is not None)
        if np.shape(getattr(model, "coef_", 0))[-1:] != (n_columns,):
            return None
        if classes is None:
            coef = self.without_offset(model.coef_)
            return objective.pack(coef[None], np.array([model.intercept_]))
        if not classes.were_fitted_by(model):
            return None
        coef, intercept = map(classes.narrow, (dense(model.coef_), model.intercept_))
        if objective.loss.n_outputs == 2:
            coef, intercept = map(as_class_rows, (coef, intercept))
        return objective.pack(coef, intercept)

    def reporter(self, progress: Progress) -> Callable[[Point], bool]:
        return lambda point: progress.iteration(
            partial(self.attributes, point.theta), objective=self.scale * point.value
        )


@dataclass(frozen=True)
class TrainingPath:
    training: Training  # at the strength 1
    settings: Settings

    def strength_range(self) -> tuple[float, float]:
        return strength_range(self.training.problem)

    def at(self, strength: float) -> Training:
        """For reading a result. A classifier states its objective with C."""
        if self.training.classes is None:
            return self.training
        return replace(self.training, scale=1 / (strength or 1.0))

    def fits(self, strengths: Array) -> Iterator[dict[str, Any]]:
        results = solve_path(self.training.problem, strengths, self.settings)
        for training, result in zip(map(self.at, strengths), results, strict=True):
            yield training.path_entry(result)
