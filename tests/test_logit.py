import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.logit import objective
from sklearn_linear_book import NewtonLogit
from sklearn_linear_book._data.memory_rows import MemoryRows
from sklearn_linear_book._data.rows import Block
from sklearn_linear_book._data.storage import as_matrix
from sklearn_linear_book._model.lasso import elastic_net
from sklearn_linear_book._model.losses import LogisticLoss
from sklearn_linear_book._model.objective import Objective
from sklearn_linear_book._model.penalty import Penalty
from sklearn_linear_book._solver.solve import Problem, Settings, solve

SOLVERS = ["auto", "cholesky", "cg"]
x = np.repeat([0.0, 1.0], 4)[:, None]
y = np.array([0, 0, 0, 1, 0, 1, 1, 1])
LN_9 = np.log(9)


def peer(X, y, weight=None, **options):
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'C' was deprecated")  # in scikit-learn 1.10
        return model.fit(X, y, weight)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "unit, shift", [(1, 0), (1e-6, 0), (1e9, 0), (1, 1e6), (1, 2e9)]
)
def test_slope_is_the_log_odds_ratio_in_any_units(solver, container, unit, shift):
    model = NewtonLogit(C=np.inf, solver=solver).fit(container(x * unit + shift), y)
    assert_allclose(model.coef_ * unit, [[LN_9]], rtol=1e-8)
    assert_allclose(model.intercept_, -np.log(3) - LN_9 * shift, rtol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_equals_scikit_learn(solver, load, fit_intercept, class_weight):
    X, y = load(return_X_y=True)
    X, weight = scale(X), np.random.default_rng(0).integers(0, 4, len(y))
    options = {"C": 0.5, "fit_intercept": fit_intercept, "class_weight": class_weight}
    ours = NewtonLogit(solver=solver, **options).fit(X, y, weight)
    expected = peer(X, y, weight, **options)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-6)
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_cholesky_iterates_are_the_textbook_ones():
    X, y = load_breast_cancer(return_X_y=True)
    X = np.column_stack([scale(X[:, :3]), np.ones(len(y))])
    model = NewtonLogit(C=np.inf, solver="cholesky", store_iterates=True)
    history = model.fit(X[:, :-1], y).history_
    beta = np.zeros(4)
    for coef, value in zip(history["coef"], history["objective"], strict=True):
        p = expit(X @ beta)
        beta -= np.linalg.solve((X.T * p * (1 - p)) @ X, -X.T @ (y - p))
        assert_allclose(coef[0], beta[:-1], rtol=1e-8)
        assert_allclose(value, np.sum(np.logaddexp(0, X @ beta) - y * (X @ beta)))
    assert model.n_iter_ == len(history["coef"]) > 3


@pytest.mark.parametrize("solver", SOLVERS)
def test_dependent_columns_get_the_least_norm(solver):
    model = NewtonLogit(C=np.inf, solver=solver).fit(
        np.hstack([x, 2 * x, 0 * x + 0.1]), y
    )
    assert_allclose(model.coef_, [[0.43944, 0.87889, 0]], atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_redundant_design_predicts_as_the_reduced_one(solver, n_classes):
    rng = np.random.default_rng(0)
    one_hot, z = np.eye(3)[rng.integers(3, size=300)], rng.normal(size=(300, 1))
    labels = rng.integers(n_classes, size=300)
    full = np.hstack([one_hot, z, 1e6 * z, np.full((300, 1), 0.1)])
    reduced = np.hstack([one_hot[:, 1:], z])
    model = NewtonLogit(C=np.inf, solver=solver).fit(full, labels)
    expected = peer(reduced, labels, C=np.inf).predict_proba(reduced)
    assert_allclose(model.predict_proba(full), expected, atol=1e-6)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(30, 3000)), np.arange(30) % 3
    basis = np.linalg.qr(X.T)[0]
    expected = peer(X @ basis, labels).coef_ @ basis.T
    assert_allclose(NewtonLogit().fit(X, labels).coef_, expected, atol=1e-6)


def test_log_probability_far_out():
    model = NewtonLogit(C=np.inf).fit(x, y)
    assert_allclose(model.predict_log_proba([[50]])[0, 0], -108.7626, atol=1e-4)


def test_weights_are_counts():
    model = NewtonLogit(C=np.inf).fit([[0], [0], [1], [1]], [0, 1, 0, 1], [3, 1, 1, 3])
    assert_allclose(model.coef_, [[LN_9]])


