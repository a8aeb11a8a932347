"""The columns that reach a step, each of which is part of a two-dimensional tensor.

A change in the last digit of a value can put it into another bin or category, and so
change the prediction by a whole weight. A column therefore also records the type that
it has in Python, and whether the graph repeats its value digit for digit.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._data.arrays import Array
from .graph import Graph, Tensor

# A tensor of strings has no missing value, so these strings stand for one. The second
# is str(np.nan).
GAPS = ("", "nan")
# onnxruntime turns None and pd.NA into these. They are also common names of levels, so
# they stand for a gap only where the levels are known and do not include them.
SPELLED_GAPS = ("None", "<NA>")


@dataclass(frozen=True, eq=False)
class Source:
    """A tensor that holds one or more columns, with its type in the graph."""

    tensor: Tensor
    dtype: np.dtype  # Text has the type object.
    width: int


@dataclass(frozen=True)
class Inexact:
    """Marks a column whose last digits in the graph may not be Python's."""

    cause: str  # The name of the step or function that rounds differently.
    is_narrow: bool = False  # Whether it is computed with fewer digits than float64.
    # A function that compares the column with given edges exactly as Python would, or
    # None if no such comparison is known.
    at_least: Callable[[Array], Tensor] | None = None

    def refusal(self, step: str) -> TypeError:
        """The error for a step whose result jumps at exact values of the column."""
        return TypeError(
            f"{step} behind {self.cause} cannot be exported: its result jumps at exact "
            f"values, and a runtime rounds {self.cause} in another way than Python. "
            f"Apply {self.cause} before the model, and export the steps after it."
        )


class Column(NamedTuple):
    """One column: where the graph holds it, and what Python would hold there."""

    source: Source
    place: int  # Its index among the columns of the source.
    # Its type in Python, where an array widens its columns to one type.
    dtype: np.dtype
    inexact: Inexact | None = None
    fill: str | None = None  # The text that an imputer has put in its gaps.
    is_nullable: bool = False  # Whether it has a nullable pandas type, such as Int8.

    @property
    def is_text(self) -> bool:
        return self.source.dtype.kind == "O"

    @property
    def tensor(self) -> Tensor:
        whole = _readable(self.source)
        return whole if self.source.width == 1 else whole.columns([self.place])

    def at_least(self, edges: Array, step: str) -> Tensor:
        """For each row and edge, whether Python's value reaches the edge.

        `step` names the caller in the error that is raised if the graph cannot tell.
        """
        if self.inexact is None:
            return self.tensor.astype(float).op("GreaterOrEqual", edges)
        if self.inexact.at_least is None:
            raise self.inexact.refusal(step)
        return self.inexact.at_least(edges)


@dataclass(frozen=True)
class Table:
    """What a step gets as X, or returns, column by column."""

    graph: Graph
    columns: list[Column]
    names: list[str] | None = None  # The names of the graph's inputs, if X is a frame.
    # The frame library that holds it in Python, if one does.
    library: str | None = None

    @classmethod
    def of(
        cls,
        tensor: Tensor,
        width: int,
        dtype: DTypeLike = np.float64,
        inexact: Inexact | None = None,
    ) -> "Table":
        """A table of all columns of one tensor."""
        source = Source(tensor, np.dtype(dtype), width)
        columns = [Column(source, j, source.dtype, inexact) for j in range(width)]
        return cls(tensor.graph, columns)

    @classmethod
    def joined(cls, graph: Graph, parts: Iterable["Table"]) -> "Table":
        return cls(graph, [column for part in parts for column in part.columns])

    def take(self, indices: Sequence[int] | Array | None) -> "Table":
        """The columns at these indices, or all of them for None."""
        if indices is None:
            return self
        names = self.names and [self.names[j] for j in indices]
        return replace(self, columns=[self.columns[j] for j in indices], names=names)

    @property
    def dtype(self) -> np.dtype:
        """The type that one array of all these columns would have in Python."""
        kinds = {column.dtype for column in self.columns}
        if any(column.is_nullable for column in self.columns):
            kinds.add(np.dtype(np.float64))
        is_numeric = kinds and all(each.kind in "biuf" for each in kinds)
        return np.result_type(*kinds) if is_numeric else np.dtype(object)

    def typed(self, dtype: DTypeLike) -> "Table":
        """The same values, recorded as held by Python in one array of that type."""
        common = np.dtype(dtype)
        columns = [c._replace(dtype=common, is_nullable=False) for c in self.columns]
        return Table(self.graph, columns)

    def floating(self) -> "Table":
        """The table as scikit-learn converts it to floats.

        Floats from NumPy or pandas keep their type, and everything else becomes
        float64.
        """
        is_kept = self.dtype.kind == "f" and self.library in (None, "pandas")
        return self.typed(self.dtype if is_kept else np.float64)

    def inexact_result(self, cause: str, is_narrow: bool = False) -> Inexact:
        """The mark for columns that a step computes with its own rounding."""
        is_narrow |= any(c.inexact and c.inexact.is_narrow for c in self.columns)
        return Inexact(cause, is_narrow or self.floating().dtype != np.float64)

    def numbers(self) -> Tensor:
        """All columns as one matrix of float64."""
        parts = []
        for source, run in groupby(self.columns, lambda column: column.source):
            places, tensor = [column.place for column in run], _readable(source)
            if places != list(range(source.width)):
                tensor = tensor.columns(places)
            parts.append(tensor if source.dtype == np.float64 else tensor.astype(float))
        return self.graph.side_by_side(parts)

    def require_finite(self) -> None:
        """Rows with NaN or infinity here, which Python refuses, get a result of NaN."""
        reals = [each for each in self.columns if each.source.dtype.kind == "f"]
        if reals:
            self.graph.require_finite(Table(self.graph, reals).numbers())


def _readable(source: Source) -> Tensor:
    """The source's tensor. Dates are refused only here, when a step reads them."""
    if source.dtype.kind == "M":
        raise TypeError(
            f"The column {source.tensor.name!r} holds dates or times, for which ONNX "
            "has no type. Convert it to text or to numbers, and fit again."
        )
    return source.tensor
