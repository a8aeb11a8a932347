"""Which route to the optimum is quickest. Only time is at stake.

`plan` makes every choice that can be made before the first step. A few fast paths are
chosen later by an inner solver, from how its steps go. All have a switch in `FastPath`.
`python -m benchmarks sweep` times the choice against each solver.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.column_matrix import is_cheap_to_copy
from .._data.memory_rows import MemoryRows
from .._model.group_lasso import GroupLasso
from .._model.hessian import MAX_EXACT_SIZE
from .._model.objective import Objective
from .._runtime.fast_paths import FastPath
from .._runtime.limits import require_side
from .cost import has_cheap_hessian, hessian_cost_in_passes, hessian_share
from .inner.conjugate_gradient import (
    ConjugateGradientSteps,
    ExactConjugateGradientSteps,
)
from .inner.coordinate_steps import TALL_ROWS_PER_COEFFICIENT, CoordinateSteps
from .inner.group_steps import GroupSteps
from .inner.hessian_steps import HessianSteps, QuadraticSteps
from .inner.kept_hessian import exact_steps
from .inner.proximal_gradient import ProximalGradientSteps
from .inner.quasi_newton import QuasiNewtonSteps
from .inner.softmax_steps import SoftmaxSteps
from .inner_solver import InnerSolver

# This stands for "auto" in a search's folds. Their fits are only scored, and so can do
# without the digits that a last exact step gives to the coefficients.
FOR_FOLDS = "folds"

# Below this many rows × coefficients², overhead outweighs any saving on exact steps.
_EXACT_WORK = 2e7
# A Hessian of up to this many coefficients is factorised in no time.
_QUASI_NEWTON_SIZE = 500
# A larger Hessian that costs more than this many passes loses to conjugate gradients.
_QUASI_NEWTON_PASSES = 40
# Up to this many coefficients and entries of X, conjugate gradients solve exactly. That
# costs next to nothing there, and gives the coefficients more digits.
_TINY_SIZE, _TINY_ENTRIES = 150, 50_000

# Up to this many rows × coefficients², a logit takes the textbook's steps. They cost
# a millisecond more, and their iterates are those that a student expects.
_TEXTBOOK_WORK = 1e6
# With more rows than this for each coefficient, a start from a sample saves more.
_SOFTMAX_ROWS_PER_COEFFICIENT = 1000
# Blocks of H with more entries than this lose to conjugate gradients, unless there are
# so many rows for each column that the passes cost even more.
_SOFTMAX_BLOCK_ENTRIES, _SOFTMAX_ROWS_PER_COLUMN = 3e6, 10
# A softmax's steps may add so many bytes, to an X of up to half as many.
_SOFTMAX_BYTES = 512e6
# With two classes, those steps pay only while X has so few entries that it stays in the
# cache. A sparse X is held to a multiple of this, which grows with the classes.
_CACHED_ENTRIES = 2**21
# Outside a search, two classes also need so few columns that their Hessian is cheap.
_ONE_BLOCK_COLUMNS = 350
# A sparse X is made dense for those steps, if it grows by at most this factor.
_SPARSE_FILL = 30

# A lasso of up to this many coefficients has a cheap Hessian, and needs no working set.
FEW_COEFFICIENTS = 400
# Above this many rows × coefficients², sweeps beat exact steps along its path.
_SWEEPS_WORK = 2e6

# `Continuation` reads all of X at each strength. So a lasso on more than a few columns
# suits it only up to so many entries, and a ridge up to twice as many.
_CONTINUED_ENTRIES = 2**19
# A ridge's Hessian has all columns, and may cost it at most so many passes.
_CONTINUED_HESSIAN_PASSES = 5

# A sample with this many rows for each coefficient misjudges the objective by 1 / 300.
_SAMPLE_ROWS_PER_COEFFICIENT = 150
# With fewer than this many, or fewer rows in all, a sample is no better than two steps.
_LEAST_ROWS_PER_COEFFICIENT, _LEAST_SAMPLE_ROWS = 50, 2000
# A sample of this share of the rows and this many entries costs next to nothing.
_CHEAP_SHARE, _CHEAP_ENTRIES = 1 / 32, 2**20
# All rows must outnumber a sample by this factor. It is larger with several classes,
# since the sample more often misses a rare one.
_LEAST_SAVING, _LEAST_SAVING_WITH_CLASSES = 5, 12


@dataclass(frozen=True)
class Plan:
    inner_solver: Callable[[Objective, float], InnerSolver]  # The float is the tol.
    forms_hessian: bool = True
    n_sample_rows: int = 0  # A cold fit starts from a fit to so many rows.
    # If this is set, its steps come first, and `inner_solver` is only their fallback.
    softmax_steps: Callable[[Objective, float], SoftmaxSteps] | None = None
    has_working_set: bool = False  # Whether a lasso leaves unlikely columns out.
    copies_columns: bool = False  # Whether its inner solver reads X by columns.


def plan(objective: Objective, solver: str) -> Plan:
    """The route for a value of the estimators' parameter `solver`, or `FOR_FOLDS`."""
    if not objective.penalty.is_smooth:
        return _proximal_plan(objective, solver)
    if solver not in ("auto", FOR_FOLDS):
        return _smooth_plan(objective, solver)
    is_fold = solver == FOR_FOLDS
    solver = _quickest_smooth_solver(objective)
    route = _smooth_plan(objective, solver)
    if _suits_softmax_steps(objective, is_fold):
        steps = partial(SoftmaxSteps, fallback=route.inner_solver)
        return replace(route, softmax_steps=steps)
    return route


