import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MinMaxScaler, scale
from sklearn.svm import SVC

from sklearn_linear_book import (
    CrammerSingerSVM,
    IndefiniteKernelWarning,
    NewtonLogit,
    SoftmaxMarginClassifier,
)
from sklearn_linear_book._runtime import threads
from sklearn_linear_book._svm import solve
from tests.support.long_tails import mixed_indicators
from tests.support.svm_oracle import hinge_objective, per_class, reference_optimum

pytestmark = pytest.mark.kernels

SOLVERS = ["cvxpy", "newton", "coordinate"]
WINE = scale(load_wine().data), load_wine().target


def random_problem(seed):
    rng = np.random.default_rng(seed)
    K, n, p = rng.choice([2, 3, 6]), rng.integers(20, 90), rng.integers(1, 8)
    y = rng.permutation(n) % K
    X = rng.normal(size=(n, p)) + rng.choice([0.5, 3]) * rng.normal(size=(K, p))[y]
    X[:2], X[2:5] = 0, X[5:8]
    X *= 10.0 ** (rng.uniform(0, 6, p) * (seed % 2))
    weight = rng.choice([0, 0.5, 1, 3], n) if seed % 3 else np.ones(n)
    weight[np.unique(y, return_index=True)[1]] = 1
    costs = (1 - np.eye(K)) * (rng.uniform(0.2, 3, (K, K)) if seed % 4 > 1 else 1)
    options = {"C": 10 ** rng.uniform(-4, 4), "fit_intercept": bool(rng.integers(2))}
    return X, y, weight, {"cost_matrix": costs, **options}


