"""Dask collections as lists of chunks: counting, splitting and summing them."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from scipy import sparse

from .._data.arrays import Array, ArrayOrCSR, is_dask, is_pydata_sparse
from .._data.rows import (
    add,
)
from .._validation.sparse_format import well_formed


def chunks_of(values: Any) -> list[Delayed]:
    """One task for each run of whole rows."""
    if not _is_array(values):
        return list(values.to_delayed())
    grid = values.to_delayed()
    if is_pydata_sparse(values._meta):
        grid = np.frompyfunc(delayed(well_formed), 1, 1)(grid)
    if grid.ndim == 1 or grid.shape[1] == 1:
        return list(grid.ravel())
    return [delayed(_side_by_side)(*row) for row in grid]


def _is_array(values: Any) -> bool:
    return isinstance(values, da.Array)


def _side_by_side(*parts: ArrayOrCSR) -> ArrayOrCSR:
    if sparse.issparse(parts[0]):
        return sparse.hstack([well_formed(part) for part in parts], "csr")
    return np.hstack(parts)


def known_lengths(values: Any) -> list[int] | None:
    if _is_array(values) and not np.isnan(values.chunks[0]).any():
        return list(values.chunks[0])
    return None


def chunk_lengths(values: Any) -> list[int]:
    """Each chunk's number of rows, counted by the workers where it is unknown."""
    counts = (delayed(_n_rows)(chunk) for chunk in chunks_of(values))
    return known_lengths(values) or list(dask.compute(*counts))


def _n_rows(chunk: Any) -> int:
    return int(chunk.shape[0])


def split_like(values: Any, lengths: list[int], name: str) -> list[Any]:
    """`values`, from Dask or from memory, cut into chunks of the given lengths."""
    if values is None:
        return [None] * len(lengths)
    if isinstance(values, Real) and name.endswith(("weight", "offset")):
        return [delayed(np.full)(length, values) for length in lengths]
    own = chunk_lengths(values) if is_dask(values) else [len(values)]
    if sum(own) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths)} rows but {name} has {sum(own)}: inconsistent "
            "numbers of samples. Pass one value per row."
        )
    spans = list(pairwise(np.cumsum([0, *lengths])))
    if not is_dask(values):
        # Left to choose, NumPy would turn a NaN among words into the word "nan".
        values = np.asarray(
            values, object if isinstance(values, list | tuple) else None
        )
        return [delayed(values[start:stop], traverse=False) for start, stop in spans]
    chunks, edges = chunks_of(values), np.cumsum([0, *own])
    if own == lengths:
        return chunks

    def gather(start: int, stop: int) -> Delayed:
        used = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop))
        first = start - edges[used[0]] if len(used) else 0
        cut = partial(_joined, slice(first, first + stop - start))
        return delayed(cut)(*(chunks[k] for k in used))

    return [gather(*span) for span in spans]


def _joined(rows: slice, *parts: Any) -> Array:
    return np.concatenate([np.asarray(part) for part in parts] or [np.empty(0)])[rows]


def tree_sum(tasks: Sequence[Delayed]) -> Any:
    """Add on the workers, in a fixed order."""
    while len(tasks) > 1:
        tasks = [delayed(_add_all)(*tasks[k : k + 8]) for k in range(0, len(tasks), 8)]
    return tasks[0].compute()


def _add_all(*parts: Any) -> Any:
    return reduce(add, parts)
