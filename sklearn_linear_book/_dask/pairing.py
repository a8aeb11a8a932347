"""Rows are paired by position, so Dask must not have moved those of only one side.

`from_pandas` sorts by the index unasked, and sorts, shuffles and merges move rows too.
Where one of these may have happened, the indices must show that the rows still match.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.utils import key_split

from .._data.arrays import is_dask
from .chunks import chunk_lengths, chunks_of, from_chunks

if TYPE_CHECKING:
    import pandas as pd
    from dask.dataframe.dask_expr._expr import Expr

# The name of a task that shuffles rows contains one of these.
_SHUFFLES = ("shuffle", "hashjoin", "broadcastjoin")
_SORTS = {"SortValues", "SetIndex"}  # These steps of a frame's expression sort it.


def require_same_order(X: Any, per_row: dict[str, Any]) -> None:
    """Refuse values whose rows Dask may have put in another order than those of X."""
    is_X_moved, X_index = _may_be_reordered(X), None
    for name, values in per_row.items():
        if values is None or np.isscalar(values):
            continue
        is_moved = _may_be_reordered(values)
        is_suspect = is_X_moved or is_moved or _is_unsorted_beside_lost_index(values, X)
        if not (is_suspect or _is_persisted(X) or _is_persisted(values)):
            continue
        X_index, index = X_index or _index_of(X), _index_of(values)
        if not is_suspect:
            # A persisted frame has forgotten its steps, so only its index can tell.
            is_paired = not (
                (_is_persisted(X) and _is_permuted(X_index, index))
                or (_is_persisted(values) and _is_permuted(index, X_index))
            )
        elif X_index is None or index is None:
            # Two selections from Dask frames will have had the same steps.
            is_paired = _comes_from_frame(X) and _comes_from_frame(values)
        elif is_X_moved and is_moved:
            is_paired = X_index.labels != index.labels or X_index.order == index.order
        else:
            # A default index says nothing about where its rows came from.
            is_default = index.is_default if is_X_moved else X_index.is_default
            is_paired = X_index.order == index.order and not is_default
        if not is_paired:
            raise ValueError(
                f"The rows of X and {name} may be in different orders: from_pandas "
                "sorts a frame by its index, and a sort, shuffle or merge moves rows "
                f"too. Select X and {name} from one Dask frame. Or keep from_pandas "
                "from sorting, by reset_index(drop=True) before it or, where X stays "
                "a frame, by sort=False."
            )


def as_paired(X: Any) -> Any:
    """X with a mark that its order was checked, which selections of its rows inherit.

    After that check a search loads y into memory, where its order can no longer be
    traced. A second check would therefore refuse every fold.
    """
    if not _may_be_reordered(X):
        return X
    chunks = [delayed(_checked_order)(chunk) for chunk in chunks_of(X)]
    return from_chunks(chunks, X)


def _checked_order(chunk: Any) -> Any:
    """Do nothing. The name of this task in a graph is the mark of `as_paired`."""
    return chunk


def is_marked_as_paired(X: Any) -> bool:
    return any("checked_order" in task for task in task_names(X))


def task_names(values: Any) -> set[str]:
    """The names, without their hashes, of all tasks that compute the values."""
    return {key_split(key) for key in delayed(list)(chunks_of(values)).dask}


def is_dask_frame(values: object) -> bool:
    return hasattr(values, "known_divisions")


def _is_persisted(values: Any) -> bool:
    steps = values.expr.walk() if is_dask_frame(values) else ()
    return any(type(step).__name__ == "FromGraph" for step in steps)


def _comes_from_frame(values: Any) -> bool:
    """Whether the values are a Dask frame, or a Dask array that was made from one."""
    if not is_dask(values):
        return False
    return is_dask_frame(values) or any("values" in task for task in task_names(values))


def _is_shuffled(values: Any) -> bool:
    return any(part in task for task in task_names(values) for part in _SHUFFLES)


def _may_be_reordered(values: Any) -> bool:
    """Whether Dask may have moved the rows.

    An array no longer shows whether `from_pandas` sorted its frame. It may have, if the
    frame's index is sorted and is not the default one.
    """
    if not is_dask(values):
        return False
    if _is_shuffled(values):
        return True
    if is_dask_frame(values):
        return any(map(_may_sort, values.expr.walk()))
    indices = _source_indices(values)
    return bool(indices) and all(
        index.is_monotonic_increasing and not _is_default(index) for index in indices
    )


def _may_sort(step: "Expr") -> bool:
    kind = type(step).__name__
    if kind == "FromPandas":
        return step.sort and not step.operand("frame").index.is_monotonic_increasing
    if kind == "FromGraph":  # A persisted frame has forgotten how it came to be sorted.
        return step.known_divisions and not _is_default(step._meta.index)
    if kind == "Sample":  # A sample of all rows shuffles each partition.
        return step.operand("frac") == 1
    return kind in _SORTS


def _is_unsorted_beside_lost_index(values: Any, X: Any) -> bool:
    """Whether pandas values have an unsorted index, while X is an array from a frame.

    That frame may have been sorted, and X has no index left to show it.
    """
    if is_dask(values) or not hasattr(values, "sort_index") or is_dask_frame(X):
        return False
    return not values.index.is_monotonic_increasing and _comes_from_frame(X)


def _is_default(index: "pd.Index") -> bool:
    return type(index).__name__ == "RangeIndex"


def _source_indices(array: da.Array) -> list["pd.Index"]:
    """The index of each partition of the pandas frame behind an array, if any."""
    graph = array.__dask_graph__()
    keys = sorted(key for key in graph if key_split(key) == "frompandas")
    parts: list[Any] = [getattr(graph[key], "value", graph[key]) for key in keys]
    return [part.index for part in parts if hasattr(part, "sort_index")]


@dataclass(frozen=True)
class _IndexHash:
    """Sums of the hashes of an index's labels, so that it can stay on the workers."""

    length: int
    labels: int  # The plain sum is the same in any order.
    order: int  # In this one each hash is multiplied by its position.
    is_default: bool

    def __add__(self, later: "_IndexHash") -> "_IndexHash":
        return _IndexHash(
            self.length + later.length,
            (self.labels + later.labels) % 2**64,
            (self.order + later.order + self.length * later.labels) % 2**64,
            self.is_default and later.is_default,
        )


def _is_permuted(index: _IndexHash | None, other: _IndexHash | None) -> bool:
    """Whether `index` has the other's labels in another order.

    A default index does not count, since its rows may have been renumbered.
    """
    if index is None or other is None or index.is_default:
        return False
    return index.labels == other.labels and index.order != other.order


def _hash_index(index: "pd.Index") -> _IndexHash:
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(index).to_numpy()
    order = hashes @ np.arange(len(hashes), dtype=np.uint64)
    return _IndexHash(len(hashes), int(hashes.sum()), int(order), _is_default(index))


def _index_of(values: Any) -> _IndexHash | None:
    """The hash of the values' index, or None if they have none or have lost it."""
    if not is_dask(values):
        return _hash_index(values.index) if hasattr(values, "sort_index") else None
    if is_dask_frame(values):
        hashed = (delayed(_hash_index)(chunk.index) for chunk in chunks_of(values))
        parts = dask.compute(*hashed)
    else:
        parts = [_hash_index(index) for index in _source_indices(values)]
        n_rows = sum(part.length for part in parts)
        if not parts or _is_shuffled(values) or n_rows != sum(chunk_lengths(values)):
            return None
    return sum(parts[1:], parts[0])
