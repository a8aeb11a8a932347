"""The Crammer-Singer SVM, linear and with a kernel."""

from functools import partial

import numpy as np
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC, LinearSVC

from sklearn_linear_book import CrammerSingerSVM

from . import datasets
from .peers import liblinear, scikit_learn
from .timing import Case, Group, Peer, fit_of, for_each


def objective(X, y, model):
    scores = X @ model.coef_.T
    margins = 1 - np.eye(scores.shape[1])[y]
    hinge = (margins + scores).max(axis=1) - scores[np.arange(len(y)), y]
    return hinge.sum() + (model.coef_**2).sum() / 2


def _at_equal_accuracy(X, y):
    def fit(**options):
        return CrammerSingerSVM(fit_intercept=False, random_state=0, **options).fit(
            X, y
        )

    optimum = objective(X, y, fit(tol=3e-7))
    peers = [liblinear.crammer_singer(X, y), scikit_learn.crammer_singer(X, y)]
    return Case(fit, peers, partial(objective, X, y), optimum, closeness=1e-5)


def _with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def linear(name):
    X, y = datasets.prepared(name)
    return _at_equal_accuracy(_with_ones(X), y)


def unscaled():
    X, y, _, _ = datasets.split("vehicle")
    return _at_equal_accuracy(_with_ones(X), np.unique(y, return_inverse=True)[1])


def text():
    return _at_equal_accuracy(*datasets.news20())


def _at_defaults(X, y):
    rival = LinearSVC(multi_class="crammer_singer", random_state=0)
    peer = Peer("LinearSVC", fit_of(rival, X, y), tunable=False)
    return Case(fit_of(CrammerSingerSVM(random_state=0), X, y), [peer])


def embeddings():
    return _at_defaults(*datasets.embeddings(10_000, 768, 10))


def sparse_columns():
    return _at_defaults(*datasets.simulate(5000, 5000, classes=5, C=1.0, density=0.01))


def many_classes():
    """It has no peer, since nothing limits the time that `LinearSVC` takes."""
    X, y = datasets.embeddings(10_000, 64, 1000)
    return Case(fit_of(CrammerSingerSVM(random_state=0), X, y), peers=[])


def _against_svc(X, y, **options):
    ours = CrammerSingerSVM(kernel="rbf", random_state=0, **options)
    peer = Peer("SVC", fit_of(SVC(**options), X, y), tunable=False)
    return Case(fit_of(ours, X, y), [peer])


def rbf(name):
    return _against_svc(*datasets.standardised(name))


def tuned_rbf(name):
    X, y, _, _ = datasets.split(name)
    C = {"satimage": 4, "letter": 8}[name]
    return _against_svc(minmax_scale(X, (-1, 1)), y, C=C, gamma=4, tol=1e-3)


_linears = partial(for_each, "Crammer-Singer, {}", linear)
_rbfs = partial(for_each, "RBF Crammer-Singer at its defaults, {}", rbf)
GROUPS = {
    "linear-svm": Group(
        _linears("vehicle", "segment", "satimage", "letter", "shuttle"), has_mean=True
    ),
    "wide-svm": Group(_linears("usps", "ReLU features")),
    "unscaled-svm": Group({"Crammer-Singer, vehicle unscaled": unscaled}),
    "text-svm": Group({"Crammer-Singer, news20": text}),
    "default-svm": Group(
        {
            "Crammer-Singer at its defaults, embeddings, 10,000 × 768": embeddings,
            "Crammer-Singer at its defaults, sparse, 5,000 × 5,000": sparse_columns,
        }
    ),
    "many-class-svm": Group(
        {"Crammer-Singer, 10,000 × 64, 1,000 classes": many_classes}
    ),
    "rbf-svm": Group(
        _rbfs("satimage", "pendigits", "segment", "usps", "letter"), has_mean=True
    ),
    "tuned-rbf-svm": Group(
        for_each("RBF Crammer-Singer at tol=1e-3, {}", tuned_rbf, "satimage", "letter")
    ),
    "aside-linear-svm": Group(
        _linears("vowel", "glass"), has_mean=True, is_held_aside=True
    ),
    "aside-rbf-svm": Group(
        _rbfs("shuttle", "vehicle", "vowel", "mammography"),
        has_mean=True,
        is_held_aside=True,
    ),
}
