"""Whether `auto` chooses well away from the table's sets.

Each line changes a simulated problem with 50 correlated columns and C = 1. "Over our
best" is the time of `auto` over that of our fastest solver. The peer runs at its
default tolerance, and "its excess" is how far above the optimum that leaves it.
"""

import multiprocessing
import time

import numpy as np
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from sklearn_linear_book import CrammerSingerSVM, NewtonLogit

from .datasets import simulate
from .logit import objective
from .tables import print_header, print_line
from .timing import fit_of, timed

BASE = {"rows": 20_000, "columns": 50, "classes": 2, "C": 1.0}
CHANGES = [
    *({"rows": n} for n in (100, 2000, 20_000, 1_000_000)),
    *({"columns": p} for p in (5, 300, 1000)),
    {"rows": 2000, "columns": 5000},
    {"rows": 100, "columns": 500},
    *({"classes": k} for k in (5, 20)),
    {"classes": 100, "columns": 20},
    {"rows": 1000, "classes": 10},
    *({"columns": 1000, "density": d} for d in (0.002, 0.05)),
    {"columns": 5000, "density": 0.01, "classes": 5},
    *({"C": C, "classes": 3} for C in (1e-4, 1e4)),
    {"rows": 200_000, "rare": 0.01},
    {"rows": 100_000, "columns": 200, "one_hot": True},
    {"rows": 200_000, "by_label": True},
]


class Deadline(FitCallback):
    """Stops a solver that is already far behind."""

    def __init__(self, seconds):
        self.seconds = seconds

    def setup(self, estimator, context):
        self.end = time.perf_counter() + self.seconds

    def on_fit_task_end(self, estimator, context):
        return time.perf_counter() > self.end


def quick_time(model, X, y):
    """The best of up to five fits within half a second, and the model.

    The repeats also serve as a warm-up: only a process's first fit pays for imports.
    """
    runs = [timed(fit_of(model, X, y))]
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 0.5:
        runs.append(timed(fit_of(model, X, y)))
    return min(runs, key=lambda run: run[0])


def against_own_solvers(model, solvers, X, y):
    """The time and model of `auto`, and cells that compare the solvers with it."""
    seconds, fitted = quick_time(model, X, y)
    times = {}
    for solver in solvers:
        rival = clone(model).set_params(solver=solver)
        if seconds > 0.05:
            rival.set_callbacks(Deadline(1.5 * seconds))
        elapsed, rival = quick_time(rival, X, y)
        times[solver] = elapsed if rival.converged_ else np.inf
    best = min(times, key=times.get)
    ratio = f"{max(seconds / times[best], 1):.1f}×"
    return seconds, fitted, (f"{seconds:.3g}", fitted.solver_, ratio)


def describe(change):
    return ", ".join(f"{name}={value}" for name, value in change.items())


def logit():
    own = ("`auto` (s)", "Route", "Over our best")
    print_header(
        "Change",
        *own,
        "`LogisticRegression()` over ours",
        "Its excess",
        "With that as our `tol`",
    )
    for change in CHANGES:
        setting = BASE | change
        (X, y), C = simulate(**setting), setting["C"]
        size = setting["columns"] * (setting["classes"] - 1)
        solvers = ["cg", "cholesky"] if size <= 2000 else ["cg"]
        seconds, ours, cells = against_own_solvers(NewtonLogit(C=C), solvers, X, y)
        elapsed, theirs = quick_time(LogisticRegression(C=C), X, y)
        excess = objective(X, y, theirs, C) / objective(X, y, ours, C) - 1
        rough = quick_time(NewtonLogit(C=C, tol=max(excess, 1e-8)), X, y)[0]
        ratios = (
            f"{elapsed / seconds:.1f}×",
            f"{excess:.0e}",
            f"{elapsed / rough:.1f}×",
        )
        print_line(describe(change), *cells, *ratios)


def _linear_svc(C, X, y):
    model = LinearSVC(C=C, multi_class="crammer_singer", random_state=0)
    return quick_time(model, X, y)[0]


def linear_svc_ratio(C, X, y, ours):
    """In a process of its own, since it obeys no max_iter and can run for hours."""
    limit = 3 * ours + 1
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return f"{pool.apply_async(_linear_svc, (C, X, y)).get(limit) / ours:.1f}×"
        except multiprocessing.TimeoutError:
            return "over 3×"


def svm():
    print_header(
        "Change", "`auto` (s)", "Route", "Over our best", "`LinearSVC` over ours"
    )
    for change in CHANGES:
        setting = BASE | {"rows": 5000, "classes": 3} | change
        setting["rows"] = min(setting["rows"], 5000 if len(change) > 1 else 100_000)
        X, y = simulate(**setting)
        model = CrammerSingerSVM(C=setting["C"], random_state=0)
        size = min(X.shape) * (setting["classes"] - 1)
        solvers = ["coordinate", "newton"] if size <= 4000 else ["coordinate"]
        name = describe(change | {"rows": setting["rows"]})
        seconds, _, cells = against_own_solvers(model, solvers, X, y)
        print_line(name, *cells, linear_svc_ratio(setting["C"], X, y, seconds))
