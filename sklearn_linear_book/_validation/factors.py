"""Which columns of X are factors, what their levels are, and X as a `Table`.

The design has a column for each number and for each level, in the order of the columns
of X. A factor's levels are sorted, and a gap comes last, as in `OneHotEncoder`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from .._data.arrays import Array, is_dask
from .._data.table_matrix import Table
from .._runtime.sklearn_private import StrOptions
from .._runtime.warn import warn
from ..exceptions import UnseenLevelWarning
from .column_types import column_kinds, refuse_kinds
from .labels import listed
from .table_columns import TableColumns

FACTOR_CONSTRAINTS = {
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None]
}
# By each factor's position in X: its levels, with None for a gap, and the index of the
# level that the others are set against. A saved model holds only such plain values.
Factors: TypeAlias = dict[int, tuple[list[Any], int]]

# A factor counts as an ID if its levels exceed both this number and this share of rows.
_ID_LEVELS, _ID_SHARE = 50, 0.9
_IS_HELD_OUT = ContextVar("is_held_out", default=False)
_WHOLE: ContextVar[Any] = ContextVar("whole", default=None)
_WARNED: ContextVar[set[Any] | None] = ContextVar("warned", default=None)


def on_held_out_rows() -> AbstractContextManager[None]:
    """A context without warnings of unseen levels, since a fit's folds expect them."""
    return _holding(_IS_HELD_OUT, True)


def one_warning_per_column() -> AbstractContextManager[None]:
    """A context for many models that read one X, and would each warn of its levels."""
    warned = _WARNED.get()
    return _holding(_WARNED, set() if warned is None else warned)


def on_parts_of(X: Any) -> AbstractContextManager[None]:
    """A context for fits to parts of X, in which all of X decides what is an ID.

    In a small part, even a true factor may have another level in nearly every row.
    """
    is_frame = hasattr(X, "columns") and not is_dask(X)
    return _holding(_WHOLE, X if is_frame and _WHOLE.get() is None else _WHOLE.get())


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def may_have_factors(X: Any, categorical_features: Any) -> bool:
    if isinstance(categorical_features, str):
        kinds = column_kinds(X) if hasattr(X, "columns") else []
        return any(kind in ("text", "category") for _, kind in kinds)
    return categorical_features is not None and bool(np.size(categorical_features))


def factor_positions(names: list[Any], kinds: list[Any], given: Any) -> list[int]:
    """The columns that a value of `categorical_features` stands for."""
    if isinstance(given, str):
        return [j for j, kind in enumerate(kinds) if kind in ("text", "category")]
    chosen, n_columns = np.asarray(list(given), dtype=object).tolist(), len(names)
    if all(isinstance(each, bool | np.bool_) for each in chosen):
        if len(chosen) == n_columns:
            return np.flatnonzero(chosen).tolist()
        raise ValueError(
            f"categorical_features is a mask of {len(chosen)} entries, but X has "
            f"{n_columns} columns. Give it one for each."
        )
    if all(isinstance(each, int | np.integer) for each in chosen):
        if all(-n_columns <= each < n_columns for each in chosen):
            return sorted({int(each) % n_columns for each in chosen})
        raise ValueError(
            f"categorical_features={listed(chosen)}, but X has {n_columns} columns. "
            "Count them from 0, as they reach this estimator."
        )
    if unknown := [c for c in chosen if not (isinstance(c, str) and c in names)]:
        raise ValueError(
            f"categorical_features has {listed(unknown)}, which are not among the "
            f"names {listed(names)} of X. Give names, or positions, or a mask."
        )
    return sorted(set(map(names.index, chosen)))


def design_starts(factors: Factors, n_columns: int) -> Array:
    """Where each column of X begins in the design, and then the design's width."""
    widths = np.ones(n_columns, np.intp)
    widths[list(factors)] = [len(levels) for levels, _ in factors.values()]
    return np.append(0, widths.cumsum())


def design_names(factors: Factors, names: list[str]) -> list[str]:
    """The names of the design's columns, from the `names` of X's columns."""
    if not factors:
        return names
    return [
        name if level is None else f"{name}_{level}"
        for j, name in enumerate(names)
        for level in (level_names(factors[j][0]) if j in factors else [None])
    ]


def level_names(levels: list[Any]) -> list[str]:
    """A gap is called "nan", as in `OneHotEncoder`, unless a level has that name."""
    gap = "nan"
    while gap in levels:
        gap += "_"
    return [gap if level is None else str(level) for level in levels]


