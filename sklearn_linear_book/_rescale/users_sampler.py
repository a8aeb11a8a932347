"""Handing a sampler of the user's choice its X and y in a form that it gets right."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array
from .._estimator.pipelines import pipeline_steps
from .._validation.column_types import as_frame
from .._validation.labels import encode_as


def fit_resample(sampler: Any, X: Any, y: Array, labels: Array) -> tuple[Any, Array]:
    """The sampler's `fit_resample`, for a y of indices into `labels`.

    The y that it returns holds such indices too. It may change `sampler`'s parameters.
    """
    from imblearn.under_sampling import InstanceHardnessThreshold

    steps = pipeline_steps(sampler)
    original = X
    if any(map(_makes_new_values, steps)):
        # Otherwise the new rows would be truncated to whole numbers.
        X = _integers_as_floats(X)
    given = X
    # imbalanced-learn knows no frames but those of pandas.
    if (frame := as_frame(X)) is not None and not hasattr(X, "iloc"):
        given = _without_names(frame, steps)
    names = labels
    if any(isinstance(step, InstanceHardnessThreshold) for step in steps):
        # That sampler takes a label for the number of a column of probabilities.
        is_seen = np.bincount(y, minlength=len(labels)) > 0
        names = np.where(is_seen, is_seen.cumsum() - 1, -1)
        for step in (step for step in steps if hasattr(step, "sampling_strategy")):
            step.sampling_strategy = _numbered(step.sampling_strategy, labels[is_seen])
    new_X, new_y = sampler.fit_resample(given, names[y])
    if isinstance(new_X, np.ndarray):
        new_X = frame_like(X, new_X)
    if X is not original:
        new_X = _integers_restored(original, new_X)
    return new_X, encode_as(np.asarray(new_y), names)


def frame_like(original: Any, values: Any) -> Any:
    """`values` as a frame with the same columns, if `original` was a frame."""
    import narwhals.stable.v2 as narwhals

    if (frame := as_frame(original)) is None or sparse.issparse(values):
        return values
    is_mixed = values.dtype.kind not in "biuf"
    columns = dict(
        zip(frame.columns, values.T.tolist() if is_mixed else values.T, strict=True)
    )
    result = narwhals.from_dict(columns, backend=frame.implementation)
    if is_mixed:
        result = result.select(
            narwhals.col(name).cast(dtype) for name, dtype in frame.schema.items()
        )
    return result.to_native()


def _makes_new_values(step: Any) -> bool:
    from imblearn.combine import SMOTEENN, SMOTETomek
    from imblearn.over_sampling import SMOTEN, RandomOverSampler
    from imblearn.over_sampling.base import BaseOverSampler
    from imblearn.under_sampling import ClusterCentroids

    if isinstance(step, RandomOverSampler):
        return step.shrinkage is not None
    kinds = (BaseOverSampler, ClusterCentroids, SMOTEENN, SMOTETomek)
    return isinstance(step, kinds) and not isinstance(step, SMOTEN)


def _integers_as_floats(X: Any) -> Any:
    if (frame := as_frame(X)) is None:
        is_whole = hasattr(X, "dtype") and X.dtype.kind in "biu"
        return X.astype(np.float64) if is_whole else X
    import narwhals.stable.v2 as narwhals

    return frame.with_columns(
        column.cast(narwhals.Float64)
        for column in frame.iter_columns()
        if column.dtype.is_integer() or column.dtype == narwhals.Boolean
    ).to_native()


def _integers_restored(original: Any, X: Any) -> Any:
    """Columns that kept their values get their type back: a step may select by it."""
    if (before := as_frame(original)) is None or (after := as_frame(X)) is None:
        return X
    given = {column.name: column for column in before.iter_columns()}
    return after.with_columns(
        column.cast(old.dtype)
        for column in after.iter_columns()
        if (old := given.get(column.name, column)).dtype != column.dtype
        and np.isin(column.to_numpy(), old.to_numpy()).all()
    ).to_native()


def _without_names(frame: Any, steps: list[Any]) -> Array:
    """The frame's values. `SMOTENC` is told its columns by position."""
    for step in (step for step in steps if hasattr(step, "categorical_features")):
        columns = step.categorical_features
        if isinstance(columns, str):  # The only string is "auto".
            columns = [c.name for c in frame.iter_columns() if not c.dtype.is_numeric()]
        if all(isinstance(name, str) for name in columns):
            if unknown := sorted(set(columns) - set(frame.columns)):
                raise ValueError(
                    f"categorical_features names {unknown}, which X does not have. "
                    "Check the spelling."
                )
            step.categorical_features = [frame.columns.index(name) for name in columns]
    return frame.to_numpy()


def _numbered(strategy: Any, labels: Array) -> Any:
    """A `sampling_strategy` that names classes, for y as indices into `labels`."""
    if callable(strategy):
        return lambda y: _numbered(strategy(labels[y]), labels)
    if not isinstance(strategy, dict | list):
        return strategy
    numbers = encode_as(strategy, labels, "sampling_strategy").tolist()
    if isinstance(strategy, list):
        return numbers
    return dict(zip(numbers, strategy.values(), strict=True))
