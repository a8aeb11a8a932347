import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import eigh
from sklearn.covariance import oas
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sklearn_linear_book import FisherLDA, SingularScatterWarning

X, y = load_wine(return_X_y=True)


def scatters(X, y):
    means = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])
    within, between = X - means[y], means[y] - X.mean(axis=0)
    return within.T @ within, between.T @ between, means


def test_scatter_matrices_and_directions():
    S_w, S_b, _ = scatters(X, y)
    lda = FisherLDA().fit(X, y)
    assert_allclose(lda.within_scatter_, S_w, rtol=1e-9)
    assert_allclose(lda.between_scatter_, S_b, rtol=1e-9)
    assert_allclose(lda.total_scatter_, len(X) * np.cov(X.T, bias=True), rtol=1e-9)
    values, vectors = eigh(S_b, S_w / len(X))
    assert_allclose(np.abs(lda.scalings_), np.abs(vectors[:, :-3:-1]), rtol=1e-7)
    assert_allclose(lda.explained_variance_ratio_, values[:-3:-1] / values.sum())
    assert_allclose(lda.transform(X), (X - X.mean(axis=0)) @ lda.scalings_, atol=1e-9)


def test_probabilities_equal_scikit_learn():
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X)
    assert_allclose(FisherLDA().fit(X, y).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("priors", [[0.5, 0.5], {1: 0.9, 0: 0.1}, None])
@pytest.mark.parametrize("unbiased, coef", [(False, 15 / 11), (True, 10 / 11)])
def test_priors_move_only_the_intercept(priors, unbiased, coef):
    lda = FisherLDA(priors=priors, unbiased=unbiased)
    lda.fit(np.c_[[0, 2, 3, 5, 7, 9]], [0, 0, 1, 1, 1, 1])
    odds = 2 if priors is None else priors[1] / priors[0]
    assert_allclose(lda.coef_, [[coef]])
    assert_allclose(lda.intercept_, np.log(odds) - 3.5 * coef)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_constant_column_changes_nothing(container, shrinkage):
    wider = np.column_stack([X, np.full(len(X), 0.1)])
    lda = FisherLDA(shrinkage=shrinkage).fit(container(wider), y)
    expected = FisherLDA(shrinkage=shrinkage).fit(X, y).predict_proba(X)
    assert not lda.coef_[:, -1].any()
    assert_allclose(lda.predict_proba(wider), expected, atol=1e-9)


def test_duplicate_column_changes_nothing():
    wider = np.column_stack([X, 3 * X[:, 0]])
    expected = FisherLDA().fit(X, y).predict_proba(X)
    assert_allclose(FisherLDA().fit(wider, y).predict_proba(wider), expected, atol=1e-8)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_direction_without_spread_is_used(n_columns):
    X = np.array([[2, 0.3], [2, -1.0], [5, 0.7], [5, 0.1]])[:, :n_columns]
    with pytest.warns(SingularScatterWarning, match="shrinkage"):
        lda = FisherLDA().fit(X, [0, 0, 1, 1])
    probes = np.array([[3.49, 5], [3.51, -5]])[:, :n_columns]
    assert lda.predict(probes).tolist() == [0, 1]


def shrunk_rule(X, y, amount):
    S_w, _, means = scatters(X, y)
    covariance = ((1 - amount) * S_w + amount * np.diag(np.diag(S_w))) / len(X)
    return np.linalg.solve(covariance, (means - X.mean(axis=0)).T).T


def wide_data():
    rng = np.random.default_rng(0)
    labels = np.arange(40) % 4
    X = rng.normal(size=(40, 600)) + 0.3 * rng.normal(size=(4, 600))[labels]
    return (X + rng.normal(size=(40, 1))) * rng.uniform(0.1, 10, 600), labels


@pytest.mark.parametrize("data", [(X, y), wide_data()], ids=["tall", "wide"])
def test_shrinkage_acts_on_the_pooled_correlations(data):
    X, y = data
    residuals = X - scatters(X, y)[2][y]
    amount = oas(residuals / residuals.std(axis=0), assume_centered=True)[1]
    lda = FisherLDA(shrinkage="auto").fit(X, y)
    assert_allclose(lda.shrinkage_, amount)
    assert_allclose(lda.coef_, shrunk_rule(X, y, amount), rtol=1e-6, atol=1e-9)
    assert_allclose(lda.within_scatter_, scatters(X, y)[0], atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn_linear_book.SingularScatterWarning")
@pytest.mark.parametrize("data", [(X, y), wide_data()], ids=["tall", "wide"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("criterion", ["eigen", "trace_ratio"])
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_batches_equal_one_fit(data, container, criterion, shrinkage):
    X, y = data
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    options = {"criterion": criterion, "shrinkage": shrinkage, "unbiased": True}
    whole = FisherLDA(**options).fit(X.repeat(weight, 0), y.repeat(weight))
    lda = FisherLDA(**options)
    for rows in np.split(y.argsort(), [1, 7, 25]):
        lda.partial_fit(container(X[rows]), y[rows], np.unique(y), weight[rows])
    for name in ("coef_", "intercept_", "scalings_"):
        expected = getattr(whole, name)
        assert_allclose(
            getattr(lda, name), expected, atol=1e-6 * np.abs(expected).max()
        )


def test_partial_fit_refuses_unknown_classes():
    with pytest.raises(ValueError, match="needs classes="):
        FisherLDA().partial_fit(X, y)
    with pytest.raises(ValueError, match="label 2"):
        FisherLDA().partial_fit(X, y, classes=[0, 1])


@pytest.mark.parametrize("seed", range(5))
def test_trace_ratio_is_the_global_maximum(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(200) % 5
    X = (rng.normal(size=(200, 8)) + rng.normal(size=(5, 8))[y]) @ rng.normal(
        size=(8, 8)
    )
    S_w, S_b, _ = scatters(X, y)
    W = FisherLDA(n_components=3, criterion="trace_ratio").fit(X, y).scalings_
    rival = np.linalg.qr(FisherLDA(n_components=3).fit(X, y).scalings_)[0]
    best, other = (
        np.trace(V.T @ S_b @ V) / np.trace(V.T @ S_w @ V) for V in (W, rival)
    )
    assert_allclose(W.T @ W, np.eye(3), atol=1e-10)
    assert best >= other
    # At the optimum, the three largest eigenvalues of S_b − ρ S_w sum to zero.
    assert abs(np.linalg.eigvalsh(S_b - best * S_w)[-3:].sum()) < 1e-7 * np.trace(S_b)


def test_very_wide_data_needs_no_square_matrix():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3
    X = rng.normal(size=(60, 50_000)) + 0.2 * rng.normal(size=(3, 50_000))[labels]
    assert FisherLDA(shrinkage="auto").fit(X[:30], labels[:30]).score(X, labels) == 1


def test_too_many_components():
    with pytest.raises(ValueError, match="at most 2"):
        FisherLDA(n_components=3).fit(*load_iris(return_X_y=True))


def test_watermelon(real):
    lda = FisherLDA().fit(*real.frame("watermelon3a"))
    reference = real.references()["watermelon_lda"]
    w = -np.array(reference["published"]["w"])  # published as pointing at class 0
    assert_allclose(lda.within_scatter_, reference["recomputed"]["Sw"])
    assert_allclose(lda.coef_[0] / 17, w, atol=1e-8)
    direction = lda.scalings_[:, 0]
    assert_allclose(direction / np.linalg.norm(direction), w / np.linalg.norm(w))


def test_esl_table_4_1(real):
    X, y, X_test, y_test = real.split("vowel")
    lda = FisherLDA().fit(X, y)
    assert (lda.predict(X) != y).sum() == 167
    assert (lda.predict(X_test) != y_test).sum() == 257


def test_small_difference_of_two_large_columns_is_used():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    start, duration = 1.7e9 + 3e7 * rng.random(2000), rng.normal(30 + 8 * y, 6)
    X, plain = np.c_[start, start + duration], np.c_[start, duration]
    expected = FisherLDA().fit(plain, y).predict_proba(plain)
    assert_allclose(FisherLDA().fit(X, y).predict_proba(X), expected, atol=1e-5)
    in_batches = FisherLDA()
    for rows in np.split(y.argsort(), 4):  # the first two hold one class alone
        in_batches.partial_fit(X[rows], y[rows], [0, 1])
    assert_allclose(in_batches.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-17, 1e9])
def test_trace_ratio_in_mixed_units(unit):
    wide = np.column_stack([X[:, :6], unit * np.cos(np.arange(len(y)))])
    S_w, S_b, _ = scatters(wide, y)
    W = FisherLDA(criterion="trace_ratio").fit(wide, y).scalings_
    rival = np.vstack(
        [FisherLDA(criterion="trace_ratio").fit(X[:, :6], y).scalings_, [0, 0]]
    )
    best, other = (
        np.trace(V.T @ S_b @ V) / np.trace(V.T @ S_w @ V) for V in (W, rival)
    )
    assert best >= other * (1 - 1e-9)


def test_thin_direction_in_a_large_sparse_matrix():
    rng, n = np.random.default_rng(0), 12_000
    y, (x, noise) = rng.integers(3, size=n), rng.normal(size=(2, n))
    X = np.c_[np.eye(100)[rng.integers(100, size=n)], x, x + 1e-7 * (noise + 3 * y)]
    expected = FisherLDA().fit(X, y)
    assert expected.score(X, y) > 0.9
    model = FisherLDA().fit(sparse.csr_array(X), y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)


def test_columns_that_share_a_code_for_missing_keep_their_difference():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] + rng.normal(size=3000) > 0
    X[rng.random(3000) < 0.02, :2] = 999_999_999
    apart = X - np.outer(X[:, 0], [0, 1, 0, 0])
    expected = LinearDiscriminantAnalysis().fit(apart, y).predict_proba(apart)
    assert_allclose(FisherLDA().fit(X, y).predict_proba(X), expected, atol=1e-3)
