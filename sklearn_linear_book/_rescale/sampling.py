"""Training sets with the classes evened out, by imbalanced-learn's samplers.

The samplers take no weights, so these are carried along here: a kept row keeps its
weight, and a synthetic row gets the mean of its class.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._base.classes import class_factors
from .._base.labels import encode_as, listed
from .._base.wrapping import seeded_clone, take
from .._data.matrix import Array, Matrix


@dataclass(frozen=True)
class Sample:
    X: Any
    y: Array  # indices into `labels`
    weight: Array
    labels: Array
    rows: Array | None  # where each came from; None once some are synthetic

    @property
    def counts(self) -> Array:
        return np.bincount(self.y, minlength=len(self.labels))

    @property
    def totals(self) -> Array:
        return np.bincount(self.y, self.weight, len(self.labels))

    def take(self, kept: Array) -> "Sample":
        rows = None if self.rows is None else self.rows[kept]
        X = take(self.X, kept)
        return Sample(X, self.y[kept], self.weight[kept], self.labels, rows)

    def grown_to(self, X: Any, y: Array) -> "Sample":
        """Rows that start with these and go on with synthetic ones."""
        mean_weight = self.totals / np.maximum(self.counts, 1)
        weight = np.append(self.weight, mean_weight[y[len(self.y) :]])
        return Sample(X, y, weight, self.labels, None)


def resample(sample: Sample, strategy: Any, seed: int) -> Sample:
    if not isinstance(strategy, str):
        return _by_users_sampler(sample, seeded_clone(strategy, seed))
    if strategy == "threshold":
        return sample
    if strategy == "reweight":
        factor = class_factors("balanced", sample.labels, sample.totals)
        return replace(sample, weight=sample.weight * factor[sample.y])
    if strategy in ("smote", "combined"):
        return _synthesise(sample, seed, drop_tomek_links=strategy == "combined")

    from imblearn.over_sampling import RandomOverSampler
    from imblearn.under_sampling import RandomUnderSampler

    kind = RandomOverSampler if strategy == "oversample" else RandomUnderSampler
    # Row numbers are drawn, so X can be anything that the estimator takes.
    numbers = np.arange(len(sample.y))[:, None]
    return sample.take(kind(random_state=seed).fit_resample(numbers, sample.y)[0][:, 0])


def _synthesise(sample: Sample, seed: int, drop_tomek_links: bool) -> Sample:
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import TomekLinks

    counts, rng = sample.counts, np.random.RandomState(seed)
    if ((counts == 1) & (counts.max() > 1)).any():
        raise ValueError(
            f"SMOTE draws between two rows of a class, but the class "
            f"{listed(sample.labels[counts == 1])} has one row. Use "
            'strategy="oversample" or "reweight".'
        )
    X, y = _numeric(sample.X), sample.y
    for k in np.flatnonzero((counts > 0) & (counts < counts.max())):
        X, y = SMOTE(
            sampling_strategy={k: counts.max()},
            k_neighbors=min(5, counts[k] - 1),
            random_state=rng,
        ).fit_resample(X, y)
    grown = sample.grown_to(X, y)
    if drop_tomek_links:
        links = TomekLinks(sampling_strategy="all")
        links.fit_resample(X, y)
        grown = grown.take(links.sample_indices_)
    return replace(grown, X=_like(sample.X, grown.X))


def _by_users_sampler(sample: Sample, sampler: Any) -> Sample:
    from imblearn.over_sampling import SMOTEN, SMOTENC, RandomOverSampler
    from imblearn.over_sampling.base import BaseOverSampler

    X = sample.X
    interpolates = isinstance(sampler, BaseOverSampler) and not isinstance(
        sampler, SMOTEN | SMOTENC | RandomOverSampler
    )
    # New rows of an integer X would be cut back to whole numbers.
    if interpolates or hasattr(sampler, "smote"):
        X = _numeric(X)
    new_X, labels = sampler.fit_resample(_without_polars(X), sample.labels[sample.y])
    y = encode_as(np.asarray(labels), sample.labels)
    if isinstance(new_X, np.ndarray):
        new_X = _like(sample.X, new_X)
    if hasattr(sampler, "sample_indices_"):
        kept = sample.take(sampler.sample_indices_)
        is_jittered = getattr(sampler, "shrinkage", None) is not None
        return replace(kept, X=new_X, rows=None) if is_jittered else kept
    if isinstance(sampler, BaseOverSampler):
        return sample.grown_to(new_X, y)
    if (sample.weight != 1).any():
        raise ValueError(
            f"{type(sampler).__name__} does not say which rows it kept, so their "
            "sample_weight cannot follow them. Use a named strategy, or no weights."
        )
    return Sample(new_X, y, np.ones(len(y)), sample.labels, None)


def _without_polars(X: Any) -> Any:
    """imbalanced-learn mistakes any frame for one of pandas."""
    return X.to_numpy() if hasattr(X, "columns") and not hasattr(X, "iloc") else X


def _numeric(X: Any) -> Matrix:
    try:
        return check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    except ValueError as error:
        raise ValueError(
            f"SMOTE needs a numeric X without missing values. Move the preprocessing "
            f'in front of RescaledClassifier, or use strategy="oversample". ({error})'
        ) from None


def _like(original: Any, values: Matrix) -> Any:
    """`values` as a frame with the same columns, if `original` was a frame."""
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(original, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame) or sparse.issparse(values):
        return values
    columns = dict(zip(frame.columns, values.T, strict=True))
    return narwhals.from_dict(columns, backend=frame.implementation).to_native()