@pytest.mark.parametrize(
    "seed",
    [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))],
)
def test_solvers_match_an_independent_model(seed):
    """A solver may stop short, and warn, only where the manual says that it can."""
    X, y, weight, options = random_problem(seed)
    problem = (X, y, options["C"] * weight, options["cost_matrix"])
    optimum = reference_optimum(*problem, options["fit_intercept"])
    is_scaled = seed % 2 == 0
    may_stop_short = {
        "cvxpy": not is_scaled,
        "coordinate": not is_scaled or options["C"] > 100,
    }
    for solver in ["auto", *SOLVERS]:
        svm = CrammerSingerSVM(solver=solver, random_state=0, **options)
        svm.set_params(
            max_iter=25 if solver == "coordinate" and may_stop_short[solver] else 1000
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            svm.fit(sparse.csr_array(X) if seed % 5 == 0 else X, y, weight)
        value = hinge_objective(
            *problem, per_class(svm.coef_), per_class(svm.intercept_)
        )
        assert_allclose(svm.objective_, value, rtol=1e-7)
        assert value - optimum <= (svm.duality_gap_ + 1e-9) * value
        assert svm.converged_ == (not caught) == (svm.duality_gap_ <= svm.tol)
        assert svm.converged_ or may_stop_short.get(solver)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shift", [0, 100, 1.7e9])
def test_intercept_is_free(solver, shift):
    X, y = np.c_[[0, 1, 4, 5, 8, 9]] + shift, [0, 0, 1, 1, 2, 2]
    svm = CrammerSingerSVM(solver=solver, tol=1e-9, random_state=0).fit(X, y)
    assert svm.predict(X).tolist() == y
    assert_allclose(svm.coef_[:, 0], [-2 / 3, 0, 2 / 3], atol=1e-4)
    assert svm.support_.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_two_classes_equal_svc_at_twice_c(solver, kernel):
    X, y = WINE[0][::2], WINE[1][::2] == 1
    options = {"kernel": kernel, "coef0": 1.0, "tol": 1e-9}
    svm = CrammerSingerSVM(solver=solver, random_state=0, **options).fit(X, y)
    expected = SVC(C=2, **options).fit(X, y)
    assert_allclose(svm.decision_function(X), expected.decision_function(X), atol=2e-4)
    assert svm.support_.tolist() == sorted(expected.support_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cache_size", [200, 0.03])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel, "poly"])
def test_kernels_reach_the_optimum_on_their_features(kernel, cache_size, fit_intercept):
    X, y = WINE[0][::2], WINE[1][::2]
    gram = polynomial_kernel(X, coef0=1) if kernel == "poly" else rbf_kernel(X)
    weight = np.arange(len(y)) % 3 + 0.0
    features = np.linalg.cholesky(gram)
    optimum = reference_optimum(features, y, weight, 1 - np.eye(3), fit_intercept)
    svm = CrammerSingerSVM(kernel=kernel, gamma="auto", coef0=1, solver="coordinate")
    svm.set_params(cache_size=cache_size, fit_intercept=fit_intercept, random_state=0)
    svm.fit(gram if kernel == "precomputed" else X, y, weight)
    W = svm.dual_coef_ @ features[svm.support_]
    value = hinge_objective(features, y, weight, 1 - np.eye(3), W, svm.intercept_)
    assert -1e-8 <= 1 - optimum / value <= svm.duality_gap_ + 1e-9 <= 1.01e-5
    scores = svm.decision_function(gram if kernel == "precomputed" else X)
    assert_allclose(scores, features @ W.T + svm.intercept_, atol=1e-9)


def test_search_slices_a_precomputed_kernel():
    X, y = WINE[0][::2], WINE[1][::2]
    scores = [
        GridSearchCV(svm, {"C": [0.01, 1]}, cv=3)
        .fit(data, y)
        .cv_results_["mean_test_score"]
        for svm, data in [
            (CrammerSingerSVM(kernel="precomputed"), rbf_kernel(X, gamma=0.1)),
            (CrammerSingerSVM(kernel="rbf", gamma=0.1), X),
        ]
    ]
    assert_allclose(*scores)


def with_empty_columns(n_columns=400):
    """Sparse rows, their labels, and the 12 columns in use. The last row has a 13th."""
    rng = np.random.default_rng(0)
    used, y = np.sort(rng.choice(n_columns - 1, 12, replace=False)), np.arange(90) % 3
    X = np.zeros((90, n_columns))
    X[:, used] = (rng.normal(size=(90, 12)) + y[:, None]) * (rng.random((90, 12)) < 0.4)
    X[:, used[3]] = 50 + rng.normal(size=90)  # The fit shifts this column.
    X[-1, -1] = 1.0
    return sparse.csr_array(X), y, used


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("solver", SOLVERS)
def test_empty_columns_get_zeros_and_change_no_iterate(solver, n_classes, spy):
    X, y, used = with_empty_columns()
    y, weight = y % n_classes, 1.0 * (np.arange(90) < 89)
    solved = spy(solve, "checked_solver")
    wide, narrow = (
        CrammerSingerSVM(solver=solver, warm_start=True, store_iterates=True)
        for _ in range(2)
    )
    for C in (0.1, 0.3):
        wide.set_params(C=C).fit(X, y, weight)
        narrow.set_params(C=C).fit(X[:, used], y, weight)
        assert wide.coef_.shape == (len(narrow.coef_), 400)
        assert not np.delete(wide.history_["coef"], used, axis=2).any()
        assert_allclose(wide.history_["coef"][..., used], narrow.history_["coef"])
        scores = narrow.decision_function(X[:, used])
        assert_allclose(wide.decision_function(X), scores, atol=1e-10)
    assert {problem.X.shape[1] for problem, _ in solved} == {12}


@pytest.mark.parametrize("gamma", ["scale", "auto"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", lambda A, B: A[:, 9:] @ B[:, 9:].T])
def test_a_kernel_and_its_gamma_count_the_empty_columns(kernel, gamma):
    X, y, _ = with_empty_columns()
    svm, expected = (
        CrammerSingerSVM(kernel=kernel, gamma=gamma, C=0.1, tol=1e-7).fit(data, y)
        for data in (X, X.toarray())
    )
    variance = X.toarray().var() if gamma == "scale" else 1
    assert_allclose(svm.gamma_, 1 / (400 * variance))
    assert_allclose(svm.objective_, expected.objective_, rtol=1e-6)
    assert svm.support_vectors_.shape[1] == 400


def test_a_warning_names_a_large_column_by_its_place_among_the_empty_ones():
    X, y, used = with_empty_columns()
    X.data[X.indices == used[7]] *= 1e6
    with pytest.warns(ConvergenceWarning, match=rf"large columns \['x{used[7]}'\]"):
        CrammerSingerSVM(solver="coordinate", max_iter=1).fit(X, y)


@pytest.mark.parametrize("n_threads", [1, 16])
def test_kernel_fit_stays_within_the_cache(n_threads, monkeypatch):
    monkeypatch.setattr(threads, "_allowed_threads", lambda: n_threads)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = X[:, :3].argmax(axis=1)
    svm = CrammerSingerSVM(kernel="rbf", tol=1e-2, cache_size=8, random_state=0)
    tracemalloc.start()
    svm.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20 + 20 * 8 * 3 * len(X)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_rbf_keeps_its_digits_on_a_column_of_wide_range(container):
    X, y = WINE[0][::3, :4], WINE[1][::3]
    X = np.column_stack([X, 1.7e9 + 1e7 * (np.arange(len(y)) % 7)])
    gram = np.exp(-cdist(X, X, "sqeuclidean"))
    expected = (
        CrammerSingerSVM(kernel="precomputed").fit(gram, y).decision_function(gram)
    )
    svm = CrammerSingerSVM(kernel="rbf", gamma=1).fit(container(X), y)
    assert_allclose(svm.decision_function(X), expected, atol=1e-5)


def test_auto_takes_coordinate_descent_under_a_strong_penalty():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 50)), rng.integers(3, size=300)
    svm = CrammerSingerSVM(C=1e-3, random_state=0).fit(X, y)
    optimum = reference_optimum(X, y, np.full(300, 1e-3), 1 - np.eye(3), True)
    assert svm.solver_ == "coordinate"
    assert_allclose(svm.objective_, optimum, rtol=1e-5)
    assert CrammerSingerSVM(C=1).fit(X, y).solver_ == "newton"


def test_auto_leaves_coordinate_descent_when_it_crawls():
    X, y = load_breast_cancer(return_X_y=True)
    X, y = X[:, :4].repeat(2, axis=0)[:800], y.repeat(2)[:800]
    svm = CrammerSingerSVM(kernel="precomputed", random_state=0).fit(X @ X.T, y)
    optimum = reference_optimum(X, 1 * y, np.ones(800), 1 - np.eye(2), True)
    assert svm.solver_ == "newton"
    assert_allclose(svm.objective_, optimum, rtol=1e-5)


def test_indefinite_kernel_warns():
    with pytest.warns(IndefiniteKernelWarning):
        CrammerSingerSVM(kernel="poly", coef0=-1).fit(WINE[0][::4], WINE[1][::4])


def test_a_small_indefinite_kernel_is_fitted_without_its_negative_eigenvalues():
    X, y = WINE
    gram = np.tanh(0.2 * X @ X.T)
    values, vectors = np.linalg.eigh(gram)
    features = vectors[:, values > 0] * np.sqrt(values[values > 0])
    optimum = reference_optimum(features, y, np.ones(len(y)), 1 - np.eye(3), True)
    with pytest.warns(IndefiniteKernelWarning):
        svm = CrammerSingerSVM(kernel="precomputed").fit(gram, y)
    assert_allclose(svm.objective_, optimum, rtol=1e-5)


def test_auto_leaves_descent_early_where_the_kernel_has_a_low_rank():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 1)), rng.integers(6, size=400)
    svm = CrammerSingerSVM(kernel="rbf", C=100).fit(X, y)
    assert svm.solver_ == "newton"
    assert svm.n_iter_ < 50


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_max_iter_is_obeyed(solver):
    with pytest.warns(ConvergenceWarning, match="5 iterations"):
        svm = CrammerSingerSVM(solver=solver, max_iter=5, tol=1e-12, random_state=0)
        svm.fit(*load_wine(return_X_y=True))
    assert (svm.n_iter_, svm.converged_) == (5, False)


