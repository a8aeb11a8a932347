"""The rows over which effects are averaged: with columns set, and within groups."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._data.arrays import Array, is_dask
from .._data.matrix import Matrix
from .._data.rows import Block
from .._data.storage import as_matrix
from .._validation.labels import is_missing, listed
from ._changes import Factor, Number, is_binned
from ._inputs import Columns, Inputs

_MOST_SETTINGS = 1000


@dataclass(frozen=True)
class Setting:
    values: tuple[object, ...]  # One for each column of `at`, and then of `by`.
    columns: Columns
    block: Block  # The design of those columns.
    as_trained: Block | None  # The same rows before `at` changed them, if it did.


@dataclass(frozen=True)
class _Value:
    label: object
    holder: int | None = None  # A row that has it; None for a number, which any can.


@dataclass(frozen=True)
class Settings:
    """Each combination of the values in `at`, within each group that has rows."""

    inputs: Inputs
    at: dict[int, list[_Value]]
    by: list[int]
    groups: list[tuple[tuple[object, ...], Array | None]]  # Their labels and rows.

    @classmethod
    def of(
        cls, inputs: Inputs, kind: Callable[[int], Number | Factor], at: Any, by: Any
    ) -> "Settings":
        columns = inputs.columns
        if not isinstance(at := {} if at is None else at, Mapping):
            raise TypeError(
                'at must be a dict from columns to values, such as {"age": [40, 60]}; '
                f"got a {type(at).__name__}."
            )
        by = [] if by is None else by if isinstance(by, list | tuple) else [by]
        fixed = [_position(columns, name, "at") for name in at]
        grouping = [_position(columns, name, "by") for name in by]
        named = [columns.names[j] for j in fixed + grouping]
        if twice := sorted({name for name in named if named.count(name) > 1}):
            raise ValueError(
                f"at and by name {listed(twice)} more than once. Name each column once."
            )
        values = {
            j: _values(inputs, j, kind, given)
            for j, given in zip(fixed, at.values(), strict=True)
        }
        groups = _groups(columns, grouping)
        if (size := len(groups) * prod(map(len, values.values()))) > _MOST_SETTINGS:
            raise ValueError(
                f"at and by make {size:,} tables of effects, and the most is "
                f"{_MOST_SETTINGS:,}. Pass fewer values, or group by a coarser column."
            )
        return cls(inputs, values, grouping, groups)

    @property
    def names(self) -> list[str]:
        return [self.inputs.columns.names[j] for j in (*self.at, *self.by)]

    def each(self, whole: Block, origin: Array) -> Iterator[Setting]:
        """`whole` holds the design of the training rows, less `origin`."""
        given = self.inputs.columns
        for values, (group, rows) in product(product(*self.at.values()), self.groups):
            labels = (*(value.label for value in values), *group)
            columns = given if rows is None else given.take(rows)
            block = whole if rows is None else whole.take(rows)
            if not values:
                yield Setting(labels, columns, block, None)
                continue
            columns = self._with_values(columns, values)
            X = self._design(columns, labels).shifted(origin)
            yield Setting(labels, columns, replace(block, X=X), block)

    def _with_values(self, columns: Columns, values: tuple[_Value, ...]) -> Columns:
        n_rows = columns.X.shape[0]
        for j, value in zip(self.at, values, strict=True):
            if value.holder is None:
                columns = columns.with_numbers(j, np.full(n_rows, value.label, float))
            else:
                holders = self.inputs.columns.take(np.full(n_rows, value.holder))
                columns = columns.with_values_of(j, holders)
        return columns

    @np.errstate(all="ignore")
    def _design(self, columns: Columns, labels: tuple[object, ...]) -> Matrix:
        """The steps took the training rows, so any failure is due to `at`."""
        refusal = ValueError(
            f"At {dict(zip(self.names, labels, strict=True))}, the steps in front fail "
            "or give values that are not finite. Choose others in at."
        )
        try:
            X = as_matrix(self.inputs.design(columns)).astype(np.float64)
        except ValueError as error:
            raise refusal from error
        if not np.isfinite(X.transposed_product(np.ones((X.shape[0], 1)))).all():
            raise refusal
        return X

    def notes(self) -> Iterator[str]:
        columns = self.inputs.columns
        for j, values in self.at.items():
            if (x := columns.numbers(j)) is not None:
                low, high = np.nanmin(x), np.nanmax(x)
                numbers: list[Any] = [v.label for v in values if v.holder is None]
                if far := [number for number in numbers if not low <= number <= high]:
                    yield (
                        f"In the data {columns.names[j]!r} runs from {low:g} to "
                        f"{high:g}, so the effects at {listed(far)} are extrapolated."
                    )


def _position(columns: Columns, name: Any, option: str) -> int:
    names, has_names = columns.names, hasattr(columns.X, "columns")
    if isinstance(name, str) and name in names:
        return names.index(name)
    is_number = isinstance(name, Integral) and not isinstance(name, bool)
    if is_number and not has_names and 0 <= name < len(names):
        return int(name)
    is_values = np.ndim(name) > 0 or is_dask(name)
    raise ValueError(
        f"{option} has {'an array' if is_values else repr(name)}, which is not among "
        f"the columns {listed(names)} of X. Name one of those."
    )


def _values(
    inputs: Inputs, j: int, kind: Callable[[int], Number | Factor], given: Any
) -> list[_Value]:
    columns, name = inputs.columns, inputs.columns.names[j]
    if not len(inputs.feeds[j]):
        raise ValueError(
            f"The model has no term in {name!r}, and offsets stay as they are, so at "
            "would change nothing. Leave that column out."
        )
    given = np.array(given if np.ndim(given) else [given], dtype=object)
    if given.ndim != 1 or not len(given) or isinstance(given[0], set | dict):
        raise ValueError(f"at needs one value for {name!r}, or a list of them.")
    if isinstance(kind(j), Number) or is_binned(inputs, j):
        for value in given:
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and np.isfinite(float(value))):
                raise ValueError(
                    f"at has {value!r} for {name!r}, which holds numbers. Pass finite "
                    "numbers."
                )
        return [_Value(_plain(value)) for value in given]
    levels, codes = columns.levels(j)
    holders = np.unique(codes, return_index=True)[1]
    known = {
        None if is_missing(level) else level: _Value(_plain(level), int(holder))
        for level, holder in zip(levels, holders, strict=True)
    }
    keys = [None if is_missing(value) else value for value in given]
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(
            f"at has {listed(unknown)} for {name!r}, whose levels in the rows with "
            f"weight are {listed(list(map(_plain, levels)))}. Choose among those."
        )
    return [known[key] for key in keys]


def _groups(
    columns: Columns, by: list[int]
) -> list[tuple[tuple[object, ...], Array | None]]:
    if not by:
        return [((), None)]
    levels, codes = zip(*map(columns.levels, by), strict=True)
    cells, cell = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    members = np.split(cell.argsort(kind="stable"), np.bincount(cell).cumsum()[:-1])
    return [
        (tuple(_plain(own[k]) for own, k in zip(levels, key, strict=True)), rows)
        for key, rows in zip(cells, members, strict=True)
    ]


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
