"""Dask collections as lists of chunks: counting, splitting and summing them."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from numbers import Real
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import ArrayLike
from scipy import sparse

from .._data.arrays import Array, ArrayOrCSR, is_dask, is_pydata_sparse
from .._data.rows import Sum, add
from .._validation.labels import as_array
from .._validation.sparse_format import well_formed

_FAN_IN = 8  # Each task of a tree of sums adds this many results.


def chunks_of(values: Any) -> list[Delayed]:
    """The chunks of an array or a frame, as tasks that each give whole rows."""
    if not isinstance(values, da.Array):
        return list(values.to_delayed())
    grid = values.to_delayed()
    if is_pydata_sparse(values._meta):
        grid = np.frompyfunc(delayed(well_formed), 1, 1)(grid)
    if grid.ndim == 1 or grid.shape[1] == 1:
        return list(grid.ravel())
    return [delayed(_side_by_side)(*row) for row in grid]


def _side_by_side(*parts: ArrayOrCSR) -> ArrayOrCSR:
    return concatenate([well_formed(part) for part in parts], axis=1)


def concatenate(parts: Sequence[ArrayOrCSR], axis: Literal[0, 1]) -> ArrayOrCSR:
    """`np.concatenate`, but sparse parts give a CSR matrix."""
    if sparse.issparse(parts[0]):
        return (sparse.hstack if axis else sparse.vstack)(parts, "csr")
    return np.concatenate(parts, axis)


def known_lengths(values: Any) -> list[int] | None:
    """Each chunk's number of rows, or None if Dask would have to compute it."""
    if isinstance(values, da.Array) and not np.isnan(values.chunks[0]).any():
        return list(values.chunks[0])
    return None


def chunk_lengths(values: Any) -> list[int]:
    """Each chunk's number of rows, counted by the workers where it is unknown."""
    counts = (delayed(_n_rows)(chunk) for chunk in chunks_of(values))
    return known_lengths(values) or list(dask.compute(*counts))


def _n_rows(chunk: Any) -> int:
    return int(chunk.shape[0])


def from_chunks(
    chunks: Sequence[Delayed], like: Any, lengths: Sequence[int] | None = None
) -> Any:
    """A Dask frame or array of these chunks, with the columns and types of `like`.

    Without `lengths`, each chunk has as many rows as that of `like`.
    """
    if not isinstance(like, da.Array):
        import dask.dataframe as dd

        # With verify_meta=False a partition is a mere alias of its chunk, and
        # concurrent computations on a cluster can then fail with "lost dependencies".
        return dd.from_delayed(list(chunks), like._meta)
    parts = [
        da.from_delayed(chunk, (length, *like.shape[1:]), meta=like._meta)
        for chunk, length in zip(chunks, lengths or chunk_lengths(like), strict=True)
    ]
    return da.concatenate(parts)


def rows_by_chunk(rows: Array, lengths: Sequence[int]) -> dict[int, Array]:
    """For each chunk that holds some of the sorted `rows`, their places within it."""
    edges = np.cumsum([0, *lengths])
    parts = np.split(rows, np.searchsorted(rows, edges[1:-1]))
    return {k: part - edges[k] for k, part in enumerate(parts) if len(part)}


def split_like(values: Any, lengths: list[int], name: str) -> Sequence[Delayed | None]:
    """`values`, from Dask or from memory, cut into chunks of the given lengths.

    None stays None in every chunk, and a single weight or offset is repeated.
    """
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
        values = as_array(values)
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


def _joined(rows: slice, *parts: ArrayLike) -> Array:
    """A slice of the rows of consecutive chunks."""
    return np.concatenate([np.asarray(part) for part in parts] or [np.empty(0)])[rows]


def tree_sum(tasks: Sequence[Delayed]) -> Any:
    """The sum of the tasks' results, added on the workers in a fixed order."""
    while len(tasks) > 1:
        tasks = [
            delayed(_add_all)(*tasks[k : k + _FAN_IN])
            for k in range(0, len(tasks), _FAN_IN)
        ]
    return tasks[0].compute()


def _add_all(*parts: Sum) -> Sum:
    return reduce(add, parts)
