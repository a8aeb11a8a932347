"""The group lasso, against cvxpy and against its own conditions of optimality."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from sklearn_linear_book import (
    ECOCClassifier,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    PathSearchCV,
    SoftmaxMarginClassifier,
    regularization_path,
)
from sklearn_linear_book._model.group_lasso import GroupLasso
from sklearn_linear_book.inference import summary

GROUPS = np.array([0, 1, 0, 2, 2, 2, 3, 4, 4])
KINDS = ["squares", "poisson", "logit", "softmax", "margin", "margins"]


def problem(kind, seed=0, n_rows=90):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 9)) + 0.5 * rng.standard_normal((n_rows, 1))
    z = X[:, :3] @ rng.standard_normal((3, 3))
    X *= rng.uniform(0.5, 2, 9)
    if kind == "squares":
        return LeastSquares(), X, z[:, 0] + rng.standard_normal(n_rows)
    if kind == "poisson":
        y = rng.poisson(np.exp(z[:, 0] / 2))
        return GeneralizedLinearModel(family="poisson"), X, y
    z = z[:, : 2 if kind in ("logit", "margin") else 3]
    model = SoftmaxMarginClassifier if kind.startswith("margin") else NewtonLogit
    return model(), X, (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def by_cvxpy(kind, X, y, s, model, groups, factor, scale):
    """The stated objective, as a function of a model; and the optimal weights."""
    width = {"softmax": 3, "margin": 2, "margins": 3}.get(kind, 1)
    W, b = cp.Variable((X.shape[1], width)), cp.Variable((1, width))
    z = X @ W + np.ones((len(X), 1)) @ b * model.fit_intercept
    if width > 1:
        own = np.eye(width)[y]
        margin = (1 - own) * kind.startswith("margin")
        loss = cp.log_sum_exp(z + margin, axis=1) - cp.sum(cp.multiply(own, z), axis=1)
    elif kind == "squares":
        loss = cp.square(z[:, 0] - y) / 2
    else:
        cumulant = cp.exp if kind == "poisson" else cp.logistic
        loss = cumulant(z[:, 0]) - cp.multiply(y, z[:, 0])
    penalty, held = 0, []
    for g in np.unique(groups):
        own = np.flatnonzero(groups == g)
        V, v = np.diag(scale[own]) @ W[own], factor[own[0]]
        if np.isinf(v):
            held.append(V == 0)
            continue
        penalty += v * model.l1_ratio * np.sqrt(len(own)) * cp.norm(V, "fro")
        penalty += v * (1 - model.l1_ratio) / 2 * cp.sum_squares(V)
    objective = s @ loss + model.alpha * penalty
    least = cp.Problem(cp.Minimize(objective), held).solve(solver="CLARABEL")
    best = W.value.copy()
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    if kind == "margin":
        coef, intercept = (np.concatenate([-x, x]) / 2 for x in (coef, intercept))
    W.value, b.value = coef.T, intercept[None]
    assert objective.value <= least + 1e-7 * abs(least)
    assert_allclose(coef.T, best, atol=2e-3)
    assert_array_equal(coef.T == 0, np.abs(best) < 1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("variant", ["plain", "net", "factors", "scaled", "origin"])
def test_it_reaches_cvxpys_optimum_with_exact_zeros(kind, variant):
    model, X, y = problem(kind)
    s = np.random.default_rng(1).integers(0, 3, len(y)).astype(float)
    factor, scale = np.ones(9), np.ones(9)
    model.set_params(alpha=11.0, l1_ratio=1.0, feature_groups=GROUPS)
    if variant in ("net", "scaled"):
        model.set_params(l1_ratio=0.8)
    if variant == "factors":
        factor = np.array([0.5, np.inf, 2, 0, 1])[GROUPS]
        model.set_params(penalty_factor=factor)
    if variant == "scaled":
        scale = np.sqrt(np.diag(np.cov(X.T, aweights=s, ddof=0)))
    model.set_params(standardize=variant == "scaled", fit_intercept=variant != "origin")
    assert model.fit(X, y, s).converged_
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    by_cvxpy(kind, X, y, s, model, GROUPS, factor, scale)


def frame(n_rows=400, seed=0):
    """Raw units, and factors, whose levels add up to the intercept."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, n_rows),
            "region": rng.choice(list("abcde"), n_rows),
            "share": rng.random(n_rows) / 100,
            "noise": rng.choice(list("xyz"), n_rows),
            "age": rng.integers(18, 80, n_rows),
        }
    )
    z = X.income / 3e4 + 2 * X.region.isin(["a", "b"]) - X.age / 25
    return X, z.to_numpy(), rng


