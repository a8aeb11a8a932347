"""The Gram matrix of a sparse X, against NumPy's on its dense form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_linear_book._data.sparse_matrix import SparseMatrix

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "density"),
    [((5000, 30), 0.15), ((5000, 9), 0.7), ((40, 90), 0.05), ((7, 3), 0), ((0, 3), 0)],
)
def test_a_sparse_gram_matrix_equals_the_dense_one(shape, density, dtype, index_type):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) * (rng.random(shape) < density)).astype(dtype)
    weight, X_hat = rng.random(len(X)), np.column_stack([X, np.ones(len(X))])
    # The indices of each row fall, and the values are strided.
    held = sparse.csr_array(X[:, ::-1])
    held.indices = (shape[1] - 1 - held.indices).astype(index_type)
    held.data = held.data.repeat(2)[::2]
    held.has_sorted_indices = False
    expected = (X_hat.T * weight) @ X_hat
    assert_allclose(SparseMatrix(held).gram(weight), expected, atol=1e-10)
