"""A softmax's float32 steps: the kernels against NumPy, and fits against Newton."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import sklearn_linear_book as book
from sklearn_linear_book._data.arrays import blas_readable
from sklearn_linear_book._model.objective import Point
from sklearn_linear_book._model.softmax_objective import SoftmaxObjective, compiled_rows
from sklearn_linear_book._native.softmax_loss import SoftmaxRows
from sklearn_linear_book._solver.certificate import gap_by_ridge, gap_of_softmax
from sklearn_linear_book._solver.inner import softmax_tiles
from sklearn_linear_book._solver.inner.bfgs import SecantPairs
from sklearn_linear_book._solver.inner.sampled_blocks import MeanBlock, SampledBlocks
from sklearn_linear_book._solver.inner.softmax_descent import SoftmaxDescent
from sklearn_linear_book._solver.inner.softmax_tiles import SoftmaxTiles

pytestmark = pytest.mark.kernels

X, Y = make_classification(900, 17, n_informative=9, n_classes=5, random_state=0)
WEIGHT = np.random.default_rng(0).exponential(size=900) * (np.arange(900) % 7 > 0)


def objective_of(X, y, weight=None, **parameters):
    return book.NewtonLogit(**parameters)._prepare(X, y, weight).objective_at(1.0)


def probabilities(z):
    return softmax(z if z.ndim > 1 else np.c_[0 * z, z], axis=1)


def assert_is_newtons_optimum(model, X, y, weight=None):
    exact = clone(model).set_params(solver="cholesky", tol=1e-12).fit(X, y, weight)
    assert model.converged_
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-8)
    found, expected = (probabilities(m.decision_function(X)) for m in (model, exact))
    assert_allclose(found, expected, atol=1e-4)


LAYOUTS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "some columns": lambda X: np.c_[X, X][:, : X.shape[1]],
    "some rows": lambda X: np.asfortranarray(np.r_[X, X])[: len(X)],
    "backwards": lambda X: X[::-1].copy()[::-1],
}


@pytest.mark.parametrize("shape", [(1, 3), (255, 1), (256, 2), (600, 5)])
@pytest.mark.parametrize("n_scores", [1, 4])
@pytest.mark.parametrize("spread", [1, 40, 1e4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_compiled_pass_equals_scipys(shape, n_scores, spread, layout):
    (n_rows, n_columns), n_classes = shape, max(n_scores, 2)
    rng = np.random.default_rng(n_rows)
    X, beta = (
        rng.normal(size=shape),
        spread * rng.normal(size=(n_columns + 1, n_scores)),
    )
    y, (s, offset) = rng.integers(n_classes, size=n_rows), rng.random((2, n_rows))
    margin = rng.random((n_classes, n_classes))
    held = blas_readable(LAYOUTS[layout](X))
    rows = SoftmaxRows(held, y.astype(np.intp), s, offset, margin, n_scores)
    value, gradient, tiles = rows.loss_and_gradient(beta)

    X, z = np.c_[X, np.ones(n_rows)], margin[y]
    z[:, -n_scores:] += X @ beta + offset[:, None]
    expected = -s @ log_softmax(z, axis=1)[np.arange(n_rows), y]
    assert value == pytest.approx(expected, rel=1e-11, abs=1e-15)
    slopes = s[:, None] * (softmax(z, axis=1) - np.eye(n_classes)[y])
    assert_allclose(gradient, X.T @ slopes[:, -n_scores:], atol=1e-10)
    p = np.hstack(tiles).T
    assert_allclose(p[:n_rows], softmax(z, axis=1), rtol=1e-6, atol=1e-20)
    assert not p[n_rows:].any()


@pytest.mark.parametrize(
    "shape", [(63, 1, 3), (64, 15, 7), (65, 16, 11), (200, 33, 13), (130, 5, 2)]
)
@pytest.mark.parametrize("length", [1e-6, 1e-2, 1])
def test_float32_errs_in_proportion_to_the_step(shape, length):
    (n_rows, n_columns, n_classes), rng = shape, np.random.default_rng(0)
    X = rng.normal(3, 1, (n_rows, n_columns)) * 10 ** rng.uniform(-3, 3, n_columns)
    y, weight = np.arange(n_rows) % n_classes, rng.uniform(0.1, 3, n_rows)
    model = book.SoftmaxMarginClassifier() if n_classes > 2 else book.NewtonLogit()
    plain = model._prepare(X, y, weight).objective.without_penalty()
    tiles = SoftmaxTiles(plain)
    theta, step = (tiles.to_step(rng.normal(size=tiles.shape)) / 3 for _ in range(2))
    tiles.move_anchor(SoftmaxObjective.like(plain).at(theta).probabilities)
    change = np.zeros(tiles.shape).ravel()
    rise = tiles.rise(tiles.from_step(length * step), change, None)

    before, after = plain.at(theta), plain.at(theta + length * step)
    expected = tiles.from_gradient(after.gradient - before.gradient)
    assert_allclose(change, expected, atol=2e-5 * np.abs(expected).max())
    tangent = before.value + length * step @ before.gradient
    assert rise == pytest.approx(after.value - tangent, abs=1e-5 * length * n_rows)


def test_blocks_of_all_rows_are_those_of_the_hessian():
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    objective = SoftmaxObjective.like(objective_of(Z, Y))
    tiles, rng = SoftmaxTiles(objective), np.random.default_rng(0)
    point = objective.at(rng.normal(size=objective.size) / 10)
    tiles.move_anchor(point.probabilities)
    share_sums, zeros = np.zeros((2, 5)), np.zeros(tiles.shape).ravel()
    tiles.rise(zeros, zeros.copy(), share_sums)
    blocks, ridge = SampledBlocks(tiles, 5), np.append(np.full(17, 1e-3), 0)
    blocks.n_sampled = 10**9
    blocks.set_ridge(ridge)
    assert blocks.refresh(share_sums)

    gradient, Z = rng.normal(size=(18, 5)), np.c_[Z, np.ones(900)]
    p = softmax(Z @ point.theta.reshape(18, 5), axis=1)
    grams = np.einsum("ij,ik,il->kjl", Z, p * (1 - p), Z) + np.diag(ridge)
    gradient = Z.T @ Z @ gradient  # X has dependent columns, which this stays clear of.
    expected = np.linalg.solve(grams, gradient.T[:, :, None])[:, :, 0]
    blocks.solve(found := tiles.padded(gradient))
    found = found.reshape(tiles.shape)[:, :18]
    assert_allclose(Z @ found.T / 0.85, Z @ (expected - expected.mean(0)).T, atol=0.02)


@pytest.mark.parametrize("n_pairs", [0, 3, 40])
def test_two_loops_equal_the_update_of_the_matrix(n_pairs):
    rng = np.random.default_rng(0)
    H, pairs, inverse = np.diag(rng.uniform(1, 5, 60)), SecantPairs(), np.eye(60)
    steps, origin = rng.normal(size=(n_pairs, 60)), Point(np.zeros(60), 0, np.zeros(60))
    for s in steps:
        pairs.add(origin, Point(s, 0, H @ s))
    for s in steps[n_pairs - len(pairs) :]:
        V = np.eye(60) - np.outer(H @ s, s) / (s @ H @ s)
        inverse = V.T @ inverse @ V + np.outer(s, s) / (s @ H @ s)
    g = rng.normal(size=60)
    assert_allclose(pairs.solve(lambda q: q, g), inverse @ g, atol=1e-10)


@pytest.mark.parametrize("distance", [1e-5, 1e-3])
@pytest.mark.parametrize("moved", [slice(None), slice(-1, None)], ids=["all", "last"])
@pytest.mark.parametrize("y", [Y, Y % 2], ids=["five", "two"])
def test_the_bound_is_at_least_the_true_gap(distance, moved, y):
    objective = objective_of(X + 2, y, WEIGHT)
    exact = book.NewtonLogit(solver="cholesky", tol=1e-14).fit(X + 2, y, WEIGHT)
    beta = objective.pack(exact.coef_, exact.intercept_).reshape(objective.shape)
    beta[moved] += distance * np.random.default_rng(0).normal(size=beta[moved].shape)
    point = objective.at(objective.layout.constrain(beta))
    few = compiled_rows(objective.loss, objective.rows.few.whole())
    compiled = gap_of_softmax(few, objective, point)
    of_few, of_all = (gap_by_ridge(objective, point, each) for each in (np.inf, 0.0))
    assert compiled.size == pytest.approx(of_few.size, rel=1e-6)
    assert of_few.size != of_all.size
    for gap in (compiled, of_few, of_all):
        assert gap.is_bound
        assert gap.size >= 0.99 * (point.value - exact.objective_) > 0


def test_rows_that_miss_a_class_prove_nothing():
    apart = X[:, :8] + 200 * np.eye(8)[Y]
    objective = objective_of(apart, Y)
    theta = objective.pack(np.eye(5, 8), np.array([0, 0, 0, 0, -199.0]))
    others = objective.rows.whole().take(np.flatnonzero(Y < 4)[:200])
    few = compiled_rows(objective.loss, others)
    assert not gap_of_softmax(few, objective, objective.at(theta)).is_bound


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(),
        book.NewtonLogit(C=1e-9),
        book.NewtonLogit(C=1e4),
        book.NewtonLogit(fit_intercept=False),
        book.NewtonLogit(penalty_factor=np.arange(17) % 4 * 30),
        book.SoftmaxMarginClassifier(cost_matrix=(1 - np.eye(5)) * np.arange(1, 6)),
    ],
    ids=repr,
)
def test_fits_reach_the_optimum(model):
    model = clone(model).fit(X, Y, WEIGHT)
    assert model.solver_ == "quasi-newton"
    assert_is_newtons_optimum(model, X, Y, WEIGHT)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_two_classes_and_small_sparse_tables(n_classes, form, fit_intercept, spy):
    rng = np.random.default_rng(0)
    levels = np.eye(30)[rng.integers(30, size=900)]
    data = form(np.c_[X, levels]), Y % n_classes, WEIGHT
    descents = spy(SoftmaxDescent, "descend")
    model = book.NewtonLogit(fit_intercept=fit_intercept).fit(*data)
    assert descents
    assert model.solver_ == "quasi-newton"
    assert_is_newtons_optimum(model, *data)


def test_many_columns_start_with_one_block_for_all_classes(spy):
    X, y = make_classification(600, 150, n_informative=30, n_classes=4, random_state=0)
    built = spy(MeanBlock, "_build")
    assert_is_newtons_optimum(book.NewtonLogit().fit(X, y), X, y)
    assert built


@pytest.mark.parametrize("unit", [1e-60, 1e-12, 1e12, 1e60])
@pytest.mark.parametrize("of", ["columns", "weights"])
def test_units_beyond_the_range_of_float32(unit, of):
    data = X[:, :6] * unit ** (of == "columns"), Y, WEIGHT * unit ** (of == "weights")
    assert_is_newtons_optimum(book.NewtonLogit().fit(*data), *data)


@pytest.mark.parametrize(
    ("unit", "C", "first_factor"),
    [(1e9, 1e300, 1), (1e140, 1e100, 1), (1e-90, 1e-300, 1), (1e140, 1, 1e-320)],
)
def test_a_ridge_that_leaves_float64_when_columns_are_scaled(unit, C, first_factor):
    model = book.NewtonLogit(C=C, penalty_factor=[first_factor, 1, 1, 1, 1, 1])
    data = X[:, :6] * unit, Y
    assert_is_newtons_optimum(model.fit(*data), *data)


def test_columns_whose_squares_overflow_are_explained():
    with pytest.raises(ValueError, match="overflow float64"):
        book.NewtonLogit(fit_intercept=False).fit(X * 1e200, Y)


def test_what_float32_cannot_tell_apart_is_left_to_float64():
    start = 1.7e9 + np.random.default_rng(0).uniform(0, 1e8, 900)
    times = np.c_[start, start + X[:, 0], X[:, 1:8]]
    assert_is_newtons_optimum(book.NewtonLogit().fit(times, Y), times, Y)
    # Two columns of X depend on the others, and only the ridge settles their weights.
    assert_is_newtons_optimum(book.NewtonLogit(C=1e9).fit(X, Y), X, Y)


@pytest.mark.parametrize("seed", [3, 7])
def test_a_failed_descent_leaves_no_shift_of_all_classes(seed):
    """Newton's steps would keep it, and leave its penalty out of their gap."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 50))
    y = (X @ rng.normal(size=(50, 3))).argmax(axis=1)
    X[0] *= 1e6
    model = book.NewtonLogit(C=1e4, tol=1e-12).fit(X, y)
    exact = clone(model).set_params(solver="cholesky").fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-10)
    assert model.objective_ <= exact.objective_ * (1 + 2e-12)


