"""`cv="loo"` against refits without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import sklearn_linear_book as book
from sklearn_linear_book import PathSearchCV
from sklearn_linear_book._glm import leave_one_out

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 5))
SCORES = X[:, :3] + RNG.gumbel(size=(120, 3))
LABELS, AMOUNTS = np.array(["b", "c", "a"])[SCORES.argmax(1)], np.exp(SCORES[:, 0] / 3)
WEIGHTS = RNG.integers(0, 4, len(X))
ERROR = "neg_mean_squared_error"


def scores(model, grid, X, y, scoring=ERROR, **fit):
    search = PathSearchCV(model, grid, scoring=scoring, cv="loo", error_score="raise")
    return -search.fit(X, y, **fit).cv_results_["mean_test_score"]


@pytest.mark.parametrize("weight", [None, WEIGHTS[:40]], ids=["plain", "weighted"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse", "targets", "far_off"])
def test_ridge_equals_brute_force(shape, fit_intercept, weight):
    rng, alphas = np.random.default_rng(1), [0.01, 1e4, 1]
    X = rng.standard_normal((40, 90 if shape in ("wide", "sparse") else 5))
    y = X[:, :2] + rng.standard_normal((40, 2))
    y, fit = y if shape == "targets" else y[:, 0], {"sample_weight": weight}
    expected = []
    for alpha in alphas:
        ridge = Ridge(alpha, fit_intercept=fit_intercept)
        predicted = cross_val_predict(ridge, X, y, cv=LeaveOneOut(), params=fit)
        expected.append(mean_squared_error(y, predicted, **fit))
    X = sparse.csr_array(X) if shape == "sparse" else X
    X = X + 1e7 if shape == "far_off" and fit_intercept else X
    model = book.LeastSquares(fit_intercept=fit_intercept)
    assert_allclose(scores(model, {"alpha": alphas}, X, y, **fit), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (book.NewtonLogit(), LABELS == "a"),
        (book.NewtonLogit(), LABELS),
        (book.NewtonLogit(l1_ratio=1, C=0.3), LABELS == "a"),
        (book.NewtonLogit(l1_ratio=0.5), LABELS),
        (book.NewtonLogit(bounds=(0, None), fit_intercept=False), LABELS == "a"),
        (book.SoftmaxMarginClassifier(), LABELS),
        (book.GeneralizedLinearModel(family="gamma", alpha=1), AMOUNTS),
        (book.LeastSquares(l1_ratio=1, alpha=5), AMOUNTS),
        (book.LogLinearRegression(alpha=1), AMOUNTS),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
@pytest.mark.slow
def test_one_step_finds_most_of_the_optimism(model, y):
    method, loss, scoring = "predict", mean_squared_error, ERROR
    if hasattr(model, "predict_proba"):
        method, loss, scoring = "predict_proba", log_loss, "neg_log_loss"
    elif y is LABELS:
        method, scoring = "decision_function", _margin_scorer
        loss = _margin
    exact = loss(y, cross_val_predict(model, X, y, cv=LeaveOneOut(), method=method))
    optimism = exact - loss(y, getattr(clone(model).fit(X, y), method)(X))
    assert abs(scores(model, {}, X, y, scoring)[0] - exact) < 0.15 * optimism


def _margin(y, decision):
    return -decision[np.arange(len(y)), np.unique(y, return_inverse=True)[1]].mean()


def _margin_scorer(model, X, y):
    return -_margin(y, model.decision_function(X))


@pytest.mark.parametrize("seed", range(4))
def test_nearly_dependent_free_columns_score_as_independent_ones_do(seed):
    """Both designs give the same models, since the columns involved have no penalty."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 8))
    y = (X[:, :3] + 1.5 * rng.gumbel(size=(150, 3))).argmax(axis=1)
    near = np.c_[X[:, 0], X[:, 0] / 3 + X[:, 2] / 7 + 1e-8 * X[:, 1], X[:, 2:]]
    model = book.NewtonLogit(penalty_factor=[0, 0, 0, 0, 1, 2, 3, 4])
    ours, expected = (
        scores(model, {"C": [0.1, 1, np.inf]}, each, y, "neg_log_loss")
        for each in (near, X)
    )
    assert_allclose(ours, expected, rtol=1e-4)


def test_a_scaler_in_front_sees_all_rows():
    pipeline = make_pipeline(StandardScaler(), book.LeastSquares())
    assert_allclose(
        scores(pipeline, {"leastsquares__alpha": [1, 99]}, 5 * X, AMOUNTS),
        scores(book.LeastSquares(), {"alpha": [1, 99]}, scale(X), AMOUNTS),
    )


def test_the_standard_error_of_a_mean_is_that_of_its_rows():
    alphas = np.logspace(0, 4, 41)
    options = {"scoring": ERROR, "cv": "loo", "rule": "one_se"}
    search = PathSearchCV(book.LeastSquares(), {"alpha": alphas}, **options)
    means = -search.fit(X, SCORES[:, 0]).cv_results_["mean_test_score"]
    ridge = Ridge(alphas[means.argmin()])
    errors = SCORES[:, 0] - cross_val_predict(ridge, X, SCORES[:, 0], cv=LeaveOneOut())
    error = np.std(errors**2) / np.sqrt(len(X))
    assert 0.6 * error < -search.best_score_ - means.min() < 1.4 * error


