"""What the estimators on the Newton solver share: their settings and their result.

A classifier for a new `Loss` subclasses `NewtonClassifier`. It supplies its parameters,
`_objective`, and a `fit` of the three steps, as `softmax_margin.py` does.
"""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from sklearn.callback import CallbackSupportMixin

from .._data.arrays import Array
from .._data.rows import Rows
from .._estimator.columns import InputColumns
from .._estimator.prediction import LinearClassifier
from .._estimator.progress import ITERATION_CONSTRAINTS, store_history, with_all_columns
from .._estimator.sharing import Sharing
from .._estimator.training_rows import classification_rows
from .._model.objective import Objective
from .._model.penalty import Penalty
from .._runtime.sklearn_private import StrOptions
from .._runtime.warn import warn
from .._solver.separation.search import Separation
from .._solver.solve import Settings
from .._validation.classes import Classes
from .._validation.factors import FACTOR_CONSTRAINTS
from .._validation.labels import listed
from ..exceptions import SeparationWarning
from .leave_one_out import leave_one_out
from .parameters import PENALTY_CONSTRAINTS, PenalisedModel, check_penalty
from .prepared import NewtonResult, PreparedNewton
from .shared_fits import PathFits, penalty_grid

NEWTON_CONSTRAINTS = {
    **ITERATION_CONSTRAINTS,
    **PENALTY_CONSTRAINTS,
    **FACTOR_CONSTRAINTS,
    "solver": [StrOptions({"auto", "cholesky", "cg"})],
}


class NewtonModel(CallbackSupportMixin, PenalisedModel[PreparedNewton, NewtonResult]):
    solver: str
    tol: float
    max_iter: int
    warm_start: bool
    store_iterates: bool
    history_: dict[str, Array]
    n_iter_: int
    converged_: bool
    _separation_fix = "set alpha above 0"

    def _convergence_fix(self) -> str:
        """What to advise, besides more steps or a wider tol, if a fit stops short."""
        return "strengthen the penalty"

    def _settings(self) -> Settings:
        return Settings(self.solver, self.tol, self.max_iter)

    def _sharing(self) -> Sharing:
        name = "C" if getattr(self, "alpha", None) is None else "alpha"
        # Balanced weights change with the row that is left out, which one step misses.
        is_balanced = getattr(self, "class_weight", None) == "balanced"
        return Sharing(
            () if self.store_iterates else ("C", "alpha"),
            PathFits(),
            partial(penalty_grid, self, name),
            None if is_balanced else leave_one_out,
            reads_in_place=self._ignores_weightless_rows,
        )

    def _set_result(self, prepared: PreparedNewton, result: NewtonResult) -> None:
        optimum, scale = result.optimum, prepared.scale(self._strength())
        self._store_input(prepared.columns)
        self._column_scales = prepared.objective.penalty.column_scales
        model = prepared.attributes(optimum.theta, self._strength())
        self.__dict__.update(with_all_columns(model, prepared.kept))
        self.objective_, self.solver_ = scale * optimum.value, optimum.solver
        if optimum.separation is not None:
            message = self._separation_message(prepared, optimum.separation)
            warn(message, SeparationWarning)
        history = result.history
        if history is None:
            history = {"objective": scale * np.array(optimum.values or [optimum.value])}
        store_history(self, history, optimum.stop, self._convergence_fix())

    def _separation_message(
        self, prepared: PreparedNewton, found: Separation | Exception
    ) -> str:
        fix = self._separation_fix
        if self.penalty_factor is not None and self._strength() > 0:
            fix = "penalise every column, with a penalty_factor above 0"
        if isinstance(found, Exception):
            return (
                "Some rows are predicted perfectly and the coefficients may grow "
                "without bound, but the check for separation gave up: "
                f"{str(found) or 'it ran out of memory'}. The model is kept. To "
                f"be sure of an optimum, {fix}."
            )
        names = prepared.columns.named(prepared.kept.as_given(found.columns))
        is_complete = found.is_complete
        kind, rows = ("Complete", "all") if is_complete else ("Quasi-complete", "some")
        return (
            f"{kind} separation: the columns {listed(names)} predict {rows} rows "
            "perfectly, so the likelihood has no maximum and these coefficients grow "
            f"without bound. Drop or merge those columns, or {fix}. "
            "summary() lists the terms, also by their names in a Pipeline."
        )


class NewtonModelWithC(NewtonModel):
    """A model of classes, whose strength is given as `C` or as `alpha`."""

    class_weight: Any
    C: float
    alpha: float | None

    def _has_two_strengths(self) -> bool:
        return self.alpha is not None and self.C != 1

    def _strength(self) -> float:
        if self._has_two_strengths():
            raise ValueError(
                f"C={self.C} and alpha={self.alpha} both set the penalty, as C = 1 / "
                "alpha. Leave one of them at its default."
            )
        return 1 / self.C if self.alpha is None else self.alpha

    def _convergence_fix(self) -> str:
        return "lower C" if self.alpha is None else "raise alpha"

    def _sharing(self) -> Sharing:
        # Two strengths are an error, which each candidate's own fit is left to report.
        if self._has_two_strengths():
            return Sharing(reads_in_place=True)
        return super()._sharing()


class NewtonClassifier(LinearClassifier, NewtonModelWithC):
    @abstractmethod
    def _objective(self, rows: Rows, classes: Classes, penalty: Penalty) -> Objective:
        """The loss on these rows, whose y indexes the classes that have weight."""

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> PreparedNewton:
        rows, classes = classification_rows(
            self, X, y, sample_weight, self.class_weight
        )
        return self._prepare_rows(rows, classes).without_empty_columns()

    def _prepare_rows(self, rows: Rows, classes: Classes) -> PreparedNewton:
        """The problem on checked rows, with all of their columns."""
        objective = self._objective(rows, classes, check_penalty(self, rows))
        has_bounds = self.bounds is not None and objective.penalty.bounds
        if has_bounds and len(classes.live) == 2 < len(classes.labels):
            raise ValueError(
                "bounds are for each class's weights, but only the classes "
                f"{listed(classes.labels[classes.live])} have weight, which makes a "
                "model of their difference. Drop the rows of the other classes."
            )
        columns = InputColumns.seen_by(self)
        return PreparedNewton(columns, rows, objective, self._settings(), classes)
