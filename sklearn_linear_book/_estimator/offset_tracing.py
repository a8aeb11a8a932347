"""Following an offset column back through the steps in front of its model."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer

from .._data.arrays import Array, dense, is_dask
from .._data.rows import spread_indices
from .._runtime.sklearn_private import input_positions, num_samples, safe_indexing
from .._validation.offsets import offset_position_in_X
from .._validation.sparse_format import well_formed
from .pipelines import flattened_steps, is_sampler, transformed

_TRACED_ROWS = 500  # The offset column is followed through the steps on this many rows.


def refuse_changed_offset_column(steps: list[Any], X: Any) -> None:
    """Raise if one of the fitted `steps` changes the offset column of the last.

    A step may move or rename that column, fill its gaps, or compute it by the user's
    own function, such as a logarithm. X is what the first step takes.
    """
    *earlier, last = (inner for step in steps for inner in flattened_steps(step))
    if not earlier or getattr(last, "offset_column", None) is None:
        return
    if is_dask(X):
        X = X.partitions[0].compute()
    X = well_formed(X)
    sample = safe_indexing(X, spread_indices(num_samples(X), _TRACED_ROWS))
    if (position := offset_position_in_X(last._as_fitted())) is not None:
        _trace_offset(earlier, sample, position)


def _trace_offset(steps: list[Any], X: Any, position: int) -> list[int]:
    """The columns of X from which `steps` can have made their column at `position`."""
    steps = [step for step in steps if not is_sampler(step)]
    if not steps:
        return [position]
    *earlier, last = steps
    sources = _offset_sources(last, transformed(earlier, X), position)
    # Where several columns fit, as a raw one and its scaled copy do, one is enough.
    for source in sources:
        try:
            return _trace_offset(earlier, X, source)
        except ValueError:
            if source == sources[-1]:
                raise
    return []


def _offset_sources(step: Any, X: Any, position: int) -> list[int]:
    """`_trace_offset` for a single step."""
    if isinstance(step, ColumnTransformer):
        for name, part, _ in step.transformers_:
            outputs = step.output_indices_[name]
            if outputs.start <= position < outputs.stop:
                inputs = _column_positions(step, name, X)
                own = safe_indexing(X, inputs, axis=1)
                inner = flattened_steps(part)
                sources = _trace_offset(inner, own, position - outputs.start)
                return [inputs[source] for source in sources]
    if isinstance(step, FeatureUnion):
        for _, part in step.transformer_list:
            inner = flattened_steps(part)
            width = 0 if part == "drop" else np.shape(transformed(inner, X))[1]
            if position < width:
                return _trace_offset(inner, X, position)
            position -= width
    made = _numeric_column(step.transform(X), position)
    given = [_numeric_column(X, j) for j in range(np.shape(X)[1])]
    if copies := [j for j, column in enumerate(given) if _is_copy(made, column)]:
        return copies
    if _is_users_function(step):
        return [j for j, column in enumerate(given) if _rises_with(made, column)]
    raise ValueError(
        f"{type(step).__name__} changes the values of offset_column, whose coefficient "
        'is fixed at 1. Let that column through unchanged, by "passthrough" in a '
        "ColumnTransformer, or compute it in a FunctionTransformer."
    )


def _column_positions(step: ColumnTransformer, name: str, X: Any) -> list[int]:
    """The positions in X of one part's columns. A frame may have been reordered."""
    positions = list(input_positions(step, name))
    if hasattr(step, "feature_names_in_") and hasattr(X, "columns"):
        return [list(X.columns).index(n) for n in step.feature_names_in_[positions]]
    return positions


def _numeric_column(X: Any, position: int) -> Array:
    """One column as floats, which are all NaN if it does not hold numbers."""
    X = X.tocsr() if sparse.issparse(X) else X
    X = X if hasattr(X, "shape") else np.array(X, dtype=object)
    column = dense(safe_indexing(X, [position], axis=1))
    try:
        return np.asarray(column, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        return np.full(X.shape[0], np.nan)


def _is_copy(made: Array, given: Array) -> bool:
    """Whether the columns are equal, but for filled gaps and float32's rounding."""
    known = ~np.isnan(given)
    return bool(known.any() and np.allclose(made[known], given[known], 1e-6, 0))


def _rises_with(made: Array, given: Array) -> bool:
    """Whether `made` is an increasing function of `given`, as its logarithm is."""
    order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
    made, given = made[order], given[order]
    is_same_order = np.array_equal(made[1:] > made[:-1], given[1:] > given[:-1])
    return len(order) > 1 and is_same_order


def _is_users_function(step: Any) -> bool:
    """Whether the user wrote the step's formula, and it has learned nothing."""
    if type(step).__module__.startswith("sklearn."):
        return isinstance(step, FunctionTransformer)
    learned = {name for name in vars(step) if name.endswith("_")}
    return all(
        name.startswith(("n_features", "feature_names", "is_")) for name in learned
    )
