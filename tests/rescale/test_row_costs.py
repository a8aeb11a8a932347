"""Costs that are given to `predict`, against decisions worked out by hand."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import NewtonLogit, RescaledClassifier
from sklearn_linear_book.metrics import cost_scorer, mean_cost
from sklearn_linear_book.rescaled import STRATEGIES
from tests.support.dask_data import untidy
from tests.support.loans import AMOUNT, COSTS, TABLE, WEIGHT, X, decide, losses, y

MODEL = RescaledClassifier().fit(X, y)
P_BAD = NewtonLogit().fit(X, y).predict_proba(X)[:, 0]
STRUCTS = pl.DataFrame(
    {"good": [{"bad": 5.0}] * 600, "bad": [{"good": amount} for amount in AMOUNT]}
)
FORMS = {"array": COSTS, "list": COSTS.tolist(), "pandas": TABLE, "polars": STRUCTS}


@pytest.mark.parametrize("costs", FORMS.values(), ids=FORMS)
def test_each_row_is_decided_by_its_costs_at_the_true_shares(costs):
    predicted = MODEL.predict(X, cost_matrix=costs)
    assert_array_equal(predicted, decide(P_BAD))
    expected = np.c_[(1 - P_BAD) * 5, P_BAD * AMOUNT]
    assert_allclose(MODEL.expected_cost(X, cost_matrix=costs), expected)
    assert_allclose(
        mean_cost(y, predicted, cost_matrix=costs, sample_weight=WEIGHT),
        np.average(losses(predicted), weights=WEIGHT),
    )
    assert_allclose(MODEL.target_prior_, 0.5)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("fitted_costs", [None, [[0, 1], [7, 0]]])
def test_given_costs_decide_as_a_fit_with_them(strategy, fitted_costs):
    model = RescaledClassifier(strategy=strategy, n_estimators=2, random_state=0)
    refit = clone(model).set_params(cost_matrix=COSTS[0]).fit(X, y, WEIGHT)
    model.set_params(cost_matrix=fitted_costs).fit(X, y, WEIGHT)
    for costs in (COSTS[0], np.tile(COSTS[0], (600, 1, 1))):
        assert_array_equal(model.predict(X, cost_matrix=costs), refit.predict(X))
        assert_allclose(
            model.expected_cost(X, cost_matrix=costs), refit.expected_cost(X)
        )


def test_a_stated_prior_stays_under_given_costs():
    model = RescaledClassifier(target_prior={"bad": 0.6, "good": 0.4}).fit(X, y)
    share = np.mean(y == "bad")
    odds = P_BAD / (1 - P_BAD) * (0.6 / 0.4) / (share / (1 - share))
    assert_array_equal(model.predict(X, cost_matrix=COSTS), decide(odds / (1 + odds)))


def test_as_many_rows_as_classes():
    for costs in (COSTS[:2], COSTS[0]):
        p = np.c_[P_BAD, 1 - P_BAD][:2, :, None]
        assert_allclose(
            MODEL.expected_cost(X[:2], cost_matrix=costs), (p * costs).sum(axis=1)
        )
    assert mean_cost(["bad", "good"], ["good"] * 2, cost_matrix=COSTS[:2]) == (
        AMOUNT[0] / 2
    )


def test_a_pipeline_passes_the_costs_on():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make_pipeline(StandardScaler(), RescaledClassifier()).fit(frame, y)
    plain = make_pipeline(StandardScaler(), NewtonLogit()).fit(frame, y)
    expected = decide(plain.predict_proba(frame)[:, 0])
    assert_array_equal(model.predict(frame, cost_matrix=TABLE), expected)


def test_a_class_without_weight_is_never_predicted():
    labels = np.where(np.arange(600) < 20, "unsure", y)
    model = RescaledClassifier().fit(X, labels, labels != "unsure")
    costs = np.zeros((600, 3, 3))  # To be unsure would cost nothing.
    costs[:, :2, :2] = COSTS
    p_bad = NewtonLogit().fit(X[20:], y[20:]).predict_proba(X)[:, 0]
    assert_array_equal(model.predict(X, cost_matrix=costs), decide(p_bad))
    assert np.isposinf(model.expected_cost(X, cost_matrix=costs)[:, 2]).all()


def test_a_table_may_price_right_answers():
    table = TABLE.copy()
    table["good", "good"] = -AMOUNT
    assert_allclose(
        mean_cost(y, y, cost_matrix=table), -np.mean(AMOUNT * (y == "good"))
    )
    assert mean_cost(["good"], ["good"], cost_matrix=table[:1]) == -AMOUNT[0]


@pytest.mark.parametrize(
    "costs, message",
    [
        (COSTS[1:], "costs for 599 rows, but there are 600"),
        (COSTS[:1], "costs for 1 rows, but there are 600"),
        (COSTS.T, r"need the shape \(rows, true, predicted\)"),
        (COSTS[..., None], r"need the shape \(rows, true, predicted\)"),
        (COSTS[:, 0], r"shape \(600, 2\), but needs a row"),
        (AMOUNT, r"shape \(600,\), but needs a row"),
        (np.where(COSTS > 99, np.nan, COSTS), "NaN or infinity"),
        (TABLE.where(TABLE < 99), "NaN or infinity"),
        (STRUCTS.shift(1), "NaN or infinity"),
        (TABLE.rename(columns={"bad": "poor"}), "label 'poor'"),
        (TABLE.iloc[:, :1], r"lacks \('bad', 'good'\)"),
        (TABLE.iloc[:, [0, 1, 1]], "repeats one"),
        ([pd.DataFrame(COSTS[0], *[["good", "bad"]] * 2)] * 600, "a list of frames"),
    ],
)
def test_wrong_costs_are_refused(costs, message):
    for method in (MODEL.predict, MODEL.expected_cost):
        with pytest.raises(ValueError, match=message):
            method(X, cost_matrix=costs)
    with pytest.raises(ValueError, match=message):
        mean_cost(y, y, cost_matrix=costs)


@pytest.mark.parametrize("costs", [COSTS, TABLE])
def test_costs_by_row_are_refused_where_no_fold_could_split_them(costs):
    with pytest.raises(ValueError, match="Pass costs by row to predict"):
        RescaledClassifier(cost_matrix=costs).fit(X, y)
    with pytest.raises(ValueError, match="Pass costs by row to predict"):
        MODEL.with_rule(cost_matrix=costs)
    with pytest.raises(ValueError, match=r"search.fit\(X, y, cost_matrix=costs\)"):
        cost_scorer(costs)
    with pytest.raises(NotFittedError):
        RescaledClassifier().predict(X, cost_matrix=costs)


def test_an_array_is_refused_where_y_declares_another_order():
    ordered = pl.Series(y, dtype=pl.Enum(["good", "bad"]))
    model = RescaledClassifier().fit(X, ordered)
    for costs in (COSTS, COSTS[0]):
        with pytest.raises(ValueError, match="could follow either order"):
            model.predict(X, cost_matrix=costs)
        with pytest.raises(ValueError, match="could follow either order"):
            mean_cost(ordered, y, cost_matrix=costs)
    assert_array_equal(model.predict(X, cost_matrix=STRUCTS), decide(P_BAD))
    swapped = mean_cost(
        ordered, decide(P_BAD), cost_matrix=COSTS[:, ::-1, ::-1], labels=["good", "bad"]
    )
    assert_allclose(swapped, losses(decide(P_BAD)).mean())


ON_DASK = {
    "array": COSTS,
    "table": TABLE,
    "Dask array": da.from_array(COSTS, chunks=(250, 2, 1)),
    "unknown chunks": untidy(COSTS, (100, 500)),
    "Dask frame": dd.from_pandas(TABLE, npartitions=3),
}


@pytest.mark.parametrize("costs", ON_DASK.values(), ids=ON_DASK)
def test_costs_by_row_on_dask(costs):
    lazy = untidy(X, (7, 0, 193, 400))
    assert_array_equal(MODEL.predict(lazy, cost_matrix=costs).compute(), decide(P_BAD))
    expected = MODEL.expected_cost(lazy, cost_matrix=costs).compute()
    assert_allclose(expected[:, 1], P_BAD * AMOUNT)


def test_one_matrix_and_wrong_costs_on_dask():
    lazy = da.from_array(X, chunks=(2, 3))[:6]  # A chunk has as many rows as classes.
    expected = MODEL.expected_cost(lazy, cost_matrix=COSTS[0]).compute()
    assert_allclose(expected[:, 1], P_BAD[:6] * AMOUNT[0])
    with pytest.raises(ValueError, match="X has 6 rows but cost_matrix has 600"):
        MODEL.predict(lazy, cost_matrix=COSTS)
    with pytest.raises(ValueError, match="NaN or infinity"):
        MODEL.predict(lazy, cost_matrix=da.full((6, 2, 2), np.nan)).compute()
    with pytest.raises(TypeError, match=r"cost_matrix.compute\(\)"):
        MODEL.predict(X, cost_matrix=ON_DASK["Dask array"])
