"""`with_rule`, against a fit that had the rule from the start."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from sklearn_linear_book import NewtonLogit, RescaledClassifier
from sklearn_linear_book.inference import summary
from sklearn_linear_book.metrics import cost_scorer
from sklearn_linear_book.rescaled import STRATEGIES
from tests.support.loans import COSTS, WEIGHT, X, y

RULES = [
    {"target_prior": "uniform"},
    {"target_prior": "train"},
    {"target_prior": {"good": 0.35, "bad": 0.65}},
    {"cost_matrix": "balanced"},
    {"target_prior": [0.1, 0.9], "cost_matrix": [[0, 4], [1, 0]]},
]
MODEL = RescaledClassifier(NewtonLogit()).fit(X, y)


def assert_same_model(one, other):
    for name in ("fitted_prior_", "target_prior_", "cost_matrix_", "threshold_"):
        assert_allclose(getattr(one, name), getattr(other, name))
    for name in ("predict_proba", "decision_function", "estimate_prior"):
        assert_allclose(getattr(one, name)(X), getattr(other, name)(X))
    assert_allclose(cost_scorer()(one, X, y), cost_scorer()(other, X, y))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_copy_is_the_fit_with_that_rule(strategy):
    model = RescaledClassifier(strategy=strategy, n_estimators=2, random_state=0)
    model.fit(X, y, WEIGHT)
    for rule in RULES:
        refit = clone(model).set_params(**rule).fit(X, y, WEIGHT)
        assert_same_model(model.with_rule(**rule), refit)


def test_a_prior_that_depends_on_the_target_follows_it():
    forest = RandomForestClassifier(5, min_samples_leaf=2)
    even = RescaledClassifier(forest, strategy="reweight", random_state=0).fit(X, y)
    true = clone(even).set_params(target_prior="train").fit(X, y)
    assert abs(even.fitted_prior_ - true.fitted_prior_).max() > 0.01
    assert_same_model(even.with_rule(target_prior="train"), true)
    assert_same_model(true.with_rule(target_prior="uniform"), even)


def test_a_frozen_estimator():
    frozen = FrozenEstimator(NewtonLogit().fit(X[::2], y[::2]))
    model = RescaledClassifier(frozen, train_prior="cv").fit(X[1::2], y[1::2])
    copy = model.with_rule(cost_matrix=COSTS[0])
    assert_same_model(copy, clone(copy).fit(X[1::2], y[1::2]))


def test_estimated_shares_put_the_probabilities_right():
    rng = np.random.default_rng(0)

    def draw(share):
        labels = rng.random(5000) < share
        return rng.normal(size=(5000, 1)) + 2.0 * labels[:, None], labels

    model, (new, _) = RescaledClassifier().fit(*draw(0.1)), draw(0.7)
    model = model.with_rule(target_prior=model.estimate_prior(new))
    truth = 1 / (1 + 0.3 / 0.7 * np.exp(2 - 2 * new[:, 0]))
    assert np.abs(model.predict_proba(new)[:, 1] - truth).mean() < 0.02


def test_the_original_and_the_copy_are_apart(spy):
    before, shares = pickle.dumps(MODEL), np.array([0.6, 0.4])
    fits = spy(NewtonLogit, "_set_result")
    copy = MODEL.with_rule(target_prior=shares)
    assert not fits
    expected = copy.predict(X, cost_matrix=COSTS)
    shares[:] = 0.01, 0.99
    assert_array_equal(copy.predict(X, cost_matrix=COSTS), expected)
    assert_same_model(pickle.loads(pickle.dumps(copy)), copy)
    assert_same_model(clone(copy).fit(X, y), copy)
    copy.set_params(estimator__C=0.01).fit(X[:200], y[:200])
    assert pickle.dumps(MODEL) == before


def test_the_other_part_stays_as_it_was_fitted():
    model = RescaledClassifier(cost_matrix=[[0, 4], [1, 0]]).fit(X, y)
    model.set_params(cost_matrix=None, target_prior="uniform", strategy="smote")
    copy = model.with_rule(target_prior=[0.1, 0.9])
    assert_same_model(copy, RescaledClassifier(**RULES[-1]).fit(X, y))
    assert_allclose(model.with_rule().target_prior_[0], np.mean(y == "bad"))


def test_summary_has_the_new_intercept():
    copy = MODEL.with_rule(target_prior=[0.2, 0.8])
    refit = RescaledClassifier(target_prior=[0.2, 0.8]).fit(X, y)
    assert str(summary(copy, X, y)) == str(summary(refit, X, y))
    assert str(summary(copy, X, y)) != str(summary(MODEL, X, y))


@pytest.mark.slow
def test_the_copy_exports():
    import onnxruntime

    from sklearn_linear_book.export import to_onnx

    copy = MODEL.with_rule(**RULES[-1])
    session = onnxruntime.InferenceSession(to_onnx(copy, X).SerializeToString())
    labels, p = session.run(None, {session.get_inputs()[0].name: X})
    assert_array_equal(labels, copy.predict(X))
    assert_allclose(p, copy.predict_proba(X))


@pytest.mark.parametrize(
    "rule, message",
    [
        ({"target_prior": "even"}, "'target_prior' parameter"),
        ({"cost_matrix": "equal"}, "'cost_matrix' parameter"),
        ({"target_prior": [0.5, 0.3, 0.2]}, "one share for each"),
        ({"target_prior": [np.nan, 1]}, "NaN"),
        ({"target_prior": {"good": 0.5, "poor": 0.5}}, "label 'poor'"),
        ({"cost_matrix": np.ones((3, 3))}, r"shape \(3, 3\)"),
    ],
)
def test_a_wrong_rule_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        MODEL.with_rule(**rule)
    with pytest.raises(NotFittedError):
        RescaledClassifier().with_rule(**rule)


def test_what_a_fit_refuses_is_refused():
    tree = RescaledClassifier(
        DecisionTreeClassifier(), strategy="undersample", random_state=0
    ).fit(X, y)
    with pytest.raises(ValueError, match="exactly 0 or 1"):
        tree.with_rule(target_prior="train")
    with pytest.raises(ValueError, match="exactly 0 or 1"):
        tree.predict(X, cost_matrix=COSTS)
    ordered = pd.Series(pd.Categorical(y, ["good", "bad"], ordered=True))
    with pytest.raises(ValueError, match=r"dict\(zip\(model.classes_, shares\)\)"):
        RescaledClassifier().fit(X, ordered).with_rule(target_prior=[0.2, 0.8])


def test_a_model_of_an_earlier_release_needs_the_shares_stated():
    state = MODEL.__getstate__()
    lacking = ("_priors", "_class_totals", "_class_order", "_fitted_parameters")
    old = RescaledClassifier.__new__(RescaledClassifier)
    old.__setstate__({k: v for k, v in state.items() if k not in lacking})
    with pytest.raises(ValueError, match=r"state them by with_rule"):
        old.predict(X, cost_matrix=COSTS)
    assert_same_model(old.with_rule(**RULES[-1]), MODEL.with_rule(**RULES[-1]))
