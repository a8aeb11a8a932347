import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from sklearn_linear_book import LeastSquares, LogLinearRegression
from sklearn_linear_book._moments import least_squares_route


def pseudo_inverse_fit(X, Y, weight, alpha, fit_intercept):
    x_mean, y_mean = (np.average(A, 0, weight) * fit_intercept for A in (X, Y))
    root = np.sqrt(weight)[:, None]
    U, s, Vt = np.linalg.svd(root * (X - x_mean), full_matrices=False)
    kept = s > 1e-10 * s[0]
    W = (
        (Vt[kept].T * (s / (s**2 + alpha + ~kept))[kept])
        @ U[:, kept].T
        @ (root * (Y - y_mean))
    )
    return W.T, y_mean - x_mean @ W, kept.sum()


@pytest.mark.parametrize("shape", [(30, 5), (5000, 20), (20, 60), (40, 1500)])
@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("is_singular", [False, True])
def test_equals_the_pseudo_inverse(shape, alpha, fit_intercept, container, is_singular):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.5) * rng.uniform(1, 9, shape[1])
    if is_singular:
        X[:, 1], X[:, 2] = 3 * X[:, 0], 0.1
    Y, weight = rng.normal(size=(len(X), 2)) + 5, rng.integers(0, 4, len(X))
    coef, intercept, rank = pseudo_inverse_fit(X, Y, weight, alpha, fit_intercept)
    model = LeastSquares(alpha=alpha, fit_intercept=fit_intercept)
    model.fit(container(X), Y, weight)
    assert_allclose(model.coef_, coef, atol=1e-8)
    assert_allclose(model.intercept_, intercept, atol=1e-8)
    assert model.rank_ == (None if model.solver_ == "lsmr" else rank)


def test_columns_in_very_different_units():
    a, b = 1e7 * np.arange(1, 7), np.array([0, 1, 1, 0, 1, 0])
    assert_allclose(LeastSquares().fit(np.c_[a, b], 1e-7 * a + 5 * b).coef_, [1e-7, 5])
    twice = LeastSquares().fit(np.c_[a, 2 * a, b], 1e-7 * a + 5 * b)
    assert_allclose(twice.coef_, [2e-8, 4e-8, 5])


@pytest.mark.parametrize("n_rows", [50, 50_000])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_timestamps_and_float32(n_rows, container):
    rng = np.random.default_rng(0)
    X = np.round(100 * rng.normal(size=(n_rows, 6)))
    y = X @ rng.normal(size=6) + rng.normal(size=n_rows)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    far, unit = X + 1.7e9 * np.eye(6)[0], np.where(np.arange(6) == 1, 2**17, 1)
    assert_allclose(LeastSquares().fit(container(far), y).coef_, expected, rtol=1e-9)
    large = container(np.float32(X * unit))
    assert_allclose(LeastSquares().fit(large, y).coef_ * unit, expected, rtol=1e-9)


@pytest.mark.parametrize("noise, solver", [(1, "cholesky"), (1e-6, "qr")])
def test_tall_data_leaves_the_gram_matrix_when_digits_are_at_stake(noise, solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 1)) + noise * rng.normal(size=(60_000, 10))
    model = LeastSquares().fit(X, X @ np.arange(1, 11) + 3)
    assert model.solver_ == solver
    assert_allclose(model.coef_, np.arange(1, 11), rtol=1e-8)


@pytest.mark.parametrize("edges", [[1, 3, 9000], [9000, 9001], [9000, 15_000]])
@pytest.mark.parametrize("alpha", [0, 2])
def test_batches_equal_one_fit(edges, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 15)) + 1e6 * np.eye(15)[0]
    X[15_000:, :2] += 1e5 * rng.normal(size=(5000, 1))  # a late batch spoils the Gram
    y, weight = X @ rng.normal(size=15) + rng.normal(size=len(X)), rng.random(len(X))
    model = LeastSquares(alpha=alpha)
    for rows in np.split(np.arange(len(X)), edges):
        model.partial_fit(X[rows], y[rows], weight[rows])
    expected = Ridge(alpha, solver="svd").fit(X, y, weight)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)


