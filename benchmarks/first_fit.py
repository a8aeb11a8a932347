"""The first fit in a new process, with both sides at their defaults."""

import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from . import datasets
from .peers.external import allowed_threads
from .timing import Case, Group, Peer

STOPWATCH = """
import time
{setup}
for _ in range({n_runs}):
    start = time.perf_counter()
    {work}
    print(time.perf_counter() - start)
"""
SETUP = """
import numpy as np, pandas as pd
from {module} import *
X, y = {layout}(np.load({folder!r} + "/X.npy")), np.load({folder!r} + "/y.npy")
"""
LAYOUTS = {"array": "", "frame": "pd.DataFrame", "float32": "np.float32"}
MODELS = {
    "logit": ("NewtonLogit()", "LogisticRegression()"),
    "Poisson": (
        'GeneralizedLinearModel(family="poisson")',
        "PoissonRegressor(alpha=0)",
    ),
}


def in_new_process(setup, work, n_runs):
    """The seconds of each run of the statement `work`, all in one new process."""
    limit = {
        f"{kind}_NUM_THREADS": str(allowed_threads()) for kind in ("OMP", "OPENBLAS")
    }
    script = STOPWATCH.format(setup=setup, work=work, n_runs=n_runs)
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | limit
    )
    return [float(seconds) for seconds in output.split()]


def _fit_on_saved(X, y, resources, held_as="array"):
    """A function that times a module's model on X and y, in a new process."""
    folder = resources.enter_context(TemporaryDirectory())
    np.save(Path(folder, "X"), X)
    np.save(Path(folder, "y"), y)

    def fit(module, model, n_runs=1):
        setup = SETUP.format(module=module, layout=LAYOUTS[held_as], folder=folder)
        first, *warm = in_new_process(setup, f"{model}.fit(X, y)", n_runs)
        return SimpleNamespace(seconds=first, warm=warm)

    return fit


def glm(name, n_rows, held_as):
    X, scores, rng = datasets.gaussian_columns(n_rows, 100, 0.0)
    targets = {
        "logit": scores > rng.logistic(size=n_rows),
        "Poisson": rng.poisson(np.exp(scores / 2)),
    }
    (ours, rival), resources = MODELS[name], ExitStack()
    fit = _fit_on_saved(X, targets[name], resources, held_as)
    peer = Peer(rival, partial(fit, "sklearn.linear_model", rival), tunable=False)
    return Case(partial(fit, "sklearn_linear_book", ours), [peer], resources=resources)


def svm():
    resources, runs = ExitStack(), []
    fit = _fit_on_saved(*datasets.standardised("satimage"), resources)

    def ours():
        runs.append(fit("sklearn_linear_book", "CrammerSingerSVM(random_state=0)", 2))
        return runs[-1]

    def over_warm_fit():
        first, warm = np.min([[run.seconds, *run.warm] for run in runs], axis=0)
        return f"{first - warm:+.3f} over a warm fit"

    rival = 'LinearSVC(multi_class="crammer_singer", random_state=0)'
    peer = Peer("LinearSVC", partial(fit, "sklearn.svm", rival), tunable=False)
    return Case(ours, [peer], note=over_warm_fit, resources=resources)


def _in_each_form(name):
    return {
        f"First {name}, {n_rows:,} × 100, {held_as}": partial(
            glm, name, n_rows, held_as
        )
        for n_rows, held_as in product((50_000, 500_000), LAYOUTS)
    }


GROUPS = {
    "first-logit": Group(_in_each_form("logit")),
    "first-poisson": Group(_in_each_form("Poisson")),
    "first-svm": Group({"First Crammer-Singer, satimage": svm}),
}
