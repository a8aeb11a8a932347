"""Sorting candidates by the work that they share.

The candidates of a branch have the same preprocessing. Within a branch, those of a
group also share the work of fitting their last steps.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import clone

from .._estimator.sharing import Sharing, penalty_strength, sharing_of
from .preprocessing import last_step

Parameters: TypeAlias = dict[str, Any]  # One candidate's entry in the grid.


@dataclass(frozen=True)
class Candidate:
    index: int  # Its place in the grid.
    model: Any  # An unfitted copy of the estimator, with the candidate's parameters.
    last: Any  # The model's last step, or the model itself if it is no Pipeline.


@dataclass(frozen=True)
class Group:
    """Candidates whose last steps are fitted together, the strongest penalty first."""

    candidates: list[Candidate]

    @property
    def models(self) -> list[Any]:
        return [candidate.last for candidate in self.candidates]

    def sharing(self) -> Sharing:
        return sharing_of(self.candidates[0].last)


def plan(estimator: Any, grid: Sequence[Parameters]) -> list[list[Group]]:
    """The groups of each branch. Without preprocessing, each group is a branch."""
    branches: dict[Hashable, dict[Hashable, Group]] = defaultdict(dict)
    for index in sorted(range(len(grid)), key=lambda k: _weakness(grid[k])):
        parameters = grid[index]
        model = with_parameters(estimator, parameters)
        prefix, last = last_step(model)
        shared = sharing_of(last).parameters
        own = _key(parameters, {prefix + name for name in shared})
        group = own if shared else index
        behind = {name for name in parameters if f"{name}__".startswith(prefix)}
        if get_config()["enable_metadata_routing"]:
            # The Pipeline routes by its last step's requests, so a candidate that
            # brings a model of its own needs a branch of its own.
            behind = {name for name in behind if not hasattr(parameters[name], "fit")}
        groups = branches[(prefix, _key(parameters, behind)) if prefix else group]
        candidates = groups.setdefault(group, Group([])).candidates
        candidates.append(Candidate(index, model, last))
    return [list(groups.values()) for groups in branches.values()]


def with_parameters(estimator: Any, parameters: Parameters) -> Any:
    """An unfitted candidate, which shares no object with the estimator or the grid."""
    return clone(estimator).set_params(**clone(parameters, safe=False))


def _weakness(parameters: Parameters) -> list[float]:
    """A key that sorts candidates from the strongest penalty to the weakest.

    An inner estimator's penalty counts first, since its fits are the dear ones.
    """
    names = sorted(parameters, key=lambda name: (-name.count("__"), name))
    strengths = (penalty_strength(name, parameters[name]) for name in names)
    return [-strength for strength in strengths if not np.isnan(strength)]


def _key(parameters: Parameters, but: Collection[str]) -> Hashable:
    """A key that is equal for candidates that differ only in the names in `but`.

    `ParameterGrid` repeats the same objects, so arrays and models go by identity.
    """
    return frozenset(
        (name, type(value), value if isinstance(value, str | Number) else id(value))
        for name, value in parameters.items()
        if name not in but
    )
