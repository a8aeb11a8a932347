"""The factors of a Dask frame, whose categories must be known."""

from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed

from .._data.arrays import Array
from .._validation.factors import (
    Factors,
    factor_positions,
    levels_of,
    may_have_factors,
    refuse_identifiers,
)
from .._validation.table_columns import TableColumns
from .chunks import chunks_of


def find_factors(estimator: Any, X: Any) -> Factors:
    """One pass finds the levels that have rows."""
    chosen = estimator._categorical_features()
    if not may_have_factors(X._meta, chosen):
        return {}
    if not hasattr(X, "columns"):
        raise TypeError(
            "A Dask array has no factors. Pass a Dask frame whose factors are known "
            "categories, as from X.categorize()."
        )
    columns = TableColumns(X._meta)
    positions = factor_positions(columns.names, columns.kinds, chosen)
    declared = {j: _known_categories(X, columns.names[j]) for j in positions}
    count = delayed(partial(_count_levels, declared), traverse=False)
    by_chunk, factors = dask.compute(*map(count, chunks_of(X))), {}
    for place, j in enumerate(positions):
        counts, name = np.sum([each[place] for each in by_chunk], 0), columns.names[j]
        refuse_identifiers(name, len(np.flatnonzero(counts)), counts.sum())
        values = [*declared[j], None]
        factors[j] = levels_of([values[k] for k in np.flatnonzero(counts)], True, name)
    return factors


def _known_categories(X: Any, name: Any) -> list[Any]:
    if not (hasattr(X[name].dtype, "categories") and X[name].cat.known):
        raise ValueError(
            f"Dask does not know the levels of the column {name!r}. Call "
            f"X = X.categorize(columns=[{name!r}]) first."
        )
    return X[name].cat.categories.tolist()


def _count_levels(declared: dict[int, list[Any]], chunk: Any) -> list[Array]:
    """For each factor, the number of rows of each category, and then of gaps."""
    counts = []
    for j, categories in declared.items():
        column = chunk.iloc[:, j].astype("category")
        if unknown := set(column.dropna().unique()) - set(categories):
            raise ValueError(
                f"The column {chunk.columns[j]!r} holds {unknown.pop()!r}, which is "
                "not among the categories that Dask knows. Call X.categorize() first."
            )
        codes, size = column.cat.set_categories(categories).array.codes, len(categories)
        counts.append(np.bincount(codes.astype(np.intp) % (size + 1), None, size + 1))
    return counts
