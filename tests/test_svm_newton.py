"""The compiled loops of the SVM's Newton method, against their formulas in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_linear_book._native.multipliers import project_rows


def projected(U, y):
    """q such that e_y + q is the projection of e_y + u on the simplex, by sorting."""
    own = np.eye(U.shape[1])[y]
    V = U + own
    sums = np.sort(V)[:, ::-1].cumsum(axis=1) - 1
    tau = (sums / np.arange(1, U.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(V - tau, 0) - own


@pytest.mark.parametrize("n_classes", [2, 3, 9, 26])
def test_the_projection_equals_that_by_sorting(n_classes):
    rng = np.random.default_rng(0)
    U = rng.normal(size=(300, n_classes)) * rng.choice([0.1, 1, 10], size=(300, 1))
    y = rng.integers(n_classes, size=300).astype(np.intp)
    Q, vertex = np.empty_like(U), np.empty_like(y)
    project_rows(U, y, Q, vertex)
    assert_allclose(Q, projected(U, y), atol=1e-12)
    P = Q + np.eye(n_classes)[y]
    assert_array_equal(vertex, np.where((P > 0).sum(axis=1) > 1, -1, P.argmax(axis=1)))
