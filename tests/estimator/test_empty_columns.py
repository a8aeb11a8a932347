"""Hashed features: a sparse X whose columns are nearly all empty."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import sklearn_linear_book as book
from sklearn_linear_book._runtime.fast_paths import FastPath, turned_off
from sklearn_linear_book.exceptions import SeparationWarning

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(200, 12)) * (RNG.random((200, 12)) < 0.4)
CLASSES = (VALUES[:, :3] + RNG.gumbel(size=(200, 3))).argmax(axis=1)
COUNTS = RNG.poisson(np.exp(VALUES[:, 0] / 3)) + 1.0
USED = sparse.csr_array(VALUES)


def spread(width):
    """The used columns among empty ones, and their places."""
    places = np.linspace(3, width - 2, 12).astype(np.int32)
    arrays = (USED.data, places[USED.indices], USED.indptr)
    return sparse.csr_array(arrays, shape=(200, width)), places


HASHED, PLACES = spread(2**16)
FEW, FEW_PLACES = spread(60)
PENALISED = [
    book.NewtonLogit(tol=1e-12),
    book.NewtonLogit(l1_ratio=1, class_weight={1: 0}, tol=1e-12),
    book.SoftmaxMarginClassifier(tol=1e-12),
    book.GeneralizedLinearModel(family="poisson", alpha=1),
    book.LeastSquares(alpha=1),
    book.LeastSquares(alpha=1, l1_ratio=1),
    book.LogLinearRegression(alpha=1),
]
OTHERS = [
    book.NewtonLogit(C=np.inf),
    book.NewtonLogit(C=np.inf, firth=True, class_weight={1: 0}),
    book.GeneralizedLinearModel(family="negative_binomial"),
    book.LeastSquares(),
    book.FisherLDA(),
    book.FisherLDA(shrinkage="auto", criterion="trace_ratio"),
    book.CrammerSingerSVM(),
    book.RescaledClassifier(train_prior=[0.2, 0.3, 0.5]),
]


def target(model):
    return CLASSES if is_classifier(model) else COUNTS


def assert_spread(wide, narrow):
    assert_allclose(wide[..., PLACES], narrow, atol=1e-6)
    assert not np.delete(wide, PLACES, axis=-1).any()


@pytest.mark.parametrize("model", PENALISED + OTHERS, ids=repr)
def test_the_model_is_that_of_the_used_columns(model):
    y = target(model)
    wide, narrow = clone(model).fit(HASHED, y), clone(model).fit(USED, y)
    assert_spread(wide.coef_, narrow.coef_)
    assert_allclose(wide.intercept_, narrow.intercept_, atol=1e-6)
    assert_allclose(wide.score(HASHED, y), narrow.score(USED, y), atol=1e-6)


@pytest.mark.parametrize("learner", [book.NewtonLogit(), book.FisherLDA()], ids=repr)
def test_a_code_has_the_learners_of_the_used_columns(learner):
    model = book.ECOCClassifier(learner, code="discriminant", cv=None, random_state=0)
    wide, narrow = clone(model).fit(HASHED, CLASSES), model.fit(USED, CLASSES)
    for ours, theirs in zip(wide.estimators_, narrow.estimators_, strict=True):
        assert_spread(ours.coef_, theirs.coef_)
    assert_allclose(wide.predict_proba(HASHED), narrow.predict_proba(USED), atol=1e-5)


@pytest.mark.parametrize("model", PENALISED, ids=repr)
def test_paths_and_leave_one_out(model):
    y, alphas = target(model), [10.0, 1.0]
    wide, narrow = (
        book.regularization_path(model, X, y, alphas=alphas) for X in (HASHED, USED)
    )
    assert_spread(wide.coefs, narrow.coefs)
    grid = {"C" if is_classifier(model) else "alpha": alphas}
    search = book.PathSearchCV(model, grid, cv="loo", refit=False, error_score="raise")
    scores = [
        search.fit(X, y).cv_results_["mean_test_score"].copy() for X in (HASHED, USED)
    ]
    assert_allclose(*scores, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_path_may_penalise_only_empty_columns(l1_ratio):
    factor = np.ones(60)
    factor[FEW_PLACES] = 0
    model = book.NewtonLogit(l1_ratio=l1_ratio, penalty_factor=factor, tol=1e-12)
    path = book.regularization_path(model, FEW, CLASSES == 0, alphas=2)
    expected = book.NewtonLogit(C=np.inf).fit(FEW.toarray(), CLASSES == 0)
    assert_allclose(path.coefs, [expected.coef_] * 2, atol=1e-5)


def test_an_offset_column_keeps_its_place_in_every_iterate():
    model = book.GeneralizedLinearModel(family="poisson", store_iterates=True)
    wide = clone(model).set_params(offset_column=int(PLACES[4])).fit(HASHED, COUNTS)
    narrow = model.set_params(offset_column=4).fit(USED, COUNTS)
    assert_spread(wide.history_["coef"], narrow.history_["coef"])
    assert_array_equal(wide.history_["coef"][-1], wide.coef_)
    assert_allclose(wide.predict(HASHED), narrow.predict(USED), rtol=1e-6)


def test_a_warm_start_may_come_from_other_used_columns():
    model = book.NewtonLogit(warm_start=True, tol=1e-12)
    cold = clone(model).fit(HASHED, CLASSES)
    model.fit(HASHED[:, ::-1], CLASSES).fit(HASHED, CLASSES)
    assert_allclose(model.coef_, cold.coef_, atol=1e-6)
    assert model.fit(HASHED, CLASSES).n_iter_ < cold.n_iter_


@pytest.mark.parametrize("model", [book.NewtonLogit(), book.LeastSquares(alpha=1)])
def test_a_bound_can_put_a_weight_on_an_empty_column(model):
    X, _ = spread(2000)
    lower = np.r_[0.5, np.full(1999, -np.inf)]
    model = clone(model).set_params(bounds=(lower, None)).fit(X, target(model))
    assert_array_equal(model.coef_[..., 0], 0.5)


def test_a_separation_names_the_users_column():
    with pytest.warns(SeparationWarning, match=f"'x{PLACES[7]}'"):
        book.NewtonLogit(C=np.inf).fit(HASHED, VALUES[:, 7] > 0)


def test_a_summary_has_every_column():
    model = book.NewtonLogit().fit(FEW, CLASSES == 0)
    with turned_off(FastPath.EMPTY_COLUMNS):
        plain = book.NewtonLogit(tol=1e-12).fit(FEW, CLASSES == 0)
    assert_allclose(model.coef_, plain.coef_, atol=1e-6)
    assert "not printed: 48" in str(book.summary(model, FEW, CLASSES == 0))


def test_a_discriminant_has_its_scatter_and_takes_further_batches():
    ours = pickle.loads(pickle.dumps(book.FisherLDA().fit(FEW, CLASSES)))
    dense = book.FisherLDA().fit(FEW.toarray(), CLASSES)
    assert_allclose(ours.total_scatter_, dense.total_scatter_, atol=1e-9)
    assert_allclose(ours.transform(FEW), dense.transform(FEW), atol=1e-9)
    batch = np.random.default_rng(1).normal(size=FEW.shape)
    for model in (ours, dense):
        model.partial_fit(batch, CLASSES)
    assert_allclose(ours.within_scatter_, dense.within_scatter_, atol=1e-9)
    assert_allclose(ours.coef_, dense.coef_, atol=1e-9)


@pytest.mark.parametrize("store_iterates", [False, True])
def test_no_second_copy_of_the_weights_is_made(store_iterates):
    model, y = book.NewtonLogit(store_iterates=store_iterates), np.arange(200) % 20
    tracemalloc.start()
    try:
        model.fit(HASHED, y).predict(HASHED)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    n_stored = 1 + store_iterates * model.n_iter_
    assert peak < (n_stored + 0.5) * model.coef_.nbytes