def test_a_wide_ridge_that_interpolates_is_still_exact():
    wide, y = 1e4 * np.random.default_rng(2).standard_normal((30, 60)), AMOUNTS[:30]
    predicted = cross_val_predict(LinearRegression(), wide, y, cv=LeaveOneOut())
    ours = scores(book.LeastSquares(), {"alpha": [0, 1e-4]}, wide, y)
    assert_allclose(ours, mean_squared_error(y, predicted))


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (book.LeastSquares(), LinearRegression()),
        (book.GeneralizedLinearModel(), LinearRegression()),
        (book.LeastSquares(alpha=0.5, l1_ratio=1), Lasso(0.5 / 39, tol=1e-12)),
    ],
    ids=["least_squares", "glm", "lasso"],
)
def test_a_level_that_is_seen_once_is_refitted(model, peer, hold):
    alone = np.c_[X[:40, :2], np.eye(40)[:, :2]]
    y = alone @ [1, -1, 5, -4] + 0.3 * X[:40, 4]
    predicted = cross_val_predict(peer, alone, y, cv=LeaveOneOut())
    ours = scores(model, {}, hold(alone), y)
    assert_allclose(ours, mean_squared_error(y, predicted), rtol=1e-4)


def test_refits_keep_the_weights_and_the_offsets():
    alone, offset = np.c_[X[:40, :2], np.eye(40)[:, 3]], X[:40, 3]
    y, weight = 9 * alone[:, 2] + offset + X[:40, 4], 1.0 * (np.arange(40) % 4)
    fit = {"sample_weight": weight}
    rest = cross_val_predict(
        LinearRegression(), alone, y - offset, cv=LeaveOneOut(), params=fit
    )
    expected = mean_squared_error(y, rest + offset, **fit)
    model = book.GeneralizedLinearModel()
    assert_allclose(scores(model, {}, alone, y, offset=offset, **fit), expected)
    model.set_params(offset_column=0)
    assert_allclose(scores(model, {}, np.c_[offset, alone], y, **fit), expected)


@pytest.mark.parametrize(("l1_ratio", "n_classes"), [(0, 3), (1, 2)])
def test_classes_that_are_all_but_separated_get_the_loss_of_refits(l1_ratio, n_classes):
    X, y = load_wine(return_X_y=True)
    X, y = scale(X[::3]), y[::3] % n_classes
    model = book.NewtonLogit(alpha=0.01, l1_ratio=l1_ratio)
    p = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="predict_proba")
    assert_allclose(scores(model, {}, X, y, "neg_log_loss"), log_loss(y, p), rtol=0.05)


def test_the_only_row_of_a_class_gets_no_probability():
    def of_own_class(model, X, y):
        return model.predict_proba(X)[0, -1]

    y = np.where(np.arange(len(X)) == 0, "z", LABELS)
    assert abs(scores(book.NewtonLogit(), {}, X, y, of_own_class)[0]) < 1e-100


def test_too_many_refits_end_the_search_and_not_one_candidate(monkeypatch):
    monkeypatch.setattr(leave_one_out, "_MAX_REFITS", 2)
    search = PathSearchCV(book.LeastSquares(), {"alpha": [0, 1]}, cv="loo")
    with pytest.raises(ValueError, match="refit without each of 3 rows.* Use cv=5"):
        search.fit(np.c_[X, np.eye(len(X))[:, :3]], AMOUNTS)


def test_a_step_that_works_in_place_leaves_the_callers_X():
    pipeline, data = (
        make_pipeline(StandardScaler(copy=False), book.NewtonLogit()),
        X + 9,
    )
    options = {"cv": "loo", "return_train_score": True, "refit": False}
    search = PathSearchCV(pipeline, {"newtonlogit__C": [1, 1]}, **options).fit(
        data, LABELS
    )
    assert_allclose(data, X + 9)
    expected = pipeline.fit(X + 9, LABELS).score(X + 9, LABELS)
    assert_allclose(search.cv_results_["mean_train_score"], expected)


@pytest.mark.parametrize(
    ("model", "fit", "message"),
    [
        (book.CrammerSingerSVM(), {}, "Use cv=5"),
        (book.NewtonLogit(firth=True, C=np.inf), {}, "Use cv=5"),
        (make_pipeline(SelectKBest(k=2), book.NewtonLogit()), {}, "learns from y"),
        (book.NewtonLogit(class_weight="balanced"), {}, "Use cv=5"),
        (book.NewtonLogit(), {"groups": WEIGHTS}, "would ignore groups"),
    ],
)
def test_refusals(model, fit, message):
    with pytest.raises(ValueError, match=message):
        PathSearchCV(model, {}, cv="loo").fit(X, LABELS == "a", **fit)
