"""The lasso and bounds as users meet them. `test_penalties.py` mixes all options."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    lasso_path,
)
from sklearn.preprocessing import scale

import sklearn_linear_book as book
from sklearn_linear_book import NewtonLogit, regularization_path
from sklearn_linear_book._data import column_matrix
from sklearn_linear_book._solver import screen
from sklearn_linear_book._solver.inner.coordinate_model import ColumnModel, GramModel
from sklearn_linear_book._solver.inner.hessian_steps import HessianSteps
from sklearn_linear_book._solver.inner.quadratic import RowQuadratic

pytestmark = pytest.mark.kernels

DIABETES = load_diabetes(return_X_y=True)
WINE = scale(load_wine().data), load_wine().target
CANCER = scale(load_breast_cancer().data[:, :10]), load_breast_cancer().target
FRAME = pd.DataFrame(CANCER[0][:, :4], columns=list("abcd"))
LINEAR = [
    NewtonLogit,
    book.SoftmaxMarginClassifier,
    book.GeneralizedLinearModel,
    book.LeastSquares,
    book.LogLinearRegression,
]


def lasso_violation(X, y, coef, intercept, alpha):
    """The largest breach of a logit's optimality conditions, as a share of alpha."""
    z = X @ coef.T + intercept
    p = expit(z) if len(coef) == 1 else softmax(z, axis=1)
    gradient = (X.T @ (p - np.eye(y.max() + 1)[y][:, -len(coef) :])).T / alpha
    return np.where(coef, np.abs(gradient + np.sign(coef)), np.abs(gradient) - 1).max()


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("data", [CANCER, WINE])
def test_equals_logistic_regression(data, l1_ratio):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # scikit-learn 1.10 retires saga
        options = {"solver": "saga", "tol": 1e-11, "max_iter": 100_000}
        expected = LogisticRegression(C=0.1, l1_ratio=l1_ratio, **options).fit(*data)
    model = NewtonLogit(C=0.1, l1_ratio=l1_ratio).fit(*data)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-6)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert_array_equal(
        NewtonLogit(alpha=10, l1_ratio=l1_ratio).fit(*data).coef_, model.coef_
    )


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.9, 1])
def test_equals_elastic_net_also_in_batches(l1_ratio, positive):
    X, y = DIABETES
    Y = np.column_stack([y, 200 * np.log(y)])
    expected = ElasticNet(0.1, l1_ratio=l1_ratio, positive=positive, tol=1e-14).fit(
        X, Y
    )
    model = book.LeastSquares(alpha=0.1 * len(y), l1_ratio=l1_ratio)
    batches = clone(model.set_params(bounds=(0, None) if positive else None))
    for rows in np.split(np.arange(len(y)), [3, 200]):
        batches.partial_fit(X[rows], Y[rows])
    for fitted in (model.fit(X, Y), batches):
        assert_allclose(fitted.coef_, expected.coef_, atol=1e-6)
        assert_allclose(fitted.intercept_, expected.intercept_)
        assert_array_equal(fitted.coef_ == 0, expected.coef_ == 0)


def test_log_linear_with_a_sign_bound_is_non_negative_least_squares():
    X, y = DIABETES
    model = book.LogLinearRegression(bounds=(0, None)).fit(X, y)
    assert_allclose(
        model.coef_, LinearRegression(positive=True).fit(X, np.log(y)).coef_
    )


