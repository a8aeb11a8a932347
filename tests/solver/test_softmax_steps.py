"""A softmax's float32 steps: the kernels against NumPy, and fits against Newton."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import sklearn_linear_book as book
from sklearn_linear_book._model.objective import Point
from sklearn_linear_book._model.softmax_objective import SoftmaxObjective
from sklearn_linear_book._native import softmax_loss
from sklearn_linear_book._solver.certificate import gap_by_probabilities
from sklearn_linear_book._solver.inner import softmax_tiles
from sklearn_linear_book._solver.inner.bfgs import SecantPairs
from sklearn_linear_book._solver.inner.sampled_blocks import MeanBlock, SampledBlocks
from sklearn_linear_book._solver.inner.softmax_tiles import SoftmaxTiles

pytestmark = pytest.mark.kernels

X, Y = make_classification(900, 17, n_informative=9, n_classes=5, random_state=0)
WEIGHT = np.random.default_rng(0).exponential(size=900) * (np.arange(900) % 7 > 0)


def objective_of(X, y, weight=None, **parameters):
    return book.NewtonLogit(**parameters)._prepare(X, y, weight).objective_at(1.0)


def assert_is_newtons_optimum(model, X, y, weight=None):
    exact = clone(model).set_params(solver="cholesky", tol=1e-12).fit(X, y, weight)
    assert model.converged_
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-8)
    found, expected = (softmax(m.decision_function(X), 1) for m in (model, exact))
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("n_rows", [1, 127, 128, 300])
@pytest.mark.parametrize("spread", [1, 40, 1e4])
def test_the_compiled_loss_equals_scipys(n_rows, spread):
    rng = np.random.default_rng(n_rows)
    z, y = spread * rng.normal(size=(n_rows, 4)), rng.integers(4, size=n_rows)
    s, p = rng.random(n_rows), np.array(z, order="F")
    value, slopes = softmax_loss.loss_and_slopes(p, y.astype(np.intp), s)
    expected = -s @ log_softmax(z, axis=1)[np.arange(n_rows), y]
    assert value == pytest.approx(expected, rel=1e-12, abs=1e-15)
    assert_allclose(p, softmax(z, axis=1), rtol=1e-12, atol=1e-100)
    assert_allclose(slopes, s[:, None] * (p - np.eye(4)[y]), atol=1e-15)


@pytest.mark.parametrize(
    "shape", [(63, 1, 3), (64, 15, 7), (65, 16, 11), (200, 33, 13), (130, 5, 2)]
)
@pytest.mark.parametrize("length", [1e-6, 1e-2, 1])
def test_float32_errs_in_proportion_to_the_step(shape, length):
    (n_rows, n_columns, n_classes), rng = shape, np.random.default_rng(0)
    X = rng.normal(3, 1, (n_rows, n_columns)) * 10 ** rng.uniform(-3, 3, n_columns)
    y, weight = np.arange(n_rows) % n_classes, rng.uniform(0.1, 3, n_rows)
    plain = (
        book.SoftmaxMarginClassifier()
        ._prepare(X, y, weight)
        .objective.without_penalty()
    )
    tiles = SoftmaxTiles(plain)
    theta, step = (tiles.to_step(rng.normal(size=tiles.shape)) / 3 for _ in range(2))
    tiles.move_anchor(SoftmaxObjective.like(plain).at(theta).curvatures)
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
    tiles.move_anchor(point.curvatures)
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
    found = blocks.solve(tiles.padded(gradient)).reshape(tiles.shape)[:, :18]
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
def test_the_bound_is_at_least_the_true_gap(distance, moved):
    objective = SoftmaxObjective.like(objective_of(X + 2, Y, WEIGHT))
    exact = book.NewtonLogit(solver="cholesky", tol=1e-14).fit(X + 2, Y, WEIGHT)
    beta = objective.pack(exact.coef_, exact.intercept_).reshape(objective.shape)
    beta[moved] += distance * np.random.default_rng(0).normal(size=beta[moved].shape)
    point = objective.at(objective.layout.constrain(beta))
    gap = gap_by_probabilities(objective, point)
    assert gap.is_bound
    assert gap.size >= 0.99 * (point.value - exact.objective_) > 0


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
