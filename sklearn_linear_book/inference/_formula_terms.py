"""The terms of a formula in front of a model, as columns of that model's design."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._estimator.pipelines import transformed
from ._inputs import Inputs, direct_feeds, n_sources
from ._models import Model


@dataclass(frozen=True)
class FormulaTerm:
    name: str
    own: Array  # Its columns of the design.
    containing: Array  # Those of the interactions that have all its variables.
    is_mixed: bool  # Whether a later step mixes it with another term.


def formula_terms(model: Model, X: Any) -> list[FormulaTerm]:
    """The formula's terms that the model uses; none if no step is a formula."""
    from ..formula import FormulaTransformer  # The package loads it on first use.

    steps = model.steps
    places = [k for k, step in enumerate(steps) if isinstance(step, FormulaTransformer)]
    if not places:
        return []
    earlier, later = steps[: places[-1] + 1], steps[places[-1] + 1 :]
    if len(later) == 1:
        feeds = direct_feeds(later[0])
    else:
        feeds = Inputs.of(replace(model, steps=later), transformed(earlier, X)).feeds
    terms, slices = earlier[-1]._design["terms"], earlier[-1].terms_
    columns = [_union(feeds[slices[term["name"]]]) for term in terms]
    variables = [set(term["variables"]) for term in terms]
    is_shared = n_sources(columns) > 1
    found = []
    for term, own, inner in zip(terms, columns, variables, strict=True):
        outer = _union(
            [c for c, v in zip(columns, variables, strict=True) if v > inner]
        )
        if len(own):
            is_mixed = bool(is_shared[own].any() or is_shared[outer].any())
            found.append(FormulaTerm(term["name"], own, outer, is_mixed))
    return found


def _union(parts: list[Array]) -> Array:
    return np.unique(np.concatenate([np.empty(0, np.intp), *parts]))
