"""Over `OrdinalLogit`, against fits that are told the order in another way."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import InstanceHardnessThreshold, RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import OrdinalLogit, PathSearchCV, RescaledClassifier
from sklearn_linear_book.metrics import cost_scorer
from sklearn_linear_book.rescaled import STRATEGIES

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2))
RANK = np.digitize(X @ [2, -1] + rng.logistic(size=400), [0.5, 2.5])
WEIGHT = rng.integers(0, 4, 400)
ORDER = ["low", "mid", "high"]
SORTED = [2, 0, 1]  # These are the ranks of the sorted labels.
TEXT = np.array(ORDER)[RANK]
DECLARED = {
    "Series": pd.Series(pd.Categorical(TEXT, ORDER, ordered=True), RANK[::-1]),
    "Categorical": pd.Categorical(TEXT, ["none", *ORDER], ordered=True),
    "Enum": pl.Series(TEXT, dtype=pl.Enum(ORDER)),
    "numbers": pd.Series(pd.Categorical.from_codes(RANK, [5, 9, 1], ordered=True)),
}
DISTANCE = np.abs(np.subtract.outer(range(3), range(3))) * [[1], [1], [3]]
TABLE = pd.DataFrame(DISTANCE, ORDER, ORDER)
SAMPLERS = [
    SMOTE(),
    RandomUnderSampler(),
    InstanceHardnessThreshold(estimator=OrdinalLogit(), cv=2),
]


def rescaled(inner=None, **parameters):
    inner = OrdinalLogit() if inner is None else inner
    return RescaledClassifier(inner, n_estimators=2, random_state=0, **parameters)


@pytest.mark.parametrize("strategy", [*STRATEGIES, *SAMPLERS], ids=str)
def test_every_strategy_hands_on_the_order(strategy):
    stated = rescaled(OrdinalLogit(order=ORDER), strategy=strategy).fit(X, TEXT, WEIGHT)
    for y in DECLARED.values():
        model = rescaled(strategy=strategy).fit(X, y, WEIGHT)
        in_folds = [each for members, _ in model._fold_members for each in members]
        for member in model.estimators_ + in_folds:
            assert_array_equal(member.order_, model.classes_[[1, 2, 0]])
        assert_allclose(model.predict_proba(X), stated.predict_proba(X))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_rule_is_that_on_the_ordinal_probabilities(link):
    p = OrdinalLogit(link=link).fit(X, RANK).predict_proba(X)
    model = rescaled(OrdinalLogit(link=link)).fit(X, DECLARED["Enum"])
    even = p / np.bincount(RANK)
    even /= even.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X), even[:, SORTED])
    assert_allclose(np.exp(model.predict_log_proba(X)), even[:, SORTED])
    cheapest = np.array(ORDER)[(p @ DISTANCE).argmin(axis=1)]
    assert_array_equal(model.predict(X, cost_matrix=TABLE), cheapest)
    assert not hasattr(model, "coef_")


def test_a_middle_class_without_weight():
    model = rescaled(cost_matrix=TABLE).fit(X, DECLARED["Series"], RANK != 1)
    p = OrdinalLogit().fit(X[RANK != 1], RANK[RANK != 1]).predict_proba(X)
    assert_allclose(model.predict_proba(X), np.c_[p[:, ::-1], np.zeros(400)])
    assert "mid" not in model.predict(X)


def test_a_search_keeps_the_order():
    model = make_pipeline(StandardScaler(), rescaled(strategy="reweight"))
    grid = {"rescaledclassifier__estimator__C": [0.01, 1]}
    by_label = clone(model).set_params(rescaledclassifier__cost_matrix=TABLE)
    search = PathSearchCV(by_label, grid, cv=2).fit(X, DECLARED["Series"])
    model.set_params(rescaledclassifier__cost_matrix=DISTANCE)
    plain = GridSearchCV(model, grid, scoring=cost_scorer(DISTANCE), cv=2).fit(X, RANK)
    assert_allclose(
        search.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"]
    )


def test_an_array_is_refused_where_the_model_has_another_order():
    inner = OrdinalLogit(order=ORDER)
    fitted = clone(inner).fit(X, TEXT)
    frozen = rescaled(FrozenEstimator(fitted), train_prior="cv", cost_matrix=DISTANCE)
    for refused in (
        lambda: rescaled(inner, cost_matrix=DISTANCE).fit(X, TEXT),
        lambda: rescaled(inner, train_prior=[0.5, 0.3, 0.2]).fit(X, TEXT),
        lambda: rescaled(make_pipeline(inner), target_prior=[1, 0, 0]).fit(X, TEXT),
        lambda: frozen.fit(X, TEXT),
        lambda: rescaled(inner).fit(X, TEXT).predict(X, cost_matrix=DISTANCE),
        lambda: cost_scorer(DISTANCE)(fitted, X, TEXT),
    ):
        with pytest.raises(ValueError, match="could follow either order"):
            refused()


def test_text_without_an_order_is_refused():
    for features in (X, da.from_array(X)):
        with pytest.raises(ValueError, match="no order of their own"):
            rescaled().fit(features, TEXT)


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy", ["threshold", "reweight", "undersample", "easy_ensemble"]
)
@pytest.mark.parametrize("kind", ["Series", "numbers"])
def test_on_dask(strategy, kind):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=DECLARED[kind].array, w=WEIGHT)
    frame["side"] = pd.Categorical(np.where(X[:, 0] > 0, "left", "right"))
    lazy, columns = dd.from_pandas(frame, npartitions=2), ["a", "b", "side"]
    model = rescaled(OrdinalLogit(link="probit", tol=1e-12), strategy=strategy)
    on_dask = clone(model).fit(lazy[columns], lazy["y"], lazy["w"])
    model.fit(frame[columns], frame["y"], WEIGHT)
    assert_array_equal(on_dask.estimators_[0].order_, model.classes_[[1, 2, 0]])
    p = on_dask.predict_proba(lazy[columns]).compute()
    assert_allclose(p, model.predict_proba(frame[columns]), atol=1e-6)
    shares = on_dask.estimate_prior(frame[columns])
    assert_allclose(shares, model.estimate_prior(frame[columns]), atol=1e-5)


def test_a_frozen_model_may_know_classes_that_an_ordered_y_lacks():
    fitted, kept = OrdinalLogit().fit(X, RANK), RANK < 2
    y = pd.Categorical(RANK[kept], ordered=True)
    model = rescaled(FrozenEstimator(fitted), train_prior=np.full(3, 1 / 3))
    assert_allclose(model.fit(X[kept], y).predict_proba(X), fitted.predict_proba(X))
