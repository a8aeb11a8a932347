"""A search's candidates that differ in a penalty's strength, fitted as one path."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from .._estimator.protocol import fitted_copy
from .._estimator.sharing import Fits, Grid
from .._runtime.threads import borrow_blas_threads
from .._solver.warm_start import WarmStartCache
from .parameters import PenalisedModel


class PathFits:
    """Remembers the last fold's path, which is the best start for the next one's."""

    def __init__(self) -> None:
        self.cache = WarmStartCache()

    def __call__(
        self,
        models: Sequence[PenalisedModel],
        X: Any,
        y: Any,
        sample_weight: Any = None,
        **more: Any,
    ) -> Fits:
        with borrow_blas_threads():
            prepared = copy(models[0])._prepare(X, y, sample_weight, **more)
            strengths = [model._strength() for model in models]
            results = prepared.solve_each(strengths, self.cache)
            for model, result in zip(models, results, strict=True):
                yield fitted_copy(model, prepared, result)


@borrow_blas_threads()
def penalty_grid(
    model: PenalisedModel,
    name: str,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    **more: Any,
) -> Grid:
    """The values worth trying for the parameter `name`, which sets the strength."""
    ends = copy(model)._path(X, y, sample_weight, **more).strength_range()
    return Grid.of_strengths(name, ends, bool(model.l1_ratio))
