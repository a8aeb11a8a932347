"""The parts of the SVM's Newton method, against their formulas in NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_linear_book._data.shards import OneShard
from sklearn_linear_book._svm import newton_rows
from sklearn_linear_book._svm.newton_hessian import Hessian
from sklearn_linear_book._svm.newton_rows import Multipliers
from sklearn_linear_book._svm.problem import ShardedProblem, SVMProblem

pytestmark = pytest.mark.kernels


def projected(U, y):
    """q such that e_y + q is the projection of e_y + u on the simplex, by sorting."""
    own = np.eye(U.shape[1])[y]
    V = U + own
    sums = np.sort(V)[:, ::-1].cumsum(axis=1) - 1
    tau = (sums / np.arange(1, U.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(V - tau, 0) - own


def random_problem(rng, n_rows, n_features, n_classes, fit_intercept=True):
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.7)
    cost = rng.uniform(0.5, 2, (n_classes, n_classes)) * (1 - np.eye(n_classes))
    y, c = rng.integers(n_classes, size=n_rows), rng.uniform(0.1, 1, n_rows)
    return SVMProblem(X, y, c, cost, fit_intercept)


def unaligned(values):
    """A read-only copy that starts at an odd byte."""
    return np.frombuffer(b"0" + values.tobytes(), values.dtype, offset=1).reshape(
        values.shape
    )


def stored_as(form, problem):
    X, y, c = problem.X, problem.y, problem.c
    if form == "unaligned":
        X, y, c = unaligned(X), unaligned(y.astype(np.uint16)), unaligned(c)
    elif form == "strided":
        X, y, c = np.asfortranarray(X), y.astype(np.int8), c.repeat(2)[::2]
    elif form != "dense":
        X = sparse.csr_array(X)
        X.indices, X.indptr = X.indices.astype(form), X.indptr.astype(form)
    return SVMProblem(X, y, c, problem.cost, problem.fit_intercept)


@pytest.mark.parametrize("form", ["dense", "unaligned", "strided", "int32", "int64"])
@pytest.mark.parametrize("shape", [(1, 1, 2), (203, 3, 3), (150, 9, 9), (61, 4, 26)])
def test_the_multipliers_follow_the_projection_along_a_line(shape, form):
    rng = np.random.default_rng(0)
    problem = random_problem(rng, *shape)
    y, c, X_hat = problem.y, problem.c, np.c_[problem.X, np.ones(shape[0])]
    P = projected(rng.normal(size=(shape[0], shape[2])), y)
    rows = Multipliers(stored_as(form, problem), P)
    factor, beta = rows.sigma_factor[:, None], rng.normal(size=(shape[1] + 1, shape[2]))
    gradient = rows.recentre(beta, 0.5)
    U = P + 0.5 * factor * (problem.cost[y] + X_hat @ beta)
    for scale, length in [(0.1, 1.0), (3.0, 0.05), (1.0, 0.7), (0.0, 1.0)]:
        step = scale * rng.normal(size=beta.shape)
        D, Q = factor * (X_hat @ step), projected(U, y)
        slopes = [rows.aim(step), rows.slope_change(length)]
        expected = [
            np.sum(c[:, None] * (X_hat @ step) * (projected(U + t * D, y) - Q))
            for t in (1.0, length)
        ]
        assert_allclose(slopes, expected, atol=1e-10)
        before = rows.support.copy()
        change, has_new_support = rows.advance(length)
        U, gradient = U + length * D, gradient + change
        Q = projected(U, y)
        assert_allclose(rows.Q, Q, atol=1e-12)
        assert_allclose(gradient, X_hat.T @ (c[:, None] * Q), atol=1e-10)
        moved = np.sum(c[:, None] / factor * (Q - P) ** 2)
        assert_allclose(rows.squared_move(), moved, atol=1e-10)
        has_mass = Q + np.eye(shape[2])[y] > 1e-12
        is_free = has_mass.sum(axis=1) > 1
        assert_array_equal(rows.support, has_mass & is_free[:, None])
        assert_array_equal(rows.vertex, np.where(is_free, -1, has_mass.argmax(axis=1)))
        assert has_new_support == (before != rows.support).any()


def test_multipliers_far_smaller_than_one_keep_their_digits():
    problem = SVMProblem(np.ones((2, 1)), np.arange(2), np.ones(2), 1 - np.eye(3), True)
    rows = Multipliers(problem)
    rows.recentre(np.zeros((2, 3)), 3e-30)
    assert_allclose(rows.Q, 1e-30 * np.array([[-2, 1, 1], [1, -2, 1]]), rtol=1e-12)


def test_multipliers_that_arrive_unaligned_are_aligned_again():
    rng = np.random.default_rng(0)
    rows, beta = Multipliers(random_problem(rng, 50, 3, 4)), rng.normal(size=(4, 4))
    rows.recentre(beta, 1.0)
    rows.aim(beta)
    buffers = []
    message = pickle.dumps(rows, protocol=5, buffer_callback=buffers.append)
    received = [memoryview(b"0" + bytes(each.raw()))[1:] for each in buffers]
    twin = pickle.loads(message, buffers=received)
    arrays = (twin.U, twin.Q, twin.vertex, twin.problem.X, *twin.candidates)
    assert all(each.flags.aligned for each in arrays)
    assert twin.slope_change(0.5) == rows.slope_change(0.5)


def test_the_predicted_move_is_that_of_recentring_while_the_supports_stay():
    rng = np.random.default_rng(0)
    rows, beta = Multipliers(random_problem(rng, 80, 3, 4)), rng.normal(size=(4, 4))
    gradient = rows.recentre(beta, 0.4)
    predicted, support = rows.repeated_move(), rows.support
    change = rows.recentre(beta, 0.4e-6) - gradient
    assert_array_equal(rows.support, support)
    assert_allclose(1e6 * change, predicted, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "shape, route",
    [
        ((150, 110, 4), "free rows"),
        ((900, 110, 4), "updated factor"),
        ((2500, 2, 2), "new factor"),
        ((900, 15, 7), "new factor"),
        ((900, 12, 5), "new factor, class by class"),
    ],
)
def test_each_step_solves_the_system_of_the_hessian(
    shape, route, fit_intercept, monkeypatch
):
    if route.endswith("class by class"):
        monkeypatch.setattr(newton_rows, "_WORK_OF_A_TASK", 0)
    rng = np.random.default_rng(0)
    problem = random_problem(rng, *shape, fit_intercept)
    rows, X_hat = (
        Multipliers(problem),
        np.c_[problem.X, np.full(shape[0], fit_intercept)],
    )
    hessian = Hessian(ShardedProblem.of(problem), OneShard(rows))
    gradient, beta, *moves = rng.normal(size=(5, shape[1] + 1, shape[2]))
    gradient = (gradient - gradient.mean(axis=1, keepdims=True)) * X_hat.any(0)[:, None]
    rows.recentre(beta / np.sqrt(shape[1]), 1.0)
    for move in moves:
        rows.aim(move / np.sqrt(shape[1]))
        assert rows.advance(0.02)[1]
        step = hessian.solve(2.0, gradient)
        a = (rows.Q + np.eye(shape[2])[problem.y] > 0) * 1.0
        scores = a * (X_hat @ step)
        scores -= a * (scores.sum(axis=1) / a.sum(axis=1))[:, None]
        product = X_hat.T @ (2 * (problem.c * rows.sigma_factor)[:, None] * scores)
        product[:-1] += step[:-1]
        assert_allclose(product, gradient, atol=1e-4)  # The intercept has a ridge.
    assert (hessian.factor is None) == (route == "free rows")
    assert bool(hessian.factor and hessian.factor.V.size) == (route == "updated factor")
