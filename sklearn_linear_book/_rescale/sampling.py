"""Training sets with the classes evened out, by imbalanced-learn's samplers.

The samplers take no weights, so these are carried along here: a kept row keeps its
weight, and a synthetic row gets the mean of its class.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from .._data.arrays import Array, ArrayOrCSR
from .._estimator.wrapping import seeded_clone, take
from .._validation.classes import class_factors
from .._validation.inputs import as_csr, numeric_X
from .._validation.labels import listed
from .users_sampler import fit_resample, frame_like

_SEARCH_WORK = 2**30  # One search for neighbours makes about this many multiplications.
_NEEDS_NUMBERS = (
    "SMOTE needs a numeric X without missing values. Move the preprocessing in front "
    'of RescaledClassifier, or use strategy="oversample".'
)


@dataclass(frozen=True)
class Sample:
    X: Any
    y: Array  # Each row's class, as an index into `labels`.
    weight: Array
    labels: Array
    rows: Array | None  # Each row's place in the user's X. None if any is synthetic.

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
        """The sample for an X and y that hold these rows, and then synthetic ones."""
        mean_weight = self.totals / np.maximum(self.counts, 1)
        weight = np.append(self.weight, mean_weight[y[len(self.y) :]])
        return Sample(X, y, weight, self.labels, None)


def resample(sample: Sample, strategy: Any, seed: int) -> Sample:
    """One training set, by a named strategy or by the user's own sampler."""
    may_search = not isinstance(strategy, str) or strategy in ("smote", "combined")
    if may_search and not getattr(sample.X, "has_canonical_format", True):
        # The search for neighbours would square each stored part of an entry by itself.
        sample = replace(sample, X=type(sample.X)(as_csr(sample.X)))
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


class _BatchedNeighbors(NearestNeighbors):
    """Searches for under a second at a time, since Ctrl-C waits for each search."""

    def kneighbors(self, X: ArrayOrCSR, return_distance: bool = False) -> Array:
        size = max(_SEARCH_WORK // (self.n_samples_fit_ * min(X.shape[1], 1000)), 256)
        search = partial(super().kneighbors, return_distance=False)
        return np.vstack([search(X[rows]) for rows in gen_batches(X.shape[0], size)])


def _synthesise(sample: Sample, seed: int, drop_tomek_links: bool) -> Sample:
    """Grow every class to the size of the largest, by SMOTE."""
    from imblearn.over_sampling import SMOTE

    counts, rng = sample.counts, np.random.RandomState(seed)
    if ((counts == 1) & (counts.max() > 1)).any():
        raise ValueError(
            f"SMOTE draws between two rows of a class, but the class "
            f"{listed(sample.labels[counts == 1])} has one row. Use "
            'strategy="oversample" or "reweight".'
        )
    X, y = numeric_X(sample.X, _NEEDS_NUMBERS, np.float64), sample.y
    # SMOTE takes five neighbours, and the search also finds the row itself.
    for k in np.flatnonzero((counts > 0) & (counts < counts.max())):
        X, y = SMOTE(
            sampling_strategy={k: counts.max()},
            k_neighbors=_BatchedNeighbors(n_neighbors=min(6, counts[k])),
            random_state=rng,
        ).fit_resample(X, y)
    grown = sample.grown_to(X, y)
    if drop_tomek_links:
        # A Tomek link is two rows of different classes, each nearest to the other.
        nearest = _BatchedNeighbors(n_neighbors=2).fit(X).kneighbors(X)[:, 1]
        is_linked = (y[nearest] != y) & (nearest[nearest] == np.arange(len(y)))
        grown = grown.take(np.flatnonzero(~is_linked))
    return replace(grown, X=frame_like(sample.X, grown.X))


def _by_users_sampler(sample: Sample, sampler: Any) -> Sample:
    """Resample, and carry the weights along as far as the sampler tells how."""
    from imblearn.over_sampling.base import BaseOverSampler

    new_X, y = fit_resample(sampler, sample.X, sample.y, sample.labels)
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