class FactorReader:
    """Reads each factor of X once, both to learn its levels and to give its codes."""

    def __init__(self, columns: TableColumns, positions: list[int]):
        self.columns = columns
        self._read = {j: columns.levels(j) for j in positions}
        self._is_seen = {j: _is_seen(*read[:2]) for j, read in self._read.items()}

    def factors(self, keeps_declared: bool = False) -> Factors:
        """The levels of each factor.

        A declared level without a row is left out, unless `keeps_declared`.
        """
        factors: Factors = {}
        for j, (values, indices, is_declared) in self._read.items():
            is_seen = self._is_seen[j].copy()
            name = self.columns.names[j]
            refuse_identifiers(name, int(is_seen.sum()), len(indices))
            is_seen[:-1] |= keeps_declared and is_declared
            seen = [values[k] for k in np.flatnonzero(is_seen)]
            factors[j] = levels_of(seen, is_declared, name)
        return factors

    def table(self, factors: Factors, refuses_unseen: bool = False) -> Table:
        """X with its factors as codes. Numbers may be infinite, as an offset can be."""
        columns, starts = self.columns, design_starts(factors, len(self.columns.names))
        others = [j for j in range(len(columns.names)) if j not in factors]
        kinds = [(columns.names[j], columns.kinds[j]) for j in others]
        refuse_kinds(kinds, "categorical_features in the fit")
        numbers = np.empty((columns.n_rows, len(others)), order="F")
        for place, j in enumerate(others):
            numbers[:, place] = column = columns.numbers(j)
            if np.isnan(column).any():
                raise ValueError(
                    f"The column {columns.names[j]!r} of X contains NaN. Drop those "
                    "rows, or fill the values in with sklearn.impute.SimpleImputer."
                )
        codes = np.empty((columns.n_rows, len(factors)), np.int32)
        is_whole = np.ones(len(factors), bool)
        for place, (j, (levels, _)) in enumerate(factors.items()):
            values, indices, _ = self._read[j]
            index = {level: k for k, level in enumerate(levels, starts[j] + 1)}
            by_value = np.array([index.get(_plain(v), 0) for v in values], np.int32)
            codes[:, place] = by_value.take(indices)
            if (is_new := self._is_seen[j] & (by_value == 0)).any():
                is_whole[place] = False
                new = [_plain(values[k]) for k in np.flatnonzero(is_new)]
                _report_unseen(columns.names[j], new, levels, refuses_unseen)
        by_column = np.full(len(columns.names), -1)
        by_column[list(factors)] = np.arange(len(factors))
        return Table(numbers, codes, by_column.repeat(np.diff(starts)), is_whole)


def refuse_identifiers(name: Any, n_levels: int, n_rows: int) -> None:
    """Refuse a factor that has another level in nearly every row of the whole X."""
    if _is_identifier(n_levels, n_rows) and (X := _WHOLE.get()) is not None:
        whole = TableColumns(X)
        if name in whole.names:
            values, indices, _ = whole.levels(whole.names.index(name))
            n_levels, n_rows = int(_is_seen(values, indices).sum()), whole.n_rows
    if _is_identifier(n_levels, n_rows):
        raise ValueError(
            f"The column {name!r} of X has {n_levels:,} different values in "
            f"{n_rows:,} rows, so it looks like an ID. Drop it, or cast it to float if "
            "it is a quantity."
        )


def levels_of(seen: list[Any], is_declared: bool, name: Any) -> tuple[list[Any], int]:
    """One entry of `Factors`, from a column's values in the order that it gave."""
    known = [value for value in seen if value is not None]
    if len({_sort_of(value) for value in known}) > 1:
        types = ", ".join(sorted({type(value).__name__ for value in known}))
        raise ValueError(
            f"The column {name!r} of X mixes {types}. Convert its values to one type."
        )
    try:
        levels = list(dict.fromkeys(map(_plain, sorted(known))))
    except TypeError:  # Objects without an order go by their text.
        levels = sorted(set(map(_plain, known)))
    first = levels.index(_plain(known[0])) if is_declared and known else 0
    return levels + [None] * (len(known) < len(seen)), first


def _is_identifier(n_levels: int, n_rows: int) -> bool:
    return n_levels > max(_ID_LEVELS, _ID_SHARE * n_rows)


def _is_seen(values: list[Any], indices: Array) -> Array:
    is_seen = np.zeros(len(values), bool)
    is_seen[indices] = True
    return is_seen


def _sort_of(value: Any) -> type:
    """The value's type, with all numbers as one type and all text as another."""
    if isinstance(value, Real | np.bool_):
        return Real
    return str if isinstance(value, str) else type(value)


def _plain(value: Any) -> Any:
    """A level as a number or text. An interval, say, stands for its text."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    is_plain = value is None or type(value) in (str, int, float, bool)
    return value if is_plain else str(value)


def _report_unseen(name: Any, new: list[Any], levels: list[Any], refuses: bool) -> None:
    """Warn of new levels, or raise if `refuses` or the column has changed type."""
    was_text, is_text = (
        {isinstance(value, str) for value in values if value is not None}
        for values in (levels, new)
    )
    if was_text and is_text - was_text:
        now, then = ("text", "numbers") if False in was_text else ("numbers", "text")
        odd = [v for v in new if v is not None and isinstance(v, str) not in was_text]
        raise ValueError(
            f"The column {name!r} of X holds {now}, such as {listed(odd, 3)}, but in "
            f"the fit it held {then}, such as {listed(levels, 3)}. Convert it."
        )
    found = f"The column {name!r} of X has the levels {listed(new, 5)}"
    if refuses:
        raise ValueError(
            f"{found}, which the first batch lacked. Make it a pandas category or a "
            "polars Enum that declares every level, and fill its gaps."
        )
    warned = _WARNED.get()
    if _IS_HELD_OUT.get() or name in (warned or ()):
        return
    if warned is not None:
        warned.add(name)
    warn(
        f"{found}, which the fit did not see. They get the weight zero.",
        UnseenLevelWarning,
    )
