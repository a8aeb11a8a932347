"""Every route of the Newton solver against a plain Newton, on awkward data.

DIFFERENTIAL_SEEDS=200 runs that many seeds for each route, in place of a few.
"""

import os
import warnings
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from sklearn_linear_book import GeneralizedLinearModel, NewtonLogit, SeparationWarning
from sklearn_linear_book._data.dense_matrix import DenseMatrix
from sklearn_linear_book._data.sparse_matrix import SparseMatrix
from sklearn_linear_book._native import glm_pass
from sklearn_linear_book._runtime import fast_paths
from sklearn_linear_book._solver.inner import (
    cholesky,
    conjugate_gradient,
    preconditioners,
    quasi_newton,
    softmax_steps,
)
from tests.support import plain_newton as plain

ONE_SCORE = ("logit", "logit", "binomial", "probit", "poisson", "gamma")
FUSED = ("logit", "logit", "binomial", "poisson", "gamma")
FUSED += ("gaussian", "tweedie", "negative_binomial")
MANY = ("multinomial",)


@dataclass(frozen=True)
class Route:
    solver: str
    shape: tuple[int, int]
    models: tuple[str, ...]
    runs: set[str] = field(default_factory=set)
    n_levels: int = 6


ROUTES = {
    "exact": Route("cholesky", (800, 8), ONE_SCORE + MANY * 2, {"cholesky"}),
    "subsampled": Route("auto", (26_000, 30), ONE_SCORE, {"quasi-newton", "sample"}),
    "tall": Route("auto", (80_000, 55), FUSED, {"sample", "fused"}),
    "many classes": Route("auto", (5000, 14), MANY, {"quasi-newton"}),
    "softmax": Route("auto", (3000, 12), MANY, {"softmax"}),
    "wide softmax": Route("auto", (400, 100), MANY, {"softmax"}),
    "two-class softmax": Route("auto", (4000, 25), ("logit",), {"softmax"}),
    "sparse softmax": Route("auto", (2000, 6), ("logit", *MANY), {"softmax"}, 40),
    "float32": Route("auto", (11_000, 37), ("logit", *MANY), {"float32"}),
    "float32 cg": Route("cg", (6000, 14), ("logit", *MANY), {"cg", "float32"}),
    "diagonal cg": Route("cg", (5000, 12), ONE_SCORE, {"cg", "diagonal"}),
    "kronecker cg": Route("cg", (4000, 12), MANY, {"cg", "kronecker"}),
    "sparse": Route("auto", (3000, 5), ONE_SCORE, {"cg", "diagonal"}, n_levels=600),
    "no hessian": Route("cg", (3000, 5), ONE_SCORE + MANY * 2, {"cg"}, n_levels=60),
}


