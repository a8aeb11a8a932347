"""Which SVM solver suits a problem. All reach the same gap, so only time is at stake.

`python -m benchmarks svm-sweep` times the choice against each solver.
"""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from .._data.matrix import n_stored
from .._runtime.limits import MAX_ENTRIES
from .problem import ShardedProblem, SVMProblem

# What a solver can hold at all.
_MAX_CVXPY_ENTRIES = 20_000_000  # rows × classes × columns
_MAX_NEWTON_SIZE = 15_000  # columns × classes, the side of its Hessian
_MAX_KERNEL_ROWS = 500_000
_MAX_BASIS_ENTRIES = MAX_ENTRIES / 4  # of a wide X, of which its QR holds four copies

# cvxpy compiles nothing, which wins while it takes a few hundredths of a second.
_FEW_CONSTRAINTS = 1500  # rows × classes
_CVXPY_LINEAR_ENTRIES = 10_000  # constraints × columns: the size of the wine data
_CVXPY_KERNEL_ENTRIES = 70_000  # more, as Newton is slower here too: iris with a kernel

# A Newton step costs the cube of its unknowns, and a sweep only X's entries.
_NEWTON_UNKNOWNS = 4000  # columns × (classes − 1): about half a second a step
_NEWTON_UNKNOWNS_IF_SWEEPS_ARE_CHEAP = 1000
_THIN_DENSITY = 0.02  # rows this sparse hardly overlap, so that few sweeps suffice
_DEAR_STEP_IN_SWEEPS = 600
_LEAST_SWEEP_WORK = 5e5  # multiplications; the interpreter's overhead is worth as many
# Of the mean eigenvalue of Σ c_i x_i x_iᵀ. Below it rows hardly interact in the dual,
# so that few sweeps suffice, while Newton steps still have nearly all rows to settle.
_WEAK_COUPLING = 25
_CHEAP_STEP_UNKNOWNS = 100  # with fewer, Newton steps win even then

# Coordinate descent gives way to Newton unless the gap falls tenfold in this many
# rounds. It gets longer where Newton's steps would be dear.
_PATIENCE = 8
_PATIENCE_UNKNOWNS = 3000  # beyond, it grows with their square
_PATIENCE_IF_WIDE = 4  # a factor, as rounds on XXᵀ are short
_SWEEPS_PER_ROUND = 200  # as `_step_in_sweeps` counts: BLAS multiplies faster
_MAX_LINEAR_PATIENCE = 100


def checked_solver(problem: SVMProblem | ShardedProblem, asked: str) -> str:
    if isinstance(problem, SVMProblem):
        solver = choose_solver(problem) if asked == "auto" else asked
        _require_size(problem, solver)
        return solver
    if (size := problem.n_features * len(problem.cost)) > _MAX_NEWTON_SIZE:
        raise ValueError(
            f"On Dask the SVM holds at most {_MAX_NEWTON_SIZE:,} columns x classes, "
            f"not {size:,}. Use SoftmaxMarginClassifier, or in a code, "
            'code_loss="softmax".'
        )
    return "newton"


def choose_solver(problem: SVMProblem) -> str:
    n_constraints = len(problem.y) * problem.n_classes
    has_few_constraints = n_constraints <= _FEW_CONSTRAINTS
    most = _CVXPY_LINEAR_ENTRIES if problem.is_linear else _CVXPY_KERNEL_ENTRIES
    if has_few_constraints and n_constraints * problem.n_explicit <= most:
        return "cvxpy" if _can_hold(problem, "cvxpy") else "coordinate"
    if not problem.is_linear:
        return "newton" if has_few_constraints else "coordinate"
    X = problem.X
    coupling = problem.c @ row_norms(X, squared=True) / problem.n_explicit
    if coupling < _WEAK_COUPLING and _n_unknowns(problem) >= _CHEAP_STEP_UNKNOWNS:
        return "coordinate"
    has_cheap_sweeps = (
        (sparse.issparse(X) and X.nnz < _THIN_DENSITY * X.shape[0] * X.shape[1])
        or _is_dense_and_wide(problem)
        or _step_in_sweeps(problem) > _DEAR_STEP_IN_SWEEPS
    )
    most = (
        _NEWTON_UNKNOWNS_IF_SWEEPS_ARE_CHEAP if has_cheap_sweeps else _NEWTON_UNKNOWNS
    )
    is_small = _n_unknowns(problem) <= most
    return "newton" if is_small and _can_hold(problem, "newton") else "coordinate"


def should_switch_to_newton(problem: SVMProblem, gaps: list[float]) -> bool:
    """Whether coordinate descent has become so slow that Newton steps are cheaper."""
    size = problem.n_explicit * problem.n_classes
    patience = _PATIENCE * max(size / _PATIENCE_UNKNOWNS, 1) ** 2
    if _is_dense_and_wide(problem):
        patience *= _PATIENCE_IF_WIDE
    elif problem.is_linear:
        step_in_rounds = _step_in_sweeps(problem) / _SWEEPS_PER_ROUND
        patience = max(patience, min(step_in_rounds, _MAX_LINEAR_PATIENCE))
    n_rounds = int(patience)
    is_slow = len(gaps) > n_rounds and min(gaps) > 0.1 * min(gaps[:-n_rounds])
    return is_slow and _can_hold(problem, "newton")


def _require_size(problem: SVMProblem, solver: str) -> None:
    if not problem.is_linear and len(problem.y) > _MAX_KERNEL_ROWS:
        raise ValueError(
            f"A kernel fit takes time in the square of the rows, and is limited to "
            f"{_MAX_KERNEL_ROWS:,}; there are {len(problem.y):,}. Use "
            'sklearn.kernel_approximation.Nystroem in front of kernel="linear".'
        )
    if not _can_hold(problem, solver):
        shape = (
            "a kernel" if not problem.is_linear else f"{problem.X.shape[1]:,} columns"
        )
        raise ValueError(
            f'solver="{solver}" cannot hold {len(problem.y):,} rows with {shape} and '
            f'{problem.n_classes} classes. Use solver="{choose_solver(problem)}".'
        )


def _n_unknowns(problem: SVMProblem) -> int:
    return problem.n_explicit * (problem.n_classes - 1)


def _step_in_sweeps(problem: SVMProblem) -> float:
    """The multiplications in a Newton step's factorisation, over those in a sweep."""
    sweep = max(n_stored(problem.X) * problem.n_classes, _LEAST_SWEEP_WORK)
    return _n_unknowns(problem) ** 3 / sweep


def _is_dense_and_wide(problem: SVMProblem) -> bool:
    X = problem.X
    return isinstance(X, np.ndarray) and X.shape[1] > X.shape[0]


def _can_hold(problem: SVMProblem, solver: str) -> bool:
    if solver == "coordinate":
        return True
    X = problem.X
    n_rows, size = len(problem.y), problem.n_explicit * problem.n_classes
    if (
        problem.is_linear
        and n_rows < X.shape[1]
        and n_rows * X.shape[1] > _MAX_BASIS_ENTRIES
    ):
        return False  # the basis of the row space is dense
    if solver == "newton":
        return size <= _MAX_NEWTON_SIZE
    return n_rows * size <= _MAX_CVXPY_ENTRIES
