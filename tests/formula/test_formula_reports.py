"""The reports on a model behind a formula, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_linear_book import (
    FormulaTransformer,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    summary,
)
from sklearn_linear_book.inference import anova, marginal_effects
from tests.support.people import people, scores

X, rng = people(600), np.random.default_rng(2)
Y = scores(X) + rng.normal(size=len(X))
LABELS = (rng.random(len(X)) < expit(scores(X))).astype(int)
FORMULA = "bs(age, df=4) * sex + np.log(income) + region"


def logit(formula):
    return smf.logit(f"y ~ {formula}", X.assign(y=LABELS)).fit(disp=0, tol=1e-12)


def our_logit(formula):
    last = NewtonLogit(C=np.inf, tol=1e-12)
    return make_pipeline(FormulaTransformer(formula), last).fit(X, LABELS)


def test_summary_names_the_columns():
    table, expected = summary(our_logit(FORMULA), X, LABELS), logit(FORMULA)
    assert table.terms[1:] == list(expected.params.index[1:])
    assert_allclose(table.coef, expected.params, rtol=1e-5)
    assert_allclose(table.stderr, expected.bse, rtol=1e-5)


@pytest.mark.parametrize("cov", ["model", "HC3"])
@pytest.mark.parametrize("formula", [FORMULA, "age * sex * region + I(age ** 2)"])
@pytest.mark.parametrize("is_among_steps", [False, True])
def test_anova_is_of_type_two(formula, cov, is_among_steps):
    steps = [FormulaTransformer(formula)]
    if is_among_steps:
        steps = [FunctionTransformer(), *steps, StandardScaler()]
    table = anova(make_pipeline(*steps, LeastSquares()).fit(X, Y), X, Y, cov=cov)
    fit = smf.ols(f"y ~ {formula}", X.assign(y=Y)).fit()
    expected = sm.stats.anova_lm(fit, typ=2, robust="hc3" if cov == "HC3" else None)
    assert table.terms == list(expected.index[:-1])
    assert_allclose(table.df, expected["df"][:-1])
    assert_allclose(table.statistic, expected["F"][:-1], rtol=1e-6)
    assert_allclose(table.pvalue, expected["PR(>F)"][:-1], rtol=1e-5)
    assert "type II" in str(table)


def test_anova_of_a_logit_compares_likelihoods():
    table = anova(our_logit("age * sex + region"), X, LABELS)
    pairs = {
        "sex": ("age + sex + region", "age + region"),
        "region": ("age * sex + region", "age * sex"),
        "age": ("age + sex + region", "sex + region"),
        "age:sex": ("age * sex + region", "age + sex + region"),
    }
    assert table.terms == list(pairs)
    expected = [2 * (logit(a).llf - logit(b).llf) for a, b in pairs.values()]
    assert_allclose(table.statistic, expected, atol=1e-6)


def test_anova_names_aliased_terms_and_refuses_mixed_ones():
    step = FormulaTransformer("age * sex + I(2 * age)")
    table = anova(make_pipeline(step, LeastSquares()).fit(X, Y), X, Y)
    assert list(table.status) == ["", "aliased", "", "aliased"]
    with pytest.raises(ValueError, match="mix the columns"):
        anova(make_pipeline(step, PCA(2), LeastSquares()).fit(X, Y), X, Y)


def test_marginal_effects_are_of_the_frames_columns():
    formula = "bs(age, df=4) * sex + np.log(income) + C(visits) + smokes"
    table, fit = marginal_effects(our_logit(formula), X, LABELS), logit(formula)

    def change(name, high, low):
        above, below = (fit.predict(X.assign(**{name: v})) for v in (high, low))
        return above - below

    def slope(name):
        x = X[name]
        high, low = ((x + step).clip(x.min(), x.max()) for step in (1e-5, -1e-5))
        return change(name, high, low) / (high - low)

    expected = {
        "age": slope("age"),
        "income": slope("income"),
        **{f"visits_{k}": change("visits", k, 0) for k in (1, 2, 3)},
        "sex_M": change("sex", "M", "F"),
        "smokes_True": change("smokes", True, False),
    }
    assert table.terms == list(expected)
    assert_allclose(table.effect, [v.mean() for v in expected.values()], rtol=1e-4)


def test_a_term_can_be_the_offset():
    step = FormulaTransformer("sex + age + np.log(income)").set_output(
        transform="pandas"
    )
    last = GeneralizedLinearModel(family="poisson", offset_column="np.log(income)")
    model = make_pipeline(step, last).fit(X, X.visits)
    fit = smf.poisson("visits ~ sex + age", X, exposure=X.income).fit(disp=0)
    assert_allclose(summary(model, X, X.visits).coef, fit.params, rtol=1e-4)
    assert anova(model, X, X.visits).terms == ["sex", "age"]
