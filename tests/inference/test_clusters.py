"""Two-way clusters, and the terms that one cluster or row determines."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_linear_book import (
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    OrdinalLogit,
    summary,
)
from sklearn_linear_book.inference import _sandwich_bias, anova, marginal_effects


def panel(rng, n_firms=40, n_years=30, n_rows=900):
    """Noise that firms and years share, in both columns and in y."""
    groups = np.c_[
        rng.integers(n_firms, size=n_rows), rng.integers(n_years, size=n_rows)
    ]
    of_firms, of_years = rng.normal(size=(n_firms, 3)), rng.normal(size=(n_years, 3))
    values = of_firms[groups[:, 0]] + of_years[groups[:, 1]]
    values += rng.normal(size=(n_rows, 3))
    return values[:, :2], values[:, 2], groups


def clustered(model, X, y, groups, report=summary):
    return report(model.fit(X, y), X, y, cov="cluster", groups=groups)


def theirs(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


HOLDERS = {
    "array": np.array,
    "rows": lambda groups: groups.tolist(),
    "columns": lambda groups: tuple(groups.T),
    "pandas": lambda groups: pd.DataFrame(groups).astype({0: str, 1: "category"}),
    "index": lambda groups: pd.MultiIndex.from_arrays(groups.T),
    "records": lambda groups: np.rec.fromarrays(groups.T),
    "polars": lambda groups: pl.DataFrame(
        {"a": groups[:, 0].astype(str), "b": groups[:, 1]}
    ),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_two_ways_equal_statsmodels(holder, container):
    X, y, groups = panel(np.random.default_rng(0))
    table = clustered(LeastSquares(), container(X), y, HOLDERS[holder](groups))
    peer = sm.OLS(y, sm.add_constant(X)).fit(**theirs(groups), use_t=True)
    assert_allclose(table.covariance, peer.cov_params())
    assert_allclose(table.conf_int, peer.conf_int())
    assert "in 40 and 30 clusters" in table.notes[0]


def test_a_list_of_columns_has_as_many_ways_as_items():
    X, y, groups = panel(np.random.default_rng(0))
    firm, year = groups.T
    peer = sm.OLS(y, sm.add_constant(X)).fit(**theirs(firm))
    for one in ([firm], pd.Index(firm)):
        assert_allclose(clustered(LeastSquares(), X, y, one).stderr, peer.bse)
    with pytest.raises(ValueError, match="groups has 3 columns"):
        clustered(LeastSquares(), X, y, (firm, year, firm))


def test_two_ways_for_many_classes():
    X, y, groups = panel(np.random.default_rng(0))
    y = np.digitize(y, [-1, 1])
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, **theirs(groups))
    table = clustered(NewtonLogit(C=np.inf), X, y, groups)
    assert_allclose(table.covariance, peer.cov_params(), rtol=1e-6)


def test_two_ways_with_counts_for_weights():
    X, y, groups = panel(np.random.default_rng(0))
    weight = np.arange(900) % 3 * (groups[:, 0] > 0)  # The first firm has no weight.
    rows = np.arange(900).repeat(weight)
    peer = sm.OLS(y[rows], sm.add_constant(X[rows])).fit(**theirs(groups[rows]))
    model = LeastSquares().fit(X, y, weight)
    table = summary(model, X, y, sample_weight=weight, cov="cluster", groups=groups)
    assert_allclose(table.covariance, peer.cov_params())


def test_a_way_within_the_other_adds_nothing():
    X, y, groups = panel(np.random.default_rng(0))
    firm, both = groups[:, 0], np.c_[groups[:, 0], groups @ [2, 0] + groups[:, 1] % 2]
    assert_allclose(*(clustered(LeastSquares(), X, y, g).pvalue for g in (firm, both)))


def test_a_negative_two_way_variance_is_no_error():
    firm, year = np.divmod(np.arange(36), 6)
    y = (-1.0) ** (firm + year)  # It sums to zero in each firm and each year.
    table = clustered(
        LeastSquares(fit_intercept=False), np.ones((36, 1)), y, (firm, year)
    )
    assert np.isnan(table.stderr).all()
    assert "negative" in str(table)


@pytest.mark.parametrize("kind", ["memory", "array", "frame"])
def test_clusters_that_span_the_chunks_of_dask(kind):
    X, y, groups = panel(np.random.default_rng(0))
    X = np.c_[X, groups[:, 0] == 3]
    held = {
        "memory": groups,
        "array": da.from_array(groups, chunks=(400, 1)),
        "frame": dd.from_pandas(pd.DataFrame(groups).add_prefix("g"), npartitions=2),
    }
    table = clustered(LeastSquares(), da.from_array(X, (300, -1)), y, held[kind])
    expected = sm.OLS(y, sm.add_constant(X)).fit(**theirs(groups)).bse
    assert_allclose(table.stderr, [*expected[:3], np.nan])


def test_insteval(real):
    X, y = real.frame("insteval")
    groups, X = X[["s", "d"]], X[["service"]].astype(float)
    codes = np.column_stack([groups[name].factorize()[0] for name in groups])
    peer = sm.OLS(y, sm.add_constant(X)).fit(**theirs(codes))
    table = clustered(LeastSquares(), X, y, groups)
    assert_allclose(table.stderr, peer.bse)
    assert_allclose(table.stderr[1], 0.04648, atol=5e-6)


@pytest.mark.slow
def test_two_ways_reject_noise_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    tables = [clustered(LeastSquares(), *panel(rng)) for _ in range(300)]
    assert 0.03 < np.mean([table.pvalue[1:] < 0.05 for table in tables]) < 0.09


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["amounts", "ratings"])
def test_two_way_intervals_cover_95_percent_where_one_way_falls_short(kind):
    rng, truth, hits = np.random.default_rng(0), np.array([0.3, -0.2]), []
    for _ in range(200):
        X, noise, groups = panel(rng, 60, 60, 1200)
        model, y = LeastSquares(), X @ truth + noise / np.sqrt(3)
        if kind == "ratings":  # The noise is standard normal, as the probit has it.
            model, y = (
                OrdinalLogit(link="probit", C=np.inf),
                np.digitize(y, [-0.5, 0.5]),
            )
        tables = (clustered(model, X, y, own) for own in (groups, groups[:, 0]))
        limits = np.array([table.conf_int[-2:] for table in tables])
        hits.append((limits[..., 0] < truth) & (truth < limits[..., 1]))
    two_ways, one_way = np.mean(hits, axis=(0, 2))
    assert 0.925 < two_ways < 0.975
    assert one_way < 0.9


FIRM, YEAR = np.divmod(np.arange(600), 15)
TREATMENTS = {
    "one firm": FIRM == 0,
    "one firm, later": (FIRM == 0) & (YEAR > 6),
    "and a stray row": (FIRM == 0) | (np.arange(600) == 599),
    "far larger there": np.where(FIRM == 0, 1.0, 0.01 * np.sin(np.arange(600))),
}


@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize(
    "model, n_values",
    [
        (LeastSquares(), 5),
        (GeneralizedLinearModel(family="poisson"), 5),
        (NewtonLogit(C=np.inf), 3),
    ],
    ids=["least squares", "poisson", "classes"],
)
def test_a_term_that_one_cluster_determines_has_no_error(model, n_values, treatment):
    rng = np.random.default_rng(0)
    X, y = (
        np.c_[TREATMENTS[treatment], rng.normal(size=600)],
        rng.integers(n_values, size=600),
    )
    y[:15] = np.arange(15) % n_values  # Each class occurs there, so none is separated.
    table = clustered(model, X, y, FIRM)
    assert (np.isnan(table.pvalue) == [False, True, False]).all()
    assert np.isfinite(table.coef).all()
    assert "one cluster nearly determines" in table.notes[-1]
    assert table.notes[-1].endswith("['x0'].")
    assert np.isnan(table.wald_test(["x0", "x1"]).pvalue)
    assert_array_equal(
        np.isnan(table.predict_interval([[1, 0], [0, 0]])).reshape(2, -1).all(axis=1),
        [True, False],
    )
    for report in (anova, marginal_effects):
        assert (
            np.isnan(clustered(model, X, y, FIRM, report).pvalue) == [True, False]
        ).all()


@pytest.mark.parametrize("entries_per_pass", [2**22, 2000])
def test_a_slope_beside_fixed_effects_keeps_its_error(entries_per_pass, monkeypatch):
    monkeypatch.setattr(_sandwich_bias, "_ENTRIES_PER_PASS", entries_per_pass)
    rng = np.random.default_rng(0)
    X, y = (
        np.c_[rng.normal(size=600) + FIRM / 10, np.eye(40)[FIRM, 1:]],
        rng.normal(size=600),
    )
    table = clustered(LeastSquares(), X, y, FIRM)
    peer = sm.OLS(y, sm.add_constant(X)).fit(**theirs(FIRM))
    assert_allclose(table.stderr[1], peer.bse[1])
    assert np.isnan(table.stderr[[0, 2, 3]]).all()


def test_a_treated_firm_has_no_error_though_it_is_far_out_in_other_columns():
    # Most of its variance then comes from the slopes, which all firms inform.
    firms = sm.datasets.grunfeld.load_pandas().data
    X = np.c_[firms["firm"] == "General Motors", firms[["value", "capital"]]]
    for report in (summary, anova, marginal_effects):
        table = clustered(LeastSquares(), X, firms["invest"], firms["firm"], report)
        assert np.isnan(table.pvalue[-3:]).tolist() == [True, False, False]


def test_a_mean_effect_beside_fixed_effects_keeps_its_error():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=600), np.eye(40)[FIRM, 1:]]
    y = rng.poisson(np.exp(1 + X[:, 0] / 2))
    model = GeneralizedLinearModel(family="poisson")
    table = clustered(model, X, y, FIRM, marginal_effects)
    peer = sm.Poisson(y, sm.add_constant(X)).fit(disp=False, **theirs(FIRM))
    assert_allclose(table.stderr[0], peer.get_margeff().margeff_se[0], rtol=1e-4)
    assert np.isnan(table.stderr[1:]).all()


def test_a_factor_with_a_level_in_one_cluster_has_no_joint_test():
    # The first level is the rare one, so no single coefficient need show it.
    level = np.where(FIRM == 0, 0, 1 + FIRM % 2)[:, None]
    y = np.random.default_rng(0).normal(size=600)
    model = make_pipeline(OneHotEncoder(), LeastSquares())
    table = clustered(model, level, y, FIRM, anova)
    assert np.isnan(table.pvalue).all()
    assert "one cluster" in str(table)


@pytest.mark.parametrize("cov", ["robust", "HC1", "HC3"])
def test_a_term_that_one_row_determines_has_no_error(cov):
    rng = np.random.default_rng(0)
    X, y = np.c_[np.eye(200, 1), rng.normal(size=200)], rng.normal(size=200)
    table = summary(LeastSquares().fit(X, y), X, y, cov=cov)
    assert np.isnan(table.pvalue).tolist() == [False, True, False]
    assert "one row nearly determines" in table.notes[-1]


@pytest.mark.parametrize("n_treated, is_noted", [(3, True), (20, False)])
def test_a_term_that_a_few_clusters_determine_is_named(n_treated, is_noted):
    X, y = np.c_[n_treated > FIRM], np.random.default_rng(0).normal(size=600)
    table = clustered(LeastSquares(), X, y, FIRM)
    peer = sm.OLS(y, sm.add_constant(1.0 * X)).fit(**theirs(FIRM))
    assert_allclose(table.stderr, peer.bse)
    assert ("A few clusters determine ['x0']" in str(table)) == is_noted
