"""What the estimators on the Newton solver share: settings, and storing a result."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from sklearn.callback import CallbackSupportMixin

from .._estimator.pipelines import column_names
from .._estimator.progress import ITERATION_CONSTRAINTS
from .._estimator.sharing import Sharing
from .._runtime.sklearn_private import StrOptions
from .._runtime.warn import warn
from .._solver.separation.search import Separation
from .._solver.solve import Result, Settings
from .._validation.labels import listed
from ..exceptions import SeparationWarning
from .parameters import PENALTY_CONSTRAINTS, NamesItsPenalty
from .shared_fits import NewtonFits, leave_one_out, penalty_grid
from .training import Training

NEWTON_CONSTRAINTS = {
    **ITERATION_CONSTRAINTS,
    **PENALTY_CONSTRAINTS,
    "solver": [StrOptions({"auto", "cholesky", "cg"})],
}


class NewtonModel(NamesItsPenalty, CallbackSupportMixin, ABC):
    solver: str
    tol: float
    max_iter: int
    store_iterates: bool
    penalty_factor: Any
    _separation_fix = "set alpha above 0"

    @abstractmethod
    def _strength(self) -> float:
        """Of the penalty: `alpha`, or 1 / C."""

    def _settings(self) -> Settings:
        return Settings(self.solver, self.tol, self.max_iter)

    def _sharing(self) -> Sharing:
        name = "C" if getattr(self, "alpha", None) is None else "alpha"
        # Those weights change with the row that is left out, which one step misses.
        is_balanced = getattr(self, "class_weight", None) == "balanced"
        return Sharing(
            () if self.store_iterates else ("C", "alpha"),
            NewtonFits(),
            partial(penalty_grid, self, name),
            None if is_balanced else leave_one_out,
            reads_in_place=True,
        )

    def _store(self, training: Training, result: Result) -> None:
        self.__dict__.update(training.attributes(result.theta))
        self.objective_ = training.scale * result.value
        self.solver_ = result.solver
        if result.separation is not None:
            warn(
                self._separation_message(training, result.separation), SeparationWarning
            )

    def _separation_message(
        self, training: Training, found: Separation | Exception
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
        names = training.without_offset(np.array(column_names([self])))[found.columns]
        is_complete = found.is_complete
        kind, rows = ("Complete", "all") if is_complete else ("Quasi-complete", "some")
        return (
            f"{kind} separation: the columns {listed(names)} predict {rows} rows "
            "perfectly, so the likelihood has no maximum and these coefficients grow "
            f"without bound. Drop or merge those columns, or {fix}. "
            "summary() lists the terms, also by their names in a Pipeline."
        )
