"""`converged_` means the optimum, on inputs that fool a test of the step's size."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from sklearn.linear_model import LogisticRegression

from sklearn_linear_book import ECOCClassifier, GeneralizedLinearModel, NewtonLogit
from sklearn_linear_book._ecoc import learners
from tests.support import plain_newton as plain
from tests.support.long_tails import mixed_indicators


def visits(rng, n):
    """A start in Unix seconds, an end, and a label that depends on their difference."""
    start, duration = 1.7e9 + rng.uniform(0, 3.15e7, n), rng.normal(40, 10, n)
    return np.c_[start, start + duration], rng.binomial(1, expit((duration - 40) / 5))


def assert_optimal(model, X, y, offset=0, penalty=1.0):
    X = X.toarray() if sparse.issparse(X) else X
    problem = (plain.logistic, X, y, np.ones(len(y)), offset + 0.0 * y, penalty)
    assert model.converged_
    value = plain.objective(*problem, model.coef_, model.intercept_)
    assert_allclose(value, plain.minimum(*problem)[0], rtol=2e-8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_start_and_end_beside_a_one_hot_group(seed):
    rng = np.random.default_rng(seed)
    times, y = visits(rng, 5000)
    X = sparse.csr_array(np.c_[np.eye(600)[rng.integers(600, size=5000)], times])
    assert_optimal(NewtonLogit().fit(X, y), X, y)


@pytest.mark.slow
def test_start_and_end_in_a_model_too_large_for_a_hessian():
    rng = np.random.default_rng(0)
    times, y = visits(rng, 20_000)
    levels = sparse.eye_array(6000, format="csr")[rng.integers(6000, size=len(y))]
    model = NewtonLogit().fit(sparse.hstack([levels, times]), y)
    tame = np.c_[(times[:, 0] - 1.7e9) / 1e7, np.diff(times) - 40]
    X_hat = sparse.hstack([levels, tame, np.ones((len(y), 1))], "csr")

    def value_and_gradient(beta):  # the same model, in columns that are easy to fit
        z, w, duration = X_hat @ beta, beta[:-3], beta[-2]
        value = np.sum(np.logaddexp(0, z) - y * z) + w @ w / 2 + duration**2
        return value, X_hat.T @ (expit(z) - y) + np.r_[w, 0, 2 * duration, 0]

    options = {"ftol": 1e-15, "gtol": 1e-8}
    best = minimize(
        value_and_gradient, np.zeros(6003), (), "L-BFGS-B", True, options=options
    )
    assert model.converged_
    assert_allclose(model.objective_, best.fun, rtol=2e-8)


@pytest.mark.parametrize("solver", ["auto", "cg", "cholesky"])
def test_start_and_end_among_dense_columns(solver):
    rng = np.random.default_rng(0)
    times, y = visits(rng, 5000)
    X = np.c_[times, rng.normal(size=(5000, 10))]
    assert_optimal(NewtonLogit(solver=solver).fit(X, y), X, y)


@pytest.mark.parametrize("solver", ["auto", "cg", "cholesky"])
def test_sentinel_shared_by_two_columns(solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 10))
    y = rng.binomial(1, expit(2 * (X[:, 0] - X[:, 1]) + X[:, 2]))
    X[:100, :2] = 999_999_999
    assert_optimal(NewtonLogit(solver=solver).fit(X, y), X, y)


@pytest.mark.parametrize("solver", ["auto", "cg", "cholesky"])
def test_offsets_at_which_all_curvature_underflows(solver):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    sign = rng.choice([-1.0, 1.0], 200)
    X = np.c_[X, sign]
    model = GeneralizedLinearModel(family="binomial", solver=solver)
    model.fit(X, y, offset=800 * sign)  # the last column takes the offset back
    assert model.converged_
    least = plain.minimum(plain.logistic, X, y, np.ones(200), np.zeros(200), 0.0)[0]
    assert_allclose(model.objective_, 2 * least, rtol=1e-10)


def test_learners_fitted_together_are_not_stopped_by_one_far_row(spy):
    one_by_one = spy(learners, "_fit_column")
    rng = np.random.default_rng(0)
    y = np.arange(1400) % 7
    X = rng.normal(size=(1400, 7)) + 2 * np.eye(7)[y]
    X[0, 0] = 1e5
    model = ECOCClassifier(NewtonLogit(tol=1e-4), code="ovo", decoding="hamming")
    for learner, column in zip(model.fit(X, y).estimators_, model.code_.T, strict=True):
        rows = column[y] != 0
        data = (X[rows], 1 * (column[y[rows]] > 0), np.ones(400), np.zeros(400), 1.0)
        assert learner.objective_ <= plain.minimum(plain.logistic, *data)[0] * 1.0001
    assert len(one_by_one) <= 6  # of 21 learners, those that see the far row


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_identity_link_with_means_of_0_and_1(solver):
    model = GeneralizedLinearModel(family="binomial", link="identity", solver=solver)
    model.fit(np.c_[:10], [0] * 4 + [1] * 6)
    assert model.converged_
    assert_allclose([model.intercept_, *model.coef_], [0, 1 / 9], atol=1e-8)


def test_log_link_with_a_mean_of_1():
    X = [[k // 4, k // 2 % 2, k % 2] for k in range(8)]
    model = GeneralizedLinearModel(family="binomial", link="log")
    model.fit(X, np.array([1, 2, 4, 6, 3, 3, 5, 6]) / 6, np.full(8, 6))
    assert model.converged_
    assert_allclose(model.objective_, 2.361011, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "family, link",
    [("binomial", "identity"), ("binomial", "log"), ("poisson", "identity")],
)
def test_optimum_on_an_edge_equals_that_of_cvxpy(family, link, seed):
    rng = np.random.default_rng(seed)
    X, s = rng.uniform(size=(60, 3)), rng.integers(1, 4, 60)
    mean = np.clip(2 * X[:, 0] - 0.5, 0, 1)
    y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(3 * mean)
    alpha, w = seed % 2, cp.Variable(3)
    eta, up, down = X @ w + cp.Variable(), y > 0, y == 0
    if family == "poisson":
        half = s @ (eta - y + xlogy(y, y)) - (s * y)[up] @ cp.log(eta[up])
        inside = [eta >= 0]
    elif link == "log":
        half = -s[up] @ eta[up] - s[down] @ cp.log(1 - cp.exp(eta[down]))
        inside = [eta <= 0]
    else:
        half = -s[up] @ cp.log(eta[up]) - s[down] @ cp.log(1 - eta[down])
        inside = [eta >= 0, eta <= 1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cvxpy evaluates the logs on the edge
        problem = cp.Problem(cp.Minimize(2 * half + alpha * cp.sum_squares(w)), inside)
        best = problem.solve("CLARABEL")
    model = GeneralizedLinearModel(family=family, link=link, alpha=alpha).fit(X, y, s)
    assert model.converged_
    assert_allclose(model.objective_, best, rtol=1e-6)
    assert model.predict(X).min() >= 0


@pytest.mark.parametrize("power", [2 - 1e-15, 2, 2.000000000000001])
def test_tweedie_power_next_to_the_gamma(power):
    model = GeneralizedLinearModel(family="tweedie", power=power)
    model.fit(np.c_[[0, 0, 0, 1, 1, 1]], [100, 200, 300, 300, 500, 700])
    assert_allclose(model.predict([[0], [1]]), [200, 500])
    assert_allclose(model.objective_, 0.924071, atol=1e-6)


def test_start_is_found_where_the_intercept_alone_leaves_the_range():
    model = GeneralizedLinearModel(family="poisson", link="identity")
    model.fit(np.c_[[0, 0, 1, 1]], [2, 4, 2, 4], offset=[-5, -5, 5, 5])
    assert_allclose([model.intercept_, *model.coef_], [8, -10])


def test_log_link_with_a_negative_mean_of_y():
    model = GeneralizedLinearModel(link="log").fit(np.c_[:5], [-3, -3, -2, 1, 6])
    assert_allclose([model.intercept_, *model.coef_], [-7.80927, 2.40117], atol=2e-5)


@pytest.mark.parametrize("code", [-1e26, np.finfo(np.float32).min])
def test_a_huge_code_for_no_data_hides_nothing_from_conjugate_gradients(code):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    y = 1 * (rng.random(300) < expit(2 * X[:, 0]))
    X[y.argmin(), 0] = code  # at the optimum that row has no loss
    others = np.arange(300) != y.argmin()
    expected = LogisticRegression(tol=1e-10).fit(X[others], y[others])
    assert_allclose(NewtonLogit(solver="cg").fit(X, y).coef_, expected.coef_, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_rows_of_very_different_sizes_converge(seed):
    """With four classes, the lasso's term is also level along some tails."""
    X, y = mixed_indicators(seed)
    ridge, lasso = (NewtonLogit(l1_ratio=ratio).fit(X, y) for ratio in (0, 1))
    assert ridge.converged_
    assert lasso.converged_
    for model, rival, penalty in [
        (ridge, lasso, lambda W: np.sum(W**2) / 2),
        (lasso, ridge, lambda W: np.abs(W).sum()),
    ]:
        own, other = (
            penalty(m.coef_) - m.predict_log_proba(X)[np.arange(len(y)), y].sum()
            for m in (model, rival)
        )
        assert_allclose(model.objective_, own, rtol=1e-7)
        assert own <= other


