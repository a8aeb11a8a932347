"""Each fast path against the plain one, with proof that it ran."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_digits, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_linear_book as book
from sklearn_linear_book._data.dense_matrix import DenseMatrix
from sklearn_linear_book._data.memory_rows import MemoryRows
from sklearn_linear_book._data.rows import Block
from sklearn_linear_book._data.storage import as_matrix
from sklearn_linear_book._model import pair_grams
from sklearn_linear_book._model.deviance import SQUARED_ERROR
from sklearn_linear_book._model.losses import LogisticLoss, MultinomialLoss
from sklearn_linear_book._model.objective import Objective
from sklearn_linear_book._model.penalty import Penalty
from sklearn_linear_book._runtime.threads import borrow_blas_threads, factorize
from sklearn_linear_book._solver import inner_solver
from sklearn_linear_book._solver.certificate import ExactHessian
from sklearn_linear_book._solver.inner import hessian_products, quasi_newton, subsample
from sklearn_linear_book._solver.inner.class_blocks import ClassBlocks
from sklearn_linear_book._solver.inner.float32 import in_float32
from sklearn_linear_book._solver.inner.hessian_products import HessianProducts
from sklearn_linear_book._svm import newton
from sklearn_linear_book.inference._optimum import restricted_minimum

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    "route, n_classes, n_features, n_calls",
    [
        ("gram", 3, 20, 3),
        ("_pair_grams_in_one_product", 6, 4, 1),
        ("_pair_grams_by_kronecker_rows", 70, 2, 1),
    ],
)
def test_each_way_to_the_pairs_gram_matrices(
    route, n_classes, n_features, n_calls, spy
):
    owner = DenseMatrix if route == "gram" else pair_grams
    calls, rng = spy(owner, route), np.random.default_rng(0)
    X, s = rng.normal(size=(30, n_features)), rng.random(30)
    p, X_hat = rng.dirichlet(np.ones(n_classes), 30), np.column_stack([X, np.ones(30)])
    expected = np.einsum("i,ik,il,ij,im->kljm", s, p, p, X_hat, X_hat)
    grams = pair_grams.pair_grams(as_matrix(X), p, s)
    assert_allclose(grams, expected[np.triu_indices(n_classes, 1)], atol=1e-14)
    assert len(calls) == n_calls


@pytest.mark.parametrize("size", [0, 0.2])  # at zero all rows share one Gram matrix
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_hessians_in_both_precisions_equal_the_formula(size, container, spy):
    grams = spy(type(as_matrix(container(np.eye(2)))), "gram")
    rng = np.random.default_rng(0)
    X, y, s = rng.normal(size=(90, 3)), rng.integers(4, size=90), rng.random(90)
    rows = MemoryRows(Block(as_matrix(container(X)), y, s))
    objective = Objective.of(rows, MultinomialLoss(4), Penalty(ridge=0.5), True)
    theta, v = size * rng.normal(size=16), rng.normal(size=16)
    X = np.column_stack([X, np.ones(90)])
    P = softmax(X @ theta.reshape(4, 4), axis=1)
    H = sum(
        weight * np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p))
        for x, p, weight in zip(X, P, s, strict=True)
    )
    for is_float32, error in [(False, 1e-12), (True, 1e-4)]:
        hessian = (
            (in_float32(objective) if is_float32 else objective)
            .hessian(theta)
            .of_loss()
        )
        assert_allclose(hessian.reshape(16, 16), H, atol=error)
        products = hessian_products.HessianProducts(objective, is_exact=not is_float32)
        products.move_to(theta)
        expected = H @ v + 0.5 * v * (np.arange(16) < 12)
        assert_allclose(products.times(v), expected, atol=error)
    single, exact = in_float32(objective).at(theta), objective.at(theta)
    assert 0 < np.abs(single.gradient - exact.gradient).max() < 1e-4
    assert len(grams) == (0 if size else 2)


@pytest.mark.parametrize("seed", range(16))
def test_routes_through_float32_reach_the_textbooks_optimum(seed, spy):
    """On near-copies, outliers, mixed units and weights, on both sides of its guard."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(rng.choice([3, 30]), size=(6000, 30))
    scores = X @ rng.normal(size=(30, [2, 5][seed % 2])) * rng.choice([0.3, 5])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    X[:, 1] = X[:, 0] + 10 ** rng.uniform(-7, -1) * X[:, 1]
    X *= 10 ** rng.uniform(-3, rng.choice([0, 2]), 30)
    weight, C = 10 ** rng.uniform(-3, 0, 6000), 10 ** rng.uniform(-1, 2)
    products = spy(DenseMatrix, "scores")
    plain, *fast = (
        book.NewtonLogit(C=C, solver=solver).fit(X, y, weight)
        for solver in ("cholesky", "auto", "cg")
    )
    for model in fast:
        assert_allclose(model.objective_, plain.objective_, rtol=1e-8)
        assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-3)
    is_drowned = C * (X**2).sum() < 1e7  # the rounding, by the penalty
    assert any(block.dtype == np.float32 for block, _ in products) == is_drowned


