"""Prediction from a linear score, shared by the regressors."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._data.arrays import Array
from .._validation.inputs import (
    check_fitted_X,
)
from .fitted_state import Estimator
from .prediction import linear_scores
from .row_wise import lazy_on_dask


class LinearRegressor(RegressorMixin, Estimator):
    coef_: Array
    intercept_: Any

    @lazy_on_dask
    def _linear_predictor(self, X: Any) -> Array:
        return linear_scores(check_fitted_X(self, X), self.coef_, self.intercept_)

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        if type(getattr(self, "intercept_", None)) is float:  # in 0.1.0
            self.intercept_ = np.float64(self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
