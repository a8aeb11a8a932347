"""The columns that reach a step, each a part of some tensor of two axes.

Bins and categories turn the last digit of a value into a whole weight. So a column
also records the type that it has in Python, and whether the graph repeats its value
digit for digit.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._data.arrays import Array
from .graph import Graph, Tensor

# A tensor of strings has no missing value. The second is str(np.nan).
GAPS = ("", "nan")


@dataclass(frozen=True, eq=False)
class Source:
    tensor: Tensor
    dtype: np.dtype  # object for text
    width: int


@dataclass(frozen=True)
class Inexact:
    """Marks a column whose last digits in the graph may not be Python's."""

    cause: str  # the name of the step or function
    is_narrow: bool = False  # whether it is computed in less than float64
    # Where one exists, an exact way to compare the column with some edges.
    at_least: Callable[[Array], Tensor] | None = None

    def refusal(self, step: str) -> TypeError:
        return TypeError(
            f"{step} behind {self.cause} cannot be exported: its result jumps at exact "
            f"values, and a runtime rounds {self.cause} in another way than Python. "
            f"Apply {self.cause} before the model, and export the steps after it."
        )


class Column(NamedTuple):
    source: Source
    place: int
    dtype: np.dtype  # in Python, where an array widens its columns to one type
    inexact: Inexact | None = None
    fill: str | None = None  # the text that an imputer put in its gaps
    is_nullable: bool = False  # whether it has one of pandas' own types, such as Int8

    @property
    def is_text(self) -> bool:
        return self.source.dtype.kind == "O"

    @property
    def tensor(self) -> Tensor:
        whole = _readable(self.source)
        return whole if self.source.width == 1 else whole.columns([self.place])

    def at_least(self, edges: Array, step: str) -> Tensor:
        """For each row and edge, whether Python's value reaches the edge."""
        if self.inexact is None:
            return self.tensor.astype(float).op("GreaterOrEqual", edges)
        if self.inexact.at_least is None:
            raise self.inexact.refusal(step)
        return self.inexact.at_least(edges)


@dataclass(frozen=True)
class Table:
    graph: Graph
    columns: list[Column]
    names: list[str] | None = None  # those of the graph's inputs
    library: str | None = None  # of the frame that holds it in Python, if one does

    @classmethod
    def of(
        cls,
        tensor: Tensor,
        width: int,
        dtype: DTypeLike = np.float64,
        inexact: Inexact | None = None,
    ) -> "Table":
        source = Source(tensor, np.dtype(dtype), width)
        columns = [Column(source, j, source.dtype, inexact) for j in range(width)]
        return cls(tensor.graph, columns)

    @classmethod
    def joined(cls, graph: Graph, parts: Iterable["Table"]) -> "Table":
        return cls(graph, [column for part in parts for column in part.columns])

    def take(self, indices: Any) -> "Table":
        """None takes all."""
        if indices is None:
            return self
        names = self.names and [self.names[j] for j in indices]
        return replace(self, columns=[self.columns[j] for j in indices], names=names)

    @property
    def dtype(self) -> np.dtype:
        """That of one array of all the columns."""
        kinds = {column.dtype for column in self.columns}
        if any(column.is_nullable for column in self.columns):
            kinds.add(np.dtype(np.float64))
        is_numeric = kinds and all(each.kind in "biuf" for each in kinds)
        return np.result_type(*kinds) if is_numeric else np.dtype(object)

    def typed(self, dtype: DTypeLike) -> "Table":
        """The same values, which Python holds in an array of that type."""
        common = np.dtype(dtype)
        columns = [c._replace(dtype=common, is_nullable=False) for c in self.columns]
        return Table(self.graph, columns)

    def floating(self) -> "Table":
        """As scikit-learn takes it: in float64, but for NumPy's and pandas' floats."""
        is_kept = self.dtype.kind == "f" and self.library in (None, "pandas")
        return self.typed(self.dtype if is_kept else np.float64)

    def inexact_result(self, cause: str, is_narrow: bool = False) -> Inexact:
        """The mark for columns that a step computes from these in its own way."""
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
            X = Table(self.graph, reals).numbers()
            self.graph.row_checks.append((X - X).reduce("ReduceSum"))


def _readable(source: Source) -> Tensor:
    if source.dtype.kind == "M":
        raise TypeError(
            f"The column {source.tensor.name!r} holds dates or times, for which ONNX "
            "has no type. Convert it to text or to numbers, and fit again."
        )
    return source.tensor
