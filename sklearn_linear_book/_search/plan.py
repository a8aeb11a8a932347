"""Sorting candidates into those that share a Pipeline's front, and then a fit."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone

from .._estimator.sharing import Sharing, penalty_strength, sharing_of
from .front import last_step


@dataclass(frozen=True)
class Candidate:
    index: int  # in the grid
    model: Any  # unfitted, with the candidate's parameters
    last: Any  # its last step, or itself


@dataclass(frozen=True)
class Group:
    """Candidates whose last steps are fitted together, the strongest penalty first."""

    candidates: list[Candidate]

    @property
    def models(self) -> list[Any]:
        return [candidate.last for candidate in self.candidates]

    def sharing(self) -> Sharing:
        return sharing_of(self.candidates[0].last)


def plan(estimator: Any, grid: Sequence[dict[str, Any]]) -> list[list[Group]]:
    """The groups behind each front. A model without a front makes a list of its own."""
    fronts: dict[Hashable, dict[Hashable, Group]] = defaultdict(dict)
    for index in sorted(range(len(grid)), key=lambda k: _weakness(grid[k])):
        parameters = grid[index]
        model = with_parameters(estimator, parameters)
        prefix, last = last_step(model)
        shared = sharing_of(last).parameters
        own = _key(parameters, {prefix + name for name in shared})
        group = own if shared else index
        behind = {name for name in parameters if f"{name}__".startswith(prefix)}
        if get_config()["enable_metadata_routing"]:  # each model has its own requests
            behind = {name for name in behind if not hasattr(parameters[name], "fit")}
        groups = fronts[(prefix, _key(parameters, behind)) if prefix else group]
        candidates = groups.setdefault(group, Group([])).candidates
        candidates.append(Candidate(index, model, last))
    return [list(groups.values()) for groups in fronts.values()]


def with_parameters(estimator: Any, parameters: dict[str, Any]) -> Any:
    """An unfitted candidate, which shares no object with the estimator or the grid."""
    return clone(estimator).set_params(**clone(parameters, safe=False))


def _weakness(parameters: dict[str, Any]) -> list[float]:
    """An inner estimator's penalty counts first, since its fits are the dear ones."""
    names = sorted(parameters, key=lambda name: (-name.count("__"), name))
    strengths = (penalty_strength(name, parameters[name]) for name in names)
    return [-strength for strength in strengths if not np.isnan(strength)]


def _key(parameters: dict[str, Any], but: Collection[str]) -> Hashable:
    """`ParameterGrid` repeats the same objects, so arrays and models go by identity."""
    return frozenset(
        (name, type(value), value if isinstance(value, str | Number) else id(value))
        for name, value in parameters.items()
        if name not in but
    )
