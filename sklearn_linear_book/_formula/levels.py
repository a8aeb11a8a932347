"""A factor in a formula: its levels, and the columns that stand for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._validation.factors import (
    FactorReader,
    level_names,
    levels_of,
    refuse_identifiers,
)
from .._validation.labels import listed
from .._validation.table_columns import TableColumns
from .library import formulaic


@dataclass(frozen=True)
class Factor:
    name: str
    values: list[Any]  # Those that occur, with None for a gap.
    indices: Array  # Each row's index among them.
    is_declared: bool = False  # Whether their order was declared.

    @classmethod
    def of_column(cls, name: str, columns: TableColumns, j: int) -> "Factor":
        values, indices, is_declared = columns.levels(j)
        is_seen = np.zeros(len(values), bool)
        is_seen[indices] = True
        seen = [values[k] for k in np.flatnonzero(is_seen)]
        return cls(name, seen, (is_seen.cumsum() - 1)[indices], is_declared)

    @classmethod
    def of_numbers(cls, name: str, numbers: Array) -> "Factor":
        values, indices = np.unique(numbers, return_inverse=True)
        return cls(name, values.tolist(), indices)

    def levels(self) -> list[Any]:
        """The levels in their declared order, or else sorted. A gap comes last."""
        refuse_identifiers(self.name, len(self.values), len(self.indices))
        levels, _ = levels_of(self.values, self.is_declared, self.name)
        if not self.is_declared:
            return levels
        return [levels[k] for k in dict.fromkeys(self._places(levels))]

    def codes(self, levels: list[Any]) -> Array:
        """Each row's index among the levels, or −1, with a warning, if it is unseen."""
        return self._places(levels)[self.indices]

    def _places(self, levels: list[Any]) -> Array:
        # The estimators' own reader matches the values, so both follow the same rules.
        columns = TableColumns(np.fromiter(self.values, object)[:, None])
        columns.names = [self.name]
        return FactorReader(columns, [0]).table({0: (levels, 0)}).codes[:, 0] - 1


def learned_coding(factor: Factor, options: dict[str, Any]) -> dict[str, Any]:
    """The levels, with a reference level or else a matrix of contrasts."""
    levels = seen = factor.levels()
    if (given := options.get("levels")) is not None:
        if not isinstance(given, list) or len(set(map(repr, given))) < len(given):
            raise ValueError(
                f"The levels of {factor.name!r} must be a list, each once."
            )
        levels = given + [None] * (None in seen and None not in given)
        if others := [level for level in seen if level not in levels]:
            raise ValueError(
                f"{factor.name!r} has the values {listed(others)}, which are not among "
                f"its levels {listed(given)} in the formula. Add them."
            )
    if (name := options.get("contrasts", "Treatment")) != "Treatment" and levels[1:]:
        contrasts = formulaic(".transforms").TRANSFORMS[name]()
        matrix = contrasts.get_coding_matrix(list(range(len(levels))))
        texts = level_names(levels)
        labels = {
            "Sum": [f"[S.{text}]" for text in texts[:-1]],
            "Helmert": [f"[H.{text}]" for text in texts[1:]],
            "Diff": [f"[D.{text}]" for text in texts[:-1]],
            "Poly": [".Linear", ".Quadratic", ".Cubic"]
            + [f"^{k}" for k in range(4, len(levels))],
        }[name][: len(levels) - 1]
        rows = np.asarray(matrix, float).tolist()
        return {"levels": levels, "contrasts": rows, "labels": labels}
    if (reference := options.get("reference", levels[0])) not in levels:
        raise ValueError(
            f"The reference {reference!r} is not among the levels {listed(levels)} of "
            f"{factor.name!r}. Name one of them."
        )
    return {"levels": levels, "reference": levels[levels.index(reference)]}


def own_levels(coding: dict[str, Any], is_full: bool) -> list[int] | None:
    """The levels that have a column each, or None if contrasts take their place."""
    levels = coding["levels"]
    if not is_full and "contrasts" in coding:
        return None
    return [k for k, v in enumerate(levels) if is_full or v != coding["reference"]]


def coded(coding: dict[str, Any], codes: Array, is_full: bool) -> Array:
    """The factor's columns. They are zero in the row of an unseen level."""
    if (own := own_levels(coding, is_full)) is not None:
        return codes[:, None] == np.array(own, np.intp)
    return np.pad(coding["contrasts"], ((0, 1), (0, 0)))[codes]


def suffixes(coding: dict[str, Any], is_full: bool) -> list[str]:
    """What the name of each of those columns ends with."""
    if (own := own_levels(coding, is_full)) is None:
        return coding["labels"]
    texts = level_names(coding["levels"])
    return [f"[{'' if is_full else 'T.'}{texts[k]}]" for k in own]
