"""The Crammer-Singer quadratic program as written, handed to cvxpy.

References
----------
* Diamond, S. and Boyd, S. (2016). CVXPY: a Python-embedded modeling language for convex
  optimization. Journal of Machine Learning Research 17(83), 1–5.
* Goulart, P. J. and Chen, Y. (2024). Clarabel: an interior-point solver for conic
  programs with quadratic objectives. arXiv:2405.12762.
"""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from .._data.arrays import largest_by_column
from .explicit import Explicit
from .problem import Solution, SVMProblem

if TYPE_CHECKING:
    import cvxpy

# cvxpy would pick OSQP, which returns wrong optima on unscaled data.
_CLARABEL = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


def solve_cvxpy(
    problem: SVMProblem, tol: float, max_iter: int, options: dict[str, Any]
) -> tuple[Solution, int]:
    """The certified solution, and the number of the solver's own iterations."""
    import cvxpy as cp

    explicit = Explicit.of(problem)
    X = explicit.linear.features
    (n_rows, n_features), n_classes = X.shape, problem.n_classes
    Y = np.eye(n_classes)[problem.y]
    scale = np.maximum(largest_by_column(X), 1.0)
    unit = min(problem.c.mean(), 1.0)  # The solver's tolerances are partly absolute.

    V = cp.Variable((n_features, n_classes))  # W for columns scaled into [−1, 1].
    b = cp.Variable((1, n_classes))
    slack = cp.Variable((n_rows, 1))
    f = X @ sparse.diags_array(1 / scale) @ V + np.ones((n_rows, 1)) @ b
    f_true = cp.sum(cp.multiply(Y, f), axis=1, keepdims=True)
    margins = problem.margins + f <= (f_true + slack) @ np.ones((1, n_classes))
    norm = cp.sum(scale**-2 @ cp.square(V))
    program = cp.Problem(
        cp.Minimize((0.5 * norm + cp.sum(problem.c @ slack)) / unit),
        [margins, cp.sum(b) == 0 if problem.fit_intercept else b == 0],
    )
    if is_clarabel(options):
        options = {"solver": "CLARABEL", "max_iter": max_iter, **_CLARABEL, **options}
    if not _run(program, options):
        return explicit.certify(explicit.linear.zero(), tol), 1

    P = np.maximum(margins.dual_value, 1e-300)
    Q = P / P.sum(axis=1, keepdims=True) * (1 - Y)
    intercept = b.value.ravel() * problem.fit_intercept
    model = Solution(V.value / scale[:, None], intercept, Q)
    # An interior point leaves every multiplier a little above zero. Those of slack
    # constraints are set to zero, unless that opens the gap.
    is_slack = (f_true + slack - f).value - problem.margins > 1e-5 * problem.cost.max()
    for multipliers in (Q * ~is_slack, Q):
        multipliers = multipliers - Y * multipliers.sum(axis=1, keepdims=True)
        solution = explicit.certify(replace(model, Q=multipliers), tol)
        if solution.gap <= tol:
            break
    return solution, max(program.solver_stats.num_iters or 1, 1)


def is_clarabel(options: dict[str, Any]) -> bool:
    """Whether cvxpy will run Clarabel, the only solver that is given `max_iter`."""
    return str(options.get("solver", "CLARABEL")).upper() == "CLARABEL"


def _run(program: "cvxpy.Problem", options: dict[str, Any]) -> bool:
    """Whether the solver left a point. The duality gap judges how good it is."""
    from cvxpy import SolverError

    data, chain, inverse = program.get_problem_data(options["solver"], solver_opts={})
    settings = {name: value for name, value in options.items() if name != "solver"}
    verbose = settings.pop("verbose", False)
    try:
        result = chain.solve_via_data(program, data, False, verbose, settings)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            program.unpack_results(result, chain, inverse)
    except SolverError:
        return False
    return all(variable.value is not None for variable in program.variables())
