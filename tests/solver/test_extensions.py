"""A loss, a penalty and a matrix that the package does not know, in its solver."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize

import sklearn_linear_book as book
from sklearn_linear_book._data import storage
from sklearn_linear_book._data.dense_matrix import DenseMatrix
from sklearn_linear_book._data.matrix import Matrix
from sklearn_linear_book._data.memory_rows import MemoryRows
from sklearn_linear_book._data.rows import Block
from sklearn_linear_book._model.curvature import ScalarCurvature
from sklearn_linear_book._model.lasso import elastic_net
from sklearn_linear_book._model.losses import LogisticLoss, Loss, MultinomialLoss
from sklearn_linear_book._model.objective import Objective
from sklearn_linear_book._model.penalty import NonSmooth, Penalty
from sklearn_linear_book._runtime.stop import Stop
from sklearn_linear_book._solver.path import solve_path
from sklearn_linear_book._solver.solve import Problem, Settings, solve
from sklearn_linear_book._solver.strengths import strength_range

SETTINGS = Settings("auto", 1e-8, 200)


def problem_of(X, y, loss, penalty, fit_intercept=True):
    rows = MemoryRows(Block(storage.as_matrix(X), y, np.ones(len(y))))
    objective = Objective.of(rows, loss, penalty, fit_intercept)
    return Problem(objective, np.zeros(objective.size))


def classes(n_classes, n_rows=150, n_columns=6):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    scores = X[:, :2] @ rng.normal(size=(2, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


class PseudoHuber(Loss):
    def evaluate(self, z, y, s):
        r = z[:, 0] - y
        root = np.sqrt(1 + r**2)
        return float(s @ (root - 1)), (s * r / root)[:, None]

    def curvature(self, z, y, s):
        return ScalarCurvature(s * (1 + (z[:, 0] - y) ** 2) ** -1.5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
@pytest.mark.parametrize("l1", [0.0, 30.0])
def test_a_new_loss_reaches_scipys_optimum(l1, solver, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 30))
    y = X[:, 0] + rng.standard_t(2, len(X))
    problem = problem_of(container(X), y, PseudoHuber(), elastic_net(2.0, l1))
    result = solve(problem, None, replace(SETTINGS, solver=solver))

    def split_in_signs(v):
        w = v[:30] - v[30:60]
        r = X @ w + v[60] - y
        root = np.sqrt(1 + r**2)
        g = X.T @ (r / root) + 2 * w
        value = (root - 1).sum() + w @ w + l1 * v[:60].sum()
        return value, np.concatenate([l1 + g, l1 - g, [(r / root).sum()]])

    bounds = [(0, None)] * 60 + [(None, None)]
    least = minimize(split_in_signs, np.zeros(61), jac=True, bounds=bounds, tol=1e-14)
    assert result.stop is Stop.CONVERGED
    assert_allclose(result.value, least.fun, rtol=2e-8)


def test_a_subclass_with_its_own_formula_does_not_run_the_kernel():
    class Doubled(LogisticLoss):
        def evaluate(self, z, y, s):
            return super().evaluate(z, y, 2 * s)

    X, y = classes(2)
    objective = problem_of(X, y, Doubled(), Penalty()).objective
    assert_allclose(objective.at(np.zeros(7)).value, 2 * len(y) * np.log(2))


@dataclass(frozen=True)
class GroupLasso(NonSmooth):
    """Each group has all the weights of the columns with its label; −1 is in none."""

    strength: float
    labels: np.ndarray

    def norms(self, W):
        """Of each column's group."""
        is_together = self.labels[:, None] == self.labels
        return np.sqrt(is_together @ (W**2).sum(axis=1)) * self.is_penalised

    def value(self, W):
        _, first = np.unique(self.labels, return_index=True)
        return self.strength * self.norms(W)[first].sum()

    def prox(self, W, step):
        norms = self.norms(W)
        shrunk = np.maximum(norms - step * self.strength, 0)
        return W * np.divide(shrunk, norms, where=norms > 0, out=norms + 1)[:, None]

    def violation(self, gradient):
        return self.norms(gradient) / self.strength

    def times(self, strength):
        return replace(self, strength=strength * self.strength)

    def on_columns(self, columns):
        return replace(self, labels=self.labels[columns])

    @property
    def is_penalised(self):
        return self.labels >= 0


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "ridge, first_label, fit_intercept",
    [(0.0, 0, True), (0.0, -1, True), (3.0, -1, False)],
)
def test_a_new_penalty_reaches_cvxpys_optimum(
    n_classes, ridge, first_label, fit_intercept
):
    X, y = classes(n_classes)
    labels, n_scores = (
        np.array([first_label, 0, 1, 1, 2, 2]),
        n_classes - (n_classes == 2),
    )
    loss = LogisticLoss() if n_classes == 2 else MultinomialLoss(n_classes)
    penalty = Penalty(ridge, GroupLasso(12.0, labels))
    problem = problem_of(X, y, loss, penalty, fit_intercept)
    result = solve(problem, None, SETTINGS)

    W, b = cp.Variable((6, n_scores)), cp.Variable((1, n_scores))
    z = X @ W + fit_intercept * np.ones((len(y), 1)) @ b
    z = cp.hstack([np.zeros((len(y), 1)), z]) if n_classes == 2 else z
    total = cp.sum(cp.log_sum_exp(z, axis=1)) - cp.sum(z[np.arange(len(y)), y])
    total += 12 * sum(cp.norm(W[labels == g], "fro") for g in range(3))
    least = cp.Problem(cp.Minimize(total + ridge * cp.sum_squares(W) / 2)).solve(
        "CLARABEL"
    )
    assert result.stop is Stop.CONVERGED
    assert_allclose(result.value, least, rtol=1e-6)
    coef, _ = problem.objective.layout.unpack(result.theta)
    is_zero = ~coef.any(axis=0)
    assert is_zero.any()
    assert list(is_zero) == list(np.abs(W.value).max(axis=1) < 1e-5)


