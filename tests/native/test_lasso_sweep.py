"""The lasso's kernels, through the classes that call them, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear
from scipy.special import softmax

from sklearn_linear_book._data import column_matrix
from sklearn_linear_book._data.column_matrix import ColumnStore, ColumnView
from sklearn_linear_book._data.memory_rows import MemoryRows
from sklearn_linear_book._data.rows import Block
from sklearn_linear_book._data.storage import as_matrix
from sklearn_linear_book._model.curvature import ScalarCurvature, SimplexCurvature
from sklearn_linear_book._model.layout import Layout
from sklearn_linear_book._model.terms import Terms
from sklearn_linear_book._native.active_set import walk_face
from sklearn_linear_book._solver.inner.coordinate_model import (
    ColumnModel,
    Goal,
    GramModel,
)
from sklearn_linear_book._solver.screen import Screen

pytestmark = pytest.mark.kernels

CONTAINERS = [np.asarray, np.asfortranarray, np.float32, sparse.csr_array]


def some_columns(rng, n_rows, n_columns):
    """They are exact in float32."""
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    return X.astype(np.float32).astype(float)


def store_of(X, weight=None, origin=None):
    weight = np.ones(X.shape[0]) if weight is None else weight
    block = Block(as_matrix(X), np.zeros(len(weight)), weight)
    return ColumnStore(MemoryRows(block, origin=origin))


def view_of(X):
    return ColumnView(store_of(X).rows, np.arange(X.shape[1]))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("container", CONTAINERS)
def test_stored_columns_give_the_products_of_x(
    container, n_outputs, is_large, monkeypatch
):
    rng = np.random.default_rng(0)
    if is_large:  # Then a store of dense columns holds only a few.
        monkeypatch.setattr(column_matrix, "_LARGE_BYTES", 0)
        monkeypatch.setattr(column_matrix, "_BATCH_ENTRIES", 500)
    X, weight = some_columns(rng, 203, 30), rng.integers(3, size=203) * 1.0
    origin = np.where(np.arange(30) == 4, 2.5, 0)
    store = store_of(container(X), weight, origin)
    store.room = 0  # So it must both grow and drop columns.
    for size in (3, 5, 0, 4, 1, 20, 17, 20, 2, 30):
        matrix = store.take(columns := rng.permutation(30)[:size])
        A = np.c_[(X - origin)[weight > 0][:, columns], np.ones(matrix.shape[0])]
        beta, R = (rng.normal(size=(side, n_outputs)) for side in A.shape[::-1])
        assert_allclose(matrix.scores(beta), A @ beta, atol=1e-12)
        assert_allclose(matrix.transposed_product(R), A.T @ R, atol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_screen_is_exact_wherever_a_product_passes_its_limit(container):
    rng = np.random.default_rng(0)
    X, weight = some_columns(rng, 101, 400), rng.integers(5, size=101) * 1.0
    X[:, 0], X[:, 1], X[7, 2] = 3.0, 2.0**20 + (X[:, 1] > 0), 2.0**40
    origin = np.where(np.arange(400) == 1, 2.0**20, 0)
    screen, u = Screen(store_of(container(X), weight, origin)), 0.0
    screen.expect_many()
    for size in (1, 0.1, 1e-3, 1e-3, 1):
        u = u + size * rng.normal(size=(np.count_nonzero(weight), 1))
        exact = ((X - origin)[weight > 0].T @ u)[:, 0]
        limit = np.abs(exact) * rng.choice([0.9999, 3, 30], 400)
        found = screen.products(u, limit, np.zeros(400, dtype=bool))[:, 0]
        passes = np.abs(exact) > limit
        assert_allclose(found[passes], exact[passes], rtol=1e-9)
        assert (np.abs(found) <= limit)[~passes].all()
        assert not np.allclose(found, exact, rtol=1e-9) or size == 1


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, view_of])
@pytest.mark.parametrize("kind, atol", [(ColumnModel, 1e-3), (GramModel, 1e-7)])
def test_a_models_minimum_meets_its_optimality_conditions(
    kind, atol, container, n_outputs, fit_intercept
):
    rng = np.random.default_rng(0)
    X, s = some_columns(rng, 150, 12), rng.random(150)
    X[:, 1] += 2 * X[:, 0]
    curvature, D = ScalarCurvature(s), s[:, None, None]
    if n_outputs > 1:
        p = softmax(rng.normal(size=(150, 3)), axis=1) * (rng.random((150, 3)) < 0.8)
        p[:, 0] += 1 - p.sum(axis=1)
        curvature = SimplexCurvature(p, s)
        D = D * (p[:, :, None] * np.eye(3) - p[:, :, None] * p[:, None])
    A = np.c_[X, np.full(150, fit_intercept)]
    H = np.einsum("ij,ih,ikl->jkhl", A, A, D).reshape(13 * n_outputs, -1)
    gradient, theta = H @ rng.normal(size=len(H)), 0.1 * rng.normal(size=len(H))
    terms = Terms(*np.outer([3.0, 0.1, -1.0, 0.7], np.ones(len(H))))
    n_weights = 12 * n_outputs
    entries = np.argsort(np.arange(n_weights) % n_outputs, kind="stable")
    layout = Layout.of(np.zeros(12), fit_intercept, n_outputs, n_outputs > 1)
    if not isinstance(columns := container(X), ColumnView):
        columns = store_of(columns).take(np.arange(12))
    model = kind(columns, layout, entries, curvature)
    # One descent in float32 ends where rounding hides its gap, so a second follows.
    first = model.minimize(theta, gradient, terms, Goal(1e-12, np.inf), 1000)
    again = gradient + H @ (first.x - theta)
    found = model.minimize(first.x, again, terms, Goal(1e-12, np.inf), 1000)

    x, move = found.x[:n_weights], found.x - theta
    slope = gradient + H @ move
    pulled = x - slope[:n_weights] - 0.1 * x
    best = (np.sign(pulled) * np.maximum(np.abs(pulled) - 3, 0)).clip(-1, 0.7)
    assert found.is_solved
    assert_allclose(x, best, atol=atol)
    assert_allclose(slope[n_weights:], 0, atol=1e-9)
    assert 0.0 in x and {-1.0, 0.7} & set(x)
    fall = terms[entries].value(theta[entries]) - terms[entries].value(x)
    assert_allclose(first.gain, fall - move @ (gradient + slope) / 2, rtol=1e-4)


def test_a_walk_ends_at_the_minimum_over_the_weights_that_met_no_limit():
    rng = np.random.default_rng(0)
    A, b, x = rng.normal(size=(30, 12)), 3 * rng.normal(size=30), np.zeros(12)
    U, limit = np.linalg.cholesky(A.T @ A).T.copy(), np.full(12, 0.4)
    gain = walk_face(U, -A.T @ b, -limit, limit, x)
    assert_allclose(2 * gain, b @ b - np.square(b - A @ x).sum())
    is_free = np.abs(x) < 0.4
    rest = b - A[:, ~is_free] @ x[~is_free]
    assert 2 <= is_free.sum() <= 10
    assert_allclose(x[is_free], lsq_linear(A[:, is_free], rest).x)
    assert_allclose(np.abs(x[~is_free]), 0.4)
