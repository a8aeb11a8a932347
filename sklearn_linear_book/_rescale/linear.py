"""Rescaling a model whose log odds are linear moves only its intercepts."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from .._data.arrays import Array, dense
from .._estimator.pipelines import flattened_steps
from .._estimator.prediction import LinearClassifier
from .._validation.classes import as_class_rows, as_stored
from .._validation.labels import encode_as


def rescaled_linear_model(model: Any, labels: Array, shift: Array) -> tuple[Any, Array]:
    """`coef_` and `intercept_`, for `shift` = ln(target / fitted) by label."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    *earlier, last = flattened_steps(model)
    kinds = LinearClassifier | LogisticRegression | LinearDiscriminantAnalysis
    if earlier or not isinstance(last, kinds):
        raise AttributeError(
            f"The log odds of this {type(model).__name__} are not known to be linear "
            "in X, so there is no coef_ or intercept_. Read them from estimator_."
        )
    own = np.broadcast_to(last.intercept_, last.coef_.shape[0])
    if len(last.classes_) == len(labels):
        return last.coef_, own + as_stored(shift)
    # The model has not seen the classes that had no weight.
    seen = encode_as(np.asarray(last.classes_), labels)
    coef = np.zeros((len(labels), last.coef_.shape[1]))
    intercept = np.zeros(len(labels))
    coef[seen], intercept[seen] = as_class_rows(dense(last.coef_)), as_class_rows(own)
    return coef, intercept + shift
