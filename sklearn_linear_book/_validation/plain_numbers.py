"""Arrays and pandas frames that are plainly valid, as scikit-learn would return them.

Its checks load a library for frames on first use, which takes as long as a fit to
50,000 rows. Whatever is in any doubt goes on to those checks and their errors.
"""

from typing import Any

import numpy as np

from .._data.arrays import Array


def plain_numbers(values: Any, ndim: int) -> Array | None:
    """As float32 if that is their common type, and else as float64."""
    kind = type(values)
    is_pandas = kind.__module__.partition(".")[0] == "pandas" and hasattr(kind, "iloc")
    if not (kind is np.ndarray or is_pandas):
        return None
    if values.ndim != ndim or not values.size:
        return None
    dtypes = set(values.dtypes) if is_pandas and ndim == 2 else {values.dtype}
    if not all(map(_is_real, dtypes)):
        return None
    dtype = np.float32 if np.result_type(*dtypes) == np.float32 else np.float64
    return values.to_numpy(dtype) if is_pandas else np.asarray(values, dtype)


def _is_real(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isnative


def start_plain_fit(estimator: Any, X: Any) -> Array | None:
    """A plain X as an array, with its columns recorded on the estimator; else None."""
    if (numbers := plain_numbers(X, 2)) is None:
        return None
    labels = list(getattr(X, "columns", ()))
    types = set(map(type, labels))
    if len(set(labels)) < len(labels) or types not in ({str}, {int}, set()):
        return None
    estimator.n_features_in_ = numbers.shape[1]
    vars(estimator).pop("feature_names_in_", None)
    if types == {str}:
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    return numbers