def skewed_columns(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([15, 30, 100])
    return rng, rng.lognormal(size=(n, 2))


def least_from_random_starts(objective, rng, spread):
    starts = rng.normal(size=(12, 3)) * spread
    with np.errstate(all="ignore"):
        return np.nanmin([minimize(objective, v, method="BFGS").fun for v in starts])


@pytest.mark.parametrize("seed", [15, 41])
def test_least_squares_through_a_log_link_leaves_a_local_minimum(seed):
    rng, X = skewed_columns(seed)
    y = rng.gamma(2, np.exp(0.4 * X.clip(max=6) @ [1, -1]))
    model = GeneralizedLinearModel(family="gaussian", link="log").fit(X, y)

    def squares(v):
        return np.sum((y - np.exp(X @ v[:2] + v[2])) ** 2)

    assert model.converged_
    assert_allclose(model.objective_, squares([*model.coef_, model.intercept_]))
    assert model.objective_ <= least_from_random_starts(squares, rng, 1) * (1 + 1e-7)


@pytest.mark.parametrize("seed", [108, 147])
def test_the_inverse_gaussian_leaves_a_local_minimum(seed):
    rng, X = skewed_columns(seed)
    y = rng.gamma(1, np.exp(0.4 * X.clip(max=6) @ [1, -1]))
    model = GeneralizedLinearModel(family="inverse_gaussian").fit(X, y)

    def deviance(v):
        return np.sum((y * np.exp(-X @ v[:2] - v[2]) - 1) ** 2 / y)

    assert model.converged_
    assert_allclose(model.objective_, deviance([*model.coef_, model.intercept_]))
    assert model.objective_ <= least_from_random_starts(deviance, rng, 1) * (1 + 1e-7)


def test_firth_leaves_a_local_minimum():
    rng, X = skewed_columns(23)
    y = 1 * (X @ [2, -2] + rng.logistic(size=len(X)) > 0)
    model = NewtonLogit(C=np.inf, firth=True).fit(X, y)
    X = np.column_stack([X, np.ones(len(X))])

    def penalised(v):
        z = X @ v
        information = (X.T * expit(z) * expit(-z)) @ X
        return (
            np.sum(np.logaddexp(0, z) - y * z) - np.linalg.slogdet(information)[1] / 2
        )

    assert model.converged_
    value = penalised(np.append(model.coef_, model.intercept_))
    assert value <= least_from_random_starts(penalised, rng, 2) + 1e-7