def suits_continuation(objective: Objective) -> bool:
    """Whether the kernels of `continuation.py` cover a path, and X is small enough.

    A column without a penalty may separate the rows, which they cannot tell.
    """
    rows = objective.rows
    if objective.penalty.selects:
        # Bounds that exclude zero would put their columns in the first working set.
        n_forced = len(np.flatnonzero(objective.clip(np.zeros(objective.size))))
        is_small = objective.size <= FEW_COEFFICIENTS or (
            rows.n_stored <= _CONTINUED_ENTRIES and n_forced <= FEW_COEFFICIENTS
        )
    else:
        is_small = (
            rows.n_stored <= 2 * _CONTINUED_ENTRIES
            and hessian_cost_in_passes(objective, 1.0) <= _CONTINUED_HESSIAN_PASSES
        )
    return (
        is_small
        and isinstance(rows, MemoryRows)
        and is_cheap_to_copy(rows)
        and objective.is_plain
        and objective.is_by_entry
        and objective.loss.kernel_formula is not None
        and not objective.is_unpenalised[:-1].any()
        and FastPath.CONTINUATION.is_on
    )


def _smooth_plan(objective: Objective, solver: str) -> Plan:
    if solver == "cholesky":
        require_side(objective.size, "The Hessian", 'Use solver="cg" or "auto".')
        return Plan(exact_steps)
    if solver == "cg":
        n_stored = objective.rows.n_stored
        if objective.size <= _TINY_SIZE and n_stored <= _TINY_ENTRIES:
            return Plan(ExactConjugateGradientSteps, forms_hessian=False)
        return Plan(ConjugateGradientSteps, forms_hessian=False)
    return Plan(QuasiNewtonSteps, n_sample_rows=_n_sample_rows(objective))


def _quickest_smooth_solver(objective: Objective) -> str:
    if _is_small(objective):
        return "cholesky"
    cost = hessian_cost_in_passes(objective, hessian_share(objective))
    is_cheap = cost <= _QUASI_NEWTON_PASSES or objective.size <= _QUASI_NEWTON_SIZE
    can_form = objective.size <= MAX_EXACT_SIZE
    if not is_cheap and (FastPath.CONJUGATE_GRADIENT.is_on or not can_form):
        return "cg"
    return "quasi-newton" if FastPath.QUASI_NEWTON.is_on else "cholesky"


def _is_small(objective: Objective) -> bool:
    return objective.rows.n_rows * objective.size**2 <= _EXACT_WORK


