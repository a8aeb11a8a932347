"""Cross-validation on Dask: X stays on the workers, while y comes to the client."""

from functools import partial
from typing import Any

from dask.delayed import delayed
from sklearn.base import BaseEstimator

from .._data.arrays import Array, is_dask
from .._runtime.sklearn_private import safe_indexing
from .._validation.row_costs import is_by_row
from .._validation.sparse_format import well_formed
from .chunks import chunk_lengths, chunks_of, from_chunks, rows_by_chunk
from .order import aligned_chunks


def gathered(X: Any, **arguments: Any) -> tuple[int, dict[str, Any]]:
    """The number of rows of X, and the arguments of a fit loaded into memory.

    A splitter needs y and the groups in memory.
    """
    names = ("y", "sample_weight", "offset", "groups")
    per_row = {
        k: v for k, v in arguments.items() if is_dask(v) or k in names or is_by_row(v)
    }
    aligned_chunks(X, **per_row)  # This refuses rows that cannot be paired.
    # Each is computed separately, as in a fit, which is the order that was checked.
    values = {k: v.compute() for k, v in per_row.items() if is_dask(v)}
    return sum(chunk_lengths(X)), arguments | values


def take_rows(X: Any, rows: Array) -> Any:
    """Select rows lazily, without moving any to another chunk. `rows` is sorted."""
    chunks, parts = chunks_of(X), rows_by_chunk(rows, chunk_lengths(X))
    taken = [
        delayed(partial(_rows_of_chunk, own))(chunks[k]) for k, own in parts.items()
    ]
    return from_chunks(taken, X, list(map(len, parts.values())))


def _rows_of_chunk(rows: Array, chunk: Any) -> Any:
    return safe_indexing(well_formed(chunk), rows)


class Computed:
    """A fitted model whose predictions come back in memory, as a scorer needs."""

    def __init__(self, model: BaseEstimator):
        self.model = model

    def __getattr__(self, name: str) -> Any:
        if "model" not in vars(self):  # It is not yet set during unpickling.
            raise AttributeError(name)
        value = getattr(self.model, name)
        if not name.startswith(("predict", "decision_function")):
            return value

        def computed(*args: Any, **kwargs: Any) -> Any:
            result = value(*args, **kwargs)
            return result.compute() if is_dask(result) else result

        computed.__name__ = name
        return computed