@pytest.mark.parametrize(
    "solver, kernel",
    [("newton", "linear"), ("coordinate", "linear"), ("coordinate", "rbf")],
)
def test_warm_path_reaches_the_cold_optima(solver, kernel):
    X, y = load_digits(n_class=4, return_X_y=True)
    options = {"solver": solver, "kernel": kernel, "random_state": 0}
    warm = CrammerSingerSVM(warm_start=True, **options)
    for C in [0.001, 0.003, 0.1, 0.01]:
        cold = CrammerSingerSVM(C=C, **options).fit(X / 16, y)
        warm.set_params(C=C).fit(X / 16, y)
        assert_allclose(warm.objective_, cold.objective_, rtol=1e-5)
    assert warm.fit(X / 16, y).n_iter_ < cold.n_iter_
    assert warm.fit(*WINE).score(*WINE) == cold.fit(*WINE).score(*WINE)


@pytest.mark.parametrize("solver", SOLVERS)
def test_wide_data(solver):
    X, y = np.random.default_rng(0).normal(size=(20, 300)), np.arange(20) % 3
    optimum = reference_optimum(X, y, np.ones(20), 1 - np.eye(3), True)
    svm = CrammerSingerSVM(solver=solver, random_state=0).fit(X, y)
    assert_allclose(svm.objective_, optimum, rtol=1e-5)


