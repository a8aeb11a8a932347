"""`anova` against a reduced model."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel

from sklearn_linear_book import (
    FormulaTransformer,
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
    NewtonLogit,
    OrdinalLogit,
    RescaledClassifier,
    SeparationWarning,
)
from sklearn_linear_book.inference import anova

N = 300
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
X["g"] = RNG.choice(["u", "v", "w"], N)
SCORE = (0.5 * X["a"] + 0.3 * X["b"] + 0.3 * (X["g"] == "v")).to_numpy()
AMOUNT = SCORE + RNG.normal(size=N)
COUNT = RNG.poisson(np.exp(SCORE) * RNG.gamma(2, size=N))
GRADE = np.digitize(AMOUNT, [-0.5, 0.5])
FULL = sm.add_constant(np.c_[X[["a", "b", "c"]], X["g"] == "v", X["g"] == "w"])
SUMMED = sm.add_constant((X["a"] + X["b"]).to_numpy())


def behind(formula, model):
    return make_pipeline(FormulaTransformer(formula), clone(model))


def poisson(**options):
    return GeneralizedLinearModel(family="poisson", **options)


def ordered(y, design):
    return OrderedModel(y, design[:, 1:], distr="probit")


KINDS = {
    "logit": (NewtonLogit(C=np.inf), GRADE > 0, sm.Logit),
    "multinomial": (NewtonLogit(C=np.inf), GRADE, sm.MNLogit),
    "ordinal": (OrdinalLogit(link="probit", C=np.inf), GRADE, ordered),
    "poisson": (poisson(), COUNT, sm.Poisson),
    "negative binomial": (
        GeneralizedLinearModel(family="negative_binomial"),
        COUNT,
        sm.NegativeBinomial,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_ratio_of_likelihoods_for_columns_that_share_no_name(kind):
    model, y, peer = KINDS[kind]
    full, reduced = (
        peer(y, design).fit(method="bfgs", gtol=1e-7, maxiter=200, disp=False)
        for design in (FULL, SUMMED)
    )
    small = behind("I(a + b + 1000)", model).fit(X, y)
    table = anova(clone(model).fit(X, y), X, y, reduced=small)
    assert_allclose(table.statistic, 2 * (full.llf - reduced.llf), rtol=1e-6)
    assert table.df == full.params.size - reduced.params.size
    assert table.notes[0] == "Likelihood-ratio test against the reduced model."


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda X: pl.DataFrame(X.to_dict("list"))]
)
def test_f_with_weights_a_search_and_fewer_columns(frame):
    rows, weight = frame(X), np.linspace(0.5, 2, N)
    search = GridSearchCV(LeastSquares(), {"alpha": [0.0]}, cv=2)
    table = anova(
        search.fit(rows, AMOUNT, sample_weight=weight),
        rows,
        AMOUNT,
        reduced=LeastSquares().fit(rows[["g", "a"]], AMOUNT, weight),
        sample_weight=weight,
        weights="precision",
    )
    full, reduced = (
        smf.wls(f"y ~ {terms}", X.assign(y=AMOUNT), weights=weight).fit()
        for terms in ("a + b + c + g", "a + g")
    )
    ours = np.concatenate([table.statistic, table.pvalue, table.df])
    assert_allclose(ours, full.compare_f_test(reduced))
    assert table.distribution == "F"


@pytest.mark.parametrize("kind", ["logit", "multinomial", "ordinal", "poisson"])
def test_a_sandwich_gives_walds_test_of_the_constraints(kind):
    (model, y, peer), groups = KINDS[kind], np.arange(N) // 5
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    full = peer(y, FULL).fit(method="newton", disp=False, **options)
    R = np.vstack([[0, 1, -1, 0, 0, 0], np.eye(6)[3:]])
    if kind == "ordinal":
        R = np.pad(R[:, 1:], [(0, 0), (0, 2)])
    R = np.kron(np.eye(2), R) if kind == "multinomial" else R
    d = R @ full.params.ravel("F")
    chi2 = d @ np.linalg.solve(R @ full.cov_params() @ R.T, d)
    small = behind("I(a + b)", model).fit(X, y)
    large = clone(model).fit(X, y)
    table = anova(large, X, y, reduced=small, cov="cluster", groups=groups)
    assert_allclose([table.statistic[0], table.df[0]], [chi2, len(R)], rtol=1e-4)


@pytest.mark.parametrize("cov", ["model", "robust"])
@pytest.mark.parametrize("is_column", [False, True])
def test_an_offset_is_nested_in_a_free_weight(cov, is_column):
    rows, offset = X[["a", "b"]], None if is_column else X["b"]
    if is_column:
        small = poisson(offset_column="b").fit(rows, COUNT)
    else:
        small = poisson().fit(rows[["a"]], COUNT, offset=offset)
    large = poisson().fit(rows, COUNT)
    table = anova(large, rows, COUNT, reduced=small, offset=offset, cov=cov)
    full = sm.Poisson(COUNT, FULL[:, :3]).fit(disp=False, cov_type="HC0")
    reduced = sm.Poisson(COUNT, FULL[:, :2], offset=FULL[:, 2]).fit(disp=False)
    chi2 = 2 * (full.llf - reduced.llf)
    if cov == "robust":
        chi2 = ((full.params[2] - 1) / full.bse[2]) ** 2
    assert_allclose(table.statistic, chi2, rtol=1e-6)


def test_a_new_prior_does_not_enter_the_test():
    rows, y = X[["a", "b"]], GRADE > 0
    large = RescaledClassifier(NewtonLogit(C=np.inf), target_prior="uniform")
    small = NewtonLogit(C=np.inf, fit_intercept=False).fit(rows, y)
    table = anova(large.fit(rows, y), rows, y, reduced=small, cov="robust")
    peer = sm.Logit(y, FULL[:, :3]).fit(disp=False, cov_type="HC0")
    assert_allclose(table.pvalue, peer.pvalues[0], rtol=1e-5)


def test_firth_keeps_the_penalty_of_the_larger_model():
    y, model = GRADE > 0, NewtonLogit(C=np.inf, firth=True)

    def least(design):
        def loss(beta):
            p = expit(design @ beta)
            log_det = np.linalg.slogdet((FULL.T * p * (1 - p)) @ FULL)[1]
            return -np.log(np.where(y, p, 1 - p)).sum() - log_det / 2

        return minimize(loss, np.zeros(design.shape[1])).fun

    small = behind("I(a + b)", model).fit(X, y)
    table = anova(model.fit(X, y), X, y, reduced=small)
    assert_allclose(table.statistic, 2 * (least(SUMMED) - least(FULL)), rtol=1e-6)


def test_a_fixed_theta_is_one_more_constraint():
    model = GeneralizedLinearModel(family="negative_binomial")
    small = clone(model).set_params(theta=1.0).fit(X, COUNT)
    table = anova(model.fit(X, COUNT), X, COUNT, reduced=small)
    full = sm.NegativeBinomial(COUNT, FULL).fit(disp=False, gtol=1e-7, maxiter=200)
    reduced = sm.GLM(COUNT, FULL, sm.families.NegativeBinomial(alpha=1.0)).fit()
    assert_allclose(table.statistic, 2 * (full.llf - reduced.llf), rtol=1e-6)
    assert table.df == 1
    for options in ({"cov": "robust"}, {"dispersion": "pearson"}):
        with pytest.raises(ValueError, match="different values of theta"):
            anova(model, X, COUNT, reduced=small, **options)
    with pytest.raises(ValueError, match="not nested"):
        anova(small, X, COUNT, reduced=model)


def test_a_separated_level_counts_in_the_ratio_but_not_in_walds_test():
    y, model = (GRADE > 0) | (X["g"] == "w").to_numpy(), NewtonLogit(C=np.inf)
    with pytest.warns(SeparationWarning):
        large = clone(model).fit(X, y)
    small, rest = model.fit(X[["a", "b", "c"]], y), (X["g"] != "w").to_numpy()
    full = sm.Logit(y[rest], FULL[rest, :5]).fit(disp=False, cov_type="HC0")
    chi2 = 2 * (full.llf - sm.Logit(y, FULL[:, :4]).fit(disp=False).llf)
    assert_allclose(anova(large, X, y, reduced=small).statistic, chi2)
    table = anova(large, X, y, reduced=small, cov="robust")
    assert_allclose(table.pvalue, full.pvalues[4], rtol=1e-5)


@pytest.mark.parametrize("hold", [np.float32, sparse.csr_array])
def test_rounding_and_aliased_columns_leave_a_pair_nested(hold):
    values = np.float32(np.c_[FULL[:, 1:4], 1 - FULL[:, 4], FULL[:, 4]]).astype(float)
    rows = hold(values)
    front = make_column_transformer((StandardScaler(with_mean=False), [0, 3, 4]))
    small = make_pipeline(front, LeastSquares()).fit(rows, AMOUNT)
    table = anova(LeastSquares().fit(rows, AMOUNT), rows, AMOUNT, reduced=small)
    full, reduced = (sm.OLS(AMOUNT, values[:, j]).fit() for j in (np.s_[:], [0, 3, 4]))
    assert_allclose(table.pvalue, full.compare_f_test(reduced)[1], rtol=1e-4)


LOGIT, RANKED = NewtonLogit(C=np.inf), OrdinalLogit(C=np.inf)
SQUARED = make_pipeline(FunctionTransformer(np.square), LeastSquares())
NUDGED = make_pipeline(FunctionTransformer(lambda X: X + 0.1 * (X > 2)), LeastSquares())
REFUSED = {
    "another column": (LeastSquares(), "ab", LeastSquares(), "ac", r"has \['c'\].*aic"),
    "the same name": (LeastSquares(), "ab", SQUARED, "a", "do not span"),
    "a few rows": (LeastSquares(), "ab", NUDGED, "a", "do not span"),
    "swapped": (LOGIT, "a", LOGIT, "ab", r"has \['b'\].*swap them"),
    "an intercept": (poisson(fit_intercept=False), "abc", poisson(), "a", "intercept"),
    "equal": (LOGIT, "ag", LOGIT, "ga", "nothing to test"),
    "family": (poisson(), "ab", GeneralizedLinearModel(link="log"), "a", "family"),
    "power": (
        GeneralizedLinearModel(family="tweedie"),
        "ab",
        GeneralizedLinearModel(family="tweedie", power=1.4),
        "a",
        "power 1.5.*power 1.4",
    ),
    "link": (RANKED, "ab", OrdinalLogit(C=np.inf, link="probit"), "a", "probit"),
    "logged": (LeastSquares(), "ab", LogLinearRegression(), "a", "family"),
    "no order": (LOGIT, "ab", RANKED, "a", "kind"),
    "order": (RANKED, "ab", OrdinalLogit(C=np.inf, order=[2, 1, 3]), "a", "one order"),
    "offset": (poisson(), "ab", poisson(offset_column="c"), "ac", "offsets differ"),
    "weights": (
        LOGIT,
        "ab",
        NewtonLogit(C=np.inf, class_weight="balanced"),
        "a",
        "weight the rows differently",
    ),
    "penalised": (LOGIT, "ab", NewtonLogit(), "a", "reduced allows no test.*C=np.inf"),
    "chosen": (LOGIT, "ab", make_pipeline(SelectKBest(k=1), LOGIT), "ab", "from y"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_pair_that_allows_no_test_is_refused(case):
    large, own, small, fewer, message = REFUSED[case]
    large = clone(large).fit(X[list(own)], GRADE + 1)
    small = clone(small).fit(X[list(fewer)], GRADE + 1)
    with pytest.raises(ValueError, match=message):
        anova(large, X, GRADE + 1, reduced=small)


def test_other_rows_and_unnamed_columns_are_refused():
    rows = FULL[:, 1:]
    large = LeastSquares().fit(rows, AMOUNT)
    with pytest.raises(ValueError, match="no names to match them by"):
        anova(large, rows, AMOUNT, reduced=LeastSquares().fit(rows[:, :2], AMOUNT))
    with pytest.raises(TypeError, match="works in memory"):
        anova(large, da.from_array(rows), AMOUNT, reduced=large)
    for own, weight in ((slice(200), None), (slice(None), 1 + np.arange(N) % 2)):
        small = LeastSquares().fit(X[["a"]][own], AMOUNT[own], weight)
        with pytest.raises(
            ValueError, match="reduced: The model is not at its optimum"
        ):
            anova(LeastSquares().fit(X, AMOUNT), X, AMOUNT, reduced=small)
