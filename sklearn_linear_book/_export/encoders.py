"""Steps that look at single values: categories and bins."""

from copy import copy
from typing import TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import (
    Binarizer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    TargetEncoder,
)

from .._data.arrays import Array
from .._estimator.factor_steps import FactorEncoder
from .._validation.column_types import TIMES
from .._validation.labels import is_missing, listed
from .arithmetic import least_reaching
from .check import EXACT_INTEGERS, TOLERANCE
from .graph import Tensor
from .inputs import NUMBERS
from .table import GAPS, SPELLED_GAPS, Column, Table

Step = TypeVar("Step", bound=BaseEstimator)


def for_arrays(step: Step) -> Step:
    """A copy that takes an array, though the step was fitted on a frame."""
    unnamed = copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    return unnamed


def one_hot(encoder: OneHotEncoder, table: Table) -> Table:
    parts = []
    for j, column in enumerate(table.columns):
        slots = _slots(encoder, j)
        # An index past the end makes the runtime raise, as the encoder does.
        known = slots[:-1] if encoder.handle_unknown == "error" else slots
        slot = table.graph.op(
            "Gather", known, category_index(column, encoder.categories_[j])
        )
        if width := slots.max() + 1:
            parts.append(Table.of(slot.op("Equal", np.arange(width)), width, bool))
    return Table.joined(table.graph, parts).typed(encoder.dtype)


def levels_as_columns(encoder: FactorEncoder, table: Table) -> Table:
    """The design of a model with factors. An unseen level has no column."""
    parts = []
    for j, column in enumerate(table.columns):
        if j not in encoder._factors:
            parts.append(table.take([j]).typed(np.float64))
            continue
        levels, _ = encoder._factors[j]
        is_level = level_index(column, levels).op("Equal", np.arange(len(levels)))
        parts.append(Table.of(is_level, len(levels), bool))
    return Table.joined(table.graph, parts).typed(np.float64)


def by_category(encoder: OrdinalEncoder | TargetEncoder, table: Table) -> Table:
    """A look-up table of the values that the encoder itself gives each category."""
    unnamed, parts = for_arrays(encoder), []
    first = np.array([categories[0] for categories in encoder.categories_], object)
    unknown = getattr(encoder, "target_mean_", getattr(encoder, "unknown_value", None))
    places = list(map(category_index, table.columns, encoder.categories_))
    for j, categories in enumerate(encoder.categories_):
        rows = np.tile(first, (len(categories), 1))
        rows[:, j] = categories
        values = np.hsplit(np.asarray(unnamed.transform(rows), float), len(first))[j]
        # With no row for an unknown category, the runtime raises as the encoder does.
        if unknown is not None:
            values = np.vstack([values, unknown])
        encoded = table.graph.op("Gather", values, places[j])
        parts.append(Table.of(encoded.reshape(0, values.shape[1]), values.shape[1]))
    return Table.joined(table.graph, parts).typed(getattr(encoder, "dtype", float))


def binarised(step: Binarizer, table: Table) -> Table:
    table.require_finite()
    dtype = table.dtype if table.dtype.kind == "f" else np.float64
    threshold = np.result_type(dtype, step.threshold).type(step.threshold)
    # "Above the threshold" is the same as "at least the next float".
    edge = np.nextafter([float(threshold)], np.inf)
    if any(column.inexact for column in table.columns):
        above = table.graph.side_by_side(
            [c.at_least(edge, "Binarizer") for c in table.columns]
        )
    else:
        above = table.numbers().op("GreaterOrEqual", edge)
    return Table.of(above, len(table.columns), bool).typed(table.dtype)


def binned(step: KBinsDiscretizer, table: Table) -> Table:
    table.require_finite()
    is_narrow = table.floating().dtype == np.float32
    dtype = step.dtype or (np.float32 if is_narrow else np.float64)
    parts = []
    for column, edges in zip(table.columns, step.bin_edges_, strict=True):
        if column.source.dtype == np.float32:
            _refuse_coarse_bins(edges)
        lower = np.append(-np.inf, edges[1:-1]).astype(float)
        if dtype == np.float32:  # The step rounds each value before it compares.
            lower = least_reaching(lambda x: x.astype(np.float32), lower)
        is_past = column.at_least(lower, "KBinsDiscretizer")
        place = is_past.astype(float).reduce("ReduceSum") - 1
        if step.encode == "ordinal":
            parts.append(Table.of(place, 1))
        else:
            is_inside = place.op("Equal", np.arange(len(lower), dtype=float))
            parts.append(Table.of(is_inside, len(lower), bool))
    return Table.joined(table.graph, parts).typed(dtype)