def _n_sample_rows(objective: Objective) -> int:
    """The size of the sample to start from; zero if none would pay."""
    n_rows, size = objective.rows.n_rows, objective.size
    # An X that is sparse enough for a cheap H has rare levels, which a sample overfits.
    if has_cheap_hessian(objective):
        return 0
    n_wanted = max(_SAMPLE_ROWS_PER_COEFFICIENT * size, _LEAST_SAMPLE_ROWS)
    n_cheap = min(int(_CHEAP_SHARE * n_rows), _CHEAP_ENTRIES // size)
    has_classes = objective.layout.n_outputs > 1
    least_saving = _LEAST_SAVING_WITH_CLASSES if has_classes else _LEAST_SAVING
    n_sampled = min(max(n_wanted, n_cheap), n_rows // least_saving)
    is_enough = n_sampled >= max(_LEAST_ROWS_PER_COEFFICIENT * size, _LEAST_SAMPLE_ROWS)
    return n_sampled if is_enough and FastPath.SAMPLED_START.is_on else 0


def _suits_softmax_steps(objective: Objective, is_fold: bool) -> bool:
    rows, (width, n_scores) = objective.rows, objective.shape
    is_softmax = objective.is_plain and objective.loss.softmax_margin is not None
    if not (is_softmax and objective.has_ridge and FastPath.SOFTMAX_STEPS.is_on):
        return False
    if not isinstance(rows, MemoryRows):
        return False
    n_entries = rows.n_rows * rows.n_features
    if rows.is_sparse:
        most = _CACHED_ENTRIES * min(n_scores / 4, 2)
        if n_entries > min(most, _SPARSE_FILL * rows.n_stored):
            return False
    if n_scores == 1:
        suits_cold_fit = width <= _ONE_BLOCK_COLUMNS and not _n_sample_rows(objective)
        if n_entries > _CACHED_ENTRIES or not (suits_cold_fit or is_fold):
            return False
    # A row has two float32 copies, and about forty bytes for each class.
    n_block_entries = n_scores * width**2
    n_bytes = rows.n_rows * (8 * width + 40 * n_scores) + 4 * n_block_entries
    n_given_bytes = rows.data.X.n_stored * rows.data.X.dtype.itemsize
    is_tall = rows.n_rows >= _SOFTMAX_ROWS_PER_COLUMN * width
    least_rows = _TEXTBOOK_WORK / objective.size**2
    most_rows = _SOFTMAX_ROWS_PER_COEFFICIENT * objective.size
    return (
        (least_rows < rows.n_rows <= most_rows or (is_fold and rows.keeps_blocks))
        and (n_block_entries <= _SOFTMAX_BLOCK_ENTRIES or is_tall)
        and max(n_bytes, 2 * n_given_bytes) <= _SOFTMAX_BYTES
    )


def _proximal_plan(objective: Objective, solver: str) -> Plan:
    """The route for a penalty that has a non-smooth part."""
    may_be_stale = FastPath.STALE_HESSIAN.is_on and not _is_small(objective)
    keeps_hessian = may_be_stale and solver != "cholesky"
    has_working_set = objective.size > FEW_COEFFICIENTS and FastPath.WORKING_SET.is_on
    if isinstance(objective.penalty.non_smooth, GroupLasso):
        steps = partial(GroupSteps, keeps_hessian=keeps_hessian)
        return Plan(steps, has_working_set=has_working_set)
    if not objective.is_by_entry:
        return Plan(partial(ProximalGradientSteps, keeps_hessian=keeps_hessian))
    if solver == "cg" and not isinstance(objective.rows, MemoryRows):
        raise ValueError(
            'With l1_ratio or bounds, solver="cg" works by columns, and so in memory '
            'only and not for ordered classes. Use solver="auto".'
        )
    is_wide = objective.rows.n_features > FEW_COEFFICIENTS
    if solver == "cg" or (solver == "auto" and _suits_sweeps(objective)):
        has_working_set = is_wide and FastPath.WORKING_SET.is_on
        return Plan(
            CoordinateSteps, has_working_set=has_working_set, copies_columns=True
        )
    if objective.loss.is_quadratic and FastPath.CONSTANT_HESSIAN.is_on:
        return Plan(QuadraticSteps, has_working_set=has_working_set)
    by_hessian = partial(HessianSteps, has_exact_hessian=not keeps_hessian)
    return Plan(by_hessian, has_working_set=has_working_set)


def _suits_sweeps(objective: Objective) -> bool:
    """Whether coordinate descent on copies of the columns beats the Hessian of rows."""
    rows, size = objective.rows, objective.size
    if rows.n_rows * size**2 <= _SWEEPS_WORK or not isinstance(rows, MemoryRows):
        return False
    if size <= MAX_EXACT_SIZE and not FastPath.COORDINATE_DESCENT.is_on:
        return False
    # Most columns of a tall X get a weight, and a large one is not to be copied.
    is_tall = size <= min(rows.n_rows / TALL_ROWS_PER_COEFFICIENT, MAX_EXACT_SIZE)
    if is_tall and not is_cheap_to_copy(rows):
        return False
    # Coordinate descent solves for the unpenalised weights by their Hessian anyway.
    return bool(2 * np.count_nonzero(objective.is_unpenalised) < objective.shape[0])
