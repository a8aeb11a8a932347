"""How the reports read `groups`, and what they print where a fit is doubtful."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import sklearn_linear_book as book
from sklearn_linear_book.inference import anova, diagnostics, marginal_effects

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.integers(40, size=(400, 2)), columns=["dept", "year"])
X["x"] = rng.normal(size=400) + rng.normal(size=40)[X["dept"]]
Y = X["x"] + rng.normal(size=400) + rng.normal(size=40)[X["dept"]]
MODEL = make_pipeline(
    make_column_transformer(("passthrough", ["x"])), book.LeastSquares()
).fit(X, Y)


@pytest.mark.parametrize("groups", ["dept", ["dept", "year"]])
def test_groups_by_name_give_the_errors_of_statsmodels(groups):
    expected = sm.OLS(Y, sm.add_constant(X["x"])).fit(
        cov_type="cluster", cov_kwds={"groups": X[groups].to_numpy()}
    )
    table = book.summary(MODEL, X, Y, cov="cluster", groups=groups)
    assert_allclose(table.stderr, expected.bse)


@pytest.mark.parametrize("report", [book.summary, anova, marginal_effects, diagnostics])
def test_unknown_names_and_reordered_groups_are_refused(report):
    with pytest.raises(ValueError, match="X has no such columns"):
        report(MODEL, X, Y, cov="cluster", groups="firm")
    moved = X.sort_values("x")
    for groups in (moved["dept"], moved[["dept", "year"]], (X["dept"], moved["year"])):
        with pytest.raises(ValueError, match=r"groups.loc\[X.index\].*to_numpy"):
            report(MODEL, X, Y, cov="cluster", groups=groups)


def test_groups_with_other_labels_are_paired_by_position():
    tables = [
        book.summary(MODEL, X, Y, cov="cluster", groups=groups)
        for groups in (X["dept"].set_axis(X.index + 1), X["dept"].to_numpy())
    ]
    assert_allclose(tables[0].stderr, tables[1].stderr)


def test_a_ratio_that_overflows_is_printed_as_inf():
    small = X[["x"]] / 1e4
    table = book.summary(book.NewtonLogit(C=np.inf).fit(small, Y > 0), small, Y > 0)
    assert table.to_frame(exponentiate=True).loc["x", "odds_ratio"] == np.inf
    assert " inf\n" in str(table)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_only_a_fit_that_selects_is_sent_to_other_rows(l1_ratio):
    table = book.summary(book.NewtonLogit(l1_ratio=l1_ratio).fit(X, Y > 0), X, Y > 0)
    assert ("chosen columns on other rows" in str(table)) == bool(l1_ratio)


def test_different_families_are_sent_to_the_aic():
    counts = rng.poisson(np.exp(Y / 2))
    full, reduced = (
        book.GeneralizedLinearModel(family=family).fit(X, counts)
        for family in ("negative_binomial", "poisson")
    )
    with pytest.raises(ValueError, match="aic of their summaries"):
        anova(full, X, counts, reduced=reduced)


def test_a_gap_and_a_level_called_nan_have_effects_of_their_own():
    frame = pd.DataFrame({"f": pd.Series(["a", "nan", None, "a"] * 100, dtype=object)})
    model = book.LeastSquares().fit(frame, Y)
    effects = marginal_effects(model, frame, Y).to_frame()["effect"]
    means = Y.groupby(frame["f"].fillna("gap")).mean()
    assert_allclose(effects[["f_nan", "f_nan_"]], means[["nan", "gap"]] - means["a"])
