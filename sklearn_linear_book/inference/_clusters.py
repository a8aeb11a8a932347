"""The clusters that `groups` names: one way of grouping the rows, or two.

References
----------
* Cameron, A. C., Gelbach, J. B. and Miller, D. L. (2011). Robust inference with
  multiway clustering. Journal of Business & Economic Statistics 29, 238–249.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array, is_dask
from .._data.rows import Rows
from .._estimator.training_rows import with_clusters
from .._validation.labels import encode_groups, listed


@dataclass(frozen=True)
class Clusters:
    """A cell holds the rows that agree in every column of `groups`.

    `Block.cluster` is the index of a row's cell.
    """

    n_cells: int
    ways: list[Array]  # For each column of `groups`, the cluster of each cell.

    @property
    def signed_groupings(self) -> list[tuple[int, Array]]:
        """The groupings of the cells whose sandwiches are added (1) or subtracted (−1).

        Two ways count the pairs of rows in a cell twice, so the cells are subtracted.
        """
        added = [(1, way) for way in self.ways]
        return added if len(added) == 1 else [*added, (-1, np.arange(self.n_cells))]


def groups_of(X: Any, groups: Any) -> Any:
    """`groups`, with any names replaced by those columns of X."""
    parts = groups if isinstance(groups, list | tuple) else [groups]
    if not 0 < len(parts) <= 2:
        return groups
    if all(isinstance(part, str) for part in parts):
        if not set(parts) <= set(getattr(X, "columns", ())):
            raise ValueError(
                f"groups names {listed(parts)}, but X has no such columns. Name those "
                "of a frame X, or pass each row's cluster as an array."
            )
        return [X[name] for name in parts] if len(parts) == 2 else X[parts[0]]
    if any(_is_reordered(part, X) for part in parts):
        raise ValueError(
            "groups has the index labels of X in another order, but rows are paired by "
            "position. Pass groups.loc[X.index] to pair them by label, or "
            "groups.to_numpy() to keep their order."
        )
    return groups


def _is_reordered(values: Any, X: Any) -> bool:
    """Whether both are pandas objects, with the same labels in different orders."""
    if not all(hasattr(each, "iloc") and not is_dask(each) for each in (values, X)):
        return False
    own, other = values.index, X.index
    if len(own) != len(other) or own.nlevels != other.nlevels or own.equals(other):
        return False
    return bool(own.isin(other).all() and other.isin(own).all())


def clustered(rows: Rows, X: Any, groups: Any) -> tuple[Rows, Clusters | None]:
    """The rows of X, each with the index of its cell."""
    if groups is None:
        return rows, None
    if len(columns := _columns(groups)) == 1:
        rows, n_cells = with_clusters(rows, X, columns[0])
        return rows, Clusters(n_cells, [np.arange(n_cells)])
    # This refuses a column of another length, or on Dask one that cannot be paired
    # with the rows of X.
    for column in columns:
        with_clusters(rows, X, column)
    first, second = (
        encode_groups(column.compute() if is_dask(column) else column)[1]
        for column in columns
    )
    n_second = second.max() + 1
    pairs, cells = np.unique(first * n_second + second, return_inverse=True)
    rows, n_cells = with_clusters(rows, X, cells)
    return rows, Clusters(n_cells, list(np.divmod(pairs, n_second)))


def _columns(groups: Any) -> list[Any]:
    """The one or two columns of `groups`."""
    if isinstance(groups, list | tuple):
        if _holds_columns(groups):
            _require_at_most_two(len(groups))
            return list(groups)
        if len(groups) and np.ndim(groups[0]):
            groups = np.array(groups, dtype=object)
    elif hasattr(groups, "nlevels"):  # A pandas index has a column for each level.
        groups = groups.to_frame(index=False)
    elif isinstance(groups, np.ndarray) and (fields := groups.dtype.names):
        _require_at_most_two(len(fields))
        return [groups[field] for field in fields]
    is_table = getattr(groups, "ndim", 2 * hasattr(groups, "columns")) == 2
    if not is_table or groups.shape[1] < 2:
        return [groups]
    _require_at_most_two(groups.shape[1])
    table = getattr(groups, "iloc", groups)
    return [table[:, 0], table[:, 1]]


def _holds_columns(items: Sequence[Any]) -> bool:
    """A list may hold the columns or the rows, and a table is longer than wide."""
    if not items or np.ndim(items[0]) != 1:
        return False
    return len(items) == 2 or is_dask(items[0]) or len(items) < len(items[0])


def _require_at_most_two(n_columns: int) -> None:
    if n_columns > 2:
        raise ValueError(
            f"groups has {n_columns} columns, but errors can be clustered in one way "
            "or in two. Leave out a column whose clusters lie within those of another."
        )