@pytest.mark.parametrize(
    "shape, density, n_classes, owner, name",
    [
        pytest.param(
            (110_000, 40), 1, 2, HessianSteps, "_gap_by_old", marks=pytest.mark.slow
        ),
        ((30_000, 30), 1, 2, GramModel, "_dense_gram"),
        ((4000, 30), 1, 3, GramModel, "_dense_gram"),
        ((4000, 60), 0.1, 3, column_matrix.ColumnMatrix, "sparse_gram"),
        ((300, 100), 1, 4, ColumnModel, "_minimize"),
        ((150, 1500), 1, 2, screen._Bytes, "estimate"),
        ((1500, 3000), 0.01, 2, screen._LastProducts, "estimate"),
        ((800, 1500), 0.01, 4, ColumnModel, "_minimize"),
    ],
)
@pytest.mark.usefixtures("by_newtons_loop")
def test_each_route_meets_the_conditions_along_a_path(
    shape, density, n_classes, owner, name, spy
):
    calls, rng = spy(owner, name), np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    X[:, 1] += X[:, 0]
    z = X[:, :200] @ rng.normal(size=(min(shape[1], 200), n_classes))
    y = (2 * z / z.std() + rng.gumbel(size=z.shape)).argmax(axis=1)
    X = sparse.csr_array(X) if density < 1 else X
    path = regularization_path(NewtonLogit(l1_ratio=1, tol=1e-11), X, y, alphas=8)
    assert calls
    assert not path.coefs[0].any()
    assert (
        lasso_violation(X, y, path.coefs[0], path.intercepts[0], 0.999 * path.alphas[0])
        > 0
    )
    for fit in zip(path.coefs, path.intercepts, path.alphas, strict=True):
        assert lasso_violation(X, y, *fit) < 2e-3
    alone = NewtonLogit(l1_ratio=1, alpha=path.alphas[-1]).fit(X, y)
    assert_allclose(alone.objective_, path.objectives[-1], rtol=1e-8)
    assert (np.diff(alone.history_["objective"]) <= 1e-12 * alone.objective_).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.usefixtures("by_newtons_loop")
def test_a_path_reads_in_place_the_columns_that_it_cannot_copy(
    dtype, n_classes, spy, monkeypatch
):
    monkeypatch.setattr(column_matrix, "_LARGE_BYTES", 0)
    calls, rng = spy(column_matrix.ColumnView, "scores"), np.random.default_rng(0)
    X = (rng.normal(size=(200, 420)) + np.eye(420)[1] * 100).astype(dtype)
    y = (X[:, 2 : 2 + n_classes] + rng.gumbel(size=(200, n_classes))).argmax(axis=1)
    model, is_live = NewtonLogit(l1_ratio=1, tol=1e-10), np.arange(200) % 7 > 0
    path = regularization_path(model, X, y, alphas=5, sample_weight=is_live)
    assert calls
    for fit in zip(path.coefs, path.intercepts, path.alphas, strict=True):
        assert lasso_violation(X[is_live], y[is_live], *fit) < 2e-3


def test_a_lasso_strides_down_the_tail_of_an_outlier():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
    rest = NewtonLogit(l1_ratio=1).fit(X, y)
    # The other rows' optimum all but rules out every other class for this row.
    X, y = np.vstack([X, [1e30, 0, 0]]), np.append(y, 0)
    model = NewtonLogit(l1_ratio=1).fit(X, y)
    assert_allclose(model.objective_, rest.objective_, rtol=2e-8)
    assert model.n_iter_ < 45  # Newton's own steps take 70.


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["start and end", "shared code", "huge code"])
def test_awkward_columns_with_a_faint_lasso_reach_the_likelihoods_maximum(
    kind, container
):
    rng = np.random.default_rng(0)
    tame = rng.normal(size=(30_000, 5))
    y = 1 * (rng.random(len(tame)) < expit(2 * tame[:, 1]))
    X = tame.copy()
    if kind == "start and end":
        X[:, 0] = 1.7e9 + 1e7 * tame[:, 0]
        X[:, 1] = X[:, 0] + 10 * tame[:, 1]
    elif kind == "shared code":
        X[:600, :2] = 999_999_999
    else:
        X[y.argmin(), 1] = -1e30
    model = NewtonLogit(alpha=1e-6, l1_ratio=1).fit(container(X), y)
    least = NewtonLogit(alpha=0, solver="cholesky").fit(X, y).objective_
    assert_allclose(1e-6 * model.objective_, least, rtol=2e-8)