@pytest.mark.parametrize("solver", ["cvxpy", "newton"])
def test_too_large_a_problem_names_the_solver_that_fits(solver):
    X = sparse.eye_array(20_000, 100_000, format="csr")
    with pytest.raises(ValueError, match='Use solver="coordinate"'):
        CrammerSingerSVM(solver=solver).fit(X, np.arange(20_000) % 3)


def test_cvxpy_options_reach_cvxpy():
    options = {"solver": "SCS", "eps": 1e-9}
    svm = CrammerSingerSVM(solver="cvxpy", cvxpy_options=options).fit(*WINE)
    assert_allclose(svm.coef_, CrammerSingerSVM().fit(*WINE).coef_, atol=1e-4)
    with pytest.warns(ConvergenceWarning):
        CrammerSingerSVM(solver="cvxpy", cvxpy_options={"max_iter": 2}).fit(*WINE)


@pytest.mark.parametrize(
    "name, optimum",
    [("vehicle", 373.688), ("segment", 355.128), ("satimage", 1273.313)],
)
def test_known_optima(real, name, optimum):
    X, y = real.standardised(name)
    svm = CrammerSingerSVM(fit_intercept=False, tol=1e-7)
    svm.fit(np.column_stack([X, np.ones(len(X))]), y)
    assert_allclose(svm.objective_, optimum, atol=6e-4)


def test_rbf_accuracy_on_satimage(real):
    X, y, X_test, y_test = real.split("satimage")
    scaler = MinMaxScaler((-1, 1)).fit(X)
    svm = CrammerSingerSVM(
        kernel="rbf", C=4, gamma=4, fit_intercept=False, random_state=0
    )
    svm.fit(scaler.transform(X), y)
    assert abs(svm.score(scaler.transform(X_test), y_test) - 0.9235) <= 0.0015