def _refuse_coarse_bins(edges: Array) -> None:
    size = np.float32(np.abs(edges).max())
    if size > EXACT_INTEGERS and np.spacing(size) > TOLERANCE * np.ptp(edges):
        raise ValueError(
            f"float32 is too coarse for the bins from {edges[0]:.10g} to "
            f"{edges[-1]:.10g}. Pass X in float64, or subtract a constant from that "
            "column, as from a timestamp."
        )


def _slots(encoder: OneHotEncoder, j: int) -> Array:
    """The output column of each category of feature j, and last that of an unknown one.

    A category without a column of its own, such as a dropped one, gets −1.
    """
    categories = encoder.categories_[j]
    infrequent = getattr(encoder, "infrequent_categories_", [None] * (j + 1))[j]
    is_rare = np.zeros(len(categories), bool)
    if infrequent is not None:
        rare = set(map(str, infrequent))  # As a string, NaN equals itself.
        is_rare = np.array([str(category) in rare for category in categories])
    slots = np.where(is_rare, np.sum(~is_rare), np.cumsum(~is_rare) - 1)
    joins_rare = is_rare.any() and encoder.handle_unknown != "ignore"
    slots = np.append(slots, slots.max() if joins_rare else -1)
    if encoder.drop_idx_ is None or encoder.drop_idx_[j] is None:
        return slots
    dropped = slots[encoder.drop_idx_[j]]
    return np.where(slots == dropped, -1, slots - (slots > dropped))


def level_index(column: Column, levels: list[object]) -> Tensor:
    """`category_index` for a factor's levels, among which None stands for a gap."""
    categories = [np.nan if level is None else level for level in levels]
    return category_index(column, np.array(categories, object))


def category_index(column: Column, categories: Array, are_all: bool = True) -> Tensor:
    """Each value's index among the categories, or their count if it is unknown.

    `are_all` says that the column had no other categories in the fit.
    """
    if column.inexact:
        raise column.inexact.refusal("An encoder of categories")
    known = [each for each in categories if not is_missing(each)]
    if any(isinstance(each, (*TIMES, bytes)) for each in known):
        raise TypeError(
            f"ONNX has no type for the categories {listed(known, 3)}. Convert their "
            "column to text, and fit again."
        )
    others = [each for each in known if each != column.fill]
    if others and column.is_text == all(isinstance(each, NUMBERS) for each in others):
        raise ValueError(
            f"The column with the categories {listed(known, 3)} holds "
            f"{'text' if column.is_text else 'numbers or only gaps'} in X. Pass rows "
            "in the types of the fit."
        )
    if column.is_text:
        return _text_category(column, categories, are_all)
    return _number_category(column, categories)


def _text_category(column: Column, categories: Array, are_all: bool) -> Tensor:
    gaps = [k for k, each in enumerate(categories) if is_missing(each)]
    index = {str(each): k for k, each in enumerate(categories) if k not in gaps}
    if len(gaps) + (column.fill is not None) > 1:
        raise ValueError(
            f"The model tells None from NaN in the column with the categories "
            f"{listed(categories, 3)}, but ONNX has one kind of missing text. Write "
            "all its gaps as NaN, and fit again."
        )
    words = sorted((index.keys() & set(GAPS)) - {column.fill})
    if words and (gaps or column.fill is not None):
        raise ValueError(
            f"The model tells the category {words[0]!r} from a gap, but in ONNX that "
            f"text stands for a gap. Replace {words[0]!r} by NaN or by another word, "
            "and fit again."
        )
    index |= dict.fromkeys(GAPS, gaps[0]) if gaps else {}
    # An imputer does not know the levels, and so has left these words unfilled.
    gap = GAPS[0] if column.fill is None else column.fill
    if are_all and (gaps or column.fill is not None) and gap in index:
        index = dict.fromkeys(SPELLED_GAPS, index[gap]) | index
    return column.tensor.looked_up(index, len(categories))


def _number_category(column: Column, categories: Array) -> Tensor:
    gaps = [k for k, c in enumerate(categories) if is_missing(c) or c == column.fill]
    values = np.array([np.nan if k in gaps else c for k, c in enumerate(categories)])
    held = column.source.dtype
    kept = values.astype(held).astype(values.dtype) if held.kind == "f" else values
    if len(lost := values[(kept != values) & ~np.isnan(values)]):
        raise ValueError(
            f"{held} cannot hold the categories {listed(lost, 3)}, so they would be "
            "unknown to the graph. Pass X in the types of the fit."
        )
    # float64 would merge large integers, such as IDs.
    are_whole = {values.dtype.kind, column.source.dtype.kind} <= set("iu")
    x = column.tensor.astype(dtype := np.int64 if are_whole else np.float64)
    matches = x.op("Equal", values.astype(dtype)).astype(float)
    # A match with category k subtracts len(values) - k, and no match subtracts nothing.
    place = len(values) - matches @ np.arange(len(values), 0, -1)[:, None]
    if gaps:
        place = x.is_nan().where(gaps[-1], place)
    return place.astype(np.int64)
