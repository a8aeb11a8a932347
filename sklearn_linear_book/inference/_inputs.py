"""The columns of the user's X, and what the steps in front make of each.

The steps are probed with changed rows, so that any transformer will do.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array, ArrayOrCSR, dense, largest_by_column
from .._data.memory_rows import MemoryRows
from .._data.rows import spread_indices
from .._estimator.factor_steps import FactorEncoder
from .._estimator.pipelines import transformed
from .._estimator.wrapping import take
from .._validation.column_types import refuse_dask
from .._validation.factors import design_starts
from .._validation.inputs import as_csr, check_X
from .._validation.labels import encode_as, encode_with_gaps, is_missing
from .._validation.offsets import offset_position, without_column
from .._validation.sparse_format import well_formed
from .._validation.table_columns import TableColumns, column_values
from ._models import Model

if TYPE_CHECKING:
    from narwhals.stable.v2 import Series

_PROBED_ROWS = 100  # The probe holds these, and the extremes of each design column.
_LONE_ROWS = 4  # So many of those also go through the steps without the others.
_NOT_ROW_WISE = (
    "What a step in front makes of a row depends on the other rows, as with scale() or "
    "rank() in a FunctionTransformer, so a row has no marginal effect. Use a step that "
    "learns its statistics in fit, such as StandardScaler."
)


@dataclass(frozen=True)
class Columns:
    """A frame, an array or a CSR array, whose columns can be read and replaced."""

    X: Any

    @classmethod
    def of(cls, X: Any) -> "Columns":
        refuse_dask(X, "X")
        if not hasattr(X, "columns"):
            X = as_csr(well_formed(X))
            if isinstance(X, list | tuple):  # NumPy would turn numbers into text.
                is_text = np.asarray(X).dtype.kind in "US"
                X = np.array(X, dtype=object if is_text else None)
            if X.ndim != 2:
                raise ValueError(
                    "This X has no columns to report on. Pass the last step of the "
                    "Pipeline with the output of the others."
                )
        return cls(X)

    @cached_property
    def _frame(self) -> Any:
        import narwhals.stable.v2 as narwhals

        is_frame = hasattr(self.X, "columns")
        return narwhals.from_native(self.X, eager_only=True) if is_frame else None

    @property
    def names(self) -> list[str]:
        own = [] if self._frame is None else self._frame.columns
        if own and all(isinstance(name, str) for name in own):
            return own
        return [f"x{j}" for j in range(self.X.shape[1])]

    def take(self, rows: Array) -> "Columns":
        return Columns(take(self.X, rows))

    def values(self, j: int) -> Array:
        if self._frame is None:
            return dense(self.X[:, [j]])[:, 0]
        column = self._frame[:, j]
        if column.dtype.is_integer() and column.null_count():
            # As floats, which a gap would make of them, long codes would merge.
            whole = column.fill_null(0).to_numpy().astype(object)
            return np.where(column.is_null().to_numpy(), np.nan, whole)
        return column_values(column)

    def numbers(self, j: int) -> Array | None:
        """Column j as float64, with NaN for a gap, or None if it holds no numbers.

        Booleans and categories do not count as numbers.
        """
        if self._frame is not None:
            import narwhals.stable.v2 as narwhals

            if (column := self._frame[:, j]).dtype.is_numeric():
                return column.cast(narwhals.Float64).to_numpy().astype(np.float64)
            if column.dtype != narwhals.Object:
                return None
        values = self.values(j)
        kinds = set(
            map(type, values.tolist() if values.dtype == object else values[:1])
        )
        is_numeric = all(np.issubdtype(kind, np.number) for kind in kinds)
        return values.astype(np.float64) if is_numeric else None

    def levels(self, j: int) -> tuple[list[object], Array]:
        """The distinct values in order, a gap last, and each row's index among them."""
        levels, codes = encode_with_gaps(self.values(j))
        ranks = np.arange(len(levels))
        if self._frame is not None and self.numbers(j) is None:
            declared, _, is_declared = TableColumns(self.X).levels(j)
            if is_declared:
                places = encode_as(levels, np.fromiter(declared, object))
                ranks = places.argsort().argsort()
        gap = [np.nan] * bool(codes.max() == len(levels))
        return [*levels[ranks.argsort()], *gap], np.append(ranks, len(levels))[codes]

    def with_numbers(self, j: int, numbers: Array) -> "Columns":
        if self._frame is not None:
            import narwhals.stable.v2 as narwhals

            backend = self._frame.implementation
            return self._with_series(
                j, narwhals.new_series("", numbers, backend=backend)
            )
        if sparse.issparse(self.X):
            column = sparse.csr_array(numbers[:, None])
            parts = [self.X[:, :j], column, self.X[:, j + 1 :]]
            return Columns(sparse.hstack(parts, "csr"))
        X = self.X.astype(np.result_type(self.X, numbers))
        X[:, j] = numbers
        return Columns(X)

    def with_values_of(self, j: int, source: "Columns") -> "Columns":
        """These rows, but with column j of `source`, which keeps its type."""
        if self._frame is None:
            return self.with_numbers(j, source.values(j))
        return self._with_series(j, source._frame[:, j])

    def without_gaps(self) -> "Columns":
        """These rows, with each gap filled from the first row that has a value."""
        filled = self
        for j in range(self.X.shape[1]):
            is_gap = np.array([is_missing(v) for v in self.values(j).tolist()])
            if is_gap.any():
                sources = np.where(is_gap, is_gap.argmin(), np.arange(len(is_gap)))
                filled = filled.with_values_of(j, self.take(sources))
        return filled

    def _with_series(self, j: int, series: "Series") -> "Columns":
        changed = self._frame.with_columns(series.alias(self._frame.columns[j]))
        return Columns(changed.to_native())


