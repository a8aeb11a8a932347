"""The training sets of `RescaledClassifier`'s estimators, ready for their `fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._estimator.sharing import Fits, Sharing
from .._estimator.wrapping import (
    draw_seed,
    is_per_row,
    require_square,
    seeded_clone,
    take,
    take_metadata,
    weight_arguments,
)
from .._validation.labels import as_column, has_declared_order
from .sampling import Sample, resample


@dataclass(frozen=True)
class Draw:
    sample: Sample
    y: Any  # The sample's classes as the user's labels, and not as indices.
    metadata: dict[str, Any]
    kernel_columns: Array | None  # The training rows, for a precomputed kernel.
    seed: int

    def fit(self, estimator: Any) -> Any:
        model = seeded_clone(estimator, self.seed)
        model.fit(self.sample.X, self.y, **self._arguments(model))
        return model

    def shared_fits(self, estimators: Sequence[Any], sharing: Sharing) -> Fits:
        models = [seeded_clone(each, self.seed) for each in estimators]
        return sharing.fits(models, self.sample.X, self.y, **self._arguments(models[0]))

    def _arguments(self, model: Any) -> dict[str, Any]:
        return self.metadata | weight_arguments(model, self.sample.weight)


def draws_from(
    sample: Sample,
    y: Any,
    metadata: dict[str, Any],
    strategy: Any,
    rng: np.random.RandomState,
    is_kernel: bool,
) -> Iterator[Draw]:
    """An endless stream of resampled training sets."""
    labels, n_rows = _typed_labels(y, sample), len(sample.y)
    if is_kernel:
        require_square(sample.X)
    if not sample.weight.all():
        sample = sample.take(np.flatnonzero(sample.weight))
    needs_rows = is_kernel or any(is_per_row(v, n_rows) for v in metadata.values())
    while True:
        draw, arguments = resample(sample, strategy, draw_seed(rng)), metadata
        if draw.rows is not None:
            arguments = take_metadata(metadata, draw.rows, n_rows)
        elif needs_rows:
            raise ValueError(
                "Synthetic rows have no precomputed kernel values and no metadata. "
                'Use strategy="oversample" or "reweight".'
            )
        columns = draw.rows if is_kernel else None
        draw = replace(draw, X=take(draw.X, None, columns))
        yield Draw(draw, take(labels, draw.y), arguments, columns, draw_seed(rng))


def _typed_labels(y: Any, sample: Sample) -> Any:
    """The classes, in y's own type if that puts them in an order."""
    if not has_declared_order(y):
        return sample.labels
    return take(as_column(y), np.unique(sample.y, return_index=True)[1])
