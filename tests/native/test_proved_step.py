"""The compiled objective on columns, against losses that are written in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear

from sklearn_linear_book._data.column_matrix import ColumnMatrix
from sklearn_linear_book._data.storage import as_matrix
from sklearn_linear_book._model.terms import Terms
from sklearn_linear_book._native.proved_step import ColumnObjective, KeptModel
from tests.support import plain_newton as plain

pytestmark = pytest.mark.kernels

RNG = np.random.default_rng(0)
N_ROWS = 1100  # The kernels take the rows in batches, and the last is short.
X = RNG.normal(size=(N_ROWS, 7)) * (RNG.random((N_ROWS, 7)) < np.linspace(0.1, 1, 7))
X_HAT, THETA = np.c_[X, np.ones(N_ROWS)], RNG.normal(size=8) / 2
WEIGHT, OFFSET = RNG.uniform(0.5, 2, N_ROWS), RNG.normal(size=N_ROWS)
COUNTS = 1.0 * RNG.poisson(1, N_ROWS)
IS_WEIGHT, NO_BOUND = np.r_[np.ones(7), 0], np.full(8, np.inf)
NET = Terms(2 * IS_WEIGHT, 3 * IS_WEIGHT, -NO_BOUND, NO_BOUND)


def objective(formula, y, terms=NET, form=np.asarray):
    columns = ColumnMatrix.of(as_matrix(form(X)))
    return columns, ColumnObjective(formula, columns.arrays, [y, WEIGHT, OFFSET], terms)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    "formula, y",
    [
        (("logistic", 0), COUNTS.clip(0, 1)),
        (("binomial", 0), COUNTS.clip(0, 3) / 3),
        (("gaussian", 0), COUNTS),
        (("poisson", 0), COUNTS),
        (("gamma", 0), COUNTS + 0.5),
        (("tweedie", 1.5), COUNTS),
        (("negative_binomial", 2), COUNTS),
    ],
)
def test_a_point_has_the_value_and_the_hessian(formula, y, form):
    columns, compiled = objective(formula, y, form=form)
    point, loss = compiled.at(THETA), getattr(plain, formula[0], plain.logistic)
    value, _, h = loss((X_HAT @ THETA + OFFSET)[:, None], y)
    penalty = 2 * np.abs(THETA[:-1]).sum() + 1.5 * THETA[:-1] @ THETA[:-1]
    assert_allclose(point.value(5), WEIGHT @ value + 5 * penalty)
    assert_allclose(point.curvature, WEIGHT * h)
    assert_allclose(columns.gram(point.curvature), X_HAT.T * WEIGHT * h @ X_HAT)


def test_one_step_solves_bounded_least_squares_from_any_start():
    lower, upper = np.r_[np.full(7, -0.03), -np.inf], np.r_[np.full(7, 0.02), np.inf]
    terms, root = Terms(0 * IS_WEIGHT, 1e-9 * IS_WEIGHT, lower, upper), WEIGHT**0.5
    columns, compiled = objective(("gaussian", 0), COUNTS, terms)
    model = KeptModel(compiled, columns.gram(WEIGHT), WEIGHT, 0.9)
    best = lsq_linear(
        X_HAT * root[:, None], (COUNTS - OFFSET) * root, (lower, upper), "bvls"
    ).x
    is_held = np.isin(best, [-0.03, 0.02])
    assert 0 < is_held.sum() < 7
    for start in (THETA, -THETA, 0 * THETA):  # Each finds the last one's factor.
        end, _ = model.step(1.0, [compiled.at(start.clip(lower, upper))], [1.0])
        assert_allclose(end.theta, best, atol=1e-10)
        assert (end.theta[is_held] == best[is_held]).all()


def test_arrays_of_the_wrong_length_are_refused():
    columns, compiled = objective(("gaussian", 0), COUNTS)
    H, point = columns.gram(WEIGHT), compiled.at(THETA)
    model = KeptModel(compiled, H, WEIGHT, 0.9)
    few, targets = columns.columns(slice(2)).arrays, [COUNTS, WEIGHT, OFFSET]
    other = ColumnObjective(("gaussian", 0), few, targets, NET[-3:]).at(THETA[:3])
    for call in (
        lambda: objective(("gaussian", 0), COUNTS[1:]),
        lambda: objective(("gaussian", 0), COUNTS, NET[1:]),
        lambda: compiled.at(THETA[1:]),
        lambda: KeptModel(compiled, H[1:], WEIGHT, 0.9),
        lambda: KeptModel(compiled, H, WEIGHT[1:], 0.9),
        lambda: model.step(1.0, [point] * 4, [0.25] * 4),
        lambda: model.step(1.0, [other], [1.0]),
    ):
        with pytest.raises(ValueError):
            call()
