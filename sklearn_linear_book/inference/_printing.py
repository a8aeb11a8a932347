"""A table of results as text, as HTML and as a DataFrame."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import compress, product
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._data.arrays import Array

if TYPE_CHECKING:
    from pandas import DataFrame

Labels: TypeAlias = dict[str, Sequence[object]]  # The levels of an index, by name.


class Table:
    """A subclass gives its heading, labels and columns, and has `notes` to go below."""

    notes: list[str]

    def _heading(self) -> list[str]:
        raise NotImplementedError

    def _labels(self) -> Labels:
        """The levels of the index. There is a row for each of their combinations."""
        raise NotImplementedError

    def _row_labels(self) -> Iterable[tuple[object, ...]]:
        return product(*self._labels().values())

    def _columns(self) -> dict[str, Array]:
        raise NotImplementedError

    def _printed_columns(self) -> dict[str, Array]:
        return self._columns()

    def _is_zero(self) -> Array:
        """Rows of exact zeros, which are not printed: they would bury a lasso's few."""
        return np.zeros(len(next(iter(self._columns().values()))), bool)

    def to_frame(self) -> "DataFrame":
        """Return the table as a pandas DataFrame.

        Returns
        -------
        frame : DataFrame
            Its ``attrs["notes"]`` holds the lines under the table.
        """
        import pandas as pd

        (name, values), *others = (labels := self._labels()).items()
        index = pd.Index(values, name=name)
        if others:
            index = pd.MultiIndex.from_product(labels.values(), names=list(labels))
        frame = pd.DataFrame(self._columns(), index=index)
        frame.attrs["notes"] = list(self.notes)
        return frame

    def __repr__(self) -> str:
        rows = [[_one_line(cell) for cell in row] for row in self._cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        n_labels = len(self._labels())
        lines = [
            "  ".join(
                cell.ljust(width) if place < n_labels else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        parts = (self._heading(), self._footer())
        above, below = (map(_one_line, part) for part in parts)
        return "\n".join([*above, "", *lines, "", *below]).rstrip("\n")

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            inner = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
            return f"<tr>{inner}</tr>"

        def paragraph(lines: list[str]) -> str:
            return f"<p>{'<br>'.join(map(escape, lines))}</p>"

        header, *body = self._cells()
        rows = "".join(row(cells, "td") for cells in body)
        table = (
            f"<table><thead>{row(header, 'th')}</thead><tbody>{rows}</tbody></table>"
        )
        # The classes keep a notebook from reading "$" in a name as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{paragraph(self._heading())}{table}{paragraph(self._footer())}</div>"
        )

    def _cells(self) -> list[list[str]]:
        """The header and the rows as text, without the columns that are empty."""
        labels, columns = self._labels(), self._printed_columns()
        rows = zip(self._row_labels(), *columns.values(), strict=True)
        header = [*labels, *("" if name == "status" else name for name in columns)]
        body = [
            [*map(str, label), *map(_formatted, values)]
            for label, *values in compress(rows, ~self._is_zero())
        ]
        is_filled = [
            j < len(labels) or any(row[j] for row in body) for j in range(len(header))
        ]
        return [list(compress(row, is_filled)) for row in [header, *body]]

    def _footer(self) -> list[str]:
        if not (n_zeros := np.count_nonzero(self._is_zero())):
            return self.notes
        return [f"Rows that are exactly 0 are not printed: {n_zeros:,}.", *self.notes]


def by_class_and_term(classes: Array | None, terms: list[str], values: Array) -> Labels:
    """The labels of a table of terms, which has a level for classes only if needed."""
    if classes is None or values.ndim == 1:
        return {"term": terms}
    return {"class": classes.tolist(), "term": terms}


def limit_names(level: float) -> tuple[str, str]:
    tail = 50 * (1 - level)
    return f"{tail:.4g}%", f"{100 - tail:.4g}%"


def _formatted(value: str | float) -> str:
    if isinstance(value, str | np.integer):
        return str(value)
    return "" if np.isnan(value) else f"{value:.4g}"


def _one_line(text: str) -> str:
    """Control characters in a name would move the cursor; show them as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
