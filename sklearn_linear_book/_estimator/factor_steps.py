"""A model with factors, as an encoder in front of a model of the design's columns.

Tables, plots and export can read a fitted Pipeline, and so can then read such a model.
"""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Array, ArrayOrCSR
from .._validation.by_column import parameters_by_position
from .._validation.factors import Factors, design_names
from .._validation.inputs import check_X
from .columns import InputColumns


class FactorEncoder(BaseEstimator):
    """Turns X into a fitted model's design. It is made on demand, and never saved."""

    n_features_in_: int
    _factors: Factors

    @classmethod
    def of(cls, columns: InputColumns) -> "FactorEncoder":
        encoder = cls()
        columns.store_on(encoder)
        return encoder

    def fit(self, X: Any, y: Any = None) -> "FactorEncoder":
        return self

    def transform(self, X: Any) -> ArrayOrCSR:
        # An offset may be infinite, and the next step checks the other columns.
        return check_X(self, X, reset=False, finite=False)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names = InputColumns.seen_by(self).all_names
        if input_features is not None:
            names = list(map(str, input_features))
        return np.array(design_names(self._factors, names), dtype=object)

    def factor_columns(self) -> list[tuple[int, Array]]:
        """In the design, each factor's first level and all its levels."""
        pairs = zip(
            InputColumns.seen_by(self).levels, self._factors.values(), strict=True
        )
        return [(int(levels[first]), levels) for levels, (_, first) in pairs]


def without_factors(model: Any) -> list[Any]:
    """The steps that do the work of a fitted model: itself, unless it has factors."""
    if not getattr(model, "_factors", None) or isinstance(model, FactorEncoder):
        return [model]
    columns, on_design = InputColumns.seen_by(model), copy(model)
    InputColumns(columns.width, None).store_on(on_design)
    changes = parameters_by_position(model._as_fitted(), model)
    vars(on_design).update(changes)
    on_design._fitted_parameters = {
        name: changes.get(name, value)
        for name, value in model._fitted_parameters.items()
    }
    return [FactorEncoder.of(columns), on_design]
