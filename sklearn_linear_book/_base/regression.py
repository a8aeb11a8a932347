"""Numeric targets, and prediction from a linear score."""

from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, column_or_1d

from .._data.matrix import Array, is_dask
from .._data.rows import Block, MemoryRows, Rows, require_finite_X
from .inputs import (
    check_fitted_X,
    check_numbers,
    check_offset,
    check_weights,
    check_X,
    require_length,
    require_y,
)
from .prediction import linear_scores
from .row_wise import lazy_on_dask


def regression_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any = None,
    *,
    reset: bool = True,
) -> tuple[Rows, tuple[int, ...]]:
    """Checked rows, and the shape of one row's target."""
    require_y(estimator, y)
    if is_dask(X):
        from . import distributed

        return distributed.regression_rows(
            estimator, X, y, sample_weight, offset, reset
        )
    X = check_X(estimator, X, reset=reset, finite=False)
    y = check_numbers(y, "y")
    if not estimator.__sklearn_tags__().target_tags.multi_output:
        y = column_or_1d(y, warn=True)
    require_length(y, X.shape[0], "y")
    weight = check_weights(sample_weight, len(y), allow_zero=not reset)
    if not weight.all():
        require_finite_X(X)  # no sum will see the weightless rows
    return MemoryRows(Block(X, y, weight, check_offset(offset, len(y)))), y.shape[1:]


class LinearRegressor(RegressorMixin, BaseEstimator):
    coef_: Array
    intercept_: Any

    @lazy_on_dask
    def _linear_predictor(self, X: Any) -> Array:
        return linear_scores(check_fitted_X(self, X), self.coef_, self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