def test_path_equals_lasso_path():
    X, y = DIABETES
    alphas, coefs, _ = lasso_path(
        X, y - y.mean(), alphas=20, tol=1e-14, max_iter=100_000
    )
    path = regularization_path(book.LeastSquares(l1_ratio=1), X, y, alphas=20)
    assert_allclose(path.alphas, len(y) * alphas)
    assert_allclose(path.coefs, coefs.T, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        NewtonLogit(class_weight="balanced"),
        NewtonLogit(l1_ratio=0.5, penalty_factor=np.arange(13), bounds=(-0.5, None)),
        book.SoftmaxMarginClassifier(l1_ratio=0.9),
        book.GeneralizedLinearModel(family="poisson", l1_ratio=1),
        book.LeastSquares(),
        book.LogLinearRegression(l1_ratio=1, fit_intercept=False),
        book.CrammerSingerSVM(tol=1e-9),
    ],
    ids=repr,
)
def test_path_equals_single_fits(model):
    X, y, weight = WINE[0], WINE[1] + 1, np.arange(178) % 3
    path = regularization_path(model, X, y, alphas=3, sample_weight=weight)
    assert not hasattr(model, "n_features_in_")
    assert (np.diff(path.alphas) < 0).all()
    for k, alpha in enumerate(path.alphas):
        strength = {"C": 1 / alpha} if hasattr(model, "C") else {"alpha": alpha}
        alone = clone(model).set_params(**strength).fit(X, y, weight)
        assert_allclose(path.coefs[k], alone.coef_, atol=1e-4)
        assert path.intercepts[k].shape == alone.intercept_.shape
        if hasattr(alone, "objective_"):
            assert_allclose(path.objectives[k], alone.objective_, rtol=1e-7)


def test_path_takes_strengths_in_any_order_and_an_offset():
    (X, y), model = CANCER, book.GeneralizedLinearModel(family="poisson", l1_ratio=1)
    path = regularization_path(model, X, y, alphas=[0, 5], offset=X[:, 0])
    assert path.alphas.tolist() == [5, 0]
    assert_allclose(path.coefs[1], model.fit(X, y, offset=X[:, 0]).coef_, atol=1e-5)


def test_path_says_where_it_stopped_short():
    with pytest.warns(ConvergenceWarning, match=r"strengths \[1.0\]"):
        path = regularization_path(
            NewtonLogit(l1_ratio=1, max_iter=2), *CANCER, alphas=[1e4, 1]
        )
    assert path.converged.tolist() == [True, False]


