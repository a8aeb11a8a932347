"""A penalised model: from `l1_ratio` and the parameters by column to a `Penalty`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import clone

from .._data.arrays import Array
from .._data.column_scales import column_scales
from .._data.rows import Rows
from .._estimator.prediction import LinearModel, SparseCoefficients
from .._estimator.protocol import PreparedPath
from .._model.group_lasso import group_elastic_net
from .._model.lasso import elastic_net
from .._model.penalty import ByColumn, Penalty
from .._runtime.sklearn_private import Interval, StrOptions
from .._solver.warm_start import WarmStartCache
from .._validation.by_column import Columns, check_bounds, parameters_by_position
from .._validation.offsets import offset_position

PENALTY_CONSTRAINTS = {
    "l1_ratio": [Interval(Real, 0, 1, closed="both")],
    "penalty_factor": ["array-like", dict, None],
    "feature_groups": ["array-like", dict, StrOptions({"columns"}), None],
    "standardize": ["boolean", "array-like"],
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


class PenalisedModel(SparseCoefficients, LinearModel, ABC, Generic[Prepared, Result]):
    """An estimator with an elastic net, in the steps of `_estimator/protocol.py`."""

    l1_ratio: float
    penalty_factor: Any
    feature_groups: Any
    standardize: Any
    bounds: Any
    fit_intercept: bool
    _column_scales: Array | None  # Those of `standardize`, which reports rank by.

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

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        self.__dict__.setdefault("_column_scales", None)  # up to 0.2.0

    def _path(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> PreparedPath:
        return self._prepare(X, y, sample_weight, **more)

    @property
    def _ignores_weightless_rows(self) -> bool:
        """A group's size counts the levels that only such rows have."""
        return self.feature_groups is None

    @property
    def penalty(self) -> str:
        """``"l1"``, ``"l2"`` or ``"elasticnet"``, by ``l1_ratio``.

        ``SelectFromModel`` knows a lasso by this, and keeps its non-zero weights.
        """
        return {0.0: "l2", 1.0: "l1"}.get(self._as_fitted().l1_ratio, "elasticnet")


def check_penalty(
    model: PenalisedModel,
    rows: Rows,
    earlier: tuple[float, Array, Array] | None = None,
    n_cuts: int = 0,
) -> Penalty:
    """The penalty at the strength 1, on the model's columns less an offset column.

    The rows give the scales for `standardize`; see `column_scales` for `earlier`. The
    columns of `n_cuts` thresholds follow those of X, and are free.
    """
    l2, l1 = 1.0 - model.l1_ratio, float(model.l1_ratio)
    by_column = (model.penalty_factor, model.bounds, model.feature_groups)
    if (
        all(each is None for each in by_column)
        and model.standardize is False
        and not n_cuts
    ):
        return elastic_net(l2, l1)
    columns, position = Columns(model), offset_position(model)
    factor = columns.values(model.penalty_factor, 1.0, "penalty_factor")
    if (is_bad := ~(factor >= 0)).any():
        raise ValueError(
            f"penalty_factor is {factor[is_bad][0]:g} for {columns.named(is_bad)}. "
            "Use a number of 0 or more."
        )
    own = np.delete(np.arange(len(factor)), [] if position is None else [position])
    factor, bounds = factor[own], check_bounds(model.bounds, columns, position)
    scale, measured = np.ones(len(own)), None
    if (is_scaled := columns.scaled(model.standardize)[own]).any() and rows.n_rows:
        scale = column_scales(rows, is_scaled, earlier)
        measured = scale if position is None else np.insert(scale, position, 1.0)

    def padded(values: ByColumn, of_cuts: float) -> Array:
        return np.append(np.broadcast_to(values, len(own)), np.full(n_cuts, of_cuts))

    if model.feature_groups is not None:
        group = columns.groups(model.feature_groups)[own]
        if l1:
            _check_groups(group, factor, bounds, lambda bad: columns.named(own[bad]))
            group = np.append(group, group.max(initial=0) + 1 + np.arange(n_cuts))
            net = group_elastic_net(l2, l1, group, padded(factor, 0), padded(scale, 1))
            return replace(net, column_scales=measured)
    if (is_held := np.isinf(factor)).any():
        lower, upper = bounds or (-np.inf, np.inf)
        if (is_bad := is_held & ((lower > 0) | (upper < 0))).any():
            raise ValueError(
                f"penalty_factor is infinite for {columns.named(own[is_bad])}, which "
                "holds them at zero, but bounds exclude zero. Change one of the two."
            )
        bounds = np.where(is_held, 0.0, lower), np.where(is_held, 0.0, upper)
    if bounds is not None:
        bounds = padded(bounds[0], -np.inf), padded(bounds[1], np.inf)
    factor = padded(np.where(is_held, 1.0, factor), 0)
    net = elastic_net(l2, l1, factor, bounds, padded(scale, 1))
    return replace(net, column_scales=measured)


def _check_groups(
    group: Array, factor: Array, bounds: object, named: Callable[[Array], str]
) -> None:
    if bounds is not None:
        raise ValueError(
            "bounds cannot be combined with the group lasso. Drop bounds, or "
            "feature_groups."
        )
    of_group = np.zeros(group.max(initial=0) + 1)
    of_group[group] = factor
    if len(uneven := group[factor != of_group[group]]):
        raise ValueError(
            f"penalty_factor differs among {named(group == uneven[0])}, which "
            "feature_groups puts in one group. Give them all the same factor."
        )


def with_columns_by_position(model: Any, named: Any) -> Any:
    """A model for the values of the X that `named` is fitted on, without its names."""
    changes = parameters_by_position(model, named)
    return clone(model).set_params(**changes) if changes else model
