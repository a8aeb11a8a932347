"""L1, penalty factors and bounds, against cvxpy and scikit-learn.

PENALTY_SEEDS=300 runs that many random problems for each model, in place of a few.
"""

import os
import warnings
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import sklearn_linear_book as book

CLASSIFIERS = ("logit", "multinomial", "margin", "two margins")
KINDS = (
    *CLASSIFIERS,
    "least squares",
    "gaussian",
    "binomial",
    "poisson",
    "gamma",
    "identity",
)


@dataclass
class Case:
    kind: str
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    strength: float
    options: dict

    def model(self, **changes):
        kind, options = self.kind, {"alpha": self.strength, **self.options}
        if kind in CLASSIFIERS:
            model = (
                book.SoftmaxMarginClassifier if "margin" in kind else book.NewtonLogit
            )
            return model(C=1 / self.strength, **self.options, **changes)
        if kind == "least squares":
            return book.LeastSquares(**options)
        family, link = ("poisson", kind) if kind == "identity" else (kind, None)
        return book.GeneralizedLinearModel(
            family=family, link=link, **options, **changes
        )

    @property
    def metadata(self):
        is_glm = self.kind not in (*CLASSIFIERS, "least squares")
        return {"sample_weight": self.weight} | (
            {"offset": self.offset} if is_glm else {}
        )

    def fit(self, X, **changes):
        return self.model(**changes).fit(X, self.y, **self.metadata)

    def objective(self, Z, W):
        """Half the deviance plus the penalty, as cvxpy's expression of Z and W."""
        y, z, kind = self.y, Z[:, 0], self.kind
        entropy = y * np.log(y + (y == 0)) if kind in ("poisson", "identity") else 0
        if kind in ("multinomial", "margin"):
            Y = np.eye(y.max() + 1)[y]
            top = cp.log_sum_exp(Z + (1 - Y) * (kind == "margin"), axis=1)
            loss = top - cp.sum(cp.multiply(Y, Z), axis=1)
        else:
            loss = {
                "logit": lambda: cp.logistic(cp.multiply(1 - 2 * y, z)),
                "binomial": lambda: cp.logistic(cp.multiply(1 - 2 * y, z)),
                "two margins": lambda: cp.logistic(1 + cp.multiply(1 - 2 * y, z)),
                "poisson": lambda: cp.exp(z) - cp.multiply(y, z) + entropy - y,
                "identity": lambda: (
                    z
                    - cp.multiply(y, cp.log(cp.multiply(y > 0, z) + (y == 0)))
                    + entropy
                    - y
                ),
                "gamma": lambda: cp.multiply(y, cp.exp(-z)) + z - np.log(y) - 1,
            }.get(kind, lambda: cp.square(y - z) / 2)()
        ratio, factor = self.options["l1_ratio"], self.options["penalty_factor"]
        ridge = (1 - ratio) / (4 if kind == "two margins" else 2)  # w_1 = −w_0
        penalty = cp.sum(factor @ (ratio * cp.abs(W) + ridge * cp.square(W)))
        return self.weight @ loss + self.strength * penalty

    def value(self, coef, intercept):
        W = np.atleast_2d(coef).T
        Z = (self.X.astype(np.longdouble) @ W + intercept).astype(float)
        return self.objective(
            cp.Constant(Z + self.offset[:, None]), cp.Constant(W)
        ).value

    def with_weight(self):
        """A row without weight can get a huge score, which derails cvxpy's solver."""
        rows = self.weight > 0
        names = ("X", "y", "weight", "offset")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def optimum(self, magnified=1):
        """cvxpy's weights, found on standardised columns and put within the bounds."""
        has_intercept, K = self.options["fit_intercept"], 1
        if self.kind in ("multinomial", "margin"):
            K = self.y.max() + 1
        mean = np.median(self.X, axis=0) * has_intercept
        size = np.abs(self.X - mean).max(axis=0) + 1e-3
        V, b = cp.Variable((len(size), K)), cp.Variable((1, K))
        W = np.diag(1 / size) @ V
        Z = (self.X - mean) / size @ V + np.ones((len(self.y), 1)) @ b * has_intercept
        Z += self.offset[:, None] * np.ones(K)
        lower, upper = (side[:, None] * np.ones(K) for side in self.options["bounds"])
        low, high = np.isfinite(lower), np.isfinite(upper)
        constraints = [V[low] >= (lower.T * size).T[low]] if low.any() else []
        constraints += [V[high] <= (upper.T * size).T[high]] if high.any() else []
        constraints += [Z >= 1e-9] * (self.kind == "identity")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            problem = cp.Problem(
                cp.Minimize(magnified * self.objective(Z, W)), constraints
            )
            try:
                problem.solve(
                    "CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11
                )
            except cp.SolverError:
                problem.solve("SCS", eps=1e-9, max_iters=20_000)
        assert problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
        weights = W.value.clip(lower, upper)
        intercept = b.value[0] * has_intercept - mean @ weights
        if self.kind == "identity":
            intercept += max(1e-9 - (self.X @ weights + intercept).min(), 0)
        return weights.T, intercept, size


