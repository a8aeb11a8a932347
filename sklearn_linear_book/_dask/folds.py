"""Cross-validation on Dask: X stays on the workers, while y comes to the client."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from .._data.arrays import Array, is_dask
from .._runtime.sklearn_private import safe_indexing
from .._validation.sparse_format import well_formed
from .chunks import chunk_lengths, chunks_of
from .order import aligned_chunks


def gathered(X: Any, **arguments: Any) -> tuple[int, dict[str, Any]]:
    """The number of rows, and the arguments in memory, as splitters need them."""
    names = ("y", "sample_weight", "offset", "groups")
    per_row = {k: v for k, v in arguments.items() if is_dask(v) or k in names}
    aligned_chunks(X, **per_row)  # refuses rows that cannot be paired
    # Each by itself, as the fits will compute them.
    values = {k: v.compute() for k, v in per_row.items() if is_dask(v)}
    return sum(chunk_lengths(X)), arguments | values


def take_rows(X: Any, rows: Array) -> Any:
    """Lazily, and with no row leaving its chunk. `rows` must be sorted."""
    edges = np.cumsum([0, *chunk_lengths(X)])
    parts = np.split(rows, np.searchsorted(rows, edges[1:-1]))
    taken = [
        (delayed(partial(_rows_of_chunk, part - start))(chunk), len(part))
        for chunk, part, start in zip(chunks_of(X), parts, edges[:-1], strict=True)
        if len(part)
    ]
    if hasattr(X, "columns"):
        import dask.dataframe as dd

        return dd.from_delayed([part for part, _ in taken], X._meta)
    return da.concatenate(
        [da.from_delayed(part, (n, *X.shape[1:]), meta=X._meta) for part, n in taken]
    )


def _rows_of_chunk(rows: Array, chunk: Any) -> Any:
    return safe_indexing(well_formed(chunk), rows)


class Computed:
    """A fitted model, but one whose predictions come back, as a scorer needs them."""

    def __init__(self, model: Any):
        self.model = model

    def __getattr__(self, name: str) -> Any:
        if "model" not in vars(self):  # while it is unpickled
            raise AttributeError(name)
        value = getattr(self.model, name)
        if not name.startswith(("predict", "decision_function")):
            return value

        def computed(*args: Any, **kwargs: Any) -> Any:
            result = value(*args, **kwargs)
            return result.compute() if is_dask(result) else result

        computed.__name__ = name
        return computed
