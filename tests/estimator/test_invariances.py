"""Seeded properties of every estimator, each on a fresh random problem."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier

import sklearn_linear_book as book

UNIT_FREE = [
    book.NewtonLogit(C=np.inf),
    book.NewtonLogit(C=np.inf, solver="cg"),
    book.FisherLDA(),
    book.FisherLDA(shrinkage="auto"),
    book.ECOCClassifier(book.FisherLDA(), decoding="euclidean"),
    book.RescaledClassifier(book.FisherLDA()),
    book.LeastSquares(),
    book.LogLinearRegression(estimate="mean"),
    book.GeneralizedLinearModel(family="poisson"),
    book.GeneralizedLinearModel(family="inverse_gaussian"),
]
MODELS = [
    *UNIT_FREE,
    book.NewtonLogit(class_weight="balanced"),
    book.SoftmaxMarginClassifier(),
    book.CrammerSingerSVM(solver="newton", tol=1e-11),
    book.CrammerSingerSVM(
        solver="coordinate", kernel="rbf", gamma=0.3, tol=1e-11, random_state=0
    ),
    book.ECOCClassifier(code_loss="softmax"),
    book.RescaledClassifier(strategy="reweight"),
    book.LeastSquares(alpha=2),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@pytest.fixture(
    params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
)
def rng(request):
    return np.random.default_rng(request.param)


def problem(model, rng):
    shape = (rng.integers(90, 200), rng.integers(2, 6))
    X = np.round(64 * rng.normal(size=shape)) / 64 * (rng.random(shape) < 0.8)
    if not is_classifier(model):
        return X, rng.gamma(5, np.exp(X[:, 0] / 2))
    noise = rng.gumbel(size=(len(X), rng.integers(2, 5)))
    return X, (X @ rng.normal(size=(shape[1], noise.shape[1])) / 2 + noise).argmax(
        axis=1
    )


def answers(model, X, y, weight=None, at=None):
    model = clone(model).fit(X, y, weight)
    return getattr(model, "decision_function", model.predict)(X if at is None else at)


def class_scores(scores):
    """A column for each class, also where two classes share one score."""
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores])


def assert_same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@every_model
def test_row_order_and_containers(model, rng):
    X, y = problem(model, rng)
    expected, order = answers(model, X, y), rng.permutation(len(y))
    assert_same(answers(model, X[order], y[order], at=X), expected)
    for container in (sparse.csc_array, np.float32, pd.DataFrame):
        assert_same(answers(model, container(X), y), expected)


@every_model
def test_weights_equal_repeats(model, rng):
    X, y = problem(model, rng)
    times = rng.integers(0, 4, len(y))
    repeated = answers(model, X.repeat(times, axis=0), y.repeat(times), at=X)
    assert_same(answers(model, X, y, times), repeated)


@every_model
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_shifted_columns(model, container, rng):
    X, y = problem(model, rng)
    shift = np.round(10 ** rng.uniform(0, 8, X.shape[1]))
    assert_same(answers(model, container(X + shift), y), answers(model, X, y))


@pytest.mark.parametrize("model", UNIT_FREE, ids=repr)
def test_rescaled_columns(model, rng):
    X, y = problem(model, rng)
    unit = 10 ** rng.uniform(-9, 9, X.shape[1])
    assert_same(answers(model, X * unit, y), answers(model, X, y))


@pytest.mark.parametrize("model", list(filter(is_classifier, MODELS)), ids=repr)
def test_renamed_labels(model, rng):
    X, y = problem(model, rng)
    names = rng.permutation(list("wxyz"))
    renamed, expected = (
        class_scores(answers(model, X, labels)) for labels in (names[y], y)
    )
    # Scores and not predictions, since rounding decides between classes that tie.
    places = names[np.unique(y)].argsort().argsort()
    assert_same(renamed[:, places], expected)


@every_model
def test_inputs_may_be_read_only_and_a_failed_refit_changes_nothing(model, rng):
    X, y = problem(model, rng)
    weight = rng.random(len(y)) + 0.5
    for array in (X, y, weight):
        array.flags.writeable = False
    model = clone(model).fit(X, y, weight)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.column_stack([X, np.where(np.arange(len(y)) == 77, np.nan, 0)]), y)
    assert (model.predict(X) == before).all()


@pytest.mark.parametrize("model", UNIT_FREE, ids=repr)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_column_that_is_constant_up_to_rounding(model, container, rng):
    X, y = problem(model, rng)
    wider = np.column_stack([X, np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3)])
    assert_same(answers(model, container(wider), y), answers(model, X, y))
