"""The SVM, output codes, paths and searches on Dask, against their fits in memory."""

import os
import signal
import time
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit

import sklearn_linear_book as book
from sklearn_linear_book._svm import newton
from sklearn_linear_book.metrics import cost_scorer
from tests.support.callbacks import Watcher
from tests.support.dask_data import LABELS, WEIGHT, X, untidy
from tests.support.svm_oracle import reference_optimum

pytestmark = pytest.mark.xdist_group("dask")

CHUNKS = (7, 0, 193, 400)  # the labels are sorted, so each lacks a class
COSTS = 1 + np.tri(3) - 2 * np.eye(3)


def kill_a_worker_once(client, at_call):
    victim, calls = min(client.run(os.getpid).values()), Counter()

    def kill(*_):
        calls["all"] += 1
        if calls["all"] == at_call:
            os.kill(victim, signal.SIGKILL)
            time.sleep(0.2)

    return victim, kill


@pytest.mark.slow
def test_svm_has_the_same_certificate_and_survives_a_worker(on_cluster):
    victim, kill = kill_a_worker_once(on_cluster, 2)
    svm = book.CrammerSingerSVM(C=0.1, cost_matrix=COSTS).set_callbacks(Watcher(kill))
    svm.fit(untidy(X, CHUNKS), untidy(LABELS, (300, 300)), WEIGHT)
    assert victim not in on_cluster.run(os.getpid).values()
    codes, scores = np.unique(LABELS, return_inverse=True)[1], svm.decision_function(X)
    hinge = (COSTS[codes] + scores).max(axis=1) - scores[np.arange(600), codes]
    assert_allclose(svm.objective_, np.sum(svm.coef_**2) / 2 + 0.1 * WEIGHT @ hinge)
    optimum = reference_optimum(X - X.mean(axis=0), codes, 0.1 * WEIGHT, COSTS, True)
    assert svm.converged_
    assert -1e-8 <= 1 - optimum / svm.objective_ <= svm.duality_gap_ + 1e-8
    assert not hasattr(svm, "dual_coef_")


