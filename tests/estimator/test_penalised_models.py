"""What every model with L1 offers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import (
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
    NewtonLogit,
    PathSearchCV,
    SoftmaxMarginClassifier,
    regularization_path,
)
from sklearn_linear_book.inference import summary

REGRESSORS = [LeastSquares, LogLinearRegression, GeneralizedLinearModel]
KINDS = [*REGRESSORS, NewtonLogit, SoftmaxMarginClassifier]


def data(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 4))
    z = X @ [1, -1, 0.5, 0] + rng.standard_normal(80)
    return X, np.digitize(z, [-0.5, 0.7]) if is_classifier(model) else np.exp(z / 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (2, 0), (2, 0.7)])
def test_an_infinite_factor_leaves_a_column_out(kind, alpha, l1_ratio):
    without = kind(alpha=alpha, l1_ratio=l1_ratio, tol=1e-12)
    X, y = data(without)
    model = clone(without).set_params(penalty_factor=[1, np.inf, 1, 1]).fit(X, y)
    without.fit(X[:, [0, 2, 3]], y)
    assert not model.coef_[..., 1].any()
    assert_allclose(model.coef_[..., [0, 2, 3]], without.coef_, atol=1e-6)
    path = regularization_path(model, X, y, alphas=3)
    top = regularization_path(without, X[:, [0, 2, 3]], y, alphas=1).alphas[0]
    assert path.alphas[0] == pytest.approx(top)
    assert not path.coefs[..., 1].any()


def test_bounds_must_allow_the_zero_of_an_infinite_factor():
    model = LeastSquares(penalty_factor=[1, np.inf, 1, 1], bounds=(1, None))
    with pytest.raises(ValueError, match="bounds exclude zero"):
        model.fit(*data(model))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_regressor_with_sparse_weights_works_as_before(kind):
    model = kind(alpha=15, l1_ratio=1)
    X, y = data(model)
    coef, predicted, table = (
        model.fit(X, y).coef_,
        model.predict(X),
        summary(model, X, y),
    )
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(model.predict(X), predicted)
    assert_allclose(model.predict(sparse.csr_array(X)), predicted)
    assert str(summary(model, X, y)) == str(table)
    assert_allclose(model.densify().coef_, coef, strict=True)


def test_sparse_weights_of_several_targets_and_beside_an_offset():
    X, y = data(LeastSquares())
    for model, target in [
        (LeastSquares(alpha=15, l1_ratio=1), np.column_stack([y, -y])),
        (GeneralizedLinearModel(alpha=15, l1_ratio=1, offset_column=1), y),
    ]:
        predicted = model.fit(X, target).predict(X)
        assert_allclose(model.sparsify().predict(X), predicted)


@pytest.mark.parametrize("kind", [LeastSquares, LogLinearRegression])
def test_least_squares_counts_its_steps(kind):
    X, y = data(kind())
    lasso = kind(alpha=1, l1_ratio=1, feature_groups=[0, 0, 1, 1]).fit(X, y)
    direct = kind().fit(X, y)
    assert (direct.n_iter_, direct.converged_, lasso.converged_) == (1, True, True)
    assert lasso.n_iter_ > 1
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        lasso.set_params(max_iter=1).fit(X, y)
    assert (lasso.n_iter_, lasso.converged_) == (1, False)


def test_softmax_margin_takes_alpha_for_one_over_c():
    model = SoftmaxMarginClassifier(alpha=4)
    X, y = data(model)
    assert_allclose(
        model.fit(X, y).coef_, SoftmaxMarginClassifier(C=0.25).fit(X, y).coef_
    )
    with pytest.raises(ValueError, match="both set the penalty"):
        model.set_params(C=2).fit(X, y)


@pytest.mark.parametrize("name", ["C", "alpha"])
def test_auto_is_the_default_grid_of_each_combination(name):
    X, y = data(NewtonLogit())
    y, options = y > 0, {"cv": 2, "scoring": "neg_log_loss"}
    grid = [{"m__l1_ratio": [0, 1], f"m__{name}": "auto"}, {"m__C": [7]}]
    pipeline = make_pipeline(StandardScaler(), NewtonLogit())
    pipeline.steps[-1] = "m", NewtonLogit()
    results = PathSearchCV(pipeline, grid, **options).fit(X, y).cv_results_
    assert {"m__C": 7} in results["params"]
    for ratio in (0, 1):
        pipeline.set_params(m__l1_ratio=ratio, **{f"m__{name}": 1})
        alone = PathSearchCV(pipeline, **options).fit(X, y).cv_results_
        own = (results["param_m__l1_ratio"] == ratio).filled(False)
        for key in (f"param_m__{name}", "mean_test_score"):
            assert_allclose(results[key][own], alone[key], rtol=1e-6)


def test_auto_works_with_the_default_cost_and_is_for_one_penalty():
    model = NewtonLogit(class_weight="balanced")
    X, y = data(model)
    assert PathSearchCV(model, {"C": "auto"}, cv=2).fit(X, y).best_score_ < 0
    with pytest.raises(ValueError, match="is of alpha"):
        PathSearchCV(model, {"C": "auto", "alpha": "auto"}).fit(X, y)
