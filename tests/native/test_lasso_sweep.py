"""The lasso's compiled sweep, against coordinate descent on the Hessian itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

from sklearn_linear_book._native.lasso_sweep import sweep, without_zero_curvature

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("skips_rows", [False, True])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_sweep_minimises_over_each_coordinate_in_turn(index_type, skips_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6)) * (rng.random((40, 6)) < 0.6)
    p = softmax(rng.normal(size=(3, 40)), axis=0) * (rng.random((3, 40)) < 0.8)
    p[0] += 1 - p.sum(axis=0)
    a = rng.random(40) * p
    D = np.einsum("ki,kl->ikl", a, np.eye(3)) - np.einsum("ki,li->ikl", a, p)
    H = np.einsum("ij,ih,ikl->jkhl", X, X, D).reshape(18, 18)
    gradient, theta = rng.normal(size=(2, 18))
    terms = l1, l2, lower, upper = np.outer([0.8, 0.1, -1.0, 0.7], np.ones(18))

    expected = theta.copy()
    for j in range(18):
        pull = H[j, j] * expected[j] - gradient[j] - H[j] @ (expected - theta)
        shrunk = np.sign(pull) * max(abs(pull) - l1[j], 0)
        expected[j] = np.clip(shrunk / (H[j, j] + l2[j]), lower[j], upper[j])

    stored, (j, classes) = sparse.csc_array(X), np.divmod(np.arange(18), 3)
    edges = stored.indptr.astype(np.intp)
    columns = stored.data, stored.indices.astype(index_type), edges[j], edges[j + 1]
    for array in (*columns, a, p, gradient):
        array.flags.writeable = False
    if skips_rows:
        columns = without_zero_curvature(*columns, classes, a)
        assert columns[3][-1] == np.sum((a > 0) @ (X != 0).astype(int))
    x, curvature = theta.copy(), (a, p, H.diagonal().copy())
    sweep(*columns, classes, curvature, gradient, tuple(terms), x, np.zeros((4, 40)))
    assert_allclose(x, expected, atol=1e-12)
    assert {0.0, 0.7} <= set(x)
