"""Changes to a problem that should cost next to no time: each over the plain fit's."""

from functools import partial

import numpy as np
from sklearn.datasets import make_classification

import sklearn_linear_book as book

from . import datasets
from .tables import print_header, print_line
from .timing import always, best_times, fit_of

_RIDGE_SETS = {
    "digits": datasets.digits,
    "2,000 × 100, 20 classes": partial(
        make_classification, 2000, 100, n_informative=50, n_classes=20, random_state=0
    ),
    "1,000 × 1,500": partial(
        make_classification, 1000, 1500, n_informative=50, random_state=0
    ),
    "satimage": partial(datasets.prepared, "satimage"),
    "usps": partial(datasets.prepared, "usps"),
}


def _print_ratio(title, plain, changed):
    before, after = best_times((plain, always), (changed, always))
    print_line(title, f"{before:.3g}", f"{after:.3g}", f"{after / before:.2f}")


def uneven_ridge():
    """Factors from 0.5 to 2, and zero for the three columns with the fewest ties."""
    print_header("Data", "Plain (s)", "Uneven (s)", "Ratio")
    for name, load in _RIDGE_SETS.items():
        X, y = load()
        factor = np.random.default_rng(0).uniform(0.5, 2, X.shape[1])
        # Without a penalty, a column that is nearly constant would separate a class.
        n_ties = (np.median(X, axis=0) == X).sum(axis=0)
        factor[np.argsort(n_ties, kind="stable")[:3]] = 0.0
        models = book.NewtonLogit(), book.NewtonLogit(penalty_factor=factor)
        _print_ratio(name, *(fit_of(model, X, y) for model in models))


def empty_columns():
    print_header("Fit", "Used columns (s)", "All columns (s)", "Ratio")
    models = {
        "Logit": book.NewtonLogit(),
        "Lasso": book.NewtonLogit(l1_ratio=1),
        "SVM": book.CrammerSingerSVM(),
    }
    for n_classes in (2, 20):
        X, y = datasets.hashed_text(n_classes)
        used = X[:, np.unique(X.indices)]
        for name, model in models.items():
            fits = (fit_of(model, each, y) for each in (used, X))
            _print_ratio(f"{name}, {n_classes} classes", *fits)
