"""The grid from the data, on columns whose scales differ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_score

import sklearn_linear_book as book
from sklearn_linear_book import PathSearchCV, regularization_path

RNG = np.random.default_rng(0)
SIGNAL, NOISE = RNG.standard_normal((240, 3)), RNG.standard_normal(240)
SCORES = SIGNAL @ [2, -1.5, 1] + 0.7 * RNG.standard_normal(240)
LABELS, COUNTS = np.digitize(SCORES, [-1, 1]), RNG.poisson(np.exp(1 + SCORES / 3))
START = 1.7e9 + 1e7 * NOISE
COLUMNS = {
    "income": np.c_[SIGNAL, np.exp(10 + NOISE)],
    "nanoseconds": np.c_[SIGNAL, 1e9 * START],
    "tiny": np.c_[1e-6 * SIGNAL, NOISE],
    # No column is small here, but the signal is in a difference that is.
    "start_and_end": np.c_[START, START + 1e3 * SCORES],
}
MODELS = {
    "logit": book.NewtonLogit(),
    "lasso_logit": book.NewtonLogit(l1_ratio=1),
    "softmax_margin": book.SoftmaxMarginClassifier(l1_ratio=0.5),
    "ridge": book.LeastSquares(),
    "lasso": book.LeastSquares(l1_ratio=1),
    "poisson": book.GeneralizedLinearModel(family="poisson", l1_ratio=0.5),
    "negative_binomial": book.GeneralizedLinearModel(family="negative_binomial"),
    "rescaled": book.RescaledClassifier(),
    "ecoc": book.ECOCClassifier(code="ovo", decoding="loss"),
}
QUICK = [("logit", "income"), ("lasso", "tiny"), ("ridge", "start_and_end")]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow)
        for case in ((name, columns) for name in MODELS for columns in COLUMNS)
    ],
)
def test_the_search_does_as_well_as_a_fit_on_the_signal_alone(name, columns):
    model = MODELS[name]
    y, scoring = (LABELS, "accuracy") if is_classifier(model) else (COUNTS, None)
    search = PathSearchCV(model, cv=2, scoring=scoring).fit(COLUMNS[columns], y)
    plain = cross_val_score(model, SIGNAL, y, cv=2).mean()
    assert search.best_score_ > plain - 0.03


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("factor", [None, [1, 1, 1, 1e-9], [1e6, 1e6, 0, 1]])
@pytest.mark.parametrize("columns", ["income", "tiny"])
def test_a_path_ends_near_the_unpenalised_fit(columns, factor, l1_ratio):
    X, model = COLUMNS[columns], book.LeastSquares(l1_ratio=l1_ratio)
    path = regularization_path(
        model.set_params(penalty_factor=factor), X, SCORES, alphas=3
    )
    _, least, _, _ = np.linalg.lstsq(np.c_[X / X.std(0), np.ones(len(X))], SCORES)
    residuals = SCORES - X @ path.coefs[-1] - path.intercepts[-1]
    assert residuals @ residuals < 1.05 * least[0]


def test_a_path_serves_each_of_several_targets():
    X, Y = (
        COLUMNS["income"],
        np.c_[COLUMNS["income"][:, 3] * (1 + SCORES / 9), 1e-3 * SCORES],
    )
    path = regularization_path(book.LeastSquares(l1_ratio=1), X, Y, alphas=3)
    assert not path.coefs[0].any()
    assert_allclose(path.coefs[-1, 1, :3], [2e-3, -1.5e-3, 1e-3], rtol=0.15)


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore:CrammerSingerSVM did not converge"
)  # at the weak end
@pytest.mark.parametrize("columns", ["income", "tiny", "start_and_end"])
def test_the_svms_search_does_so_too(columns):
    model = book.CrammerSingerSVM()
    search = PathSearchCV(model, cv=2).fit(COLUMNS[columns], LABELS)
    assert (
        search.best_score_ > cross_val_score(model, SIGNAL, LABELS, cv=2).mean() - 0.03
    )


@pytest.mark.slow
def test_a_kernels_grid_follows_its_size():
    model, kernel = (
        book.CrammerSingerSVM(kernel="precomputed"),
        SIGNAL[:60] @ SIGNAL[:60].T,
    )
    plain = cross_val_score(model, kernel, LABELS[:60], cv=2).mean()
    assert (
        PathSearchCV(model, cv=2).fit(1e-9 * kernel, LABELS[:60]).best_score_ >= plain
    )


def test_a_wide_path_reaches_the_small_columns():
    X = np.c_[SIGNAL, 1e6 * NOISE, np.random.default_rng(1).normal(size=(240, 300))]
    path = regularization_path(book.LeastSquares(l1_ratio=1), X, SCORES, alphas=5)
    assert_allclose(path.coefs[-1, :3], [2, -1.5, 1], atol=0.3)


@pytest.mark.parametrize(("l1_ratio", "size", "span"), [(0, 15, 1e7), (1, 50, 1e3)])
def test_standardised_columns_need_no_longer_grid(l1_ratio, size, span):
    model = book.LeastSquares(l1_ratio=l1_ratio)
    alphas = regularization_path(model, SIGNAL, SCORES, alphas=size).alphas
    assert alphas[0] / alphas[-1] == pytest.approx(span)
    tried = PathSearchCV(model, cv=2).fit(SIGNAL, SCORES).cv_results_["param_alpha"]
    assert_allclose(tried[:size], alphas)


def test_the_grid_grows_at_an_end_that_is_best():
    search = PathSearchCV(book.NewtonLogit(), scoring="neg_log_loss", cv=2)
    search.fit(np.sign(SIGNAL), SIGNAL[:, 0] > 0)
    assert len(search.cv_results_["params"]) > 15
    assert search.best_score_ > -1e-6


@pytest.mark.parametrize("n_noise", [0, 50], ids=["tall", "wide_but_for_the_weights"])
@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(class_weight="balanced"),
        book.NewtonLogit(l1_ratio=1),
        book.LeastSquares(l1_ratio=1),
        book.GeneralizedLinearModel(family="poisson", alpha=1),
    ],
    ids=repr,
)
def test_the_range_depends_on_the_data_and_not_on_how_it_is_held(model, n_noise):
    rng, y = np.random.default_rng(2), LABELS[:40]
    X = np.c_[SIGNAL[:40], 5e3 + 1e3 * NOISE[:40], rng.normal(size=(40, n_noise))]
    weight = rng.integers(0, 5, len(X))
    rows = np.repeat(np.arange(len(X)), weight)

    def ends(X, y, weight=None):
        return clone(model)._path(X, y, weight).strength_range()

    expected = ends(X[rows], y[rows])
    for same in (X, X - X.mean(axis=0), X + 1e6, sparse.csr_array(X)):
        assert_allclose(ends(same, y, weight), expected, rtol=1e-5)
