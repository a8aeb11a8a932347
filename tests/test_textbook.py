"""Each estimator against its function in `textbook`, and those against known values."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from scipy.stats import norm
from sklearn.metrics.pairwise import rbf_kernel

import sklearn_linear_book as book
from sklearn_linear_book import textbook

MANUAL = "".join(
    page.read_text("utf-8") for page in Path(__file__).parents[1].glob("docs/*.md")
)


@pytest.fixture(params=range(3))
def data(request):
    """X, labels of four classes, and a score."""
    rng = np.random.default_rng(request.param)
    X = rng.normal(size=(120, 5)) + rng.normal(size=5)
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(5, 4)) + rng.gumbel(size=(120, 4))
    return X, scores.argmax(axis=1), scores[:, 0] / 4


def assert_same_model(model, expected, atol=1e-7):
    assert_allclose(np.squeeze(model.coef_), expected[0], atol=atol)
    assert_allclose(np.squeeze(model.intercept_), expected[1], atol=atol)


@pytest.mark.parametrize("alpha", [0, 3])
def test_least_squares(data, alpha):
    X, _, y = data
    expected = textbook.least_squares(X, y, alpha)
    assert_same_model(book.LeastSquares(alpha=alpha).fit(X, y), expected)
    assert_same_model(book.LogLinearRegression(alpha=alpha).fit(X, np.exp(y)), expected)


LINKS = {  # g, its inverse and its derivative
    "identity": (lambda mu: mu, lambda eta: eta, np.ones_like),
    "log": (np.log, np.exp, np.reciprocal),
    "logit": (logit, expit, lambda mu: 1 / (mu * (1 - mu))),
    "probit": (norm.ppf, norm.cdf, lambda mu: 1 / norm.pdf(norm.ppf(mu))),
}


@pytest.mark.parametrize(
    "family, link, variance",
    [
        ("gaussian", "identity", np.ones_like),
        ("binomial", "logit", lambda mu: mu * (1 - mu)),
        ("binomial", "probit", lambda mu: mu * (1 - mu)),
        ("poisson", "log", lambda mu: mu),
        ("tweedie", "log", lambda mu: mu**1.5),
        ("gamma", "log", lambda mu: mu**2),
        ("inverse_gaussian", "log", lambda mu: mu**3),
    ],
)
def test_irls(data, family, link, variance):
    X, y = data[0], expit(data[2])
    model = book.GeneralizedLinearModel(family=family, link=link).fit(X, y)
    assert_same_model(model, textbook.irls(X, y, *LINKS[link], variance), atol=1e-6)


@pytest.mark.parametrize("C", [0.1, np.inf])
def test_newton_logit(data, C):
    X, y = data[0], data[1] % 2
    assert_same_model(book.NewtonLogit(C=C).fit(X, y), textbook.newton_logit(X, y, C))


def test_newton_logit_gives_the_odds_ratio_of_a_table():
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), np.array([0, 0, 0, 1, 0, 1, 1, 1])
    assert_allclose(np.exp(np.append(*textbook.newton_logit(X, y, np.inf))), [9, 1 / 3])


def test_newton_softmax(data):
    X, y, _ = data
    multinomial, with_margin = (textbook.newton_softmax(X, y, 0.5, m) for m in (0, 1))
    assert_same_model(book.NewtonLogit(C=0.5).fit(X, y), multinomial)
    assert_same_model(book.SoftmaxMarginClassifier(C=0.5).fit(X, y), with_margin)


def test_fisher(data):
    X, y, _ = data
    lda, (W, lambdas) = book.FisherLDA().fit(X, y), textbook.fisher_discriminant(X, y)
    W *= np.sqrt(len(X)) * np.sign(W[0] * lda.scalings_[0])  # for a variance of 1
    assert_allclose(lda.scalings_, W)
    assert_allclose(lda.explained_variance_ratio_, lambdas / lambdas.sum())
    W, b = textbook.gaussian_bayes_rule(X, y)
    assert_allclose(lda.predict_proba(X), softmax(X @ W.T + b, axis=1))


@pytest.mark.parametrize("solver", ["cvxpy", "newton", "coordinate"])
def test_crammer_singer(data, solver):
    X, y, _ = data
    W, _, primal = textbook.crammer_singer_primal(X, y, C=0.5)
    R, dual = textbook.crammer_singer_dual(X @ X.T, y, C=0.5)
    svm = book.CrammerSingerSVM(C=0.5, solver=solver, tol=1e-8, random_state=0).fit(
        X, y
    )
    assert_allclose([primal, dual], svm.objective_, rtol=1e-6)
    assert_allclose([W, R.T @ X], [svm.coef_] * 2, atol=2e-3)


def test_crammer_singer_with_a_kernel(data):
    X, y, _ = data
    R, dual = textbook.crammer_singer_dual(rbf_kernel(X, gamma=0.5), y)
    svm = book.CrammerSingerSVM(kernel="rbf", gamma=0.5, tol=1e-8).fit(X, y)
    assert_allclose(svm.objective_, dual, rtol=1e-6)
    assert_allclose(svm.dual_coef_.T, R[svm.support_], atol=2e-3)


@pytest.mark.parametrize("decoding", ["hamming", "euclidean", "learned"])
def test_decoding_and_the_learned_code(data, decoding):
    X, y, _ = data
    model = book.ECOCClassifier(code="ovo", decoding=decoding, code_loss="hinge", C=2)
    model.fit(X, y)
    F = np.column_stack([2 * e.predict_proba(X)[:, 1] - 1 for e in model.estimators_])
    if decoding == "learned":
        assert_allclose(model.learned_code_, textbook.learn_code(F, y, C=2), atol=1e-3)
    code = getattr(model, "learned_code_", model.code_)
    nearest, distances = textbook.decode(code, F, decoding)
    assert_allclose(model.code_distances(X), distances, atol=1e-12)
    is_clear = np.diff(np.sort(distances))[:, 0] > 1e-6
    assert_array_equal(model.predict(X)[is_clear], nearest[is_clear])


def test_rescale(data):
    X, y, _ = data
    target, cost = (
        np.array([0.1, 0.2, 0.3, 0.4]),
        (1 - np.eye(4)) * [[5], [1], [2], [1]],
    )
    model = book.RescaledClassifier(target_prior=target, cost_matrix=cost).fit(X, y)
    p = book.NewtonLogit().fit(X, y).predict_proba(X)
    rescaled, decisions = textbook.rescale(p, np.bincount(y) / len(y), target, cost)
    assert_allclose(model.predict_proba(X), rescaled)
    assert_array_equal(model.predict(X), decisions)


@pytest.mark.parametrize("name", textbook.__all__)
def test_the_manual_shows_each_function_as_it_is(name):
    assert inspect.getsource(getattr(textbook, name)) in MANUAL
