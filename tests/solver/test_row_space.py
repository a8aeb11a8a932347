"""Ridge paths on wide X, against plain Newton fits on all the columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import sklearn_linear_book as book
from sklearn_linear_book._solver.row_space import RowSpace

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 90))
Y, WEIGHT = np.arange(30) % 3, RNG.uniform(0, 2, 30) * (np.arange(30) % 7 > 0)
ALPHAS = [100, 10, 1, 0.1, 0.01]
FORMS = {
    "plain": X,
    "float32": np.asfortranarray(X, np.float32),
    "far off": X + 1e6 * (np.arange(90) < 3),
    "repeated rows": X[np.arange(30) // 2],
    "constant": np.full_like(X, 7.0),
}


def assert_is_the_plain_path(model, X, y, **more):
    path = book.regularization_path(
        model, X, y, alphas=ALPHAS, sample_weight=WEIGHT, **more
    )
    assert path.converged.all()
    for alpha, coef, value in zip(ALPHAS, path.coefs, path.objectives, strict=True):
        exact = clone(model).set_params(alpha=alpha, solver="cholesky", tol=1e-12)
        exact.fit(X, y, WEIGHT, **more)
        assert value == pytest.approx(exact.objective_, rel=2e-8)
        assert_allclose(coef, exact.coef_, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_logits_path(form, n_classes, fit_intercept, spy):
    checked = spy(RowSpace, "on_all_columns")
    model = book.NewtonLogit(fit_intercept=fit_intercept)
    assert_is_the_plain_path(model, FORMS[form], Y % n_classes)
    assert len(checked) == len(ALPHAS) if form == "plain" else checked


def test_counts_with_an_offset(spy):
    checked, model = spy(RowSpace, "on_all_columns"), book.GeneralizedLinearModel
    assert_is_the_plain_path(model(family="poisson"), X, Y + 1, offset=X[:, 0] / 3)
    assert len(checked) == len(ALPHAS)


def test_a_column_that_drowns_the_gram_matrix_is_left_to_the_plain_path(spy):
    checked, raw = spy(RowSpace, "on_all_columns"), X * np.r_[1e9, np.ones(89)]
    assert_is_the_plain_path(book.NewtonLogit(), raw, Y % 2)
    assert len(checked) == 1


def test_a_sparse_X_is_left_to_the_plain_path(spy):
    checked = spy(RowSpace, "on_all_columns")
    assert_is_the_plain_path(book.NewtonLogit(), sparse.csr_array(X * (X > -1)), Y)
    assert not checked
