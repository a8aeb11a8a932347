"""From `param_grid` to candidates, with the penalties that are left to the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from .._data.arrays import Array
from .._estimator.sharing import Grid, sharing_of
from .choice import extension
from .folds import Data
from .plan import Parameters, with_parameters
from .preprocessing import fit_preprocessing, last_step


@dataclass
class AutomaticGrid:
    """A penalty's values from the data, for one combination of the other parameters."""

    others: Parameters
    first: Grid
    tried: dict[int, float]  # Each value, by its candidate's place in the search.

    def candidates(self, values: Array, n_before: int) -> list[Parameters]:
        self.tried.update(enumerate(values.tolist(), n_before))
        return [self.others | {self.first.name: value} for value in values.tolist()]


def has_automatic(param_grid: Any) -> bool:
    return param_grid is None or any(map(_automatic_names, _parts(param_grid)))


def without_automatic(param_grid: Any) -> Any:
    """The grid of the other parameters."""
    if not has_automatic(param_grid):
        return param_grid
    return [_others(part) for part in _parts(param_grid)]


def expand(
    estimator: Any, param_grid: Any, data: Data
) -> tuple[list[Parameters], list[AutomaticGrid]]:
    """The first candidates, and the grids among them that may grow."""
    if not has_automatic(param_grid):
        return list(ParameterGrid(param_grid)), []
    candidates: list[Parameters] = []
    automatic = []
    for part in _parts({} if param_grid is None else param_grid):
        names = _automatic_names(part)
        if param_grid is not None and not names:
            candidates += ParameterGrid([part])
            continue
        for others in ParameterGrid(_others(part)):
            # A model that takes both C and alpha gives a grid of the one that is set.
            model = with_parameters(estimator, others | dict.fromkeys(names, 1.0))
            first = _from_data(model, data)
            if names not in ([], [first.name]):
                raise ValueError(
                    f'param_grid has "auto" for {" and ".join(names)}, but the grid '
                    f"from the data is of {first.name}. Use that name alone, or give "
                    "lists of values."
                )
            automatic.append(grid := AutomaticGrid(others, first, {}))
            candidates += grid.candidates(first.values, len(candidates))
    return candidates, automatic


def extended(automatic: list[AutomaticGrid], means: Array) -> list[Parameters]:
    """More candidates, beyond each end at which the score is still rising."""
    candidates: list[Parameters] = []
    for grid in automatic:
        values, own = np.array(list(grid.tried.values())), means[list(grid.tried)]
        if (beyond := extension(grid.first, values, own)) is not None:
            candidates += grid.candidates(beyond.values, len(means) + len(candidates))
    return candidates


def _from_data(model: Any, data: Data) -> Grid:
    prefix, last = last_step(model)
    if (grid_from := sharing_of(last).grid) is None:
        raise ValueError(
            f"PathSearchCV knows no penalty of this {type(last).__name__} to "
            "search. Pass param_grid, with lists of values."
        )
    last._validate_params()
    _, data = fit_preprocessing(model, data.copy() if prefix else data)
    return grid_from(data.X, data.y, **data.metadata).inside(prefix)


def _parts(param_grid: Any) -> list[Any]:
    return [param_grid] if isinstance(param_grid, dict) else param_grid


def _others(part: Any) -> Any:
    names = _automatic_names(part)
    return {k: v for k, v in part.items() if k not in names} if names else part


def _automatic_names(part: Any) -> list[str]:
    """The penalties set to "auto". `ParameterGrid` refuses a part that is no dict."""
    return [
        name
        for name, values in (part.items() if isinstance(part, dict) else ())
        if isinstance(values, str)
        and values == "auto"
        and name.rpartition("__")[2] in ("C", "alpha")
    ]