def test_very_wide_data():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 50_000)), rng.normal(size=100)
    model = LeastSquares().fit(X, y)
    centred = X - X.mean(axis=0)
    expected = centred.T @ np.linalg.pinv(centred @ centred.T, 1e-10) @ y
    assert_allclose(model.coef_, expected, atol=1e-12)
    assert model.rank_ == 99


@pytest.mark.parametrize(
    "name, digits",
    [("filip", 6.5), ("wampler5", 5)]
    + [(name, 7) for name in ("longley", "noint1", "norris", "wampler1", "wampler3")],
)
def test_nist_certified_values(real, name, digits):
    certified = real.references()[f"nist_{name}"]["published"]
    X, y, _, _ = real.split(f"nist_{name}")
    X = np.hstack([X ** (power + 1) for power in range(certified["degree"])])
    model = LeastSquares(fit_intercept=certified["intercept"]).fit(X, y)
    coef = np.append([model.intercept_] * certified["intercept"], model.coef_)
    assert_allclose(coef, certified["coef"], rtol=10.0**-digits)
    assert model.rank_ == X.shape[1]


@pytest.mark.parametrize("estimate, expected", [("median", [3, 6]), ("mean", [5, 10])])
def test_log_linear_back_transform(estimate, expected):
    X, y = np.c_[[0, 0, 1, 1, 1]], [1, 9, 2, 18, -4]
    model = LogLinearRegression(estimate=estimate).fit(X, y, [2, 2, 1, 1, 0])
    assert_allclose(model.predict([[0], [1]]), expected)


def test_log_linear_points_to_a_glm():
    with pytest.raises(ValueError, match="poisson.*tweedie"):
        LogLinearRegression().fit([[0], [1]], [0, 1])


def words_and_a_timestamp():
    rng = np.random.default_rng(0)
    words = sparse.random_array((200, 1500), density=0.02, rng=rng)
    X, y = sparse.hstack([words, 1.7e18 + 1e16 * rng.random((200, 1))]), rng.random(200)
    return words, X, y


def test_wide_sparse_data_with_a_timestamp_has_the_least_norm():
    words, X, y = words_and_a_timestamp()
    model = LeastSquares().fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-7)
    # At that size the timestamp costs no norm, so the words fit what it leaves.
    free = np.c_[np.ones(200), X.toarray()[:, -1] / 1e16 - 170]
    rest = np.eye(200) - free @ np.linalg.pinv(free)
    expected = np.linalg.pinv(rest @ words, 1e-10) @ y
    assert_allclose(model.coef_[:-1], expected, atol=1e-8)


def test_where_qr_is_too_large_another_optimum_is_announced(monkeypatch):
    monkeypatch.setattr(least_squares_route, "_MAX_DENSE_ENTRIES", 0)
    _, X, y = words_and_a_timestamp()
    with pytest.warns(UserWarning, match="not the one of least norm"):
        assert_allclose(LeastSquares().fit(X, y).predict(X), y, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_rank_of_singular_batches_with_a_penalty(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4000, 19)) @ rng.normal(size=(19, 20))
    model = LeastSquares(alpha=10)
    for rows in (slice(3900), slice(3900, None)):  # by the Gram matrix, then by QR
        model.partial_fit(X[rows], X[rows, 0])
        assert model.rank_ == np.linalg.matrix_rank(X) == 19


