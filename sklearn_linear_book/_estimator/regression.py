"""Prediction from a linear score, shared by the regressors."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._data.arrays import Array, dense
from .prediction import LinearModel


class LinearRegressor(RegressorMixin, LinearModel):
    intercept_: Any  # A number for one target, and an array for several.

    def _weights(self) -> Array:
        """After `sparsify`, a single target's vector is quickest to apply densely."""
        return dense(self.coef_) if self.coef_.ndim == 1 else self.coef_

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        if type(getattr(self, "intercept_", None)) is float:  # in 0.1.0
            self.intercept_ = np.float64(self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
