"""Dealing candidates and folds to processes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._data.arrays import is_dask
from .._runtime.sklearn_private import num_samples
from .evaluate import Evaluation, Job, Outcome, Split
from .leave_one_out import LeaveOneOutJob, require_leave_one_out
from .plan import Group, Parameters, plan
from .progress import Task
from .sklearn_private import BaseSearchCV

Item = TypeVar("Item")


def run_jobs(
    search: BaseSearchCV,
    grid: list[Parameters],
    evaluation: Evaluation,
    splits: list[Split] | None,
    parent: Task,
) -> list[Outcome]:
    """The outcomes, in order of candidate and then of fold.

    If `splits` is None, the candidates are scored by leave-one-out.
    """
    branches = plan(search.estimator, grid)
    kind: type[Job] = Job
    if splits is None:
        for group in (group for groups in branches for group in groups):
            require_leave_one_out(group.candidates[0].model)
        kind = LeaveOneOutJob
        rows = np.arange(num_samples(evaluation.to_fit.X))
        splits = [Split(0, rows, rows)]
    places = list(product(range(len(grid)), range(len(splits))))
    if not places:
        raise ValueError("There is nothing to fit: cv or param_grid is empty.")
    if search.verbose:
        print(f"Fitting {len(grid)} candidates on {len(splits)} folds")

    task = parent.subtask("search", max_subtasks=len(places), sequential_subtasks=False)
    tasks = {
        (k, fold): task.subtask(
            "candidate-split-evaluation",
            f"[CV {fold + 1}/{len(splits)}] {grid[k]}" if search.verbose > 1 else "",
            task_id=number,
        )
        for number, (k, fold) in enumerate(places)
    }
    jobs = []
    for groups, folds in _shares(branches, splits, effective_n_jobs(search.n_jobs)):
        indices = (each.index for group in groups for each in group.candidates)
        own = product(indices, (split.number for split in folds))
        jobs.append(kind(evaluation, groups, folds, {p: tasks[p] for p in own}))
    with task.running(evaluation.to_fit):
        # Another process could not reach chunks that this one's client holds.
        require = "sharedmem" if is_dask(evaluation.to_fit.X) else None
        parallel = Parallel(
            search.n_jobs, pre_dispatch=search.pre_dispatch, require=require
        )
        parts = parallel(delayed(job.run)() for job in jobs)
    outcomes = {place: each for part in parts for place, each in part.items()}
    return [outcomes[place] for place in places]


def _shares(
    branches: list[list[Group]], splits: list[Split], n_workers: int
) -> Iterator[tuple[Sequence[Group], Sequence[Split]]]:
    """The groups and the folds of each job.

    There are only as many jobs as keep the workers busy, since the fits on one fold
    give warm starts to those on the next fold of the same job.
    """
    n_parts = -(-n_workers // len(branches))
    for groups in branches:
        by_folds = _parts(splits, n_parts)
        yield from product(_parts(groups, -(-n_parts // len(by_folds))), by_folds)


def _parts(items: Sequence[Item], n_parts: int) -> list[Sequence[Item]]:
    """At most that many consecutive parts, of nearly equal length."""
    n_parts = min(n_parts, len(items))
    edges = [k * len(items) // n_parts for k in range(n_parts + 1)]
    return [items[start:end] for start, end in pairwise(edges)]
