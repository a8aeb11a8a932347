"""The vectorised exp, log1p and tanh, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_linear_book._native import elementwise

pytestmark = pytest.mark.kernels

SIZES = 10.0 ** np.linspace(-300, 2.8, 3001)
NEAR_ONE = np.linspace(-0.999, 3, 3001)
ARGUMENTS = {
    "exp": [*SIZES, *-SIZES, *NEAR_ONE, 0, -1e300, -np.inf, np.inf, np.nan],
    "log1p": [*SIZES, *-SIZES[SIZES < 1], *NEAR_ONE, 0, 1e300, np.nan],
    "tanh": [*SIZES, *-SIZES, *NEAR_ONE, 0, 1e300, -np.inf, np.inf, np.nan],
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_values_are_numpys(name):
    x = np.array(ARGUMENTS[name])
    assert_allclose(getattr(elementwise, name)(x.copy()), getattr(np, name)(x), 2e-15)


@pytest.mark.parametrize(
    "hold",
    [np.array, np.asfortranarray, np.float32, lambda x: x[::-1, ::2], lambda x: x[:0]],
    ids=["C", "F", "float32", "strided", "empty"],
)
def test_any_array_is_overwritten(hold):
    x = hold(np.linspace(-2, 2, 35).reshape(5, 7))
    expected = np.exp(x)
    assert elementwise.exp(x) is x
    assert_allclose(x, expected, 1e-6)