def awkward_tall_data(kind, n_classes, n_rows=40_000):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 24))
    if kind == "heavy tails":
        X = rng.standard_t(1.5, size=X.shape)
    if kind == "rare columns":
        X[:, :6] = rng.random((n_rows, 6)) < 5e-4
    scores = X @ rng.normal(size=(24, n_classes)) * 0.4
    if kind == "rare class":
        scores[:, 0] -= 11
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if kind == "units":
        X = X * np.logspace(-3, 6, 24) + np.logspace(-3, 9, 24)
    order = labels.argsort() if kind == "sorted" else slice(None)
    return X[order], labels[order]


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize(
    "kind", ["plain", "sorted", "rare class", "rare columns", "heavy tails", "units"]
)
def test_shortcuts_reach_the_exact_optimum(kind, solver, n_classes):
    X, labels = awkward_tall_data(kind, n_classes)
    fast = NewtonLogit(solver=solver).fit(X, labels)
    exact = NewtonLogit(solver="cholesky", tol=1e-13).fit(X, labels)
    assert fast.solver_ != "cholesky"
    assert objective(X, labels, fast) <= objective(X, labels, exact) * (1 + 3e-8)
    residual = np.eye(n_classes)[labels] - exact.predict_proba(X)
    assert np.abs(residual.sum(axis=0)).max() < 1e-4  # the intercept's optimality


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype, order", [("f8", "C"), ("f8", "F"), ("f4", "C"), ("f4", "F")]
)
def test_large_fit_is_optimal_and_copies_little(dtype, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(500_000, 100)), dtype=dtype, order=order)
    labels = rng.random(len(X)) < expit(X[:, :4].sum(axis=1))
    NewtonLogit().fit(X[:50_000], labels[:50_000])  # One-off imports do not count.
    tracemalloc.start()
    model = NewtonLogit().fit(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    gradient = X.T @ (model.predict_proba(X)[:, 1] - labels) + model.coef_[0]
    assert np.abs(gradient).max() < 1e-5 * len(X)


def test_warm_start_resumes_and_survives_other_data():
    X, labels = load_iris(return_X_y=True)
    model = NewtonLogit(warm_start=True).fit(X, labels)
    assert model.n_iter_ > 4
    assert model.fit(X, labels).n_iter_ == 1
    for other in [
        (X[:, :2], labels),
        (X[:, :2], labels > 0),
        (-1e4 * X[:, :2], labels > 0),
    ]:
        expected = NewtonLogit().fit(*other)
        assert_allclose(model.fit(*other).objective_, expected.objective_, rtol=1e-7)


def test_max_iter_is_obeyed_and_reported():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = NewtonLogit(max_iter=2).fit(*load_wine(return_X_y=True))
    assert (model.n_iter_, model.converged_) == (2, False)


def test_multinomial_probabilities_are_a_softmax():
    X, labels = load_iris(return_X_y=True)
    model = NewtonLogit().fit(X, labels)
    expected = softmax(X @ model.coef_.T + model.intercept_, axis=1)
    assert_allclose(model.predict_proba(X), expected)
    assert_allclose(model.objective_, objective(X, labels, model))


def test_watermelon(real):
    model = NewtonLogit(C=np.inf).fit(*real.frame("watermelon3a"))
    expected = real.references()["watermelon_logistic"]["published"]["coef"]
    assert_allclose(np.append(model.intercept_, model.coef_), expected, atol=1e-7)


def test_esl_table_4_1(real):
    X, y, X_test, y_test = real.split("vowel")
    model = NewtonLogit(C=np.inf).fit(X, y)
    assert (model.predict(X) != y).sum() == 118
    assert (model.predict(X_test) != y_test).sum() == 237


def test_esl_table_4_2(real):
    table, (X, y) = real.references()["esl_4_2"], real.frame("saheart")
    X = X.assign(famhist=X["famhist"] == "Present")[table["terms"][1:]]
    model = NewtonLogit(C=np.inf).fit(X, y)
    coef = np.append(model.intercept_, model.coef_)
    assert_allclose(coef, table["published"]["coef"], atol=5e-4)
    assert_allclose(coef, table["recomputed"]["coef"], atol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_rows, n_columns", [(200, 3), (30_000, 30)])
def test_one_sentinel_value_does_not_end_the_fit_early(solver, n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    labels = rng.random(n_rows) < expit(2 * X[:, 0] + X[:, 1])
    X[0, 0], labels[0] = 999_999_999, True  # predicted with certainty, so of no account
    model = NewtonLogit(solver=solver).fit(X, labels)
    assert_allclose(model.coef_, peer(X[1:], labels[1:]).coef_, atol=1e-4)


def test_the_solver_needs_no_estimator():
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), np.array([0, 0, 0, 1, 0, 1, 1, 1])

    def solved(penalty):
        rows = MemoryRows(Block(as_matrix(X), y, np.ones(8)))
        problem = Problem(
            Objective.of(rows, LogisticLoss(), penalty, True), np.zeros(2)
        )
        return solve(problem, None, Settings("auto", 1e-8, 100))

    assert_allclose(np.exp(solved(Penalty()).theta), [9, 1 / 3])
    # The lasso moves half a row of each group to the other class.
    assert_allclose(np.exp(solved(elastic_net(l1=0.5)).theta), [25 / 9, 3 / 5])
    assert elastic_net(l2=1.0, l1=1.0).even_ridge is None