def awkward_columns(rng, n, p):
    """X, and the tame columns that the target depends on."""
    signal = rng.normal(size=(n, p))
    if rng.random() < 0.3:
        signal = rng.standard_t(rng.choice([1.5, 3]), size=(n, p))
    X = signal.copy()
    if rng.random() < 0.5:  # a start and an end
        X[:, 0] = rng.choice([0, 1.7e9]) + rng.uniform(0, 10 ** rng.uniform(3, 8), n)
        X[:, 1] = X[:, 0] + 40 + 10 * signal[:, 1]
        signal[:, 0] = 0
    if rng.random() < 0.4:  # a code for "missing", in one column or shared by two
        rows = rng.choice(n, rng.choice([1, 3, n // 50]), replace=False)
        X[rows, 2 : rng.choice([3, 4, 4])] = rng.choice([-9999, 999_999, 999_999_999])
        signal[rows, 2:4] = 0
    if rng.random() < 0.3:
        X[:, 4:] *= 10 ** rng.uniform(-4, 6, p - 4)
    return X, signal.clip(-6, 6)


def awkward_problem(route, model, rng):
    (n, p), K = route.shape, rng.integers(4, 6) if model == "multinomial" else 1
    X, signal = awkward_columns(rng, n, p)
    share = 1 / np.arange(1, route.n_levels + 1) ** (1 if route.n_levels > 6 else 4)
    level = rng.choice(route.n_levels, n, p=share / share.sum())
    z = signal @ rng.normal(size=(p, K)) * rng.choice([0.3, 1, 3]) / np.sqrt(p)
    z += (
        signal[:, [1]] * rng.normal(size=K)
        + rng.normal(size=(route.n_levels, K))[level]
    )
    z[:, 0] -= rng.choice([0, 0, 5])  # a rare class
    offset = np.zeros(n)
    if model not in ("logit", "multinomial") and rng.random() < 0.5:
        offset = rng.normal(size=n) * rng.choice([0.3, 2])
        if model == "binomial" and rng.random() < 0.3:
            offset[:6] = [800, -800] * 3
    eta = np.clip(z[:, 0] + offset, -8, 6)
    y = {
        "logit": lambda: rng.binomial(1, expit(eta)),
        "binomial": lambda: rng.binomial(3, expit(eta)) / 3,
        "probit": lambda: rng.binomial(1, expit(1.7 * eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "gaussian": lambda: rng.normal(eta),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
        "negative_binomial": lambda: rng.negative_binomial(2, expit(np.log(2) - eta)),
        "multinomial": lambda: (z + rng.gumbel(size=z.shape)).argmax(axis=1),
    }[model]()
    if model != "gamma":
        y[-max(K, 2) :] = np.arange(max(K, 2))
    weight = np.exp(rng.normal(size=n) * rng.choice([0, 1, 3]))
    penalty = rng.choice([0, 1e-8, 1e-2, 1, 1, 100])
    if "softmax" in route.runs and not penalty:  # These steps need a ridge.
        penalty = 1e-4
    X = np.column_stack([X, np.eye(route.n_levels)[level]])
    if "float32" in route.runs:  # the penalty must drown the rounding
        X /= np.sqrt((X**2).mean(axis=0)) + 1e-300
        weight, penalty = weight / weight.max(), rng.choice([0.3, 1])
    return X, y, weight, offset, penalty


@pytest.fixture
def ran(monkeypatch):
    """The names of the fast paths that are taken."""
    names = set()

    def spy(owner, attribute, name, when=lambda *arguments: True):
        function = getattr(owner, attribute)

        def wrapper(*arguments):
            if when(*arguments):
                names.add(name)
            return function(*arguments)

        monkeypatch.setattr(owner, attribute, wrapper)

    spy(cholesky.ExactSteps, "propose", "cholesky")
    spy(quasi_newton.QuasiNewtonSteps, "propose", "quasi-newton")
    spy(conjugate_gradient.ConjugateGradientSteps, "propose", "cg")
    spy(softmax_steps.SoftmaxSteps, "propose", "softmax")
    spy(quasi_newton, "_fit_sample", "sample")
    spy(glm_pass, "loss_and_gradient", "fused")
    spy(conjugate_gradient, "diagonal_inverse", "diagonal")
    spy(preconditioners.KroneckerInverse, "__call__", "kronecker")
    for kind in (DenseMatrix, SparseMatrix):
        spy(kind, "scores", "float32", lambda X, _: X.dtype == np.float32)
    return names


LARGE_ROUTES = ("tall", "sparse", "no hessian")
CASES = [
    pytest.param(
        name, seed, marks=[pytest.mark.slow] * (seed > 0 or name in LARGE_ROUTES)
    )
    for name in ROUTES
    for seed in range(int(os.environ.get("DIFFERENTIAL_SEEDS", 4)))
]


def uneven_factors(n_columns, rng):
    """Over up to six orders of magnitude, with up to four unpenalised columns."""
    factor = 10 ** (rng.uniform(-1, 1, n_columns) * rng.choice([0, 0.5, 3]))
    factor[rng.choice(n_columns, rng.integers(1, 5))] = rng.choice([0, 0, 0, 2])
    return factor


@pytest.mark.parametrize(
    "ridge", ["even", pytest.param("uneven", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name, seed", CASES)
def test_route_reaches_the_optimum(
    name, seed, ridge, ran, monkeypatch, record_property
):
    route, rng = ROUTES[name], np.random.default_rng([seed, *name.encode()])
    if "softmax" not in route.runs:  # The other routes serve Dask and larger data.
        off = [fast_paths.FastPath.SOFTMAX_STEPS]
        monkeypatch.setattr(fast_paths, "_TURNED_OFF", off)
    if name == "no hessian":  # as if the model were too large for one
        monkeypatch.setattr(conjugate_gradient, "MAX_EXACT_SIZE", 0)
        monkeypatch.setattr(preconditioners, "_BLOCK_COLUMNS", 10)
        monkeypatch.setattr(preconditioners, "gram_is_cheap", lambda objective: False)
    kind = rng.choice(route.models)
    X, y, weight, offset, penalty = awkward_problem(route, kind, rng)
    given = sparse.csr_array(X) if route.n_levels > 6 else X
    if name == "tall":  # The fused pass has a loop for each order and precision.
        given = np.asarray(
            X, *[("f8", "C"), ("f8", "F"), ("f4", "C"), ("f4", "F")][seed % 4]
        )
        X = given.astype(np.float64)
    factor = uneven_factors(X.shape[1], rng) if ridge == "uneven" else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeparationWarning)
        if kind in ("logit", "multinomial"):
            model = NewtonLogit(
                C=1 / penalty if penalty else np.inf, penalty_factor=factor
            )
            model.set_params(solver=route.solver).fit(given, y, weight)
        else:
            model = GeneralizedLinearModel(alpha=penalty, solver=route.solver)
            family, link = ("binomial", kind) if kind == "probit" else (kind, None)
            theta = 2.0 if kind == "negative_binomial" else None
            model.set_params(
                family=family, link=link, theta=theta, penalty_factor=factor
            )
            model.fit(given, y, weight, offset)
    if factor is None:
        assert route.runs <= ran
    else:  # A weak ridge on some column may rule out float32.
        assert route.runs - {"float32"} <= ran
        penalty = penalty * factor

    loss = getattr(plain, kind, plain.logistic)
    problem = (loss, X, y, weight, offset, penalty)
    least, least_slope = plain.minimum(*problem)
    excess = plain.objective(*problem, model.coef_, model.intercept_) / least - 1
    record_property(
        "outcome", f"{kind} {model.converged_} {excess:.1e} {model.n_iter_}"
    )
    assert excess < 2e-8
    assert model.converged_ == (not caught)
    assert model.converged_ or (np.min(penalty) == 0 and least_slope < 1e-8)


@pytest.mark.slow
def test_noise_in_the_value_does_not_stall_a_descent_down_a_tail():
    """Two columns share a code of 999,999,999 on rows that lack the rare class."""
    route = ROUTES["many classes"]
    rng = np.random.default_rng([129, *b"many classes"])
    X, y, weight, _, penalty = awkward_problem(route, rng.choice(route.models), rng)
    for last_digits in range(25):  # The noise differs with the rounding.
        model = NewtonLogit(C=1 / penalty).fit(X, y, weight * (1 + 1e-15 * last_digits))
        assert model.converged_
