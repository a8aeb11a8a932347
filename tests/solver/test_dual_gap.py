"""The gap that ends a fit by coordinate descent is never below the true one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sklearn_linear_book as book
from sklearn_linear_book._solver.inner import coordinate_steps
from sklearn_linear_book._solver.inner.coordinate_steps import CoordinateSteps
from sklearn_linear_book._solver.inner.dual_gap import dual_point
from sklearn_linear_book._solver.working_set import WorkingSet

pytestmark = pytest.mark.kernels

GLM = book.GeneralizedLinearModel
MODELS = {
    "logit": (book.NewtonLogit(), 2),
    "multinomial": (book.NewtonLogit(), 4),
    "margin": (book.SoftmaxMarginClassifier(), 3),
    "gaussian": (GLM(alpha=3), 5),
    "poisson": (GLM(alpha=3, family="poisson"), 5),
    "probit": (GLM(alpha=1, family="binomial", link="probit"), 2),
}
PENALTIES = {
    "lasso": {"l1_ratio": 1},
    "net": {"l1_ratio": 0.5, "fit_intercept": False},
    "mixed": {
        "l1_ratio": 1,
        "penalty_factor": np.arange(20) % 7,
        "bounds": (-0.2, np.where(np.arange(20) < 10, 0.1, np.inf)),
    },
}


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", MODELS)
def test_every_step_bounds_its_gap(name, penalty, monkeypatch):
    (model, n_values), rng = MODELS[name], np.random.default_rng(0)
    X = rng.normal(size=(200, 20)) + rng.normal(size=(200, 1))
    y = (X[:, :n_values] + rng.gumbel(size=(200, n_values))).argmax(axis=1)
    weight, options = rng.choice([0, 0.5, 2], 200), model.get_params()
    options |= PENALTIES[penalty]
    exact = type(model)(**options | {"solver": "cholesky", "tol": 1e-13})
    least = exact.fit(X, y, weight).objective_
    steps, gap_after = [], CoordinateSteps._gap_after

    def watch(self, step, after, length):
        gap, dual = gap_after(self, step, after, length)
        steps.append((after.value, gap))
        return gap, dual

    monkeypatch.setattr(CoordinateSteps, "_gap_after", watch)
    swept = type(model)(**options | {"solver": "cg"}).fit(X, y, weight)
    values, gaps = np.transpose(steps) * swept.objective_ / steps[-1][0]
    assert (values - gaps <= least * (1 + 1e-12)).all()
    assert gaps[-1] <= 1e-8 * values[-1]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_path_leaves_out_only_columns_that_get_no_weight(n_classes, spy):
    rng = np.random.default_rng(0)
    share = 1 / np.arange(2, 3002)
    X = sparse.csr_array(1.0 * (rng.random((300, 3000)) < share + 0.002))
    y = (X[:, :n_classes].toarray() + rng.gumbel(size=(300, n_classes))).argmax(axis=1)
    weight, lower = np.ones(300), np.full(3000, -np.inf)
    weight[:5], lower[-1] = 9.0, 0.1
    model = book.NewtonLogit(l1_ratio=1, C=0.4, bounds=(lower, None), tol=1e-12)
    fits = spy(WorkingSet, "minimize")
    path = book.regularization_path(model, X, y, alphas=[4, 2.5], sample_weight=weight)
    assert fits[-1][1].rows.n_features < 1500
    assert_allclose(path.objectives[-1], model.fit(X, y, weight).objective_, rtol=1e-10)
    assert fits[-1][1].rows.n_features == 3000
    assert (path.coefs[..., -1] >= 0.1).all()


@pytest.mark.parametrize("has_near_copy", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.usefixtures("by_newtons_loop")
def test_a_kept_gram_matrix_gives_the_products_of_the_dual_point(
    n_classes, has_near_copy, monkeypatch
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 45)) + rng.normal(size=(3000, 1))
    y = (X[:, :n_classes] + rng.gumbel(size=(3000, n_classes))).argmax(axis=1)
    if has_near_copy:
        X[:, -1] = 1e6 * X[:, -2] + X[:, 0]
        X[:, -2] *= 1e6
    n_known = []

    def checked(point, u, known):
        n_known.append(0 if known is None else np.isfinite(known).sum())
        dual, columns = dual_point(point, u, known), point.objective.rows.data.X
        A = columns.dense_lines()
        error = np.abs(dual.products[:-1] - A @ dual.u)
        assert (error <= 1e-12 * np.abs(A) @ np.abs(dual.u)).all()
        return dual

    monkeypatch.setattr(coordinate_steps, "dual_point", checked)
    book.regularization_path(book.NewtonLogit(l1_ratio=1), X, y, alphas=20)
    assert max(n_known) >= 45
