"""What a report must know to compare the entries of a model's `coef_`."""

from typing import Any

import numpy as np

from .._data.arrays import Array
from .._validation.offsets import offset_position


def fitted_columns(model: Any) -> Array:
    """The places in `coef_` of all but an offset column, whose weight is fixed."""
    columns = np.arange(model.coef_.shape[-1])
    is_own = hasattr(model, "_as_fitted")
    position = offset_position(model._as_fitted()) if is_own else None
    return columns if position is None else np.delete(columns, position)


def fitted_scales(model: Any) -> Array | None:
    """What `standardize` divided the `fitted_columns` by; None if it scaled none."""
    scales = getattr(model, "_column_scales", None)
    return None if scales is None else scales[fitted_columns(model)]
