"""The SVM's duality gap against cvxpy's optimum, on untidy problems of every kind."""

import os
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from sklearn_linear_book import CrammerSingerSVM
from tests.support.svm_oracle import hinge_objective, per_class, reference_optimum

pytestmark = pytest.mark.kernels

N_SEEDS = int(os.environ.get("SVM_SEEDS", 60))
KERNELS = [
    "linear",
    "rbf",
    "linear",
    "poly",
    "linear",
    "rbf",
    "precomputed",
    "callable",
]


def laplacian(A, B):
    A, B = (each.toarray() if sparse.issparse(each) else each for each in (A, B))
    return np.exp(-0.3 * cdist(A, B, "cityblock"))


def untidy_rows(rng, kernel):
    K, n = rng.choice([2, 3, 5, 11]), rng.integers(25, 70)
    p = rng.choice([1, 3, 8, 40, 90])
    shares = rng.dirichlet(np.full(K, rng.choice([0.5, 20])))
    y = rng.permutation(np.append(np.arange(K), rng.choice(K, n - K, p=shares)))
    signal = rng.choice([0, 1, 6]) / np.sqrt(p) * rng.normal(size=(K, p))
    X = rng.standard_t(rng.choice([2, 30]), size=(n, p)) + signal[y]
    if rng.random() < 0.3:
        X = X.round()
    if rng.random() < 0.3:
        X *= rng.random(X.shape) < 0.2
    if p > 2 and rng.random() < 0.3:
        X[:, 1], X[:, 2] = X[:, 0], 7.0
    X[0], X[1:4] = 0, X[4:7]  # Copies of a row may have different classes.
    if kernel in ("linear", "rbf") and rng.random() < 0.35:
        X *= 10.0 ** rng.uniform(-2, rng.choice([2, 6, 12]), p)
    return X, y


def untidy_problem(seed):
    rng = np.random.default_rng(seed)
    kernel = KERNELS[seed % len(KERNELS)]
    X, y = untidy_rows(rng, kernel)
    K = y.max() + 1
    weight = np.ones(len(y))
    if rng.random() < 0.5:
        weight = rng.lognormal(size=len(y)) * (rng.random(len(y)) < 0.9)
        weight[np.unique(y, return_index=True)[1]] = 1
    costs = 1 - np.eye(K)
    if rng.random() < 0.4:
        costs *= rng.choice([0.01, 1, 100]) * rng.uniform(0.2, 3, (K, K))
    options = {
        "C": 10 ** rng.uniform(-4, 4),
        "kernel": laplacian if kernel == "callable" else kernel,
        "gamma": 10 ** rng.uniform(-1.5, 1) / (np.sum(X.var(axis=0)) + 1e-3),
        "coef0": 1.0,
        "cost_matrix": costs,
        "fit_intercept": rng.random() < 0.7,
        "cache_size": rng.choice([200, 0.02]),
        "tol": rng.choice([1e-2, 1e-5, 1e-5, 1e-8]),
        "random_state": seed,
    }
    gram = {
        "linear": lambda: None,
        "rbf": lambda: np.exp(-options["gamma"] * cdist(X, X, "sqeuclidean")),
        "poly": lambda: (options["gamma"] * X @ X.T + 1) ** 3,
        "precomputed": lambda: laplacian(X, X),
        "callable": lambda: laplacian(X, X),
    }[kernel]()
    features = X
    if gram is not None:
        values, vectors = np.linalg.eigh(gram)
        # At a large C, eigenvalues that are mere rounding would lower the optimum.
        features = vectors * np.sqrt(values * (values > 1e-14 * values[-1]))
    given = gram if kernel == "precomputed" else X
    given = sparse.csr_array(given) if rng.random() < 0.3 else given
    return given, y, weight, options, features, gram


def objective_of(svm, features, gram, y, c, costs):
    intercept = per_class(svm.intercept_)
    if gram is None:
        return hinge_objective(features, y, c, costs, per_class(svm.coef_), intercept)
    R = per_class(svm.dual_coef_).T
    products = gram[:, svm.support_] @ R
    f = products + intercept
    hinge = (costs[y] + f).max(axis=1) - f[np.arange(len(y)), y]
    return np.vdot(R, products[svm.support_]) / 2 + c @ hinge


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 8))
        for seed in range(N_SEEDS)
    ],
)
def test_the_gap_bounds_the_excess_over_cvxpys_optimum(seed):
    """Also where the fit is cut short, and from a start at another C."""
    X, y, weight, options, features, gram = untidy_problem(seed)
    problem = (y, options["C"] * weight, options["cost_matrix"])
    optimum = reference_optimum(features, *problem, options["fit_intercept"])

    def fit_and_check(svm):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            svm.fit(X, y, weight)
        value = objective_of(svm, features, gram, *problem)
        assert_allclose(svm.objective_, value, rtol=1e-7)
        assert value - optimum <= (svm.duality_gap_ + 1e-9) * value
        assert svm.converged_ == (not caught) == (svm.duality_gap_ <= svm.tol)
        return svm

    auto = fit_and_check(CrammerSingerSVM(**options))
    fit_and_check(CrammerSingerSVM(solver="newton", **options))
    descent = CrammerSingerSVM(solver="coordinate", **options)
    for max_iter in (2, 30):
        fit_and_check(descent.set_params(max_iter=max_iter))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        descent.set_params(C=options["C"] * (10 if seed % 3 else 0.1)).fit(X, y, weight)
    fit_and_check(descent.set_params(C=options["C"], warm_start=True))
    assert auto.converged_
