"""The classes of a training set, with their weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Array, ArrayOrCSR
from .._data.memory_rows import MemoryRows
from .._data.rows import Block, require_finite_X
from .._data.storage import as_matrix
from .._runtime.sklearn_private import StrOptions
from .by_label import refuse_ambiguous_order
from .inputs import check_weights, require_length, require_y
from .labels import encode, encode_as, label_array, listed, refuse_identifiers

CLASS_WEIGHT_CONSTRAINT = [dict, StrOptions({"balanced"}), None]


def as_stored(values: Array) -> Array:
    """Rows by class in the form of `coef_`.

    For two classes that is one row, the second minus the first.
    """
    return np.diff(values, axis=0) if len(values) == 2 else values


def as_class_rows(values: Array) -> Array:
    """The inverse of `as_stored`, with rows that sum to zero."""
    return np.concatenate([-values, values]) / 2 if len(values) == 1 else values


@dataclass(frozen=True)
class Classes:
    """The labels of y with their weights.

    A class is live if its weight is positive. Any other class keeps its place in
    `labels`, but is left out of the fit.
    """

    labels: Array
    totals: Array  # Each class's sum of weights.

    @property
    def live(self) -> Array:
        """The indices of the live classes."""
        return np.flatnonzero(self.totals)

    def live_index(self, codes: Array) -> Array:
        """Turn indices among all classes into indices among the live ones.

        Rows of other classes get some valid index, which is harmless as they have no
        weight.
        """
        if self.totals.all():
            return codes
        return np.maximum(np.cumsum(self.totals > 0) - 1, 0)[codes]

    def require_two(self) -> None:
        if len(self.live) < 2:
            has_weight = (
                ""
                if self.totals.all()
                else " with sample_weight and class_weight above zero"
            )
            raise ValueError(
                f"A classifier needs at least two classes, but y has {len(self.live)} "
                f"class{has_weight}: {listed(self.labels[self.live])}. Add rows of "
                "another class."
            )

    def were_fitted_by(self, model: BaseEstimator) -> bool:
        """Whether a fitted model has these classes, with the same ones live."""
        if getattr(model, "classes_", np.empty(0)).tolist() != self.labels.tolist():
            return False
        return bool((np.isfinite(model.intercept_) == (self.totals > 0)).all())

    def widen(self, values: Array, fill: float) -> Array:
        """Turn rows for the live classes into rows for all, with `fill` in the others.

        A single row is read as the difference between two classes, as in `as_stored`.
        """
        if self.totals.all():
            return values
        wide = np.full((len(self.labels), *values.shape[1:]), fill)
        wide[self.live] = as_class_rows(values)
        return wide

    def narrow(self, values: Array) -> Array:
        """The inverse of `widen`."""
        return values if self.totals.all() else as_stored(values[self.live])


@dataclass(frozen=True)
class Targets:
    """A classifier's checked y and weights."""

    classes: Classes
    codes: Array  # Each row's index into `classes.labels`.
    sample_weight: Array
    weight: Array  # The sample weight times the class weight.

    def rows(self, X: ArrayOrCSR, live_only: bool = True) -> MemoryRows:
        """Rows with y as indices among the live classes, or else among all."""
        if not self.weight.all():
            # NaN is usually found in the sums, but those skip rows without weight.
            require_finite_X(X)
        if not live_only:
            return MemoryRows(Block(as_matrix(X), self.codes, self.weight))
        n_live = len(self.classes.live)
        block = Block(as_matrix(X), self.classes.live_index(self.codes), self.weight)
        return MemoryRows(block, n_outputs=n_live if n_live > 2 else 1)


def check_targets(
    estimator: BaseEstimator,
    y: Any,
    sample_weight: Any,
    n_rows: int,
    class_weight: Any = None,
) -> Targets:
    require_y(estimator, y)
    labels, codes = encode(label_array(y))
    require_length(codes, n_rows, "y")
    counts = np.bincount(codes)
    weight = given = check_weights(sample_weight, n_rows)
    totals = 1.0 * counts if sample_weight is None else np.bincount(codes, weight)
    refuse_identifiers(labels, counts, totals)
    refuse_ambiguous_order(vars(estimator), y, labels)
    if class_weight is not None:
        factor = class_factors(class_weight, labels, totals)
        weight, totals = weight * factor[codes], totals * factor
    classes = Classes(labels, totals)
    classes.require_two()
    return Targets(classes, codes, given, weight)


def class_factors(class_weight: Any, labels: Array, totals: Array) -> Array:
    """Each class's weight, with scikit-learn's meaning of `class_weight`."""
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, str):  # "balanced"
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, where=totals > 0, out=np.zeros(len(totals)))
    known = labels.tolist()
    if not all(label in class_weight for label in known):
        # A fold may lack a class, so extra keys are an error only if a class is missing
        # too. This call raises that error.
        encode_as(class_weight, labels, "class_weight")
    factor = np.array([class_weight.get(label, 1.0) for label in known], dtype=float)
    if not (np.isfinite(factor) & (factor >= 0)).all():
        raise ValueError(
            f"class_weight must hold finite weights of 0 or more; got {class_weight}."
        )
    return factor