@pytest.mark.parametrize(
    "solver, shape, owner, name",
    [
        ("auto", (20_000, 60), subsample, "_drawn_piece"),
        ("auto", (20_000, 60), quasi_newton, "_fit_sample"),
    ],
)
def test_a_large_fit_takes_its_fast_path(solver, shape, owner, name, spy):
    calls, rng = spy(owner, name), np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    fast = book.NewtonLogit(solver=solver).fit(X, y)
    assert calls
    plain = book.NewtonLogit(solver="cholesky").fit(X, y)
    assert_allclose(fast.objective_, plain.objective_, rtol=1e-8)


def test_a_column_whose_squares_underflow_in_float32_is_fitted(spy):
    calls, rng = spy(quasi_newton, "_fit_sample"), np.random.default_rng(0)
    X = rng.normal(size=(20_000, 60))
    y = X[:, 1] + rng.logistic(size=len(X)) > 0
    X[:, 0] = 1e-24 * rng.uniform(1, 2, len(X))
    fast = book.NewtonLogit(C=1e60).fit(X, y)
    assert calls
    plain = book.NewtonLogit(C=1e60, solver="cholesky").fit(X, y)
    assert_allclose(fast.objective_, plain.objective_, rtol=1e-8)


def gap_by_earlier_hessian(X, y, theta, formed_at, ridge=0.0, its_ridge=0.0):
    rows = MemoryRows(Block(as_matrix(X), y.astype(int), np.ones(len(y))))
    now, then = (
        Objective.of(rows, LogisticLoss(), Penalty(each), True)
        for each in (ridge, its_ridge)
    )
    earlier = ExactHessian.at(then, formed_at)
    return earlier.gap_elsewhere(now.at(theta), now.ridge, np.inf)


@pytest.mark.parametrize(("its_ridge", "slack"), [(100, 3), (1000, 12), (1e5, 1200)])
def test_an_earlier_hessian_bounds_the_gap_under_a_weaker_ridge(its_ridge, slack):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + rng.logistic(size=200) > 0
    best = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    best.fit(X, y, sample_weight=np.full(200, 0.01))  # This makes the ridge 100.
    optimum = np.append(best.coef_, best.intercept_)
    theta = optimum + np.array([1e-4, -1e-4, 1e-4, 0])

    def value(t):
        p = expit(X @ t[:-1] + t[-1])
        return log_loss(y, p, normalize=False) + 50 * t[:-1] @ t[:-1]

    gap = gap_by_earlier_hessian(X, y, theta, optimum - 0.05, 100.0, its_ridge)
    # The bound must leave room for rows that have kept only 0.6 of their curvature.
    assert 1 <= 0.6 * gap.size / (value(theta) - value(optimum)) < slack
    assert not gap_by_earlier_hessian(X, y, theta, optimum, 0.0, its_ridge)


def test_no_earlier_hessian_bounds_the_gap_of_separated_classes():
    X, along = np.random.default_rng(0).normal(size=(200, 3)), np.array([1e3, 0, 0, 0])
    for share in np.linspace(0, 1.2, 25):
        assert not gap_by_earlier_hessian(X, X[:, 0] > 0, along, share * along)


