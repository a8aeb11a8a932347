"""A search's `RescaledClassifier`s, which differ in their rule or along a path."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import copy, deepcopy
from dataclasses import replace
from itertools import groupby
from typing import Any

import joblib

from .._data.arrays import is_dask
from .._estimator.sharing import Fits, Sharing, plain_fits, with_parameters_of
from .measured_prior import is_sampled_to
from .members import Trained


def fits_on_shared_draws(
    inner: Sharing,
    models: Sequence[Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    **metadata: Any,
) -> Fits:
    def inner_parameters(model: Any) -> str:
        given = model._inner().get_params()
        return joblib.hash([given.get(name) for name in inner.parameters])

    if is_dask(X):  # there are no draws to share
        yield from plain_fits(models, X, y, sample_weight=sample_weight, **metadata)
        return
    blank = copy(models[0])
    blank.random_state = deepcopy(blank.random_state)  # as a clone would have it
    metadata = blank._routed(metadata)
    rows = blank._rows_in_memory(X, y, sample_weight, metadata)
    draws = list(rows.draws(rows.sample))
    runs = [list(run) for _, run in groupby(models, inner_parameters)]
    with ExitStack() as stack:
        estimators = [run[0]._inner() for run in runs]
        paths = [
            stack.enter_context(closing(draw.shared_fits(estimators, inner)))
            for draw in draws
        ]
        for run in runs:
            trained = Trained.of(zip(map(next, paths), draws, strict=True))
            by_source: dict[tuple[type, bool], Any] = {}  # by the way to `fitted`
            for model in run:
                first = with_parameters_of(model, blank)
                first._read_rule(blank.classes_, rows.totals)
                is_at_target = is_sampled_to(first.target_prior_, rows, trained)
                if (source := (type(model.train_prior), is_at_target)) not in by_source:
                    by_source[source] = first
                    # Folds go on from the same point in the random stream as in `fit`.
                    own = replace(
                        rows, estimator=model._inner(), rng=deepcopy(rows.rng)
                    )
                    first._adopt(own, trained, only_to_predict=True)
                fitted = with_parameters_of(model, by_source[source])
                fitted._read_rule(blank.classes_, rows.totals)
                fitted._finish_rule()
                yield fitted
