"""Every strategy for imbalance, beside scikit-learn's and imbalanced-learn's routes.

Scores are out of five folds. Bold routes are strategies of `RescaledClassifier`, which
is given the costs. Missing the largest class costs 1, and missing another `MISS_COSTS`.
"Minority share" is the mean probability of all but the largest class.
"""

from itertools import chain

import numpy as np
from imblearn.combine import SMOTETomek
from imblearn.ensemble import EasyEnsembleClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_linear_book import RescaledClassifier
from sklearn_linear_book.rescaled import STRATEGIES

from . import datasets
from .tables import print_header, print_line
from .timing import fit_of, timed

# The cost of missing any class but the largest; a miss of that one costs 1.
MISS_COSTS = {"mammography": 20, "german": 5, "shuttle": 20}


def load(name):
    X, y = datasets.frame(name)
    numbers = make_column_selector(dtype_include="number")
    encode = make_column_transformer(
        (StandardScaler(), numbers), remainder=OneHotEncoder(), sparse_threshold=0
    )
    _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    miss = np.where(counts == counts.max(), 1, MISS_COSTS[name])
    return encode.fit_transform(X), y, miss[:, None] * (1 - np.eye(len(counts)))


def routes(costs):
    for strategy in STRATEGIES:
        model = RescaledClassifier(strategy=strategy, cost_matrix=costs, random_state=0)
        yield f"**{strategy}**", model
    logit = LogisticRegression(solver="newton-cholesky")
    yield "LogisticRegression", logit
    yield 'class_weight="balanced"', clone(logit).set_params(class_weight="balanced")
    if len(costs) == 2:
        gain = make_scorer(lambda true, predicted: -costs[true, predicted].mean())
        yield (
            "TunedThresholdClassifierCV",
            TunedThresholdClassifierCV(logit, scoring=gain),
        )
    for sampler in (RandomUnderSampler, RandomOverSampler, SMOTE, SMOTETomek):
        yield sampler.__name__, make_pipeline(sampler(random_state=0), logit)
    yield "EasyEnsembleClassifier", EasyEnsembleClassifier(10, logit, random_state=0)


def forest_routes(costs):
    forest = RandomForestClassifier()
    for strategy in ("threshold", "oversample"):
        options = {"strategy": strategy, "cost_matrix": costs}
        name = f"**{strategy}**, forest"
        yield name, RescaledClassifier(forest, random_state=0, **options)


def out_of_fold(model, X, y, n_classes):
    predicted, p, seconds = np.empty_like(y), np.empty((len(y), n_classes)), []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        elapsed, fitted = timed(fit_of(model, X[train], y[train]))
        predicted[test], p[test] = (
            fitted.predict(X[test]),
            fitted.predict_proba(X[test]),
        )
        seconds.append(elapsed)
    return predicted, p, np.median(seconds)


def main():
    columns = ("Balanced accuracy", "Cost", "Log loss", "Minority share", "Fit (s)")
    print_header("Data", "Route", *columns)
    for name in MISS_COSTS:
        X, y, costs = load(name)
        largest = np.bincount(y).argmax()
        print_line(name, "(the truth)", "", "", "", f"{np.mean(y != largest):.3f}", "")
        for route, model in chain(
            routes(costs), forest_routes(costs) if name == "mammography" else ()
        ):
            predicted, p, seconds = out_of_fold(model, X, y, len(costs))
            scores = (
                balanced_accuracy_score(y, predicted),
                costs[y, predicted].mean(),
                log_loss(y, p),
                1 - p[:, largest].mean(),
                seconds,
            )
            print_line(name, route, *(f"{score:.3f}" for score in scores))
