"""Lasso paths, with every tenth strength within 1e-5 of optimal, or within 1e-8."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logsumexp

from sklearn_linear_book import LeastSquares, NewtonLogit, regularization_path

from . import datasets
from .peers.external import lasso_paths
from .timing import Case, Group, for_each

CLOSENESS = 1e-5
GRAM, COLUMNS = "scikit-learn newton-cd-gram", "scikit-learn newton-cd"
WIDE_PEERS = ["adelie", "glmnet", "skglm"]


def _l1(coef):
    return np.abs(coef).sum()


def objectives(X, y, alphas, path, penalty=_l1):
    """At every tenth strength, counted from the last."""
    if len(path.coefs) < len(alphas):  # the peer gave up on the way
        return np.inf
    values = []
    for k in range(len(alphas) - 1, -1, -10):
        coef = np.atleast_2d(path.coefs[k])
        z = X @ coef.T + path.intercepts[k]
        if y.dtype.kind == "f":
            loss = (y - z[:, 0]) ** 2 / 2
        else:
            z = z if z.shape[1] > 1 else np.column_stack([np.zeros(len(y)), z])
            loss = logsumexp(z, axis=1) - z[np.arange(len(y)), y]
        values.append(loss.sum() + alphas[k] * penalty(coef))
    return np.array(values)


def _case(X, y, peers, alphas=50, closeness=CLOSENESS):
    family = "multinomial" if y.max() > 1 else "binomial"
    tight, ours = (NewtonLogit(l1_ratio=1, tol=tol) for tol in (1e-10, closeness))
    if y.dtype.kind == "f":
        family, tight = "gaussian", LeastSquares(l1_ratio=1)
        ours = tight
    best = regularization_path(tight, X, y, alphas=alphas)
    least = objectives(X, y, best.alphas, best)
    return Case(
        partial(regularization_path, ours, X, y, alphas=alphas),
        lasso_paths(peers, X, y, family, best.alphas),
        lambda path: (objectives(X, y, best.alphas, path) / least).max(),
        optimum=1.0,
        closeness=closeness,
    )


def tall():
    return _case(*datasets.logistic(200_000, 100, 0.9), [GRAM, "glmnet", "adelie"])


def least_squares():
    X, scores, rng = datasets.gaussian_columns(200_000, 100, 0.9)
    return _case(X, scores + rng.standard_normal(len(X)), ["scikit-learn", "glmnet"])


def real(name, **options):
    return _case(*datasets.prepared(name), ["adelie", GRAM, "glmnet"], **options)


def adult_groups():
    """We start from the frame. adelie is given the encoded columns for free."""
    X, y = (part[: datasets.TRAINING_ROWS["adult"]] for part in datasets.frame("adult"))
    y, numbers = np.unique(y, return_inverse=True)[1], X.select_dtypes("number")
    X = X.assign(**((numbers - numbers.mean()) / numbers.std()))
    parts = [
        X[[name]] if name in numbers else pd.get_dummies(X[name], dummy_na=has_gaps)
        for name, has_gaps in X.isna().any().items()
    ]
    design = sparse.csr_array(np.hstack(parts).astype(float))
    sizes = np.array([part.shape[1] for part in parts])
    starts = sizes.cumsum() - sizes

    def penalty(coef):
        return np.sqrt(sizes * np.add.reduceat(coef[0] ** 2, starts)).sum()

    tight, ours = (
        NewtonLogit(l1_ratio=1, feature_groups="columns", tol=tol)
        for tol in (1e-9, CLOSENESS)
    )
    best = regularization_path(tight, X, y)
    values = partial(objectives, design, y, best.alphas, penalty=penalty)
    least = values(best)
    return Case(
        partial(regularization_path, ours, X, y),
        lasso_paths(["adelie"], design, y, "binomial", best.alphas, groups=starts),
        lambda path: (values(path) / least).max(),
        optimum=1.0,
        closeness=CLOSENESS,
    )


def satimage():
    """adelie is left out, since its multinomial is a group lasso."""
    return _case(*datasets.standardised("satimage"), [GRAM, "glmnet"])


def wide(**options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 20_000))
    scores = X[:, :30] @ rng.standard_normal(30)
    y = 1 * (rng.random(len(X)) < expit(2 * scores / scores.std()))
    return _case(X, y, WIDE_PEERS, **options)


def text(**options):
    X, y = datasets.news20()
    return _case(X, 1 * (y < 10), WIDE_PEERS, **options)


def multinomial(name):
    return _case(*datasets.prepared(name), ["glmnet"])


def multinomial_text():
    return _case(*datasets.news20(), ["glmnet", COLUMNS], alphas=[0.1])


GROUPS = {
    "tall-lasso": Group(
        {
            "Lasso logit path, 200,000 × 100": tall,
            "Lasso least-squares path, 200,000 × 100": least_squares,
        }
    ),
    "real-lasso": Group(
        {
            "Lasso logit path, adult": partial(real, "adult"),
            "Lasso multinomial path, satimage": satimage,
        }
    ),
    "group-lasso": Group({"Group lasso logit path, adult": adult_groups}),
    "wide-lasso": Group(
        {"Lasso logit path, 1,000 × 20,000": wide, "Lasso logit path, news20": text}
    ),
    "default-lasso": Group(
        {
            f"Lasso logit path to 1e-8, {name}": partial(case, closeness=1e-8)
            for name, case in [
                ("1,000 × 20,000", wide),
                ("news20", text),
                ("adult", partial(real, "adult")),
            ]
        }
    ),
    "small-lasso": Group(
        for_each("Lasso logit path, {}", real, "german", "mammography", "pd_speech")
    ),
    "aside-lasso": Group(
        for_each(
            "Lasso logit path, {}", real, "saheart", "flchain", "pendigits, odd or even"
        ),
        has_mean=True,
        is_held_aside=True,
    ),
    "classes-lasso": Group(
        for_each(
            "Lasso multinomial path, {}", multinomial, "digits", "usps, 2,000 rows"
        )
    ),
    "multinomial-lasso": Group({"Lasso multinomial, news20": multinomial_text}),
}
