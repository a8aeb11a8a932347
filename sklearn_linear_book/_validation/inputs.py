"""Checks of X and of the values that come with each row.

Arrays and pandas frames that are plainly valid skip scikit-learn's checks. Those checks
load a library for frames on first use, which takes as long as a fit to 50,000 rows. Any
doubtful input goes on to them, and gets their error messages.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.arrays import Array, ArrayOrCSR, aligned, is_dask
from .._data.rows import require_finite_X
from .._data.table_matrix import Table, TableMatrix
from .._runtime.sklearn_private import check_sample_weight
from .column_types import refuse_dask, refuse_non_numeric_columns, safe_for_numpy
from .factors import FactorReader, factor_positions, may_have_factors
from .labels import listed
from .sparse_format import well_formed
from .table_columns import TableColumns


def check_X(
    estimator: BaseEstimator, X: Any, *, reset: bool, finite: bool = True
) -> ArrayOrCSR:
    """X as an aligned float ndarray or a canonical CSR array, copied only if need be.

    `reset` records X's columns on the estimator, as a fit does. With `finite=False` the
    caller must look for NaN and infinity itself, through `Rows.require_finite`.
    """
    X = check_X_or_table(estimator, X, reset=reset, finite=finite)
    return TableMatrix(X).values if isinstance(X, Table) else X


def check_X_or_table(
    estimator: Any, X: Any, *, reset: bool, finite: bool = True, is_batch: bool = False
) -> ArrayOrCSR | Table:
    """`check_X`, but an X with factors comes as a `Table`.

    The first batch of a `partial_fit` must have or declare the levels of all others.
    """
    refuse_dask(X, "X")
    if reset:
        vars(estimator).pop("_factors", None)
    chosen = estimator._categorical_features() if reset else None
    if getattr(estimator, "_factors", None) or may_have_factors(X, chosen):
        table = _checked_table(estimator, TableColumns(X), chosen, is_batch)
        if finite:
            with naming_columns(X):
                require_finite_X(table)
        if table.codes.shape[1]:
            return table
    # A model saved by version 0.2.0 or earlier still casts any column to numbers.
    if reset or not getattr(estimator, "_casts_any_column", False):
        refuse_non_numeric_columns(X)
    if reset and not finite and (plain := start_plain_fit(estimator, X)) is not None:
        return aligned(plain)
    with naming_columns(X):
        checked = validate_data(
            estimator,
            well_formed(X),
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=finite,
        )
    return aligned(as_csr(checked))


@contextmanager
def naming_columns(X: Any) -> Iterator[None]:
    """Name the columns of a frame behind an error about NaN or infinity.

    A fit finds those in its sums, where the frame is no longer at hand. The error is
    scikit-learn's plain ValueError, so only its text tells it from others.
    """
    try:
        yield
    except ValueError as error:
        found = re.match("Input X contains (NaN|infinity)", str(error))
        if not (found and hasattr(X, "columns")) or is_dask(X):
            raise
        columns, is_bad = TableColumns(X), np.isnan if found[1] == "NaN" else np.isinf
        names = [
            name
            for j, name in enumerate(columns.names)
            if columns.kinds[j] == "number" and is_bad(columns.numbers(j)).any()
        ]
        if not names:
            raise
        raise ValueError(
            f"X contains {found[1]} in the columns {listed(names)}. Drop those rows, "
            "or fill the values in with sklearn.impute.SimpleImputer."
        ) from None


def _checked_table(
    estimator: Any, columns: TableColumns, chosen: Any, is_batch: bool
) -> Table:
    """X as a `Table`. A new fit passes its `categorical_features` as `chosen`.

    Then the columns and their levels are recorded on the estimator. With None, X is
    checked against that record.
    """
    if not columns.n_rows:
        raise ValueError("X has no rows. Pass at least one.")
    if chosen is None:
        validate_data(estimator, columns.X, reset=False, skip_check_array=True)
        reader = FactorReader(columns, list(estimator._factors))
    else:
        if not _record_plain_names(estimator, columns.names, len(columns.names)):
            validate_data(estimator, columns.X, reset=True, skip_check_array=True)
        positions = factor_positions(columns.names, columns.kinds, chosen)
        reader = FactorReader(columns, positions)
        estimator._factors = reader.factors(keeps_declared=is_batch)
    return reader.table(estimator._factors, refuses_unseen=is_batch)


def as_csr(X: ArrayOrCSR) -> ArrayOrCSR:
    """A sparse X as a CSR array with sorted, distinct indices, and a dense X as it is.

    A sparse X must have passed `well_formed`.
    """
    if sparse.issparse(X):
        X = X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)
        # Without a copy, SciPy would sort the caller's arrays in place.
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def check_fitted_X(estimator: BaseEstimator, X: Any) -> ArrayOrCSR:
    """`check_X` for a prediction, after checking that the estimator is fitted."""
    check_is_fitted(estimator)
    # A search scores the same rows many times, and the full checks would take longer
    # than the prediction itself.
    is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.size
    has_same_columns = is_plain and X.shape[1:] == (estimator.n_features_in_,)
    has_names = hasattr(estimator, "feature_names_in_")
    if has_same_columns and not (has_names or getattr(estimator, "_factors", None)):
        with np.errstate(all="ignore"):
            if get_config()["assume_finite"] or np.isfinite(X.sum()):
                return aligned(X)
    return check_X(estimator, X, reset=False)


def numeric_X(X: Any, refusal: str, dtype: Any = "numeric") -> ArrayOrCSR:
    """A wrapper's unchecked X as finite numbers, or an error that says `refusal`."""
    try:
        refuse_non_numeric_columns(X, "a OneHotEncoder")
        return check_array(X, accept_sparse="csr", dtype=dtype, input_name="X")
    except ValueError as error:
        raise ValueError(f"{refusal} ({error})") from None


