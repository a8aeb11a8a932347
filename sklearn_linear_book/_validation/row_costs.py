"""Costs that differ from row to row: an array, or a table with a column to a pair."""

from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from .._data.arrays import Array, is_dask
from .by_label import finite_numbers, positions, refuse_other_order
from .labels import labels_as_text, listed


@dataclass(frozen=True)
class CheckedCosts:
    """Costs by row that are known to follow `classes_`, whatever order y declares."""

    values: Array


def is_by_row(cost_matrix: Any) -> bool:
    """Whether there is a matrix for each row.

    The number of axes decides, and never a length, since rows may be as few as classes.
    """
    if isinstance(cost_matrix, CheckedCosts) or has_pairs(cost_matrix):
        return True
    depth = 0
    while isinstance(cost_matrix, list | tuple) and len(cost_matrix):
        depth, cost_matrix = depth + 1, cost_matrix[0]
    return depth + getattr(cost_matrix, "ndim", 0) > 2


def has_pairs(table: Any) -> bool:
    """Whether it is a pandas frame with two header rows, or a polars one of structs."""
    if not hasattr(table, "columns"):
        return False
    if hasattr(table.columns, "nlevels"):
        return bool(table.columns.nlevels == 2)
    kinds = {type(dtype).__name__ for dtype in getattr(table, "dtypes", ())}
    return kinds == {"Struct"}


def check_row_costs(cost_matrix: Any, classes: Array, order: Array) -> Any:
    """costs[row, true, predicted] in the order of `classes`. On Dask it stays lazy.

    `order` has the classes in the order that y or the model declares.
    """
    if isinstance(cost_matrix, CheckedCosts):
        return cost_matrix.values
    if is_dask(cost_matrix):
        return _checked_lazily(cost_matrix, classes, order)
    if has_pairs(cost_matrix):
        return _from_pairs(cost_matrix, classes)
    is_list = isinstance(cost_matrix, list | tuple)
    if is_list and any(hasattr(each, "columns") for each in cost_matrix):
        raise ValueError(
            "cost_matrix is a list of frames, whose labels would be lost. Pass one "
            "frame, with a row for each row and a column for each (true, predicted)."
        )
    costs = finite_numbers(cost_matrix, "cost_matrix")
    _require_matrices(costs.shape, classes)
    refuse_other_order({"cost_matrix": costs}, classes, order)
    return costs


def require_costs_for(costs: Any, n_rows: int) -> None:
    if len(costs) != n_rows:
        raise ValueError(
            f"cost_matrix has costs for {len(costs):,} rows, but there are {n_rows:,}. "
            "Pass one matrix for each row, or a single matrix for all."
        )


def _require_matrices(shape: tuple[int, ...], classes: Array) -> None:
    if shape[1:] != (len(classes),) * 2:
        raise ValueError(
            f"cost_matrix has shape {shape}, but costs by row need the shape (rows, "
            f"true, predicted) for the classes {listed(classes)}. Where a fold may "
            "lack a class, use a DataFrame with a column for each (true, predicted)."
        )


def _checked_lazily(costs: Any, classes: Array, order: Array) -> Any:
    check = partial(check_row_costs, classes=classes, order=order)
    if has_pairs(costs):
        return costs.map_partitions(check, meta=check(costs._meta))
    _require_matrices(costs.shape, classes)
    return costs.rechunk({1: -1, 2: -1}).map_blocks(check, meta=np.empty((0, 0, 0)))


def _from_pairs(table: Any, classes: Array) -> Array:
    """Costs by row, from a frame with a column for each pair (true, predicted).

    Each error needs a column. A right answer costs nothing unless it has one.
    """
    if hasattr(table.columns, "nlevels"):
        pairs, values = table.columns.tolist(), table
    else:  # The names of a polars frame's columns and fields are text.
        parts = [column.struct.unnest() for column in table.iter_columns()]
        fields = zip(table.columns, parts, strict=True)
        pairs = [(true, field) for true, part in fields for field in part.columns]
        values = np.hstack([part.to_numpy() for part in parts])
        classes = labels_as_text(classes)
    labels = list(dict.fromkeys(label for pair in pairs for label in pair))
    places = positions(labels, classes, "cost_matrix's header")
    named = set(pairs)
    lacking = [pair for pair in permutations(labels, 2) if pair not in named]
    if lacking or len(named) < len(pairs):
        fault = f"lacks {lacking[0]}" if lacking else "repeats one"
        raise ValueError(
            "cost_matrix needs one column for each error, named (true, predicted), but "
            f"{fault}. Name each once, and check the spelling."
        )
    values = finite_numbers(values, "cost_matrix")
    costs = np.zeros((len(values), len(classes), len(classes)))
    index = {labels[place]: k for k, place in enumerate(places)}
    for (true, predicted), column in zip(pairs, values.T, strict=True):
        if true in index and predicted in index:
            costs[:, index[true], index[predicted]] = column
    return costs
