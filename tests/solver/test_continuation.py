"""Paths by compiled steps, against a plain Newton and against single exact fits.

DIFFERENTIAL_SEEDS=200 runs that many awkward problems for each penalty and grid.
`test_penalties.py` compares such paths with cvxpy.
"""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import sklearn_linear_book as book
from sklearn_linear_book._solver import continuation, path
from sklearn_linear_book._solver.continuation import Continuation
from tests.solver.test_differential import FUSED, Route, awkward_problem
from tests.support import plain_newton as plain

pytestmark = pytest.mark.kernels

CANCER = scale(load_breast_cancer().data), load_breast_cancer().target
GRIDS = {"fine": np.geomspace(300, 1, 25), "coarse": np.geomspace(1000, 1, 4)}
LATER_SEEDS = range(2, int(os.environ.get("DIFFERENTIAL_SEEDS", 8)))


def model_of(kind, **options):
    if kind == "logit":
        return book.NewtonLogit(**options)
    theta = 2.0 if kind == "negative_binomial" else None
    return book.GeneralizedLinearModel(family=kind, theta=theta, **options)


@pytest.mark.parametrize(
    "seed",
    [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in LATER_SEEDS)],
)
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_path_on_awkward_data_reaches_each_optimum(
    l1_ratio, grid, seed, spy, record_property
):
    rng = np.random.default_rng([seed, int(2 * l1_ratio), *grid.encode()])
    kind, shape = rng.choice(FUSED), [(800, 8), (800, 8), (60, 90)][seed % 3]
    X, y, weight, offset, penalty = awkward_problem(Route("auto", shape, ()), kind, rng)
    alphas, more = GRIDS[grid] * max(penalty, 1e-4), {"sample_weight": weight}
    more |= {} if kind == "logit" else {"offset": offset}
    given = sparse.csr_array(X) if rng.random() < 0.3 else X
    model, loss = (
        model_of(kind, l1_ratio=l1_ratio),
        getattr(plain, kind, plain.logistic),
    )
    tried, solved = spy(Continuation, "solve"), spy(Continuation, "_result")
    found = book.regularization_path(model, given, y, alphas=alphas, **more)
    record_property("outcome", f"{kind} {len(solved)} {len(alphas)}")
    assert tried and found.converged.all()

    def objective(alpha, coef, intercept):
        ridge = alpha * (1 - l1_ratio)
        smooth = plain.objective(loss, X, y, weight, offset, ridge, coef, intercept)
        return smooth + alpha * l1_ratio * np.abs(coef).sum()

    for k in range(0, len(alphas), len(alphas) // 4):
        if l1_ratio:
            alone = clone(model).set_params(alpha=alphas[k], solver="cholesky")
            alone.fit(X, y, **more)
            least = objective(alphas[k], alone.coef_, alone.intercept_)
        else:
            least, _ = plain.minimum(loss, X, y, weight, offset, alphas[k])
        value = objective(alphas[k], found.coefs[k], found.intercepts[k])
        assert value < least * (1 + 2e-8)


@pytest.mark.parametrize(
    "penalty",
    [
        {"l1_ratio": 0},
        {"l1_ratio": 1},
        {"l1_ratio": 0.5, "fit_intercept": False},
        {"l1_ratio": 1, "penalty_factor": np.arange(1, 13), "bounds": (-0.2, 0.1)},
    ],
    ids=["ridge", "lasso", "net", "bounded"],
)
@pytest.mark.parametrize("kind", sorted(set(FUSED)))
def test_every_step_bounds_its_gap(kind, penalty, monkeypatch):
    """Also the predictor's, and the steps by a stale Hessian that are far off."""
    rng, steps = np.random.default_rng(0), []
    X = rng.normal(size=(200, 12)) + rng.normal(size=(200, 1))
    y = rng.poisson(np.exp(X[:, 0] / 2 - X[:, 1] / 3))
    y = {"logit": y > 0, "binomial": y.clip(0, 3) / 3, "gamma": y + 0.5}.get(kind, y)
    weight, alphas = rng.choice([0, 0.5, 2], 200), np.geomspace(20, 0.5, 8)

    class Watched:
        def __init__(self, *arguments, compiled=continuation.KeptModel):
            self.model = compiled(*arguments)
            self.dual = self.model.dual

        def step(self, strength, points, shares):
            end, gap = self.model.step(strength, points, shares)
            if len(end.theta) == 13:  # Else the gap is that of a smaller working set.
                steps.append((strength, end.value(strength), gap, len(points)))
            return end, gap

    monkeypatch.setattr(continuation, "KeptModel", Watched)
    model = model_of(kind, **penalty)
    book.regularization_path(model, X, y, alphas=alphas, sample_weight=weight)
    strengths, values, gaps, n_points = np.transpose(steps)
    assert np.isfinite(gaps[n_points == 3]).any()
    for alpha in np.unique(strengths):
        exact = clone(model).set_params(alpha=alpha, solver="cholesky", tol=1e-13)
        least = exact.fit(X, y, weight).objective_ * (alpha if kind == "logit" else 0.5)
        own = strengths == alpha
        assert (values[own] - gaps[own] <= least * (1 + 1e-12)).all()
        assert values[own][-1] == pytest.approx(least, rel=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_newtons_loop_goes_on_from_a_hard_strength(l1_ratio, monkeypatch, spy):
    model, alphas = book.NewtonLogit(l1_ratio=l1_ratio), np.geomspace(100, 0.1, 12)
    solve, by_loop = Continuation.solve, spy(path, "solve")
    whole = book.regularization_path(model, *CANCER, alphas=alphas)
    assert not by_loop

    def gives_up(self, strength, *others):
        return solve(self, strength, *others) if strength >= 1 else None

    monkeypatch.setattr(Continuation, "solve", gives_up)
    mixed = book.regularization_path(model, *CANCER, alphas=alphas)
    assert len(by_loop) == np.count_nonzero(alphas < 1)
    assert_allclose(mixed.objectives, whole.objectives, rtol=2e-8)
    assert_array_equal(by_loop[0][1].point.theta[:-1], whole.coefs[7, 0])


def test_a_lasso_that_outgrows_the_working_set_is_handed_over(spy, monkeypatch):
    monkeypatch.setattr(continuation, "FEW_COEFFICIENTS", 100)
    rng, by_loop = np.random.default_rng(0), spy(path, "solve")
    X = rng.normal(size=(150, 600))
    y = X[:, :9].sum(axis=1) + rng.logistic(size=150) > 0
    found = book.regularization_path(book.NewtonLogit(l1_ratio=1), X, y, alphas=20)
    assert 0 < len(by_loop) < 18
    for alpha, value in zip(found.alphas[::3], found.objectives[::3], strict=True):
        alone = book.NewtonLogit(l1_ratio=1, alpha=alpha).fit(X, y)
        assert value == pytest.approx(alone.objective_, rel=2e-8)


def test_bounds_that_force_many_weights_form_no_large_hessian(spy):
    rng, started = np.random.default_rng(0), spy(Continuation, "__init__")
    X, y = rng.normal(size=(20, 3000)), np.arange(20) % 2
    model = book.NewtonLogit(l1_ratio=1, bounds=(1e-4, None))
    found = book.regularization_path(model, X, y, alphas=[3, 1])
    assert found.converged.all() and (found.coefs >= 1e-4).all()
    assert not started


def test_of_equal_columns_only_one_gets_a_weight():
    X, y = CANCER
    lasso = book.NewtonLogit(l1_ratio=1)
    single = book.regularization_path(lasso, X, y)
    both = book.regularization_path(lasso, np.c_[X, -X], y, alphas=single.alphas)
    first, second = np.split(both.coefs, 2, axis=2)
    assert not (first * second).any()
    assert_allclose(both.objectives, single.objectives, rtol=2e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_strengths_may_repeat_crowd_and_end_at_zero(l1_ratio):
    X, y = CANCER[0][:, :3], CANCER[1]
    alphas = [9, 9, 9, 8, 8 - 1e-13, 7, 6, 6 - 1e-9, 6 - 2e-9, 4, 3, 1e-3, 1e-300, 0]
    model = model_of("binomial", l1_ratio=l1_ratio)
    found = book.regularization_path(model, X, y, alphas=alphas)
    alone = [model.set_params(alpha=alpha).fit(X, y).coef_ for alpha in alphas]
    assert_allclose(found.coefs, alone, atol=1e-5)


def test_a_path_takes_no_more_steps_than_max_iter():
    model = book.NewtonLogit(l1_ratio=1, max_iter=1)
    with pytest.warns(ConvergenceWarning):
        found = book.regularization_path(model, *CANCER, alphas=[1, 0.01])
    assert not found.converged.any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_gap_in_a_column_that_gets_no_weight_is_refused(value, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 100))
    y, X[1501, -1] = X[:, 0] + rng.normal(size=3000) > 0, value
    lasso = book.NewtonLogit(l1_ratio=1)
    with pytest.raises(ValueError, match="X contains (NaN|infinity)"):
        book.regularization_path(lasso, form(X), y, alphas=[600, 300])


@pytest.mark.parametrize(
    "name, target",
    [
        ("openintro.possum", "c2_sex"),
        ("Stat2Data.Titanic", "c3_SexCode"),
        ("MASS.Traffic", "c2_limit"),
    ],
)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_search_scores_as_converged_fits_do(real, name, target, l1_ratio):
    (X, y), model = real.table(name, target), book.NewtonLogit(l1_ratio=l1_ratio)
    options = {"scoring": "neg_log_loss", "cv": 3, "refit": False}
    found = book.PathSearchCV(model, **options).fit(X, y).cv_results_
    exact = clone(model).set_params(solver="cholesky", tol=1e-13)
    grid = {"C": [each["C"] for each in found["params"]]}
    best = book.PathSearchCV(exact, grid, **options).fit(X, y).cv_results_
    assert_allclose(found["mean_test_score"], best["mean_test_score"], rtol=1e-4)