def one_hot_groups(rng, n, sizes):
    groups = [sparse.eye_array(k, format="csr")[rng.integers(k, size=n)] for k in sizes]
    return sparse.hstack(groups, "csr")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_sparse_dependent_columns_equal_the_dense_fit(seed, fit_intercept):
    rng, n = np.random.default_rng(seed), 12_000
    x, noise = rng.normal(size=(2, n))
    others = np.c_[
        x, x + 10.0 ** -(seed + 1) * noise, 1e3 + 3 * x, np.full(n, 0.3), 0 * x
    ]
    X = sparse.hstack([one_hot_groups(rng, n, [60, 40, 5]), others], "csr")
    Y = X @ rng.normal(size=(110, 2)) + np.c_[noise + rng.normal(size=n), 0 * x]
    weight = rng.exponential(size=n) if seed % 2 else np.ones(n)
    model = LeastSquares(fit_intercept=fit_intercept)
    expected = clone(model).fit(X.toarray(), Y, weight)
    in_halves = clone(model).partial_fit(X[:11_000], Y[:11_000], weight[:11_000])
    in_halves.partial_fit(X[11_000:], Y[11_000:], weight[11_000:])
    for fitted in (model.fit(X, Y, weight), in_halves):
        assert fitted.rank_ == expected.rank_ == 104 + (not fit_intercept)
        assert_allclose(fitted.predict(X), expected.predict(X), atol=1e-7)
        assert_allclose(fitted.coef_[:, :105], expected.coef_[:, :105], atol=1e-5)


def test_sparse_one_hot_is_never_made_dense():
    rng = np.random.default_rng(0)
    X, y = one_hot_groups(rng, 100_000, [200, 100, 5]), rng.normal(size=100_000)
    tracemalloc.start()
    model = LeastSquares().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100_000 * 305 / 5
    assert model.rank_ == 302
    assert_allclose(X.T @ (y - model.predict(X)), 0, atol=1e-9)


def _uneven_ridge_cases():
    rng = np.random.default_rng(5)
    tall, wide = rng.normal(size=(60, 8)), rng.normal(size=(12, 30))
    copies = tall.copy()
    copies[:, 1], copies[:, 4] = copies[:, 0], copies[:, 0] + copies[:, 5]
    return {
        "tall": (tall, "qr"),
        "mixed units": (tall * np.logspace(-4, 4, 8), "qr"),
        "copies": (copies, "qr"),
        "wide": (wide, "qr"),
        "gram": (rng.normal(size=(3000, 20)), "cholesky"),
        "sparse": (sparse.random_array((80, 1200), density=0.1, rng=0).tocsr(), "lsmr"),
    }


@pytest.mark.parametrize("n_free", [0, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("case", _uneven_ridge_cases())
def test_a_ridge_by_column_is_least_squares_with_more_rows(case, fit_intercept, n_free):
    X, solver = _uneven_ridge_cases()[case]
    rng, (n, p) = np.random.default_rng(6), X.shape
    Y, factor = rng.normal(size=(n, 2)), rng.uniform(0.1, 5, p)
    factor[:n_free] = 0
    model = LeastSquares(alpha=2, penalty_factor=factor, fit_intercept=fit_intercept)
    model.fit(X, Y)
    A = X.toarray() if sparse.issparse(X) else X
    A, B = (each - fit_intercept * each.mean(axis=0) for each in (A, Y))
    A, B = np.vstack([A, np.diag(np.sqrt(2 * factor))]), np.pad(B, ((0, p), (0, 0)))
    length = np.linalg.norm(A, axis=0)[:, None]
    expected = np.linalg.lstsq(A / length.T, B, rcond=1e-12)[0]
    assert model.solver_ == solver
    assert_allclose(model.coef_.T * length, expected, atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_lsmr_keeps_to_tol_and_max_iter():
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 5100), density=0.002, rng=rng).tocsr()
    y = rng.normal(size=6000)
    exact = Ridge(0.01, solver="sparse_cg", tol=1e-12, max_iter=10_000).fit(X, y)

    def objective(model):
        return np.square(model.predict(X) - y).sum() + 0.01 * model.coef_ @ model.coef_

    tight, loose = (LeastSquares(alpha=0.01, tol=tol).fit(X, y) for tol in (1e-12, 0.1))
    assert tight.solver_ == "lsmr" and tight.n_iter_ > loose.n_iter_ > 1
    for model in tight, loose:
        assert model.converged_
        assert objective(model) <= (1 + model.tol) * objective(exact)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        short = LeastSquares(alpha=0.01, max_iter=1).fit(X, y)
    assert not short.converged_ and short.n_iter_ == 1