def design(X):
    return pd.concat([pd.get_dummies(X[[name]]) for name in X], axis=1).astype(float)


COLUMNS = np.repeat(np.arange(5), [1, 5, 1, 3, 1])


def assert_optimal(gradient, W, groups, alpha, tol):
    for g in np.unique(groups):
        own, limit = groups == g, alpha * np.sqrt(np.sum(groups == g))
        if length := np.linalg.norm(W[own]):
            assert_allclose(gradient[own] / limit, -W[own] / length, atol=tol)
        else:
            assert np.linalg.norm(gradient[own]) <= limit * (1 + tol)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_path_on_a_raw_frame_is_optimal_and_starts_where_the_weights_vanish(
    n_classes,
):
    X, z, rng = frame()
    y = np.digitize(z + rng.logistic(size=len(z)), [0, 1.5][: n_classes - 1])
    model = NewtonLogit(l1_ratio=1, feature_groups="columns", tol=1e-13)
    path, D = regularization_path(model, X, y, alphas=12), design(X).to_numpy()
    assert not path.coefs[0].any()
    assert model.set_params(alpha=0.99 * path.alphas[0]).fit(X, y).coef_.any()
    assert path.coefs[-1][:, 1:6].all()
    for alpha, coef, b in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        z = D @ coef.T + b
        error = softmax(z, 1) - np.eye(3)[y] if n_classes > 2 else expit(z) - y[:, None]
        assert_optimal(D.T @ error, coef.T, COLUMNS, alpha, 1e-3)


def test_the_three_forms_agree_and_an_offset_is_in_no_group():
    X, z, rng = frame()
    exposure = rng.uniform(-1, 0, len(X))
    y = rng.poisson(np.exp(np.tanh(z) + exposure))
    model = GeneralizedLinearModel(family="poisson", alpha=9, l1_ratio=1)
    labels = np.repeat(["money", "region", "money", "noise", "age"], [1, 5, 1, 3, 1])
    model.set_params(feature_groups=labels).fit(design(X), y, offset=exposure)
    expected = np.append(model.coef_, 1.0)
    X = X.assign(exposure=exposure)
    model.set_params(offset_column="exposure")
    for groups in [
        {"money": ["income", "share", "exposure"], "one": "age"},
        ["m", "r", "m", None, np.nan, "r"],
        pd.Series({"share": 7, "income": 7}),
    ]:
        model.set_params(feature_groups=groups).fit(X, y)
        assert_allclose(model.coef_, expected, rtol=1e-5)
    assert "region" in str(summary(pickle.loads(pickle.dumps(model)), X, y))


def test_groups_of_one_column_are_the_lasso():
    model, X, y = problem("logit")
    lasso = model.set_params(C=0.2, l1_ratio=0.9, tol=1e-12)
    grouped = clone(lasso).set_params(feature_groups="columns")
    assert_allclose(grouped.fit(X, y).coef_, lasso.fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_wide_x_with_equal_and_empty_columns(as_matrix):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 630)) * (rng.random((40, 630)) < 0.5)
    X[:, 7:14], X[:, 300:], groups = X[:, :7], 0.0, np.arange(630) // 7
    y = X[:, :21].sum(axis=1) + rng.standard_normal(40)
    model = GeneralizedLinearModel(l1_ratio=1, feature_groups=groups)
    path = regularization_path(model, as_matrix(X), y, alphas=5)
    for alpha, w, b in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        assert_optimal(X.T @ (X @ w + b - y), w, groups, alpha, 1e-5)


def test_a_softmax_converges_on_huge_columns_under_a_weak_penalty():
    model, X, y = problem("softmax", n_rows=400)
    model.set_params(alpha=1e-6, l1_ratio=1, feature_groups=GROUPS)
    model.fit(X * np.geomspace(1e-3, 1e8, 9), y)
    plain = NewtonLogit(C=np.inf).fit(X, y)
    assert model.objective_ * 1e-6 == pytest.approx(plain.objective_, rel=1e-4)


