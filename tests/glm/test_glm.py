import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import KFold, cross_validate

from sklearn_linear_book import GeneralizedLinearModel, LeastSquares, Link
from tests.support.simulated import PAIRS, simulate


@pytest.mark.parametrize("family, link", PAIRS)
@pytest.mark.parametrize("solver", ["cholesky", "cg", "auto"])
def test_equals_statsmodels(family, link, solver):
    shape = (12_000, 45) if solver == "auto" else (400, 3)
    X, y, weight, offset, peer = simulate(family, link, *shape)
    model = GeneralizedLinearModel(family=family, link=link, solver=solver)
    model.fit(sparse.csr_array(X) if solver == "cg" else X, y, weight, offset)
    assert_allclose(np.append(model.intercept_, model.coef_), peer.params, atol=1e-6)
    assert_allclose(model.objective_, peer.deviance)
    assert_allclose(model.predict(X, offset), peer.fittedvalues, rtol=1e-5)


def test_dobson(real):
    (X, y), table = real.frame("dobson"), real.references()["dobson_poisson"]
    X = pd.get_dummies(X.astype(str), drop_first=True)
    model = GeneralizedLinearModel(family="poisson").fit(X, y)
    table = table["published"]
    assert_allclose(np.append(model.intercept_, model.coef_), table["coef"], atol=5e-4)
    explained = 1 - table["deviance"] / table["null_deviance"]
    assert_allclose(model.score(X, y), explained, atol=1e-4)


@pytest.mark.parametrize("unit, shift", [(1, 0), (1e-6, 0), (1e9, 0), (1, 1.7e9)])
def test_offset_in_any_units(unit, shift):
    X, y = np.c_[[0, 0, 1, 1]] * unit + shift, [1, 5, 6, 10]
    model = GeneralizedLinearModel(family="poisson").fit(
        X, y, offset=np.log([1, 5, 1, 3])
    )
    assert_allclose(model.coef_ * unit, [np.log(4)])


@pytest.mark.parametrize("alpha", [0, 3])
def test_gaussian_is_least_squares_also_when_singular(alpha):
    X, y, weight, _, _ = simulate("gaussian", "identity")
    X = np.column_stack([X, 2 * X[:, 0], np.full(len(X), 0.1)])
    model = GeneralizedLinearModel(alpha=alpha).fit(X, y, weight)
    expected = LeastSquares(alpha=alpha).fit(X, y, weight)
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert_allclose(model.score(X, y), expected.score(X, y))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_perfect_fit_converges(family, size):
    X = np.random.default_rng(0).normal(size=(50, 2))
    y = size * np.exp(X @ [0.5, -1])
    model = GeneralizedLinearModel(family=family, link="log").fit(X, y)
    assert_allclose(model.coef_, [0.5, -1])


def test_alpha_is_scikit_learns_times_the_weights():
    X, y, weight, _, _ = simulate("poisson", "log")
    ours = GeneralizedLinearModel(family="poisson", alpha=0.1 * weight.sum())
    theirs = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12)
    assert_allclose(ours.fit(X, y, weight).coef_, theirs.fit(X, y, weight).coef_)
    assert_allclose(ours.score(X, y, weight), theirs.score(X, y, weight))


def test_steps_stay_in_the_domain_without_an_intercept():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.01, 1, (200, 2))
    y = rng.gamma(5, 1 / (X @ [1, 3]) / 5)
    model = GeneralizedLinearModel(family="gamma", link="inverse", fit_intercept=False)
    assert_allclose(X.T @ model.fit(X, y).predict(X), X.T @ y)  # the canonical link


def test_users_own_link():
    class Cube(Link):
        def link(self, mu):
            return np.cbrt(mu)

        def inverse(self, eta):
            return eta**3

        def inverse_derivative(self, eta):
            return 3 * eta**2

    X, y, *_ = simulate("poisson", "log")
    model = GeneralizedLinearModel(family="poisson", link=Cube()).fit(X, y)
    kind = sm.families.Poisson(sm.families.links.Power(1 / 3), check_link=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = sm.GLM(y, sm.add_constant(X), kind).fit(tol=1e-13).params
    assert_allclose(model.coef_, expected[1:], atol=1e-6)


def test_offset_is_routed_through_cross_validation():
    X, y, _, offset, _ = simulate("poisson", "log")
    with sklearn.config_context(enable_metadata_routing=True):
        model = GeneralizedLinearModel(family="poisson")
        model.set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_validate(model, X, y, cv=2, params={"offset": offset})
    for score, (train, test) in zip(
        scores["test_score"], KFold(2).split(X), strict=True
    ):
        family = sm.families.Poisson()
        fit = sm.GLM(y[train], sm.add_constant(X[train]), family, offset[train]).fit()
        mean = fit.predict(sm.add_constant(X[test]), offset=offset[test])
        null = np.exp(offset[test]) * y[test].sum() / np.exp(offset[test]).sum()
        ratio = family.deviance(y[test], mean) / family.deviance(y[test], null)
        assert_allclose(score, 1 - ratio, atol=1e-7)


@pytest.mark.parametrize(
    "options, y, message",
    [
        ({"family": "poisson"}, [-1, 2], '"poisson" needs y >= 0'),
        ({"family": "gamma"}, [0, 2], '"gamma" needs y > 0'),
        ({"family": "binomial"}, [0, 2], '"binomial" needs 0 <= y <= 1'),
        ({"family": "poisson"}, [0, 0], "mean of y is 0"),
        ({"family": "tweedie", "power": 0.5}, [1, 2], "0, or at least 1"),
        ({"family": "gamma", "power": 1.5}, [1, 2], 'Only "tweedie"'),
    ],
)
def test_refusals(options, y, message):
    with pytest.raises(ValueError, match=message):
        GeneralizedLinearModel(**options).fit([[0], [1]], y)


def test_column_of_ones_acts_as_the_intercept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.gamma(2, np.exp(X[:, 0] + 10))
    model = GeneralizedLinearModel(family="inverse_gaussian")
    expected = np.append(model.fit(X, y).coef_, model.intercept_)
    model.set_params(fit_intercept=False).fit(np.column_stack([X, np.ones(300)]), y)
    assert_allclose(model.coef_, expected, atol=1e-5)


@pytest.mark.parametrize("weight", [[0, 1, 1], None])
def test_exposure_of_zero(weight):
    X, y, offset = [[0], [0], [1]], [0, 2, 6], [-np.inf, 0, 0]
    model = GeneralizedLinearModel(family="poisson").fit(X, y, weight, offset)
    assert_allclose(model.coef_, np.log(3))
    assert_allclose(model.predict(X, offset), y)
    assert_allclose(model.score(X, y, weight, offset), 1)


@pytest.mark.parametrize(
    "offset, message",
    [
        ([0, -np.inf, 0], "mean at 0, but y is 2"),
        ([np.inf, 0, 0], "infinity"),
        ([np.nan, 0, 0], "NaN"),
    ],
)
def test_offsets_that_no_model_can_meet(offset, message):
    with pytest.raises(ValueError, match=message):
        GeneralizedLinearModel(family="poisson").fit(
            np.c_[:3], [0, 2, 6], offset=offset
        )
