"""`standardize` equals a scaler in front, with `coef_` in the units of X."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import (
    CrammerSingerSVM,
    ECOCClassifier,
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
    NewtonLogit,
    PathSearchCV,
    SoftmaxMarginClassifier,
    regularization_path,
)
from sklearn_linear_book.inference import summary

MODELS = [
    LeastSquares(alpha=30),
    LeastSquares(alpha=30, l1_ratio=0.5, penalty_factor=[1, 2, 0, 1, 1]),
    LogLinearRegression(alpha=3, l1_ratio=1),
    GeneralizedLinearModel(family="gamma", alpha=10, l1_ratio=0.3),
    NewtonLogit(C=0.1, tol=1e-13),
    NewtonLogit(C=0.1, l1_ratio=0.5, tol=1e-13, fit_intercept=False),
    SoftmaxMarginClassifier(alpha=10, tol=1e-13),
    CrammerSingerSVM(C=0.1, tol=1e-10),
]


def data(model, n_rows=120):
    """The last column is constant."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 5)) * (rng.random((n_rows, 5)) < 0.7)
    z = X[:, :4] @ [1, -1, 0.5, 0.2] + rng.standard_normal(n_rows)
    X = X * [1e4, 1e-3, 1, 5, 0] + [0, 0, 0, 30, 0.1]
    y = np.digitize(z, [-0.5, 0.7]) if is_classifier(model) else np.exp(z / 2)
    return X, y, rng.integers(0, 4, n_rows).astype(float)


def standardized(model):
    return clone(model).set_params(standardize=True)


def assert_equals_scaled(ours, model, X, y, s, scale):
    theirs = clone(model).fit(X / scale, y, s)
    assert_allclose(ours.coef_ * scale, theirs.coef_, atol=2e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-4)


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_equals_a_weighted_scaler(model, as_matrix):
    X, y, s = data(model)
    scale = StandardScaler().fit(X, sample_weight=s).scale_
    ours = standardized(model).fit(as_matrix(X), y, s)
    assert_equals_scaled(ours, model, X, y, s, scale)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_on_dask(model):
    da = pytest.importorskip("dask.array")
    X, y, s = data(model)
    ours = standardized(model).fit(*(da.from_array(a, chunks=70) for a in (X, y, s)))
    scale = StandardScaler().fit(X, sample_weight=s).scale_
    assert_equals_scaled(ours, model, X, y, s, scale)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], MODELS[-1]], ids=repr)
def test_levels_are_not_scaled_and_a_path_has_the_fits(model):
    X, y, _ = data(model)
    frame = pd.DataFrame({"f": np.where(X[:, 0] > 5e3, "a", "b"), "x": X[:, 1]})
    design = np.column_stack([frame.f == "a", frame.f == "b", frame.x])
    ours = standardized(model).fit(frame, y)
    assert_equals_scaled(ours, model, design, y, None, [1, 1, X[:, 1].std()])
    masked = clone(model).set_params(standardize=[False, False, True]).fit(design, y)
    assert_allclose(masked.coef_, ours.coef_, rtol=1e-4)
    alphas = [100, 10 if is_classifier(model) else 30]
    path = regularization_path(ours, frame, y, alphas=alphas)
    assert_allclose(path.coefs[-1], ours.coef_, rtol=1e-3)
    if not isinstance(model, CrammerSingerSVM):
        assert "f_a" in str(summary(ours, frame, y))


def test_class_weights_count_as_sample_weights_do():
    model = MODELS[4]
    X, y, _ = data(model)
    ours = standardized(model).set_params(class_weight={0: 5, 1: 1, 2: 1}).fit(X, y)
    s = np.where(y == 0, 5.0, 1.0)
    scale = StandardScaler().fit(X, sample_weight=s).scale_
    assert_equals_scaled(ours, model, X, y, s, scale)


def test_bounds_and_an_offset_stay_in_the_units_of_x():
    X, y, _ = data(MODELS[0])
    model = GeneralizedLinearModel(family="gamma", alpha=1, bounds=(-7, None))
    ours = standardized(model).set_params(offset_column=2).fit(X, y)
    theirs = standardized(model).fit(np.delete(X, 2, 1), y, offset=X[:, 2])
    assert ours.coef_[1] == -7
    assert_allclose(ours.coef_, np.insert(theirs.coef_, 2, 1))


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_batches_give_the_fit(model):
    X, y, s = data(model)
    ours = standardized(model)
    for rows in np.split(np.arange(len(y)), [3, 4, 50]):
        ours.partial_fit(X[rows], y[rows], s[rows])
    assert_allclose(ours.coef_, standardized(model).fit(X, y, s).coef_, rtol=1e-8)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], MODELS[-1]], ids=repr)
def test_a_search_scales_inside_each_fold(model):
    X, y, _ = data(model)
    name = "C" if is_classifier(model) else "alpha"
    scoring = "neg_log_loss" if hasattr(model, "predict_proba") else None
    values, options = [0.02, 0.3, 40], {"cv": 3, "scoring": scoring}
    ours = PathSearchCV(standardized(model), {name: values}, **options).fit(X, y)
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__{name}": values}
    theirs = GridSearchCV(pipeline, grid, **options).fit(X, y)
    scores = (search.cv_results_["mean_test_score"] for search in (ours, theirs))
    assert_allclose(*scores, rtol=1e-6)


def test_leave_one_out_and_the_grid_are_those_behind_a_scaler():
    X, y, _ = data(MODELS[0])
    ours = PathSearchCV(LeastSquares(standardize=True), cv="loo").fit(X, y)
    theirs = PathSearchCV(LeastSquares(), cv="loo").fit(
        StandardScaler().fit_transform(X), y
    )
    assert ours.best_params_ == pytest.approx(theirs.best_params_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_each_of_a_codes_learners_is_scaled_on_its_own_rows():
    X, y, _ = data(MODELS[4])
    code, logit = np.array([[-1, -1, 0], [1, 0, -1], [0, 1, 1]]), NewtonLogit(C=0.1)
    ecoc = ECOCClassifier(standardized(logit), code=code, decoding="hamming").fit(X, y)
    for sides, learner in zip(code.T, ecoc.estimators_, strict=True):
        rows, side = X[sides[y] != 0], sides[y][sides[y] != 0]
        scale = StandardScaler().fit(rows).scale_
        assert_equals_scaled(learner, logit, rows, side, None, scale)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CrammerSingerSVM(kernel="rbf", standardize=True), "StandardScaler"),
        (NewtonLogit(C=np.inf, firth=True, standardize=True), "standardize"),
        (NewtonLogit(standardize=[0, 1, 2, 3, 4]), "mask"),
        (NewtonLogit(standardize=[True]), "5 in all"),
    ],
)
def test_refusals(model, message):
    X, y, _ = data(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y > 0)