@pytest.mark.parametrize("shape", [(200_000, 50), (500, 20_000)])
@pytest.mark.slow
def test_path_adds_at_most_half_of_x(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    regularization_path(NewtonLogit(l1_ratio=1), X, y, alphas=1)  # loads the compiler
    tracemalloc.start()
    regularization_path(NewtonLogit(l1_ratio=1), X, y, alphas=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("kind", LINEAR)
def test_values_by_name_equal_those_by_position(kind):
    y, strength = CANCER[1] + 1, {} if hasattr(kind(), "C") else {"alpha": 1}
    by_name = {
        "penalty_factor": pd.Series({"c": 30}),
        "bounds": ({"d": -0.01}, {"b": -0.2}),
    }
    by_position = {
        "penalty_factor": [1, 1, 30, 1],
        "bounds": ([None, None, -np.inf, -0.01], [np.inf, -0.2, None, None]),
    }
    named, placed = (
        kind(**strength, **o).fit(FRAME, y) for o in (by_name, by_position)
    )
    assert_array_equal(named.coef_, placed.coef_)
    assert named.coef_.ravel()[1] <= -0.2


@pytest.mark.parametrize(
    "options, message",
    [
        ({"penalty_factor": [1, 2]}, r"shape \(2,\).*'a', 'b', 'c', 'd'"),
        ({"penalty_factor": [1, -2, 1, 1]}, r"-2 for the columns \['b'\]"),
        ({"penalty_factor": {"a": np.nan}}, r"nan for the columns \['a'\]"),
        ({"penalty_factor": {"e": 0}}, r"\['e'\], which are not among"),
        ({"bounds": ({"c": 2}, 1)}, r"no value for the columns \['c'\]"),
        ({"bounds": (0, 1, 2)}, "must be a pair"),
        ({"bounds": ("zero", None)}, "must hold numbers"),
        ({"firth": True, "C": np.inf, "l1_ratio": 1}, "cannot be combined"),
        ({"firth": True, "C": np.inf, "bounds": (0, None)}, "cannot be combined"),
        ({"C": 2, "alpha": 2}, "both set the penalty"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        NewtonLogit(**options).fit(FRAME, CANCER[1])


def test_refusals_of_names_and_paths():
    with pytest.raises(ValueError, match="X has no names"):
        NewtonLogit(penalty_factor={"a": 0}).fit(*CANCER)
    with pytest.raises(TypeError, match="does not cover FisherLDA"):
        regularization_path(book.FisherLDA(), *CANCER)
    for alphas in ([], [-1], 0.5):
        with pytest.raises(ValueError, match="alphas must be"):
            regularization_path(NewtonLogit(), *CANCER, alphas=alphas)
    with pytest.raises(ValueError, match="has no offset"):
        regularization_path(NewtonLogit(), *CANCER, offset=CANCER[1])


def test_only_an_unpenalised_column_with_an_open_side_separates():
    X, y = FRAME.assign(rare=1.0 * (np.arange(569) < 10)), CANCER[1]  # all of class 0
    assert NewtonLogit(l1_ratio=1, penalty_factor={"a": 0}).fit(X, y).converged_
    for options in ({"penalty_factor": {"rare": 0}}, {"alpha": 0, "bounds": (None, 0)}):
        with pytest.warns(book.SeparationWarning, match=r"\['rare'\]"):
            assert not NewtonLogit(l1_ratio=1, **options).fit(X, y).converged_
    model = NewtonLogit(penalty_factor={"rare": 0}, bounds=({"rare": -30}, None))
    assert model.fit(X, y).coef_[0, -1] == -30


def test_sparsify_keeps_predictions_summaries_and_warm_starts():
    (X, y), model = WINE, NewtonLogit(l1_ratio=1, warm_start=True)
    expected, coef, n_iter = (
        model.fit(X, y).predict_proba(X),
        model.coef_,
        model.n_iter_,
    )
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    for rows in (X, sparse.csr_array(X), X.astype(np.float32)):
        assert_allclose(model.predict_proba(rows), expected, atol=1e-6)
    assert_allclose(book.summary(model, X, y).coef[:, 1:], coef[1:] - coef[0])
    assert_array_equal(model.densify().coef_, coef)
    assert model.sparsify().fit(X, y).n_iter_ == 1 < n_iter


def test_summary_gives_p_values_only_where_no_bound_is_active():
    (X, y), plain = (
        DIABETES,
        book.summary(book.LeastSquares().fit(*DIABETES), *DIABETES),
    )
    idle = book.summary(book.LeastSquares(bounds=(-1e4, 1e4)).fit(X, y), X, y)
    assert_allclose(idle.pvalue, plain.pvalue)
    for options, reason in [
        ({"bounds": (0, None)}, "bound"),
        ({"alpha": 50, "l1_ratio": 1}, "penalty"),
    ]:
        model = book.LeastSquares(**options).fit(X, y)
        table = book.summary(model, X, y)
        assert_array_equal(table.coef[1:], model.coef_)
        assert np.isnan(table.pvalue).all()
        assert reason in table.notes[-1]
        with pytest.raises(ValueError, match="not at its optimum"):
            book.summary(model, X[:200], y[:200])


def test_wrappers_pass_the_penalty_on_by_name():
    y = np.arange(569) % 4 + 4 * CANCER[1]
    learner = NewtonLogit(
        l1_ratio=1, penalty_factor={"a": 1e6}, bounds=({"b": 0}, None)
    )
    ecoc = book.ECOCClassifier(learner, code="ovo", decoding="hamming").fit(FRAME, y)
    rescaled = book.RescaledClassifier(learner, strategy="smote").fit(FRAME, y)
    coef = np.vstack([each.coef_ for each in [*ecoc.estimators_, rescaled.estimator_]])
    assert not coef[:, 0].any()
    assert coef[:, 1].min() == 0 < coef[:, 1].max()


@pytest.mark.parametrize("shape", [(10, 30), (20, 100), (60, 900), (60, 1200)])
@pytest.mark.slow
def test_a_perfect_fit_within_bounds_ends(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    for kind in (book.LeastSquares, book.GeneralizedLinearModel):
        assert_allclose(kind(bounds=(0, None)).fit(X, y).predict(X), y, atol=1e-10)


def test_wide_data_separate_within_a_sign_bound():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 100)), rng.integers(2, size=30)
    with pytest.warns(book.SeparationWarning, match="Complete"):
        assert not NewtonLogit(alpha=0, bounds=(0, None)).fit(X, y).converged_


def test_bounds_are_refused_where_weights_leave_two_of_three_classes():
    with pytest.raises(ValueError, match=r"only the classes \[0, 2\] have weight"):
        NewtonLogit(bounds=(0, None)).fit(*WINE, WINE[1] != 1)


def test_a_path_that_cannot_start_from_zero_needs_its_strengths():
    rng = np.random.default_rng(0)
    X = rng.random((200, 3))
    y = rng.poisson(X @ [3, 1, 0])
    model = book.GeneralizedLinearModel(
        family="poisson", link="identity", alpha=1, l1_ratio=1, fit_intercept=False
    )
    path = regularization_path(model, X, y, alphas=[5, 1])
    assert_allclose(path.coefs[1], model.fit(X, y).coef_, atol=1e-4)
    with pytest.raises(ValueError, match="Pass the strengths as alphas"):
        regularization_path(model, X, y)


def assert_meets_the_lassos_conditions(model, X, y, atol):
    """No gradient exceeds 1, and each weight's is minus its sign."""
    residuals = model.predict_proba(X) - np.eye(y.max() + 1)[y]
    gradient, has_weight = residuals.T @ X, model.coef_ != 0
    assert model.converged_
    assert np.abs(gradient).max() <= 1 + atol
    assert_allclose(gradient[has_weight], -np.sign(model.coef_[has_weight]), atol=atol)


def test_scaled_and_updated_hessians_agree_with_their_products():
    rng = np.random.default_rng(0)
    X, V, pair = (rng.normal(size=shape) for shape in [(9, 4), (4, 2), (2, 4)])
    H = RowQuadratic(X.T @ X, lambda V: (X.T @ X @ V, (X @ V).T @ (X @ V)), np.ones(4))
    H = H.times(17).plus(pair.T * [1, -1], pair).times(1e-3)
    HV, gram = H.products(V)
    assert_allclose(HV, H.matrix @ V)
    assert_allclose(gram, V.T @ H.matrix @ V)


@pytest.mark.slow
def test_a_tall_lasso_on_near_copies_of_timestamps_is_quiet():
    rng, n = np.random.default_rng(0), 30_000
    Z = rng.normal(size=(n, 4))
    y = (Z[:, :3] + rng.gumbel(size=(n, 3))).argmax(axis=1)
    start, seen = 1.7e12 + 2e9 * Z[:, 0], 1.7e9 + 2e5 * Z[:, 1]
    X = np.column_stack([start, -start, 2.5 * start, seen, seen + Z[:, 2], Z[:, 3]])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = NewtonLogit(l1_ratio=1).fit(X, y)
    penalty = np.abs(model.coef_).sum()
    least_loss = NewtonLogit(C=np.inf).fit(Z, y).objective_
    assert model.converged_
    assert_allclose(model.objective_ - penalty, least_loss, rtol=1e-6)


@pytest.mark.slow
def test_sweeps_give_way_on_a_wide_lasso_with_codes_for_missing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 160)), np.arange(40) % 5
    X[:, :60][rng.random((40, 60)) < 0.1] = 999
    X[:, 60:90][rng.random((40, 30)) < 0.1] = -999_999
    model = NewtonLogit(l1_ratio=1).fit(sparse.csr_array(X), y)
    assert_meets_the_lassos_conditions(model, X, y, atol=1e-3)