def require_y(estimator: BaseEstimator, y: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )


def require_length(values: Array, n_rows: int, name: str) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {name} has {len(values)}: inconsistent numbers "
            "of samples. Pass one value per row."
        )


def check_weights(sample_weight: Any, n_rows: int, allow_zero: bool = False) -> Array:
    """Weights as float64. The result may be the caller's array: never write to it."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_sample_weight(
        safe_for_numpy(sample_weight, "sample_weight"),
        np.empty((n_rows, 0)),
        dtype=np.float64,
        allow_all_zero_weights=allow_zero,
    )
    if not 0 <= weight.min() <= weight.max() < np.inf:
        raise ValueError(
            "sample_weight has a negative or infinite value. A weight counts copies "
            "of a row, so it must be finite and 0 or more."
        )
    return aligned(np.ascontiguousarray(weight))


def require_some_weight(total: float) -> None:
    """Refuse weights that sum to zero, where a single chunk was allowed to."""
    if not total:
        raise ValueError("Sample weights must contain at least one non-zero number.")


def check_numbers(values: Any, name: str) -> Array:
    """The values as a float64 vector or matrix. NaN and infinity are refused."""
    values = safe_for_numpy(values, name)
    if (plain := _plain_numbers(values, 1)) is not None and np.isfinite(plain).all():
        return aligned(plain.astype(np.float64, copy=False))
    numbers = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    return aligned(numbers)


def _plain_numbers(values: Any, ndim: int) -> Array | None:
    """A plainly valid array or pandas object as floats, or None for anything else.

    As in scikit-learn, the result is float32 if that is the common type of the columns,
    and else float64.
    """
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


def start_plain_fit(estimator: BaseEstimator, X: Any) -> Array | None:
    """Do the work of `validate_data` for a plainly valid X, or else return None.

    This records X's columns on the estimator, and returns X as an array.
    """
    if (numbers := _plain_numbers(X, 2)) is None:
        return None
    labels = list(getattr(X, "columns", ()))
    return numbers if _record_plain_names(estimator, labels, numbers.shape[1]) else None


def _record_plain_names(estimator: Any, labels: list[Any], n_columns: int) -> bool:
    """Record X's columns as `validate_data` would, and say whether that was done.

    Labels that are repeated or of mixed types are left to scikit-learn's checks.
    """
    types = set(map(type, labels))
    if len(set(labels)) < len(labels) or types not in ({str}, {int}, set()):
        return False
    estimator.n_features_in_ = n_columns
    vars(estimator).pop("feature_names_in_", None)
    if types == {str}:
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    return True
