"""Logistic regression."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import NewtonLogit

from . import datasets
from .peers import external, glum, liblinear, scikit_learn
from .timing import Case, Group, Peer, for_each

SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky")


def objective(X, y, model, C=1.0):
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    z = X @ coef.T + model.intercept_
    if z.shape[1] == 1:
        z = np.column_stack([np.zeros(len(y)), z])
    loss = logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    return C * loss.sum() + (coef**2).sum() / 2


def _case(X, y, peers, **options):
    optimum = objective(X, y, NewtonLogit(tol=1e-12).fit(X, y))
    ours = lambda: NewtonLogit().fit(X, y)  # noqa: E731
    return Case(ours, peers, partial(objective, X, y), optimum, **options)


def tall(columns):
    X, y = datasets.logistic(500_000, 100, 0.9 if columns == "correlated" else 0.0)
    peers = [scikit_learn.logit(X, y, solver) for solver in SOLVERS]
    peers += [glum.glm(X, y, "binomial", 1.0), liblinear.logit(X, y)]
    peers += external.logits(X, y, SOLVERS[::2])
    return _case(X, y, peers, tall_X=X)


def multinomial(name):
    X, y = datasets.prepared(name)
    is_small = X.shape[1] * (y.max() + 1) < 1000  # else a Hessian is far too slow
    solvers = SOLVERS if is_small else SOLVERS[:2]
    peers = external.logits(X, y, solvers)
    peers += [scikit_learn.logit(X, y, solver) for solver in solvers]
    return _case(X, y, peers)


def embeddings():
    X, y = datasets.embeddings()
    exact = X.astype(np.float64)  # in float32 a peer may never come close enough
    peers = external.logits(X, y, []) + external.logits(exact, y, [])
    peers += [scikit_learn.logit(each, y, "newton-cg") for each in (X, exact)]
    peers = [replace(peer, tolerances=peer.tolerances[::2]) for peer in peers]
    return _case(X, y, peers)


def text():
    X, y = datasets.news20()
    peers = [scikit_learn.logit(X, y, solver) for solver in ("newton-cg", "lbfgs")]
    return _case(X, y, peers)


def grid_search():
    X, y = load_breast_cancer(return_X_y=True)

    def search(model):
        pipeline = make_pipeline(StandardScaler(), model)
        grid = {f"{pipeline.steps[-1][0]}__C": np.logspace(-2, 2, 5)}
        return GridSearchCV(pipeline, grid).fit(X, y)

    peer = Peer("LogisticRegression", partial(search, LogisticRegression()), False)
    return Case(partial(search, NewtonLogit()), [peer])


_multinomials = partial(for_each, "Multinomial, {}", multinomial)
GROUPS = {
    "tall-logit": Group(
        for_each("Logit, 500,000 × 100, {}", tall, "correlated", "independent")
    ),
    "multinomial": Group(
        _multinomials("letter", "satimage", "shuttle", "usps"), has_mean=True
    ),
    "small-multinomial": Group(
        _multinomials(
            "digits", "segment", "pendigits", "usps, 2,000 rows", "ReLU features"
        ),
        has_mean=True,
    ),
    "text-logit": Group({"Multinomial, news20": text}),
    "many-class-logit": Group({"Multinomial, embeddings, 100 classes": embeddings}),
    "grid-search": Group({"Grid search, breast cancer": grid_search}),
    "aside-multinomial": Group(
        _multinomials("vehicle", "vowel"), has_mean=True, is_held_aside=True
    ),
}
