"""Parameters with a value for each column of X, given in order or by name.

A factor's value holds for each of its levels.
"""

from numbers import Real
from typing import Any

import numpy as np

from .._data.arrays import Array
from .factors import design_starts
from .labels import listed
from .offsets import offset_position

_NONE = np.array(None)


def parameters_by_position(model: Any, named: Any) -> dict[str, Any]:
    """The model's parameters by column, restated by position in the design.

    The design is an array without names or factors. `named` is the estimator that has
    recorded those of X: the model itself, or a wrapper around it.
    """
    columns = Columns(named)
    changes: dict[str, Any] = {}
    if (factor := getattr(model, "penalty_factor", None)) is not None:
        changes["penalty_factor"] = columns.values(factor, 1.0, "penalty_factor")
    if (groups := getattr(model, "feature_groups", None)) is not None:
        changes["feature_groups"] = columns.groups(groups)
    scaled = getattr(model, "standardize", False)
    if np.ndim(scaled) or (scaled and columns.is_level.any()):
        changes["standardize"] = columns.scaled(scaled)
    if (position := offset_position(model)) is not None:
        changes["offset_column"] = position
    if (bounds := getattr(model, "bounds", None)) is not None:
        changes["bounds"] = check_bounds(bounds, columns)
        if position is not None and changes["bounds"]:  # No bound applies to an offset.
            changes["bounds"][0][position] = changes["bounds"][1][position] = 1.0
    if not isinstance(getattr(model, "categorical_features", None), str | None):
        changes["categorical_features"] = None
    return changes


def check_bounds(
    bounds: Any, columns: "Columns", offset_column: int | None = None
) -> tuple[Array, Array] | None:
    """The bounds by column of the design, less the offset; None if all are open."""
    if bounds is None:
        return None
    if len(bounds) != 2:
        raise ValueError(
            f"bounds has {len(bounds)} entries, but must be a pair (lower, upper). "
            "Each is None, a number, an array or a dict by column name."
        )
    lower = columns.values(bounds[0], -np.inf, "The lower bound")
    upper = columns.values(bounds[1], np.inf, "The upper bound")
    if (is_bad := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise ValueError(
            f"bounds leave no value for {columns.named(is_bad)}: the lower one is "
            f"{lower[is_bad][0]:g} and the upper {upper[is_bad][0]:g}. Put the lower "
            "first, and use None or infinity for an open side."
        )
    if offset_column is not None:
        _refuse_bound_on_offset(bounds, (lower, upper), columns, offset_column)
        lower, upper = np.delete([lower, upper], offset_column, axis=1)
    return (lower, upper) if np.isfinite([lower, upper]).any() else None


def _refuse_bound_on_offset(
    given: Any, bounds: tuple[Array, Array], columns: "Columns", position: int
) -> None:
    """Refuse a bound that excludes the offset column's fixed coefficient of 1.

    One number for all columns passes, since it is meant for the weights that are free.
    """
    excludes_one = (bounds[0][position] > 1, bounds[1][position] < 1)
    for side, is_violated in zip(given, excludes_one, strict=True):
        if is_violated and not isinstance(side, Real):
            raise ValueError(
                f"bounds exclude 1 for {columns.named(np.array([position]))}, but that "
                "is offset_column, whose coefficient is fixed at 1. Drop that bound, "
                "or set offset_column=None to estimate the coefficient."
            )


class Columns:
    """The columns of X that a model has recorded, and their places in the design."""

    def __init__(self, model: Any):
        self.count = model.n_features_in_
        self.names = getattr(model, "feature_names_in_", None)
        factors = getattr(model, "_factors", {})
        starts = design_starts(factors, self.count)
        # Each column of the design comes from this column of X.
        self.sources = np.arange(self.count).repeat(np.diff(starts))
        self.is_level = np.isin(self.sources, list(factors))

    def named(self, chosen: Array) -> str:
        """For a message, the columns of X behind the `chosen` ones of the design."""
        names = np.arange(self.count) if self.names is None else self.names
        return f"the columns {listed(names[np.unique(self.sources[chosen])])}"

    def values(self, given: Any, default: float, what: str) -> Array:
        """A value for each column of the design.

        `given` is None, a number, an array by column of X, or a dict or Series by name.
        """
        keys = list(given.keys()) if hasattr(given, "keys") else []
        if isinstance(given, dict) or any(isinstance(key, str) for key in keys):
            given = self._by_name(given, keys, what)
        try:
            entries = np.array(given, dtype=object)
            values = np.where(entries == _NONE, default, entries).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{what} must hold numbers: {error}") from None
        if values.shape not in ((), (self.count,)):
            raise ValueError(
                f"{what} has shape {values.shape}, but needs one value for each of "
                f"{self.named(np.arange(len(self.sources)))}, {self.count} in all."
            )
        return np.broadcast_to(values, self.count)[self.sources]

    def scaled(self, standardize: Any) -> Array:
        """A mask of the design's columns that a value of `standardize` scales."""
        if np.asarray(standardize).dtype != bool:
            raise ValueError(
                "standardize must be True, False, or a mask with one of them for each "
                f"column of X; got {listed(standardize)}."
            )
        return (self.values(standardize, 0.0, "standardize") > 0) & ~self.is_level

    def groups(self, given: Any) -> Array:
        """For the design, the index of each column's group in `feature_groups`."""
        if isinstance(given, str):
            return self.sources
        keys = list(given.keys()) if hasattr(given, "keys") else []
        if isinstance(given, dict):
            labels = self._labels_of_members(given)
        elif any(isinstance(key, str) for key in keys):
            labels = self._by_name(given, keys, "feature_groups")
        else:
            labels = np.asarray(given, dtype=object).tolist()
        if len(labels) != self.count or not all(
            label is None or isinstance(label, str | Real) for label in labels
        ):
            raise ValueError(
                "feature_groups needs one label, a number or a text, for each of "
                f"{self.named(np.arange(len(self.sources)))}, {self.count} in all. To "
                "list each group's columns, pass a dict from labels to their names."
            )
        # A column without a label is a group of its own. NaN is unequal to itself.
        labels = [(j,) if g is None or g != g else g for j, g in enumerate(labels)]
        index = {label: k for k, label in enumerate(dict.fromkeys(labels))}
        return np.array([index[label] for label in labels], np.intp)[self.sources]

    def _labels_of_members(self, groups: dict[Any, Any]) -> list[Any]:
        """Each column's label, from a dict that lists each group's columns."""
        label_of: dict[Any, int] = {}
        for label, members in enumerate(groups.values()):
            for name in [members] if np.isscalar(members) else members:
                if label_of.setdefault(name, label) != label:
                    raise ValueError(
                        f"feature_groups has the column {name!r} in two groups, but "
                        "groups cannot overlap. Keep it in one."
                    )
        return self._by_name(label_of, list(label_of), "feature_groups")

    def _by_name(self, given: Any, keys: list[Any], what: str) -> list[Any]:
        """The entries of `given` in the order of the columns, with None if absent."""
        if self.names is None and keys:
            raise ValueError(
                f"{what} names the columns {listed(keys)}, but X has no names. Pass a "
                'DataFrame, in a Pipeline by set_output(transform="pandas"), or give '
                "an array with a value for each column."
            )
        names = [None] * self.count if self.names is None else self.names.tolist()
        known = set(names)
        if unknown := [key for key in keys if key not in known]:
            raise ValueError(
                f"{what} names the columns {listed(unknown)}, which are not among "
                f"{listed(names)}. Check the spelling."
            )
        return [given.get(name) for name in names]
