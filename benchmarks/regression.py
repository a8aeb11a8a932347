"""Generalised linear models, least squares and the discriminant."""

from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_tweedie_deviance

from sklearn_linear_book import FisherLDA, GeneralizedLinearModel, LeastSquares

from . import datasets
from .peers import glum, scikit_learn
from .timing import Case, Group, Peer, fit_of, for_each

SHAPE = (500_000, 100)


def deviance(X, y, power, model):
    mean = np.exp(X @ model.coef_ + model.intercept_)
    return mean_tweedie_deviance(y, mean, power=power)


def glm(family):
    X, scores, rng = datasets.gaussian_columns(*SHAPE, 0.9, score_deviation=1.0)
    mean = np.exp(scores)
    targets = {"poisson": (1, rng.poisson(mean)), "gamma": (2, rng.gamma(2, mean / 2))}
    power, y = targets[family]
    ours = fit_of(GeneralizedLinearModel(family=family), X, y)
    peers = [scikit_learn.glm(X, y, family, s) for s in ("newton-cholesky", "lbfgs")]
    peers.append(glum.glm(X, y, family, 0.0))
    objective = partial(deviance, X, y, power)
    best = min(objective(ours()), objective(peers[0].fit(1e-12)))
    return Case(ours, peers, objective, best, tall_X=X)


def _direct(estimator, X, y):
    return Peer(repr(estimator), fit_of(estimator, X, y), tunable=False)


def least_squares(alpha):
    X, scores, rng = datasets.gaussian_columns(*SHAPE, 0.9)
    y = scores + rng.standard_normal(len(X))
    peers = [Ridge(alpha), *[LinearRegression()] * (not alpha)]
    ours = fit_of(LeastSquares(alpha=alpha), X, y)
    return Case(ours, [_direct(peer, X, y) for peer in peers], tall_X=X)


def lda():
    X, _, rng = datasets.gaussian_columns(*SHAPE, 0.9)
    y = rng.integers(10, size=len(X))
    X += 0.3 * rng.standard_normal((10, X.shape[1]))[y]
    solvers = ("lsqr", "eigen")  # the default, svd, is several times slower
    peers = [_direct(LinearDiscriminantAnalysis(solver=s), X, y) for s in solvers]
    return Case(fit_of(FisherLDA(), X, y), peers, tall_X=X)


GROUPS = {
    "tall-glm": Group(for_each("GLM, {}, 500,000 × 100", glm, "poisson", "gamma")),
    "least-squares": Group(
        for_each("Least squares, alpha={:g}, 500,000 × 100", least_squares, 0.0, 1.0)
    ),
    "lda": Group({"LDA, 500,000 × 100, 10 classes": lda}),
}