@dataclass(frozen=True)
class Inputs:
    """The user's X, with the steps that turn it into the design."""

    columns: Columns  # It holds only the rows that have weight.
    steps: list[Any]
    probe: Columns  # A few rows, among which every column of the design varies.

    @classmethod
    def of(cls, model: Model, X: Any) -> "Inputs":
        columns = Columns.of(X)
        assert isinstance(model.rows, MemoryRows)
        data = model.rows.data
        probed = spread_indices(len(data.y), _PROBED_ROWS)
        if len(model.steps) > 1:
            probed = np.union1d(_extreme_rows(data.X.values), probed)
        weighted = np.flatnonzero(data.weight)
        is_whole = len(weighted) == len(data.weight)
        counted = columns if is_whole else columns.take(weighted)
        return cls(counted, model.steps, columns.take(probed))

    @cached_property
    def feeds(self) -> list[Array]:
        """For each input column, the design's columns that depend on it."""
        if len(self.steps) == 1:
            return direct_feeds(self.steps[0])
        return self._probed_feeds()

    def design(self, columns: Columns) -> ArrayOrCSR:
        """What the last step gets, less an offset column."""
        *earlier, last = self.steps
        X = check_X(last, transformed(earlier, columns.X), reset=False, finite=False)
        position = offset_position(last)
        return X if position is None else without_column(X, position)

    def is_shared(self, j: int) -> bool:
        """Whether a column that input j feeds depends on another input too."""
        return bool((self._n_sources[self.feeds[j]] > 1).any())

    @cached_property
    def _n_sources(self) -> Array:
        return n_sources(self.feeds)

    def require_row_wise_steps(self) -> None:
        """Refuse steps whose output for a row depends on the rest of its batch."""
        if len(self.steps) == 1:
            return
        together = self.design(self.probe)
        n_rows = together.shape[0]
        # A step in float32 may round differently in a batch of another size.
        rounding = 1e-4 * column_spans(together) + 1e-9 * largest_by_column(together)
        # These batches have other statistics than the whole: half of the rows in
        # reverse, a row alone, and a few rows that its copies far outnumber.
        batches, few = [np.arange(n_rows)[::-2]], spread_indices(n_rows, 20)
        for row in spread_indices(n_rows, _LONE_ROWS):
            batches += [np.full(2, row), np.append(few, np.full(400, row))]
        for rows in batches:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    change = largest_by_column(
                        self.design(self.probe.take(rows)) - together[rows]
                    )
            except Exception as error:  # A user's step can fail in any way.
                raise ValueError(_NOT_ROW_WISE) from error
            if not (change <= rounding).all():
                raise ValueError(_NOT_ROW_WISE)

    def _probed_feeds(self) -> list[Array]:
        """Give each row two other values of one input, and see what changes."""
        probe = self.probe
        twice = probe.take(np.tile(np.arange(probe.X.shape[0]), 2))
        before, feeds = self.design(twice), []
        noise = 1e-12 * largest_by_column(before)
        for j in range(probe.X.shape[1]):
            # Values of mixed types cannot be sorted, but their texts can.
            texts = list(map(repr, probe.values(j)))
            _, holders, codes = np.unique(texts, return_index=True, return_inverse=True)
            shifts = np.array([[1], [max(len(holders) // 2, 1)]])
            others = holders[(codes + shifts).ravel() % len(holders)]
            after = self.design(twice.with_values_of(j, probe.take(others)))
            change = largest_by_column(after - before)
            feeds.append(np.flatnonzero(~(change <= noise)))
        return feeds


def direct_feeds(model: Any) -> list[Array]:
    """Without steps in front each input is a column of the design, or the offset."""
    position = offset_position(model)
    feeds = list(np.arange(model.n_features_in_ - (position is not None))[:, None])
    if position is not None:
        feeds.insert(position, np.empty(0, np.intp))
    return feeds


def encoded_feeds(encoder: FactorEncoder, model: Any) -> list[Array]:
    """`direct_feeds` for a model with factors, each of which feeds all its levels."""
    feeds = direct_feeds(model)
    starts = design_starts(encoder._factors, encoder.n_features_in_)
    return [np.concatenate(feeds[start:end]) for start, end in pairwise(starts)]


def n_sources(feeds: list[Array]) -> Array:
    """For each column of the design, the number of inputs that it depends on."""
    return np.bincount(np.concatenate(feeds))


def column_spans(X: ArrayOrCSR) -> Array:
    return dense(X.max(axis=0) - X.min(axis=0)).ravel()


def _extreme_rows(X: ArrayOrCSR) -> Array:
    """The rows that hold each column's least and greatest values."""
    X = sparse.csc_array(X) if sparse.issparse(X) else X
    return np.append(X.argmin(axis=0), X.argmax(axis=0))
