"""A penalised model: from `l1_ratio`, `penalty_factor` and `bounds` to a `Penalty`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import clone

from .._estimator.prediction import LinearModel
from .._estimator.protocol import PreparedPath
from .._model.lasso import elastic_net
from .._model.penalty import Penalty
from .._runtime.sklearn_private import Interval
from .._solver.warm_start import WarmStartCache
from .._validation.by_column import Columns, check_bounds, parameters_by_position
from .._validation.offsets import offset_position

PENALTY_CONSTRAINTS = {
    "l1_ratio": [Interval(Real, 0, 1, closed="both")],
    "penalty_factor": ["array-like", dict, None],
    "bounds": [tuple, list, None],
}
PENALTY_PARAMETERS = tuple(PENALTY_CONSTRAINTS)


class PreparedPenalised(PreparedPath, Protocol):
    def solve_each(
        self, strengths: Sequence[float], cache: WarmStartCache | None = None
    ) -> Iterator[object]:
        """The result of a fit at each of some falling strengths, with shared work."""


Prepared = TypeVar("Prepared", bound=PreparedPenalised)
Result = TypeVar("Result")


class PenalisedModel(LinearModel, ABC, Generic[Prepared, Result]):
    """An estimator with an elastic net, in the steps of `_estimator/protocol.py`."""

    l1_ratio: float
    penalty_factor: Any
    bounds: Any
    fit_intercept: bool

    @abstractmethod
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...

    @abstractmethod
    def _strength(self) -> float:
        """The strength of the penalty: `alpha`, or 1 / C."""

    @abstractmethod
    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Prepared:
        """The checked problem, which serves every strength."""

    @abstractmethod
    def _set_result(self, prepared: Prepared, result: Result) -> None: ...

    def _path(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> PreparedPath:
        return self._prepare(X, y, sample_weight, **more)

    @property
    def penalty(self) -> str:
        """``"l1"``, ``"l2"`` or ``"elasticnet"``, by ``l1_ratio``.

        ``SelectFromModel`` knows a lasso by this, and keeps its non-zero weights.
        """
        return {0.0: "l2", 1.0: "l1"}.get(self._as_fitted().l1_ratio, "elasticnet")


def check_penalty(model: PenalisedModel) -> Penalty:
    """The penalty at the strength 1, on the model's columns less an offset column."""
    l2, l1 = 1.0 - model.l1_ratio, float(model.l1_ratio)
    if model.penalty_factor is None and model.bounds is None:
        return elastic_net(l2, l1)
    columns = Columns(model)
    factor = columns.values(model.penalty_factor, 1.0, "penalty_factor")
    if (is_bad := ~np.isfinite(factor) | (factor < 0)).any():
        raise ValueError(
            f"penalty_factor is {factor[is_bad][0]:g} for {columns.named(is_bad)}. "
            "Use a finite number of 0 or more."
        )
    if (position := offset_position(model)) is not None:
        factor = np.delete(factor, position)
    return elastic_net(l2, l1, factor, check_bounds(model.bounds, columns, position))


def with_columns_by_position(model: Any, named: Any) -> Any:
    """A model for the values of the X that `named` is fitted on, without its names."""
    changes = parameters_by_position(model, named)
    return clone(model).set_params(**changes) if changes else model