def test_a_new_penalty_has_a_path_that_starts_at_zero_weights():
    X, y = classes(3)
    penalty = Penalty(non_smooth=GroupLasso(1.0, np.arange(6) // 2))
    problem = problem_of(X, y, MultinomialLoss(3), penalty)
    strongest, weakest = strength_range(problem)
    results = list(
        solve_path(problem, [strongest, 0.99 * strongest, weakest], SETTINGS)
    )
    assert all(result.stop is Stop.CONVERGED for result in results)
    weights = [problem.objective.layout.weights(result.theta) for result in results]
    assert [W.any(axis=1).sum() for W in weights] == [0, 2, 6]


class Bits(Matrix):
    """Zeros and ones, eight to a byte."""

    def __init__(self, values):
        self.packed, self.shape = np.packbits(values > 0, axis=1), values.shape
        self.n_stored = values.size

    @staticmethod
    def suits(values):
        return isinstance(values, np.ndarray) and np.isin(values, (0, 1)).all()

    def with_ones_unpacked(self):
        bits = np.unpackbits(self.packed, axis=1, count=self.shape[1])
        return np.column_stack([bits, np.ones(len(bits))])

    def scores(self, beta):
        return self.with_ones_unpacked() @ beta

    def transposed_product(self, R):
        return self.with_ones_unpacked().T @ R

    def gram(self, weight):
        X_hat = self.with_ones_unpacked()
        return (X_hat.T * weight) @ X_hat

    def rows(self, which):
        return Bits(self.with_ones_unpacked()[which, :-1])

    def columns(self, which):
        return Bits(self.with_ones_unpacked()[:, which])

    def plain(self):
        return DenseMatrix(self.with_ones_unpacked()[:, :-1])


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(),
        book.NewtonLogit(C=np.inf),
        book.NewtonLogit(solver="cg"),
        book.NewtonLogit(l1_ratio=1),
        book.NewtonLogit(l1_ratio=1, solver="cg"),
        book.GeneralizedLinearModel(family="poisson"),
        book.LeastSquares(),
        book.FisherLDA(),
        book.CrammerSingerSVM(solver="newton", tol=1e-9),
    ],
    ids=repr,
)
def test_a_new_matrix_gives_the_dense_ones_model(model, monkeypatch, spy):
    X, y = classes(3, n_rows=3000, n_columns=12)
    X = 1.0 * (X > 0)
    expected = model.fit(X, y).coef_
    monkeypatch.setattr(storage, "MATRICES", [Bits, *storage.MATRICES])
    made = spy(Bits, "__init__")
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-4)
    assert made
