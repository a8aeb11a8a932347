"""`RescaledClassifier`'s balanced costs, measured prior, coefficients and summary."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_linear_book import (
    FisherLDA,
    NewtonLogit,
    PathSearchCV,
    RescaledClassifier,
    summary,
)
from sklearn_linear_book.inference import marginal_effects


def rare(n_classes=2, n_rows=600):
    shares = [0.9, 0.1] if n_classes == 2 else [0.7, 0.2, 0.1]
    options = {"n_informative": 4, "n_redundant": 0, "random_state": 0}
    return make_classification(
        n_rows, 4, n_classes=n_classes, weights=shares, **options
    )


class Stubborn(ClassifierMixin, BaseEstimator):
    """The same probabilities for every row, whatever it was trained on."""

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.tile([0.2, 0.5, 0.3], (len(X), 1))


@pytest.mark.parametrize("strategy", ["threshold", "reweight", "undersample"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_balanced_costs_keep_the_decisions_and_the_true_shares(n_classes, strategy):
    (X, y), weight = rare(n_classes), 1 + np.arange(600) % 2
    default, true, both = (
        RescaledClassifier(strategy=strategy, random_state=0, **options).fit(
            X, y, weight
        )
        for options in ({}, {"target_prior": "train"}, {"cost_matrix": "balanced"})
    )
    assert_array_equal(both.predict(X), default.predict(X))
    assert_allclose(both.predict_proba(X), true.predict_proba(X))
    assert_allclose(both.cost_matrix_[1, 0], weight.sum() / weight[y == 1].sum())


@pytest.mark.parametrize("strategy", ["threshold", "smote", "easy_ensemble"])
def test_measured_prior_of_a_learner_that_ignores_its_rows(strategy):
    X, y = rare(3)
    labels, weight = pd.Series(np.array(list("abc"))[y])[::-1], np.arange(600) % 3
    options = {"train_prior": "cv", "target_prior": "train", "n_estimators": 2}
    model = RescaledClassifier(Stubborn(), strategy=strategy, **options)
    model.fit(pd.DataFrame(X), labels, weight)
    assert_allclose(model.fitted_prior_, [0.2, 0.5, 0.3], rtol=1e-6)
    assert_allclose(model.predict_proba(X)[0], np.bincount(y[::-1], weight) / 600, 1e-6)


def test_measured_prior_of_a_frozen_model_and_of_a_kernel():
    X, y = rare(3)
    options = {"train_prior": "cv", "target_prior": "train", "random_state": 0}
    frozen = FrozenEstimator(
        LogisticRegression(class_weight="balanced").fit(X[::2], y[::2])
    )
    model = RescaledClassifier(frozen, **options).fit(X[1::2], y[1::2])
    assert_allclose(
        model.predict_proba(X[1::2]).mean(axis=0), np.bincount(y[1::2]) / 300, 1e-6
    )
    priors = [
        RescaledClassifier(
            KNeighborsClassifier(15, metric=metric), strategy="undersample", **options
        )
        .fit(data, y)
        .fitted_prior_
        for metric, data in [("euclidean", X), ("precomputed", cdist(X, X))]
    ]
    assert_allclose(*priors)


def test_measured_prior_mends_an_oversampled_forest(real):
    X, y = real.frame("mammography")
    X, new_X, y, new_y = train_test_split(
        X, y, test_size=0.5, stratify=y, random_state=0
    )
    forest, costs = RandomForestClassifier(30), np.array([[0, 1], [20, 0]])
    options = {"strategy": "oversample", "cost_matrix": costs, "random_state": 0}
    counted, measured = (
        RescaledClassifier(forest, train_prior=prior, **options).fit(X, y)
        for prior in ([0.5, 0.5], None)
    )
    assert (
        costs[new_y, measured.predict(new_X)].mean()
        < 0.7 * costs[new_y, counted.predict(new_X)].mean()
    )
    assert_allclose(measured.predict_proba(new_X)[:, 1].mean(), y.mean(), rtol=0.2)


def test_a_prior_that_cannot_be_measured():
    X, y = rare()
    model = RescaledClassifier(
        DecisionTreeClassifier(), strategy="undersample", train_prior="cv"
    )
    with pytest.warns(UserWarning, match="exactly 0 or 1"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="only one"):
        model.fit(X, np.arange(600) == 0)


def gaussians(counts, seed=0, n_features=3):
    y = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(y), n_features))
    return noise + 1.5 * np.eye(n_features)[y], y


@pytest.mark.parametrize(
    "inner, strategy",
    [
        (RandomForestClassifier(10, class_weight="balanced"), "threshold"),
        (RandomForestClassifier(10), "oversample"),
        (AdaBoostClassifier(n_estimators=10), "threshold"),
    ],
    ids=repr,
)
def test_a_count_that_fails_its_check_is_replaced(inner, strategy):
    model = RescaledClassifier(
        inner, strategy=strategy, target_prior="train", random_state=0
    ).fit(*gaussians([1300, 130, 70]))
    new, _ = gaussians([5200, 520, 280], seed=1)
    shares = np.array([1300, 130, 70]) / 1500
    assert_allclose(model.predict_proba(new).mean(axis=0), shares, rtol=0.25)


def test_a_model_that_is_too_sure_is_checked_at_the_target():
    # Naive Bayes counts each copy of a column as new evidence, but its cut is right.
    X, y = gaussians([3000, 300])
    X, model = np.tile(X, 10), RescaledClassifier(GaussianNB(), strategy="oversample")
    model.set_params(random_state=0)
    assert_array_equal(model.fit(X, y).predict(X), model.estimator_.predict(X))
    model.set_params(target_prior="train").fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1].mean(), y.mean(), rtol=0.1)
    grid, options = {"target_prior": ["train", "uniform"]}, {"cv": 2, "refit": False}
    ours, plain = (
        kind(model, grid, **options).fit(X, y).cv_results_["mean_test_score"]
        for kind in (PathSearchCV, GridSearchCV)
    )
    assert_allclose(ours, plain)


def test_a_wide_logit_follows_its_weights_only_in_part():
    model = RescaledClassifier(strategy="reweight", target_prior="train")
    model.fit(*gaussians([360, 40], n_features=150))
    new, _ = gaussians([3600, 400], seed=1, n_features=150)
    assert_allclose(model.predict_proba(new)[:, 1].mean(), 0.1, rtol=0.3)


def test_a_logit_with_many_rows_is_fitted_once(spy):
    fits = spy(NewtonLogit, "fit")
    model = RescaledClassifier().fit(*gaussians([1800, 200]))
    assert len(fits) == 1
    assert_allclose(model.fitted_prior_, [0.9, 0.1])


def test_a_class_of_one_row_does_not_stop_the_measurement():
    X, y = gaussians([40, 100, 1])
    model = RescaledClassifier(Stubborn(), target_prior="train").fit(X, y)
    assert_allclose(model.fitted_prior_, [0.2, 0.5, 0.3], rtol=1e-5)


def test_certain_probabilities_serve_only_the_prior_that_they_have():
    X, y = rare()
    model = RescaledClassifier(
        DecisionTreeClassifier(), strategy="undersample", random_state=0
    )
    assert_array_equal(model.fit(X, y).predict(X), model.estimator_.predict(X))
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        model.set_params(target_prior="train").fit(X, y)


def test_a_sampler_that_needs_every_row_leaves_the_count_unchecked():
    sampler = RandomUnderSampler(sampling_strategy={0: 60, 1: 20})
    model = RescaledClassifier(GaussianNB(), strategy=sampler)
    with pytest.warns(UserWarning, match="counted without a check"):
        model.fit(*gaussians([100, 20]))
    assert_allclose(model.fitted_prior_, [0.75, 0.25])


@pytest.mark.parametrize(
    "inner, options",
    [
        (NewtonLogit(C=1e-5), {}),
        (NewtonLogit(), {"train_prior": [0.1, 0.1, 0.8]}),
        (GaussianNB(var_smoothing=5), {"strategy": "undersample"}),
        (KNeighborsClassifier(1), {}),
        (
            FrozenEstimator(NewtonLogit(C=1e-3).fit(*gaussians([50] * 3, 2))),
            {"train_prior": "cv"},
        ),
    ],
    ids=["shrunk", "misstated", "naive", "neighbour", "frozen"],
)
def test_new_shares_are_found_without_calibration(inner, options):
    model = RescaledClassifier(inner, random_state=0, **options)
    model.fit(*gaussians([5000, 3000, 2000]))
    for counts in ([1000, 3000, 6000], [7900, 2000, 100]):
        new, _ = gaussians(counts, seed=1)
        assert_allclose(model.estimate_prior(new), np.divide(counts, 1e4), atol=0.035)


def test_new_shares_with_a_kernel_and_a_class_without_weight():
    (X, y), (new, _) = gaussians([300, 30, 200]), gaussians([100, 0, 400], seed=1)
    plain, kernel = (
        RescaledClassifier(KNeighborsClassifier(metric=metric))
        .fit(data, y, y != 1)
        .estimate_prior(rows)
        for metric, data, rows in [
            ("euclidean", X, new),
            ("precomputed", cdist(X, X), cdist(new, X)),
        ]
    )
    assert_allclose(kernel, plain)
    assert_allclose(plain, [0.2, 0, 0.8], atol=0.1)


def test_new_shares_that_cannot_be_known_are_refused():
    X, y = gaussians([60, 30, 30])
    with pytest.raises(ValueError, match="do not tell all the classes apart"):
        RescaledClassifier(Stubborn()).fit(X, y).estimate_prior(X)
    stated = RescaledClassifier(GaussianNB(), train_prior=[0.5, 0.25, 0.25]).fit(X, y)
    with pytest.raises(ValueError, match='train_prior="cv"'):
        stated.estimate_prior(X)


def test_a_model_saved_without_class_means_estimates_by_em():
    model = RescaledClassifier().fit(*gaussians([900, 100]))
    for name in ("_class_means", "_fold_members", "_can_rescale"):
        delattr(model, name)
    new, _ = gaussians([500, 500], seed=1)
    shares = pickle.loads(pickle.dumps(model)).estimate_prior(new)
    odds = np.exp(model.estimator_.decision_function(new)) * 9 * shares[1] / shares[0]
    assert_allclose(np.mean(odds / (1 + odds)), shares[1], rtol=1e-6)


@pytest.mark.slow
def test_a_search_shares_nothing_that_it_should_not():
    model = RescaledClassifier(strategy="undersample", random_state=0)
    grid = {
        "train_prior": [None, "cv", [0.4, 0.6]],
        "cost_matrix": [None, "balanced"],
        "estimator__C": [0.01, 1],
    }
    ours, theirs = (
        kind(model, grid, scoring="neg_log_loss", cv=2).fit(*rare()).cv_results_
        for kind in (PathSearchCV, GridSearchCV)
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], rtol=1e-4)


@pytest.mark.parametrize("inner", [None, FisherLDA(), LogisticRegression()], ids=repr)
@pytest.mark.parametrize("n_classes, idle", [(2, None), (3, None), (3, 1)])
def test_coefficients_give_the_corrected_probabilities(inner, n_classes, idle):
    X, y = rare(n_classes)
    model = RescaledClassifier(inner, strategy="smote", target_prior="train")
    model.fit(X, y, y != idle)
    z = X @ model.coef_.T + model.intercept_
    z = z if n_classes > 2 else np.column_stack([0 * z, z])
    assert_allclose(softmax(z, axis=1), model.predict_proba(X), atol=1e-12)


def test_no_coefficients_where_log_odds_are_not_linear():
    for model in [
        RescaledClassifier(SGDClassifier("modified_huber")),
        RescaledClassifier(make_pipeline(StandardScaler(), NewtonLogit())),
        RescaledClassifier(strategy="easy_ensemble", n_estimators=2),
    ]:
        assert not hasattr(model.fit(*rare()), "coef_")


def test_summary_is_for_the_corrected_probabilities():
    X, y = rare()
    model = RescaledClassifier(NewtonLogit(C=np.inf)).fit(X, y)
    table, peer = summary(model, X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    shift = np.eye(5)[0] * np.log((1 - y.mean()) / y.mean())
    assert_allclose(table.coef, peer.params + shift, rtol=1e-6)
    assert_allclose(table.stderr, peer.bse, rtol=1e-6)
    p = expit(sm.add_constant(X) @ table.coef)
    assert_allclose(
        marginal_effects(model, X, y).effect, np.mean(p * (1 - p)) * table.coef[1:]
    )
    lower, upper = table.predict_interval(X).T
    assert ((lower < p) & (p < upper)).all()
    inside = RescaledClassifier(make_pipeline(StandardScaler(), NewtonLogit(C=np.inf)))
    assert_allclose(summary(inside.fit(X, y), X, y).pvalue[1:], peer.pvalues[1:], 1e-5)
    with pytest.raises(ValueError, match='strategy="threshold"'):
        summary(
            model.set_params(strategy="reweight")
            .fit(X, y)
            .set_params(strategy="threshold"),
            X,
            y,
        )


def test_summary_with_a_class_without_weight():
    X, y = rare(3)
    model = RescaledClassifier(NewtonLogit(C=np.inf), target_prior="train")
    table = summary(model.fit(X, y, y != 1), X, y, sample_weight=y != 1)
    peer = sm.Logit(y[y != 1] == 2, sm.add_constant(X[y != 1])).fit(disp=False)
    assert_allclose(table.conf_int, peer.conf_int(), rtol=1e-6)
