"""A penalised model: from `l1_ratio`, `penalty_factor` and `bounds` to a `Penalty`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import clone

from .._data.arrays import Array
from .._estimator.prediction import LinearModel
from .._estimator.protocol import PreparedPath
from .._model.lasso import elastic_net
from .._model.penalty import Penalty
from .._runtime.sklearn_private import Interval
from .._solver.warm_start import WarmStartCache
from .._validation.labels import listed
from .._validation.offsets import offset_position

PENALTY_CONSTRAINTS = {
    "l1_ratio": [Interval(Real, 0, 1, closed="both")],
    "penalty_factor": ["array-like", dict, None],
    "bounds": [tuple, list, None],
}
PENALTY_PARAMETERS = tuple(PENALTY_CONSTRAINTS)
_NONE = np.array(None)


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
    columns = _Columns(model)
    factor = columns.values(model.penalty_factor, 1.0, "penalty_factor")
    if (is_bad := ~np.isfinite(factor) | (factor < 0)).any():
        raise ValueError(
            f"penalty_factor is {factor[is_bad][0]:g} for {columns.named(is_bad)}. "
            "Use a finite number of 0 or more."
        )
    if (position := offset_position(model)) is not None:
        factor = np.delete(factor, position)
    return elastic_net(l2, l1, factor, _check_bounds(model.bounds, columns, position))


def with_columns_by_position(model: Any, named: Any) -> Any:
    """A model for the values of the X that `named` is fitted on, without its names."""
    columns = _Columns(named)
    changes: dict[str, Any] = {}
    if (factor := getattr(model, "penalty_factor", None)) is not None:
        changes["penalty_factor"] = columns.values(factor, 1.0, "penalty_factor")
    if (bounds := getattr(model, "bounds", None)) is not None:
        changes["bounds"] = _check_bounds(bounds, columns)
    return clone(model).set_params(**changes) if changes else model


def _check_bounds(
    bounds: Any, columns: "_Columns", offset_column: int | None = None
) -> tuple[Array, Array] | None:
    if bounds is None:
        return None
    if len(bounds) != 2:
        raise ValueError(
            f"bounds has {len(bounds)} entries, but must be a pair (lower, upper). "
            "Each is None, a number, an array or a dict by column name."
        )
    lower = columns.values(bounds[0], -np.inf, "The lower bound")
    upper = columns.values(bounds[1], np.inf, "The upper bound")
    if (is_bad := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise ValueError(
            f"bounds leave no value for {columns.named(is_bad)}: the lower one is "
            f"{lower[is_bad][0]:g} and the upper {upper[is_bad][0]:g}. Put the lower "
            "first, and use None or infinity for an open side."
        )
    if offset_column is not None:
        _refuse_bound_on_offset(bounds, (lower, upper), columns, offset_column)
        lower, upper = np.delete([lower, upper], offset_column, axis=1)
    return (lower, upper) if np.isfinite([lower, upper]).any() else None


def _refuse_bound_on_offset(
    given: Any, bounds: tuple[Array, Array], columns: "_Columns", position: int
) -> None:
    """One number for all columns is meant for those whose weights are free."""
    excludes_one = (bounds[0][position] > 1, bounds[1][position] < 1)
    for side, is_violated in zip(given, excludes_one, strict=True):
        if is_violated and not isinstance(side, Real):
            raise ValueError(
                f"bounds exclude 1 for {columns.named(np.array([position]))}, but that "
                "is offset_column, whose coefficient is fixed at 1. Drop that bound, "
                "or set offset_column=None to estimate the coefficient."
            )


class _Columns:
    def __init__(self, model: Any):
        self.count = model.n_features_in_
        self.names = getattr(model, "feature_names_in_", None)

    def named(self, chosen: Array) -> str:
        names = np.arange(self.count) if self.names is None else self.names
        return f"the columns {listed(names[chosen])}"

    def values(self, given: Any, default: float, what: str) -> Array:
        """From None, a number, an array, or a dict or Series by name."""
        keys = list(given.keys()) if hasattr(given, "keys") else []
        if isinstance(given, dict) or any(isinstance(key, str) for key in keys):
            given = self._by_name(given, keys, what)
        try:
            entries = np.array(given, dtype=object)
            values = np.where(entries == _NONE, default, entries).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{what} must hold numbers: {error}") from None
        if values.shape not in ((), (self.count,)):
            raise ValueError(
                f"{what} has shape {values.shape}, but needs one value for each of "
                f"{self.named(np.ones(self.count, dtype=bool))}, {self.count} in all."
            )
        return np.broadcast_to(values, self.count).copy()

    def _by_name(self, given: Any, keys: list[Any], what: str) -> list[Any]:
        if self.names is None and keys:
            raise ValueError(
                f"{what} names the columns {listed(keys)}, but X has no names. Pass a "
                'DataFrame, in a Pipeline by set_output(transform="pandas"), or give '
                "an array with a value for each column."
            )
        names = [None] * self.count if self.names is None else self.names.tolist()
        known = set(names)
        if unknown := [key for key in keys if key not in known]:
            raise ValueError(
                f"{what} names the columns {listed(unknown)}, which are not among "
                f"{listed(names)}. Check the spelling."
            )
        return [given.get(name) for name in names]
