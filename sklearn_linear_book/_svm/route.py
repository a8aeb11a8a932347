"""Which SVM solver suits a problem. All reach the same gap, so only time is at stake.

`python -m benchmarks svm-sweep` times the choice against each solver.
"""

import numpy as np
from sklearn.utils.extmath import row_norms

from .._data.storage import as_matrix
from .._runtime.limits import MAX_ENTRIES
from .problem import ShardedProblem, SVMProblem

# A solver is refused beyond these sizes, whose memory it could not hold.
_MAX_CVXPY_ENTRIES = 20_000_000  # rows × classes × columns
_MAX_NEWTON_SIZE = 15_000  # columns × classes, the side of its Hessian
_MAX_KERNEL_ROWS = 500_000
_MAX_BASIS_ENTRIES = MAX_ENTRIES / 4  # The QR of a wide X holds four dense copies.

# cvxpy solves the problem as the textbook states it, and is the default while that
# takes a few hundredths of a second.
_FEW_CONSTRAINTS = 1500  # rows × classes
_CVXPY_LINEAR_ENTRIES = 10_000  # constraints × columns: the size of the wine data
_CVXPY_KERNEL_ENTRIES = 70_000  # the same for iris with a kernel

# Descent needs more sweeps the more its rows interact, but on classes that can be
# separated it needs few whatever C is. So its estimate is capped at this many sweeps.
_SWEEPS_WORTH_A_TRY = 1000
# Descent gives way to Newton once it has used a share of Newton's estimated work. The
# share grows from the first figure to the second as the gap falls towards `tol`.
_BUDGET_AT_START, _BUDGET_AT_END = 0.4, 1.6
_MAX_ROUNDS = 500  # This leaves Newton half of the default `max_iter`.


def checked_solver(problem: SVMProblem | ShardedProblem, asked: str) -> str:
    """The solver to start with. It raises if that cannot hold the problem."""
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
    """The choice of solver="auto"."""
    n_constraints = len(problem.y) * problem.n_classes
    has_few_constraints = n_constraints <= _FEW_CONSTRAINTS
    most = _CVXPY_LINEAR_ENTRIES if problem.is_linear else _CVXPY_KERNEL_ENTRIES
    if has_few_constraints and n_constraints * problem.n_explicit <= most:
        return "cvxpy" if _can_hold(problem, "cvxpy") else "coordinate"
    is_indefinite = not problem.is_linear and problem.kernel_matrix.is_indefinite
    if has_few_constraints and is_indefinite:
        return "newton"  # It drops the negative eigenvalues, which leaves an optimum.
    if not (problem.is_linear and _can_hold(problem, "newton")):
        return "coordinate"
    # With momentum, the number of sweeps grows as the square root of the mean
    # eigenvalue of Σ c_i x_i x_iᵀ.
    squares = row_norms(problem.features, squared=True)
    coupling = problem.c @ squares / problem.n_explicit
    n_sweeps = min(2 * np.sqrt(coupling), _SWEEPS_WORTH_A_TRY)
    descent = _descent_work(problem, 0, 2.5 * len(problem.y) * n_sweeps)
    newton = _newton_work(problem, problem.n_explicit)
    return "coordinate" if descent < newton else "newton"


def can_move_to_newton(problem: SVMProblem, asked: str) -> bool:
    return asked == "auto" and _can_hold(problem, "newton")


def is_crawling(
    problem: SVMProblem, tol: float, n_rounds: int, n_pair_visits: int, gap: float
) -> bool:
    """Whether descent has used up its budget, which grows as the gap closes."""
    progress = np.log(gap) / np.log(tol) if tol < gap < 1 else 0.0
    share = _BUDGET_AT_START + progress * (_BUDGET_AT_END - _BUDGET_AT_START)
    work = _descent_work(problem, n_rounds, n_pair_visits)
    if n_rounds >= _MAX_ROUNDS:
        return True
    # Newton has as many columns as the kernel's rank. That is dear to compute, so first
    # compare with the work that Newton would need on no columns at all.
    if work <= share * _newton_work(problem, 0):
        return False
    n_columns = problem.n_explicit if problem.is_linear else problem.kernel_matrix.rank
    return bool(work > share * _newton_work(problem, n_columns))


# These two estimates are in nanoseconds on one core, fitted to real and simulated
# tables. They are mostly right within a factor of three, and only their ratio matters.
def _newton_work(problem: SVMProblem, n_columns: int) -> float:
    n_rows, n_classes = len(problem.y), problem.n_classes
    n_unknowns = float(n_columns * (n_classes - 1))
    length = _row_length(problem) if problem.is_linear else n_columns
    passes = n_classes * n_rows * (600 + 13 * length)
    eigenvectors = 0 if problem.is_linear else 0.25 * n_rows**3
    return 7e6 + eigenvectors + passes + 320 * n_unknowns**2 + 0.14 * n_unknowns**3


def _descent_work(problem: SVMProblem, n_rounds: int, n_pair_visits: float) -> float:
    scans = n_rounds * (4e5 + 25 * len(problem.y) * problem.n_classes)
    # A sweep reads the kernel only within a working set, and only for rows that move.
    length = _row_length(problem) / (1 if problem.is_linear else 4)
    return scans + n_pair_visits * (36 + 0.28 * length)


def _row_length(problem: SVMProblem) -> float:
    """The mean number of stored entries in a row of X or of the kernel."""
    n_rows = len(problem.y)
    if not problem.is_linear:
        return n_rows
    return as_matrix(problem.features).n_stored / n_rows


def _require_size(problem: SVMProblem, solver: str) -> None:
    if not problem.is_linear and len(problem.y) > _MAX_KERNEL_ROWS:
        raise ValueError(
            f"A kernel fit takes time in the square of the rows, and is limited to "
            f"{_MAX_KERNEL_ROWS:,}; there are {len(problem.y):,}. Use "
            'sklearn.kernel_approximation.Nystroem in front of kernel="linear".'
        )
    if not _can_hold(problem, solver):
        shape = "a kernel"
        if problem.is_linear:
            shape = f"{problem.features.shape[1]:,} columns"
        raise ValueError(
            f'solver="{solver}" cannot hold {len(problem.y):,} rows with {shape} and '
            f'{problem.n_classes} classes. Use solver="{choose_solver(problem)}".'
        )


def _can_hold(problem: SVMProblem, solver: str) -> bool:
    if solver == "coordinate":
        return True
    n_rows, size = len(problem.y), problem.n_explicit * problem.n_classes
    if problem.is_linear:
        n_columns = problem.features.shape[1]
        if n_rows < n_columns and n_rows * n_columns > _MAX_BASIS_ENTRIES:
            return False  # `Explicit` needs a dense basis of the rows.
    if solver == "newton":
        return size <= _MAX_NEWTON_SIZE
    return n_rows * size <= _MAX_CVXPY_ENTRIES