def random_case(kind, seed):
    rng = np.random.default_rng([seed, *kind.encode()])
    n, p = [(150, 12), (150, 12), (40, 70)][seed % 3]
    K = rng.integers(3, 5) if kind in ("multinomial", "margin") else 1
    X = rng.normal(size=(n, p)) + rng.choice([0, 2]) * rng.normal(size=(n, 1))
    X[:, 3:7] = np.eye(4)[rng.integers(4, size=n)]
    z = X[:, :5] @ rng.normal(size=(5, K)) / 3
    X[:, 7], X[:, 8] = X[:, 2], 3.0  # a duplicate, and a constant
    has_intercept = kind == "identity" or rng.random() < 0.7
    if rng.random() < 0.4:
        X *= 10 ** rng.uniform(-2, 3, p)
        X[:, 1] += 1e6 * has_intercept
    is_glm = kind not in (*CLASSIFIERS, "least squares", "identity")
    offset = rng.normal(size=n) * rng.choice([0, 0.5]) * is_glm
    eta = z[:, 0] + offset
    if K > 1:
        y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
        y[:K] = np.arange(K)
    elif kind in ("poisson", "identity"):
        y = rng.poisson(np.exp(eta.clip(-3, 3)))
    elif kind == "gamma":
        y = rng.gamma(2, np.exp(eta) / 2)
    elif kind in ("least squares", "gaussian"):
        y = eta + rng.normal(size=n)
    else:
        y = rng.binomial(1, expit(eta))
    weight = rng.choice([0, 0.5, 1, 3], n) if rng.random() < 0.5 else np.ones(n)
    weight[:K] = 1
    weight += kind == "identity"  # a row without weight may get a negative mean
    factor = rng.choice([0.3, 1, 5], p) if rng.random() < 0.5 else np.ones(p)
    factor[0] *= n > p and rng.random() < 0.5
    lower, upper = np.full(p, -np.inf), np.full(p, np.inf)
    if rng.random() < 0.6:
        small = 0.05 / np.abs(X).max(axis=0).clip(1)
        lower = rng.choice([-np.inf, -np.inf, 0, -1, 0.3], p) * small
        upper = np.maximum(rng.choice([np.inf, np.inf, 0, 1], p) * small, lower)
    options = {
        "l1_ratio": rng.choice([0, 0.5, 1, 1]),
        "penalty_factor": factor,
        "bounds": (lower, upper),
        "fit_intercept": has_intercept,
    }
    return Case(kind, X, y, weight, offset, 10 ** rng.uniform(-1.5, 1), options)


def test_an_unpenalised_column_with_one_bound_does_not_drift_in_all_classes():
    case = random_case("multinomial", 65)
    least = case.value(*case.with_weight().optimum()[:2])
    model = case.fit(case.X, solver="cholesky")
    assert_allclose(case.value(model.coef_, model.intercept_), least, rtol=1e-7)


LATER_SEEDS = range(1, int(os.environ.get("PENALTY_SEEDS", 6)))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in LATER_SEEDS)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_every_option_mixed_reaches_cvxpys_optimum(kind, seed):
    case = random_case(kind, seed)
    coef, intercept, size = case.with_weight().optimum()
    least, (lower, upper) = case.value(coef, intercept), case.options["bounds"]
    if least < 0.1:  # The solver's absolute tolerances end it early on a close fit.
        least = min(least, case.value(*case.with_weight().optimum(1e5)[:2]))
    alphas = case.strength * np.geomspace(8, 1, 5)
    path = book.regularization_path(
        case.model(), case.X, case.y, alphas=alphas, **case.metadata
    )
    assert case.value(path.coefs[-1], path.intercepts[-1]) <= least * (1 + 2e-8)
    assert ((lower <= path.coefs) & (path.coefs <= upper)).all()
    for solver in ("auto", "cholesky", "cg"):
        X = sparse.csr_array(case.X) if (seed + len(solver)) % 4 == 0 else case.X
        model = case.fit(X, solver=solver)
        value = case.value(model.coef_, model.intercept_)
        # An oracle that ends far above the optimum would let any fit pass.
        assert least * (1 - 1e-6) <= value <= least * (1 + 2e-8)
        assert ((lower <= model.coef_) & (model.coef_ <= upper)).all()
        if kind != "least squares":
            scale = 1 / case.strength if kind in CLASSIFIERS else 2
            assert_allclose(model.objective_, scale * value, rtol=1e-7)
        if kind == "identity":  # a barrier holds each mean just above 0
            continue
        if solver == "cg" and case.options["l1_ratio"] == 1:
            continue  # the optimum is not unique, and its sweeps may split a weight
        for edge in (0, lower, upper):  # a weight is on an edge, or clear of it
            distance = np.abs(model.coef_ - edge) * size
            has_kink = case.options["l1_ratio"] * case.options["penalty_factor"] > 0
            assert not ((distance > 0) & (distance < 1e-9) & has_kink).any()
