"""The three steps of every fit, which paths, searches and codes take as well.

    prepared = estimator._prepare(X, y, sample_weight)
    result = prepared.solve(...)
    estimator._set_result(prepared, result)

`_prepare` checks the input, and returns the problem with what it learned about the
input. Solving changes neither the estimator nor the prepared problem. So one prepared
problem can give many results, such as one for each strength of a penalty, and
`_set_result` turns each into a fitted estimator.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from .._data.arrays import Array

Attributes: TypeAlias = dict[str, Any]  # An estimator's fitted attributes, by name.

Prepared = TypeVar("Prepared")
Result_contra = TypeVar("Result_contra", contravariant=True)


class FitsInSteps(Protocol[Prepared, Result_contra]):
    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Prepared:
        """Check the input and state the problem.

        scikit-learn's checks record the columns of X on this estimator. So call it on
        a copy, unless this estimator is the one being fitted.
        """

    def _set_result(self, prepared: Prepared, result: Result_contra) -> None:
        """Set every fitted attribute, and give the warnings that the result calls for.

        Another estimator may have prepared the problem, if it differs from this one
        only in parameters that `_prepare` does not read.
        """


Model = TypeVar("Model", bound=FitsInSteps[Any, Any])


def fitted_copy(model: Model, prepared: object, result: object) -> Model:
    """A copy of an unfitted model, as its own `fit` would leave it with this result."""
    fitted = copy(model)
    fitted._set_result(prepared, result)
    return fitted


class PathEntry(NamedTuple):
    """The model at one strength of a penalty, in the estimator's own shapes."""

    coef: Array
    intercept: Array
    objective: float
    converged: bool


class PreparedPath(Protocol):
    """What an estimator's `_path` returns: its problem, for any strength."""

    def strength_range(self) -> tuple[float, float]:
        """The strongest and the weakest penalty that are worth trying."""

    def path(self, strengths: Array) -> Iterator[PathEntry]:
        """The model at each strength, each started from the one before."""
