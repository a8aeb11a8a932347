"""Dependent and nearly dependent columns, with the repeated values of real tables."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from sklearn_linear_book import (
    FisherLDA,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    summary,
)
from sklearn_linear_book.inference import anova

MODELS = [
    LeastSquares(),
    NewtonLogit(C=np.inf),
    GeneralizedLinearModel(family="poisson"),
]


def uneven_factor(n_rows, seed=0):
    """Levels with a long tail, and a target that depends on them."""
    rng = np.random.default_rng(seed)
    level = rng.choice(5, n_rows, p=[0.7, 0.2, 0.06, 0.03, 0.01])
    return level, rng.poisson(3 + level)


def target_for(model, eta, rng):
    if isinstance(model, NewtonLogit):
        return rng.binomial(1, expit(eta))
    return rng.poisson(np.exp(eta))


@pytest.mark.parametrize("n_rows", [3000, 100_000])
@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_all_levels_of_a_factor_give_the_group_means(n_rows, container, unit):
    level, y = uneven_factor(n_rows)
    X = container(unit * np.eye(5)[level])
    weight = np.where(np.arange(n_rows) % 3, 0.3, 1.7)
    means = np.bincount(level, weight * y) / np.bincount(level, weight)
    in_batches = LeastSquares()
    for rows in np.array_split(np.arange(n_rows), 3):
        in_batches.partial_fit(X[rows], y[rows], weight[rows])
    for model in (LeastSquares().fit(X, y, weight), in_batches):
        assert model.rank_ == 4
        assert_allclose(unit * model.coef_, means - means.mean(), atol=1e-9)
        assert_allclose(model.intercept_, means.mean())
    assert LeastSquares(alpha=10).fit(X, y, weight).rank_ == 4


def test_a_discriminant_gives_no_weight_to_the_sum_of_all_levels():
    level, y = uneven_factor(150_000)
    X = sparse.csr_array(0.1 * np.eye(5)[level])
    model = FisherLDA().fit(X, y > 3)
    without_first = FisherLDA().fit(X[:, 1:], y > 3)
    assert_allclose(model.predict_proba(X), without_first.predict_proba(X[:, 1:]))
    standardised = model.coef_[0] * np.var(X.toarray(), axis=0)
    assert abs(standardised.sum()) < 1e-8 * np.abs(standardised).max()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_ridge_leaves_the_rank_as_it_is(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 20)) + 2
    X[:, 1], X[:, 2] = X[:, 0] + 1e-8 * X[:, 1], X[:, 3] + X[:, 4]
    model = LeastSquares(alpha=100, fit_intercept=fit_intercept).fit(X, X[:, 5])
    assert (model.solver_, model.rank_) == ("cholesky", 19)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_spline_basis_has_one_aliased_term(model, dtype):
    rng = np.random.default_rng(0)
    age = 50 + rng.geometric(0.07, (8000, 1)).clip(max=50)
    y = target_for(model, (age[:, 0] - 70) / 30, rng)
    tables, tests = [], []
    for include_bias in (True, False):
        X = age.astype(dtype if include_bias else np.float64)
        splines = SplineTransformer(include_bias=include_bias)
        pipeline = make_pipeline(splines, clone(model)).fit(X, y)
        assert np.abs(pipeline[-1].coef_).max() < 100
        tables.append(summary(pipeline, X, y))
        tests.append(anova(pipeline, X, y))
    assert_array_equal(tables[0].status, [""] * 7 + ["aliased"])
    assert_allclose(tables[0].stderr[:-1], tables[1].stderr, rtol=1e-4)
    assert_allclose(tests[0].statistic, tests[1].statistic, rtol=1e-4)
    assert tests[0].df == tests[1].df == 6


def splines_beside_others(model):
    """A float32 spline basis with three more columns, and a target for the model."""
    rng = np.random.default_rng(1)
    age, others = rng.uniform(20, 80, (300, 1)), rng.normal(size=(300, 3))
    X = np.c_[SplineTransformer().fit_transform(age.astype(np.float32)), others]
    return X, target_for(model, (age[:, 0] - 50) / 40 + others[:, 0] / 3, rng)


@pytest.mark.parametrize("model", MODELS)
def test_a_ridge_on_other_columns_leaves_float32_splines_dependent(model):
    X, y = splines_beside_others(model)
    factor = np.r_[np.zeros(7), 1, 2, 3]
    model = clone(model).set_params(alpha=2, penalty_factor=factor)
    model.set_params(**{"C": 1.0} if isinstance(model, NewtonLogit) else {}).fit(X, y)
    without_first = clone(model).set_params(penalty_factor=factor[1:]).fit(X[:, 1:], y)
    assert np.abs(model.coef_).max() < 100
    assert_allclose(model.coef_[..., 7:], without_first.coef_[..., 6:], atol=1e-5)
    assert_allclose(summary(model, X, y).coef[1:], model.coef_.ravel())


@pytest.mark.parametrize("model", MODELS)
def test_float32_splines_on_few_rows_have_a_summary(model):
    X, y = splines_beside_others(model)
    independent = np.delete(X, 6, axis=1)
    table, expected = (
        summary(clone(model).fit(each, y), each, y) for each in (X, independent)
    )
    assert_allclose(np.delete(table.stderr, 7), expected.stderr, rtol=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cov", ["model", "robust"])
@pytest.mark.parametrize("digits", [7, 10])
def test_near_copies_are_as_good_as_their_difference(model, cov, digits):
    """A copy and an aliased factor stand beside them, and keep their own status."""
    rng, n = np.random.default_rng(digits), 600
    x, gap, other = rng.normal(size=(3, n))
    levels = np.eye(3)[rng.integers(3, size=n)]
    y = target_for(model, 0.3 * (x + gap + other), rng)
    near = x + 10.0**-digits * gap
    X = np.c_[x, near, other, levels, 2 * other]
    plain = np.c_[np.ones(n), x, (near - x) * 10.0**digits, other, levels[:, :2]]
    if isinstance(model, LeastSquares):
        peer = sm.OLS(y, plain)
    else:
        peer = (sm.Logit if isinstance(model, NewtonLogit) else sm.Poisson)(y, plain)
    quietly = {} if isinstance(model, LeastSquares) else {"disp": False}
    peer = peer.fit(cov_type="HC0" if cov == "robust" else "nonrobust", **quietly)

    fitted = clone(model).fit(X, y)
    table = summary(fitted, X, y, cov=cov)
    assert_array_equal(table.status, [""] * 6 + ["aliased"] * 2)
    assert_allclose(table.statistic[2:6], peer.tvalues[2:], rtol=1e-3, atol=1e-3)
    both = table.wald_test(["x0", "x1"])
    expected = peer.wald_test(np.eye(6)[1:3], use_f=False, scalar=True).statistic
    assert_allclose(
        both.statistic * (2 if both.distribution == "F" else 1), expected, 1e-3
    )
    if isinstance(model, LeastSquares):
        limits = peer.get_prediction(plain[:5]).conf_int()
        width = np.ptp(table.predict_interval(X[:5]), axis=1)
        assert_allclose(width, np.ptp(limits, axis=1), rtol=1e-2)


@pytest.mark.parametrize("digits", [10, 15])
def test_an_identity_that_a_file_rounded_is_a_perfect_fit(digits):
    X = np.random.default_rng(0).uniform(0, 10, (500, 3)) + np.array([0, 0, 1000])
    X[:, 1] += X[:, 2]
    y = np.array([float(f"{v:.{digits}g}") for v in X @ [1 / 3, 1, -1]])
    table = summary(LeastSquares().fit(X, y), X, y)
    assert_allclose(table.coef[1:], [1 / 3, 1, -1])
    assert np.isnan(table.pvalue).all()


@pytest.mark.parametrize(
    "name, column",
    [("ames", c) for c in ("Sale_Type", "Land_Slope", "Garage_Cond")]
    + [("mtpl", "fuel")],
)
def test_real_factors(real, name, column):
    X, y = real.frame(name)
    means = y.groupby(X[column]).mean().to_numpy()
    model = make_pipeline(OneHotEncoder(), LeastSquares()).fit(X[[column]], y)[-1]
    assert model.rank_ == len(means) - 1
    assert_allclose(model.coef_, means - means.mean())
    assert_allclose(model.intercept_, means.mean())  # what an unseen level gets


@pytest.mark.parametrize("column", ["bm", "agec", "power"])
def test_real_splines(real, column):
    X, y = real.frame("mtpl")
    basis = SplineTransformer().fit_transform(X[[column]])
    model = LeastSquares().fit(basis, y)
    expected = np.linalg.lstsq(basis, y)[0]  # the basis spans the intercept
    assert model.rank_ == 6
    assert_allclose(model.coef_, expected - expected.mean(), atol=1e-8)


@pytest.mark.parametrize("model", MODELS[1:])
def test_real_splines_in_a_table(real, model):
    X, y = real.frame("flchain")
    age, y = X[["age"]], 1 * (y == y.max())
    full, reduced = (
        make_pipeline(SplineTransformer(include_bias=bias), clone(model)).fit(age, y)
        for bias in (True, False)
    )
    stderr = summary(reduced, age, y).stderr
    assert_allclose(summary(full, age, y).stderr, [*stderr, np.nan], rtol=1e-6)
    assert anova(full, age, y).df == 6