@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"class_weight": {"b": 0}},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
@pytest.mark.parametrize("hold", [np.float32, sparse.csr_array])
@pytest.mark.slow
def test_svm_equals_that_in_memory(hold, options, monkeypatch):
    monkeypatch.setattr(newton, "_LEAST_SAMPLE_ON_DASK", 50)
    svm, narrow = book.CrammerSingerSVM(tol=1e-9, warm_start=True, **options), X[:, :3]
    expected = clone(svm).fit(hold(narrow), LABELS)
    lazy = da.from_array(narrow, ((3, 297, 300), 3)).map_blocks(hold)
    for data in (lazy, lazy, hold(narrow)):  # each starts from the last
        assert_allclose(svm.fit(data, LABELS).objective_, expected.objective_, 1e-8)
        assert_allclose(svm.coef_, expected.coef_, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        book.ECOCClassifier(code_loss="hinge", C=0.1),
        book.ECOCClassifier(code_loss="softmax", class_weight={"a": 0}),
        book.ECOCClassifier(book.FisherLDA(), code="discriminant", decoding="hamming"),
        book.ECOCClassifier(
            book.CrammerSingerSVM(tol=1e-9), code="ovo", decoding="loss"
        ),
        book.ECOCClassifier(
            book.NewtonLogit(
                l1_ratio=1, class_weight="balanced", bounds=({"a": 0}, None)
            ),
            code="ovr",
            decoding="euclidean",
        ),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_codes_equal_those_in_memory(model):
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = clone(model).set_params(random_state=0).fit(frame, LABELS, WEIGHT)
    model = clone(expected).fit(dd.from_pandas(frame, 3), LABELS, WEIGHT)
    assert_array_equal(model.code_, expected.code_)
    assert_allclose(
        model.predict_proba(frame), expected.predict_proba(frame), atol=5e-3
    )


@pytest.mark.parametrize(
    "model",
    [
        book.ECOCClassifier(code="ovr", class_weight={0: 0, 2: 2}),
        book.RescaledClassifier(strategy="reweight", target_prior="train"),
        book.RescaledClassifier(
            book.FisherLDA(), strategy="undersample", train_prior="cv"
        ),
    ],
    ids=repr,
)
def test_held_out_rows_are_those_in_memory(model):
    rng = np.random.default_rng(0)
    y = rng.choice(4, 200, p=[0.1, 0.6, 0.15, 0.15])
    wide = rng.normal(size=(200, 30)) + np.eye(30)[y]
    expected = clone(model).set_params(random_state=0).fit(wide, y)
    model = clone(expected).fit(da.from_array(wide, (120, 30)), y)
    assert_allclose(model.predict_proba(wide), expected.predict_proba(wide), atol=1e-4)
    if hasattr(model, "estimate_prior"):
        assert_allclose(
            model.estimate_prior(wide), expected.estimate_prior(wide), atol=1e-4
        )


@pytest.mark.parametrize("are_known", [True, False])
def test_an_ordinal_code_follows_the_declared_order(are_known):
    y = pd.Series(pd.Categorical(LABELS, ["b", "c", "a"], ordered=True), name="y")
    lazy = dd.from_pandas(y, 3)
    model = book.ECOCClassifier(code="ordinal", decoding="loss")
    model.fit(da.from_array(X, 200), lazy if are_known else lazy.cat.as_unknown())
    assert_array_equal(model.code_, clone(model).fit(X, y).code_)


@pytest.mark.slow
def test_learners_share_each_pass():
    rng, reads = np.random.default_rng(0), Counter()
    tall = rng.normal(size=(30_000, 30))
    y = (tall[:, :6] + rng.gumbel(size=(30_000, 6))).argmax(axis=1)

    def read(start):
        reads[start] += 1
        return tall[start : start + 15_000]

    parts = (dask.delayed(read)(start) for start in (0, 15_000))
    lazy = da.concatenate(
        [da.from_delayed(each, (15_000, 30), float) for each in parts]
    )
    book.NewtonLogit().fit(lazy, y == 0)
    for_one = reads.pop(0)
    model = book.ECOCClassifier(code="exhaustive", decoding="loss", random_state=0)
    model.fit(lazy, y)
    assert len(model.estimators_) == 31
    assert reads[0] <= 3 * for_one
    expected = clone(model).fit(tall, y).decision_function(tall)
    assert_allclose(model.decision_function(tall), expected, atol=1e-3)


@pytest.mark.slow
def test_a_code_survives_a_worker_and_reports_a_failure(on_cluster, monkeypatch):
    from sklearn_linear_book._dask import lockstep

    (victim, kill), one_pass = kill_a_worker_once(on_cluster, 3), lockstep._one_pass
    monkeypatch.setattr(lockstep, "_one_pass", lambda each: kill() or one_pass(each))
    model = book.ECOCClassifier(code_loss="softmax", random_state=0)
    expected = clone(model).fit(X, LABELS).predict_proba(X)
    assert_allclose(
        model.fit(untidy(X, CHUNKS), LABELS).predict_proba(X), expected, atol=1e-5
    )
    assert victim not in on_cluster.run(os.getpid).values()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(da.from_array(np.where(X > 1e5, np.nan, X), 300), LABELS)

    def interrupt(requests):
        raise KeyboardInterrupt

    monkeypatch.setattr(lockstep, "_one_pass", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(untidy(X, CHUNKS), LABELS)


@pytest.mark.slow
def test_path_of_an_svm():
    expected, path = (
        book.regularization_path(book.CrammerSingerSVM(), data, LABELS, alphas=2)
        for data in (X, untidy(X, CHUNKS))
    )
    assert_allclose(path.objectives, expected.objectives, rtol=2e-5)


@pytest.mark.parametrize(
    "model, grid, scoring",
    [
        (book.NewtonLogit(), {"C": [0.01, 1]}, "neg_log_loss"),
        (book.FisherLDA(), {"shrinkage": [0.1, 0.9]}, None),
        (book.CrammerSingerSVM(tol=1e-8), {"C": [0.01, 0.1]}, "balanced_accuracy"),
        (
            book.ECOCClassifier(code_loss="softmax", random_state=0),
            {"C": [0.01, 1]},
            "roc_auc_ovr",
        ),
        (book.RescaledClassifier(), {"cost_matrix": [None, COSTS]}, cost_scorer(COSTS)),
        (book.LeastSquares(), {"alpha": [1, 500]}, "neg_mean_absolute_error"),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.slow
def test_searches_equal_those_in_memory(model, grid, scoring):
    y = X[:, 0] ** 3 if isinstance(model, book.LeastSquares) else LABELS
    options = {"scoring": scoring, "cv": ShuffleSplit(2, test_size=0.3, random_state=0)}
    search = book.PathSearchCV(model, grid, error_score="raise", **options)
    search.fit(untidy(X, CHUNKS), untidy(y, (300, 300)))
    expected = GridSearchCV(model, grid, **options).fit(X, y).cv_results_
    assert_allclose(
        search.cv_results_["mean_test_score"], expected["mean_test_score"], 1e-4
    )


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.slow
def test_search_of_a_frame_with_groups_and_a_grid_from_the_data(on_cluster, scoring):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        y=X[:, 0] ** 3, w=1.0 + WEIGHT, g=np.arange(600) % 7
    )
    searches = [
        book.PathSearchCV(
            book.LeastSquares(), scoring=scoring, cv=GroupKFold(2), n_jobs=n_jobs
        ).fit(
            table[list("abcd")], table["y"], groups=table["g"], sample_weight=table["w"]
        )
        for table, n_jobs in [(frame, 1), (dd.from_pandas(frame, 2), 2)]
    ]
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in searches), 1e-6)
    assert searches[1].feature_names_in_.tolist() == list("abcd")


def test_least_squares_treats_rows_without_weight_as_in_memory():
    model, lazy = book.LeastSquares().fit(X, X[:, 0] ** 3), da.from_array(X, 300)
    before = model.coef_
    assert_array_equal(model.partial_fit(lazy, X[:, 1], np.zeros(600)).coef_, before)
    for data in (X, lazy):
        with pytest.raises(ValueError, match="zero"):
            model.score(data, X[:, 1], np.zeros(600))
        with pytest.raises(ValueError, match="(?i)negative"):
            model.score(data, X[:, 1], X[:, 0] + 1)
