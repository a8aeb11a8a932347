"""Refusing input whose order of rows changes from one computation to the next.

X and y are computed separately and paired by position, so each must come out in the
same order every time.
"""

from itertools import accumulate
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from .._data.arrays import Array, dense, is_dask
from .._data.rows import spread_indices
from .._validation.inputs import as_csr
from .._validation.sparse_format import well_formed
from .chunks import chunk_lengths, chunks_of, split_like
from .pairing import is_dask_frame, is_marked_as_paired, require_same_order, task_names

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from dask.dataframe.dask_expr._expr import Expr

_PERSIST = "Call df = df.persist() before selecting X and y from it"
# These are prefixes of the names of tasks. The first makes the store of a shuffle on
# disk, and the others move rows by the hash of a key.
_ON_DISK = ("zpartd",)
_BY_HASH = ("taskshuffle", "simpleshuffle", "p2pshuffle", "hashjoin", "broadcastjoin")


def aligned_chunks(X: Any, **per_row: Any) -> dict[int, tuple[Delayed, ...]]:
    """Each chunk of X that has rows, with the matching chunks of the other values.

    The key is the number of the chunk's first row. The tuple holds X, and then the
    values of `per_row` in their order.
    """
    lengths = chunk_lengths(X)
    if not sum(lengths):
        raise ValueError("X has no rows. Check the filters that made it.")
    others = [split_like(values, lengths, name) for name, values in per_row.items()]
    chunks = zip(chunks_of(X), *others, strict=True)
    require_fixed_order(X, lengths, per_row)
    starts = accumulate(lengths, initial=0)
    return {
        start: chunk
        for chunk, length, start in zip(chunks, lengths, starts, strict=False)
        if length
    }


def require_fixed_order(X: Any, lengths: list[int], per_row: dict[str, Any]) -> None:
    """Refuse X and `per_row` unless their rows can be paired by position."""
    if not any(lengths) or is_marked_as_paired(X):
        return
    for name, values in {"X": X, **per_row}.items():
        if is_dask(values) and _has_unstable_shuffle(values, X, lengths):
            _require_sorted_after_shuffle(values, name)
    first = chunks_of(X)[np.flatnonzero(lengths)[0]]
    once, again = (delayed(_fingerprint)(first).compute() for _ in range(2))
    if not np.allclose(once, again, 1e-5, 1e-10, equal_nan=True):
        raise ValueError(
            "X changes each time that it is computed, so its rows cannot be paired "
            f"with y. {_PERSIST}, or give the random step a seed."
        )
    require_same_order(X, per_row)


def _has_unstable_shuffle(values: Any, X: Any, lengths: list[int]) -> bool:
    """Whether a shuffle may give the values an order that does not match X's.

    A shuffle on disk has no fixed order. The order of any other shuffle depends on the
    number of partitions, which Dask's optimiser chooses by the columns that are read.
    """
    tasks = task_names(values)
    if any(task.startswith(_ON_DISK) for task in tasks):
        return True
    is_hashed = values is not X and any(task.startswith(_BY_HASH) for task in tasks)
    return is_hashed and chunk_lengths(values) != lengths


def _require_sorted_after_shuffle(values: Any, name: str) -> None:
    """Refuse shuffled values, unless a sort without ties has fixed their order again.

    An array is always refused, since the keys of its sort cannot be inspected.
    """
    if is_dask_frame(values) and (
        _is_sorted_by_columns(values) or _is_sorted_by_index(values)
    ):
        return
    raise ValueError(
        f"{name} comes from a merge, a shuffle or a sort that may have ties, after "
        "which Dask's order of rows changes from one computation to the next. "
        f"{_PERSIST}."
    )


def _is_sorted_by_columns(frame: "dd.DataFrame | dd.Series") -> bool:
    """Whether the last step that moved rows was a sort by keys without ties."""
    from dask.dataframe import DataFrame

    steps = _last_steps_across_partitions(frame.expr)
    if len(steps) != 1 or type(sort := steps.popitem()[1]).__name__ != "SortValues":
        return False
    keys = chunks_of(DataFrame(sort)[sort.by])  # Equal keys share a partition.
    return not any(dask.compute(*(part.duplicated().any() for part in keys)))


def _last_steps_across_partitions(step: "Expr") -> dict[str, "Expr"]:
    """The last steps that may move rows between partitions, keyed by their names."""
    found, seen, pending = {}, set(), [step]
    while pending:
        step = pending.pop()
        if step._name in seen or step.ndim == 0:  # A scalar has no order.
            continue
        seen.add(step._name)
        if any(kind.__name__ == "Blockwise" for kind in type(step).__mro__):
            pending += step.dependencies()
        else:
            found[step._name] = step
    return found


def _is_sorted_by_index(frame: "dd.DataFrame | dd.Series") -> bool:
    steps = {type(step).__name__ for step in frame.expr.walk()}
    if not (frame.known_divisions or "SetIndex" in steps):
        return False
    return all(dask.compute(*map(delayed(_is_sorted), chunks_of(frame))))


def _is_sorted(chunk: "pd.DataFrame | pd.Series") -> bool:
    return bool(chunk.index.is_unique and chunk.index.is_monotonic_increasing)


def _fingerprint(chunk: Any) -> Array:
    """A few sums of the numeric columns, which depend on the order of rows."""
    rows = spread_indices(chunk.shape[0], 16)
    if hasattr(chunk, "iloc"):
        frame = chunk.to_frame() if chunk.ndim == 1 else chunk
        frame = frame.iloc[rows].select_dtypes(["number", "bool"], exclude="timedelta")
        values = frame.to_numpy(float, na_value=np.nan)
    else:
        chunk = well_formed(chunk)
        is_numeric = chunk.dtype.kind in "biuf"
        values = dense(as_csr(chunk)[rows]) if is_numeric else np.zeros(len(rows))
    return np.arange(1.0, len(rows) + 1) @ values