def test_softmax_margin_without_margins_is_logit():
    X, y = load_iris(return_X_y=True)
    model = SoftmaxMarginClassifier(cost_matrix=np.zeros((3, 3))).fit(X, y)
    assert_allclose(model.coef_, NewtonLogit().fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("seed", range(0, 16, 2))
def test_softmax_margin_is_optimal_and_bounds_the_hinge(seed):
    X, y, weight, options = random_problem(seed)
    model = SoftmaxMarginClassifier(**options).fit(X, y, weight)
    W, b, c = per_class(model.coef_), per_class(model.intercept_), options["C"] * weight
    costs = options["cost_matrix"]
    assert model.objective_ >= hinge_objective(X, y, c, costs, W, b)
    odds = np.exp(costs[y] + X @ W.T + b)
    residual = np.eye(len(W))[y] - odds / odds.sum(axis=1, keepdims=True)
    assert_allclose(W, (c * residual.T) @ X, atol=1e-6 * c.sum())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kernel, C", [("linear", 20), ("rbf", 0.003)])
def test_newton_closes_the_gap_with_a_sentinel_or_a_tiny_C(kernel, C, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, size=(70, 6))
    y = (X @ rng.normal(size=(6, 5)) + rng.gumbel(size=(70, 5))).argmax(axis=1)
    X[7, 0] = 99_999 if kernel == "linear" else X[7, 0]
    newton = CrammerSingerSVM(C=C, kernel=kernel, solver="newton").fit(X, y)
    # Clarabel may stop short on such a column, so its objective is only a bound.
    program = CrammerSingerSVM(C=C, kernel=kernel, solver="cvxpy", tol=1).fit(X, y)
    assert newton.converged_
    assert newton.objective_ <= program.objective_ * (1 + 1e-5)


def least_hinge(X, y):
    """With no penalty, by a linear program on columns scaled to 1."""
    X = np.column_stack([X / np.abs(X).max(axis=0), np.ones(len(X))])
    classes = np.eye(y.max() + 1)
    A = np.vstack([np.kron(x, classes - classes[k]) for x, k in zip(X, y, strict=True)])
    slacks = np.eye(len(X)).repeat(len(classes), axis=0)
    cost = np.append(np.zeros(A.shape[1]), np.ones(len(X)))
    margins = 1 - classes[y].ravel()
    return linprog(cost, np.hstack([A, -slacks]), -margins, bounds=(None, None)).fun


@pytest.mark.parametrize("unit", [1e8, 1e13, 1e17])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_huge_columns_are_as_good_as_unpenalised(unit, container):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = unit * (rng.normal(size=(200, 3)) + np.eye(3)[y]) * [1, 0.1, 0.01]
    svm = CrammerSingerSVM(solver="newton").fit(container(X), y)
    assert svm.converged_
    assert_allclose(svm.objective_, least_hinge(X, y), rtol=2e-5)


@pytest.mark.parametrize("seed", range(3))
def test_long_tails_do_not_hide_the_small_rows(seed):
    X, y = mixed_indicators(seed)
    svm = CrammerSingerSVM().fit(X, y)
    logit = NewtonLogit().fit(X, y)
    problem = (X, y, np.ones(len(y)), 1 - np.eye(4))
    assert svm.converged_
    value = hinge_objective(*problem, svm.coef_, svm.intercept_)
    assert_allclose(svm.objective_, value, rtol=1e-7)
    assert value < hinge_objective(*problem, logit.coef_, logit.intercept_)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_fit_that_is_cut_short_is_no_worse_than_zero_weights(solver):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X["proline"] *= 1e9
    svm = CrammerSingerSVM(solver=solver, max_iter=1, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"large columns \['proline'\]"):
        svm.fit(X, y)
    problem = (X.to_numpy(), y.to_numpy(), np.ones(len(y)), 1 - np.eye(3))
    value = hinge_objective(*problem, svm.coef_, svm.intercept_)
    assert_allclose(svm.objective_, value, rtol=1e-6)
    assert svm.objective_ <= len(y)
    assert svm.duality_gap_ <= 1
