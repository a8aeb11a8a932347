"""A model that a search or a code finishes is the model that its own `fit` gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_classification
from sklearn.model_selection import ParameterGrid

import sklearn_linear_book as book
from sklearn_linear_book._ecoc import learners
from sklearn_linear_book._estimator.sharing import sharing_of

VALUES, CLASSES = make_classification(
    420, 5, n_informative=4, n_redundant=0, n_classes=7, random_state=0
)
FRAME = pd.DataFrame(VALUES, columns=list("abcde"))
LABELS = np.array(list("xyz"))[CLASSES % 3]
COUNTS = np.random.default_rng(0).poisson(np.exp(VALUES[:, 0] / 3)) + 1.0
# These tell how the optimum was reached, which a start from another fit changes.
OF_THE_WAY = {"history_", "n_iter_", "solver_", "duality_gap_"}
# A search spares the pass behind these, which only `estimate_prior` reads.
OF_THE_WAY |= {"_class_means", "_fold_members"}


def assert_same(ours, theirs, name="model"):
    assert type(ours) is type(theirs), name
    if isinstance(ours, BaseEstimator):
        assert_same(vars(ours), vars(theirs), name)
    elif isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), name
        for key in ours.keys() - OF_THE_WAY:
            assert_same(ours[key], theirs[key], f"{name}.{key}")
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, name)
    elif np.asarray(ours).dtype.kind == "f":
        assert np.shape(ours) == np.shape(theirs), name
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, err_msg=name)
    else:
        assert_array_equal(ours, theirs, err_msg=name)


CS, ALPHAS = {"C": [0.1, 1.0]}, {"alpha": [3.0, 0.5, 0.0]}
PRIORS = [0.2, 0.3, 0.5], [0.5, 0.3, 0.2]
POISSON = {"family": "poisson"}


@pytest.mark.parametrize(
    ("model", "grid", "y", "more"),
    [
        (book.NewtonLogit(tol=1e-12), {"C": [0.1, 1.0, np.inf]}, LABELS, {}),
        (book.SoftmaxMarginClassifier(l1_ratio=0.5, tol=1e-12), CS, LABELS, {}),
        (book.GeneralizedLinearModel(**POISSON), ALPHAS, COUNTS, {"offset": 0.5}),
        (book.GeneralizedLinearModel(**POISSON, offset_column="b"), ALPHAS, COUNTS, {}),
        (
            book.GeneralizedLinearModel(family="negative_binomial", theta=2),
            ALPHAS,
            COUNTS,
            {},
        ),
        (book.LeastSquares(), ALPHAS, COUNTS, {}),
        (book.LeastSquares(l1_ratio=1), ALPHAS, np.c_[COUNTS, CLASSES], {}),
        (book.LogLinearRegression(), ALPHAS, COUNTS, {}),
        (book.FisherLDA(), {"shrinkage": [0.5, None]}, LABELS, {}),
        (book.CrammerSingerSVM(solver="cvxpy", tol=1e-7), CS, LABELS, {}),
        (
            book.ECOCClassifier(decoding="loss", random_state=0),
            {"loss": ["hinge", "linear"]},
            LABELS,
            {},
        ),
        (
            book.RescaledClassifier(book.NewtonLogit(tol=1e-12), random_state=0),
            {"estimator__C": [0.1, 1.0], "train_prior": [None, *PRIORS]},
            LABELS,
            {},
        ),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, BaseEstimator) else "",
)
def test_a_search_finishes_whole_models(model, grid, y, more):
    models = [clone(model).set_params(**each) for each in ParameterGrid(grid)]
    unfitted = [set(vars(each)) for each in models]
    sharing = sharing_of(models[0])
    assert set(grid) <= set(sharing.parameters)
    shared = list(sharing.fits(models, FRAME, y, **more))
    assert [set(vars(each)) for each in models] == unfitted
    for ours, candidate in zip(shared, models, strict=True):
        assert_same(ours, clone(candidate).fit(FRAME, y, **more))


@pytest.mark.parametrize(
    "learner", [book.NewtonLogit(tol=1e-12), book.FisherLDA()], ids=repr
)
def test_a_code_finishes_whole_learners(learner, spy):
    one_by_one = spy(learners, "_fit_column")
    model = book.ECOCClassifier(learner, code="ovo", cv=None).fit(VALUES, CLASSES)
    assert not one_by_one
    for ours, column in zip(model.estimators_, model.code_.T, strict=True):
        side = column[CLASSES]
        own = clone(learner).fit(VALUES[side != 0], 1 * (side[side != 0] > 0))
        assert_same(ours, own)


def test_a_model_from_a_search_can_take_another_batch():
    models = [book.LeastSquares(alpha=2.0), book.LeastSquares(alpha=1.0)]
    _, model = sharing_of(models[0]).fits(models, VALUES[:200], COUNTS[:200])
    model.partial_fit(VALUES[200:], COUNTS[200:])
    assert_allclose(model.coef_, clone(model).fit(VALUES, COUNTS).coef_)