def test_a_refit_for_inference_does_not_end_on_a_stale_hessian():
    """The given H is exact for the first weight, and far too large for the second."""
    X, y = np.eye(2), np.ones(2)
    rows = MemoryRows(Block(as_matrix(X), y, np.ones(2)))
    objective = Objective.of(rows, SQUARED_ERROR, Penalty(), False)
    free, root = np.array([True, True, False]), np.diag([1, 1e-7, 0])
    point = restricted_minimum(objective, np.zeros(3), 1e-10, free, first_root=root)
    assert_allclose(point.theta[:2], y)


def test_a_step_that_leaves_next_to_nothing_is_the_last(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160_000, 11))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    least = book.NewtonLogit(solver="cholesky", tol=1e-13).fit(X, y).objective_
    tolerances = np.logspace(-4, -11, 8)
    early = [book.NewtonLogit(tol=tol).fit(X, y) for tol in tolerances]
    assert all(model.objective_ <= least * (1 + model.tol) for model in early)
    monkeypatch.setattr(inner_solver, "SPARE", -1)
    late = [book.NewtonLogit(tol=tol).fit(X, y) for tol in tolerances]
    assert sum(m.n_iter_ for m in early) < sum(m.n_iter_ for m in late)


def test_a_kernel_fit_computes_only_a_part_of_the_kernel():
    X, y = make_blobs(4000, centers=3, cluster_std=1.5, random_state=1)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return rbf_kernel(A, B, gamma=0.05)

    svm = book.CrammerSingerSVM(kernel=kernel, random_state=0).fit(X, y)
    assert sum(sizes) < len(X) ** 2 / 2
    scores, R = svm.decision_function(X), svm.dual_coef_
    hinge = (scores + 1 - np.eye(3)[y]).max(axis=1) - scores[np.arange(len(y)), y]
    norm = np.vdot(R @ kernel(*[svm.support_vectors_] * 2), R)
    dual = R[y[svm.support_], np.arange(R.shape[1])].sum() - norm / 2
    assert_allclose(norm / 2 + hinge.sum(), dual, rtol=1e-4)


@pytest.mark.parametrize("n_rows", [300, 1500], ids=["by Woodbury", "by Gram matrices"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_class_blocks_cut_the_products_and_keep_the_optimum(
    n_rows, fit_intercept, spy, monkeypatch
):
    X, y = load_digits(return_X_y=True)
    X, y, products = X[:n_rows] / 4, y[:n_rows], spy(HessianProducts, "times")
    model = book.NewtonLogit(solver="cg", fit_intercept=fit_intercept)
    fast, n_fast = model.fit(X, y).objective_, len(products)
    monkeypatch.setattr(ClassBlocks, "cost_in_products", np.inf)
    model.fit(X, y)
    assert n_fast < len(products) - n_fast
    assert_allclose(
        fast, model.set_params(solver="cholesky").fit(X, y).objective_, 1e-8
    )


def test_a_large_factorisation_gets_the_threads_that_the_user_allows():
    def blas_threads(A):
        return max(
            i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"
        )

    for allowed in (1, 2):
        with threadpool_limits(allowed), borrow_blas_threads():
            assert factorize(blas_threads, np.empty((1000, 1000))) == allowed
            assert factorize(blas_threads, np.empty((999, 999))) == 1


def test_svm_from_a_sample_with_predicted_steps_equals_the_quadratic_program(spy):
    starts = spy(newton, "_start_from_sample")
    predictions = spy(newton._InnerProblem, "predicted_step")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
    fast, plain = (
        book.CrammerSingerSVM(solver=s).fit(X, y) for s in ("newton", "cvxpy")
    )
    assert_allclose(fast.objective_, plain.objective_, rtol=1e-5)
    assert [problem.n_rows for problem, _ in starts] == [2000, 333]
    assert predictions


def test_slices_of_sparse_rows_equal_scipys():
    X = sparse.random_array((40, 9), density=0.1, format="csr", rng=0)
    for rows in (slice(0, 40), slice(3, 4), slice(17, 39)):
        assert_allclose(as_matrix(X).rows(rows).to_dense(), X[rows].toarray())
