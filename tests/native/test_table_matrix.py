"""A table's products, against NumPy's on the expanded matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_linear_book._data.table_matrix import Table, TableMatrix

pytestmark = pytest.mark.kernels


def table(n_rows, n_numbers, sizes):
    """The columns come in any order, and some rows have no level."""
    rng = np.random.default_rng(n_rows)
    order = rng.permutation(n_numbers + sum(sizes))
    places, *levels = np.split(order, np.cumsum([n_numbers, *sizes])[:-1])
    numbers = rng.normal(size=(n_rows, n_numbers)).round(1)
    codes = np.zeros((n_rows, len(sizes)), np.int32)
    X = np.zeros((n_rows, len(order) + 1))
    places, factor_of = np.sort(places), np.full(len(order), -1)
    for a, own in enumerate(levels):
        factor_of[own] = a
        codes[:, a] = rng.choice([0, *own + 1], n_rows)
        X[np.arange(n_rows), codes[:, a]] = 1
    X[:, places + 1] = numbers
    return TableMatrix(Table(numbers, codes, factor_of, codes.all(axis=0))), X[:, 1:]


VIEWS = {
    "whole": lambda M, X: (M, X),
    "slice": lambda M, X: (M.rows(slice(0, 1)), X[:1]),
    "rows": lambda M, X: (M.rows(i := np.arange(len(X))[::-2]), X[i]),
    "columns": lambda M, X: (M.columns(j := np.arange(X.shape[1])[::-2]), X[:, j]),
    "no columns": lambda M, X: (M.columns(np.arange(0)), X[:, :0]),
    "shifted": lambda M, X: (M.shifted(o := 3.0 * (X.min(axis=0) < 0)), X - o),
    "all shifted": lambda M, X: (M.shifted(np.full(X.shape[1], 0.25)), X - 0.25),
    "squared": lambda M, X: (M.mapped(np.square), X**2),
    "negated": lambda M, X: (M.mapped(np.negative), -X),
}


@pytest.mark.parametrize("shape", [(1, 1, [1]), (50, 0, [3, 4]), (5000, 3, [2, 9, 5])])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("n_scores", [1, 3])
def test_products_equal_those_of_the_expanded_matrix(shape, view, n_scores):
    matrix, X = VIEWS[view](*table(*shape))
    rng, with_ones = np.random.default_rng(0), np.c_[X, np.ones(len(X))]
    beta, R = (rng.normal(size=(n, n_scores)) for n in with_ones.shape[::-1])
    by_row, by_column = map(rng.random, X.shape)
    assert_array_equal(matrix.to_dense(), X)
    for found, expected in [
        (matrix.scores(beta), with_ones @ beta),
        (matrix.transposed_product(R), with_ones.T @ R),
        (matrix.gram(by_row), with_ones.T * by_row @ with_ones),
        (matrix.row_squares(by_column), X**2 @ by_column),
        (matrix.column_squares(by_row), by_row @ X**2),
    ]:
        assert_allclose(found, expected, rtol=1e-12, atol=1e-11)
    if isinstance(matrix, TableMatrix):
        gram = with_ones.T * by_row @ with_ones
        expected = np.delete(gram, matrix.largest_factor, axis=1)
        assert_allclose(matrix.gram_beside_largest_factor(by_row), expected, atol=1e-10)
    for levels in matrix.complete_factors():
        assert (X[:, levels].sum(axis=1) == 1).all()