@pytest.mark.slow
def test_on_dask():
    da = pytest.importorskip("dask.array")
    model, X, y = problem("softmax")
    model.set_params(alpha=11, l1_ratio=1, feature_groups=GROUPS)
    model.fit(da.from_array(X, chunks=50), da.from_array(y, chunks=50))
    by_cvxpy("softmax", X, y, np.ones(90), model, GROUPS, np.ones(9), np.ones(9))


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
def test_a_loose_tol_is_still_a_bound(tol):
    X, z, rng = frame(3000)
    y = z + rng.logistic(size=len(z)) > 0
    X = X.assign(more=rng.choice(80, len(X)).astype(str))
    model = NewtonLogit(l1_ratio=1, feature_groups="columns", standardize=True)
    best = regularization_path(model.set_params(tol=1e-13), X, y, alphas=10)
    loose = regularization_path(model.set_params(tol=tol), X, y, alphas=best.alphas)
    assert (loose.objectives * (1 - tol) <= best.objectives).all()


def test_too_few_steps_are_not_called_converged():
    model, X, y = problem("logit")
    model.set_params(l1_ratio=1, feature_groups=GROUPS, max_iter=2)
    with pytest.warns(ConvergenceWarning):
        assert not model.fit(X, y).converged_


def test_an_infinite_factor_holds_a_group_without_a_penalty_too():
    model, X, y = problem("squares")
    factor = np.where(GROUPS == 2, np.inf, 1)
    model.set_params(l1_ratio=1, feature_groups=GROUPS, penalty_factor=factor)
    expected = LeastSquares().fit(X * (GROUPS != 2), y).coef_
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-10)
    assert not regularization_path(model, X, y).coefs[:, GROUPS == 2].any()


def test_batches_give_the_fit():
    model, X, y = problem("squares")
    model.set_params(alpha=20, l1_ratio=1, feature_groups=GROUPS, standardize=True)
    whole = clone(model).fit(X, y)
    for rows in np.split(np.arange(90), [1, 30]):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.coef_, whole.coef_, rtol=1e-7)


def test_a_search_equals_grid_search():
    X, z, rng = frame(200)
    y = z + rng.logistic(size=len(z)) > 0
    model = NewtonLogit(l1_ratio=1, feature_groups="columns", standardize=True)
    ours, theirs = (
        search(model, {"C": [0.03, 0.3, 3]}, cv=3, scoring="neg_log_loss").fit(X, y)
        for search in (PathSearchCV, GridSearchCV)
    )
    scores = (search.cv_results_["mean_test_score"] for search in (ours, theirs))
    assert_allclose(*scores, rtol=1e-5)
    with pytest.raises(ValueError, match="cv=5"):
        PathSearchCV(model, {"C": [1]}, cv="loo", error_score="raise").fit(X, y)


def test_a_codes_learners_keep_the_groups_and_scales_of_a_frame():
    X, z, rng = frame()
    y = np.digitize(z + rng.logistic(size=len(z)), [0, 1.5])
    logit = NewtonLogit(C=0.1, l1_ratio=1, feature_groups="columns", standardize=True)
    code = 2 * np.eye(3, dtype=int) - 1
    ecoc = ECOCClassifier(logit, code=code, decoding="hamming").fit(X, y)
    for k, learner in enumerate(ecoc.estimators_):
        assert_allclose(learner.coef_, logit.fit(X, y == k).coef_, rtol=1e-4)


def test_the_prox_agrees_with_cvxpy():
    rng = np.random.default_rng(0)
    W, scale = rng.standard_normal((9, 2)), rng.lognormal(size=9)
    strength, V = np.array([1, 0, 0.5, 50, np.inf]), cp.Variable((9, 2))
    norms = (cp.norm(np.diag(scale * (g == GROUPS)) @ V, "fro") for g in range(4))
    penalty = sum(v * norm for v, norm in zip(strength, norms, strict=False))
    objective = cp.sum_squares(V - W) / 2 + 0.7 * penalty
    cp.Problem(cp.Minimize(objective), [V[7:] == 0]).solve(solver="CLARABEL")
    assert_allclose(
        GroupLasso(GROUPS, strength, scale).prox(W, 0.7), V.value, atol=1e-4
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"feature_groups": [0, 1]}, "one label.*5 in all"),
        ({"feature_groups": [[0], [1], [2], [3], [4]]}, "pass a dict"),
        ({"feature_groups": {"a": ["agee"]}}, "agee.*spelling"),
        ({"feature_groups": {"a": ["age"], "b": ["age"]}}, "'age' in two groups"),
        ({"feature_groups": "columns", "bounds": (0, None)}, "bounds cannot"),
        (
            {"feature_groups": {"a": ["age", "share"]}, "penalty_factor": {"age": 2}},
            "differs among.*share.*age",
        ),
    ],
)
def test_refusals(parameters, message):
    X, z, _ = frame(50)
    with pytest.raises(ValueError, match=message):
        LeastSquares(alpha=1, l1_ratio=1, **parameters).fit(X, z)
