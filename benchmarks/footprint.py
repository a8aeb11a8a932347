"""Memory and busy cores on tall data, and the time before a first result."""

import compileall
import time
import tracemalloc
from functools import partial

import numpy as np

import sklearn_linear_book
from sklearn_linear_book import (
    FisherLDA,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    PathSearchCV,
)

from . import datasets
from .first_fit import in_new_process
from .tables import print_header, print_line
from .timing import fit_of, timed

LAYOUTS = [(dtype, order) for dtype in ("float64", "float32") for order in "CF"]
_LOADED = (
    "import numpy as np, sklearn.linear_model; from sklearn.datasets import load_iris"
)
_IMPORT = "import sklearn_linear_book as book"
_TALL = f"{_IMPORT}; X = np.random.default_rng(0).normal(size=(50_000, 100))"
_IRIS = f"{_IMPORT}; X, y = load_iris(return_X_y=True)"
FIRST_STEPS = {
    "Import, after scikit-learn's linear models": ("", _IMPORT),
    "`NewtonLogit` on iris": (_IRIS, "book.NewtonLogit().fit(X, y)"),
    "`CrammerSingerSVM` on iris (imports cvxpy)": (
        _IRIS,
        "book.CrammerSingerSVM().fit(X, y)",
    ),
    "`NewtonLogit` on 50,000 × 100": (_TALL, "book.NewtonLogit().fit(X, X[:, 0] > 1)"),
    '`CrammerSingerSVM(solver="newton")` on iris': (
        _IRIS,
        'book.CrammerSingerSVM(solver="newton").fit(X, y)',
    ),
    '`CrammerSingerSVM(solver="coordinate")` on iris': (
        _IRIS,
        'book.CrammerSingerSVM(solver="coordinate").fit(X, y)',
    ),
}


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def busy_cores(function):
    start = time.process_time()
    seconds, _ = timed(function)
    return (time.process_time() - start) / seconds


def memory():
    X, scores, rng = datasets.gaussian_columns(500_000, 100, 0.9, score_deviation=1.0)
    mean = np.exp(scores)
    labels = scores > rng.logistic(size=len(X))
    search = partial(PathSearchCV, param_grid={"C": [0.001, 0.01, 0.1]})
    fits = {
        "Logit": (NewtonLogit(), labels),
        "Multinomial": (
            NewtonLogit(),
            (X[:, :4] + rng.gumbel(size=(len(X), 4))).argmax(1),
        ),
        "Lasso": (NewtonLogit(l1_ratio=1), labels),
        "Ridge search": (search(NewtonLogit()), labels),
        "Lasso search": (search(NewtonLogit(l1_ratio=1)), labels),
        "Poisson": (GeneralizedLinearModel(family="poisson"), rng.poisson(mean)),
        "Gamma": (GeneralizedLinearModel(family="gamma"), rng.gamma(2, mean / 2)),
        "Least squares": (LeastSquares(), scores + rng.standard_normal(len(X))),
        "LDA": (FisherLDA(), rng.integers(10, size=len(X))),
    }
    copies = [np.asarray(X, dtype, order) for dtype, order in LAYOUTS]
    print_header("Model", *map(", ".join, LAYOUTS), "Busy cores")
    for name, (model, y) in fits.items():
        cells = []
        for copy in copies:
            fit = fit_of(model, copy, y)
            seconds = min(timed(fit)[0] for _ in range(3))
            cells.append(f"{peak_bytes(fit) / copy.nbytes:.2f} ({seconds:.2f} s)")
        print_line(name, *cells, f"{busy_cores(fit_of(model, X, y)):.1f}")


def start_up():
    """Each step twice in a new process. The difference is the cost of starting."""
    compileall.compile_dir(sklearn_linear_book.__path__[0], quiet=1)  # as pip does
    print_header("Step", "First in a process (s)", "Again (s)")
    for name, (setup, work) in FIRST_STEPS.items():
        runs = [in_new_process(f"{_LOADED}; {setup}", work, 2) for _ in range(3)]
        print_line(name, *(f"{seconds:.3f}" for seconds in np.min(runs, axis=0)))
