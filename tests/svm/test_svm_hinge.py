"""The compiled sums of the SVM's duality gap, against their formulas in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_linear_book._svm.problem import SVMProblem

pytestmark = pytest.mark.kernels


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    y, cost = rng.integers(5, size=70, dtype=np.int8), rng.random((5, 5))
    return SVMProblem(None, y, rng.random(140)[::2], cost * (1 - np.eye(5)), True)


def test_the_loss_is_the_weighted_hinge(problem):
    rng = np.random.default_rng(1)
    products, intercept = rng.normal(size=(5, 70)).T, rng.normal(size=5)
    f, y = 1.5 * (products + intercept), problem.y
    hinge = (problem.cost[y] + f).max(axis=1) - f[np.arange(70), y]
    assert_allclose(problem.loss(products, intercept, 1.5), problem.c @ hinge)
    for k in range(5):
        spoiled = products.copy()
        spoiled[3, k] = np.nan
        assert np.isnan(problem.loss(spoiled, intercept, 1.0))


@pytest.mark.parametrize("is_thinned", [False, True])
def test_the_flow_and_the_dual_terms(problem, is_thinned):
    rng, own = np.random.default_rng(1), np.eye(5)[problem.y]
    Q, c = rng.dirichlet(np.ones(5), size=70) - own, problem.c[:, None]
    assert_allclose(problem.flow(Q), own.T @ (c * Q))
    kept = rng.random((5, 5)) * (1 - np.eye(5)) if is_thinned else None
    linear_term, R = problem.feasible(Q, kept)
    if is_thinned:
        Q = Q * kept[problem.y]
        Q -= own * Q.sum(axis=1, keepdims=True)
    assert_allclose(R, -c * Q)
    assert_allclose(linear_term, np.sum(c * Q * problem.cost[problem.y]))
