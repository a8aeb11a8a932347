"""Costs by row in searches, against a loop over the folds."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_linear_book import NewtonLogit, PathSearchCV, RescaledClassifier
from sklearn_linear_book.metrics import cost_scorer
from tests.support.loans import COSTS, TABLE, WEIGHT, X, decide, losses, y

CV = KFold(3, shuffle=True, random_state=0)
GRID = {"estimator__C": [0.003, 1.0]}


@pytest.fixture(autouse=True)
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def by_hand(C=1.0, rule=decide, weight=None, features=X):
    scores = []
    for train, test in CV.split(X):
        own = [None if weight is None else weight[rows] for rows in (train, test)]
        logit = NewtonLogit(C=C).fit(features[train], y[train], own[0])
        predicted = rule(logit.predict_proba(features[test])[:, 0], test)
        scores.append(-np.average(losses(predicted, test), weights=own[1]))
    return np.array(scores)


def likeliest(p_bad, rows):
    return np.where(p_bad > 0.5, "bad", "good")


@pytest.mark.parametrize("kind", [GridSearchCV, PathSearchCV])
@pytest.mark.parametrize("costs", [COSTS, TABLE], ids=["array", "table"])
def test_a_search_over_a_pipeline_decides_and_scores_by_row(kind, costs):
    inner = NewtonLogit().set_fit_request(sample_weight=True)
    last = RescaledClassifier(inner).set_fit_request(sample_weight=True)
    model = make_pipeline(FunctionTransformer(np.tanh), last)
    grid = {"rescaledclassifier__estimator__C": GRID["estimator__C"]}
    scorer = cost_scorer().set_score_request(sample_weight=True)
    search = kind(model, grid, scoring=scorer, cv=CV, error_score="raise")
    search.fit(X, y, cost_matrix=costs, sample_weight=WEIGHT)
    expected = [by_hand(C, decide, WEIGHT, np.tanh(X)).mean() for C in (0.003, 1)]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    predicted = search.best_estimator_.predict(X, cost_matrix=costs)
    assert_allclose(search.score(X, y, cost_matrix=costs), -losses(predicted).mean())


def test_the_default_score_of_a_path_search_takes_the_costs():
    search = PathSearchCV(RescaledClassifier(), GRID, cv=CV)
    model = make_pipeline(FunctionTransformer(), search).fit(X, y, cost_matrix=COSTS)
    assert_allclose(search.best_score_, by_hand().mean())
    p_bad = NewtonLogit().fit(X, y).predict_proba(X)[:, 0]
    assert_array_equal(model.predict(X, cost_matrix=COSTS), decide(p_bad))


def test_only_the_default_score_weights_the_classes_to_a_stated_prior():
    model = RescaledClassifier(target_prior={"bad": 0.7, "good": 0.3})
    search = PathSearchCV(model, GRID, cv=CV).fit(X, y, cost_matrix=COSTS)
    loss = losses(search.predict(X, cost_matrix=COSTS))
    at_target = 0.7 * loss[y == "bad"].mean() + 0.3 * loss[y == "good"].mean()
    assert_allclose(search.score(X, y, cost_matrix=COSTS), -at_target)
    assert_allclose(cost_scorer()(search, X, y, cost_matrix=COSTS), -loss.mean())


@pytest.mark.parametrize("kind", [GridSearchCV, PathSearchCV])
def test_nested_cross_validation(kind):
    grid = {"estimator__C": [1.0]}
    search = kind(RescaledClassifier(), grid, scoring=cost_scorer(), cv=2)
    scoring = {"cost": cost_scorer(), "accuracy": "accuracy"}
    result = cross_validate(
        search, X, y, scoring=scoring, cv=CV, params={"cost_matrix": COSTS}
    )
    assert_allclose(result["test_cost"], by_hand())


def test_a_model_that_takes_no_costs_is_only_judged_by_them():
    declines = RescaledClassifier(target_prior="train")
    for model in (NewtonLogit(), declines.set_predict_request(cost_matrix=False)):
        result = cross_validate(
            model, X, y, scoring=cost_scorer(), cv=CV, params={"cost_matrix": COSTS}
        )
        assert_allclose(result["test_score"], by_hand(rule=likeliest))


def test_costs_under_another_name():
    model = RescaledClassifier().set_predict_request(cost_matrix="stakes")
    for scoring in (None, cost_scorer().set_score_request(cost_matrix="stakes")):
        search = PathSearchCV(model, GRID, scoring=scoring, cv=CV)
        assert_allclose(search.fit(X, y, stakes=COSTS).best_score_, by_hand().mean())


def test_one_routed_matrix_is_not_split():
    routed = PathSearchCV(RescaledClassifier(), GRID).fit(X, y, cost_matrix=COSTS[0])
    fixed = GridSearchCV(
        RescaledClassifier(cost_matrix=COSTS[0]), GRID, scoring=cost_scorer(COSTS[0])
    )
    assert_allclose(routed.best_score_, fixed.fit(X, y).best_score_)


def test_a_matrix_that_a_search_takes_for_rows_is_refused():
    """With as many rows as classes, scikit-learn splits even a single matrix."""
    rows, labels = np.array([[0.0], [1], [2]]), [0, 1, 2]
    with pytest.raises(ValueError, match=r"cost_matrix has shape \(2, 3\)"):
        cross_validate(
            RescaledClassifier(),
            rows,
            labels,
            scoring=cost_scorer(),
            cv=[([0, 1], [1, 2])],
            params={"cost_matrix": 1 - np.eye(3)},
            error_score="raise",
        )


def test_a_table_serves_a_fold_that_lacks_a_class():
    labels, table = np.where(np.arange(600) < 5, "fraud", y), TABLE.copy()
    for known in ("bad", "good"):
        table["fraud", known], table[known, "fraud"] = 1000.0, 1.0
    model = RescaledClassifier().fit(X[5:], y[5:])
    p_bad = NewtonLogit().fit(X[5:], y[5:]).predict_proba(X)[:, 0]
    expected = (5000 + losses(decide(p_bad))[5:].sum()) / 600
    assert_allclose(cost_scorer()(model, X, labels, cost_matrix=table), -expected)
    with pytest.raises(ValueError, match="Where a fold may lack a class"):
        cost_scorer()(model, X, labels, cost_matrix=np.ones((600, 3, 3)))


def test_costs_that_would_be_misread_are_refused():
    with pytest.raises(ValueError, match="costs for 200 rows, but there are 600"):
        PathSearchCV(RescaledClassifier(), GRID, cv=3).fit(
            X, y, cost_matrix=COSTS[:200]
        )
    with pytest.raises(TypeError, match="not routed"):
        GridSearchCV(RescaledClassifier(), GRID).fit(X, y, cost_matrix=COSTS)
    search = GridSearchCV(RescaledClassifier(), GRID, scoring=cost_scorer(COSTS[0]))
    with pytest.raises(ValueError, match="set_score_request"):
        search.fit(X, y, cost_matrix=COSTS)


def test_the_scorer_on_dask():
    ordered = pd.Series(pd.Categorical(y, ["good", "bad"], ordered=True))
    model, lazy = RescaledClassifier().fit(X, ordered), da.from_array(X, (250, 3))
    loss = losses(decide(NewtonLogit().fit(X, y).predict_proba(X)[:, 0]))
    for costs in (TABLE, dd.from_pandas(TABLE, npartitions=2)):
        score = cost_scorer()(model, lazy, y, cost_matrix=costs, sample_weight=WEIGHT)
        assert_allclose(score, -np.average(loss, weights=WEIGHT))
    with pytest.raises(ValueError, match="could follow either order"):
        cost_scorer()(model, lazy, y, cost_matrix=da.from_array(COSTS))


@pytest.mark.slow
def test_a_search_on_dask():
    search = PathSearchCV(RescaledClassifier(), GRID, cv=CV, error_score="raise")
    search.fit(da.from_array(X, (300, 3)), y, cost_matrix=da.from_array(COSTS, 250))
    assert_allclose(search.best_score_, by_hand().mean())


def test_leave_one_out_is_judged_by_each_rows_costs():
    search = PathSearchCV(NewtonLogit(), {"C": [1.0]}, scoring=cost_scorer(), cv="loo")
    search.set_params(rule="one_se").fit(X[:40], y[:40], cost_matrix=COSTS[:40])
    predicted = cross_val_predict(NewtonLogit(), X[:40], y[:40], cv=LeaveOneOut())
    assert_allclose(search.best_score_, -losses(predicted, slice(40)).mean())
