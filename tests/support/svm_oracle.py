"""The SVM's objective, and its optimum by cvxpy."""

import warnings

import cvxpy as cp
import numpy as np


def per_class(values):
    """Two classes are stored as the difference of their rows."""
    return np.concatenate([-values, values]) / 2 if len(values) == 1 else values


def hinge_objective(X, y, c, costs, W, b):
    f = X @ W.T + b
    return (W**2).sum() / 2 + c @ ((costs[y] + f).max(axis=1) - f[np.arange(len(y)), y])


def reference_optimum(X, y, c, costs, fit_intercept):
    """The objective at cvxpy's solution of the unconstrained form."""
    size = np.maximum(np.abs(X).max(axis=0), 1)
    V, b = cp.Variable((len(costs), X.shape[1])), cp.Variable(len(costs))
    f = [(X / size) @ V[k] + b[k] * fit_intercept for k in range(len(costs))]
    own = sum(cp.multiply(y == k, score) for k, score in enumerate(f))
    worst = cp.maximum(*(costs[y, k] + score for k, score in enumerate(f)))
    penalty = cp.sum_squares(V @ np.diag(1 / size)) / 2
    problem = cp.Problem(cp.Minimize(penalty + c @ (worst - own)), [cp.sum(b) == 0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-11)
    return hinge_objective(X, y, c, costs, V.value / size, b.value * fit_intercept)
