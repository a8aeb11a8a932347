"""Whole searches, with their refits. Both sides keep their default tolerances."""

import warnings
from functools import partial

import numpy as np
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    PredefinedSplit,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler, scale

from sklearn_linear_book import (
    CrammerSingerSVM,
    ECOCClassifier,
    FisherLDA,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    PathSearchCV,
    RescaledClassifier,
    regularization_path,
)

from . import datasets
from .peers.external import lasso_paths
from .tables import print_header, print_line
from .timing import Case, Group, Peer, fit_of, for_each

CS = np.logspace(-4, 4, 10)
GLMNET_TOLERANCE = 1e-7  # its default
SVM_CS = np.logspace(-3, 1, 10)
# Missing satimage's rarest class costs more and more.
COSTS = [(1 - np.eye(6)) * np.c_[[1, 1, 1, k, 1, 1]] for k in range(1, 11)]
PIPELINES = [
    (NewtonLogit(), "C", CS),
    (FisherLDA(), "shrinkage", np.linspace(0, 0.9, 10)),
    (CrammerSingerSVM(), "C", SVM_CS),
    (ECOCClassifier(random_state=0), "C", SVM_CS),
    (RescaledClassifier(), "cost_matrix", COSTS),
]


def _choice_of_C(X, y):
    is_small = X.shape[1] * (y.max() + 1) < 1000  # else a Hessian is too slow
    peers = []
    for solver in ["lbfgs", "newton-cg"] + ["newton-cholesky"] * int(is_small):
        peer = LogisticRegressionCV(
            Cs=CS,
            l1_ratios=(0,),
            solver=solver,
            scoring="neg_log_loss",
            use_legacy_attributes=False,
        )
        peers.append(Peer(f"LogisticRegressionCV {solver}", fit_of(peer, X, y), False))
    ours = PathSearchCV(NewtonLogit(), {"C": CS}, scoring="neg_log_loss")
    exact = GridSearchCV(NewtonLogit(tol=1e-13), {"C": CS}, scoring="neg_log_loss")
    converged = exact.fit(X, y).cv_results_["mean_test_score"]
    return Case(fit_of(ours, X, y), peers, remark=partial(_error_of_scores, converged))


def _error_of_scores(converged, search):
    """The largest relative error of a mean score, against fits that converged."""
    if isinstance(search, PathSearchCV):
        scores = search.cv_results_["mean_test_score"]
    else:
        scores = search.scores_.mean(axis=0).ravel()
    return f"scores off by {np.abs(scores / converged - 1).max():.0e}"


def tall():
    return _choice_of_C(*datasets.logistic(200_000, 100, 0.9))


def real(name):
    return _choice_of_C(*datasets.prepared(name))


def in_pipeline(model, name, values):
    X, y, _, _ = datasets.split("satimage")
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    ours, peer = (
        fit_of(search(pipeline, {f"model__{name}": values}), X, y)
        for search in (PathSearchCV, GridSearchCV)
    )
    return Case(ours, [Peer("GridSearchCV", peer, False)])


def choice_of_lasso():
    X, y = datasets.logistic(200_000, 100, 0.9)
    lasso, folds = NewtonLogit(l1_ratio=1), np.arange(len(y)) * 5 // len(y)
    alphas = regularization_path(lasso, X, y).alphas
    ours = PathSearchCV(
        lasso, {"C": 1 / alphas}, scoring="neg_log_loss", cv=PredefinedSplit(folds)
    )
    peers = [
        Peer("cv.glmnet", partial(peer.fit, GLMNET_TOLERANCE), False)
        for peer in lasso_paths(["glmnet"], X, y, "binomial", alphas, folds=folds + 1)
    ]
    return Case(fit_of(ours, X, y), peers)


def ridge_by_loo():
    X, scores, rng = datasets.gaussian_columns(500_000, 100, 0.9)
    y, error = scores + rng.standard_normal(len(X)), "neg_mean_squared_error"
    ours = PathSearchCV(LeastSquares(), {"alpha": CS}, scoring=error, cv="loo")
    peer = Peer("RidgeCV", fit_of(RidgeCV(CS), X, y), False)
    return Case(fit_of(ours, X, y), [peer])


_choices = partial(for_each, "Choosing C, {}", real)
GROUPS = {
    "tall-search": Group(
        {
            "Choosing C, 200,000 × 100": tall,
            "Choosing a lasso among 50, 200,000 × 100": choice_of_lasso,
            'Ridge by cv="loo", 500,000 × 100': ridge_by_loo,
        }
    ),
    "real-search": Group(
        _choices("breast cancer", "adult", "satimage", "letter", "digits", "usps"),
        has_mean=True,
    ),
    "rare-search": Group(_choices("shuttle")),
    "aside-search": Group(
        _choices("flchain", "glass", "pd_speech", "vowel"),
        has_mean=True,
        is_held_aside=True,
    ),
    "pipeline-search": Group(
        {
            f"Scaler and {type(model).__name__}, {name}, satimage": partial(
                in_pipeline, model, name, values
            )
            for model, name, values in PIPELINES
        }
    ),
}


def leave_one_out():
    """How far `cv="loo"` is from the loss of refits without each row."""
    cancer, iris, wine, diabetes = (
        (scale(X), y)
        for X, y in (
            load(return_X_y=True)
            for load in (load_breast_cancer, load_iris, load_wine, load_diabetes)
        )
    )
    alphas = [100, 10, 1, 0.1, 0.01]
    print_header("Model and data", *(f"`alpha={alpha}`" for alpha in alphas))
    for name, model, (X, y) in [
        ("Logit, breast cancer", NewtonLogit(), cancer),
        ("Lasso logit, breast cancer", NewtonLogit(l1_ratio=1), cancer),
        ("Multinomial, iris", NewtonLogit(), iris),
        ("Multinomial, wine", NewtonLogit(), wine),
        ("Gamma GLM, diabetes", GeneralizedLinearModel(family="gamma"), diabetes),
        ("Lasso least squares, diabetes", LeastSquares(l1_ratio=1), diabetes),
    ]:
        errors = [_error_of_one_step(model.set_params(alpha=a), X, y) for a in alphas]
        print_line(name, *errors)


def _error_of_one_step(model, X, y):
    loss, method = mean_squared_error, "predict"
    if is_classifier(model):
        loss, method = log_loss, "predict_proba"
    exact = loss(y, cross_val_predict(model, X, y, cv=LeaveOneOut(), method=method))
    search = PathSearchCV(model, {}, scoring=f"neg_{loss.__name__}", cv="loo")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        error = -search.fit(X, y).best_score_ / exact - 1
    return f"{error:+.1%}" + " (warns)" * bool(caught)
