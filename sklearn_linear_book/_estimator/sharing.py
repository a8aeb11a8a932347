"""What an estimator's `_sharing` tells a search: which work its candidates share."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone

from .._data.arrays import Array
from .._runtime.fast_paths import FastPath
from .prediction import GivenScores

Fits: TypeAlias = Generator[Any, None, None]  # They may be another library's models.
LeftOutFits: TypeAlias = Generator[tuple[Any, GivenScores], None, None]

_RISES_WITH_STRENGTH = {"C": False, "alpha": True, "shrinkage": True}
_RIDGE_PER_DECADE = 2  # A grid has so many values for each power of ten.
_LASSO_PER_DECADE = 8  # More, since each weight enters at a strength of its own.
_LEAST_LASSO_GRID = 50
_LARGEST_GRID = 200


class SearchRefused(ValueError):
    """Ends a whole search, where dropping one candidate would bias the choice."""


@dataclass(frozen=True)
class Grid:
    """Values of a penalty, the strongest first."""

    name: str
    values: Array
    can_extend: bool = True  # Whether it is geometric, with no limit at either end.

    @classmethod
    def of_strengths(
        cls, name: str, ends: tuple[float, float], has_l1: bool = False
    ) -> "Grid":
        """A geometric grid of the parameter `name`, between two strengths."""
        decades = np.log10(ends[0]) - np.log10(ends[1])
        size = 1 + round(_RIDGE_PER_DECADE * decades)
        if has_l1:
            size = max(1 + round(_LASSO_PER_DECADE * decades), _LEAST_LASSO_GRID)
        strengths = np.geomspace(*ends, min(size, _LARGEST_GRID))
        return cls(name, strengths if _RISES_WITH_STRENGTH[name] else 1 / strengths)

    def inside(self, prefix: str) -> "Grid":
        """The same grid, for a step or an inner estimator with that prefix."""
        return replace(self, name=prefix + self.name)


def plain_fits(models: Sequence[Any], X: Any, y: Any, **metadata: Any) -> Fits:
    for model in models:
        yield fit_plainly(clone(model), X, y, metadata)


def fit_plainly(model: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Any:
    """Fit and return the model. Another library's `fit` may take no y, or give None."""
    data = (X,) if y is None else (X, y)
    model.fit(*data, **metadata)
    return model


@dataclass(frozen=True)
class Sharing:
    """The work that candidates can share, if they differ only in `parameters`.

    Each function ends with the arguments of `fit`, and changes no model.
    `models` are unfitted and valid, and come in order of their penalty, the strongest
    first.
    """

    parameters: Collection[str] = ()
    # (models, ...) → each of them, fitted. One object serves fold after fold.
    fits: Callable[..., Fits] = plain_fits
    # (...) → the penalties worth trying.
    grid: Callable[..., Grid] | None = None
    # (models, ...) → each of them fitted, with its leave-one-out scores w·x + b.
    leave_one_out: Callable[..., LeftOutFits] | None = None
    # Whether the estimator never writes to X, and takes a row of weight 0 as left out.
    reads_in_place: bool = False


def sharing_of(model: Any) -> Sharing:
    """What a search may share among fits of this model.

    A subclass with its own `fit` shares nothing, since that `fit` would be skipped.
    """
    if not hasattr(model, "_sharing"):
        return Sharing()
    owner = next(kind for kind in type(model).__mro__ if "fit" in vars(kind))
    if not is_our_own(owner):
        return Sharing()
    sharing = model._sharing()
    # Callbacks watch each fit, and only a plain fit explains a wrong parameter.
    if (
        hasattr(model, "_skl_callbacks")
        or not _is_valid(model)
        or not sharing.parameters
        or not FastPath.SHARED_FITS.is_on
    ):
        return replace(sharing, parameters=(), fits=plain_fits)
    return sharing


def is_our_own(kind: type) -> bool:
    """False for a user's subclass, whose methods may do more than ours."""
    return kind.__module__.partition(".")[0] == __name__.partition(".")[0]


def _is_valid(model: Any) -> bool:
    try:
        model._validate_params()
    except (TypeError, ValueError):
        return False
    return True


def inner_grid(
    inner: Any, targets: Callable[[Any], Any] = lambda y: y
) -> Callable[..., Grid] | None:
    """A wrapper's grid: its inner estimator's, on the targets which that sees."""
    if (grid := sharing_of(inner).grid) is None:
        return None
    return lambda X, y, sample_weight=None, **others: grid(
        X, targets(y), sample_weight
    ).inside("estimator__")


def penalty_strength(name: str, value: Any) -> float:
    """A parameter's value on a scale that rises with the penalty; NaN for any other."""
    name = name.rpartition("__")[2]
    if name == "shrinkage" and value is None:
        return 0.0
    if name not in _RISES_WITH_STRENGTH or not isinstance(value, Real):
        return np.nan
    return float(value) if _RISES_WITH_STRENGTH[name] else -float(value)
