"""The estimate of theta is the highest of the likelihood's maxima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sklearn_linear_book import GeneralizedLinearModel, regularization_path

TWO_MAXIMA = (128, 180, 235, 320)  # seeds at which the Poisson fit is the lower one


def log_likelihood(X, y, coef, intercept, theta):
    mean = np.exp(X @ coef + intercept)
    if theta == np.inf:
        return stats.poisson.logpmf(y, mean).sum()
    return stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()


def highest_on_a_grid(X, y, alpha=0.0):
    """By L-BFGS-B at each theta, with a weight as the difference of two parts."""
    p = X.shape[1]
    design = np.column_stack([X, -X, np.ones(len(X))])
    penalty = np.append(np.full(2 * p, alpha), 0.0)

    def loss(v, theta):
        eta = design @ v
        log_total = np.logaddexp(eta, np.log(theta))
        slope = (y + theta) * np.exp(eta - log_total) - y
        value = (y + theta) @ log_total - y @ eta
        return value + penalty @ v, slope @ design + penalty

    v, heights = np.zeros(2 * p + 1), []
    bounds = [(0, None)] * 2 * p + [(None, None)]
    for theta in np.geomspace(0.1, 1000, 25):
        v = optimize.minimize(loss, v, (theta,), jac=True, bounds=bounds).x
        heights.append(
            log_likelihood(X, y, v[:p] - v[p:-1], v[-1], theta) - penalty @ v
        )
    return max(heights)


def few_skewed_rows(seed):
    """One large count that Poisson's model fits well makes that a local maximum."""
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(15, 2)).clip(max=8)
    return X, rng.negative_binomial(2, 2 / (2 + np.exp(X @ [0.7, 0.4] - 0.5)))


@pytest.mark.parametrize(
    "seeds", [TWO_MAXIMA, pytest.param(range(60), marks=pytest.mark.slow)], ids=str
)
def test_no_other_theta_is_likelier(seeds):
    for seed in seeds:
        X, y = few_skewed_rows(seed)
        model = GeneralizedLinearModel(family="negative_binomial").fit(X, y)
        height = log_likelihood(X, y, model.coef_, model.intercept_, model.theta_)
        assert model.converged_
        assert height >= highest_on_a_grid(X, y) - 1e-6, seed
        assert_allclose(model.history_["objective"][-1], model.objective_)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_lasso_and_its_path_reach_the_same_highest_maximum(seed):
    """Zero weights with much noise compete with a close fit that has little."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 4))
    y = rng.negative_binomial(30, 30 / (30 + np.exp(2.5 + X[:, 0] - 0.7 * X[:, 1])))
    model = GeneralizedLinearModel(family="negative_binomial", l1_ratio=1)
    path = regularization_path(model, X, y, alphas=4)
    assert not path.coefs[0].any()

    alphas = path.alphas[0] * np.array([1, 0.6, 0.3])
    path = regularization_path(model, X, y, alphas=alphas)
    assert path.converged.all()
    assert path.coefs[1].any()
    for alpha, coef in zip(alphas, path.coefs, strict=True):
        model.set_params(alpha=alpha).fit(X, y)
        assert_allclose(model.coef_, coef, atol=1e-3)
        height = log_likelihood(X, y, model.coef_, model.intercept_, model.theta_)
        height -= alpha * np.abs(model.coef_).sum()
        assert height >= highest_on_a_grid(X, y, alpha) - 1e-4
