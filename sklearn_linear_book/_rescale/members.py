"""The estimators that one fit of `RescaledClassifier` trains, and their answers."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.arrays import Array
from .._estimator.wrapping import take
from .._runtime.sklearn_private import num_samples
from .._validation.factors import one_warning_per_column
from .._validation.labels import encode_as
from .draws import Draw
from .priors import counted_shares


class Members(NamedTuple):
    """One estimator, or those of `"easy_ensemble"`."""

    estimators: list[Any]
    # With a precomputed kernel, each estimator reads the columns of its training rows.
    kernel_columns: list[Array | None]

    def ask(self, X: Any, labels: Array, method: str, for_unseen: float) -> Array:
        """Each estimator's result of `method`, with a column for every class.

        A class that an estimator has not seen gets the value `for_unseen`.
        """
        shape = (len(self.estimators), num_samples(X), len(labels))
        answers = np.full(shape, for_unseen)
        with one_warning_per_column():
            for answer, model, columns in zip(answers, *self, strict=True):
                seen = encode_as(np.asarray(model.classes_), labels)
                answer[:, seen] = getattr(model, method)(take(X, None, columns))
        return answers

    def probabilities(self, X: Any, labels: Array) -> Array:
        return self.ask(X, labels, "predict_proba", 0.0).mean(axis=0)


class Trained(NamedTuple):
    """Members, with what can be counted of the rows that they trained on."""

    members: Members
    counts: Array  # The number of rows of each class in one draw.
    shares: Array | None  # The class shares in training, if they can be counted.

    @classmethod
    def of(cls, fits: Iterable[tuple[Any, Draw]]) -> Self:
        members, shares = Members([], []), []
        for model, draw in fits:
            # A stack of models has predict_proba only once it is fitted.
            require_probabilities(model)
            members.estimators.append(model)
            members.kernel_columns.append(draw.kernel_columns)
            shares.append(counted_shares(model, draw.sample))
        known = [each for each in shares if each is not None]
        return cls(members, draw.sample.counts, np.mean(known, 0) if known else None)


def require_probabilities(estimator: Any) -> None:
    if not hasattr(estimator, "predict_proba"):
        name = type(estimator).__name__
        raise ValueError(
            f"{name} has no predict_proba, so there is nothing to rescale. Wrap it: "
            f"RescaledClassifier(CalibratedClassifierCV({name}(...)))."
        )
