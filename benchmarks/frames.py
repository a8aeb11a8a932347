"""Whole fits from a frame. A peer that needs an encoder pays for it."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, scale

from sklearn_linear_book import (
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    OrdinalLogit,
)

from . import datasets
from .timing import Case, Group, Peer, for_each

# Each has a ridge of strength 1, and is half a deviance of this family.
FAMILIES = {
    "adult": "binomial",
    "flights without tailnum": "binomial",
    "flights": "binomial",
    "mtpl": "poisson",
    "insteval": "gaussian",
    "german": "binomial",
    "ames": "gaussian",
}
HALF_DEVIANCES = {
    "binomial": lambda z, y: np.logaddexp(0, z) - y * z,
    "poisson": lambda z, y: np.exp(z) - y * z + y * np.log(y + (y == 0)) - y,
    "gaussian": lambda z, y: (z - y) ** 2 / 2,
}
OURS = {
    "binomial": NewtonLogit(),
    "poisson": GeneralizedLinearModel(family="poisson", alpha=1),
    "gaussian": LeastSquares(alpha=1),
}


def table(name, kind):
    """The numbers are standardised, for the peers' sake, and come after the factors."""
    X, y = datasets.frame(name.split()[0])
    X = X.drop(columns=name.split()[2:])
    numbers, factors = X.select_dtypes("number"), X.select_dtypes(exclude="number")
    X = factors.fillna("?").astype(kind)
    X[numbers.columns] = scale(numbers.astype(float))
    is_binary = FAMILIES[name] == "binomial"
    return X, 1.0 * (
        np.unique(y, return_inverse=True)[1] if is_binary else y.to_numpy()
    )


def _encoder():
    factors = make_column_selector(dtype_exclude="number")
    return make_column_transformer(
        (OneHotEncoder(), factors), remainder="passthrough", sparse_threshold=1
    )


def _objective(design, y, family, model):
    model = model[-1] if hasattr(model, "steps") else model
    w = np.ravel(model.coef_)
    return HALF_DEVIANCES[family](design @ w + model.intercept_, y).sum() + w @ w / 2


def _glum(X, y, family):
    from glum import GeneralizedLinearRegressor

    def fit(tol):
        return GeneralizedLinearRegressor(
            family=family, alpha=1 / len(y), l1_ratio=0, gradient_tol=tol
        ).fit(X, y)

    return Peer("glum", fit)


def _pipelines(X, y, family, width):
    newton = ["newton-cholesky"] * (width < 1000)  # Else a Hessian is far too slow.
    model, solvers = {
        "binomial": (LogisticRegression(), [*newton, "newton-cg", "lbfgs"]),
        "poisson": (PoissonRegressor(alpha=1 / len(y)), [*newton, "lbfgs"]),
        "gaussian": (Ridge(), ["sparse_cg", "lsqr"]),
    }[family]

    def fit(solver, tol):
        last = clone(model).set_params(solver=solver, tol=tol, max_iter=10_000)
        return make_pipeline(_encoder(), last).fit(X, y)

    name = f"OneHotEncoder and {type(model).__name__}"
    return [Peer(f"{name} {solver}", partial(fit, solver)) for solver in solvers]


def from_frame(kind, name):
    """glum takes no text, and so is a peer only on categories."""
    (X, y), family = table(name, kind), FAMILIES[name]
    design, ours = sparse.csr_array(_encoder().fit_transform(X)), OURS[family]
    peers = _pipelines(X, y, family, design.shape[1])
    peers += [_glum(X, y, family)] if kind == "category" else []
    objective = partial(_objective, design, y, family)
    optimum = objective(clone(ours).fit(design, y))
    return Case(lambda: clone(ours).fit(X, y), peers, objective, optimum)


def ratings(name):
    """Maximum likelihood. The peer gets the ranks of y, and a level left out."""
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    if name == "insteval":
        X, y = datasets.frame(name)
        X = X.drop(columns=["s", "d"]).astype("category")
    else:
        X, y = datasets.table("Ecdat.Tobacco", "c8_age")
    y, ours = np.unique(y, return_inverse=True)[1], OrdinalLogit(C=np.inf)

    def fit(method, tol):
        design = pd.get_dummies(X, drop_first=True, dtype=float)
        option = {"bfgs": "gtol", "lbfgs": "pgtol"}[method]
        options = {option: tol, "maxiter": 10_000, "skip_hessian": True, "disp": False}
        return OrderedModel(y, design, distr="logit").fit(method=method, **options)

    def objective(model):
        if not isinstance(model, OrdinalLogit):
            return -model.llf
        return -model.predict_log_proba(X)[np.arange(len(y)), y].sum()

    methods = "lbfgs", "bfgs"
    peers = [Peer(f"OrderedModel {each}", partial(fit, each)) for each in methods]
    optimum = objective(clone(ours).set_params(tol=1e-12).fit(X, y))
    return Case(lambda: clone(ours).fit(X, y), peers, objective, optimum)


_of_categories = partial(
    for_each, "From categories, {}", partial(from_frame, "category")
)
FEW_LEVELS = "adult", "flights without tailnum", "mtpl"
GROUPS = {
    "frames": Group(_of_categories(*FEW_LEVELS), has_mean=True),
    "text-frames": Group(
        for_each("From text columns, {}", partial(from_frame, "str"), *FEW_LEVELS)
    ),
    "many-levels": Group(_of_categories("flights", "insteval")),
    "ordinal": Group(for_each("Ordinal logit, {}", ratings, "insteval")),
    "aside-ordinal": Group(
        for_each("Ordinal logit, {}", ratings, "tobacco"), is_held_aside=True
    ),
    "aside-frames": Group(
        _of_categories("german", "ames"), has_mean=True, is_held_aside=True
    ),
}