def test_a_path_keeps_one_copy_of_the_rows(monkeypatch):
    packed, pack = [], softmax_tiles._packed
    monkeypatch.setattr(
        softmax_tiles, "_packed", lambda *given: packed.append(1) or pack(*given)
    )
    path = book.regularization_path(book.NewtonLogit(), X, Y, alphas=[300, 30, 3, 0.3])
    assert len(packed) == 1
    exact = book.NewtonLogit(C=1 / 0.3, solver="cholesky").fit(X, Y)
    assert_allclose(path.coefs[-1], exact.coef_, atol=1e-4)


def test_the_way_down_from_a_strong_ridge_can_be_watched_and_stopped():
    X, y = load_digits(return_X_y=True)
    watched = book.NewtonLogit(store_iterates=True).fit(X, y)
    values = watched.history_["objective"]
    assert len(values) == watched.n_iter_ > 2
    assert (np.diff(values) <= 0).all()
    assert_array_equal(watched.coef_, book.NewtonLogit().fit(X, y).coef_)
    with pytest.warns(ConvergenceWarning):
        stopped = book.NewtonLogit(max_iter=2).fit(X, y)
    assert not stopped.converged_
    assert stopped.objective_ == pytest.approx(values[1], rel=1e-3)


@pytest.mark.parametrize("C", [1e6, 1e9])
def test_separable_classes_keep_what_the_stronger_ridges_gained(C):
    """The objective falls to less than float32's rounding of its first value."""
    apart = X[:, :8] + 20 * np.eye(8)[Y]
    model = book.NewtonLogit(C=C).fit(apart, Y)
    assert model.solver_ == "quasi-newton"
    values = model.history_["objective"]
    assert (values[1:] <= 1.001 * values[:-1]).all()
    assert_is_newtons_optimum(model, apart, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [2, 10])
def test_margins_that_rule_classes_out_leave_no_false_progress(max_iter):
    cost = np.random.default_rng(0).uniform(0, 500, (5, 5)) * (1 - np.eye(5))
    model = book.SoftmaxMarginClassifier(C=100, cost_matrix=cost, max_iter=max_iter)
    model.set_params(fit_intercept=False).fit(X, Y)
    assert (model.history_["objective"] > 0).all()
    at_zero = 100 * logsumexp(cost[Y], axis=1).sum()
    assert model.objective_ <= at_zero * (1 + 1e-12)


@pytest.mark.slow
def test_threads_change_no_digit():
    X, y = make_classification(30_000, 40, n_informative=9, n_classes=8, random_state=0)
    threaded = book.NewtonLogit().fit(X, y)
    with threadpool_limits(1):
        assert_array_equal(book.NewtonLogit().fit(X, y).coef_, threaded.coef_)
    assert_is_newtons_optimum(threaded, X, y)
