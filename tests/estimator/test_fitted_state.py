"""Predictions read only what `fit` stored, and take little memory."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.gaussian_process.kernels import RBF

import sklearn_linear_book as book
from sklearn_linear_book._estimator import prediction
from tests.support.saved_data import AMOUNTS, LABELS, X, outputs, target

CHANGES = [
    (book.GeneralizedLinearModel(family="gamma"), {"family": "gaussian"}),
    (book.GeneralizedLinearModel(family="gamma"), {"link": "inverse"}),
    (book.GeneralizedLinearModel(family="tweedie"), {"power": 0}),
    (book.LogLinearRegression(), {"estimate": "mean"}),
    (book.CrammerSingerSVM(kernel="rbf"), {"kernel": "poly"}),
    (book.CrammerSingerSVM(kernel="poly"), {"degree": 2, "coef0": 1.0}),
    (book.CrammerSingerSVM(kernel=RBF()), {"kernel__length_scale": 5.0}),
    (book.ECOCClassifier(), {"decoding": "hamming"}),
    (book.ECOCClassifier(decoding="hamming"), {"decoding": "learned"}),
    (book.ECOCClassifier(decoding="loss"), {"loss": "linear", "outputs": "hard"}),
    (book.RescaledClassifier(), {"target_prior": "train"}),
    (book.FisherLDA(), {"priors": [0.8, 0.1, 0.1], "n_components": 1}),
]


@pytest.mark.parametrize("model, change", CHANGES, ids=repr)
def test_set_params_waits_for_the_next_fit(model, change):
    y = target(model)
    model = clone(model).fit(X, y)
    before, score = outputs(model), model.score(X, y)
    model.set_params(**change)
    for same in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(outputs(same), before)
        assert same.score(X, y) == score
    after = outputs(model.fit(X, y))
    assert any(not np.array_equal(after[name], before[name]) for name in before)


@pytest.mark.parametrize(
    "model, change",
    [
        (book.NewtonLogit(C=np.inf), {"C": 1.0, "class_weight": "balanced"}),
        (book.NewtonLogit(), {"C": np.inf, "fit_intercept": False}),
        (book.LeastSquares(), {"alpha": 3.0}),
        (book.NewtonLogit(l1_ratio=1), {"l1_ratio": 0, "bounds": (0, None)}),
        (book.GeneralizedLinearModel(family="gamma"), {"family": "poisson"}),
    ],
    ids=repr,
)
def test_summary_is_of_the_fitted_model(model, change):
    y = target(model)
    before = str(book.summary(model.fit(X, y), X, y))
    assert str(book.summary(model.set_params(**change), X, y)) == before


def test_a_parameter_that_a_saved_model_lacks_gets_its_default():
    model = book.NewtonLogit(C=3).fit(X, LABELS)
    del model.firth
    assert (
        pickle.loads(pickle.dumps(model)).get_params()
        == book.NewtonLogit(C=3).get_params()
    )


@pytest.mark.parametrize(
    "kind", [book.LeastSquares, book.LogLinearRegression, book.GeneralizedLinearModel]
)
def test_a_regressors_intercept_has_a_shape(kind):
    assert kind().fit(X, AMOUNTS).intercept_.shape == ()


CLASSIFIERS = [
    book.NewtonLogit(),
    book.FisherLDA(),
    book.SoftmaxMarginClassifier(),
    book.CrammerSingerSVM(),
    book.CrammerSingerSVM(kernel="rbf"),
    book.ECOCClassifier(random_state=0),
    book.RescaledClassifier(),
]


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_class_without_weight_has_finite_scores(model, method):
    weight = 1.0 * (LABELS != "b")
    model = clone(model).fit(X, LABELS, weight)
    assert np.isfinite(model.decision_function(X)).all()
    assert "b" not in model.predict(1e9 * X)
    if hasattr(model, "predict_proba"):
        assert not model.predict_proba(X)[:, 1].any()
        assert np.isneginf(model.predict_log_proba(X)[:, 1]).all()
    calibrated = CalibratedClassifierCV(model, method=method, cv=2)
    assert_allclose(calibrated.fit(X, LABELS, weight).predict_proba(X).sum(axis=1), 1)
    assert "b" not in calibrated.predict(X)


@pytest.mark.parametrize("priors, sure", [([1, 0], 0), ([0, 1], 1)])
def test_prior_of_zero_between_two_classes(priors, sure):
    model = book.FisherLDA(priors=priors).fit(X, LABELS == "a")
    assert np.isfinite(model.decision_function(X)).all()
    assert (model.predict(X) == sure).all()
    assert (model.predict_proba(X) == priors).all()


@pytest.mark.parametrize("container", [np.array, list, pd.DataFrame, sparse.coo_array])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_predictions_in_batches_equal_the_top_score(model, container, monkeypatch):
    model = clone(model).fit(X, LABELS)
    monkeypatch.setattr(prediction, "_BATCH_SCORES", 21)
    scores = model.decision_function(X)
    chosen = model.predict(container(X))[:, None] == model.classes_
    assert_allclose(scores[chosen], scores.max(axis=1), atol=1e-9)


def test_predict_holds_no_score_for_every_row_and_class():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50_000, 4))
    model = book.FisherLDA().fit(rows, np.arange(len(rows)) % 1000)
    tracemalloc.start()
    model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 1000 * 8 / 5


def test_editing_a_parameter_in_place_leaves_the_summary_alone():
    weights = {"a": 2}
    model = book.NewtonLogit(C=np.inf, class_weight=weights).fit(X, LABELS)
    before = book.summary(model, X, LABELS).stderr
    weights["a"] = 9
    assert_array_equal(book.summary(model, X, LABELS).stderr, before)
