"""What a fitted model remembers, and how one saved by an earlier release is read."""

import inspect
from copy import deepcopy
from functools import cache
from typing import Any, Self

from sklearn.base import BaseEstimator

from .columns import InputColumns


class Estimator(BaseEstimator):
    """The base of our estimators, which remember the parameters of their fit.

    So `set_params` prepares the next fit, and leaves the fitted model as it is.
    """

    # With metadata routing, scikit-learn 1.10 then sends weights unasked, as it does to
    # its own estimators. Its AutoRequestMixin only sets this, and 1.9 lacks that class.
    _auto_request_sample_weight = True
    # The parameters that predictions and summaries read, and their values at the fit.
    _read_after_fit: tuple[str, ...] = ()
    _fitted_parameters: dict[str, Any] = {}

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """Cached, since scikit-learn inspects `__init__` several times in a clone."""
        kind: type = cls
        return list(_parameter_names(kind))

    def __copy__(self) -> Self:
        """A shallow copy, without the detour through the format of saved models."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def _store_parameters(self) -> None:
        self._fitted_parameters = {
            name: _snapshot(getattr(self, name)) for name in self._read_after_fit
        }
        self._casts_any_column = False

    def _store_input(self, columns: InputColumns) -> None:
        """Record what the model was fitted with: its parameters and X's columns."""
        self._store_parameters()
        columns.store_on(self)

    def _categorical_features(self) -> Any:
        return getattr(self, "categorical_features", None)

    def _as_fitted(self) -> Self:
        """This model with the parameters that it was fitted with, to read from."""
        view = self.__copy__()
        view.__dict__.update(self._fitted_parameters)
        return view

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        kind: Any = type(self)
        for name, default in _defaults(kind).items():
            if not hasattr(self, name):
                setattr(self, name, default)
        if any(name.endswith("_") for name in state):
            self._upgrade_fitted_attributes()

    def _upgrade_fitted_attributes(self) -> None:
        """Bring any earlier format up to date, and leave the present one alone."""
        stored = self._fitted_parameters  # An older model lacks some, or all.
        # Up to 0.2.0 a fit cast categories and times to numbers. A saved model must
        # predict the same, so it goes on reading them that way.
        casts_any_column = vars(self).get("_casts_any_column", True)
        self._store_parameters()
        self._fitted_parameters |= stored
        self._casts_any_column = casts_any_column


def _snapshot(value: Any) -> Any:
    """A copy of a parameter, if it could change after the fit.

    The caller may write into it, and so does `set_params(kernel__length_scale=...)`.
    """
    if isinstance(value, float | int | str | None):
        return value
    is_plain_function = callable(value) and not hasattr(value, "set_params")
    return value if is_plain_function else deepcopy(value)


@cache
def _parameter_names(kind: type) -> list[str]:
    return BaseEstimator._get_param_names.__func__(kind)


@cache
def _defaults(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}
