"""Every iterative estimator converges at its defaults on real, unscaled tables."""

import warnings

import numpy as np
import pytest

from sklearn_linear_book import (
    CrammerSingerSVM,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    SeparationWarning,
    SoftmaxMarginClassifier,
)

CLASSES = ("binomial", "multinomial", "ordinal")
MODELS = [
    (NewtonLogit(), CLASSES),
    (NewtonLogit(l1_ratio=1), CLASSES),
    (SoftmaxMarginClassifier(), CLASSES),
    (CrammerSingerSVM(random_state=0), CLASSES),
    (LeastSquares(alpha=1, l1_ratio=1), ("gaussian",)),
    (GeneralizedLinearModel(family="gaussian"), ("gaussian",)),
    (GeneralizedLinearModel(family="gamma"), ("gaussian",)),
    (GeneralizedLinearModel(family="poisson"), ("poisson",)),
    (GeneralizedLinearModel(family="negative_binomial"), ("poisson",)),
]


def has_vanishing_mean(model, X, y):
    """Whether the fit has driven the mean of some count of zero to next to nothing."""
    return model.predict(X)[y == 0].min(initial=np.inf) < 1e-5 * y.mean()


@pytest.mark.parametrize(
    "model, families", MODELS, ids=[repr(model) for model, _ in MODELS]
)
def test_defaults_converge_without_a_warning(real, model, families):
    failures = []
    for fit in (fit for fit in real.table_fits() if fit["family"] in families):
        frame, y = real.table(fit["table"], fit["target"])
        if getattr(model, "family", None) == "gamma" and y.min() <= 0:
            continue
        X = real.one_hot_encoder().fit_transform(frame)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y)
        if [warning.category for warning in caught] == [SeparationWarning]:
            is_named = "separation: the columns" in str(caught[0].message)
            is_right = (
                is_named and "poisson" in families and has_vanishing_mean(model, X, y)
            )
        else:
            # LeastSquares has no converged_, and only warns.
            is_right = not caught and getattr(model, "converged_", True)
        if not is_right:
            failures.append((fit["table"], fit["target"], [str(w) for w in caught]))
    assert not failures
