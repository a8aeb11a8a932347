"""X and y are computed apart and paired by position, so their order must be fixed."""

from itertools import accumulate
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed

from .._data.arrays import Array, dense, is_dask
from .._data.rows import spread_indices
from .._validation.inputs import as_csr
from .._validation.sparse_format import well_formed
from .chunks import chunk_lengths, chunks_of, split_like
from .pairing import is_dask_frame, is_marked_as_paired, require_same_order, task_names

_PERSIST = "Call df = df.persist() before selecting X and y from it"
_ON_DISK = ("zpartd",)  # the task that makes a disk shuffle's store
_BY_HASH = ("taskshuffle", "simpleshuffle", "p2pshuffle", "hashjoin", "broadcastjoin")


def aligned_chunks(X: Any, **per_row: Any) -> dict[int, tuple[Any, ...]]:
    """By its first row, each chunk of X that has rows, with what comes with them."""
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
    if not any(lengths) or is_marked_as_paired(X):
        return
    for name, values in {"X": X, **per_row}.items():
        if is_dask(values) and _is_shuffled_apart(values, X, lengths):
            _require_sorted_since(values, name)
    first = chunks_of(X)[np.flatnonzero(lengths)[0]]
    once, again = (delayed(_fingerprint)(first).compute() for _ in range(2))
    if not np.allclose(once, again, 1e-5, 1e-10, equal_nan=True):
        raise ValueError(
            "X changes each time that it is computed, so its rows cannot be paired "
            f"with y. {_PERSIST}, or give the random step a seed."
        )
    require_same_order(X, per_row)


def _is_shuffled_apart(values: Any, X: Any, lengths: list[int]) -> bool:
    """A shuffle on disk has no fixed order. That of any other depends on the number
    of partitions, which Dask's optimiser sets by the columns that are read."""
    tasks = task_names(values)
    if any(task.startswith(_ON_DISK) for task in tasks):
        return True
    is_hashed = values is not X and any(task.startswith(_BY_HASH) for task in tasks)
    return is_hashed and chunk_lengths(values) != lengths


def _require_sorted_since(values: Any, name: str) -> None:
    """A sort by keys without ties fixes the order again. An array hides its keys."""
    if is_dask_frame(values) and (
        _is_sorted_by_columns(values) or _is_sorted_by_index(values)
    ):
        return
    raise ValueError(
        f"{name} comes from a merge, a shuffle or a sort that may have ties, after "
        "which Dask's order of rows changes from one computation to the next. "
        f"{_PERSIST}."
    )


def _is_sorted_by_columns(frame: Any) -> bool:
    from dask.dataframe import DataFrame

    steps = _last_steps_across_partitions(frame.expr)
    if len(steps) != 1 or type(sort := steps.popitem()[1]).__name__ != "SortValues":
        return False
    keys = chunks_of(DataFrame(sort)[sort.by])  # Equal keys share a partition.
    return not any(dask.compute(*(part.duplicated().any() for part in keys)))


def _last_steps_across_partitions(step: Any) -> dict[str, Any]:
    """By name, the steps after which no row of a frame leaves its partition."""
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


def _is_sorted_by_index(frame: Any) -> bool:
    steps = {type(step).__name__ for step in frame.expr.walk()}
    if not (frame.known_divisions or "SetIndex" in steps):
        return False
    return all(dask.compute(*map(delayed(_is_sorted), chunks_of(frame))))


def _is_sorted(chunk: Any) -> bool:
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
